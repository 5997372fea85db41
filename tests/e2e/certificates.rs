//! Certificates and CAs that are renewed, replaced, outlived, revoked and copied.

use std::{
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use atoll_agent::link::Invitation;
use atoll_gateway::Authority;
use serde_json::{Value, json};

use crate::harness::{
    Fleet, HUB_ONLY, SETTINGS, SimulatedAgent, assert_says, condition, manifests::*, run, until, until_equal,
};

const CA: &str = "atoll-system/atoll-ca";

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

#[test]
fn renewal_is_invisible_and_an_agent_that_slept_past_its_expiry_is_readmitted_with_its_workloads() {
    let lifetimes = [("ATOLL_CERTIFICATE_LIFETIME", "16s"), ("ATOLL_CA_LIFETIME", "24s")];
    let fleet = Fleet::tuned("--cluster solo=r/z", &[&SETTINGS[..], &lifetimes].concat());
    let (app, hub, solo) = (fleet.app("lasting", &["solo"]), fleet.hub(), fleet.on("solo"));
    app.deploy(&web("1"));
    let (before, processes) = (solo.census("lasting"), ["hub", "solo-agent"].map(|name| fleet.process_id(name)));
    let of_hub = |name: &str| {
        fleet.metric("hub", &format!("atoll_hub_certificate_expiry_timestamp_seconds{{certificate=\"{name}\""))
    };
    let expiries = || [fleet.metric("solo", "atoll_agent_certificate_expiry"), of_hub("gateway"), of_hub("ca")];
    let (first, began) = (expiries(), now());
    until(expiries, |all| all.iter().zip(first).all(|(expiry, first)| *expiry > first.max(began + 48.0)));
    assert_eq!(["hub", "solo-agent"].map(|name| fleet.process_id(name)), processes);
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    app.deploy(&web("2"));
    assert!(!fleet.log("solo-agent").contains("refused this agent"), "{}", fleet.log("solo-agent"));

    fleet.sandbox("stop solo/agent");
    let authority = hub.get("secrets", CA)["data"].clone();
    thread::sleep(Duration::from_secs(18));
    until(|| hub.get("secrets", CA)["data"].clone(), |present| *present != authority);
    fleet.sandbox("start solo/agent");
    hub.says("clusters", "solo", &["False CertificateExpired", "run `atoll readmit solo`"]);
    until_equal(|| fleet.metric("hub", "atoll_hub_clusters{state=\"expired\"}"), 1.0);
    assert_says(&fleet.atoll("readmit --all").ok(), "solo may come back until");
    app.deploy(&web("3"));
    assert_eq!(solo.census("lasting"), before);
    until(|| hub.get("clusters", "solo").to_string(), |cluster| !cluster.contains("readmit-until"));
}

#[test]
fn an_agent_that_is_away_while_the_ca_is_replaced_twice_gets_back_in_until_the_overlap_ends() {
    let fleet = Fleet::own(HUB_ONLY);
    let (hub, early_token) = (fleet.hub(), fleet.invite("newcomer"));
    let [present, mut late, mut lost] =
        ["present", "late", "lost"].map(|name| SimulatedAgent::start(&fleet.invite(name), None, None));
    let trusted = |agent: &SimulatedAgent| agent.membership().authorities.len();
    until_equal(|| fleet.connected(), 3);
    [&late, &lost].iter().for_each(|agent| agent.stop());

    hub.kubectl("annotate secret atoll-ca -n atoll-system atoll.dev/rotate=now");
    until_equal(|| trusted(&present), 2);
    let put = |certificate: &str, key: &str| {
        hub.merge("secrets", CA, &json!({"stringData": {"tls.crt": certificate, "tls.key": key}}));
    };
    let (certificate, key) = Authority::generate(Duration::from_hours(1)).unwrap();
    put(&certificate, "not a key");
    until_equal(|| fleet.metric("hub", "atoll_hub_ca_trouble"), 1.0);
    until(
        || fleet.log("hub"),
        |log| log.contains("cannot update the CAs: the Secret atoll-system/atoll-ca is unusable"),
    );
    put(&certificate, &key);
    let own = Authority::load(&certificate, &key).unwrap().certificate().to_vec();
    until_equal(|| (trusted(&present), present.membership().authorities.remove(0)), (3, own.clone()));

    late.resume();
    let newcomer = SimulatedAgent::start(&early_token, None, None);
    until_equal(|| [&late, &newcomer].map(trusted), [3, 3]);
    // The hub replaces no CA but its own, however near its end; and one that is deleted is not made anew.
    hub.kubectl("delete secret atoll-ca -n atoll-system");
    assert_eq!(revealed(&hub.found("secrets", CA), "tls.crt"), Some(certificate));

    fleet.sandbox("stop hub");
    run(fleet.local("sandbox start hub").env("ATOLL_CA_OVERLAP", "1ms"), "").ok();
    until_equal(|| [&present, &late].map(|agent| agent.membership().authorities), [vec![own.clone()], vec![own]]);
    let refusal = crate::harness::wire::connect(&lost.identity()).unwrap_err();
    assert_says(&refusal.to_string(), "is not the hub that this agent trusts");
    fleet.atoll("revoke lost").ok();
    lost = SimulatedAgent::start(&fleet.invite("lost"), None, Some(lost.identity()));
    hub.says("clusters", "lost", &["True"]);
    assert_eq!(trusted(&lost), 1);

    fleet.sandbox("stop hub");
    hub.merge("secrets", &format!("{CA}-history"), &json!({"stringData": {"history.json": "{"}}));
    fleet.sandbox("start hub");
    until_equal(|| (fleet.connected(), fleet.metric("hub", "atoll_hub_ca_trouble")), (4, 1.0));
}

#[test]
fn a_second_agent_cannot_join_a_cluster_under_another_name_unless_it_is_said_to_be_a_copy() {
    let fleet = Fleet::exclusive();
    let (hub, iad, token) = (fleet.hub(), fleet.on("iad"), fleet.invite("alias").token);
    iad.apply(namespace("second-agent") + &secret("second-agent/atoll-join", json!({"token": token})));
    let agent = |flags: &str| fleet.run_own("atoll-agent", "iad-agent", |agent| agent.args(flags.split(' ')));
    let refused = agent("--namespace second-agent");
    refused.says("this cluster has already joined as iad, through another agent");
    let events = || hub.kubectl("get events --field-selector reason=JoinRefused");
    until(events, |events| events.contains("alias: this cluster has already joined as iad"));
    assert!(hub.get("clusters", "alias").is_null());
    drop(refused);

    let copy = agent("--namespace second-agent --cluster-id copy");
    hub.says("clusters", "alias", &["True"]);
    drop(copy);
    hub.kubectl("delete atollcluster alias");
}

#[test]
fn a_clone_is_flagged_and_kept_out_and_a_revoked_key_loses_its_stream_for_good() {
    let fleet = Fleet::shared();
    let (hub, app) = (fleet.hub(), fleet.app("twinned", &["twin-1"]));
    let pattern = fleet.declare_token("twins", json!({"names": "twin-*", "maxUses": 5}));
    let start = |invitation: &Invitation, name, identity| SimulatedAgent::start(invitation, Some(name), identity);
    let mut original = start(&pattern, "twin-1", None);
    app.deploy(&config_map("settings", "1"));
    let (identity, cloned) = (original.identity(), || condition(&hub.get("clusters", "twin-1"), "Cloned"));
    let fresh = atoll_agent::link::Identity { membership: None, ..identity.clone() };
    start(&pattern, "twin-2", Some(fresh)).is_refused("this cluster has already joined as twin-1");
    start(&pattern, "twin-1", None).is_refused("another cluster has joined as twin-1");

    let connections = || fleet.log("hub").lines().filter(|line| line.contains(" connected cluster=twin-1")).count();
    for _ in 0..100 {
        let before = connections();
        original.resume();
        until(connections, |count| *count > before);
    }
    let ours = |cluster: &Value| cluster["metadata"]["name"].as_str().unwrap().starts_with("twin-");
    assert_eq!((hub.list("clusters", "").iter().filter(|cluster| ours(cluster)).count(), cloned()), (1, String::new()));
    assert_eq!(hub.get("jointokens", "twins")["status"]["uses"], 1);

    let (before, clone) = (connections(), start(&pattern, "twin-1", Some(identity.clone())));
    until(cloned, |cloned| cloned.starts_with("True SecondAgent"));
    app.deploy(&config_map("settings", "2"));
    assert_eq!((original.revisions("twinned"), clone.assigned(), connections()), (vec![1, 2], vec![], before));

    assert_says(&fleet.atoll("revoke twin-1").ok(), "twin-1 revoked");
    hub.says("clusters", "twin-1", &["False Revoked"]);
    until(|| fleet.log("hub"), |log| log.contains("disconnected: its key has been revoked"));
    fleet.atoll("readmit twin-1").fails(2, "has no key that could be readmitted");
    start(&pattern, "twin-1", None).is_refused("twin-1 has been revoked, and needs a token of its own");
    app.try_deploy(&config_map("settings", "3"), "").ok();

    let successor = start(&fleet.invite("twin-1"), "twin-1", Some(identity.clone()));
    app.is_ready_at(3);
    assert!(successor.identity().key != identity.key);
    assert_eq!((original.revisions("twinned"), clone.assigned()), (vec![1, 2], vec![]));
    app.delete();
}

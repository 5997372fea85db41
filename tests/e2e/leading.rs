//! Several replicas of the hub.

use serde_json::json;

use crate::harness::{Fleet, Proxy, SimulatedAgent, assert_says, free_port, manifests::*, until, until_equal};

const ALL: [&str; 3] = ["fra", "dub", "iad"];

#[test]
fn a_follower_passes_agents_on_takes_over_from_a_killed_leader_and_a_paused_one_changes_nothing() {
    let fleet = Fleet::exclusive();
    let (app, hub, gateway) = (fleet.app("relay", &ALL), fleet.hub(), fleet.gateway());
    let flags = format!("--gateway-listen 127.0.0.1:0 --gateway-addresses {gateway}");
    let proxy = Proxy::before_hub(&fleet);
    fleet.sandbox("stop hub");
    let leader = fleet.replica(&flags);
    // It is ready without leading, and the agents know no other address.
    fleet.sandbox("start hub");
    let stages = json!([{"name": "first", "match": {"names": ["fra"]}}, {"name": "rest", "match": {"all": true}, "approval": true}]);
    app.deploy(&web("1"));
    app.edit(json!({"rollout": {"stages": stages}}));
    app.try_deploy(&web("2"), "").ok();
    app.says(&["AwaitingApproval"]);
    assert_eq!(["atoll_hub_leader", "atoll_gateway_agents"].map(|name| fleet.metric("hub", name)), [0.0; 2]);
    let planes = ALL.map(|name| fleet.on(name));
    let (census, values) =
        (|| planes.each_ref().map(|on| on.census("relay")), || planes.each_ref().map(|on| app.value(on, "settings")));
    let before = census();

    drop(leader);
    until_equal(|| fleet.metric("hub", "atoll_gateway_agents"), 3.0);
    assert_eq!(values(), ["2", "1", "1"]);
    fleet.has_sent_nothing();
    fleet.atoll("approve relay").ok();
    app.is_ready_at(2);
    assert_eq!((values(), census()), (["2"; 3].map(Into::into), before.clone()));

    let successor = fleet.replica(&flags);
    hub.writes_when_quiet(std::time::Duration::from_secs(2));
    fleet.signal("hub", "STOP");
    successor.says("took over");
    // Nothing else is there to answer these, so the paused hub finds work when it wakes.
    drop(successor);
    app.try_deploy(&web("3"), "").ok();
    hub.apply(record("PlacementPolicy", "relay-too", json!({"match": {"all": true}})));
    proxy.writes();
    fleet.signal("hub", "CONT");
    until(|| fleet.log("hub"), |log| log.trim_end().ends_with("another hub has taken over"));
    assert_eq!((proxy.writes(), values(), census()), (vec![], ["2"; 3].map(Into::into), before));

    hub.kubectl("delete lease atoll-hub -n atoll-system");
    drop(proxy);
    fleet.sandbox("start hub");
    app.delete();
}

#[test]
fn agents_follow_the_hub_to_a_new_address_and_join_waits_for_one() {
    let fleet = Fleet::own(crate::harness::HUB_ONLY);
    let (hub, app, invitation) = (fleet.hub(), fleet.app("nomad", &["nomad"]), fleet.invite("nomad"));
    let (old, new) = (&invitation.addresses[0], format!("127.0.0.1:{}", free_port()));
    let mut agent = SimulatedAgent::start(&invitation, None, None);
    hub.says("clusters", "nomad", &["True"]);
    app.deploy(&config_map("settings", "1"));

    fleet.sandbox("stop hub");
    let lease = || hub.get("leases.coordination.k8s.io", "atoll-system/atoll-hub")["spec"]["holderIdentity"].clone();
    assert!(lease().is_null(), "a hub that is stopped hands the Lease back");
    let announcing = fleet.replica(&format!("--gateway-listen {old} --gateway-addresses {new}"));
    until_equal(|| agent.membership().announced, Some(vec![new.clone(), old.clone()]));
    announcing.stop();
    let moved = fleet.replica(&format!("--gateway-listen {new} --gateway-addresses {new}"));
    agent.resume();
    app.deploy(&config_map("settings", "2"));
    drop(agent);
    moved.stop();

    // This one has no --gateway-addresses, and its Service is not a load balancer.
    hub.patch("-n atoll-system service/atoll-hub", json!({"spec": {"type": "ClusterIP"}}));
    let _bare = fleet.replica("--gateway-listen 127.0.0.1:0");
    fleet.atoll("join late").fails(2, "has no load balancer address, and the hub was not given --gateway-addresses");
    hub.patch("-n atoll-system service/atoll-hub", json!({"spec": {"type": "LoadBalancer"}}));
    let balancer =
        || hub.get("services", "atoll-system/atoll-hub")["status"]["loadBalancer"]["ingress"][0]["ip"].clone();
    let address = until(balancer, |ip| ip.is_string());
    let printed = until(|| fleet.atoll("join late").out, |printed| !printed.is_empty());
    assert_says(&printed, &format!("hub: \"{}:443\"", address.as_str().unwrap()));
}

//! Who gets in, and what a cluster may do once it is in.

use std::time::Duration;

use atoll_agent::link::{Identity, Invitation};
use atoll_gateway::Authority;
use atoll_proto::wire::{AgentMessage, AppKey, FetchRequest, Report, Run, State, Token};
use atoll_service::tls::Credentials;
use serde_json::json;
use tonic::Code;

use crate::harness::{
    Fleet, RUNTIME, SimulatedAgent, assert_says, condition, manifests::*, until, until_equal, wire::*,
};

#[test]
fn a_token_is_spent_on_use() {
    let fleet = Fleet::shared();
    let (hub, invitation) = (fleet.hub(), fleet.invite("once --region mars --label ring=canary"));
    let agent = SimulatedAgent::start(&invitation, None, None);
    let identity = agent.identity();
    let cluster = until(|| hub.get("clusters", "once"), |cluster| condition(cluster, "Ready").starts_with("True"));
    assert_eq!(cluster["spec"], json!({"region": "mars", "provider": "nowhere", "zones": ["simulated-a"]}));
    assert_eq!(cluster["metadata"]["labels"], json!({"ring": "canary"}));
    fleet.atoll("join odd --label bad!key=x").fails(2, "\"bad!key\" cannot be a label's key");
    fleet.atoll("join once").fails(2, "once has already joined");

    // The same key may ask again, in case the answer was lost.
    drop(agent);
    let again = || SimulatedAgent::start(&invitation, None, Some(Identity { membership: None, ..identity.clone() }));
    again().identity();

    // Deleting the Cluster does not give the use back.
    hub.kubectl("delete atollcluster once");
    until_equal(|| again().is_let_in("the join token is spent"), false);
    SimulatedAgent::start(&invitation, None, None).is_refused("the join token is spent");
    let name = invitation.token.parse::<Token>().unwrap().name;
    until(|| condition(&hub.get("jointokens", &name), "Ready"), |ready| ready.starts_with("False Spent"));
}

#[test]
fn the_provider_and_zones_that_a_join_states_win_over_those_of_the_nodes_and_its_token_lasts_an_hour() {
    let fleet = Fleet::shared();
    let (hub, invitation) = (fleet.hub(), fleet.invite("stated --provider basement --zones left,right"));
    let token = hub.get("jointokens", &invitation.token.parse::<Token>().unwrap().name);
    assert_eq!(token["spec"]["ttl"], "3600s");
    SimulatedAgent::start(&invitation, None, None).identity();
    let expected = json!({"provider": "basement", "region": "simulated", "zones": ["left", "right"]});
    assert_eq!(hub.found("clusters", "stated")["spec"], expected);
    hub.kubectl("delete atollcluster stated");
}

#[test]
fn an_expired_wrong_damaged_or_deleted_token_is_refused_with_its_reason() {
    let fleet = Fleet::shared();
    let (hub, invitation) = (fleet.hub(), fleet.declare_token("doomed", json!({"names": "never"})));
    let token: Token = invitation.token.parse().unwrap();
    let with = |token: String| SimulatedAgent::start(&Invitation { token, ..invitation.clone() }, None, None);
    with(Token { secret: vec![0; 32], ..token.clone() }.reveal()).is_refused("the join token is wrong");
    with(invitation.token[..80].to_owned()).is_refused("the join token is damaged or cut short");
    SimulatedAgent::start(&invitation, Some("other"), None).is_refused("for clusters named never, not other");

    hub.patch("atolltoken/doomed", json!({"spec": {"ttl": "1ms"}}));
    until(|| condition(&hub.get("jointokens", "doomed"), "Ready"), |ready| ready.starts_with("False Expired"));
    with(token.reveal()).is_refused("the join token expired at");
    hub.kubectl("delete atolltoken doomed");
    with(token.reveal()).is_refused("or has been deleted");
    assert!(hub.get("secrets", "atoll-system/atoll-join-doomed").is_null());
    assert!(hub.get("clusters", "never").is_null());
}

#[test]
fn no_certificate_and_one_from_another_ca_are_refused_and_so_is_another_hub() {
    let fleet = Fleet::shared();
    let invitation = fleet.invite("stranger");
    let token: Token = invitation.token.parse().unwrap();
    let mut anonymous = call_on(&invitation, None).unwrap();
    let refusals = [
        sync(&mut anonymous, AgentMessage::default()).unwrap_err(),
        RUNTIME.block_on(anonymous.fetch(FetchRequest::default())).unwrap_err(),
    ];
    for refusal in refusals {
        assert_eq!(
            (refusal.code(), refusal.message()),
            (Code::Unauthenticated, "this call needs a client certificate; join first")
        );
    }

    let (certificate, key) = Authority::generate(Duration::from_hours(1)).unwrap();
    let (other, key) = (Authority::load(&certificate, &key).unwrap(), rcgen::KeyPair::generate().unwrap());
    let foreign = Credentials {
        certificate: other.certify(&"fra".parse().unwrap(), &key, other.expiry()).unwrap(),
        key: key.serialize_der(),
    };
    let refusal = call_on(&invitation, Some(foreign)).unwrap_err();
    assert_says(&refusal.to_string(), "refused this agent's certificate (UnknownCA)");
    until(|| fleet.log("hub"), |log| log.contains("refused a connection: invalid peer certificate: UnknownIssuer"));

    let pinned_elsewhere =
        Invitation { token: Token { authority: other.certificate().to_vec(), ..token }.reveal(), ..invitation };
    SimulatedAgent::start(&pinned_elsewhere, None, None).is_refused("is not the hub that this agent trusts");
}

#[test]
fn an_agent_reads_and_reports_only_its_own_clusters_work() {
    let fleet = Fleet::shared();
    let identity = SimulatedAgent::start(&fleet.invite("nosy"), None, None).identity();
    let (theirs, mine) = (fleet.app("theirs", &["fra"]), fleet.app("mine", &["nosy"]));
    theirs.deploy(&config_map("settings", "theirs"));
    mine.try_deploy(&config_map("settings", "mine"), "").ok();
    let digest = |name| {
        fleet.hub().found("revisions", &format!("default/{name}-1"))["spec"]["digest"].as_str().unwrap().to_owned()
    };

    let mut gateway = connect(&identity).unwrap();
    let held = Some(Run { revision: 99, digest: digest("mine"), ..Run::default() });
    let slander =
        Report { app: Some(AppKey::new("default", "theirs")), held, state: State::Failed.into(), ..Report::default() };
    let mut inbound = sync(&mut gateway, AgentMessage { reports: vec![slander], ..AgentMessage::default() }).unwrap();
    let orders = until(|| RUNTIME.block_on(inbound.message()).unwrap().unwrap().orders, |orders| !orders.is_empty());
    assert_eq!(orders.iter().map(|order| order.app.clone().unwrap().name).collect::<Vec<_>>(), ["mine"]);

    let mut fetch = |app: &str, of| {
        RUNTIME.block_on(gateway.fetch(FetchRequest { app: Some(AppKey::new("default", app)), digest: digest(of) }))
    };
    assert!(fetch("mine", "mine").is_ok());
    for app in ["theirs", "mine"] {
        assert_eq!(fetch(app, "theirs").unwrap_err().code(), Code::PermissionDenied);
    }
    until_equal(|| fleet.hub().get("clusters", "nosy")["status"]["unclaimed"].clone(), json!(["default/theirs"]));
    theirs.deploy(&config_map("settings", "still theirs"));
    assert_eq!(theirs.states(), "fra=Ready@2");
}

#[test]
fn a_declared_cluster_is_taken_as_it_is_and_only_by_one_key() {
    let fleet = Fleet::shared();
    let (hub, app) = (fleet.hub(), fleet.app("awaited", &["declared"]));
    hub.apply(json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": "declared"}, "spec": {"region": "venus"}}));
    app.try_deploy(&config_map("settings", "a"), "--wait").fails(1, "1 not joined yet");
    fleet.atoll("join declared --region mars").fails(2, "the Cluster declared is declared");

    let (first, second) = (fleet.invite("declared"), fleet.invite("declared"));
    let agent = SimulatedAgent::start(&first, None, None);
    app.says(&["True Healthy"]);
    assert_eq!(hub.get("clusters", "declared")["spec"], json!({"region": "venus"}));
    let successor = SimulatedAgent::start(&second, None, None);
    successor.is_refused("another cluster has joined as declared");

    // As the refusal advises. The old certificate is then worth nothing.
    hub.kubectl("annotate atollcluster declared atoll.dev/agent-key-");
    successor.identity();
    let refusal = sync(&mut connect(&agent.identity()).unwrap(), AgentMessage::default()).unwrap_err();
    assert_says(refusal.message(), "this is not the key that joined as declared");
    until_equal(|| successor.assigned(), ["default/awaited"]);
}

#[test]
fn many_clusters_join_with_one_token_and_a_deletion_from_them_all_needs_confirming() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    let invitation = fleet
        .declare_token("shops", json!({"names": "shop-*", "maxUses": 11, "cluster": {"labels": {"tier": "edge"}}}));
    SimulatedAgent::start(&invitation, None, None).is_refused("give the agent its name in ATOLL_CLUSTER_NAME");
    let shops: Vec<_> =
        (0..11).map(|index| SimulatedAgent::start(&invitation, Some(&format!("shop-{index}")), None)).collect();
    let app = fleet.app("tills", &["shop-0"]);
    app.place(json!({"labels": {"matchLabels": {"tier": "edge"}}}));
    shops.iter().for_each(|shop| drop(shop.identity()));
    SimulatedAgent::start(&invitation, Some("shop-11"), None).is_refused("the join token is spent");
    app.deploy(&config_map("settings", "a"));
    app.says(&["True Healthy: 11 of 11"]);

    hub.kubectl("delete atollapp tills --wait=false");
    app.says(&["DeletionUnconfirmed: this would delete it from 11 clusters"]);
    let decisions = hub.get("deliveries", "default/tills-0")["spec"]["clusters"].clone();
    assert!(decisions.as_array().unwrap().iter().all(|decision| decision["removal"].is_null()), "{decisions}");
    app.edit(json!({"deletionPolicy": "Delete"}));
    hub.gone("applications", "default/tills");
}

#[test]
fn the_hub_raises_its_epoch_past_an_agents() {
    let fleet = Fleet::shared();
    let identity = SimulatedAgent::start(&fleet.invite("ahead"), None, None).identity();
    let mut gateway = connect(&identity).unwrap();
    let mut inbound = sync(&mut gateway, AgentMessage { epoch: 500, ..AgentMessage::default() }).unwrap();
    assert_eq!(RUNTIME.block_on(inbound.message()).unwrap().unwrap().epoch, 501);
    assert_eq!(
        fleet.hub().get("leases.coordination.k8s.io", "atoll-system/atoll-hub")["metadata"]["annotations"]["atoll.dev/epoch"],
        "501"
    );
    let refusal = sync(&mut gateway, AgentMessage { epoch: i64::MAX, ..AgentMessage::default() }).unwrap_err();
    assert_says(refusal.message(), "implausibly far ahead");
}

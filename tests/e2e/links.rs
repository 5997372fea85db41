//! Poor links and middleboxes, between the real link code and the real hub.

use std::{io::Read, net::TcpStream, sync::LazyLock, thread, time::Duration};

use serde_json::json;

use crate::harness::{
    Fleet, HUB_ONLY, Manner, PATIENCE_OF_HUB, Relay, SETTINGS, SimulatedAgent, condition,
    manifests::*,
    until, until_equal,
    workloads::{edit_on, settings},
};

static FLEET: LazyLock<Fleet> = LazyLock::new(|| Fleet::own(HUB_ONLY));

fn behind_a_relay(fleet: &Fleet, name: &str) -> (Relay, SimulatedAgent) {
    let mut invitation = fleet.invite(name);
    let relay = Relay::before(&mut invitation);
    let agent = SimulatedAgent::start(&invitation, None, None);
    reach(fleet, name, "True");
    (relay, agent)
}

#[track_caller]
fn reach(fleet: &Fleet, cluster: &str, status: &str) {
    let hub = fleet.hub();
    until(|| condition(&hub.get("clusters", cluster), "Ready"), |ready| ready.starts_with(status));
}

#[test]
fn a_quiet_stream_outlives_an_idle_limit_and_both_ends_give_up_one_that_is_silently_dropped() {
    let fleet = &*FLEET;
    let ((relay, agent), app) = (behind_a_relay(fleet, "boxed"), fleet.app("boxed", &["boxed"]));
    app.deploy(&config_map("settings", "1"));

    relay.now(Manner::CutsWhenIdle(Duration::from_secs(5)));
    let before = relay.connections();
    // In the time that it takes to cut two connections that say nothing, the agent needs no new one.
    for _ in 0..2 {
        assert_eq!(TcpStream::connect(relay.address).unwrap().read(&mut [0]).unwrap(), 0);
    }
    assert_eq!(relay.connections(), before + 2);

    relay.now(Manner::Discards);
    app.try_deploy(&config_map("settings", "2"), "").ok();
    reach(fleet, "boxed", "False Unreachable");
    until(|| relay.connections(), |count| *count > before + 2);
    assert_eq!(agent.revisions("boxed"), [1]);
    relay.now(Manner::Passes);
    until_equal(|| app.states(), "boxed=Ready@2");
    app.delete();
}

#[test]
fn a_large_application_on_a_slow_link_holds_up_neither_a_small_one_nor_the_heartbeats() {
    // A busy machine can take longer over so large an upload than the other tests' hubs keep one.
    let fleet = &Fleet::tuned(HUB_ONLY, &[&SETTINGS[..], &[("ATOLL_COLLECT_AFTER", "1h")]].concat());
    let (relay, agent) = behind_a_relay(fleet, "remote");
    let (large, small) = (fleet.app("bulky", &["remote"]), fleet.app("slight", &["remote"]));
    small.deploy(&config_map("settings", "1"));
    relay.now(Manner::Trickles(192 << 10));
    let connections = relay.connections();

    large.try_deploy(&noise(30, 26), "").ok();
    large.says(&["remote: waiting for the agent to take revision 1"]);
    until(|| relay.passed(), |bytes| *bytes > 256 << 10);
    small.deploy(&config_map("settings", "2"));
    // This one is too large to go with its order, and is fetched beside the other.
    let middling: String =
        (0..60).map(|index| document(settings(&format!("map-{index}"), &index.to_string()))).collect();
    small.deploy(&middling);
    thread::sleep(PATIENCE_OF_HUB);
    assert_eq!((agent.revisions("slight"), agent.revisions("bulky")), (vec![1, 2, 3], vec![]));

    assert_eq!(relay.connections(), connections, "the stream was dropped");
    relay.now(Manner::Passes);
    large.says(&["True Healthy"]);
    [large, small].iter().for_each(|app| app.delete());
}

#[test]
fn a_slow_agent_gets_only_the_latest_and_delays_no_other() {
    let fleet = &*FLEET;
    let ((relay, slow), quick) =
        (behind_a_relay(fleet, "slow"), SimulatedAgent::start(&fleet.invite("quick"), None, None));
    reach(fleet, "quick", "True");
    fleet.applications("uneven", 1, json!({"match": {"names": ["slow", "quick"]}}), |_| {
        json!([settings("settings", "1")])
    });

    relay.now(Manner::Holds);
    for revision in 2..=8 {
        edit_on(&fleet.hub(), "uneven-0", json!([settings("settings", &revision.to_string())]));
        until(|| quick.revisions("uneven-0"), |taken| taken.last() == Some(&revision));
    }
    relay.now(Manner::Passes);
    let taken = until(|| slow.revisions("uneven-0"), |taken| taken.last() == Some(&8));
    // The second was on its way when the link stalled.
    assert!(taken == [1, 2, 8] || taken == [1, 8], "{taken:?}");
    fleet.hub().kubectl("delete atollapp uneven-0");
}

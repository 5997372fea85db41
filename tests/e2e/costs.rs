//! What changes write and send, by the API servers' own count. What they take in time is for the benchmark.

use std::{fs, thread, time::Duration};

use serde_json::json;

use crate::harness::{
    Fleet, PATIENCE_OF_HUB, Plane, THREE_REGIONS, corpus,
    manifests::*,
    until, until_equal, within,
    workloads::{edit_on, settings},
};

const ALL: [&str; 3] = ["fra", "dub", "iad"];
const QUIET: Duration = Duration::from_secs(2);

fn sent(fleet: &Fleet) -> [f64; 2] {
    ["order", "bundle"].map(|what| fleet.metric("hub", &format!("atoll_gateway_sent_total{{what=\"{what}\"}}")))
}

/// The first thing that a fleet does, with a file of 35 objects.
fn a_first_delivery_is_cheap(fleet: &Fleet, file: &str) {
    let (hub, app) = (fleet.hub(), fleet.app("shop", &ALL));
    let before = hub.writes_when_quiet(QUIET);
    app.deploy(file);
    let writes = hub.writes_when_quiet(QUIET).since(&before);
    assert!(writes.total() <= 25, "{writes}");
    assert_eq!(sent(fleet), [3.0, 3.0]);
    assert_eq!(
        ALL.map(|name| fleet.metric(name, "atoll_object_writes_total{result=\"ok\",verb=\"apply\"}")),
        [35.0; 3]
    );
}

#[test]
#[ignore = "needs upstream manifests in ATOLL_CORPUS"]
fn corpus_online_boutique_reaches_three_clusters_in_few_writes() {
    let file = fs::read_to_string(corpus("online-boutique/kubernetes-manifests.yaml")).unwrap();
    a_first_delivery_is_cheap(&Fleet::own(THREE_REGIONS), &file);
}

/// One fleet goes through all of it, since each count needs a hub that nothing else uses.
#[test]
fn changes_cost_few_writes_and_rest_costs_none_even_with_objects_that_never_get_ready() {
    let fleet = Fleet::own(THREE_REGIONS);
    let workloads = (0..5).map(|index| deployment(&format!("web-{index}"), "web:1"));
    let file: String = workloads.chain((0..30).map(|index| config_map(&format!("map-{index}"), "a"))).collect();
    a_first_delivery_is_cheap(&fleet, &file);
    an_edit_is_cheap(&fleet);
    rest_is_free(&fleet);
    an_agents_restart_is_free(&fleet);
}

fn an_edit_is_cheap(fleet: &Fleet) {
    let (hub, applications) = (fleet.hub(), fleet.watch_applications());
    fleet.applications("edited", 1, json!({"match": {"all": true}}), |_| json!([settings("settings", "")]));
    let edit = |index: u32| {
        let generation = edit_on(&hub, "edited-0", json!([settings("settings", &index.to_string())]));
        applications.sees("applications/default/edited-0", &format!("{generation} True 0"));
    };
    // From here on, each edit has an old revision to collect, and then its content.
    (0..10).for_each(edit);
    let await_collection =
        || until_equal(|| hub.kubectl("get secrets -n atoll-system -l atoll.dev/bundle -o name").lines().count(), 11);
    await_collection();
    let (before, sent_before) = (hub.writes_when_quiet(QUIET), sent(fleet));
    (10..20).for_each(edit);
    await_collection();
    let writes = hub.writes_when_quiet(QUIET).since(&before);

    // An edit that a busy machine holds up is shown as under way meanwhile, so statuses are counted by themselves.
    let statuses = writes.of("/status");
    assert_eq!((writes.total() - statuses, writes.of("DELETE")), (70, 20), "{writes}");
    assert_eq!(sent(fleet), sent_before.map(|count| count + 30.0));
    assert!(statuses <= 60, "{writes}");
    let mut next = 20..;
    let statuses_of_one = || {
        let before = hub.writes();
        edit(next.next().unwrap());
        hub.writes_when_quiet(QUIET).since(&before).of("/status")
    };
    // Another test may keep both cores busy for minutes.
    within(Duration::from_secs(600), statuses_of_one, |statuses| *statuses == 2);
}

fn rest_is_free(fleet: &Fleet) {
    let (hub, planes, app) = (fleet.hub(), ALL.map(|name| fleet.on(name)), fleet.app("stuck", &ALL));
    let claim = |index| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "volumeName": "missing", "resources": {"requests": {"storage": "1Gi"}}});
        document(
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": format!("data-{index}")}, "spec": spec}),
        )
    };
    let crashing = (0..4).map(|index| deployment(&format!("web-{index}"), "web:broken"));
    app.try_deploy(&(0..26).map(claim).chain(crashing).collect::<String>(), "").ok();
    until_equal(|| app.states(), "dub=Progressing@1 fra=Progressing@1 iad=Progressing@1");
    until(|| planes.each_ref().map(|plane| plane.list("pods", "stuck").len()), |pods| *pods == [4; 3]);

    // Longer than the hub waits between statuses, or before it collects.
    let (hubs, sent_before) = (hub.writes_when_quiet(PATIENCE_OF_HUB + QUIET), sent(fleet));
    let all = || planes.iter().chain([&hub]);
    let before: Vec<_> = all().map(Plane::writes).collect();
    let most_requests = || {
        let before: Vec<_> = all().map(Plane::requests_of_atoll).collect();
        thread::sleep(PATIENCE_OF_HUB + QUIET);
        all().zip(before).map(|(plane, before)| plane.requests_of_atoll() - before).max().unwrap()
    };
    // An agent asks its server's version every ten seconds, and the hub renews its Lease. Every few minutes a process
    // renews all its watches at once, and then the next spell counts.
    assert!((0..2).any(|_| most_requests() <= 15), "more than 15 requests at rest, twice");
    assert_eq!(hub.writes().since(&hubs).to_string(), "");
    for (plane, writes) in all().zip(before) {
        assert_eq!(plane.writes().since(&writes).of("APPLY"), 0);
    }
    assert_eq!(sent(fleet), sent_before);
    app.says(&["False Progressing: 0 of 3 clusters ready", "is crash-looping", "(and 27 more)"]);
}

/// On a busy machine, one may take so long that the hub has something to say.
fn an_agents_restart_is_free(fleet: &Fleet) {
    let (hub, sent_before) = (fleet.hub(), sent(fleet));
    let restart = || {
        let before = hub.writes();
        fleet.sandbox("stop fra/agent");
        fleet.sandbox("start fra/agent");
        until_equal(|| fleet.metric("fra", "atoll_agent_connected"), 1.0);
        hub.writes_when_quiet(QUIET * 2).since(&before).to_string()
    };
    until_equal(restart, "");
    assert_eq!(sent(fleet), sent_before);
}

//! Parts that stop, die, or cannot reach each other.

use std::thread;

use serde_json::{Value, json};

use crate::harness::{
    App, Fleet, PATIENCE_OF_HUB, Proxy, assert_says, condition, manifests::*, run, until, until_equal,
};

const ALL: [&str; 3] = ["fra", "dub", "iad"];

fn await_agents(fleet: &Fleet) {
    until_equal(|| fleet.metric("hub", "atoll_gateway_agents"), 3.0);
}

/// For showing that something does not happen: every one of the hub's timers runs out meanwhile.
fn outlast_the_hub() {
    thread::sleep(PATIENCE_OF_HUB + PATIENCE_OF_HUB / 2);
}

#[test]
fn with_the_hub_stopped_a_restarted_agent_brings_a_deleted_deployment_back() {
    let fleet = Fleet::exclusive();
    let (app, fra) = (fleet.app("alone", &["fra"]), fleet.on("fra"));
    app.deploy(&(web("a") + &noise(1, 3)));
    let untouched = fra.get("configmaps", "alone/settings")["metadata"]["resourceVersion"].clone();
    fleet.sandbox("stop hub");
    fleet.sandbox("stop fra/agent");
    for process in ["hub", "fra-agent"] {
        assert!(fleet.log(process).trim_end().ends_with("stopped"), "{process} did not stop cleanly on SIGTERM");
    }

    fra.kubectl("delete deployment web -n alone");
    run(fleet.local("sandbox start fra/agent").env("ATOLL_LOG_FORMAT", "json"), "").ok();
    fra.found("deployments", "alone/web");
    fra.kubectl("delete configmap noise-1 -n alone --wait=false");
    fra.found("configmaps", "alone/noise-1");
    assert_eq!(fra.get("configmaps", "alone/settings")["metadata"]["resourceVersion"], untouched);

    until_equal(|| fleet.probe("fra", "readyz").0, 200);
    assert_eq!(fleet.metric("fra", "atoll_agent_connected"), 0.0);
    let last_repair = || {
        let log = fleet.log("fra-agent");
        log.lines()
            .rfind(|line| line.contains("repaired drift"))
            .and_then(|line| serde_json::from_str::<Value>(line).ok())
    };
    until(last_repair, |line| line.as_ref().is_some_and(|line| line["object"] == "ConfigMap alone/noise-1"));
    fleet.sandbox("start hub");
    app.delete();
}

#[test]
fn exactly_the_changes_made_while_the_hub_was_stopped_land_when_it_starts() {
    let fleet = Fleet::exclusive();
    let [edited, deleted, same, added] = ["edited", "deleted", "same", "added"].map(|name| fleet.app(name, &["dub"]));
    [&edited, &deleted, &same].iter().for_each(|app| app.deploy(&web("before")));
    let (hub, dub) = (fleet.hub(), fleet.on("dub"));
    let before = (dub.census("same"), dub.census("edited"));
    let applies = || fleet.metric("dub", r#"atoll_object_writes_total{result="ok",verb="apply"}"#);
    let applied = applies();

    assert_eq!(fleet.atoll("status same").err, "");
    fleet.sandbox("stop hub");
    assert_says(&fleet.atoll("status same").err, "warning: no hub has been running for");
    edited.try_deploy(&web("after"), "").ok();
    added.try_deploy(&config_map("settings", "new"), "").ok();
    hub.kubectl("delete atollapp deleted --wait=false");
    fleet.sandbox("start hub");

    hub.gone("applications", "default/deleted");
    [&edited, &same, &added].iter().for_each(|app| app.says(&["True Healthy"]));
    let values = [&edited, &deleted, &same, &added].map(|app| app.value(&dub, "settings"));
    assert_eq!(values, [json!("after"), Value::Null, json!("before"), json!("new")]);
    assert_eq!((dub.census("same"), dub.census("edited")), before);
    assert_eq!(applies() - applied, 2.0);
}

#[test]
fn a_hub_that_cannot_list_removes_nothing_and_says_so() {
    let fleet = Fleet::exclusive();
    let app = fleet.app("blind", &ALL);
    app.deploy(&web("a"));
    let census = || ALL.map(|name| fleet.on(name).census("blind"));
    let before = (census(), fleet.hub().get("deliveries", "default/blind-0")["spec"].clone());
    let proxy = Proxy::before_hub(&fleet);
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    await_agents(&fleet);

    proxy.fail(&["clusters"]);
    app.says(&["Unknown InputsUnreadable: nothing changes while clusters cannot be read: the test says no"]);
    assert_eq!(fleet.probe("hub", "readyz"), (503, "clusters cannot be read: the test says no\n".to_owned()));
    assert_eq!(fleet.probe("hub", "healthz").0, 200);
    fleet.atoll("explain blind").fails(2, "until then, the hub cannot answer yet: clusters cannot be read");

    // A hub that starts now has never seen a Cluster, a policy or a decision.
    proxy.fail(&["clusters", "placementpolicies", "deliveries", "revisions", "secrets", "jointokens"]);
    fleet.sandbox("stop hub");
    thread::scope(|scope| {
        scope.spawn(|| fleet.sandbox("start hub"));
        app.says(&["Unknown InputsUnreadable", "secrets cannot be read"]);
        proxy.fail(&[
            "applications",
            "clusters",
            "placementpolicies",
            "deliveries",
            "revisions",
            "secrets",
            "jointokens",
        ]);
        proxy.writes();
        outlast_the_hub();
        let writes = proxy.writes();
        proxy.fail(&[]);
        assert!(
            writes.iter().all(|write| write.contains("/applications/") && write.ends_with("/status")),
            "{writes:?}"
        );
    });
    app.says(&["True Healthy: 3 of 3"]);
    assert_eq!((census(), fleet.hub().get("deliveries", "default/blind-0")["spec"].clone()), before);
    let mut held = "a";
    for plural in [&["deliveries"], &["revisions"], &["secrets"]] {
        an_edit_of_which_a_part_cannot_be_stored_is_not_sent(&app, &proxy, plural, held);
        held = plural[0];
    }
    half_an_edit_that_the_sources_no_longer_give_is_taken_back(&app, &proxy, held);
}

fn half_an_edit_that_the_sources_no_longer_give_is_taken_back(app: &App<'_>, proxy: &Proxy<'_>, held: &str) {
    let (fleet, whole) = (app.fleet, app.object()["status"]["revision"].clone());
    let decided = || fleet.hub().get("deliveries", "default/blind-0")["spec"]["journal"]["rollout"]["revision"].clone();
    proxy.refuse(&["revisions"]);
    app.try_deploy(&web("half"), "--max-unavailable 100%").ok();
    until(decided, |decided| *decided != whole);
    fleet.sandbox("stop hub");
    app.edit(json!({"sources": []}));
    proxy.refuse(&[]);
    fleet.sandbox("start hub");
    until_equal(decided, whole);
    app.says(&["NoObjects"]);
    assert_eq!(ALL.map(|name| app.value(&fleet.on(name), "settings")), [held; 3]);
    app.deploy(&web("mended"));
    assert_eq!(ALL.map(|name| app.value(&fleet.on(name), "settings")), ["mended"; 3]);
}

fn an_edit_of_which_a_part_cannot_be_stored_is_not_sent(
    app: &App<'_>,
    proxy: &Proxy<'_>,
    refused: &'static [&'static str; 1],
    held: &str,
) {
    let ([plural], values) = (*refused, || ALL.map(|name| app.value(&app.fleet.on(name), "settings")));
    proxy.refuse(refused);
    app.try_deploy(&web(plural), "--max-unavailable 100%").ok();
    app.says(&["Unknown HubError", "the test says no"]);
    // The hub backs off between its attempts, which gives an order from the first the time to land.
    for _ in 0..3 {
        until(|| proxy.writes(), |writes| writes.iter().any(|write| write.contains(&format!("/{plural}"))));
    }
    assert_eq!(values(), [held; 3]);
    proxy.refuse(&[]);
    until_equal(values, [plural; 3]);
    app.says(&["True Healthy"]);
    let revision = &app.object()["status"]["revision"];
    assert!(app.fleet.hub().get("revisions", &format!("default/blind-{revision}")).is_object());
}

#[test]
fn a_restart_with_nothing_changed_sends_nothing_and_writes_only_the_lease() {
    let fleet = Fleet::exclusive();
    fleet.app("resting", &ALL).deploy(&web("a"));
    let hub = fleet.hub();
    let is_settled = |app: &Value| condition(app, "Reconciling").starts_with("False");
    until(|| hub.list("applications", ""), |apps| apps.iter().all(is_settled));
    let proxy = Proxy::before_hub(&fleet);
    let applies = || ALL.map(|name| fleet.metric(name, "atoll_object_writes_total"));
    let applied = applies();
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    await_agents(&fleet);
    outlast_the_hub();

    // Other tests leave uploads behind, which are collected.
    let writes: Vec<_> = proxy
        .writes()
        .into_iter()
        .filter(|write| !(write.starts_with("DELETE") && write.contains("/secrets/")))
        .collect();
    assert_eq!(writes, [""; 0]);
    fleet.has_sent_nothing();
    assert_eq!(applies(), applied);
}

#[test]
fn quick_edits_leave_no_orphan_however_the_agent_is_killed() {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};
    let fleet = Fleet::exclusive();
    let (app, iad, hub) = (fleet.app("quick", &["iad"]), fleet.on("iad"), fleet.hub());
    app.deploy(&config_map("b", "0"));
    let mut random = SmallRng::seed_from_u64(13);
    let (mut kills, mut seen) = (0, 0);
    for round in 1..=100 {
        // Each round's object has a name of its own, so that a later round cannot clear up after an earlier one.
        let (a, b) = (format!("a-{round}"), config_map("b", &round.to_string()));
        app.try_deploy(&(config_map(&a, "x") + &b), "").ok();
        // Half of the time, the edit and the kill come just as the object appears.
        if random.random_bool(0.5) {
            let started = std::time::Instant::now();
            while app.value(&iad, &a).is_null() && started.elapsed().as_millis() < 500 {}
            seen += usize::from(app.value(&iad, &a).is_string());
        }
        let kill = random.random_bool(0.3);
        if kill {
            fleet.kill("iad-agent");
            fleet.sandbox("stop iad/agent");
        }
        app.try_deploy(&b, "").ok();
        if kill {
            kills += 1;
            fleet.sandbox("start iad/agent");
        }
    }
    app.says(&["True Healthy"]);
    let left: Vec<_> = iad.metadata(&["configmaps"], "quick", &[]).into_keys().collect();
    assert_eq!(left, ["configmaps/b", "configmaps/kube-root-ca.crt"]);
    assert_eq!(app.value(&iad, "b"), "100");
    assert!(kills > 20 && seen > 0, "{kills} kills, and {seen} objects seen before their edit");
    app.delete();
    assert!(hub.get("deliveries", "default/quick-0").is_null());
}

#[test]
fn a_cluster_that_is_away_shows_as_unknown_keeps_its_place_and_catches_up() {
    let fleet = Fleet::exclusive();
    let (app, doomed, hub) = (fleet.app("away", &["fra", "dub"]), fleet.app("away-too", &["dub"]), fleet.hub());
    [&app, &doomed].iter().for_each(|app| app.deploy(&web("1")));
    let before = fleet.on("dub").census("away");
    let slice = || hub.get("deliveries", "default/away-0")["metadata"]["resourceVersion"].clone();
    let written = slice();

    fleet.sandbox("stop dub");
    app.says(&[
        "False ClusterUnreachable: 1 of 2 clusters ready; dub: the cluster cannot be reached; last seen at revision 1",
    ]);
    assert_eq!(slice(), written, "a disconnect wrote a Delivery");
    assert_says(&fleet.atoll("clusters").ok(), "Unreachable");
    app.try_deploy(&web("2"), "").ok();
    until_equal(|| app.states(), "dub=Unknown@1 fra=Ready@2");
    hub.kubectl("delete atollapp away-too --wait=false");
    doomed.says(&["Deleting: waiting for its removal from 1 cluster: dub"]);

    fleet.sandbox("start dub");
    app.says(&["True Healthy"]);
    hub.gone("applications", "default/away-too");
    let dub = fleet.on("dub");
    assert_eq!(
        (app.value(&dub, "settings"), doomed.value(&dub, "settings"), dub.census("away")),
        (json!("2"), Value::Null, before)
    );
}

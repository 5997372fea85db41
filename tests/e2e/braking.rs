//! Budgets and brakes, on simulated clusters against the real hub.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    App, CUTS_OFF, FAILS, Fleet, HUB_ONLY, Profile, SimulatedAgent, assert_says, condition, manifests::*, run, until,
    until_equal,
};

/// A crowd is counted as it joins, so the stories take turns on one hub.
#[test]
fn mistakes_and_bad_revisions_stop_where_they_should() {
    let fleet = Fleet::own(HUB_ONLY);
    let mut agents = fleet.crowd("prod", 20, &Profile::default());
    a_mistyped_selector_removes_nothing_and_one_real_removal_goes_through(&fleet, &agents);
    an_approval_counts_once_and_only_for_the_change_that_it_names(&fleet, &agents);
    a_move_away_from_volumes_waits_and_a_deleted_cluster_gets_no_stand_in(&fleet, &agents);
    a_bad_secret_stops_at_the_budget(&fleet, &agents);
    a_bad_revision_stops_at_the_budget_and_old_news_does_not_pose_as_current(&fleet, &mut agents);
    a_revision_that_cuts_its_clusters_off_stops_at_the_budget_and_an_approval_lifts_the_failover_brake(&fleet, &agents);
}

fn names(range: std::ops::Range<usize>) -> Value {
    json!({"names": range.map(|index| format!("prod-{index}")).collect::<Vec<_>>()})
}

fn started<'a>(fleet: &'a Fleet, name: &'a str, policy: Value, spec: Value) -> App<'a> {
    let app = App { fleet, name };
    app.rule(policy);
    app.declare(spec);
    app.is_ready_at(1);
    app
}

fn settings(value: &str) -> Value {
    json!({"sources": inline(&config_map("settings", value)), "deletionPolicy": "Delete"})
}

/// How many have taken a revision; 0 stands for a removal.
fn took(agents: &[SimulatedAgent], app: &App<'_>, revision: i64) -> usize {
    agents.iter().filter(|agent| agent.revisions(app.name).contains(&revision)).count()
}

fn a_mistyped_selector_removes_nothing_and_one_real_removal_goes_through(fleet: &Fleet, agents: &[SimulatedAgent]) {
    let (hub, selector) = (fleet.hub(), |value| json!({"labels": {"matchLabels": {"crowd": value}}}));
    let app = started(fleet, "typo", json!({"match": selector("prod")}), settings("a"));
    app.place(selector("prdo"));
    app.says(&["False NoEligibleCluster", "its removal from 20 of 20 clusters", "waits for `atoll approve typo`"]);
    app.place(selector("prod"));
    app.says(&["True Healthy: 20 of 20"]);
    app.place(json!({"providers": ["nowhere"], "label": {"matchLabels": {"crowd": "prod"}}}));
    app.says(&["False InvalidPolicy", "did you mean \"labels\"?"]);
    app.place(selector("prod"));
    app.edit(json!({"rollout": {"stages": [{"name": "all", "match": {"all": true}, "aproval": true}]}}));
    app.says(&["False InvalidRollout", "did you mean \"approval\"?"]);
    app.edit(json!({"rollout": null}));
    every_other_match_stalls_on_a_misspelt_key_too(&app);
    app.says(&["True Healthy: 20 of 20"]);
    assert!(agents.iter().all(|agent| agent.revisions("typo") == [1]));

    hub.kubectl("label atollcluster prod-19 crowd-");
    app.says(&["True Healthy: 19 of 19"]);
    until_equal(|| took(agents, &app, 0), 1);
    app.delete();
}

/// With that key left out, each of these would match every cluster.
fn every_other_match_stalls_on_a_misspelt_key_too(app: &App<'_>) {
    let (hub, misspelt) = (app.fleet.hub(), json!({"providers": ["nowhere"], "region": ["region-0"]}));
    let stalls = |reason: &str, path: &str| app.says(&[reason, &format!("{path}.region: unknown field")]);
    let change = json!({"match": misspelt, "target": {"kind": "ConfigMap"}, "merge": {"data": {"value": "b"}}});
    for (field, value, reason, path) in [
        ("rollout", json!({"stages": [{"name": "all", "match": misspelt}]}), "InvalidRollout", "rollout.stages"),
        ("overrides", json!([change]), "InvalidSource", "overrides"),
        ("secrets", json!([{"name": "login", "match": misspelt}]), "InvalidSource", "secrets"),
    ] {
        app.edit(json!({field: value}));
        stalls(reason, &format!("spec.{path}[0].match"));
        app.edit(json!({field: null}));
    }

    hub.apply(record("Hold", "misspelt", json!({"application": app.name, "match": misspelt, "evacuate": true})));
    stalls("InvalidHold", "Hold misspelt: spec.match");
    hub.says("holds", "default/misspelt", &["False InvalidHold"]);
    hub.kubectl("delete atollhold misspelt");

    let confine = |clusters: &Value| {
        let patch = json!([{"op": "replace", "path": "/spec/clusters", "value": clusters}]);
        hub.kubectl(&format!("patch atolltenant default --type json -p {patch}"))
    };
    confine(&misspelt);
    stalls("InvalidTenant", "Tenant default: spec.clusters");
    hub.says("tenants", "default", &["False InvalidTenant"]);
    confine(&json!({"all": true}));
}

fn an_approval_counts_once_and_only_for_the_change_that_it_names(fleet: &Fleet, agents: &[SimulatedAgent]) {
    let (hub, app) = (fleet.hub(), started(fleet, "consent", json!({"match": names(0..6)}), settings("a")));
    let shrink = |to| {
        app.place(names(0..to));
        app.says(&[&format!("False AwaitingApproval: its removal from {} of 6 clusters", 6 - to)]);
        app.object()["status"]["approvals"][0]["digest"].clone()
    };
    let me = hub.kubectl("auth whoami -o jsonpath={.status.userInfo.username}");
    let spec = |digest: &Value, approver: &str| json!({"subject": {"kind": "Application", "name": "consent"}, "digest": digest, "approver": approver});
    let verdict = |name: &str, digest: &Value| {
        hub.apply(record("Approval", name, spec(digest, &me)));
        until(|| condition(&hub.get("approvals", &format!("default/{name}")), "Ready"), |ready| !ready.is_empty())
    };
    let (earlier, later) = (shrink(3), shrink(2));
    assert_says(&verdict("late", &earlier), "False Stale: it does nothing");
    hub.try_apply(record("Approval", "forged", spec(&later, "someone-else")))
        .fails(1, "spec.approver must be whoever makes");
    // One that came at the wrong time does not count when its change comes round again.
    assert_eq!((shrink(3), took(agents, &app, 0)), (earlier.clone(), 0));
    assert_says(&verdict("right", &earlier), "True Used");
    until_equal(|| app.states(), "prod-0=Ready@1 prod-1=Ready@1 prod-2=Ready@1");

    app.place(names(0..6));
    app.says(&["True Healthy: 6 of 6"]);
    assert_ne!(shrink(3), earlier);
    assert_says(&verdict("again", &earlier), "False AlreadyUsed: it does nothing");
    assert_eq!(agents[5].revisions("consent"), [1, 0, 1]);
    app.delete();
}

fn a_move_away_from_volumes_waits_and_a_deleted_cluster_gets_no_stand_in(fleet: &Fleet, agents: &[SimulatedAgent]) {
    let claim = document(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}));
    let app = started(fleet, "stateful", json!({"match": names(0..1)}), json!({"sources": inline(&claim)}));
    app.place(names(19..20));
    app.says(&["False AwaitingApproval: its move from prod-0 to prod-19, where its volumes will be empty"]);
    assert_eq!((took(agents, &app, 1), took(agents, &app, 0)), (1, 0));
    fleet.atoll("approve stateful").ok();
    until_equal(|| app.states(), "prod-19=Ready@1");
    assert_eq!(fleet.atoll("approve stateful").code, Some(1));

    app.edit(json!({"onMove": "Create"}));
    app.rule(json!({"match": names(18..20), "clusters": 1}));
    fleet.hub().kubectl("delete atollcluster prod-19");
    app.says(&["False ClusterMissing: nothing changes while there is no Cluster prod-19"]);
    assert_eq!(agents[18].revisions("stateful"), [0; 0]);
    let same = fleet.hub().kubectl("get atollapp stateful -o yaml");
    assert_says(&run(&mut fleet.command("plan -f -"), &same).out, "there is no Cluster prod-19");
    fleet.atoll("abandon prod-19").ok();
    until_equal(|| app.states(), "prod-18=Ready@1");
    app.delete();
}

fn a_bad_secret_stops_at_the_budget(fleet: &Fleet, agents: &[SimulatedAgent]) {
    let hub = fleet.hub();
    // Simulated clusters go by the stored text, so this is given as it is: a word that happens to be valid base64.
    let rotate = |text: &str| {
        hub.apply(edited(&deliverable("feed", json!({})), |secret| secret["data"] = json!({"value": text})))
    };
    let having =
        |text: &str| agents[..8].iter().filter(|agent| agent.objects("secretive")[1]["data"]["value"] == text).count();
    rotate("good");
    let mut spec = settings("a");
    spec["secrets"] = json!([{"name": "feed"}]);
    let app = started(fleet, "secretive", json!({"match": names(0..8)}), spec);
    rotate(FAILS);
    until(|| app.object()["status"]["clusters"]["failed"].clone(), |failed| failed == 2);
    // The second time, no status says which clusters have taken it, as after a restore.
    for loses_status in [false, true] {
        hub.writes_when_quiet(Duration::from_secs(1));
        fleet.sandbox("stop hub");
        if loses_status {
            let restorer = "--as admin --as-group system:masters --as-group atoll:restorers";
            let patch = json!([{"op": "remove", "path": "/status"}]);
            hub.kubectl(&format!(
                "patch deliveries secretive-0 --subresource status --type json -p {patch} {restorer}"
            ));
        }
        fleet.sandbox("start hub");
        fleet.await_reconciled(19);
        hub.writes_when_quiet(Duration::from_secs(1));
        assert_eq!((having(FAILS), having("good")), (2, 6));
    }
    rotate("best");
    until_equal(|| having("best"), 8);
    app.says(&["True Healthy"]);

    // Copies that are no longer chosen still serve.
    app.place(json!({"names": ["nobody"]}));
    app.says(&["False NoEligibleCluster"]);
    rotate(FAILS);
    until(|| having(FAILS), |failing| *failing > 0);
    hub.writes_when_quiet(Duration::from_secs(1));
    assert_eq!((having(FAILS), having("best")), (1, 7));
    app.delete();
}

fn a_bad_revision_stops_at_the_budget_and_old_news_does_not_pose_as_current(
    fleet: &Fleet,
    agents: &mut [SimulatedAgent],
) {
    let mut spec = settings("a");
    spec["rollout"] = json!({"maxUnavailable": 2, "timeout": "2s"});
    let app = started(fleet, "budgeted", json!({"match": names(0..10)}), spec);
    agents[0].stop();
    app.says_of("prod-0", "cannot be reached");
    app.edit(settings(FAILS));
    app.says(&["False RolloutFailed: revision 2 failed (2 clusters not healthy within 2s: prod-1, prod-2)"]);
    assert_eq!(took(agents, &app, 2), 2);

    agents[1].stop();
    app.says_of("prod-1", "cannot be reached");
    let mut fix = settings("b");
    fix["rollout"] = json!({"timeout": "5m"});
    app.edit(fix);
    app.says(&["False ClusterUnreachable: 8 of 10 clusters ready"]);
    let row = fleet.atoll("status budgeted -o json").json()["clusters"][1].clone();
    assert_eq!(row["message"], "the cluster cannot be reached; last seen at revision 2");
    assert!(
        row["state"] == "Unknown" && row["since"].is_string() && app.object()["status"]["clusters"]["failed"] == 0,
        "{row}"
    );
    app.edit(json!({"rollout": {"tolerateUnreachable": "20%"}}));
    app.says(&["True Healthy: 8 of 10 clusters ready; 2 unreachable, which is tolerated"]);

    // A freeze stops even what was decided while the cluster was away.
    fleet.atoll("hold budgeted --cluster prod-0").ok();
    until(|| condition(&app.object(), "Held"), |held| held.contains("frozen on prod-0"));
    agents[..2].iter_mut().for_each(SimulatedAgent::resume);
    app.says(&["False Held: 9 of 10 clusters ready; prod-0: frozen before it took revision 3"]);
    assert_eq!(agents[0].revisions("budgeted"), [1]);
    fleet.atoll("release budgeted").ok();
    app.says(&["True Healthy: 10 of 10"]);
    assert_eq!([0, 1, 9].map(|index| agents[index].revisions("budgeted")), [vec![1, 3], vec![1, 2, 3], vec![1, 3]]);
    app.delete();
}

fn a_revision_that_cuts_its_clusters_off_stops_at_the_budget_and_an_approval_lifts_the_failover_brake(
    fleet: &Fleet,
    agents: &[SimulatedAgent],
) {
    let policy = json!({"match": names(10..12), "fallback": [{"match": names(18..19)}], "clusters": 1, "failover": {"after": "7s"}});
    let bystander = started(fleet, "bystander", policy, settings("a"));
    let mut spec = settings("a");
    spec["rollout"] = json!({"timeout": "2s"});
    let app = started(fleet, "cutting", json!({"match": names(10..18)}), spec);
    app.edit(settings(CUTS_OFF));
    app.says(&["False RolloutFailed", "not healthy within 2s"]);
    until(|| app.object()["status"]["clusters"]["unknown"].clone(), |unknown| unknown == 2);
    assert_eq!(took(agents, &app, 2), 2);

    until(
        || condition(&bystander.object(), "AwaitingApproval"),
        |waiting| waiting.starts_with("True Failover: a failover from prod-1"),
    );
    fleet.atoll("approve bystander --gate failover").ok();
    until(|| bystander.states(), |states| states.ends_with("=Unknown@1 prod-18=Ready@1"));
}

//! Which clusters have an application, and when it leaves them.

use serde_json::json;

use crate::harness::{App, Fleet, condition, manifests::*, run, until, until_equal};

#[test]
fn a_policy_edit_moves_the_application_and_the_old_copy_outlasts_an_unhealthy_new_one() {
    let fleet = Fleet::shared();
    let (app, fra, iad) = (fleet.app("moving", &["fra"]), fleet.on("fra"), fleet.on("iad"));
    app.place(json!({"zones": ["fra-b"]}));
    app.deploy(&web("a"));
    assert_eq!(app.states(), "fra=Ready@1");
    let before = fra.census("moving");

    iad.apply(namespace("moving"));
    iad.limit_pods("moving", 0);
    app.place(json!({"regions": ["us-east"], "providers": ["sandbox"]}));
    app.says(&["False Progressing", "iad: Deployment moving/web", "quota"]);
    assert_eq!(app.states(), "fra=Leaving@1 iad=Progressing@1");
    assert_eq!(fra.census("moving"), before);

    iad.lift_pod_limit("moving");
    until_equal(|| app.states(), "iad=Ready@1");
    assert!(fra.get("deployments", "moving/web").is_null());
}

#[test]
fn a_suspended_application_gets_nothing_new_and_its_drift_is_still_repaired() {
    let fleet = Fleet::shared();
    let (app, fra, dub) = (fleet.app("paused", &["fra"]), fleet.on("fra"), fleet.on("dub"));
    app.deploy(&config_map("settings", "old"));
    app.edit(json!({"suspend": true}));
    app.says(&["True"]);
    app.place(json!({"names": ["fra", "dub"]}));
    app.try_deploy(&config_map("settings", "new"), "--wait").fails(1, "nothing is sent while spec.suspend is true");

    fra.kubectl("delete configmap settings -n paused --wait=false");
    assert_eq!(fra.found("configmaps", "paused/settings")["data"]["value"], "old");
    assert!(app.value(&dub, "settings").is_null());

    app.edit(json!({"suspend": false}));
    app.says(&["True Healthy: 2 of 2"]);
    assert_eq!([app.value(&fra, "settings"), app.value(&dub, "settings")], ["new", "new"]);
}

#[test]
fn an_orphaned_application_keeps_running_unmanaged_and_can_be_taken_back() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("orphan", &["fra"]), fleet.on("fra"));
    app.deploy(&web("a"));
    let uids = || fra.metadata(&["configmaps", "deployments", "pods"], "orphan", &["uid", "deletionTimestamp"]);
    let before = uids();
    app.edit(json!({"deletionPolicy": "Orphan"}));
    app.delete();
    assert_eq!(uids(), before);
    assert!(fra.get("deployments", "orphan/web")["metadata"]["labels"]["atoll.dev/managed"].is_null());

    app.deploy(&web("a"));
    app.deploy(&web("b"));
    assert_eq!((uids(), app.value(&fra, "settings")), (before, json!("b")));

    // What someone has changed since it was orphaned is not overwritten.
    app.edit(json!({"deletionPolicy": "Orphan"}));
    app.delete();
    fra.kubectl("-n orphan scale deployment web --replicas 2");
    app.try_deploy(&web("b"), "--wait").fails(1, "Deployment orphan/web: it exists already, and differs");
}

#[test]
fn deleting_a_namespace_on_the_hub_removes_its_applications_from_their_clusters() {
    let fleet = Fleet::shared();
    let (hub, dub) = (fleet.hub(), fleet.on("dub"));
    hub.apply(team("team", |_| {}));
    let policy = json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "PlacementPolicy", "metadata": {"name": "dub", "namespace": "team"}, "spec": {"match": {"names": ["dub"]}}});
    hub.apply(policy);
    run(&mut fleet.command("-n team deploy tool -f - --policy dub --wait"), &config_map("settings", "a")).ok();
    assert!(!dub.get("configmaps", "team/settings").is_null(), "the target namespace is by default the Application's");
    hub.kubectl("delete namespace team --timeout 2m");
    assert!(dub.get("configmaps", "team/settings").is_null());
}

#[test]
fn content_is_stored_once_and_only_ten_revisions_are_kept() {
    let fleet = Fleet::shared();
    let (hub, one, two) = (fleet.hub(), fleet.app("history", &["fra", "dub", "iad"]), fleet.app("history-1", &["fra"]));
    (1..=12).for_each(|number| one.deploy(&config_map("settings", &format!("history {number}"))));
    two.deploy(&config_map("settings", "history 12"));
    let names =
        |app: &App, kind: &str| hub.kubectl(&format!("get {kind} -l atoll.dev/application={} -o name", app.name));
    until_equal(|| names(&one, "atollrevisions").lines().count(), 10);
    assert!(hub.get("revisions", "default/history-2").is_null());
    assert_eq!(names(&one, "atolldeliveries"), "delivery.atoll.dev/history-0\n");

    let digest = hub.get("revisions", "default/history-12")["spec"]["digest"].clone();
    assert_eq!(hub.get("revisions", "default/history-1-1")["spec"]["digest"], digest);
    let stored = hub
        .list("secrets", "atoll-system")
        .into_iter()
        .filter(|secret| secret["metadata"]["annotations"]["atoll.dev/digest"] == digest);
    assert_eq!(stored.count(), 1);
    hub.try_kubectl(r#"patch atollrevision history-12 --type merge -p {"spec":{"objects":9}}"#, "")
        .fails(1, "a Revision cannot be changed");
}

#[test]
fn a_cluster_reports_its_free_capacity_and_where_its_nodes_differ() {
    let fleet = Fleet::shared();
    let (hub, iad, app) = (fleet.hub(), fleet.on("iad"), fleet.app("hungry", &["iad"]));
    let free_cpu = || {
        hub.get("clusters", "iad")["status"]["free"]["cpu"]
            .as_str()
            .unwrap()
            .parse::<atoll_expr::Quantity>()
            .unwrap()
            .units()
    };
    assert_eq!(free_cpu(), 32);
    app.deploy(
        &deployment("web", "web:1")
            .replace(r#""name":"main""#, r#""name":"main","resources":{"requests":{"cpu":"20"}}"#),
    );
    until_equal(free_cpu, 12);

    iad.kubectl("label node simulated-iad-a topology.kubernetes.io/region=elsewhere --overwrite");
    let cluster =
        until(|| hub.get("clusters", "iad"), |cluster| condition(cluster, "TopologyMatches").starts_with("False"));
    assert_eq!(cluster["spec"]["region"], "us-east");
    assert!(condition(&cluster, "TopologyMatches").contains("the nodes are in the region elsewhere"));
}

#[test]
fn a_label_that_a_file_drops_is_taken_off_after_the_hub_has_written_a_status() {
    let hub = Fleet::shared().hub();
    let policy = json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "PlacementPolicy", "metadata": {"name": "relabelled"}, "spec": {"match": {"all": true}}});
    let mut labelled = policy.clone();
    labelled["metadata"]["labels"] = json!({"tier": "gold"});
    hub.apply(labelled);
    hub.says("placementpolicies", "default/relabelled", &["True"]);
    hub.apply(policy);
    assert!(hub.get("placementpolicies", "default/relabelled")["metadata"]["labels"].is_null());
}

#[test]
fn a_new_count_and_a_new_secret_reach_a_cluster_whose_stage_still_waits() {
    let fleet = Fleet::shared();
    let (app, hub, planes) = (fleet.app("hurried", &["fra", "dub"]), fleet.hub(), [fleet.on("fra"), fleet.on("dub")]);
    hub.apply(deliverable("hurried", json!({"key": "revoked"})));
    app.declare(json!({"sources": inline(&web("1")), "replicas": 2, "secrets": [{"name": "hurried"}]}));
    app.is_ready_at(1);
    let stages = json!([{"name": "first", "match": {"names": ["fra"]}}, {"name": "rest", "match": {"all": true}, "approval": true}]);
    app.edit(json!({"sources": inline(&web("2")), "rollout": {"stages": stages}}));
    app.says(&["False AwaitingApproval"]);

    app.edit(json!({"replicas": 4}));
    hub.apply(deliverable("hurried", json!({"key": "fresh"})));
    until_equal(|| app.counts(&planes, "/spec/replicas"), [2, 2]);
    until_equal(|| revealed(&planes[1].get("secrets", "hurried/hurried"), "key").unwrap(), "fresh");
    assert_eq!(planes.each_ref().map(|plane| app.value(plane, "settings")), ["2", "1"]);
    app.delete();
}

//! Absence is never an order to delete.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::harness::{Fleet, assert_says, manifests::*, stacks::map, until, until_equal};

#[test]
fn deleting_a_cluster_record_or_atolls_own_definitions_touches_no_workload() {
    let fleet = Fleet::own("--cluster solo=r/z");
    let (app, hub, solo) = (fleet.app("survivor", &["solo"]), fleet.hub(), fleet.on("solo"));
    app.deploy(&web("a"));
    let before = solo.census("survivor");
    fleet.app("spared", &["solo"]).deploy(&web("a"));
    let spared = || solo.metadata(&["configmaps", "deployments", "pods"], "spared", &["uid", "deletionTimestamp"]);
    let before_orphaning = spared();

    hub.kubectl("delete atollcluster solo");
    until(
        || fleet.log("solo-agent"),
        |log| log.contains("there is no Cluster solo; restore it, or run `atoll join solo` again"),
    );
    until_equal(|| app.states(), "solo=Unknown@1");
    solo.apply(fleet.atoll("join solo").ok());
    app.says(&["True Healthy"]);

    // A Hold that goes with its definition has not been released.
    fleet.atoll("hold survivor").ok();
    app.try_deploy(&deployment("web", "web:2"), "").ok();
    app.says(&["False Held"]);
    hub.kubectl("delete crd holds.atoll.dev --timeout 2m");
    app.says(&["nothing changes"]);
    app.says(&["InputsUnreadable"]);
    for kind in ["tenants", "approvals", "applications", "deliveries", "revisions", "placementpolicies"] {
        hub.kubectl(&format!("delete crd {kind}.atoll.dev --timeout 2m"));
    }
    // Installs the definitions again, under a hub that now has no applications.
    fleet.sandbox("up");
    let unclaimed = || hub.get("clusters", "solo")["status"]["unclaimed"].clone();
    until_equal(unclaimed, json!(["default/spared", "default/survivor"]));
    fleet.atoll("unclaimed spared --cluster solo --orphan").ok();
    until_equal(unclaimed, json!(["default/survivor"]));
    assert!(solo.found("configmaps", "spared/settings")["metadata"]["labels"]["atoll.dev/managed"].is_null());
    assert_eq!(spared(), before_orphaning);
    assert_eq!(solo.census("survivor"), before);

    let app = fleet.app("survivor", &["solo"]);
    app.deploy(&web("a"));
    until_equal(unclaimed, json!(null));
    assert_eq!(solo.census("survivor"), before);

    // With its Cluster gone, the deletion waits until it is abandoned. When the cluster is back, it has the leftovers.
    fleet.atoll("abandon solo").fails(2, "solo is connected, so it is not gone");
    hub.kubectl("delete atollcluster solo");
    app.says(&["False ClusterMissing: nothing changes while there is no Cluster solo"]);
    assert!(hub.get("deliveries", "default/survivor-0")["spec"]["clusters"][0]["leaving"].is_null());
    hub.kubectl("delete atollapp survivor --wait=false");
    app.says(&["False ClusterMissing", "run `atoll abandon solo`"]);
    assert_says(&fleet.atoll("abandon solo").ok(), "default/survivor   1");
    hub.gone("applications", "default/survivor");
    until(
        || hub.kubectl("get events --field-selector reason=Abandoned"),
        |events| events.contains("solo, last seen with revision 1"),
    );
    solo.apply(fleet.atoll("join solo").ok());
    until(|| fleet.atoll("unclaimed").ok(), |listed| listed.contains("default/survivor"));
    assert_eq!(solo.census("survivor"), before);
    fleet.atoll("unclaimed other --cluster solo --delete").fails(2, "default/other is not unclaimed on solo");
    fleet.atoll("unclaimed survivor --cluster solo --delete").ok();
    solo.gone("deployments", "survivor/web");
    until(|| hub.get("clusters", "solo").to_string(), |cluster| !cluster.contains("default/survivor"));

    applications_that_go_with_their_definition_under_a_healthy_hub_take_nothing_along(&fleet);
}

fn applications_that_go_with_their_definition_under_a_healthy_hub_take_nothing_along(fleet: &Fleet) {
    let (hub, solo) = (fleet.hub(), fleet.on("solo"));
    fleet.app("placed", &["solo"]).deploy(&web("a"));
    // This one is on no cluster, as its need never gets ready. So no removal stands between its deletion and the need's.
    let unready = map("fire", "fire", "lit: never", r#"readyWhen: ["${fire.data.lit == 'yes'}"]"#);
    hub.define("Kiln", &format!("resources:{unready}"));
    let kiln =
        json!({"apiVersion": "kiln.test/v1", "kind": "Kiln", "metadata": {"annotations": {"atoll.dev/prune": "true"}}});
    let spec = json!({"sources": inline(&config_map("settings", "a")), "needs": [{"name": "kiln", "create": kiln}]});
    fleet.app("unplaced", &["solo"]).declare(spec);
    hub.found("configmaps", "default/fire");
    let census =
        || (solo.census("placed"), hub.metadata(&["kilns.kiln.test"], "default", &["uid", "deletionTimestamp"]));
    let before = census();

    hub.kubectl("delete crd applications.atoll.dev --timeout 2m");
    assert_eq!(census(), before);

    // The rest of the manual's recipe ends too, and leaves what an instance made.
    let definitions = crate::harness::repository("deploy/crds.yaml");
    let crossplanes = "crd -l atoll.dev/stack=crossplane_apis";
    let made_at = || -> Vec<Timestamp> {
        let times = hub.kubectl(&format!("get {crossplanes} -o jsonpath={{.items[*].metadata.creationTimestamp}}"));
        times.split_whitespace().map(|time| time.parse().unwrap()).collect()
    };
    let deleted_at = Timestamp::now();
    hub.kubectl(&format!("delete {crossplanes} --timeout 2m"));
    // The hub puts them back, but not so soon that kubectl could take the new ones for the old.
    let again = until(made_at, |times| times.len() == 4);
    assert!(again.iter().all(|at| at.duration_since(deleted_at).as_secs() >= 2), "{deleted_at}: {again:?}");
    hub.kubectl(&format!("delete -f {definitions} --ignore-not-found --timeout 2m"));
    hub.kubectl("delete crd -l atoll.dev/stack --timeout 2m");
    assert_eq!(
        (hub.get("configmaps", "default/fire")["data"]["lit"].as_str(), solo.census("placed")),
        (Some("never"), before.0)
    );
}

//! Absence is never an order to delete.

use serde_json::json;

use crate::harness::{Fleet, manifests::*, until, until_equal};

#[test]
fn deleting_a_cluster_record_or_atolls_own_definitions_touches_no_workload() {
    let fleet = Fleet::own("--cluster solo=r/z");
    let (app, hub, solo) = (fleet.app("survivor", &["solo"]), fleet.hub(), fleet.on("solo"));
    app.deploy(&web("a"));
    let before = solo.census("survivor");

    hub.kubectl("delete atollcluster solo");
    until(
        || fleet.log("solo-agent"),
        |log| log.contains("there is no Cluster solo; restore it, or run `atoll join solo` again"),
    );
    until_equal(|| app.states(), "solo=Unknown@1");
    solo.apply(fleet.atoll("join solo").ok());
    app.says(&["True Healthy"]);

    for kind in ["applications", "deliveries", "revisions", "placementpolicies"] {
        hub.kubectl(&format!("delete crd {kind}.atoll.dev --timeout 2m"));
    }
    // Installs the definitions again, under a hub that now has no applications.
    fleet.sandbox("up");
    until_equal(|| hub.get("clusters", "solo")["status"]["unclaimed"].clone(), json!(["default/survivor"]));
    assert_eq!(solo.census("survivor"), before);

    let app = fleet.app("survivor", &["solo"]);
    app.deploy(&web("a"));
    until_equal(|| hub.get("clusters", "solo")["status"]["unclaimed"].clone(), json!(null));
    assert_eq!(solo.census("survivor"), before);
}

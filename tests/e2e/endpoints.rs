//! Outputs, endpoints, and letting traffic leave first.

use serde_json::{Value, json};

use crate::harness::{
    App, Dashboard, Fleet, PATIENCE_OF_HUB, assert_says, condition, manifests::*, until, until_equal,
};

const ALL: [&str; 3] = ["fra", "dub", "iad"];

fn address(app: &App<'_>, cluster: &str) -> Value {
    let service = app.fleet.on(cluster).get("services", &format!("{}/web", app.name));
    service["status"]["loadBalancer"]["ingress"][0]["ip"].clone()
}

fn reads(app: &App<'_>, part: &str) {
    until(|| condition(&app.object(), "OutputsRead"), |read| read.contains(part));
}

#[test]
fn an_address_comes_back_and_stays_through_a_bad_revision_and_a_bad_output() {
    let app = Fleet::shared().app("addressed", &["fra"]);
    app.declare(json!({"sources": exposed("web:1")["sources"]}));
    app.is_ready_at(1);
    app.declare(exposed("web:1"));
    app.is_ready_at(2);
    let published = || app.object()["status"]["endpoints"].clone();
    let expected = |address: &Value| json!([{"cluster": "fra", "provider": "sandbox", "region": "eu-central", "ready": true, "values": {"address": address}}]);
    assert_eq!(published(), expected(&address(&app, "fra")));
    reads(&app, "True");
    assert_eq!(app.fleet.atoll("status addressed -o json").json()["endpoints"], published());

    let moved = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}});
    app.fleet.on("fra").patch("service/web -n addressed --subresource status", moved);
    until_equal(published, expected(&"192.0.2.7".into()));
    assert_says(&app.fleet.atoll("status addressed").ok(), "fra        eu-central   true    address=192.0.2.7");
    let dashboard = Dashboard::start(&app.fleet.path("hub.kubeconfig"), "");
    dashboard.shows("/applications/default/addressed", &["Endpoints", "address=192.0.2.7"]);

    app.fleet.atoll("rollback addressed --to 1").ok();
    app.says(&["True Pinned"]);
    assert_eq!(published(), expected(&"192.0.2.7".into()));
    app.fleet.atoll("release addressed").ok();
    app.says(&["True Healthy"]);

    // The pod of the first revision goes on serving.
    app.declare(exposed("web:broken"));
    app.says(&["crash-looping"]);
    let output =
        |target: Value, value: &str| json!({"outputs": [{"name": "address", "target": target, "value": value}]});
    let service = || json!({"kind": "Service"});
    app.edit(output(service(), "${self.spec.ports[0].port + 'a'}"));
    reads(&app, "False OutputFailed: on 1 cluster; fra: the output address: in `${self.spec.ports[0].port + 'a'}`");
    app.edit(output(service(), "${self.status.loadBalancr}"));
    reads(&app, "False Awaited: on 1 cluster; fra: the output address: Service addressed/web has no value for");
    assert_says(&app.fleet.atoll("status addressed").ok(), "Outputs: on 1 cluster; fra: the output address");
    app.edit(output(json!({"kind": "Ingress"}), "${self.metadata.name}"));
    reads(&app, "its target is none of the application's objects");
    assert_eq!(published(), expected(&"192.0.2.7".into()));

    app.edit(output(service(), "${slef.status}"));
    app.says(&["False InvalidSource: spec.outputs[0].value: in `${slef.status}`"]);
    app.edit(output(json!({"kind": "Secret"}), "${self.data.password}"));
    app.says(&["False InvalidSource: spec.outputs[0].target: an output cannot read a Secret"]);
    app.delete();
}

#[test]
fn a_cluster_leaves_the_endpoints_before_its_replicas_do_in_a_move_and_in_a_deletion() {
    let fleet = Fleet::shared();
    let (app, planes) = (fleet.app("drained", &["fra"]), [fleet.on("fra"), fleet.on("dub")]);
    let mut spec = exposed("web:1");
    (spec["replicas"], spec["drainFor"]) = (3.into(), "1h".into());
    app.declare(spec);
    until_equal(|| app.endpoints(), "fra=3");

    app.place(json!({"names": ["dub"]}));
    until_equal(|| app.endpoints(), "dub=3");
    app.says_of("fra", "kept for drainFor");
    assert_eq!(app.counts(&planes, "/status/availableReplicas"), [3, 3]);
    app.edit(json!({"drainFor": "3s"}));
    until_equal(|| app.states(), "dub=Ready@1");

    app.edit(json!({"drainFor": "1h"}));
    fleet.hub().kubectl("delete atollapp drained --wait=false");
    app.says(&["Deleting", "dub: out of status.endpoints"]);
    assert_eq!(app.object()["status"]["endpoints"], json!([]));
    assert_eq!(app.counts(&planes, "/status/availableReplicas"), [0, 3]);
    app.edit(json!({"drainFor": "3s"}));
    fleet.hub().gone("applications", "default/drained");
    assert!(planes[1].get("deployments", "drained/web").is_null());
}

#[test]
fn a_silent_cluster_is_not_ready_unless_most_are_and_nothing_is_written_at_rest_or_on_a_restart() {
    let fleet = Fleet::exclusive();
    let (app, hub) = (fleet.app("steered", &ALL), fleet.hub());
    app.declare(exposed("web:1"));
    app.is_ready_at(1);
    assert_eq!(app.endpoints(), "dub=on fra=on iad=on");
    let version = || app.object()["metadata"]["resourceVersion"].clone();
    // On a busy machine, a restart may take so long that the hub finds the cluster silent.
    let restart = || {
        app.is_ready_at(1);
        let (quiet, before) = (hub.writes_when_quiet(PATIENCE_OF_HUB / 2), version());
        for step in ["stop hub", "start hub", "stop fra/agent", "start fra/agent"] {
            fleet.sandbox(step);
        }
        (before, hub.writes_when_quiet(PATIENCE_OF_HUB).since(&quiet))
    };
    let (before, since) = until(restart, |(_, since)| since.of(" clusters") == 0);
    assert_eq!((version(), since.of("deliveries")), (before, 0), "{since}");

    fleet.signal("dub-agent", "STOP");
    until_equal(|| app.endpoints(), "dub=off fra=on iad=on");
    fleet.signal("fra-agent", "STOP");
    until_equal(|| app.object()["status"]["clusters"]["unknown"].clone(), 2);
    let braked = app.endpoints();
    ["dub-agent", "fra-agent"].iter().for_each(|agent| fleet.signal(agent, "CONT"));
    assert_eq!(braked, "dub=on fra=on iad=on");
    app.delete();
}

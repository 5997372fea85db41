//! Shares, zones and room, as they reach real clusters.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Fleet, assert_says, condition, manifests::*, run, until, until_equal};

#[test]
fn when_clusters_are_added_whose_pods_do_not_get_ready_the_ready_total_never_falls() {
    let fleet = Fleet::shared();
    let (app, planes) = (fleet.app("growing", &["fra"]), ["fra", "dub", "iad"].map(|name| fleet.on(name)));
    app.try_deploy(&web("a"), "--replicas 6 --wait").ok();
    for newcomer in &planes[1..] {
        newcomer.apply(namespace("growing"));
        newcomer.limit_pods("growing", 0);
    }
    // Fra is read first: it only ever falls, and the others only rise, so reading in turn cannot show a dip that never was.
    let shares = || {
        let ready = app.counts(&planes, "/status/availableReplicas");
        assert!(ready.iter().sum::<i64>() >= 6, "the ready total fell: {ready:?}");
        app.counts(&planes, "/spec/replicas")
    };
    app.place(json!({"names": ["fra", "dub", "iad"]}));
    until_equal(shares, [6, 2, 2]);
    until(
        || fleet.atoll("status growing").ok(),
        |status| status.contains("goes down to 2 as replicas become healthy elsewhere") && status.contains("quota"),
    );
    for (newcomer, expected) in planes[1..].iter().zip([[4, 2, 2], [2, 2, 2]]) {
        newcomer.lift_pod_limit("growing");
        until_equal(shares, expected);
    }
    app.says(&["True Healthy: 3 of 3"]);
    assert_eq!(fleet.atoll("status growing -o json").json()["clusters"][0]["replicas"], 2);
    assert_eq!(app.object()["status"]["revision"], 1, "a share is no new revision");
}

#[test]
fn replicas_and_max_replicas_are_divided_into_an_autoscalers_bounds() {
    let fleet = Fleet::shared();
    let (app, planes) = (fleet.app("autoscaled", &["fra"]), ["fra", "dub"].map(|name| fleet.on(name)));
    app.rule(json!({"match": {"names": ["fra", "dub"]}, "divide": {"weights": [{"match": {"names": ["fra"]}, "weight": 2}]}}));
    let spec =
        json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 4});
    let autoscaler = document(
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec}),
    );
    let manifests = web("a") + &deployment("worker", "worker:1") + &autoscaler;
    app.try_deploy(&manifests, "--replicas 3")
        .fails(2, "spec.workload: say which to divide: Deployment web, Deployment worker");
    app.try_deploy(&manifests, "--replicas 3 --workload Deployment/web --wait").ok();
    app.edit(json!({"maxReplicas": 30}));
    let bounds = |plane: &crate::harness::Plane| {
        let spec = plane.get("horizontalpodautoscalers.autoscaling", "autoscaled/web")["spec"].clone();
        json!([
            spec["minReplicas"],
            spec["maxReplicas"],
            plane.get("deployments", "autoscaled/worker")["spec"]["replicas"]
        ])
    };
    until_equal(|| planes.each_ref().map(bounds), [json!([2, 20, 1]), json!([1, 10, 1])]);

    // The count is the autoscaler's, so a change to it is no drift.
    planes[0].kubectl("scale deployment web -n autoscaled --replicas 5");
    app.deploy(&manifests.replace("worker:1", "worker:2"));
    assert_eq!(app.counts(&planes, "/spec/replicas")[0], 5);
    app.edit(json!({"replicas": 0}));
    until_equal(|| app.counts(&planes, "/spec/replicas"), [0, 0]);
    app.says(&["True Healthy: 2 of 2"]);
}

#[test]
fn zone_affinity_and_spread_reach_the_pods() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("zoned", &["fra"]), fleet.on("fra"));
    let nodes = || {
        fra.list("pods", "zoned")
            .iter()
            .filter_map(|pod| pod["spec"]["nodeName"].as_str().map(str::to_owned))
            .collect::<BTreeSet<_>>()
    };
    app.place(json!({"zones": ["fra-b"]}));
    app.try_deploy(&web("a"), "--replicas 4 --wait").ok();
    assert_eq!(nodes(), ["simulated-fra-b".to_owned()].into());

    app.rule(json!({"match": {"names": ["fra"]}, "spread": [{"by": "zone", "minDomains": 2}]}));
    let is_spread = |pod: &Value| {
        pod["spec"]["affinity"].is_null()
            && pod["spec"]["topologySpreadConstraints"][0]["whenUnsatisfiable"] == "DoNotSchedule"
    };
    until(|| fra.list("pods", "zoned"), |pods| pods.len() == 4 && pods.iter().all(is_spread));
    app.says(&["True Healthy"]);
}

#[test]
fn explain_gives_each_clusters_rule_and_agrees_with_schedule_on_an_export() {
    let fleet = Fleet::shared();
    let (app, hub) = (fleet.app("explained", &["fra"]), fleet.hub());
    let mut policy = json!({
        "match": {"providers": ["sandbox"], "expression": "cluster.region.startsWith('eu-')"},
        "clusters": 1,
        "prefer": [{"weight": 5, "match": {"names": ["dub"]}}],
    });
    app.rule(policy.clone());
    app.try_deploy(&web("a"), "--replicas 2 --wait").ok();
    let row = |cluster: &str| {
        fleet.atoll(&format!("explain explained --cluster {cluster} -o json")).json()["clusters"][0].clone()
    };
    assert_eq!(
        (&row("dub")["chosen"], &row("dub")["replicas"], &row("fra")["rule"]),
        (&json!(true), &json!(2), &json!("clusters"))
    );
    assert_says(&fleet.atoll("explain explained").ok(), "the expression is false for it");
    fleet.atoll("explain absent").fails(2, "there is no Application \"absent\"");
    let is_own = |plan: &Value| matches!(plan["spec"]["explain"]["application"].as_str(), Some("explained" | "absent"));
    assert!(!hub.list("plans", "default").iter().any(is_own));

    // A Plan can be asked for a later page, and one that is left behind is collected.
    let question = json!({"explain": {"application": "explained", "after": "dub"}});
    hub.apply(
        json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "Plan", "metadata": {"name": "why"}, "spec": question}),
    );
    let page = until(|| hub.get("plans", "default/why")["status"]["explain"]["clusters"].clone(), Value::is_array);
    assert_eq!(page[0]["name"], "fra");
    hub.gone("plans", "default/why");

    let export = hub.kubectl("get atollcluster/fra atollcluster/dub atollcluster/iad atollpolicy/explained atollapp/explained atollrevision/explained-1 atolldelivery/explained-0 -o yaml");
    let offline = |flags| {
        run(&mut fleet.command(&format!("schedule -f - -o json {flags}")), &export).json()["applications"][0]["clusters"].clone()
    };
    assert_eq!(
        [offline(""), offline("--lose cluster=dub")],
        [json!([{"name": "dub", "replicas": 2}]), json!([{"name": "fra", "replicas": 2}])]
    );

    // Rules that cannot be met, or cannot be worked out, leave it running.
    let before = fleet.on("dub").census("explained");
    policy["spread"] = json!([{"by": "region", "minDomains": 3}]);
    app.rule(policy.clone());
    until(
        || condition(&app.object(), "Scheduled"),
        |scheduled| scheduled.starts_with("False Shortfall: needs 3 regions; 2 have an eligible cluster"),
    );
    policy["match"]["expression"] = "lists.range(999).all(x, lists.range(999).all(y, true))".into();
    app.rule(policy);
    app.says(&["False InvalidPolicy", "spec.match.expression", "costs more than its budget"]);
    assert_eq!(fleet.on("dub").census("explained"), before);
}

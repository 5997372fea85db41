//! What the agent does with an application's objects.

use serde_json::{Value, json};

use crate::harness::{Fleet, SETTINGS, assert_says, corpus, manifests::*, run, until, until_equal};

#[test]
fn drift_is_repaired_and_other_peoples_fields_are_left() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("drift", &["fra"]), fleet.on("fra"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"a": "1"}});
    app.deploy(&(web("declared") + &document(secret)));

    fra.patch("-n drift configmap/settings", json!({"data": {"value": "edited", "theirs": "x"}}));
    until_equal(
        || fra.get("configmaps", "drift/settings")["data"].clone(),
        json!({"value": "declared", "theirs": "x"}),
    );
    fra.patch(
        "-n drift configmap/settings",
        json!({"metadata": {"labels": null, "annotations": null}, "data": {"value": "hidden"}}),
    );
    until_equal(|| app.value(&fra, "settings"), "declared");
    fra.patch("-n drift secret/key", json!({"stringData": {"a": "2"}}));
    until_equal(|| fra.get("secrets", "drift/key")["data"]["a"].clone(), "MQ==");
    fra.kubectl("-n drift scale deployment web --replicas 4");
    until_equal(|| fra.get("deployments", "drift/web")["spec"]["replicas"].clone(), 1);
    fra.kubectl("-n drift delete deployment web --wait=false");
    fra.found("deployments", "drift/web");
    app.says(&["True Healthy"]);
}

#[test]
fn a_resource_its_definition_and_its_namespace_converge_in_any_order() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("backwards", &["fra"]), fleet.on("fra"));
    app.deploy(&[widget("own.example.com"), definition("own.example.com"), namespace("backwards")].concat());
    assert_eq!(fra.get("widgets.own.example.com", "backwards/one")["spec"]["size"], 1);

    // The definition and the namespace could hold other people's things, so they outlive the application.
    app.delete();
    assert!(fra.get("widgets.own.example.com", "backwards/one").is_null());
    for kept in [
        fra.get("customresourcedefinitions.apiextensions.k8s.io", "widgets.own.example.com"),
        fra.get("namespaces", "backwards"),
    ] {
        assert!(kept["metadata"]["uid"].is_string() && kept["metadata"]["deletionTimestamp"].is_null(), "{kept}");
        assert!(kept["metadata"]["annotations"]["atoll.dev/owner"].is_null());
    }
}

#[test]
fn a_kind_that_an_operator_defines_later_is_picked_up_and_nothing_is_pruned_meanwhile() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("late-kind", &["fra"]), fleet.on("fra"));
    app.deploy(&config_map("old", "a"));
    app.try_deploy(&(widget("late.example.com") + &config_map("new", "b")), "").ok();
    app.says(&["False Progressing", "does not serve Widget in late.example.com/v1"]);
    assert_eq!([app.value(&fra, "old"), app.value(&fra, "new")], ["a", "b"]);

    fra.apply(definition("late.example.com"));
    app.says(&["True Healthy"]);
    assert_eq!(fra.get("widgets.late.example.com", "late-kind/one")["spec"]["size"], 1);
    assert!(app.value(&fra, "old").is_null());
}

#[test]
fn an_application_larger_than_any_object_or_message_is_delivered() {
    let fleet = Fleet::shared();
    let (app, dub) = (fleet.app("large", &["dub"]), fleet.on("dub"));
    let manifests = noise(5, 1);
    // On a busy machine, the upload can take longer than the tests' hubs keep a chunk that nothing names.
    until(|| app.try_deploy(&manifests, "--wait --timeout 2m"), |ran| !ran.err.contains("is missing")).ok();
    let last: Value = serde_json::from_str(manifests.lines().last().unwrap()).unwrap();
    assert!(dub.get("configmaps", "large/noise-9")["data"] == last["data"]);

    let oversize = config_map("whale", &"x".repeat(2 << 20));
    app.try_deploy(&oversize, "").fails(2, "standard input:2: ConfigMap whale is 2097");

    // Once nothing needs them, the chunks go from the cluster at once, and from the hub's uploads in time.
    let digest = app.object()["spec"]["sources"][0]["upload"]["digest"].as_str().unwrap().to_owned();
    let chunks = |plane: &crate::harness::Plane, namespace| {
        plane.kubectl(&format!("get secrets -n {namespace} -o name")).matches(&digest[7..]).count()
    };
    let hub = fleet.hub();
    assert!(
        [chunks(&dub, "atoll-agent"), chunks(&hub, "default"), chunks(&hub, "atoll-system")]
            .iter()
            .all(|count| *count > 6)
    );
    app.deploy(&config_map("small", "a"));
    assert_eq!(chunks(&dub, "atoll-agent"), 0);
    until_equal(|| chunks(&hub, "default"), 0);
    assert!(chunks(&hub, "atoll-system") > 6, "revision 1 still refers to its content");
    app.delete();
    until_equal(|| chunks(&hub, "atoll-system"), 0);
}

#[test]
#[ignore = "needs upstream manifests in ATOLL_CORPUS"]
fn corpus_kube_prometheus_fits_in_one_application_with_megabytes_to_spare() {
    // Its APIService has no backend here, which would keep a shared cluster from deleting namespaces.
    // And its upload can take longer than the tests' hubs keep a chunk that nothing names.
    let fleet = Fleet::tuned("--cluster solo=r/z", &[&SETTINGS[..], &[("ATOLL_COLLECT_AFTER", "10m")]].concat());
    let (app, solo) = (fleet.app("monitoring", &["solo"]), fleet.on("solo"));
    let deploy = format!(
        "deploy monitoring -f {} -f - --policy monitoring --target-namespace monitoring",
        corpus("kube-prometheus")
    );
    assert_says(&run(&mut fleet.command(&deploy), &noise(4, 2)).ok(), "139 objects");
    let only_problem = |status: &Value| {
        let message = status["clusters"][0]["message"].as_str().unwrap_or_default();
        message.starts_with("APIService v1beta1.metrics.k8s.io: failing or missing response") && !message.contains("; ")
    };
    until(|| fleet.atoll("status monitoring -o json").json(), only_problem);
    assert!(!solo.get("prometheuses.monitoring.coreos.com", "monitoring/k8s").is_null());
    assert!(app.value(&solo, "noise-7").is_string());
    app.delete();
    assert!(solo.list("deployments", "monitoring").is_empty());
}

#[test]
fn names_and_values_arrive_as_they_were_written() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("verbatim", &["fra"]), fleet.on("fra"));
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "system:a b?c=d#e"}});
    let exported = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: odd, uid: old, resourceVersion: '7', labels: null}\n\
                    data: {value: \"${HOME} {{ .x }} \\x7f\\x85\\u2028 é\"}\n";
    app.deploy(&(document(role) + exported));
    assert_eq!(app.value(&fra, "odd"), "${HOME} {{ .x }} \u{7f}\u{85}\u{2028} é");
    assert_eq!(fra.list("roles.rbac.authorization.k8s.io", "verbatim")[0]["metadata"]["name"], "system:a b?c=d#e");
    app.delete();
    assert!(fra.list("roles.rbac.authorization.k8s.io", "verbatim").is_empty());
}

#[test]
fn an_object_that_is_someone_elses_is_neither_taken_nor_pruned() {
    let fleet = Fleet::shared();
    let (first, second, fra) =
        (fleet.app("first-owner", &["fra"]), fleet.app("second-owner", &["fra"]), fleet.on("fra"));
    let in_first = |name, value| config_map(name, value).replace(r#""name":"#, r#""namespace":"first-owner","name":"#);
    first.deploy(&(namespace("first-owner") + &in_first("shared", "first") + &in_first("own", "first")));
    fra.apply(in_first("by-hand", "theirs"));

    let grasping = namespace("first-owner") + &in_first("shared", "second") + &in_first("by-hand", "second");
    second.try_deploy(&grasping, "--wait").fails(1, "it belongs to the application default/first-owner");
    second.says(&["ConfigMap first-owner/by-hand: it exists already, and differs"]);
    second.delete();
    assert_eq!([first.value(&fra, "shared"), first.value(&fra, "by-hand")], ["first", "theirs"]);
    first.says(&["True Healthy"]);
}

#[test]
fn health_comes_back_with_its_reason() {
    let fleet = Fleet::shared();
    let (app, dub) = (fleet.app("health", &["dub"]), fleet.on("dub"));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let good = [
        job("migrate", "job:1"),
        document(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})),
        document(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "door"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}})),
    ]
    .concat();
    app.deploy(&(good.clone() + &deployment("web", "web:1")));
    assert_eq!(dub.get("jobs.batch", "health/migrate")["status"]["succeeded"], 1);
    assert_eq!(dub.get("persistentvolumeclaims", "health/data")["status"]["phase"], "Bound");
    assert!(dub.get("services", "health/door")["status"]["loadBalancer"]["ingress"][0]["ip"].is_string());

    app.try_deploy(&(good.clone() + &deployment("web", "web:broken")), "--wait --timeout 1s")
        .fails(1, "not ready after 1s");
    app.says(&["False Progressing", "dub: Deployment health/web: old replicas still run"]);
    app.says(&[": pod web-", ": container main is crash-looping"]);

    app.try_deploy(&(good + &job("doomed", "job:broken")), "--wait")
        .fails(1, "Job health/doomed: Job has reached the specified backoff limit");
    assert_eq!(
        app.object()["status"]["clusters"],
        json!({"desired": 1, "ready": 0, "failed": 1, "unknown": 0, "leaving": 0})
    );

    app.delete();
    assert!(dub.get("persistentvolumeclaims", "health/data")["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(dub.get("persistentvolumeclaims", "health/data")["status"]["phase"], "Bound");
}

#[test]
fn a_clusters_words_cannot_make_the_hubs_objects_unprintable() {
    let fleet = Fleet::shared();
    let (app, dub, group) = (fleet.app("garbled", &["dub"]), fleet.on("dub"), "garbled.example.com");
    dub.apply(definition(group));
    app.deploy(&widget(group));
    let stalled = json!({"type": "Stalled", "status": "True", "message": "no\u{9b}such\u{7f}disk\u{fffe}here"});
    dub.merge(&format!("widgets.{group}"), "garbled/one", &json!({"status": {"conditions": [stalled]}}));
    app.says(&["ClusterFailed", "disk"]);
    until(|| fleet.hub().kubectl("get atoll,events -o yaml"), |shown| shown.matches("no?such?disk?here").count() > 1);
    app.delete();
}

#[test]
fn a_removal_says_which_finalizer_it_waits_for() {
    let fleet = Fleet::shared();
    let (app, fra, hub) = (fleet.app("lingering", &["fra"]), fleet.on("fra"), fleet.hub());
    app.deploy(&config_map("held", "a"));
    fra.patch("-n lingering configmap/held", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    hub.kubectl("delete atollapp lingering --wait=false");
    until(|| fleet.atoll("status lingering").ok(), |status| status.contains("its deletion waits for example.com/hold"));
    app.try_deploy(&config_map("held", "b"), "").fails(2, "lingering is being deleted");
    fra.patch("-n lingering configmap/held", json!({"metadata": {"finalizers": null}}));
    hub.gone("applications", "default/lingering");
}

#[test]
fn a_renamed_workload_is_pruned_only_once_its_successor_is_healthy() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("renamed", &["fra"]), fleet.on("fra"));
    app.deploy(&deployment("old", "web:1"));
    app.try_deploy(&deployment("new", "web:broken"), "").ok();
    app.says(&[
        "renamed/new: 0 of 1 replicas are available",
        "renamed/old: what was dropped is pruned once the rest is in place",
    ]);
    assert_eq!(fra.get("deployments", "renamed/old")["status"]["readyReplicas"], 1);
    app.deploy(&deployment("new", "web:1"));
    assert!(fra.get("deployments", "renamed/old").is_null());
}

#[test]
fn a_namespace_that_may_be_pruned_is_kept_while_another_application_is_in_it() {
    let fleet = Fleet::shared();
    let (landlord, lodger, fra) = (fleet.app("landlord", &["fra"]), fleet.app("lodger", &["fra"]), fleet.on("fra"));
    let prunable = |name| {
        document(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": {"atoll.dev/prune": "true"}}}),
        )
    };
    landlord.deploy(&(prunable("lodger") + &prunable("vacant")));
    lodger.deploy(&config_map("settings", "a"));
    let before = fra.get("configmaps", "lodger/settings");
    landlord.delete();
    assert_eq!((fra.get("configmaps", "lodger/settings"), fra.get("namespaces", "vacant")), (before, Value::Null));
}

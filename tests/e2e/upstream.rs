//! Other people's software, unedited, and clusters where not everything works.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{App, Fleet, Plane, corpus, manifests::*, until, until_equal};

/// The resource version of each of the objects that the cluster has.
fn versions(plane: &Plane, namespace: &str, manifests: &str) -> BTreeMap<String, String> {
    let objects = atoll_render::read("manifests", manifests.as_bytes()).unwrap().manifests;
    let place = |mut object: Value| {
        object["metadata"]["namespace"] = object["metadata"]["namespace"].as_str().unwrap_or(namespace).into();
        document(object)
    };
    let placed: String = objects.into_iter().map(|manifest| place(manifest.value)).collect();
    let live: Value = serde_json::from_str(&plane.try_kubectl("get -o json -f -", &placed).out).unwrap();
    let version = |object: &Value| {
        let metadata = &object["metadata"];
        (
            format!("{} {}/{}", object["kind"], metadata["namespace"], metadata["name"]),
            metadata["resourceVersion"].to_string(),
        )
    };
    live["items"].as_array().unwrap().iter().map(version).collect()
}

/// Waits until all that is wrong with it is this, if anything.
#[track_caller]
fn settles(app: &App, problem: &str) {
    let row = || app.fleet.atoll(&format!("status {} -o json", app.name)).json()["clusters"][0].clone();
    until(row, |row| match row["message"].as_str().unwrap_or_default() {
        "" => problem.is_empty() && row["state"] == "Ready",
        message => !problem.is_empty() && message.starts_with(problem) && !message.contains("; "),
    });
}

/// An agent that starts applies every object again.
fn restart_agent(fleet: &Fleet, cluster: &str, objects: usize) {
    fleet.sandbox(&format!("stop {cluster}/agent"));
    fleet.sandbox(&format!("start {cluster}/agent"));
    until_equal(|| fleet.metric(cluster, "atoll_object_writes_total{result=\"ok\",verb=\"apply\"}"), objects as f64);
}

#[test]
#[ignore = "needs upstream manifests in ATOLL_CORPUS"]
fn corpus_software_installs_unedited_and_lies_still_across_a_restart() {
    // Two of them declare the same APIService.
    let fleet = Fleet::own("--cluster one=r/a --cluster two=r/b");
    let read = |path: &str| {
        let files =
            walkdir::WalkDir::new(corpus(path)).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
        let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
        files.map(|path| format!("\n---\n{}", std::fs::read_to_string(path).unwrap())).collect::<String>()
    };
    let unserved = "APIService v1beta1.metrics.k8s.io: failing or missing response";
    let software = [
        ("cert-manager", "one", read("cert-manager"), ""),
        ("ingress-nginx", "one", read("ingress-nginx/cloud"), ""),
        ("boutique", "one", read("online-boutique/kubernetes-manifests.yaml"), ""),
        (
            "metrics-server",
            "one",
            fleet.hub().kubectl(&format!("kustomize {}", corpus("metrics-server/base"))),
            unserved,
        ),
        ("kube-prometheus", "two", read("kube-prometheus"), unserved),
        ("examples", "two", read("k8s-examples"), ""),
    ];
    let apps = software.each_ref().map(|(name, cluster, ..)| fleet.app(name, &[cluster]));
    apps.iter().zip(&software).for_each(|(app, (_, _, manifests, _))| drop(app.try_deploy(manifests, "").ok()));
    let all_settle = || apps.iter().zip(&software).for_each(|(app, (.., problem))| settles(app, problem));
    all_settle();

    for cluster in ["one", "two"] {
        let own = || software.iter().filter(|(_, on, ..)| *on == cluster);
        let all = || {
            own()
                .flat_map(|(name, _, manifests, _)| versions(&fleet.on(cluster), name, manifests))
                .collect::<BTreeMap<_, _>>()
        };
        // The cluster's own controllers go on writing statuses for a moment.
        let mut last = BTreeMap::new();
        until_equal(|| std::mem::replace(&mut last, all()) == last, true);
        assert!(last.len() > 90, "{last:?}");
        restart_agent(&fleet, cluster, last.len());
        assert_eq!(all(), last);
    }
    all_settle();
    a_second_owner_is_told_of_the_first_and_takes_nothing_along(&fleet, &software[3].2);
    a_webhook_that_is_down_blocks_only_its_own_kinds_and_is_repaired(&apps[0], &software[0].2);
}

fn a_second_owner_is_told_of_the_first_and_takes_nothing_along(fleet: &Fleet, metrics_server: &str) {
    let (app, two) = (fleet.app("rival-metrics", &["two"]), fleet.on("two"));
    let disputed = || two.get("apiservices.apiregistration.k8s.io", "v1beta1.metrics.k8s.io");
    let before = disputed();
    app.try_deploy(metrics_server, "").ok();
    app.says(&["APIService v1beta1.metrics.k8s.io: it belongs to the application default/kube-prometheus"]);
    app.delete();
    assert_eq!(disputed(), before);
}

/// No pod runs in a sandbox, so this webhook never answers.
fn a_webhook_that_is_down_blocks_only_its_own_kinds_and_is_repaired(app: &App, cert_manager: &str) {
    let one = app.fleet.on("one");
    let issuer = json!({"apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": {"name": "own"}, "spec": {"selfSigned": {}}});
    app.deploy(&format!("{cert_manager}\n{}", config_map("old", "a")));
    app.try_deploy(&format!("{cert_manager}\n{}{}", document(issuer), config_map("new", "b")), "").ok();
    app.says(&["False Progressing", "Issuer cert-manager/own: ", "failed calling webhook"]);
    one.kubectl("delete deployment -n cert-manager cert-manager-webhook --wait=false");
    one.found("deployments", "cert-manager/cert-manager-webhook");
    assert_eq!([app.value(&one, "old"), app.value(&one, "new")], ["a", "b"]);
}

#[test]
fn what_the_server_spells_otherwise_lies_still_and_a_broken_api_troubles_nothing_else() {
    let fleet = Fleet::own("--cluster solo=r/z");
    let (app, solo) = (fleet.app("still", &["solo"]), fleet.on("solo"));
    let odd = |image| {
        edited(&deployment("db", image), |set| {
            set["kind"] = "StatefulSet".into();
            let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}});
            set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
            let pod = &mut set["spec"]["template"]["spec"];
            (pod["securityContext"], pod["nodeSelector"]) = (json!({}), json!({}));
            pod["containers"][0]["resources"] =
                json!({"requests": {"cpu": 0.5, "memory": "1024Mi"}, "limits": {"cpu": "2000m"}});
            pod["containers"][0]["ports"] = json!([{"containerPort": 80}]);
        })
    };
    let gathers =
        json!({"clusterRoleSelectors": [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]});
    let rest = [
        // It cannot be made before its account, which comes later in the file.
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "lone"}, "spec": {"serviceAccountName": "own", "containers": [{"name": "main", "image": "a:1"}]}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own"}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"ports": [{"port": 80}]}}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "gathered"}, "aggregationRule": gathers, "rules": []}),
    ]
    .map(document)
    .concat();
    let manifests = odd("db:1") + &rest;
    app.deploy(&manifests);
    until(|| solo.get("clusterroles.rbac.authorization.k8s.io", "gathered")["rules"].clone(), Value::is_array);
    let before = versions(&solo, "still", &manifests);

    let backend = json!({"group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100, "insecureSkipTLSVerify": true, "service": {"namespace": "still", "name": "none"}});
    solo.apply(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.broken.example.com"}, "spec": backend}));
    restart_agent(&fleet, "solo", 5);
    app.says(&["True Healthy"]);
    assert_eq!((before.len(), versions(&solo, "still", &manifests)), (5, before.clone()));

    solo.kubectl("-n still set resources statefulset/db --limits cpu=3");
    let limit = || {
        solo.get("statefulsets.apps", "still/db")["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"].clone()
    };
    until_equal(limit, "2");
    app.deploy(&(odd("db:2") + &rest));
    let dependent = fleet.app("dependent", &["solo"]);
    dependent.try_deploy(&(widget("broken.example.com") + &config_map("settings", "a")), "").ok();
    settles(&dependent, "Widget one: cannot ask the cluster about broken.example.com/v1");
    assert_eq!((dependent.value(&solo, "settings"), app.states()), (json!("a"), "solo=Ready@2".to_owned()));
}

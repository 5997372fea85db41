//! Others that write the same objects: people, autoscalers, injectors and rivals.

use serde_json::{Value, json};

use crate::harness::{Fleet, Webhook, condition, manifests::*, until, until_equal};

#[test]
fn drift_that_is_only_reported_or_ignored_stays_through_a_restart_and_a_siblings_edit() {
    let fleet = Fleet::exclusive();
    let ([reported, ignored], fra) = (["reported", "ignored"].map(|name| fleet.app(name, &["fra"])), fleet.on("fra"));
    let maps =
        |sibling| config_map("settings", "declared") + &config_map("doomed", "a") + &config_map("sibling", sibling);
    let set = |name, value| fra.patch(&format!("-n {name} configmap/settings"), json!({"data": {"value": value}}));
    for (app, drift) in [(&reported, "Report"), (&ignored, "Ignore")] {
        app.deploy(&maps("1"));
        app.edit(json!({"drift": drift}));
        app.says(&["True Healthy"]);
        set(app.name, "hot-fix");
    }
    reported.drifts("True Differs: on 1 cluster; fra: ConfigMap reported/settings: it differs in /data/value");
    fleet.sandbox("stop fra/agent");
    fleet.sandbox("start fra/agent");
    for app in [&reported, &ignored] {
        app.deploy(&maps("2"));
        assert_eq!([app.value(&fra, "settings"), app.value(&fra, "sibling")], ["hot-fix", "2"]);
    }
    assert_eq!(condition(&ignored.object(), "Drifted"), "");
    set("reported", "declared");
    reported.drifts("False");

    fra.kubectl("delete configmap -n ignored doomed");
    ignored.says(&["ignored/doomed: it does not exist, and is not made while spec.drift is not Correct"]);
    ignored.edit(json!({"drift": "Correct"}));
    ignored.says(&["True Healthy"]);
    assert_eq!([ignored.value(&fra, "settings"), ignored.value(&fra, "doomed")], ["declared", "a"]);
    [reported, ignored].iter().for_each(|app| app.delete());
}

#[test]
fn an_autoscalers_count_stays_through_a_new_image_and_the_dropping_of_replicas() {
    let fleet = Fleet::shared();
    let (app, iad) = (fleet.app("scaled", &["iad"]), fleet.on("iad"));
    let with = |name, image, replicas: Option<i32>| {
        edited(&deployment(name, image), |web| {
            let spec = web["spec"].as_object_mut().unwrap();
            spec.remove("replicas");
            spec.extend(replicas.map(|replicas| ("replicas".to_owned(), replicas.into())));
        })
    };
    let both = |image, replicas| with("web", image, replicas) + &with("content", image, replicas);
    app.deploy(&both("web:1", Some(2)));
    // The second has no cause to change its count, and so never comes to own it.
    iad.kubectl("autoscale -n scaled deployment web --min 8 --max 9");
    iad.kubectl("autoscale -n scaled deployment content --min 2 --max 9");
    let specs = || {
        ["web", "content"]
            .map(|name| iad.get("deployments", &format!("scaled/{name}")))
            .map(|live| json!([live["spec"]["replicas"], live["metadata"]["generation"]]))
    };
    until_equal(specs, [json!([8, 2]), json!([2, 1])]);
    app.deploy(&both("web:2", Some(2)));
    app.deploy(&both("web:2", None));
    // Any dip would have been a generation of its own.
    assert_eq!(specs(), [json!([8, 3]), json!([2, 2])]);
    app.delete();
}

fn inject(deployment: &Value) -> Value {
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    let image = containers[0]["image"].as_str().unwrap().trim_start_matches("mirror.example.com/");
    let mut patch = vec![
        json!({"op": "add", "path": "/spec/template/spec/containers/0/image", "value": format!("mirror.example.com/{image}")}),
    ];
    if containers.len() == 1 {
        patch.push(json!({"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "sidecar", "image": "proxy:1"}}));
    }
    patch.into()
}

#[test]
fn what_an_injector_adds_or_rewrites_is_no_drift() {
    let fleet = Fleet::shared();
    let (app, dub, webhook) = (fleet.app("injected", &["dub"]), fleet.on("dub"), Webhook::serve(inject));
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]});
    let configuration = |name, namespace, client: &Value| admission(name, namespace, rule.clone(), client);
    dub.apply(namespace("injected") + &configuration("injector", "injected", &webhook.client_config));
    let rehearse =
        || dub.try_kubectl("create -n injected --dry-run=server -o json -f -", &deployment("probe", "a:1")).out;
    until(rehearse, |made| made.contains("sidecar"));
    let own_hook = configuration("injected", "nowhere", &json!({"url": webhook.client_config["url"]}));
    let manifests = |sibling| deployment("web", "web:1") + &own_hook + &config_map("sibling", sibling);
    app.deploy(&manifests("1"));
    let fill =
        json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": webhook.client_config["caBundle"]}]);
    dub.try_kubectl(
        "patch mutatingwebhookconfiguration injected --field-manager cainjector --type json --patch-file /dev/stdin",
        &fill.to_string(),
    )
    .ok();
    let live = || {
        [
            dub.get("deployments", "injected/web"),
            dub.get("mutatingwebhookconfigurations.admissionregistration.k8s.io", "injected"),
        ]
    };
    let before = live();
    let containers = &before[0]["spec"]["template"]["spec"]["containers"];
    assert_eq!([&containers[0]["image"], &containers[1]["name"]], ["mirror.example.com/web:1", "sidecar"]);

    // Each change of the terms has every object compared, or applied, again.
    for drift in ["Report", "Correct"] {
        app.edit(json!({"drift": drift}));
        app.says(&["True Healthy"]);
        assert_eq!(condition(&app.object(), "Drifted"), "");
    }
    app.deploy(&manifests("2"));
    assert_eq!(
        live().map(|object| (
            object["spec"].clone(),
            object["webhooks"].clone(),
            object["metadata"]["generation"].clone()
        )),
        before.map(|object| (
            object["spec"].clone(),
            object["webhooks"].clone(),
            object["metadata"]["generation"].clone()
        ))
    );
    assert!(!fleet.log("dub-agent").contains("repaired drift owner=\"default/injected\""));
    app.delete();
    dub.kubectl("delete mutatingwebhookconfiguration injector");
}

#[test]
fn a_tug_of_war_slows_down_names_the_rival_and_ends_when_the_field_is_ignored() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("contested", &["fra"]), fleet.on("fra"));
    let settings = |other: &str| edited(&config_map("settings", "ours"), |map| map["data"]["other"] = other.into());
    app.deploy(&settings("1"));
    let pull = || {
        fra.try_kubectl(
            "patch -n contested configmap/settings --field-manager rival --type merge --patch-file /dev/stdin",
            r#"{"data":{"value":"theirs"}}"#,
        )
        .ok()
    };
    for _ in 0..11 {
        pull();
        until_equal(|| app.value(&fra, "settings"), "ours");
    }
    app.says(&["False ClusterFailed", "the field manager rival keeps changing .data.value, so repairs have slowed"]);
    assert!(fleet.log("fra-agent").contains("repaired drift owner=\"default/contested\""));

    app.edit(
        json!({"ignoreFields": [{"target": {"kind": "ConfigMap", "name": "settings"}, "paths": ["/data/value"]}]}),
    );
    app.says(&["True Healthy"]);
    pull();
    app.deploy(&settings("2"));
    fra.patch("-n contested configmap/settings", json!({"data": {"other": "edited"}}));
    until_equal(
        || fra.get("configmaps", "contested/settings")["data"].clone(),
        json!({"value": "theirs", "other": "2"}),
    );
    app.delete();
}

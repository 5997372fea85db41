//! Charts on real clusters: hooks, capabilities, values, and what a chart generates.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    App, Fleet, Folder, Forge, Plane, assert_says, condition, manifests::*, repository, until, until_equal,
};

fn hook(original: &str, events: &str, weight: i32) -> String {
    let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string()});
    edited(original, |object| object["metadata"]["annotations"] = annotations)
}

fn deploy(app: &App<'_>, chart: &Folder, values: &str) -> crate::harness::Ran {
    chart.write("given.yaml", values);
    chart.write(".helmignore", "given.yaml");
    let words = format!(
        "deploy {0} -f {1} --values {1}given.yaml --policy {0} --target-namespace {0} --wait",
        app.name,
        chart.path("")
    );
    app.fleet.atoll(&words)
}

/// How many results of Helm the hub has stored for an application's newest revision.
fn stored(hub: &Plane, revision: &Value) -> usize {
    let prefix = format!("atoll-chart-{}", revision["releases"][0].as_str().unwrap());
    hub.list("secrets", "atoll-system")
        .iter()
        .filter(|secret| secret["metadata"]["name"].as_str().unwrap().starts_with(&prefix))
        .count()
}

#[test]
fn hooks_run_in_their_order_for_an_install_or_an_upgrade_and_tests_never_do() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("hooked", &["fra"]), fleet.on("fra"));
    let pod = |name| {
        edited(&job(name, "job:1"), |job| {
            (job["apiVersion"], job["kind"], job["spec"]) =
                ("v1".into(), "Pod".into(), job["spec"]["template"]["spec"].clone());
        })
    };
    let templates = [
        hook(&job("a-late", "{{ .Values.migration }}"), "pre-install,pre-upgrade", 5),
        hook(&job("b-early", "job:1"), "pre-install", -5),
        hook(&pod("c-backup"), "pre-upgrade", 0),
        hook(&job("d-seed", "job:1"), "post-install", 0),
        hook(&job("e-tidy", "job:1"), "post-upgrade", 0),
        hook(&job("f-test", "job:1"), "test", 0),
        hook(&job("g-delete", "job:1"), "pre-delete", 0),
        hook(&config_map("once", "{{ .Values.value }}"), "pre-install", -9),
        web("{{ .Values.value }}"),
    ];
    let chart = Folder::chart("hooked", "1.0.0", &templates.concat());
    // The API server numbers its writes, so what was last written to first has ended first.
    let mut seen = Vec::new();
    let mut news = |plane: &Plane| {
        let all = ["jobs.batch", "configmaps"].iter().flat_map(|plural| plane.list(plural, "hooked")).map(|object| {
            let text = |field: &str| object["metadata"][field].as_str().unwrap().to_owned();
            (
                text("resourceVersion").parse::<u64>().unwrap(),
                text("name"),
                format!("{}{}", text("uid"), object["data"]),
            )
        });
        let mut fresh: Vec<_> =
            all.filter(|(_, name, mark)| name != "kube-root-ca.crt" && !seen.contains(mark)).collect();
        fresh.sort();
        seen.extend(fresh.iter().map(|(.., mark)| mark.clone()));
        fresh.into_iter().map(|(_, name, _)| name).collect::<Vec<_>>().join(" ")
    };
    deploy(&app, &chart, "{migration: 'job:1', value: one}").ok();
    assert_eq!(news(&fra), "once b-early a-late settings d-seed");
    deploy(&app, &chart, "{migration: 'job:1', value: two}").ok();
    assert_eq!(news(&fra), "c-backup a-late settings e-tidy");
    assert_eq!(app.value(&fra, "once"), "one");
    chart.write("README.md", "No template reads this.");
    assert_says(&deploy(&app, &chart, "{migration: 'job:1', value: two}").ok(), "ready at revision 2");

    // For a cluster that comes later, it is an install; and nothing runs again on the first.
    app.place(json!({"names": ["fra", "dub"]}));
    until_equal(|| app.states(), "dub=Ready@2 fra=Ready@2");
    assert_eq!([news(&fleet.on("dub")), news(&fra)], ["once b-early a-late settings d-seed", ""]);

    // A change by an override is an upgrade too.
    app.edit(json!({"overrides": [{"match": {"names": ["fra"]}, "images": [{"name": "web", "newTag": "2"}]}]}));
    app.is_ready_at(3);
    assert_eq!(news(&fra), "c-backup a-late e-tidy");

    deploy(&app, &chart, "{migration: 'job:broken', value: three}").fails(1, "Job hooked/a-late: Job has reached");
    app.says_of("dub", "Job hooked/a-late: Job has reached");
    let dub = fleet.on("dub");
    assert_eq!((news(&dub), app.value(&dub, "settings")), ("c-backup a-late".to_owned(), json!("two")));
    assert_eq!(news(&fra), "", "the rollout went past the failed hook");
    app.delete();
    assert!(fra.list("jobs.batch", "hooked").is_empty() && app.value(&fra, "once").is_null());
}

#[test]
fn a_chart_sees_each_clusters_apis_and_what_it_generates_outlasts_polls_restarts_and_a_new_api() {
    let (fleet, forge) = (Fleet::exclusive(), Forge::open());
    let (app, hub) = (fleet.app("generous", &["fra", "dub", "iad"]), fleet.hub());
    let planes = ["fra", "dub", "iad"].map(|name| fleet.on(name));
    let templates = r#"
{{- $ca := genCA "ca" 30 }}
apiVersion: v1
kind: Secret
metadata: {name: generated}
stringData: {password: {{ randAlphaNum 20 | quote }}, ca: {{ quote $ca.Cert }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  value: {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "generous.example.com/v1/Widget" }}
  ca: {{ quote $ca.Cert }}
  found: {{ lookup "v1" "Namespace" "" "default" | toJson | quote }}
"#;
    let chart = Folder::chart("generous", "1.0.0", templates);
    forge.commit(&chart, "generous");
    app.declare(json!({"sources": [{"git": {"url": forge.git_url("generous")}}], "pollInterval": "1s"}));
    let revision = app.is_ready_at(1);
    assert_says(&condition(&app.object(), "SourceWarning"), "templates/all.yaml calls lookup, which finds nothing");
    let generated = || {
        planes.each_ref().map(|plane| {
            let (secret, map) = (plane.get("secrets", "generous/generated"), plane.get("configmaps", "generous/seen"));
            assert_eq!(revealed(&secret, "ca").unwrap(), map["data"]["ca"]);
            (revealed(&secret, "password").unwrap(), secret["metadata"]["resourceVersion"].clone())
        })
    };
    let before = generated();
    assert!(before.iter().all(|(password, _)| password.len() == 20 && *password == before[0].0), "{before:?}");
    assert_eq!(app.value(&planes[0], "seen"), "v1.34.3 false");

    planes[0].apply(definition("generous.example.com"));
    until_equal(|| app.value(&planes[0], "seen"), "v1.34.3 true");
    assert_eq!(app.value(&planes[1], "seen"), "v1.34.3 false");
    assert!(stored(&hub, &revision) >= 2);

    app.refresh();
    app.is_ready_at(1);
    hub.writes_when_quiet(Duration::from_secs(3));
    let versions = || hub.metadata(&["applications", "deliveries", "revisions"], "default", &["resourceVersion"]);
    let records = versions();
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    fleet.await_reconciled(3);
    hub.writes_when_quiet(Duration::from_secs(3));
    fleet.has_sent_nothing();
    assert_eq!(versions(), records);
    app.refresh();
    app.is_ready_at(1);
    assert_eq!(generated(), before);

    // Another application has its own, and the hub keeps none for one that is gone.
    let other = fleet.app("generous-2", &["iad"]);
    other.declare(json!({"sources": [{"git": {"url": forge.git_url("generous")}}]}));
    other.is_ready_at(1);
    assert_ne!(revealed(&planes[2].get("secrets", "generous-2/generated"), "password").unwrap(), before[0].0);
    [app, other].iter().for_each(App::delete);
    until_equal(|| stored(&hub, &revision), 0);
}

#[test]
fn values_come_in_layers_and_those_from_a_secret_are_renewed_and_never_shown() {
    let (fleet, forge) = (Fleet::shared(), Forge::open());
    let (app, hub) = (fleet.app("layered", &["fra", "iad"]), fleet.hub());
    let template = "{{ if hasPrefix \"refused\" .Values.auth.password }}{{ fail .Values.auth.password }}{{ end }}\n"
        .to_owned()
        + &config_map(
            "settings",
            "{{ .Release.Name }} {{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }} {{ .Values.e }}",
        )
        + &secret("auth", json!({"password": "{{ .Values.auth.password }}"}));
    // Its one dependency is in a repository, and its other beside it.
    forge.publish(&Folder::chart("remote", "1.0.0", &config_map("remote", "1")));
    let dependencies = json!([
        {"name": "remote", "version": "1.x", "repository": forge.charts_url()},
        {"name": "near", "version": "1.0.0", "repository": "file://../near"},
    ]);
    let files = Folder::with(&[
        (
            "chart/Chart.yaml",
            &json!({"apiVersion": "v2", "name": "layered", "version": "1.0.0", "dependencies": dependencies})
                .to_string(),
        ),
        ("chart/templates/all.yaml", &template),
        ("chart/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart}"),
        ("chart/values-prod.yaml", "{b: file, c: file, d: file, e: file}"),
        ("near/Chart.yaml", "{apiVersion: v2, name: near, version: 1.0.0}"),
        ("near/templates/all.yaml", &config_map("near", "1")),
    ]);
    forge.commit(&files, "layered");
    hub.apply(edited(&config_map("layered", ""), |map| {
        map["data"] = json!({"values.yaml": "{c: map, d: map, e: map}"})
    }));
    hub.apply(secret("layered", json!({"password": "first-hunter2"})));
    let from = json!([
        {"kind": "ConfigMap", "name": "layered"},
        {"kind": "Secret", "name": "layered", "valuesKey": "password", "targetPath": "auth.password"},
    ]);
    let helm = json!({"releaseName": "named", "valuesFiles": ["values-prod.yaml"], "valuesFrom": from, "values": {"d": "inline", "e": "inline"}});
    app.declare(json!({
        "sources": [{"name": "main", "git": {"url": forge.git_url("layered"), "path": "chart"}, "helm": helm}],
        "overrides": [{"match": {"names": ["iad"]}, "source": "main", "helmValues": {"e": "${cluster.region}"}}],
    }));
    app.says(&[
        "valuesFrom[1]: the application's namespace has no Secret \"layered\" with the label atoll.dev/deliver=true",
    ]);
    let rotate = |password: &str| hub.apply(deliverable("layered", json!({"password": password})));
    rotate("first-hunter2");
    app.is_ready_at(1);
    let [fra, iad] = ["fra", "iad"].map(|name| fleet.on(name));
    assert_eq!(app.value(&fra, "settings"), "named chart file map inline inline");
    assert_eq!(app.value(&iad, "settings"), "named chart file map inline us-east");
    assert_eq!([app.value(&fra, "remote"), app.value(&fra, "near")], ["1", "1"]);

    // Fetching the dependencies again gives the same revision.
    app.refresh();
    app.is_ready_at(1);
    rotate("refused-hunter2");
    app.says(&["RenderFailed", "): ***"]);
    rotate("second-hunter2");
    app.is_ready_at(2);
    assert_eq!(revealed(&iad.get("secrets", "layered/auth"), "password").unwrap(), "second-hunter2");
    assert!(
        !(hub.kubectl("get atoll,events -o yaml") + &fleet.log("hub") + &fleet.log("iad-agent")).contains("hunter2")
    );
    app.delete();
}

#[test]
fn a_charts_folder_and_a_kustomizations_are_deployed_as_they_are() {
    let fleet = Fleet::shared();
    let (app, dub) = (fleet.app("folders", &["dub"]), fleet.on("dub"));
    let deploy = |folder: &str, flags: &str| {
        fleet.atoll(&format!(
            "deploy folders -f {} --policy folders --target-namespace folders --wait {flags}",
            repository(folder)
        ))
    };
    let values =
        Folder::with(&[("a.yaml", "{cache: {megabytes: 7}, region: a}"), ("b.yaml", "{cache: {enabled: true}}")]);
    let flags = format!("--values {} --values {} --replicas 3", values.path("a.yaml"), values.path("b.yaml"));
    assert_says(&deploy("examples/helm/chart", &flags).ok(), "created: the chart shop");
    assert_eq!(dub.get("configmaps", "folders/folders-cache")["data"]["megabytes"], "7");
    assert_eq!(dub.get("deployments", "folders/folders")["spec"]["replicas"], 3);
    assert_says(&deploy("examples/helm/chart", "").ok(), "unchanged");

    deploy("examples/helm", "").fails(2, "chart is a chart, and its files are not manifests");
    deploy("examples/git/deploy/production", &flags).fails(2, "are for a chart");
    assert_says(&deploy("examples/git/deploy/production", "").ok(), "updated: 2 objects");
    until(|| dub.list("deployments", "folders"), |all| all.len() == 1 && all[0]["metadata"]["name"] == "web");
    app.delete();
}

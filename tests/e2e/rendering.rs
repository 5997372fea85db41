//! `atoll render`, which is also the quickest way to see what the hub makes of a source.

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};

use crate::harness::{Folder, Forge, Ran, assert_says, atoll, corpus, manifests::*, repository, run, tool};

/// `text` is added to the example fleet.
fn render(text: &str, flags: &str) -> Ran {
    let mut command = atoll();
    command.env("ATOLL_TOOLS", tool("")).args(["render", "-f", &repository("examples/fleet.yaml"), "-f", "-"]);
    run(command.args(flags.split_whitespace()), text)
}

fn from(source: Value) -> String {
    application("shop", json!({"sources": [source], "targetNamespace": "web"}))
}

fn printed_by(program: &str, words: &[&str]) -> Vec<Value> {
    let printed = objects(&run(Command::new(tool(program)).args(words), "").ok());
    assert!(printed.len() > 1);
    printed
}

fn assert_builds_as_kustomize_does(root: &str, path: &str, name: &str) {
    let forge = Forge::open();
    forge.commit(&Folder::copy_of(root), name);
    let expected = printed_by("kustomize", &["build", &format!("{root}/{path}")]);
    let app = from(json!({"git": {"url": forge.git_url(name), "path": path}}));
    assert_eq!(render(&app, "-o json").json()["items"], json!(expected));
    assert_eq!(objects(&render(&app, &format!("--source 0={root}/{path}")).ok()), expected);
}

#[test]
fn a_kustomization_gives_what_kustomize_builds() {
    assert_builds_as_kustomize_does(&repository("examples/git"), "deploy/production", "built");
}

#[test]
#[ignore = "needs upstream manifests in ATOLL_CORPUS"]
fn corpus_kustomizations_give_what_kustomize_builds() {
    assert_builds_as_kustomize_does(&corpus("podinfo"), "kustomize", "podinfo");
    assert_builds_as_kustomize_does(&corpus("metrics-server"), "base", "metrics-server");
}

#[test]
fn a_chart_with_a_subchart_definitions_and_hooks_gives_what_helm_templates() {
    let (forge, chart) = (Forge::open(), repository("examples/helm/chart"));
    forge.commit(&Folder::copy_of(&chart), "templated");
    let words =
        ["template", "shop", &chart, "--namespace=web", "--include-crds", "--skip-tests", "--set=cache.megabytes=9"];
    let expected = printed_by("helm", &words);
    let kinds: Vec<_> = expected.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["CustomResourceDefinition", "ConfigMap", "Deployment", "Job"]);
    let source = json!({"git": {"url": forge.git_url("templated")}, "helm": {"values": {"cache": {"megabytes": 9}}}});
    assert_eq!(render(&from(source), "-o json").json(), json!({"apiVersion": "v1", "kind": "List", "items": expected}));
}

#[test]
fn a_clusters_objects_have_its_overrides_and_its_share_and_no_secrets_value() {
    let read = |name| fs::read_to_string(repository(&format!("examples/overrides/{name}.yaml"))).unwrap();
    let app = read("application") + "  replicas: 40\n---\n";
    let all = app.clone() + &read("secrets");
    let items = render(&all, "--cluster iad-1 -o json").json()["items"].clone();
    assert_eq!(items[0]["data"]["region"], "us-east-1");
    let mut schedule = atoll();
    schedule.args(["schedule", "-o", "json", "-f", &repository("examples/fleet.yaml"), "-f", "-"]);
    let shares = run(&mut schedule, &all).json()["applications"][0]["clusters"].clone();
    let share = shares.as_array().unwrap().iter().find(|share| share["name"] == "iad-1").unwrap();
    assert_eq!(items[1]["spec"]["replicas"].as_i64().unwrap(), share["replicas"]);
    assert_eq!(items[2]["data"], json!({"token": "***"}));
    let shown = render(&all, "--cluster iad-1 --show-secrets -o json").json();
    assert_eq!(revealed(&shown["items"][2], "token").unwrap(), "token-for-america");

    assert_says(&render(&app, "--cluster iad-1").err, "the files have no Secret \"feed-us\"");
    render(&all, "").fails(2, "pass --cluster with one of");
    render(&all, "--cluster iad-9").fails(2, "the files have no Cluster iad-9");
    let upload = from(json!({"upload": {"digest": format!("sha256:{}", "0".repeat(64))}}));
    render(&upload, "").fails(2, "name its files with --source 0=PATH");
    render(&(upload + "---\n" + &all), "").fails(2, "say which Application");
}

#[test]
fn an_override_that_cannot_be_carried_out_is_named() {
    let doubling: Vec<_> =
        (0..40).map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")})).collect();
    let web_with =
        |key: &str, value: Value| json!([{"match": {"all": true}, "target": {"kind": "Deployment"}, key: value}]);
    let image = |rule: Value| json!({"match": {"all": true}, "images": [rule]});
    let cases = [
        (
            web_with("jsonPatch", json!([{"op": "remove", "path": "/spec/paused"}])),
            "[0].jsonPatch: operation 0, at /spec/paused, fails for Deployment web",
        ),
        (web_with("jsonPatch", json!([{"op": "delete", "path": "/spec"}])), "[0].jsonPatch: unknown variant `delete`"),
        (web_with("jsonPatch", doubling.into()), "it grows past 1572864 bytes"),
        (
            web_with("merge", json!({"metadata": null})),
            "Deployment web after spec.overrides[0]: `metadata.name` is missing",
        ),
        (web_with("helmValues", json!({})), "helmValues take a source, and no target"),
        (json!([{"match": {"all": true}, "helmValues": {}}]), "helmValues need a source that is a chart"),
        (json!([{"match": {"all": true}, "remove": true}]), "[0].target: remove needs it"),
        (json!([{"match": {"all": true}, "target": {"kind": "Deployment"}}]), "give exactly one of merge"),
        (web_with("remove", true.into()), "they leave no objects"),
        (
            json!([image(json!({"name": "wbe", "newTag": "2"}))]),
            "no container has the image wbe; the sources have web:1",
        ),
        (
            json!([image(json!({"name": "web", "newName": "www"})), image(json!({"name": "web", "newTag": "2"}))]),
            "[1].images: an earlier rule has already replaced",
        ),
    ];
    for (overrides, words) in cases {
        let spec = json!({"sources": [{"manifests": objects(&deployment("web", "web:1"))}], "overrides": overrides});
        render(&application("shop", spec), "--cluster fra-1").fails(2, words);
    }
}

#[test]
fn an_address_a_ref_and_a_value_stay_data_and_no_path_or_link_leads_outside_the_source() {
    let forge = Forge::open();
    let outside =
        Folder::with(&[("a.yaml", &config_map("outside", "1")), ("kustomization.yaml", "resources: [a.yaml]")]);
    forge.commit(&outside, "outside");
    let (mark, way_out) = (outside.path("mark"), "../".repeat(12) + &outside.path("")[1..]);
    let annotations = json!({"config.kubernetes.io/function": "exec: {path: ./plugin}"});
    let plugin =
        document(json!({"apiVersion": "a/v1", "kind": "A", "metadata": {"name": "a", "annotations": annotations}}));
    let files = Folder::with(&[
        ("good/a.yaml", &config_map("a", "1")),
        ("linked/a.yaml", &config_map("a", "1")),
        ("climbs/kustomization.yaml", "resources: [../climbs-further]"),
        ("climbs-further/kustomization.yaml", &format!("Resources: ['{way_out}']")),
        ("follows/kustomization.yaml", "resources: [../way-out]"),
        ("clones/kustomization.yaml", &format!("resources: ['file://{}']", outside.path(""))),
        ("plugs/kustomization.yaml", "generators: [plugin.yaml]"),
        ("plugs/plugin.yaml", &plugin),
        ("plugs/plugin", &format!("#!/bin/sh\ntouch {mark}\n")),
        ("chart/Chart.yaml", "{apiVersion: v2, name: echo, version: 1.0.0}"),
        (
            "chart/templates/a.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {{ toJson .Values }}}",
        ),
        (
            "needy/Chart.yaml",
            &format!(
                "{{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{{name: b, repository: 'file://{way_out}'}}]}}"
            ),
        ),
    ]);
    run(Command::new("chmod").args(["+x", &files.path("plugs/plugin")]), "").ok();
    symlink(outside.path("a.yaml"), files.path("linked/b.yaml")).unwrap();
    symlink(outside.root(), files.path("way-out")).unwrap();
    symlink("good", files.path("alias")).unwrap();
    forge.commit(&files, "hostile");
    let url = forge.git_url("hostile");
    let at = |path: &str| json!({"git": {"url": url, "path": path}});
    let touch = format!("--upload-pack=touch {mark}");
    let cases = [
        (at(&way_out), "leads outside the source"),
        (at("linked"), "linked/b.yaml is a link that leads outside the source"),
        (at("way-out/a.yaml"), "way-out is a link that leads outside the source"),
        (at("climbs"), "climbs-further/kustomization.yaml: the path"),
        (at("follows"), "way-out: no such file"),
        (at("clones"), "transport 'file' not allowed"),
        (at("plugs"), "plugins disabled"),
        (at("needy"), "needy/Chart.yaml: the path"),
        (json!({"git": {"url": touch}}), "the address must begin with one of https://"),
        (json!({"git": {"url": format!("ext::touch {mark}")}}), "the address must begin with"),
        (json!({"git": {"url": outside.path("")}}), "the address must begin with"),
        (json!({"git": {"url": "ssh://-oProxyCommand=x/a"}}), "and name a host"),
        (json!({"git": {"url": url.replace("//", "//team:hunter2@")}}), "the address has a password in it"),
        (json!({"git": {"url": url, "ref": touch}}), "there is no branch or tag \"--upload-pack"),
        (json!({"helm": {"repo": forge.charts_url(), "chart": "--help"}}), "\"--help\" is not the name of a chart"),
        (json!({"helm": {"repo": forge.charts_url(), "chart": "../../a"}}), "is not the name of a chart"),
        (
            json!({"helm": {"repo": format!("file://{}", outside.path("")), "chart": "a"}}),
            "the address must begin with",
        ),
        (json!({"oci": {"url": forge.registry_url() + "/a", "tag": "../b"}}), "does not name an artifact"),
    ];
    for (source, words) in cases {
        render(&from(source), "").fails(2, words);
    }
    assert_eq!(objects(&render(&from(at("alias")), "").ok()), objects(&config_map("a", "1")));
    let values =
        json!({"a": format!("--post-renderer={mark}"), "b,c=d": "{{ .Release.Name }} `x` $(y) \"\\\né", "e": "yes"});
    let echoed =
        render(&from(json!({"git": {"url": url, "path": "chart"}, "helm": {"values": values}})), "-o json").json();
    assert_eq!(echoed["items"][0]["data"], values);
    assert!(!fs::exists(mark).unwrap());
}

//! `atoll plan`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Fleet, Plane, Ran, assert_says, manifests::*, run, until};

const ALL: [&str; 3] = ["fra", "dub", "iad"];
const KINDS: [(&str, &str); 4] =
    [("ConfigMap", "configmaps"), ("Secret", "secrets"), ("Deployment", "deployments"), ("Job", "jobs.batch")];

/// The application's objects, by `KIND NAME`.
fn snapshot(plane: &Plane) -> BTreeMap<String, Value> {
    let all = KINDS
        .iter()
        .flat_map(|(kind, plural)| plane.list(plural, "planned").into_iter().map(move |object| (kind, object)));
    let own = all.filter(|(_, object)| object["metadata"]["labels"]["atoll.dev/managed"] == "true");
    own.map(|(kind, object)| (format!("{kind} {}", object["metadata"]["name"].as_str().unwrap()), object)).collect()
}

/// Checks that the changes, and no others, lead from the one to the other.
fn assert_foretold(changes: &[Value], before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) {
    let name = |change: &Value| format!("{} {}", change["kind"].as_str().unwrap(), change["name"].as_str().unwrap());
    let foretold: BTreeMap<_, _> =
        changes.iter().map(|change| (name(change), change["action"].as_str().unwrap())).collect();
    let content = |object: &Value| json!({"spec": object["spec"], "data": object["data"]});
    let happened = before.keys().chain(after.keys()).filter_map(|key| {
        let action = match (before.get(key), after.get(key)) {
            (None, _) => "Create",
            (_, None) => "Delete",
            (Some(old), Some(new)) if old["metadata"]["uid"] != new["metadata"]["uid"] => "Replace",
            (Some(old), Some(new)) => (content(old) != content(new)).then_some("Update")?,
        };
        Some((key.clone(), action))
    });
    assert_eq!(foretold, happened.collect());
    for change in changes.iter().filter(|change| change["action"] == "Update" && change["kind"] != "Secret") {
        let mut patched = content(&before[&name(change)]);
        for field in change["fields"].as_array().unwrap() {
            let place = patched.pointer_mut(field["path"].as_str().unwrap()).unwrap();
            assert_eq!(std::mem::replace(place, field["to"].clone()), field["from"]);
        }
        assert_eq!(patched, content(&after[&name(change)]));
    }
}

#[test]
fn applying_what_was_planned_makes_the_same_changes_and_planning_makes_none() {
    let fleet = Fleet::exclusive();
    // A hub that has just been started again shows its clusters as they were, before their agents are back.
    until(|| fleet.connected(), |agents| *agents >= ALL.len());
    let (app, hub, planes) = (fleet.app("planned", &["fra", "dub"]), fleet.hub(), ALL.map(|name| fleet.on(name)));
    let plan = |files: &str, flags: &str| -> Ran { run(&mut fleet.command(&format!("plan -f - {flags}")), files) };
    let files = |manifests: &str, clusters: &[&str], replicas: i32| {
        let rule = json!({"match": {"names": ["iad"]}, "target": {"kind": "ConfigMap", "name": "settings"}, "merge": {"data": {"value": "${cluster.region}"}}});
        let spec = json!({"sources": inline(manifests), "placementPolicy": "planned", "targetNamespace": "planned", "replicas": replicas, "overrides": [rule], "secrets": [{"name": "planned"}]});
        record("PlacementPolicy", "planned", json!({"match": {"names": clusters}})) + &application("planned", spec)
    };
    let migration = |image| annotated(&job("migrate", image), "replace", "true");
    let first = web("a") + &config_map("old", "a") + &config_map("same", "a") + &migration("job:1");
    let second = deployment("web", "web:2")
        + &config_map("settings", "b\n```\n")
        + &config_map("new", "a")
        + &config_map("same", "a")
        + &migration("job:2");
    hub.apply(deliverable("planned", json!({"key": "first-hunter2"})));
    let carry_out = |files: &str, revision: i64| {
        let (before, writes) = (
            planes.each_ref().map(snapshot),
            hub.metadata(&["applications", "deliveries", "placementpolicies", "revisions"], "default", &["generation"]),
        );
        let planned = plan(files, "-o json");
        assert_eq!(planned.code, Some(1), "{}", planned.err);
        assert!(
            !planned.out.contains("hunter2") && !planned.out.contains("aHVudGVy") && !planned.out.contains("1bnRlcj"),
            "{}",
            planned.out
        );
        let versions = |all: &[BTreeMap<String, Value>; 3]| {
            Vec::from_iter(
                all.iter()
                    .flatten()
                    .map(|(_, object)| json!([object["metadata"]["uid"], object["spec"], object["data"]])),
            )
        };
        assert_eq!(versions(&planes.each_ref().map(snapshot)), versions(&before));
        assert_eq!(
            hub.metadata(&["applications", "deliveries", "placementpolicies", "revisions"], "default", &["generation"]),
            writes
        );
        let forecast = serde_json::from_str::<Value>(&planned.out).unwrap()["applications"][0].clone();
        hub.apply(files);
        app.is_ready_at(revision);
        until(
            || app.states(),
            |states| states.split(' ').all(|state| state.contains("=Ready")) && states.split(' ').count() == 2,
        );
        hub.kubectl("wait --for=condition=Reconciling=false atollapp/planned --timeout 2m");
        for (index, name) in ALL.iter().enumerate() {
            let group = forecast["groups"]
                .as_array()
                .unwrap()
                .iter()
                .find(|group| group["clusters"].as_array().unwrap().contains(&json!(name)));
            let changes = group.map_or(&[][..], |group| group["changes"].as_array().unwrap());
            assert_foretold(changes, &before[index], &snapshot(&planes[index]));
        }
        forecast
    };

    let installing = files(&first, &["fra", "dub"], 4);
    plan(&installing, "").fails(1, "");
    assert!(planes[0].get("namespaces", "planned").is_null());
    assert_eq!(carry_out(&installing, 1)["groups"][0]["clusters"], json!(["dub", "fra"]));
    assert_says(&plan(&installing, "").ok(), "No changes.");

    let moving = files(&second, &["fra", "iad"], 6);
    let (text, markdown) = (plan(&moving, "").out, plan(&moving, "-o markdown").out);
    for line in [
        "+ gains iad",
        "- loses dub",
        "replicas on fra: 2 -> 3",
        "+     /spec/template/spec/containers/0/image: \"web:2\"",
        "- delete ConfigMap planned/old",
    ] {
        [&text, &markdown].iter().for_each(|shown| assert_says(shown, line));
    }
    assert_says(&markdown, "### `default/planned`\n\n````diff\n");
    let forecast = carry_out(&moving, 2);
    assert_eq!(json!([forecast["gained"], forecast["lost"]]), json!([["iad"], ["dub"]]));

    // An edit to a Cluster, a mistyped policy, and a change that the hub or a cluster would refuse.
    let elsewhere = plan(&record("Cluster", "iad", json!({"region": "us-west"})), "").out;
    assert_says(&elsewhere, "-     /data/value: \"us-east\"\n+     /data/value: \"us-west\"");
    let typo = plan(&record("PlacementPolicy", "planned", json!({"match": {"names": ["fro"]}})), "").out;
    assert_says(&typo, "an Approval would be needed for its removal from 2 of 2 clusters");
    plan(&record("PlacementPolicy", "planned", json!({"match": {"name": ["fra"]}})), "")
        .fails(2, "did you mean \"names\"?");
    plan(&files(&config_map("alone", "a"), &["fra"], 1), "").fails(2, "the sources have no ConfigMap settings");
    let invalid = second.replace("\"replicas\":1", "\"replicas\":1,\"paused\":\"maybe\"") + &noise(1, 7);
    let refused = run(&mut fleet.command("plan planned -f -"), &invalid);
    assert_says(&refused.out, "! fail Deployment planned/web (.spec.paused: expected boolean");
    refused.fails(2, "a cluster would refuse");
    let unborn = run(
        &mut fleet.command("plan unborn --policy planned --target-namespace planned -f -"),
        &config_map("own", "a"),
    );
    assert_says(&unborn.out, "@@ on fra, iad @@\n+ create ConfigMap planned/own");
    assert!(hub.get("applications", "default/unborn").is_null());
    plan(&moving, "--replicas 3").fails(2, "<NAME>");

    fleet.sandbox("stop iad/agent");
    app.says_of("iad", "cannot be reached");
    assert_says(
        &plan(&files(&first, &["fra", "iad"], 6), "").out,
        "! not asked, as the cluster cannot be reached: iad",
    );
    fleet.sandbox("start iad/agent");
    app.delete();
}

#[test]
fn a_plan_that_loses_a_cluster_names_what_the_policy_lists_and_no_cluster_has() {
    let fleet = Fleet::shared();
    let app = fleet.app("slipping", &["fra", "dub"]);
    app.deploy(&config_map("settings", "1"));
    let policy = record("PlacementPolicy", "slipping", json!({"match": {"regions": ["eu-central", "eu-wset"]}}));
    assert_says(&run(&mut fleet.command("plan -f -"), &policy).out, "is it misspelt? regions: eu-wset\n");
    app.delete();
}

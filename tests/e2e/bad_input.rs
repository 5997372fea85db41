//! Mistakes get a message that names them, and what is running stays as it is.

use std::fs;

use serde_json::json;

use crate::harness::{Fleet, atoll, condition, manifests::*, run, until, until_equal};

#[test]
fn files_that_are_empty_or_broken_are_refused_before_anything_is_written() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("files", &["fra"]), fleet.on("fra"));
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir_all(folder.path().join("more/.git")).unwrap();
    write("a.yaml", &(0..9).map(|index| config_map(&format!("map-{index}"), "a")).collect::<String>());
    write("more/b.yml", &deployment("web", "web:1"));
    write("more/.git/c.yaml", "[not read");
    write("README.md", "[not read");
    let deploy = |flags: &str| {
        fleet.atoll(&format!("deploy files -f {} --target-namespace files {flags}", folder.path().display()))
    };
    deploy("").fails(2, "files is new, so it needs --policy");
    assert!(deploy("--policy files --wait").ok().contains("10 objects"));
    let before = (fra.census("files"), app.object()["spec"].clone());

    deploy("--policy fiels").fails(2, "there is no PlacementPolicy \"fiels\" in the namespace default");
    deploy("--policy files -n deafult").fails(2, "the hub has no namespace deafult");
    write("more/b.yml", "resources: [../a.yaml]");
    deploy("").fails(2, "more/b.yml:1: this is a kustomization; give its own folder");
    write("more/b.yml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n data: {}\n");
    deploy("").fails(2, "more/b.yml:5: not valid YAML");
    app.try_deploy("# nothing\n", "")
        .fails(2, "there are no objects in -; to remove all that the application has, pass --allow-empty");
    fleet.atoll("deploy files -f nowhere.yaml").fails(2, "cannot read nowhere.yaml: No such file");
    assert_eq!((fra.census("files"), app.object()["spec"].clone()), before);

    // Going to no objects takes saying so.
    app.try_deploy("", "--allow-empty --wait").ok();
    assert!(fra.get("configmaps", "files/map-0").is_null() && fra.get("deployments", "files/web").is_null());
    app.deploy(&config_map("again", "a"));
    assert!(app.object()["spec"]["allowEmpty"].is_null());
}

#[test]
fn sources_that_are_missing_empty_or_broken_leave_the_last_good_revision() {
    let fleet = Fleet::shared();
    let (app, fra, dub) = (fleet.app("sources", &["fra"]), fleet.on("fra"), fleet.on("dub"));
    app.deploy(&web("good"));
    let before = fra.census("sources");
    let good = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}});
    let cases = [
        (
            json!([{"upload": {"digest": format!("sha256:{}", "0".repeat(64))}}]),
            "UploadUnreadable: spec.sources[0].upload: the Secret default/",
        ),
        (json!([{"manifests": []}]), "NoObjects: the sources give no objects"),
        (json!([]), "NoObjects"),
        (
            json!([{"manifests": [good, {"apiVersion": "v1", "kind": "Service"}]}]),
            "InvalidSource: spec.sources[0].manifests[1]: `metadata.name` is missing",
        ),
    ];
    for (sources, reason) in cases {
        app.edit(json!({"sources": sources}));
        app.says(&["False", reason]);
        assert!(condition(&app.object(), "Stalled").starts_with("True"));
    }

    // Meanwhile a newly chosen cluster gets the last good revision, and none loses it.
    app.place(json!({"names": ["dub"]}));
    until_equal(|| app.states(), "dub=Ready@1 fra=Leaving@1");
    assert_eq!((fra.census("sources"), app.value(&dub, "settings")), (before, json!("good")));
}

#[test]
fn an_upload_resolves_only_in_its_own_namespace() {
    let fleet = Fleet::shared();
    let (hub, app) = (fleet.hub(), fleet.app("private", &["fra"]));
    app.deploy(&config_map("settings", "private"));
    hub.apply(team("neighbour", |_| {}));
    let spec = json!({"sources": app.object()["spec"]["sources"], "placement": {"match": {"names": ["fra"]}}});
    hub.apply(json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "Application", "metadata": {"name": "private", "namespace": "neighbour"}, "spec": spec}));
    until(
        || condition(&hub.get("applications", "neighbour/private"), "Stalled"),
        |stalled| stalled.starts_with("True UploadUnreadable"),
    );
}

#[test]
fn a_missing_misspelt_or_fruitless_policy_removes_nothing() {
    let fleet = Fleet::shared();
    let (app, fra, hub) = (fleet.app("typo", &["fra"]), fleet.on("fra"), fleet.hub());
    app.deploy(&web("a"));
    let before = fra.census("typo");

    // Without its misspelt key, this would match every cluster.
    app.place(json!({"providers": ["sandbox"], "region": ["eu-central"]}));
    app.says(&[
        "False InvalidPolicy: PlacementPolicy typo: spec.match.region: unknown field; did you mean \"regions\"?",
    ]);
    until(
        || condition(&hub.get("placementpolicies", "default/typo"), "Stalled"),
        |stalled| stalled.starts_with("True InvalidPolicy"),
    );
    app.place(json!({"regions": ["eu-centarl"]}));
    app.says(&["False NoEligibleCluster: no cluster is eligible", "outside match.regions"]);
    assert!(condition(&app.object(), "Scheduled").starts_with("False"));
    hub.kubectl("delete atollpolicy typo");
    app.says(&["False PolicyMissing: there is no PlacementPolicy \"typo\" in the namespace default"]);
    assert_eq!(app.states(), "fra=Leaving@1");

    app.place(json!({"names": ["fra"]}));
    app.says(&["True Healthy: 1 of 1"]);
    assert_eq!(fra.census("typo"), before);
}

#[test]
fn the_api_server_refuses_what_its_schema_can_see() {
    let hub = Fleet::shared().hub();
    let (sources, everywhere) = (json!([{"manifests": []}]), json!({"match": {"all": true}}));
    let cases = [
        ("PlacementPolicy", json!({"match": {}}), "give at least one of names"),
        ("PlacementPolicy", json!({"match": {"region": ["eu"]}}), "give at least one of names"),
        ("PlacementPolicy", json!({"match": {"all": true, "regions": ["eu"]}}), "`all: true`, alone"),
        ("PlacementPolicy", json!({"match": {"regions": []}}), "at least 1 item"),
        ("PlacementPolicy", json!({"match": {"labels": {}}}), "give matchLabels or matchExpressions"),
        ("Application", json!({"sources": sources}), "exactly one of placementPolicy and placement"),
        (
            "Application",
            json!({"sources": sources, "placementPolicy": "a", "placement": everywhere}),
            "exactly one of placementPolicy",
        ),
        ("Application", json!({"sources": [{}], "placement": everywhere}), "exactly one of manifests, upload, git"),
        ("Application", json!({"sources": sources, "placement": everywhere, "suspended": true}), "suspended"),
        (
            "PlacementPolicy",
            json!({"match": {"all": true}, "prefer": [{"weight": 0, "match": {"all": true}}]}),
            "spec.prefer[0].weight",
        ),
        (
            "PlacementPolicy",
            json!({"match": {"all": true}, "spread": [{"by": "zone", "maxSkew": 1}]}),
            "maxSkew needs `clusters`",
        ),
        (
            "Application",
            json!({"sources": sources, "placement": everywhere, "replicas": 3, "maxReplicas": 2}),
            "maxReplicas cannot be below",
        ),
        ("Cluster", json!({"capacity": {"memory": "9999Ei"}}), "memory must be a quantity from 0 to 7Ei"),
        ("JoinToken", json!({"names": "a", "ttl": "-1h"}), "a duration above zero"),
        ("JoinToken", json!({"names": "a", "maxUses": 0}), "greater than or equal to 1"),
    ];
    for (kind, spec, reason) in cases {
        hub.try_apply(
            json!({"apiVersion": "atoll.dev/v1alpha1", "kind": kind, "metadata": {"name": "refused"}, "spec": spec}),
        )
        .fails(1, reason);
    }
}

#[test]
fn an_unknown_field_in_a_manifest_fails_by_name_and_prunes_nothing() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("misfit", &["fra"]), fleet.on("fra"));
    app.deploy(&web("a"));
    let before = fra.census("misfit");
    let misspelt = deployment("web", "web:2").replace("replicas", "replicaz");
    app.try_deploy(&misspelt, "--wait")
        .fails(1, "fra: Deployment misfit/web: .spec.replicaz: field not declared in schema");

    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "data": {"pin": 86_753_090}});
    app.try_deploy(&document(secret), "--wait").fails(1, "Secret misfit/key: a field is unknown or has the wrong type");
    let unencoded =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "raw"}, "data": {"pin": "86753090!"}});
    app.try_deploy(&document(unencoded), "--wait")
        .fails(1, "Secret misfit/raw: a field is unknown or has the wrong type");
    assert!(!app.object()["status"].to_string().contains("86753090"));
    assert_eq!(fra.census("misfit"), before);
}

#[test]
fn a_command_that_cannot_find_its_hub_says_what_it_tried() {
    let fleet = Fleet::shared();
    run(atoll().arg("clusters").env("KUBECONFIG", fleet.path("absent")), "")
        .fails(2, "cannot find the hub; pass --kubeconfig");
    fleet
        .atoll(&format!("clusters --kubeconfig {}", fleet.path("fra.kubeconfig").display()))
        .fails(2, "Atoll is not installed in the cluster");
    fleet.atoll("status absent").fails(2, "there is no Application \"absent\" in the namespace default");

    let both = format!("{}:{}", fleet.path("fra.kubeconfig").display(), fleet.path("hub.kubeconfig").display());
    assert!(
        run(atoll().args(["clusters", "--context", "hub"]).env("KUBECONFIG", both), "").ok().contains("eu-central")
    );
    assert!(fleet.atoll("completion bash").ok().contains("--target-namespace"));
}

//! Overrides and Secrets, on real clusters and on many simulated ones.

use std::{fs, time::Duration};

use serde_json::{Value, json};

use crate::harness::{
    App, Fleet, Folder, HUB_ONLY, Profile, corpus, manifests::*, repository, run, until, until_equal,
};

fn everywhere(name: &str, data: Value) -> Value {
    json!({"match": {"all": true}, "target": {"kind": "ConfigMap", "name": name}, "merge": {"data": data}})
}

#[test]
fn each_kind_of_override_reaches_only_its_clusters() {
    // The example is for every cluster, and other tests join some to the shared fleet.
    let fleet = Fleet::exclusive();
    let (app, [fra, iad]) = (App { fleet: &fleet, name: "news" }, ["fra", "iad"].map(|name| fleet.on(name)));
    fleet.hub().kubectl(&format!("apply -f {}", repository("examples/overrides")));
    app.is_ready_at(1);
    let seen = [&fra, &iad].map(|plane| {
        let container = plane.get("deployments", "news/web")["spec"]["template"]["spec"]["containers"][0].clone();
        json!([
            plane.get("configmaps", "news/settings")["data"],
            container["args"],
            container["image"],
            plane.get("configmaps", "news/cookie-banner").is_object(),
            revealed(&plane.get("secrets", "news/feed"), "token"),
        ])
    });
    let expected = [
        json!([{"mode": "live", "region": "eu-central"}, ["serve", "--site=fra"], "registry.example.com/news:3", true, "token-for-europe"]),
        json!([{"mode": "live", "region": "us-east"}, ["serve", "--site=iad"], "us.registry.example.com/news:3", false, "token-for-america"]),
    ];
    assert_eq!(seen, expected);
    app.delete();
}

#[test]
fn a_mistake_in_an_override_is_named_and_what_fails_for_one_cluster_fails_only_there() {
    let fleet = Fleet::shared();
    let (app, hub) = (fleet.app("mistaken", &["fra", "dub"]), fleet.hub());
    let [fra, dub] = ["fra", "dub"].map(|name| fleet.on(name));
    let declare = |rule: Value| app.declare(json!({"sources": inline(&web("plain")), "overrides": [rule]}));
    declare(everywhere("settings", json!({"value": "${cluster.name}"})));
    app.is_ready_at(1);
    let misspelt = json!({"match": {"all": true}, "target": {"kind": "ConfigMap", "nmae": "other"}, "remove": true});
    let cases = [
        (
            everywhere("settings", json!({"value": "${cluster.regoin}"})),
            "merge: in `${cluster.regoin}`: cluster has no field \"regoin\"",
        ),
        (everywhere("settings", json!({"value": "${HOME}"})), "merge: in `${HOME}`: unknown name \"HOME\""),
        (
            everywhere("setings", json!({})),
            "target: the sources have no ConfigMap setings; they have ConfigMap settings",
        ),
        (misspelt, "target.nmae: unknown field; did you mean \"name\"?"),
    ];
    for (rule, words) in cases {
        declare(rule);
        app.says(&[&format!("False InvalidSource: spec.overrides[0].{words}")]);
    }
    declare(json!({"match": {"all": true}, "images": [{"name": "wbe", "newTag": "2"}]}));
    app.says(&["False RenderFailed: spec.overrides[0].images: no container has the image wbe"]);
    assert_eq!(app.states(), "dub=Ready@1 fra=Ready@1");

    let set =
        |cluster: &str, value: Value| hub.merge("clusters", cluster, &json!({"spec": {"vars": {"mistaken": value}}}));
    declare(everywhere("settings", json!({"value": "${cluster.vars.mistaken}"})));
    app.says(&["False RenderFailed", "there is no key \"mistaken\""]);
    set("fra", "one".into());
    // A plan tries a revision on the clusters that the proposed policy would choose.
    fleet.app("moving-in", &["dub"]);
    let (sources, rule) = (inline(&web("a")), everywhere("settings", json!({"value": "${cluster.vars.mistaken}"})));
    let proposal = record("PlacementPolicy", "moving-in", json!({"match": {"names": ["fra"]}}))
        + &record(
            "Application",
            "moving-in",
            json!({"placementPolicy": "moving-in", "sources": sources, "overrides": [rule]}),
        );
    until_equal(|| run(&mut fleet.command("plan -f -"), &proposal).code, Some(1));
    app.says(&[
        "False ClusterFailed: 1 of 2 clusters ready; dub: revision 2 cannot be made for it",
        "there is no key \"mistaken\"",
    ]);
    assert_eq!([app.value(&fra, "settings"), app.value(&dub, "settings")], ["one", "dub"]);

    // A cluster's own fields are not part of a revision.
    set("dub", "two".into());
    app.is_ready_at(2);
    set("fra", "three".into());
    until_equal(|| [app.value(&fra, "settings"), app.value(&dub, "settings")], ["three", "two"]);
    app.is_ready_at(2);

    let gone = json!({"match": {"names": ["dub"]}, "target": {"kind": "Deployment"}, "remove": true});
    app.edit(json!({"replicas": 2, "overrides": [gone]}));
    app.says_of("dub", "it has a share of Deployment web, which is not among its objects");
    app.delete();
    ["fra", "dub"].iter().for_each(|cluster| drop(set(cluster, Value::Null)));
}

#[test]
fn a_secret_reaches_only_chosen_clusters_is_renewed_outlasts_its_original_and_is_never_shown() {
    let fleet = Fleet::shared();
    let (app, hub) = (fleet.app("keyed", &["fra", "dub"]), fleet.hub());
    let planes = ["fra", "dub", "iad"].map(|name| fleet.on(name));
    let copies =
        |name: &str| planes.each_ref().map(|plane| revealed(&plane.get("secrets", &format!("keyed/{name}")), "key"));
    let (some, none) = (|text: &str| Some(text.to_owned()), None::<String>);
    hub.apply(secret("keyed", json!({"key": "first-swordfish", "old": "x"})));
    let secrets =
        json!([{"name": "keyed"}, {"name": "keyed", "as": "key-${cluster.name}", "match": {"names": ["dub", "iad"]}}]);
    app.declare(json!({"sources": inline(&config_map("settings", "a")), "secrets": secrets}));
    app.says(&["ClusterFailed", "spec.secrets[0]: the application's namespace has no Secret \"keyed\" with the label"]);
    assert_eq!(copies("keyed"), [None, None, None]);

    hub.kubectl("label secret keyed atoll.dev/deliver=true");
    app.is_ready_at(1);
    assert_eq!(copies("keyed"), [some("first-swordfish"), some("first-swordfish"), none.clone()]);
    assert_eq!(copies("key-dub"), [none.clone(), some("first-swordfish"), none.clone()]);
    assert_eq!(copies("key-fra"), [None, None, None]);

    app.edit(json!({"sources": []}));
    app.says(&["NoObjects"]);
    app.edit(json!({"sources": inline(&config_map("settings", "a"))}));
    app.is_ready_at(1);

    hub.kubectl("delete secret keyed");
    until_equal(|| app.states(), "dub=Failed@1 fra=Failed@1");
    assert_eq!(copies("keyed")[0], some("first-swordfish"));
    let typed = edited(&deliverable("keyed", json!({"key": "second-swordfish"})), |secret| {
        secret["type"] = "example.com/key".into()
    });
    hub.apply(typed);
    app.is_ready_at(1);
    let rotated = [some("second-swordfish"), some("second-swordfish"), none];
    assert_eq!(copies("keyed"), rotated);
    hub.merge("secrets", "default/keyed", &json!({"stringData": {"key": "third-swordfish"}}));
    until(|| copies("keyed"), |copies| copies[..2] == [some("third-swordfish"), some("third-swordfish")]);
    assert_eq!(planes[0].get("secrets", "keyed/keyed")["data"].as_object().unwrap().len(), 1);

    // A cluster that is stuck at an older revision is not stuck with an older password.
    let mut stuck = everywhere("settings", json!({"value": "${cluster.vars.none}"}));
    stuck["match"] = json!({"names": ["dub"]});
    app.edit(json!({"overrides": [stuck]}));
    until_equal(|| app.states(), "dub=Failed@1 fra=Ready@2");
    hub.merge("secrets", "default/keyed", &json!({"stringData": {"key": "fourth-swordfish"}}));
    until(|| copies("keyed"), |copies| copies[..2] == [some("fourth-swordfish"), some("fourth-swordfish")]);
    until_equal(|| app.states(), "dub=Failed@1 fra=Ready@2");

    app.edit(json!({"drift": "Report", "overrides": null}));
    app.is_ready_at(3);
    planes[0].merge("secrets", "keyed/keyed", &json!({"stringData": {"key": "local-swordfish"}}));
    app.drifts("Secret keyed/keyed: it differs in /data/key");
    let shown = [
        hub.kubectl("get atoll,events -A -o yaml"),
        planes[0].kubectl("get events -A -o json"),
        fleet.atoll("status keyed -o json").ok(),
        ["hub", "fra-agent", "dub-agent"].map(|process| fleet.log(process)).concat(),
    ];
    // The second is how the end of each value looks in base64.
    assert!(
        shown.iter().all(|text| ["swordfish", "c3dvcmRmaXNo", "N3b3JkZmlz"].iter().all(|value| !text.contains(value)))
    );
    app.delete();
    assert_eq!(copies("keyed"), [None, None, None]);
}

#[test]
fn clusters_that_lack_a_version_or_a_field_each_say_so_and_overrides_mend_them() {
    let fleet = Fleet::shared();
    let (app, group) = (fleet.app("skewed", &["fra", "dub", "iad"]), "skewed.example.com");
    for (cluster, version, fields) in
        [("fra", "v1", &["size", "colour"][..]), ("dub", "v1beta1", &["size", "colour"]), ("iad", "v1", &["size"])]
    {
        let properties: Value = fields.iter().map(|field| (*field, json!({"type": "integer"}))).collect();
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
        let served = json!([{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
        fleet.on(cluster).apply(edited(&definition(group), |definition| definition["spec"]["versions"] = served));
    }
    let sources = inline(&edited(&widget(group), |widget| widget["spec"]["colour"] = 7.into()));
    app.declare(json!({"sources": sources}));
    app.says_of("fra", "Ready");
    app.says_of("dub", "the cluster does not serve Widget in skewed.example.com/v1");
    app.says_of("iad", ".spec.colour: field not declared in schema");
    assert!(fleet.on("iad").get(&format!("widgets.{group}"), "skewed/one").is_null());

    let overrides = json!([
        {"match": {"names": ["dub"]}, "target": {"kind": "Widget"}, "merge": {"apiVersion": format!("{group}/v1beta1")}},
        {"match": {"names": ["iad"]}, "target": {"kind": "Widget"}, "merge": {"spec": {"colour": null}}},
    ]);
    app.declare(json!({"sources": sources, "overrides": overrides}));
    app.is_ready_at(2);
    let spec = |cluster| fleet.on(cluster).kubectl(&format!("get widgets.{group} one -n skewed -o jsonpath={{.spec}}"));
    assert_eq!(
        ["fra", "dub", "iad"].map(spec),
        [r#"{"colour":7,"size":1}"#, r#"{"colour":7,"size":1}"#, r#"{"size":1}"#]
    );
    app.delete();
}

#[test]
fn what_looks_like_a_template_in_a_manifest_arrives_as_it_is_beside_an_override() {
    let fleet = Fleet::shared();
    let (app, iad) = (fleet.app("literal", &["iad"]), fleet.on("iad"));
    let foreign = "echo ${HOME} ${cluster.name} $${X} {{ $labels.pod }} $(POD_IP) ${";
    let rule = everywhere("settings", json!({"own": "${cluster.name} ${\"${HOME}\"}"}));
    app.declare(json!({"sources": inline(&config_map("settings", foreign)), "overrides": [rule]}));
    app.is_ready_at(1);
    assert_eq!(iad.get("configmaps", "literal/settings")["data"], json!({"value": foreign, "own": "iad ${HOME}"}));
    app.delete();
}

#[test]
#[ignore = "needs upstream manifests in ATOLL_CORPUS"]
fn corpus_manifests_with_one_override_arrive_otherwise_byte_for_byte() {
    let fleet = Fleet::own("--cluster solo=eu/eu-a");
    let solo = fleet.on("solo");
    for (name, path, workload) in [
        ("boutique", "online-boutique/kubernetes-manifests.yaml", "frontend"),
        ("monitoring", "kube-prometheus", "grafana"),
    ] {
        let (app, path) = (fleet.app(name, &["solo"]), corpus(path));
        let target = json!({"kind": "Deployment", "name": workload});
        let rule = json!({"match": {"all": true}, "target": target, "merge": {"metadata": {"labels": {"site": "${cluster.name}"}}}});
        app.declare(json!({"sources": [], "overrides": [rule]}));
        fleet.atoll(&format!("deploy {name} -f {path}")).ok();
        assert_eq!(solo.found("deployments", &format!("{name}/{workload}"))["metadata"]["labels"]["site"], "solo");

        let files = walkdir::WalkDir::new(&path).into_iter().map(|entry| entry.unwrap().into_path());
        let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml"));
        let mut foreign = 0;
        for written in files.flat_map(|file| objects(&fs::read_to_string(file).unwrap())) {
            let (text, mut expected) = (written.to_string(), Vec::new());
            if text.contains("${") || text.contains("{{") {
                texts(&written, "", &mut expected);
                let look = || solo.try_kubectl(&format!("get -n {name} -o json -f -"), &text).out;
                // Until the object is there, kubectl prints an empty list.
                let live: Value =
                    serde_json::from_str(&until(look, |live| live.contains("\"creationTimestamp\""))).unwrap();
                let live = live.pointer("/items/0").unwrap_or(&live);
                for (pointer, text) in expected.iter().filter(|(_, text)| text.contains(['$', '{'])) {
                    assert_eq!(live.pointer(pointer).and_then(Value::as_str), Some(&**text), "{pointer}");
                    foreign += 1;
                }
            }
        }
        assert!(foreign > 0, "{name} has nothing that looks like a template");
    }
}

/// Every string in a value, by its JSON pointer.
fn texts(value: &Value, pointer: &str, into: &mut Vec<(String, String)>) {
    match value {
        Value::String(text) => into.push((pointer.to_owned(), text.clone())),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| texts(item, &format!("{pointer}/{index}"), into))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| texts(field, &format!("{pointer}/{}", key.replace('/', "~1")), into))
        }
        _ => {}
    }
}

#[test]
fn many_clusters_share_what_is_stored_and_one_that_was_away_gets_its_own_from_a_new_hub() {
    let fleet = Fleet::own(HUB_ONLY);
    let (hub, mut agents) = (fleet.hub(), fleet.crowd("site", 30, &Profile::default()));
    let stored = |prefix: &str| {
        hub.metadata(&["secrets"], "atoll-system", &["uid"]).keys().filter(|name| name.contains(prefix)).count()
    };
    let [plain, charted] = ["plain", "charted"].map(|name| fleet.app(name, &["none"]));
    [&plain, &charted].iter().for_each(|app| app.place(json!({"all": true})));

    // Too large to go with an order, and for the hub to keep thirty of.
    plain.declare(json!({"sources": [], "overrides": [everywhere("settings", json!({"value": "${cluster.name}"}))]}));
    plain.deploy(&(noise(1, 1) + &config_map("settings", "")));
    assert_eq!(stored("atoll-content"), 2);

    let chart = Folder::chart("regional", "1.0.0", &config_map("settings", "{{ .Values.region }}"));
    charted.declare(
        json!({"sources": [], "overrides": [{"match": {"all": true}, "helmValues": {"region": "${cluster.region}"}}]}),
    );
    fleet.atoll(&format!("deploy charted -f {} --wait", chart.path(""))).ok();
    assert_eq!(stored("atoll-chart"), 10);
    for (index, agent) in agents.iter().enumerate() {
        let values = ["plain", "charted"].map(|name| agent.objects(name).pop().unwrap()["data"]["value"].clone());
        assert_eq!(values, [format!("site-{index}"), format!("region-{}", index % 10)]);
    }

    agents[7].stop();
    plain.edit(json!({"overrides": [everywhere("settings", json!({"value": "${cluster.name}!"}))]}));
    until_equal(|| agents.iter().filter(|agent| agent.revisions("plain") == [1, 2]).count(), 29);
    hub.writes_when_quiet(Duration::from_secs(1));
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    fleet.await_reconciled(29);
    fleet.has_sent_nothing();
    agents[7].resume();
    plain.is_ready_at(2);
    assert_eq!(agents[7].objects("plain").pop().unwrap()["data"]["value"], "site-7!");
    assert_eq!(stored("atoll-chart"), 10);
}

//! Looking inside a cluster with only the hub's kubeconfig.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use atoll_proto::wire::AgentMessage;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{
    Dashboard, Fleet, Folder, Plane, RUNTIME, Ran, SimulatedAgent, assert_says, atoll, manifests::*,
    providers::example, run, until, wire,
};

fn inspect(user: &Path, words: &str) -> Ran {
    run(atoll().arg("inspect").args(words.split(' ')).env("KUBECONFIG", user), "")
}

/// Waits until the output has all these parts, and gives it.
#[track_caller]
fn shows(user: &Path, words: &str, parts: &[&str]) -> String {
    until(|| inspect(user, words), |ran| ran.code == Some(0) && parts.iter().all(|part| ran.out.contains(part))).out
}

/// An Application `NAMESPACE/NAME` on fra.
fn on_fra(name: &str, target: &str, manifests: &str) -> String {
    let placement = json!({"match": {"names": ["fra"]}});
    record(
        "Application",
        name,
        json!({"placement": placement, "targetNamespace": target, "sources": inline(manifests)}),
    )
}

/// Waits for a pod whose name begins so.
fn pod(plane: &Plane, namespace: &str, name: &str) -> Value {
    let is_it = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().starts_with(name);
    until(|| plane.list("pods", namespace).into_iter().find(is_it), Option::is_some).unwrap()
}

fn warn(plane: &Plane, pod: &Value, message: &str) {
    let Value::Object(metadata) = &pod["metadata"] else { panic!("{pod} has no metadata") };
    let about =
        json!({"kind": "Pod", "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
    let event = json!({"metadata": {"generateName": "said-"}, "involvedObject": about, "type": "Warning", "reason": "Unhealthy", "message": message});
    plane.create_all("events", metadata["namespace"].as_str().unwrap(), [event]);
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn the_incident_example_is_diagnosed_and_evacuated_as_its_guide_says() {
    let fleet = Fleet::shared();
    let (hub, admin) = (fleet.hub(), fleet.path("hub.kubeconfig"));
    hub.apply(example("incident/application.yaml"));
    let parts = ["1 of 2 objects ready, 1 of 1 pod not ready", "container web is crash-looping", "SuccessfulCreate"];
    shows(&admin, "bookings --cluster fra", &parts);
    inspect(&admin, "bookings --cluster dub").fails(2, "bookings is not on dub, but on fra");

    fleet.atoll("hold bookings --cluster fra --evacuate").ok();
    shows(&admin, "bookings --cluster dub", &["revision 1, 2 of 2 objects ready, 1 pod\n"]);
    fleet.on("fra").gone("deployments", "bookings/web");
    hub.kubectl("delete atollapp bookings --wait=false");
}

#[test]
fn a_user_of_one_namespace_learns_why_a_pod_fails_and_sees_nothing_of_another_team() {
    let fleet = Fleet::shared();
    let (hub, fra) = (fleet.hub(), fleet.on("fra"));
    // The two share a namespace on the cluster, so its RBAC keeps nothing from either. Their pods have the same labels.
    for name in ["owls", "larks"] {
        hub.apply(team(name, |spec| spec["targetNamespaces"] = json!(["aviary"])));
    }
    let labelled = |name: &str, image: &str| {
        edited(&deployment("web", image), |deployment| deployment["metadata"]["name"] = name.into())
    };
    hub.apply(on_fra("larks/song", "aviary", &(labelled("theirs", "private:1") + &config_map("wanted", "private"))));
    hub.says("applications", "larks/song", &["True"]);
    let refused = edited(&deployment("refused", "web:1"), |it| it["spec"]["template"]["spec"]["hostPID"] = true.into());
    let own = labelled("ours", "web:broken") + &refused + &config_map("wanted", "ours") + &widget("nowhere.test");
    hub.apply(on_fra("owls/hoot", "aviary", &own));
    warn(&fra, &pod(&fra, "aviary", "theirs"), "a private matter");
    warn(&fra, &pod(&fra, "aviary", "ours"), "the probe failed");

    let user = hub.user("owl", "owls", &["atoll-editor"]);
    let parts = [
        "container main is crash-looping",
        "CrashLoopBackOff: the image is tagged broken",
        "the probe failed",
        "FailedCreate",
        "violates PodSecurity",
        "an object of that name exists, and is not this application's",
        "the cluster does not serve its kind",
    ];
    let text = shows(&user, "hoot --cluster fra", &parts);
    let found = inspect(&user, "hoot --cluster fra --logs -o json").json();
    let all = format!("{text}{found}");
    assert!(!all.contains("theirs") && !all.contains("private"), "{all}");
    let [failing] = &found["pods"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(
        json!([failing["owner"], failing["phase"], failing["restarts"]]),
        json!(["Deployment/ours", "Running", 3])
    );
    assert_eq!(found["logs"][0]["pod"], failing["name"]);
    assert_eq!(named(&found["objects"], "ours")["object"]["spec"]["replicas"], 1);
    let narrowed = inspect(&user, "hoot --cluster fra --pod theirs --logs -o json").json();
    assert_eq!(json!([narrowed["pods"], narrowed["logs"]]), json!([[], []]));
    inspect(&user, "song --cluster fra").fails(2, "there is no Application \"song\" in the namespace owls");
    inspect(&user, "song --cluster fra -n larks").fails(2, "cannot create resource \"plans\"");

    // Nor does observing another team's objects open them.
    hub.apply(edited(&on_fra("owls/peep", "aviary", &labelled("theirs", "web:1")), |app| {
        app["spec"]["observeOnly"] = true.into()
    }));
    let observed = shows(&user, "peep --cluster fra -o yaml", &["it only observes", "state: Ready", "pods: []"]);
    assert!(!observed.contains("private"), "{observed}");

    // The agent may read everything, and the Tenant's role is what counts.
    let rules = json!([{"apiGroups": ["", "apps"], "resources": ["configmaps", "deployments"], "verbs": ["*"]}]);
    fra.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "larks"}, "rules": rules}));
    hub.patch("atolltenant/larks", json!({"spec": {"clusterRole": "larks"}}));
    let parts = ["2 of 2 objects ready, no pods", "User \"atoll:tenant:larks\" cannot list resource \"pods\""];
    let narrow = shows(&fleet.path("hub.kubeconfig"), "song --cluster fra -n larks", &parts);
    assert!(!narrow.contains("private matter"), "{narrow}");
    ["owls", "larks"]
        .iter()
        .for_each(|name| drop(hub.kubectl(&format!("delete atollapps --all -n {name} --wait=false"))));
}

#[test]
fn the_pods_that_an_operator_makes_for_a_resource_are_found_through_their_owners() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("operated", &["fra"]), fleet.on("fra"));
    app.deploy(&(definition("operated.test") + &widget("operated.test")));
    let uid = fra.get("widgets.operated.test", "operated/one")["metadata"]["uid"].clone();
    let owners = json!([{"apiVersion": "operated.test/v1", "kind": "Widget", "name": "one", "uid": uid}]);
    for (name, owners) in [("made", owners), ("stray", json!([]))] {
        fra.apply(edited(&deployment(name, "web:1"), |it| {
            it["metadata"] = json!({"name": name, "namespace": "operated", "ownerReferences": owners})
        }));
        pod(&fra, "operated", name);
    }
    let found = fleet.atoll("inspect operated --cluster fra -o json").json();
    assert_eq!(Vec::from_iter(found["pods"].as_array().unwrap().iter().map(|pod| &pod["owner"])), ["Widget/one"]);
    assert!(!found.to_string().contains("stray"), "{found}");
    fleet.hub().kubectl("delete atollapp operated --wait=false");
}

#[test]
fn of_a_large_application_the_answer_is_bounded_says_so_and_still_has_what_fails() {
    let fleet = Fleet::shared();
    let (app, admin) = (fleet.app("bulky", &["dub"]), fleet.path("hub.kubeconfig"));
    let bulk = String::from_iter((0..12).map(|index| config_map(&format!("bulk-{index}"), &"x".repeat(30_000))));
    let stuck = edited(&widget("bulky.test"), |widget| {
        widget["status"] = json!({"conditions": [{"type": "Stalled", "status": "True", "message": "x".repeat(20_000)}]})
    });
    app.try_deploy(&(bulk + &definition("bulky.test") + &stuck), "").ok();
    let found =
        shows(&admin, "bulky --cluster dub -o json", &["\"Failed\"", "there is no room for the contents of 7 objects"]);
    assert!(found.len() < 300 << 10, "{}", found.len());
    let worst = serde_json::from_str::<Value>(&found).unwrap()["objects"][0].take();
    assert_eq!((worst["message"].as_str().unwrap().len(), &worst["object"]["spec"]["size"]), (1024, &json!(1)));
    fleet.hub().kubectl("delete atollapp bulky --wait=false");
}

#[test]
fn no_value_of_a_secret_is_shown_and_a_clusters_text_drives_neither_a_terminal_nor_a_page() {
    let fleet = Fleet::shared();
    let (app, hub, fra) = (fleet.app("masked", &["fra"]), fleet.hub(), fleet.on("fra"));
    let templates = deployment("web", "web:1")
        + &config_map("settings", "db://{{ .Values.password }}@host")
        + &secret("keys", json!({"key": "own-hunter2", "pin": "k9z"}));
    let chart = Folder::chart("masked", "1.0.0", &templates);
    hub.apply(deliverable("masked", json!({"password": "chart-hunter2"})));
    fleet.atoll(&format!("deploy masked -f {} --policy masked --target-namespace masked", chart.root().display())).ok();
    let mut sources = app.object()["spec"]["sources"].take();
    sources[0]["helm"]["valuesFrom"] =
        json!([{"kind": "Secret", "name": "masked", "valuesKey": "password", "targetPath": "password"}]);
    app.edit(json!({"sources": sources}));
    until(|| app.value(&fra, "settings"), |value| value == "db://chart-hunter2@host");
    let copies =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "old-hunter2", "example.com/copy": "older-hunter2"});
    fra.found("secrets", "masked/keys");
    fra.merge("secrets", "masked/keys", &json!({"metadata": {"annotations": copies}}));
    let said = "\x1b[31mrefused\x1b[0m own-hunter2 and chart-hunter2 \x1b]0;title\x07\u{9b}2J <img src=x>";
    warn(&fra, &pod(&fra, "masked", "web"), said);

    let admin = fleet.path("hub.kubeconfig");
    let [text, json, yaml] = ["", " -o json", " -o yaml"]
        .map(|form| shows(&admin, &format!("masked --cluster fra{form}"), &["refused *** and *** "]));
    let found: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(named(&found["objects"], "keys")["object"]["data"], json!({"key": "***", "pin": "***"}));
    assert_eq!(named(&found["objects"], "settings")["object"]["data"]["value"], "db://***@host");

    let (ui, path) = (Dashboard::start(&admin, ""), "/applications/default/masked/clusters/fra");
    ui.shows("/applications/default/masked", &[&format!("href=\"{path}\"")]);
    let page = ui.shows(path, &["refused *** and *** ", "&lt;img src=x&gt;", "db://***@host", "Deployment/web"]);
    assert!(!page.contains("<img"), "{page}");
    ui.shows(&format!("{path}?logs=previous"), &["no container has restarted"]);
    ui.shows("/applications/default/masked/clusters/dub", &["There is no answer", "masked is not on dub"]);
    assert_says(&ui.get(&format!("{path}?pod=%2F")), "That is no pod");
    for shown in [text, json, yaml, page] {
        assert!(!shown.contains("hunter2") && !shown.contains(&BASE64_STANDARD.encode("own-hunter2")), "{shown}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n') && !shown.contains("\\u001b"), "{shown:?}");
    }
    hub.kubectl("delete atollapp masked --wait=false");
}

#[test]
fn logs_take_a_right_of_their_own_a_tenant_can_switch_them_off_and_only_the_asker_can_read_the_answer() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    hub.apply(team("wrens", |_| {}) + &on_fra("wrens/nest", "wrens", &deployment("web", "web:broken")));
    let viewer = hub.user("wren", "wrens", &["atoll-viewer"]);
    shows(&viewer, "nest --cluster fra", &["is crash-looping"]);
    inspect(&viewer, "nest --cluster fra --previous").fails(2, "or to get applications/logs");
    let rules = json!([{"apiGroups": ["atoll.dev"], "resources": ["applications/logs"], "verbs": ["get"]}]);
    hub.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "logs", "namespace": "wrens"}, "rules": rules}));
    hub.kubectl("-n wrens create rolebinding logs --role logs --serviceaccount wrens:wren");
    shows(
        &viewer,
        "nest --cluster fra --previous",
        &["/main: its previous log <==\nit cannot be read: its node has no address"],
    );

    hub.patch("atolltenant/wrens", json!({"spec": {"logs": false}}));
    let parts = ["there are no logs, as the Tenant wrens has spec.logs: false", "\"logs\": []", "is crash-looping"];
    shows(&viewer, "nest --cluster fra --logs -o json", &parts);
    assert_eq!(hub.list("plans", "wrens"), [] as [Value; 0]);

    // One that is left behind is of no use to those who watch, and is collected.
    let key = age::pq::Identity::generate();
    let question = json!({"application": "nest", "cluster": "fra", "recipient": key.to_public().to_string()});
    hub.apply(record("Plan", "wrens/left", json!({"inspect": question})));
    let answered = until(|| hub.get("plans", "wrens/left")["status"]["inspect"].clone(), Value::is_string);
    let sealed = BASE64_STANDARD.decode(answered.as_str().unwrap()).unwrap();
    assert!(age::decrypt(&age::pq::Identity::generate(), &sealed).is_err());
    let opened = zstd::decode_all(&age::decrypt(&key, &sealed).unwrap()[..]).unwrap();
    assert_says(str::from_utf8(&opened).unwrap(), "is crash-looping");
    hub.kubectl("delete atollapp nest -n wrens --wait=false");
    hub.gone("plans", "wrens/left");
}

#[test]
fn a_cluster_that_is_away_unknown_or_too_old_is_answered_for_at_once() {
    let fleet = Fleet::shared();
    let (app, admin) = (fleet.app("astray", &["astray"]), fleet.path("hub.kubeconfig"));
    let agent = SimulatedAgent::start(&fleet.invite("astray"), None, None);
    let (identity, ask) = (agent.identity(), || inspect(&admin, "astray --cluster astray"));
    fleet.hub().says("clusters", "astray", &["True"]);
    let before = Timestamp::now() - Duration::from_secs(1);
    app.deploy(&config_map("settings", "1"));
    inspect(&admin, "astray --cluster atlantis").fails(2, "there is no Cluster atlantis");
    ask().fails(2, "astray: the cluster is simulated");

    agent.stop();
    let timed = || {
        let start = Instant::now();
        (ask(), start.elapsed())
    };
    let (away, took) = until(timed, |(ran, _)| !ran.err.contains("simulated"));
    // A hub that waited for the agent would take 30 seconds.
    assert!(took < Duration::from_secs(15), "{took:?}");
    let seen = away.err.split_once("astray cannot be reached: it was last seen at ").map(|(_, rest)| &rest[..20]);
    let seen: Timestamp = seen.unwrap_or_else(|| panic!("{away:?}")).parse().unwrap();
    assert!(away.code == Some(2) && (before..Timestamp::now()).contains(&seen), "{away:?}");

    // It says nothing of what it is capable of, and then only that it is there.
    let beats = stream::repeat(()).then(|()| tokio::time::sleep(Duration::from_millis(200)));
    let mut gateway = wire::connect(&identity).unwrap();
    let _stream = RUNTIME.block_on(gateway.sync(beats.map(|()| AgentMessage::default()))).unwrap();
    ask().fails(2, "the agent on astray is too old to answer this; an admin must upgrade it");
}

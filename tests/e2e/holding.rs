//! Freezing and evacuating: from the hub, and from inside a cluster.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::harness::{Fleet, assert_says, condition, manifests::*, until, until_equal};

#[test]
fn a_held_cluster_gets_nothing_new_whatever_is_repaired_and_keeps_a_fix_by_hand_if_asked() {
    let fleet = Fleet::exclusive();
    let (app, hub, [fra, dub]) =
        (fleet.app("incident", &["fra", "dub"]), fleet.hub(), ["fra", "dub"].map(|name| fleet.on(name)));
    let values = || [&fra, &dub].map(|plane| app.value(plane, "settings"));
    let by_hand = || fra.merge("configmaps", "incident/settings", &json!({"data": {"value": "hotfix"}}));
    app.deploy(&config_map("settings", "1"));
    fleet.atoll("hold incident --cluster fro").fails(2, "spec.match matches no cluster");
    assert_says(&fleet.atoll("hold incident --cluster fra --reason paged").ok(), "freezes 1 cluster");
    let hold = hub.list("holds", "default").into_iter().find(|hold| hold["spec"]["application"] == "incident");
    assert_eq!(hold.unwrap()["spec"]["reason"], "paged");
    app.try_deploy(&config_map("settings", "2"), "--wait").fails(1, "fra: frozen at revision 1");
    fleet.sandbox("stop fra/agent");
    fra.kubectl("delete configmap settings -n incident");
    fleet.sandbox("start fra/agent");
    until_equal(values, ["1", "2"]);

    fleet.atoll("hold incident --cluster fra --drift Report").ok();
    until(
        || hub.get("deliveries", "default/incident-0")["status"]["clusters"].clone(),
        |entries| {
            entries
                .as_array()
                .into_iter()
                .flatten()
                .any(|entry| entry["names"] == "fra" && entry["tailoring"].is_string())
        },
    );
    by_hand();
    app.drifts("it differs in /data/value");
    assert_eq!(values(), ["hotfix", "2"]);
    fleet.atoll("release incident").ok();
    until_equal(values, ["2", "2"]);

    // The annotation on a Cluster, and a Hold that ends by itself.
    fleet.atoll("hold --cluster dub").ok();
    assert_says(&fleet.atoll("clusters").ok(), "Ready,Held");
    until(|| condition(&app.object(), "Held"), |held| held.contains("frozen on dub"));
    app.try_deploy(&config_map("settings", "3"), "--wait").fails(1, "dub: frozen at revision 2");
    fleet.atoll("release --cluster dub --hold other").fails(2, "cannot be used with");
    fleet.atoll("release --cluster dub").ok();
    app.is_ready_at(3);
    let hold = fleet.atoll("hold incident --region eu-west --evacuate --for 1h -o json").json();
    let end: Timestamp = hold["spec"]["until"].as_str().unwrap().parse().unwrap();
    assert!((3000..=3600).contains(&end.duration_since(Timestamp::now()).as_secs()), "{end}");
    dub.gone("configmaps", "incident/settings");
    let soon = json!({"spec": {"until": format!("{:.0}", Timestamp::now() + Duration::from_secs(3))}});
    hub.merge("holds", &format!("default/{}", hold["metadata"]["name"].as_str().unwrap()), &soon);
    until_equal(values, ["3", "3"]);

    // Inside the cluster, it needs no hub. Repairs are made in turn, so once the other is, this one would have been.
    app.deploy(&(config_map("settings", "3") + &config_map("other", "3")));
    fleet.sandbox("stop hub");
    fra.kubectl("annotate configmap settings -n incident atoll.dev/hold=paged");
    by_hand();
    fra.kubectl("delete configmap other -n incident --wait=false");
    fra.found("configmaps", "incident/other");
    assert_eq!(app.value(&fra, "settings"), "hotfix");
    dub.kubectl("annotate namespace incident atoll.dev/hold=paged");
    fleet.sandbox("start hub");
    app.try_deploy(&config_map("settings", "4"), "--max-unavailable 100%").ok();
    ["fra", "dub"].iter().for_each(|name| app.says_of(name, "has the annotation atoll.dev/hold"));
    assert_eq!((values(), app.value(&dub, "other")), ([json!("hotfix"), json!("3")], json!("3")));
    fra.kubectl("annotate configmap settings -n incident atoll.dev/hold-");
    dub.kubectl("annotate namespace incident atoll.dev/hold-");
    app.says(&["True Healthy"]);
    assert_eq!((values(), app.value(&dub, "other")), ([json!("4"), json!("4")], json!(null)));
    app.delete();
}

#[test]
fn a_deletion_that_waits_for_a_foreign_finalizer_says_so_and_can_be_abandoned() {
    let fleet = Fleet::shared();
    let (app, hub, iad) = (fleet.app("clinging", &["iad"]), fleet.hub(), fleet.on("iad"));
    let finalizers =
        |names: &[&str]| iad.merge("configmaps", "clinging/settings", &json!({"metadata": {"finalizers": names}}));
    app.deploy(&config_map("settings", "a"));
    fleet.atoll("abandon iad --application clinging").fails(2, "has no removal from iad that waits");
    finalizers(&["example.com/never"]);
    // Its Delivery is the only record of the removal that is owed, so it outlasts its own deletion until then.
    hub.kubectl("delete atolldelivery clinging-0 --wait=false");
    hub.kubectl("delete atollapp clinging --wait=false");
    let words = "ConfigMap clinging/settings: its deletion waits for example.com/never";
    app.says(&["False Deleting", words]);
    assert!(hub.get("deliveries", "default/clinging-0")["metadata"]["deletionTimestamp"].is_string());

    assert_says(&fleet.atoll("abandon iad --application clinging").ok(), words);
    hub.gone("applications", "default/clinging");
    hub.gone("deliveries", "default/clinging-0");
    until(|| fleet.atoll("unclaimed --cluster iad").ok(), |listed| listed.contains("default/clinging"));
    finalizers(&[]);
    until(|| fleet.atoll("unclaimed --cluster iad").ok(), |listed| !listed.contains("default/clinging"));
}

//! The whole job, from the demo to deletion, as a user does it.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::harness::{
    App, Fleet, Plane, assert_says, condition, corpus, manifests::*, repository, run, until, until_equal,
};

/// The objects of an application on a cluster.
fn managed(plane: &Plane, namespace: &str) -> usize {
    let kinds = ["configmaps", "deployments", "services", "serviceaccounts"];
    let objects = kinds.iter().flat_map(|plural| plane.list(plural, namespace));
    objects.filter(|object| object["metadata"]["labels"]["atoll.dev/managed"] == "true").count()
}

/// `file` has `count` objects, among them a Service `dropped` and a Deployment `frontend`.
fn live_a_whole_life(fleet: &Fleet, file: &str, count: usize, dropped: &str) {
    let (hub, fra, dub, iad) = (fleet.hub(), fleet.on("fra-1"), fleet.on("dub-1"), fleet.on("iad-1"));
    let shop = App { fleet, name: "shop" };
    let deployed = fleet.atoll(&format!("deploy shop -f {file} --policy europe --target-namespace shop --wait")).ok();
    assert_says(&deployed, &format!("created: {count} objects"));
    assert_eq!([&fra, &dub, &iad].map(|plane| managed(plane, "shop")), [count, count, 0]);
    assert!(iad.get("namespaces", "shop").is_null());
    hub.kubectl("wait --for=condition=Ready atollapp/shop --timeout 10s");
    assert_says(&hub.kubectl("get atollapps shop"), "2 of 2 clusters ready");
    assert_eq!(shop.states(), "dub-1=Ready@1 fra-1=Ready@1");

    // An edit arrives, and what was dropped from the file is pruned. The flags need not be given again.
    let manifests = atoll_render::read(file, &fs::read(file).unwrap()).unwrap().manifests;
    let is = |object: &Value, kind: &str, name: &str| object["kind"] == kind && object["metadata"]["name"] == name;
    let mut objects: Vec<_> =
        manifests.into_iter().map(|manifest| manifest.value).filter(|object| !is(object, "Service", dropped)).collect();
    objects.iter_mut().find(|object| is(object, "Deployment", "frontend")).unwrap()["spec"]["replicas"] = 3.into();
    run(&mut fleet.command("deploy shop -f - --wait"), &objects.into_iter().map(document).collect::<String>()).ok();
    for plane in [&fra, &dub] {
        assert_eq!(plane.get("deployments", "shop/frontend")["status"]["readyReplicas"], 3);
        assert!(plane.get("services", &format!("shop/{dropped}")).is_null());
        assert_eq!(managed(plane, "shop"), count - 1);
    }

    // A cluster joins by hand, and gets it because its nodes are in a region that matches.
    fleet.sandbox("up --cluster fra-2=eu-central-1/eu-central-1c --no-join");
    let newcomer = fleet.on("fra-2");
    newcomer.apply(fleet.atoll("join fra-2 --label env=prod").ok());
    fleet.sandbox("start fra-2/agent");
    until_equal(|| shop.states(), "dub-1=Ready@2 fra-1=Ready@2 fra-2=Ready@2");
    assert_eq!(managed(&newcomer, "shop"), count - 1);
    let joined = hub.get("clusters", "fra-2");
    assert_eq!(joined["spec"], json!({"provider": "sandbox", "region": "eu-central-1", "zones": ["eu-central-1c"]}));
    assert_eq!(joined["metadata"]["labels"], json!({"env": "prod"}));

    let screen = fs::File::create(fleet.path("watched")).unwrap();
    let mut watch = fleet.command("status shop --watch").stdout(screen).stderr(Stdio::null()).spawn().unwrap();
    let shows = |part: &str| until(|| fs::read_to_string(fleet.path("watched")).unwrap(), |shown| shown.contains(part));
    shows("default/shop at revision 2");
    shop.edit(json!({"drift": "Report"}));
    shows("default/shop at revision 3");
    shop.delete();
    assert_eq!([&fra, &dub, &iad, &newcomer].map(|plane| managed(plane, "shop")), [0; 4]);
    let left = hub.metadata(&["deliveries", "revisions"], "default", &[]);
    assert!(left.keys().all(|name| !name.contains("shop")), "{left:?}");
    assert!(watch.wait().unwrap().success());
}

#[test]
fn an_application_lands_on_the_matching_clusters_and_follows_every_change() {
    let fleet = Fleet::empty();
    let demo = run(&mut fleet.local("demo"), "").ok();
    assert_says(&demo, "the nodes are simulated");
    assert_says(&demo, "hello is ready at revision 1: 2 of 2 clusters ready");
    let clusters = fleet.atoll("clusters -o json").json();
    assert_eq!(clusters["clusters"][0]["name"], "dub-1");
    assert_eq!(clusters["clusters"][0]["state"], "Ready");
    assert_eq!(clusters["clusters"][0]["agentVersion"], env!("CARGO_PKG_VERSION"));
    assert_eq!(clusters["clusters"][0]["allocatable"], json!({"cpu": "64", "memory": "256Gi", "pods": "440"}));

    let hub = fleet.hub();
    hub.apply(fs::read_to_string(repository("examples/baseline/application.yaml")).unwrap());
    hub.kubectl("wait --for=condition=Ready atollapp/baseline --timeout 2m");
    assert!(!fleet.on("iad-1").get("limitranges", "batch/defaults").is_null());

    for example in ["multi-region", "zone-spread", "capacity", "disaster-recovery"] {
        hub.apply(fs::read_to_string(repository(&format!("examples/{example}/application.yaml"))).unwrap());
    }
    hub.kubectl("wait --for=condition=Ready atollapps --all --timeout 2m");
    hub.kubectl("delete atollapps multi-region zone-spread capacity disaster-recovery --timeout 2m");

    let service = |name| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}});
    let file = fleet.path("shop.yaml");
    fs::write(
        &file,
        [
            deployment("frontend", "shop:1"),
            config_map("settings", "a"),
            document(service("ads")),
            document(service("cart")),
        ]
        .concat(),
    )
    .unwrap();
    live_a_whole_life(&fleet, file.to_str().unwrap(), 4, "ads");

    for kind in ["applications", "clusters", "deliveries", "placementpolicies", "revisions"] {
        let all_ready = |objects: &Vec<Value>| {
            !objects.is_empty() && objects.iter().all(|object| condition(object, "Ready").starts_with("True"))
        };
        until(|| hub.list(kind, ""), all_ready);
    }
    assert_says(
        &hub.kubectl("get events --field-selector involvedObject.name=hello"),
        "revision 1: 2 of 2 clusters ready",
    );
    for process in ["hub", "fra-1-agent", "fra-2-agent"] {
        assert!(!fleet.log(process).contains("forbidden"), "{process} lacks a permission:\n{}", fleet.log(process));
    }
}

#[test]
#[ignore = "needs upstream manifests in ATOLL_CORPUS"]
fn corpus_online_boutique_lands_on_the_european_clusters_and_follows_every_change() {
    let fleet = Fleet::own("");
    fleet.hub().apply(fs::read_to_string(repository("examples/regions/policy.yaml")).unwrap());
    live_a_whole_life(&fleet, &corpus("online-boutique/kubernetes-manifests.yaml"), 35, "adservice");
}

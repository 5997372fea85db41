//! Clusters that go away, are drained, or fill up.

use std::thread;

use serde_json::json;

use crate::harness::{Fleet, PATIENCE_OF_HUB, assert_says, condition, manifests::*, until, until_equal};

const ALL: [&str; 3] = ["fra", "dub", "iad"];

#[test]
fn a_stopped_regions_replicas_become_ready_elsewhere_and_the_total_is_right_on_its_return() {
    let fleet = Fleet::exclusive();
    let (app, hub, planes) = (fleet.app("resilient", &ALL), fleet.hub(), ALL.map(|name| fleet.on(name)));
    let rule = |failback| app.rule(json!({"match": {"all": true}, "failover": {"after": "1s", "failback": failback}}));
    rule("1h");
    app.try_deploy(&web("1"), "--replicas 6 --wait").ok();
    // These two have no failover: one is placed by name, and one everywhere.
    let (named, everywhere) = (fleet.app("by-name", &["dub"]), fleet.app("everywhere", &ALL));
    everywhere.place(json!({"all": true}));
    [&named, &everywhere].iter().for_each(|app| app.deploy(&web("1")));
    let census = || [planes[1].census("by-name"), planes[1].census("everywhere")];
    let before = (census(), planes[1].get("deployments", "resilient/web")["metadata"]["uid"].clone());

    fleet.sandbox("stop dub");
    let survivors = [fleet.on("fra"), fleet.on("iad")];
    until_equal(|| app.counts(&survivors, "/status/availableReplicas"), [3, 3]);
    app.says(&["True Healthy: 2 of 2"]);
    assert_says(&fleet.atoll("explain resilient --cluster dub").ok(), "it cannot be reached, and has been given up");
    until(|| hub.kubectl("get events --field-selector reason=FailedOver"), |events| events.contains("gave up dub"));
    for value in ["2", "3"] {
        for app in [&named, &everywhere] {
            app.try_deploy(&web(value), "").ok();
        }
        until_equal(|| everywhere.value(&planes[0], "settings"), value);
    }

    fleet.sandbox("start dub");
    until_equal(|| app.counts(&planes, "/spec/replicas"), [3, 0, 3]);
    until_equal(|| app.states(), "dub=Standby@1 fra=Ready@1 iad=Ready@1");
    rule("1s");
    until_equal(|| app.counts(&planes, "/status/availableReplicas"), [2, 2, 2]);
    [&named, &everywhere].iter().for_each(|app| app.says(&["True Healthy"]));
    assert_eq!((census(), planes[1].get("deployments", "resilient/web")["metadata"]["uid"].clone()), before);
    assert_eq!([named.value(&planes[1], "settings"), everywhere.value(&planes[1], "settings")], ["3", "3"]);
    assert!(
        !fleet.log("dub-agent").contains("app=default/everywhere revision=2"),
        "it did not go straight to the newest revision"
    );
    [&app, &named, &everywhere].iter().for_each(|app| app.delete());
}

#[test]
fn failover_freezes_when_most_of_the_fleet_is_silent_and_a_flapping_link_causes_one_move() {
    let fleet = Fleet::exclusive();
    let (app, hub) = (fleet.app("flapping", &ALL), fleet.hub());
    let fallback = json!([{"match": {"names": ["iad"]}}, {"match": {"names": ["dub"]}}]);
    app.rule(json!({"match": {"names": ["fra"]}, "fallback": fallback, "failover": {"after": "7s", "failback": "1h"}}));
    app.deploy(&web("a"));
    let reach =
        |name, status| until(|| condition(&hub.get("clusters", name), "Ready"), |ready| ready.starts_with(status));

    fleet.signal("dub-agent", "STOP");
    fleet.signal("fra-agent", "STOP");
    let frozen =
        until(|| condition(&app.object(), "FailoverFrozen"), |frozen| frozen.contains("2 of 3 clusters are silent"));
    let states = app.states();
    fleet.signal("dub-agent", "CONT");
    until_equal(|| app.states(), "fra=Unknown@1 iad=Ready@1");
    let decided = hub.get("deliveries", "default/flapping-0")["metadata"]["generation"].clone();
    for _ in 0..2 {
        fleet.signal("fra-agent", "CONT");
        reach("fra", "True");
        fleet.signal("fra-agent", "STOP");
        reach("fra", "False");
    }
    fleet.signal("fra-agent", "CONT");
    until_equal(|| app.states(), "fra=Standby@1 iad=Ready@1");
    assert!(frozen.starts_with("True") && states == "fra=Unknown@1", "{frozen}; {states}");
    assert_eq!(hub.get("deliveries", "default/flapping-0")["metadata"]["generation"], decided);
    app.delete();
}

#[test]
fn a_drain_leaves_the_original_until_a_replacement_is_healthy() {
    let fleet = Fleet::own("--cluster old=r/a --cluster new=r/b");
    let (app, addon, old, new) =
        (fleet.app("moved", &["old"]), fleet.app("addon", &["old"]), fleet.on("old"), fleet.on("new"));
    addon.rule(json!({"match": {"names": ["old"]}, "tolerations": [{"operator": "Exists"}]}));
    app.rule(json!({"match": {"all": true}, "clusters": 1}));
    fleet.atoll("cordon new").ok();
    assert_says(&fleet.atoll("clusters").ok(), "Ready,Cordoned");
    [&app, &addon].iter().for_each(|app| app.deploy(&web("a")));
    let before = old.census("moved");

    assert_eq!(fleet.atoll("drain old --timeout 1s").code, Some(1));
    app.says(&["False NoEligibleCluster: no cluster is eligible: 2 tainted"]);
    new.apply(namespace("moved"));
    new.limit_pods("moved", 0);
    fleet.atoll("uncordon new").ok();
    app.says(&["False Progressing", "new: Deployment moved/web", "quota"]);
    fleet.atoll("drain old --timeout 1s").fails(1, "default/moved: 0 of 1 cluster ready; new: Deployment moved/web");
    assert_eq!((app.states(), old.census("moved")), ("new=Progressing@1 old=Leaving@1".to_owned(), before));

    new.lift_pod_limit("moved");
    let drained = fleet.atoll("drain old").ok();
    assert_says(&drained, "default/addon stays, as its policy tolerates atoll.dev/drained:NoExecute\nold is drained");
    assert!(old.get("deployments", "moved/web").is_null());
    fleet.atoll("uncordon old").ok();
    assert_eq!(fleet.atoll("explain moved --cluster old -o json").json()["clusters"][0]["rule"], "clusters");

    // Each cluster has 32 CPUs. Applications made at the same moment must not be offered the same ones.
    let hungry = deployment("web", "web:1")
        .replace(r#""name":"main""#, r#""name":"main","resources":{"requests":{"cpu":"10"}}"#);
    let rivals = ["rival-1", "rival-2", "rival-3"].map(|name| fleet.app(name, &["old"]));
    rivals.iter().for_each(|rival| rival.rule(json!({"match": {"all": true}, "divide": {"by": "Packing"}})));
    fleet.sandbox("stop hub");
    rivals.iter().for_each(|rival| drop(rival.try_deploy(&hungry, "--replicas 3").ok()));
    fleet.sandbox("start hub");
    let planes = [old, new];
    let totals = || {
        rivals
            .iter()
            .map(|rival| rival.counts(&planes, "/spec/replicas"))
            .fold([0, 0], |all, one| [all[0] + one[0], all[1] + one[1]])
    };
    until_equal(totals, [3, 3]);
    thread::sleep(PATIENCE_OF_HUB / 2);
    assert_eq!(totals(), [3, 3]);

    // A declared ceiling counts instead of what the nodes offer now.
    fleet.hub().patch("atollcluster/new", json!({"spec": {"capacity": {"cpu": 64}}}));
    until_equal(totals, [3, 6]);
}

#[test]
fn replicas_that_no_node_takes_move_and_stay_moved_while_a_crashing_image_moves_nothing() {
    let fleet = Fleet::shared();
    let (app, crashing) = (fleet.app("stranded", &ALL), fleet.app("crashing", &ALL));
    let (hub, planes) = (fleet.hub(), [fleet.on("fra"), fleet.on("dub")]);
    let policy = json!({"match": {"names": ["fra", "dub"]}, "failover": {"after": "1s", "failback": "1s"}});
    [&app, &crashing].iter().for_each(|app| app.rule(policy.clone()));
    crashing.try_deploy(&deployment("web", "web:broken"), "--replicas 4").ok();
    let picky = edited(&deployment("web", "web:1"), |web| {
        web["spec"]["template"]["spec"]["nodeSelector"] = json!({"topology.kubernetes.io/region": "eu-west"});
    });
    app.try_deploy(&picky, "--replicas 4").ok();
    until_equal(|| app.states(), "dub=Ready@1");
    app.says(&["True Healthy: 1 of 1"]);
    assert_eq!(app.counts(&planes, "/status/availableReplicas"), [0, 4]);
    assert_says(&condition(&app.object(), "Scheduled"), "what could not be scheduled on fra has moved");
    assert_says(&fleet.atoll("explain stranded --cluster fra").ok(), "pods stayed unschedulable there");

    crashing.says(&["crash-looping"]);
    let decided = |name: &str| hub.get("deliveries", &format!("default/{name}-0"))["spec"]["clusters"].clone();
    let before = ["stranded", "crashing"].map(decided);
    thread::sleep(PATIENCE_OF_HUB / 2);
    assert_eq!((["stranded", "crashing"].map(decided), crashing.counts(&planes, "/spec/replicas")), (before, [2, 2]));

    assert_says(&fleet.atoll("retry stranded").ok(), "stranded is tried again on fra");
    until(
        || {
            planes[0]
                .list("events", "stranded")
                .iter()
                .filter(|event| event["reason"] == "ScalingReplicaSet" && event["message"].to_string().contains("up"))
                .count()
        },
        |made| *made == 2,
    );
    until_equal(|| app.states(), "dub=Ready@1");

    // The next revision may fit, and so the cluster is tried again.
    app.try_deploy(&deployment("web", "web:2"), "").ok();
    until_equal(|| app.counts(&planes, "/status/availableReplicas"), [2, 2]);
    [&app, &crashing].iter().for_each(|app| app.delete());
}

//! Three real clusters: how long a change takes beside the floor, what it writes, and the programs' memory.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{
    harness::{Fleet, Lookout, Plane, THREE_REGIONS, corpus, manifests::namespace, until, workloads},
    programs::{self, resident},
    table::{Table, Unit, median, timed},
};

const CLUSTERS: [&str; 3] = ["fra", "dub", "iad"];
const EDITS: usize = 60;
/// More than the revisions that are kept, so that each edit that is measured has an old one to collect.
const WARM_UP: usize = 12;
const DELIVERIES: usize = 6;
const BOUTIQUE_OBJECTS: usize = 35;
/// Shortened so that the counts include the collection of content.
const COLLECT_AFTER: (&str, &str) = ("ATOLL_COLLECT_AFTER", "2s");
const QUIET: Duration = Duration::from_secs(4);

pub(crate) fn measure(table: &mut Table) {
    let fleet = programs::fleet(THREE_REGIONS, &[COLLECT_AFTER]);
    let planes = CLUSTERS.map(|name| fleet.on(name));
    fleet.hub().writes_when_quiet(QUIET);
    memory(table, &fleet, "idle", 25.0);
    edits(table, &fleet, &planes);
    let boutique = corpus("online-boutique/kubernetes-manifests.yaml");
    fleet.app("everywhere", &CLUSTERS);
    first_deliveries(table, &fleet, &planes, &boutique);
    ten_boutiques(table, &fleet, &planes, &boutique);
}

fn memory(table: &mut Table, fleet: &Fleet, when: &str, agents_target: f64) {
    let agent = CLUSTERS.iter().map(|name| resident(fleet, &format!("{name}-agent"))).fold(0.0, f64::max);
    table.add(&format!("Agent's memory, {when}"), agent, Unit::Mebibytes, Some(agents_target), "the largest of three");
    table.add(&format!("Hub's memory, {when}"), resident(fleet, "hub"), Unit::Mebibytes, Some(64.0), "");
}

fn on_each<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    thread::scope(|scope| items.iter().for_each(|item| drop(scope.spawn(|| work(item)))));
}

/// Atoll's edits and the floor's take turns, so that both meet the same machine.
fn edits(table: &mut Table, fleet: &Fleet, planes: &[Plane; 3]) {
    let (hub, applications) = (fleet.hub(), fleet.watch_applications());
    fleet.applications("edited", 1, json!({"match": {"all": true}}), |_| json!([workloads::settings("settings", "")]));
    planes.iter().for_each(|plane| plane.create_all("configmaps", "default", [workloads::settings("floor", "")]));
    let lookouts =
        planes.each_ref().map(|plane| plane.lookout(&["configmaps"], |map| map["data"]["value"].to_string()));
    let all_see =
        |key: &str, value: &str| lookouts.iter().for_each(|lookout| lookout.sees(key, &json!(value).to_string()));
    let round = |index: usize| {
        let (value, mut generation) = (index.to_string(), 0);
        let settings = workloads::settings("settings", &value);
        let patch = json!({"data": settings["data"]});
        let floor = timed(|| {
            Plane::merge_on_all(planes, "configmaps", "default/floor", &patch);
            all_see("configmaps/default/floor", &value);
        });
        thread::sleep(Duration::from_millis(100));
        let atoll = timed(|| {
            generation = workloads::edit_on(&hub, "edited-0", json!([settings]));
            all_see("configmaps/edited-0/settings", &value);
        });
        applications.sees("applications/default/edited-0", &format!("{generation} True 0"));
        thread::sleep(Duration::from_millis(100));
        (atoll, floor)
    };
    (0..WARM_UP).for_each(|index| _ = round(index));
    let before = hub.writes_when_quiet(QUIET);
    let (atoll, floor): (Vec<_>, Vec<_>) = (WARM_UP..WARM_UP + EDITS).map(round).unzip();
    compare(table, "An edited ConfigMap seen on three clusters", atoll, floor, 4.0);
    let writes = hub.writes_when_quiet(QUIET).since(&before);
    let each = writes.total() as f64 / EDITS as f64;
    table.add("Hub writes for that edit", each, Unit::Count, Some(10.0), format!("for {EDITS}: {writes}"));
    hub.kubectl("delete atollapp edited-0");
}

fn compare(table: &mut Table, measure: &str, atoll: Vec<Duration>, floor: Vec<Duration>, target: f64) {
    let (runs, atoll, floor) = (atoll.len(), median(atoll) * 1000.0, median(floor) * 1000.0);
    let note = format!("{atoll:.1} ms, and the floor {floor:.1} ms; medians of {runs}");
    table.add(&format!("{measure}, over the floor"), atoll / floor, Unit::Ratio, Some(target), note);
}

/// The clusters' controllers and nodes are paused meanwhile. Starting pods on the same two cores would slow the floor,
/// which takes longer, more than it slows Atoll.
fn first_deliveries(table: &mut Table, fleet: &Fleet, planes: &[Plane; 3], file: &str) {
    let signal_all = |signal| {
        for name in CLUSTERS {
            ["controller-manager", "nodes"].iter().for_each(|part| fleet.signal(&format!("{name}-{part}"), signal));
        }
    };
    signal_all("STOP");
    planes.iter().for_each(|plane| plane.apply(namespace("floor") + &namespace("boutique")));
    let kinds = ["deployments", "services", "serviceaccounts"];
    let lookouts: [Lookout; 3] = planes.each_ref().map(|plane| plane.lookout(&kinds, |_| String::new()));
    let all_have = |namespace: &str, count| {
        let is_there = |key: &&String| key.split('/').nth(1) == Some(namespace);
        lookouts.iter().for_each(|lookout| lookout.until(|seen| seen.keys().filter(is_there).count() == count));
    };
    let kubectl = |verb: &str| on_each(planes, |plane| drop(plane.kubectl(&format!("{verb} -n floor -f {file}"))));
    let round = |_| {
        let floor = timed(|| {
            kubectl("apply --server-side");
            all_have("floor", BOUTIQUE_OBJECTS);
        });
        kubectl("delete --wait=false");
        all_have("floor", 0);
        // By then the hub has collected the content of the round before, and has to store it again.
        until(|| fleet.hub().kubectl("get secrets -A -l atoll.dev/bundle -o name"), String::is_empty);
        let atoll = timed(|| {
            fleet
                .atoll(&format!(
                    "deploy boutique -f {file} --max-unavailable 100% --policy everywhere --target-namespace boutique"
                ))
                .ok();
            all_have("boutique", BOUTIQUE_OBJECTS);
        });
        fleet.hub().kubectl("delete atollapp boutique");
        all_have("boutique", 0);
        (atoll, floor)
    };
    // The first fills kubectl's cache of the clusters' kinds.
    let (atoll, floor): (Vec<_>, Vec<_>) = (0..=DELIVERIES).map(round).collect::<Vec<_>>().into_iter().skip(1).unzip();
    signal_all("CONT");
    compare(table, "First delivery of Online Boutique to three clusters", atoll, floor, 1.5);
}

fn ten_boutiques(table: &mut Table, fleet: &Fleet, planes: &[Plane; 3], file: &str) {
    let deploy = |index| {
        fleet
            .atoll(&format!("deploy shop-{index} -f {file} --max-unavailable 100% --policy everywhere --target-namespace shop-{index} --wait"))
            .ok()
    };
    let before = fleet.hub().writes_when_quiet(QUIET);
    deploy(0);
    let writes = fleet.hub().writes_when_quiet(QUIET).since(&before);
    table.add(
        "Hub writes for that delivery, until its pods are ready",
        writes.total() as f64,
        Unit::Count,
        Some(25.0),
        writes,
    );
    (1..10).for_each(|index| drop(deploy(index)));

    let before = planes.each_ref().map(Plane::writes);
    programs::rest(table, fleet, "Ten Boutiques");
    let applies: u64 = planes.iter().zip(&before).map(|(plane, before)| plane.writes().since(before).of("APPLY")).sum();
    table.add("Ten Boutiques: applies on the clusters meanwhile", applies as f64, Unit::Count, Some(0.0), "");
    memory(table, fleet, "with ten Boutiques", 40.0);
}

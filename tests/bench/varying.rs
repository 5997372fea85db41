//! What it costs for every cluster to have a value of its own.

use std::{fs, time::Duration};

use atoll_api::Delivery;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    harness::{HUB_ONLY, Plane, Profile, corpus, manifests::objects},
    programs::{self, peak},
    table::{Table, Unit, median, timed},
};

const ROUNDS: usize = 7;

pub(crate) fn measure(table: &mut Table) {
    let fleet = programs::fleet(HUB_ONLY, &[]);
    let (hub, agents) =
        (fleet.hub(), fleet.crowd("cluster", 1000, &Profile { cpu_millis: 1 << 30, ..Profile::default() }));
    let boutique = objects(&fs::read_to_string(corpus("online-boutique/kubernetes-manifests.yaml")).unwrap());
    let variable = json!({"op": "add", "path": "/spec/template/spec/containers/0/env/0", "value": {"name": "SITE", "value": "${cluster.name}"}});
    let rule =
        json!({"match": {"all": true}, "target": {"kind": "Deployment", "name": "frontend"}, "jsonPatch": [variable]});
    let lookout = fleet.watch_applications();
    // Gives the time, and how many more objects and bytes the hub then has.
    let deliver = |name: &str, overrides: &[&Value]| {
        // So that no round finds its content stored already.
        let mut manifests = boutique.clone();
        manifests[0]["metadata"]["labels"]["round"] = name.into();
        let spec = json!({"sources": [{"manifests": manifests}], "overrides": overrides, "placement": {"match": {"all": true}}, "rollout": {"maxUnavailable": "100%"}});
        let app = json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "Application", "metadata": {"name": name}, "spec": spec});
        let before = stored(&hub);
        let time = timed(|| {
            hub.create_all("applications", "default", [app]);
            lookout.sees(&format!("applications/default/{name}"), "1 True 0");
        });
        hub.writes_when_quiet(Duration::from_secs(1));
        let after = stored(&hub);
        (time, [after[0] - before[0], after[1] - before[1]])
    };
    let rounds =
        (0..ROUNDS).map(|round| (deliver(&format!("same-{round}"), &[]), deliver(&format!("vary-{round}"), &[&rule])));
    let (same, varied): (Vec<_>, Vec<_>) = rounds.unzip();
    for (index, agent) in agents.iter().enumerate() {
        let own = json!({"name": "SITE", "value": format!("cluster-{index}")}).to_string();
        assert!(json!(agent.objects("vary-0")).to_string().contains(&own), "cluster-{index} lacks its value");
    }

    let what = "Online Boutique on 1,000 clusters, with a value for each";
    let [without, with] = [&same, &varied].map(|rounds| median(rounds.iter().map(|(time, _)| *time).collect()));
    let note = format!("median of {ROUNDS}, in turns: {with:.2} s against {without:.2}");
    table.add(&format!("{what}: time, against none"), with / without, Unit::Ratio, Some(3.0), note);
    let ([objects_without, bytes_without], [objects, bytes]) = (same[0].1, varied[0].1);
    table.add(
        &format!("{what}: more objects stored"),
        objects - objects_without,
        Unit::Count,
        Some(0.0),
        format!("{objects} in all"),
    );
    let note = format!("{bytes} bytes against {bytes_without}; the difference is the override's own text");
    table.add(&format!("{what}: bytes stored, against none"), bytes / bytes_without, Unit::Ratio, Some(1.01), note);
    table.add(&format!("{what}: hub's peak memory"), peak(&fleet, "hub"), Unit::Mebibytes, None, "");
}

/// How many objects the hub has written, and their size as JSON.
fn stored(hub: &Plane) -> [f64; 2] {
    let deliveries = hub.list("deliveries", "").into_iter().map(as_if_in_one_second);
    let all: Vec<_> =
        ["secrets", "revisions"].iter().flat_map(|plural| hub.list(plural, "")).chain(deliveries).collect();
    [all.len() as f64, json!(all).to_string().len() as f64]
}

/// Clusters that became ready in different seconds do not share an entry, and where a second ends is chance.
fn as_if_in_one_second(delivery: Value) -> Value {
    let mut delivery: Delivery = serde_json::from_value(delivery).unwrap();
    for progress in delivery.status.iter_mut().flat_map(|status| &mut status.clusters) {
        progress.since.0 = Timestamp::UNIX_EPOCH;
    }
    json!(delivery)
}

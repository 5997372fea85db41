//! Many simulated clusters, against the real hub.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};

use crate::harness::{
    Fleet, HUB_ONLY, Profile, SETTINGS, SimulatedAgent, assert_says, condition,
    manifests::*,
    run, until, until_equal,
    workloads::{Eggs, small_service},
};

const CLUSTERS: usize = 2000;
const QUIET: Duration = Duration::from_secs(3);

/// Joining takes most of the time, so one crowd goes through all of it.
#[test]
fn two_thousand_failing_clusters_keep_statuses_small_and_come_back_from_a_restart_for_nothing() {
    // Unoptimised, the usual heartbeats of so many would take a core.
    let fleet =
        Fleet::tuned(HUB_ONLY, &[("ATOLL_HEARTBEAT", "1m"), ("ATOLL_SILENT_AFTER", "5m"), ("ATOLL_GRACE", "5m")]);
    let (hub, app) = (fleet.hub(), fleet.app("monitoring", &["none"]));
    app.place(json!({"all": true}));
    let (before, series) = (hub.writes(), series_of(&fleet));
    // The API server stores each of these as six bytes.
    let fault = Some(format!("the webhook said {}", "<".repeat(2000)));
    let threads = tokio::runtime::Runtime::new().unwrap();
    let (runtime, max_reconnect_delay) = (threads.handle().clone(), Duration::from_secs(8));
    let agents = fleet.crowd("edge", CLUSTERS, &Profile { fault, runtime, max_reconnect_delay, ..Profile::default() });
    let joining = hub.writes_when_quiet(QUIET).since(&before);
    assert_eq!(joining.of(" clusters"), 2 * CLUSTERS as u64, "{joining}");
    assert!(
        ["secrets", "events", "jointokens", "policies"].iter().all(|kind| joining.of(kind) < CLUSTERS as u64),
        "{joining}"
    );
    assert_eq!(hub.get("jointokens", "edge")["status"]["uses"], CLUSTERS);

    let objects = |value| (0..150).map(|index| config_map(&format!("rule-{index}"), value)).collect::<String>();
    let before = hub.writes();
    app.try_deploy(&objects("1"), "").ok();
    let status = until(|| app.object()["status"].clone(), |status| status["clusters"]["failed"] == CLUSTERS);
    assert_eq!(status["problems"].as_array().unwrap().len(), 10);
    assert!(status.to_string().len() < 10_000, "{status}");
    let slices = hub.list("deliveries", "default");
    let sizes: Vec<_> = slices.iter().map(|slice| slice.to_string().replace('<', r"\u003c").len()).collect();
    assert!(sizes.len() == 4 && sizes.iter().all(|size| *size < 500_000), "{sizes:?}");
    let rows = fleet.atoll("status monitoring -o json").json()["clusters"].clone();
    let tells_why =
        |row: &&Value| row["state"] == "Failed" && row["message"].as_str().unwrap().contains("the webhook said");
    assert_eq!(rows.as_array().unwrap().iter().filter(tells_why).count(), CLUSTERS);
    let rested = hub.writes_when_quiet(QUIET);
    let placing = rested.since(&before);
    assert!(placing.of("POST deliveries") == 4 && placing.total() < 100, "{placing}");
    let new_series: Vec<_> = series_of(&fleet).difference(&series).cloned().collect();
    assert!(
        new_series.len() < 20 && !new_series.concat().contains("edge") && !new_series.concat().contains("monitoring"),
        "{new_series:?}"
    );

    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    fleet.await_reconciled(CLUSTERS);
    assert_eq!(hub.writes_when_quiet(QUIET).since(&rested).to_string(), "");
    fleet.has_sent_nothing();
    app.try_deploy(&config_map("rule", "2"), "").ok();
    until_equal(|| agents.iter().filter(|agent| agent.revisions("monitoring") == [1, 2]).count(), CLUSTERS);
    assert_eq!(fleet.metric("hub", "atoll_gateway_sent_total{what=\"bundle\"}"), CLUSTERS as f64);

    app.edit(json!({"drainFor": "1s"}));
    until_equal(
        || condition(&app.object(), "OutputsRead"),
        "False TooManyEndpoints: status.endpoints has room for only 500 of 2000 clusters",
    );
}

fn series_of(fleet: &Fleet) -> BTreeSet<String> {
    let page = fleet.probe("hub", "metrics").1;
    page.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
}

#[test]
fn a_storm_of_silence_moves_nothing_and_one_lost_cluster_moves_all_within_capacity() {
    let fleet = Fleet::tuned(HUB_ONLY, &SETTINGS);
    most_fall_silent_and_the_hub_restarts(&fleet);

    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    let eggs = Eggs::in_one_basket(&fleet, 100, 5);
    eggs.home.stop();
    fleet.watch_applications().until(|seen| seen.values().filter(|app| *app == "1 True 1").count() == 100);
    let log = fleet.log("hub");
    eprintln!("{}", log.lines().filter(|line| line.contains("disconnected")).collect::<Vec<_>>().join("\n"));
    eggs.assert_each_moved_once_and_within_capacity();
}

fn most_fall_silent_and_the_hub_restarts(fleet: &Fleet) {
    let (hub, mut agents) = (fleet.hub(), fleet.crowd("site", 10, &Profile::default()));
    // The first six have it, and the others could take it over.
    let first: Vec<_> = (0..6).map(|index| format!("site-{index}")).collect();
    let fallback = json!([{"match": {"labels": {"matchLabels": {"crowd": "site"}}}}]);
    // Long enough for the hub to have marked all six as silent before the first is due.
    let policy = json!({"match": {"names": first}, "fallback": fallback, "clusters": 6, "failover": {"after": "7s"}});
    fleet.applications("shop", 1, policy, |name| small_service(name, name, 1));
    let frozen = || condition(&hub.get("applications", "default/shop-0"), "FailoverFrozen");
    let before = hub.writes_when_quiet(QUIET);

    agents[..6].iter().for_each(SimulatedAgent::stop);
    until(frozen, |frozen| frozen.starts_with("True Braked: 6 of 10 clusters are silent"));
    let warnings = until(
        || hub.kubectl("get events --field-selector type=Warning,reason=FailoverFrozen"),
        |events| !events.is_empty(),
    );
    assert_says(&warnings, "application/shop-0");
    until_equal(|| fleet.metric("hub", r#"atoll_hub_applications{state="failover_frozen"}"#), 1.0);

    // To a hub that starts now, the six have been silent for long enough; and once two are back, the brake is off.
    fleet.sandbox("stop hub");
    run(fleet.local("sandbox start hub").env("ATOLL_GRACE", "10m"), "").ok();
    agents[..2].iter_mut().for_each(SimulatedAgent::resume);
    until(frozen, |frozen| frozen.starts_with("True Braked: the hub has only just started"));
    agents[2..6].iter_mut().for_each(SimulatedAgent::resume);
    until(frozen, |frozen| frozen.starts_with("False"));

    let writes = hub.writes_when_quiet(QUIET).since(&before);
    assert_eq!((writes.of(" clusters"), writes.of("deliveries")), (12, 0), "{writes}");
    assert_eq!(agents.iter().map(|agent| agent.assigned().len()).collect::<Vec<_>>(), [1, 1, 1, 1, 1, 1, 0, 0, 0, 0]);
    hub.kubectl("delete atollapp shop-0");
}

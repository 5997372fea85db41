//! Simulated agents, each with its own certificate and connection, against the real hub and a real API server.

use std::{fs, time::Duration};

use serde_json::json;

use crate::{
    harness::{
        Fleet, HUB_ONLY, Profile, SimulatedAgent,
        workloads::{edit_on, small_service},
    },
    programs::{self, Effort, peak},
    table::{Table, Unit, median, timed},
};

const CHANGES: usize = 15;
const RESTARTS: usize = 5;

pub(crate) fn many_applications(table: &mut Table) {
    let what = "1,000 applications, each on 100 of 1,000 clusters";
    let fleet = programs::fleet(HUB_ONLY, &[]);
    let agents = fleet.crowd("cluster", 1000, &as_shipped());
    let policy = json!({"match": {"all": true}, "clusters": 100});
    set_up(table, &fleet, &format!("{what}: all made and ready"), || {
        fleet.applications("app", 1000, policy, |name| small_service(name, name, 1))
    });
    assert_eq!(agents.iter().map(|agent| agent.load().0).sum::<usize>(), 100_000);
    let (_, memory) = rest_and_restart(table, &fleet, &agents, what, Some(30.0));
    table.add(&format!("{what}: hub's peak memory"), memory, Unit::Mebibytes, Some(512.0), "");
    let size = fs::metadata(fleet.path("state/etcd/member/snap/db")).unwrap().len() as f64 / 1e6;
    table.add(&format!("{what}: etcd's size"), size, Unit::Megabytes, Some(160.0), "its file, never defragmented");
}

pub(crate) fn many_clusters(table: &mut Table) {
    let small = on_all(table, 1000, "1,000 clusters, 20 applications on all");
    let large = on_all(table, 10_000, "10,000 clusters, 20 applications on all");
    for (measure, (large, small)) in ["one change", "a restart", "the hub's memory"].iter().zip(large.iter().zip(small))
    {
        table.add(&format!("From 1,000 to 10,000 clusters: {measure}"), large / small, Unit::Ratio, Some(10.0), "");
    }
}

/// Adds the row for setting a fleet up, which has no target.
fn set_up(table: &mut Table, fleet: &Fleet, measure: &str, work: impl FnOnce()) {
    let effort = Effort::so_far(fleet);
    table.add(measure, timed(work).as_secs_f64(), Unit::Seconds, None, effort.spent(fleet, 1.0));
}

pub(crate) fn as_shipped() -> Profile {
    Profile { max_reconnect_delay: Duration::from_secs(30), ..Profile::default() }
}

/// Gives the times of a change and of a restart, and the hub's memory.
fn on_all(table: &mut Table, count: usize, what: &str) -> [f64; 3] {
    let fleet = programs::fleet(HUB_ONLY, &[]);
    let (hub, mut agents, policy) = (fleet.hub(), Vec::new(), json!({"match": {"all": true}}));
    set_up(table, &fleet, &format!("{what}: all join at once"), || {
        agents = fleet.crowd("cluster", count, &as_shipped())
    });
    set_up(table, &fleet, &format!("{what}: all made and ready"), || {
        fleet.applications("app", 20, policy, |name| small_service(name, name, 1))
    });

    let (lookout, before) = (fleet.watch_applications(), hub.writes_when_quiet(Duration::from_secs(3)));
    let effort = Effort::so_far(&fleet);
    let change = |index| {
        let name = format!("app-{index}");
        let time = timed(|| {
            let generation = edit_on(&hub, &name, small_service(&name, &format!("{name} changed"), 1));
            lookout.sees(&format!("applications/default/{name}"), &format!("{generation} True 0"));
        });
        assert!(agents.iter().all(|agent| agent.revisions(&name) == [1, 2]), "it was ready before all had it");
        time
    };
    let times: Vec<_> = (0..CHANGES).map(change).collect();
    let note = format!(
        "median of {CHANGES}, the slowest {:.1?}; {}",
        times.iter().max().unwrap(),
        effort.spent(&fleet, CHANGES as f64)
    );
    let change = median(times);
    table.add(&format!("{what}: one change acknowledged by all"), change, Unit::Seconds, Some(10.0), note);
    let writes = hub.writes_when_quiet(Duration::from_secs(3)).since(&before);
    let each = writes.total() as f64 / CHANGES as f64;
    table.add(&format!("{what}: hub writes for it"), each, Unit::Count, None, format!("for {CHANGES}: {writes}"));

    let (restart, memory) = rest_and_restart(table, &fleet, &agents, what, None);
    table.add(&format!("{what}: hub's peak memory"), memory, Unit::Mebibytes, Some(1536.0), "");
    [change, restart, memory]
}

/// Gives the time of a restart, and the most memory that any hub has had.
fn rest_and_restart(
    table: &mut Table,
    fleet: &Fleet,
    agents: &[SimulatedAgent],
    what: &str,
    target: Option<f64>,
) -> (f64, f64) {
    let (before, effort) = programs::rest(table, fleet, what);
    table.add(
        &format!("{what}: hub's CPU at rest"),
        effort.0[0],
        Unit::Cores,
        None,
        format!("for each second, {effort}"),
    );
    let (mut memory, mut sent) = (peak(fleet, "hub"), 0.0);
    let restart = |round| {
        let mut effort = Effort::so_far(fleet);
        effort.0[0] = 0.0;
        let time = timed(|| {
            fleet.sandbox("stop hub");
            fleet.sandbox("start hub");
            fleet.await_reconciled(agents.len());
        });
        let spent = effort.spent(fleet, 1.0);
        // The last is longer than the grace, after which a hub would write of any cluster that it missed.
        fleet.hub().writes_when_quiet(Duration::from_secs(if round == RESTARTS { 45 } else { 3 }));
        (memory, sent) = (memory.max(peak(fleet, "hub")), sent + fleet.metric("hub", "atoll_gateway_sent_total"));
        (time, spent)
    };
    let mut restarts: Vec<_> = (1..=RESTARTS).map(restart).collect();
    restarts.sort_by_key(|(time, _)| *time);
    let (time, spent) = &restarts[RESTARTS / 2];
    let note = format!("median of {RESTARTS}; {spent}");
    table.add(&format!("{what}: restart until reconciled"), time.as_secs_f64(), Unit::Seconds, target, note);
    let writes = fleet.hub().writes_when_quiet(Duration::from_secs(1)).since(&before);
    table.add(&format!("{what}: objects written for it"), writes.total() as f64, Unit::Count, Some(0.0), writes);
    table.add(&format!("{what}: orders and bundles sent for it"), sent, Unit::Count, Some(0.0), "");
    (time.as_secs_f64(), memory)
}

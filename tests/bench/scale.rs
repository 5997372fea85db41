//! Simulated agents, each with its own certificate and connection, against the real hub and a real API server.

use std::{
    fs,
    sync::{Arc, Barrier, RwLock},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    harness::{
        Fleet, HUB_ONLY, Lookout, Profile, SimulatedAgent, Writes,
        workloads::{edit_on, small_service},
    },
    programs::{self, Effort, peak},
    table::{Table, Unit, timed},
};

const TURNS: usize = 5;
const CHANGES_A_TURN: usize = 3;
const CHANGES: usize = TURNS * CHANGES_A_TURN;
const QUIET: Duration = Duration::from_secs(3);

pub(crate) fn many_applications(table: &mut Table) {
    let (what, policy) = ("1,000 applications, each on 100 of 1,000 clusters", json!({"clusters": 100}));
    let mut crowd = Crowd::gather(table, what, 1000, 1000, policy);
    assert_eq!(crowd.agents.iter().map(|agent| agent.load().0).sum::<usize>(), 100_000);
    for _ in 0..TURNS {
        crowd.restart();
        crowd.fleet.hub().writes_when_quiet(QUIET);
    }
    crowd.tell_of_restarts(table, Some(30.0), 512.0);
    let size = fs::metadata(crowd.fleet.path("state/etcd/member/snap/db")).unwrap().len() as f64 / 1e6;
    table.add(&format!("{what}: etcd's size"), size, Unit::Megabytes, Some(160.0), "its file, never defragmented");
}

/// The two fleets take turns, since a machine's speed can change by half within minutes.
pub(crate) fn many_clusters(table: &mut Table) {
    let mut small = Crowd::gather(table, "1,000 clusters, 20 applications on all", 1000, 20, json!({}));
    let mut large = Crowd::gather(table, "10,000 clusters, 20 applications on all", 10_000, 20, json!({}));
    for _ in 0..TURNS {
        (0..CHANGES_A_TURN).for_each(|_| large.change());
        thread::sleep(Duration::from_secs(1));
        large.paused_for(|| (0..CHANGES_A_TURN).for_each(|_| small.change()));
    }
    let changes = [&mut small, &mut large].map(|crowd| crowd.tell_of_changes(table));
    for _ in 0..TURNS {
        large.restart();
        large.fleet.hub().writes_when_quiet(QUIET);
        large.paused_for(|| small.restart());
        small.fleet.hub().writes_when_quiet(QUIET);
    }
    let restarts = [&mut small, &mut large].map(|crowd| crowd.tell_of_restarts(table, None, 1536.0));
    for (measure, [small, large]) in
        [("one change", changes), ("a restart", restarts), ("the hub's memory", [small.memory, large.memory])]
    {
        table.add(&format!("From 1,000 to 10,000 clusters: {measure}"), large / small, Unit::Ratio, Some(10.0), "");
    }
}

pub(crate) fn as_shipped() -> Profile {
    Profile { max_reconnect_delay: Duration::from_secs(30), ..Profile::default() }
}

/// A hub with simulated clusters, and what has been measured of it so far.
struct Crowd {
    what: &'static str,
    agents: Vec<SimulatedAgent>,
    /// The agents run on these alone.
    threads: Runtime,
    lookout: Lookout,
    fleet: Fleet,
    /// Those that have been accounted for.
    writes: Writes,
    changes: Vec<(Duration, Effort)>,
    restarts: Vec<(Duration, Effort)>,
    /// The most that any of its hubs has had.
    memory: f64,
    /// The orders and bundles that restarted hubs have sent.
    sent: f64,
}

impl Crowd {
    /// Sets it up, and measures it at rest.
    fn gather(table: &mut Table, what: &'static str, clusters: usize, applications: usize, mut policy: Value) -> Self {
        let (fleet, threads, mut agents) = (programs::fleet(HUB_ONLY, &[]), Runtime::new().unwrap(), Vec::new());
        let profile = Profile { runtime: threads.handle().clone(), ..as_shipped() };
        policy["match"] = json!({"all": true});
        let joining = measured(&fleet, || agents = fleet.crowd("cluster", clusters, &profile));
        table.add(&format!("{what}: all join at once"), joining.0.as_secs_f64(), Unit::Seconds, None, joining.1);
        let making =
            measured(&fleet, || fleet.applications("app", applications, policy, |name| small_service(name, name, 1)));
        table.add(&format!("{what}: all made and ready"), making.0.as_secs_f64(), Unit::Seconds, None, making.1);

        let (writes, effort) = programs::rest(table, &fleet, what);
        let note = format!("for each second, {effort}");
        table.add(&format!("{what}: hub's CPU at rest"), effort.0[0], Unit::Cores, None, note);
        let (lookout, changes, restarts) = (fleet.watch_applications(), Vec::new(), Vec::new());
        Self { what, agents, threads, lookout, fleet, writes, changes, restarts, memory: 0.0, sent: 0.0 }
    }

    /// Keeps it off the cores, where its heartbeats and its garbage collection would slow the work down.
    fn paused_for(&self, work: impl FnOnce()) {
        let workers = self.threads.metrics().num_workers();
        let (gate, arrived) = (Arc::new(RwLock::new(())), Arc::new(Barrier::new(workers + 1)));
        let _shut = gate.write().unwrap();
        for _ in 0..workers {
            let (gate, arrived) = (gate.clone(), arrived.clone());
            self.threads.spawn(async move {
                arrived.wait();
                drop(gate.read());
            });
        }
        arrived.wait();
        let signal = |signal| ["hub", "hub-apiserver", "etcd"].map(|process| self.fleet.signal(process, signal));
        signal("STOP");
        work();
        signal("CONT");
    }

    fn change(&mut self) {
        let (hub, name) = (self.fleet.hub(), format!("app-{}", self.changes.len()));
        let change = measured(&self.fleet, || {
            let generation = edit_on(&hub, &name, small_service(&name, &format!("{name} changed"), 1));
            self.lookout.sees(&format!("applications/default/{name}"), &format!("{generation} True 0"));
        });
        self.changes.push(change);
        assert!(self.agents.iter().all(|agent| agent.revisions(&name) == [1, 2]), "it was ready before all had it");
    }

    /// Gives the time of a change.
    fn tell_of_changes(&mut self, table: &mut Table) -> f64 {
        let (what, (time, effort)) = (self.what, middle(&mut self.changes));
        let note = format!("median of {CHANGES}, the slowest {:.1?}; {effort}", self.changes[CHANGES - 1].0);
        table.add(&format!("{what}: one change acknowledged by all"), time, Unit::Seconds, Some(10.0), note);
        let writes = self.further_writes(QUIET);
        let each = writes.total() as f64 / CHANGES as f64;
        table.add(&format!("{what}: hub writes for it"), each, Unit::Count, None, format!("for {CHANGES}: {writes}"));
        time
    }

    fn restart(&mut self) {
        self.note_what_the_hub_did();
        let mut effort = Effort::so_far(&self.fleet);
        effort.0[0] = 0.0;
        let time = timed(|| {
            self.fleet.sandbox("stop hub");
            self.fleet.sandbox("start hub");
            self.fleet.await_reconciled(self.agents.len());
        });
        self.restarts.push((time, effort.spent(&self.fleet, 1.0)));
    }

    /// Gives the time of a restart.
    fn tell_of_restarts(&mut self, table: &mut Table, most_seconds: Option<f64>, most_memory: f64) -> f64 {
        let (what, (time, effort)) = (self.what, middle(&mut self.restarts));
        let note = format!("median of {TURNS}; {effort}");
        table.add(&format!("{what}: restart until reconciled"), time, Unit::Seconds, most_seconds, note);
        // That is longer than the grace, after which a hub would write of any cluster that it missed.
        let writes = self.further_writes(Duration::from_secs(45));
        self.note_what_the_hub_did();
        table.add(&format!("{what}: objects written for it"), writes.total() as f64, Unit::Count, Some(0.0), writes);
        table.add(&format!("{what}: orders and bundles sent for it"), self.sent, Unit::Count, Some(0.0), "");
        table.add(&format!("{what}: hub's peak memory"), self.memory, Unit::Mebibytes, Some(most_memory), "");
        time
    }

    /// Once for each hub, as late as can be.
    fn note_what_the_hub_did(&mut self) {
        self.memory = self.memory.max(peak(&self.fleet, "hub"));
        if !self.restarts.is_empty() {
            self.sent += self.fleet.metric("hub", "atoll_gateway_sent_total");
        }
    }

    fn further_writes(&mut self, quiet: Duration) -> Writes {
        let before = std::mem::replace(&mut self.writes, self.fleet.hub().writes_when_quiet(quiet));
        self.writes.since(&before)
    }
}

fn measured(fleet: &Fleet, work: impl FnOnce()) -> (Duration, Effort) {
    let effort = Effort::so_far(fleet);
    (timed(work), effort.spent(fleet, 1.0))
}

/// Sorts them, and gives the median's seconds and its effort.
fn middle(rounds: &mut [(Duration, Effort)]) -> (f64, Effort) {
    rounds.sort_by_key(|(time, _)| *time);
    let (time, effort) = rounds[rounds.len() / 2];
    (time.as_secs_f64(), effort)
}

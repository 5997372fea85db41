//! Fleets that run `atoll-hub` and `atoll-agent` as they are shipped, and what Linux says of their processes.

use std::{env, fs, path::Path, process::Command, sync::LazyLock, thread, time::Duration};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{
    harness::{Fleet, Writes, repository},
    table::{Table, Unit},
};

const REST: Duration = Duration::from_secs(30);

/// Cargo builds only the benchmark's own package for it, and `atoll` holds all three programs, and so takes more memory.
static FOLDER: LazyLock<&str> = LazyLock::new(|| {
    let mut build = Command::new(env!("CARGO"));
    // With the benchmark among the targets, the features are those that it was built with, and nothing is built twice.
    build.args(["build", "--quiet", "--release", "--bins", "--bench", "bench"]).current_dir(repository(""));
    // Some build scripts run again when these differ.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        build.env_remove(name);
    }
    assert!(build.status().unwrap().success(), "cannot build atoll-hub and atoll-agent");
    Path::new(env!("CARGO_BIN_EXE_atoll")).parent().unwrap().to_str().unwrap()
});

/// All that is not among the settings is at its default.
pub(crate) fn fleet(clusters: &str, settings: &[(&'static str, &'static str)]) -> Fleet {
    Fleet::tuned(clusters, &[settings, &[("ATOLL_SANDBOX_PROGRAMS", *FOLDER)]].concat())
}

/// In MiB, pages of the program's file included.
pub(crate) fn resident(fleet: &Fleet, process: &str) -> f64 {
    memory(fleet, process, "VmRSS:")
}

/// The most that has been resident since the process started.
pub(crate) fn peak(fleet: &Fleet, process: &str) -> f64 {
    memory(fleet, process, "VmHWM:")
}

fn memory(fleet: &Fleet, process: &str, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", fleet.process_id(process))).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).unwrap();
    kibibytes.trim().parse::<f64>().unwrap() / 1024.0
}

/// The seconds of CPU that the hub, its API server with etcd, and the simulated agents have had.
#[derive(Clone, Copy)]
pub(crate) struct Effort(pub(crate) [f64; 3]);

impl Effort {
    pub(crate) fn so_far(fleet: &Fleet) -> Self {
        let seconds = |id| {
            let (mut system, id) = (System::new().unwrap(), Pid::from_u32(id));
            system.refresh_processes_specifics(
                ProcessesToUpdate::Some(&[id]),
                true,
                ProcessRefreshKind::nothing().with_cpu(),
            );
            system.process(id).unwrap().accumulated_cpu_time() as f64 / 1000.0
        };
        let of = |process| seconds(fleet.process_id(process));
        Self([of("hub"), of("hub-apiserver") + of("etcd"), seconds(std::process::id())])
    }

    /// What has been spent since, for each of so many rounds.
    pub(crate) fn spent(self, fleet: &Fleet, rounds: f64) -> Self {
        let now = Self::so_far(fleet);
        Self([0, 1, 2].map(|index| (now.0[index] - self.0[index]) / rounds))
    }
}

impl std::fmt::Display for Effort {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [hub, store, agents] = self.0;
        write!(f, "CPU seconds: hub {hub:.2}, API server and etcd {store:.2}, simulated agents {agents:.2}")
    }
}

/// Leaves a fleet alone for a while, and adds the row for what is written to its hub meanwhile.
pub(crate) fn rest(table: &mut Table, fleet: &Fleet, what: &str) -> (Writes, Effort) {
    let before = fleet.hub().writes_when_quiet(Duration::from_secs(10));
    let effort = Effort::so_far(fleet);
    thread::sleep(REST);
    let (effort, after) = (effort.spent(fleet, REST.as_secs_f64()), fleet.hub().writes());
    let writes = after.since(&before);
    table.add(
        &format!("{what}: hub writes in {REST:?} at rest"),
        writes.total() as f64,
        Unit::Count,
        Some(0.0),
        writes,
    );
    (after, effort)
}

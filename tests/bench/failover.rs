//! The loss of one cluster that holds 1,000 applications.

use std::time::Instant;

use crate::{
    harness::{HUB_ONLY, condition, until_equal, workloads::Eggs},
    programs::{self, Effort},
    table::{Table, Unit},
};

const APPLICATIONS: usize = 1000;

pub(crate) fn measure(table: &mut Table) {
    // A hub that has just started fails nothing over.
    let fleet = programs::fleet(HUB_ONLY, &[("ATOLL_GRACE", "1s")]);
    let (hub, eggs) = (fleet.hub(), Eggs::in_one_basket(&fleet, APPLICATIONS, 20));
    let clusters = hub.lookout(&["clusters"], |cluster| condition(cluster, "Ready").chars().take(5).collect());
    let (applications, before) = (fleet.watch_applications(), hub.writes_when_quiet(std::time::Duration::from_secs(3)));

    eggs.home.stop();
    clusters.sees("clusters//home-0", "False");
    let (noticed, effort) = (Instant::now(), Effort::so_far(&fleet));
    until_equal(|| eggs.moved(), APPLICATIONS);
    let what = "1,000 applications fail over, from when their cluster is unreachable";
    table.add(&format!("{what}: all run"), noticed.elapsed().as_secs_f64(), Unit::Seconds, None, "with `after: 1s`");
    applications.until(|seen| seen.values().all(|app| app == "1 True 1"));
    let (time, effort, writes) = (noticed.elapsed(), effort.spent(&fleet, 1.0), hub.writes().since(&before));
    table.add(&format!("{what}: all Ready"), time.as_secs_f64(), Unit::Seconds, None, format!("{effort}; {writes}"));
    eggs.assert_each_moved_once_and_within_capacity();
}

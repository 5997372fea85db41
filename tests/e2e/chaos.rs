//! Edits and rollouts under a storm of faults, with a checker that sees every write to every cluster.
//!
//! A run has rounds. In each, the [`Operator`] edits while faults come and go; then the faults stop, and the fleet must
//! converge. `ATOLL_CHAOS_SEED` and `ATOLL_CHAOS_FAULTS` make a longer run. A seed fixes the faults and the edits, not
//! how they interleave.

mod checker;
mod faults;
mod history;
mod operator;
mod processes;

use std::{
    collections::BTreeMap,
    env, thread,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;

use self::{
    checker::Checker,
    faults::{Fault, Storm},
    operator::{Operator, STEADY},
};
use crate::harness::{Fleet, SETTINGS, until};

/// The first is the canary. Each name has three letters, for the sake of [`operator::secret_of`].
const CLUSTERS: [&str; 4] = ["ams", "dub", "fra", "iad"];
const FAULTS_A_ROUND: usize = 50;
const CONVERGE_WITHIN: Duration = Duration::from_secs(300);

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn nothing_wanted_is_lost_overspent_or_leaked_under_faults_and_the_checker_would_notice() {
    let (seed, faults) = (setting("ATOLL_CHAOS_SEED", 1), setting("ATOLL_CHAOS_FAULTS", Fault::KINDS as u64) as usize);
    println!("seed {seed}: {faults} faults");
    let clusters = CLUSTERS.map(|name| format!("--cluster {name}={name}-region/{name}-a")).join(" ");
    let settings = [&SETTINGS[..], &[("ATOLL_LEASE_DURATION", "4s"), ("ATOLL_COLLECT_AFTER", "1m")]].concat();
    let fleet = Fleet::tuned(&clusters, &settings);
    let checker = Checker::watch(&fleet);
    let mut random = SmallRng::seed_from_u64(seed);
    let (mut storm, mut operator) = (Storm::over(&fleet, &checker), Operator::new(&fleet, random.random()));
    converge(&mut storm, &mut operator, &checker);

    let mut counts = BTreeMap::<_, usize>::new();
    for begun in (0..faults).step_by(FAULTS_A_ROUND) {
        storm.back_up();
        for fault in Fault::deck(FAULTS_A_ROUND.min(faults - begun), &mut random) {
            // The fleet has to get somewhere between faults, or there would be nothing for them to interrupt.
            let due = Instant::now() + Duration::from_millis(random.random_range(200..2500));
            while Instant::now() < due || !storm.has_room_for(&fault) {
                storm.tend();
                operator.work();
                checker.is_content();
                thread::sleep(Duration::from_millis(50));
            }
            *counts.entry(fault.kind()).or_default() += 1;
            operator.was_restored |= storm.inflict(fault);
        }
        operator.stop_editing();
        converge(&mut storm, &mut operator, &checker);
    }
    let tally = checker.tally();
    println!("{counts:#?}\n{:#?}\n{tally:#?}", operator.tally);
    // A short run may leave no cluster alone for long enough.
    assert!(faults < 4 * FAULTS_A_ROUND || (tally.trials > 0 && tally.lowered_shares > 0), "{tally:?}");

    // After this, the checker knows every cluster to be healthy.
    operator.edit_steady();
    converge(&mut storm, &mut operator, &checker);
    let tally = checker.tally();
    assert!(tally.prunings > 0 && tally.records_with_own_secret > 0, "{tally:?}");
    planted_faults_are_caught(&fleet, &operator, &checker);
}

/// Lets the faults run out, and waits until the fleet is as the operator wants it.
fn converge(storm: &mut Storm<'_>, operator: &mut Operator<'_>, checker: &Checker) {
    while !storm.is_over() {
        storm.tend();
        thread::sleep(Duration::from_millis(50));
    }
    let look = || {
        storm.tend();
        operator.see_it_through();
        checker.is_content();
        operator.differences()
    };
    crate::harness::within(CONVERGE_WITHIN, look, Vec::is_empty);
    checker.catch_up();
    checker.is_content();
    operator.was_restored = false;
}

/// Has the real hub and agents do what the checker forbids, by orders of which it is not told.
fn planted_faults_are_caught(fleet: &Fleet, operator: &Operator<'_>, checker: &Checker) {
    let (hub, name) = (fleet.hub(), format!("default/{}", STEADY.name));
    let plant = |spec, finding: &str| {
        hub.merge("applications", &name, &json!({"spec": spec}));
        until(|| checker.findings().join("\n"), |findings| findings.contains(finding));
    };
    let sources = operator::sources(operator::Edition { number: 1_000_000, is_broken: true });
    let ungated = json!({"sources": sources, "rollout": {"maxUnavailable": "100%"}});
    plant(ungated, "steady: 2 healthy clusters have taken the unproven edition 1000000, with a budget of 1");
    until(|| operator.differences().join("\n"), |found| found.contains("steady on ams has web-1000000:broken"));
    plant(json!({"secrets": [{"name": "key-fra", "as": "key"}]}), "dub got the Secret of fra");
    plant(json!({"secrets": null}), "steady: ams lost secrets/key, which is wanted");
}

//! All that decides an application's next step, in its order: the rollout, the wait before a move, its needs, the removal brake,
//! making before breaking, and the wait for traffic to leave.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{ClusterName, Course, Decision, DeletionPolicy, Exit, Flaw, Journal, ObjectRef, RolloutStatus};
use k8s_openapi::jiff::Timestamp;

use crate::{
    Anchors, Consent, Drain, Goal, Pace, Placement, Request, Sighting, Stranded, Terms, brake, ceiling,
    moving::Move,
    rollout::{self, Runner, Sent, Step},
    step, supply,
};

pub struct Change<'a> {
    pub request: &'a Request<'a>,
    pub placement: &'a Placement,
    pub pace: &'a Pace<'a>,
    pub newest: i64,
    /// The value of the annotation that asks for another try.
    pub retry: Option<&'a str>,
    pub anchors: Anchors<'a>,
    pub stranded: &'a BTreeMap<ClusterName, Stranded>,
    pub drain: Drain<'a>,
    pub departure: DeletionPolicy,
    /// No cluster is to give up a copy that it can be reached for.
    pub cautious: bool,
}

pub struct Advance {
    pub decisions: BTreeMap<ClusterName, Decision>,
    pub rollout: RolloutStatus,
    /// The instances that are to exist.
    pub due: BTreeSet<ObjectRef>,
    /// The chosen clusters that get nothing new until their needs are ready.
    pub lacking: BTreeSet<ClusterName>,
    /// When the next step could differ with nothing changed but the time.
    pub review_at: Option<Timestamp>,
}

/// The next decisions. `journal` is brought up to date, and must be stored no later than they are. An error is a flaw in
/// a stage's match that shows only on some cluster.
pub fn advance(
    change: &Change<'_>,
    journal: &mut Journal,
    sight: impl Fn(&ClusterName) -> Sighting,
    consent: Consent<'_>,
) -> Result<Advance, Flaw> {
    let Change { request, placement, pace, newest, retry, anchors: Anchors { wants, .. }, .. } = *change;
    let Request { standing, bounds, now, settled_at, .. } = *request;
    let running = |name: &ClusterName| standing.get(name).filter(|decision| decision.removal.is_none());
    let is_through = |decision: &Decision| decision.revision == newest && decision.send_by.is_none();
    let is_at_rest = journal.rollout.as_ref().is_some_and(|course| course.complete && course.revision == newest)
        && bounds.grips.is_empty()
        && placement.targets.keys().all(|name| running(name).is_some_and(is_through))
        && wants.keys().all(|name| !supply::is_newcomer(request, name));
    let is_first_install = journal.rollout.as_ref().is_some_and(Course::is_first_install);
    let (mut runners, review_at) =
        if is_at_rest { Default::default() } else { rollout::runners(change, is_first_install, &sight)? };
    if let Some(superseded) = journal.rollout.as_ref().filter(|course| course.revision != newest) {
        runners.iter_mut().for_each(|runner| runner.outlast(superseded));
    }
    let oldest = || runners.iter().filter_map(|runner| Some(runner.has.as_ref()?.revision)).min();
    let course = rollout::course(journal, newest, oldest, retry, now);
    let is_retried = retry.is_some() && course.retried.as_deref() != retry;
    // Someone has gone back to that revision everywhere, and so it is the last good one, whatever came through since.
    let pins = || runners.iter().map(|runner| bounds.grip(runner.name).pinned.filter(|pinned| *pinned < newest));
    if !course.complete && !course.rolled_back && pins().all(|pinned| pinned.is_some()) {
        course.from = pins().max().flatten().or(course.from);
    }
    let (rollout, review_at) = if is_at_rest {
        course.retried = retry.map(str::to_owned).or(course.retried.take());
        (rollout::completed(course, placement.targets.len()), None)
    } else {
        let mut step = Step { pace, course, runners: &mut runners, now, settled_at, review_at };
        (step.take(retry, consent), step.review_at)
    };
    let (revision, is_under_way) = (course.aim(), !course.complete && !course.rolled_back);

    let has_windows = pace.windows.is_some();
    let mut terms = Terms { grips: bounds.grips.clone(), is_under_way, has_windows, ..Terms::default() };
    let is_complete = course.complete;
    let (mut replaced, mut is_stuck) = (Vec::new(), false);
    let departure = change.anchors.departure(request, placement, &journal.granted);
    let is_migration = departure.as_ref().is_some_and(|departure| !departure.instances.is_empty());
    if let Some(Move { from, instances, gate }) = departure {
        is_stuck = gate.is_some_and(|gate| !consent(gate));
        replaced.extend(from.into_iter().filter(|_| !is_stuck));
        if is_migration && !is_stuck {
            journal.granted.retain(|instance| {
                wants.values().flat_map(|wants| &wants[..]).flat_map(|want| &want.instance).any(|own| own.is(instance))
            });
            journal.granted.extend(instances);
        }
    }
    let waits = |name: &ClusterName| {
        is_stuck && (running(name).is_none() || (is_migration && supply::is_newcomer(request, name)))
    };
    let mut served = supply::serve(request, wants, waits, consent);
    let sent = |runner: Runner<'_>| match running(runner.name) {
        _ if waits(runner.name) => None,
        before if served.lacking.contains(runner.name) && runner.is_at(newest) => before.map(Sent::of),
        None if served.lacking.contains(runner.name) => None,
        _ => runner.has,
    };
    terms.sent = runners.into_iter().map(sent).collect();
    let exits = brake::exits(request, placement, &mut journal.departures, consent);
    (terms.braked, terms.forced) = (exits.braked, exits.forced);

    let goal = Goal::Run {
        revision,
        placement,
        departure: change.departure,
        cautious: change.cautious || is_stuck,
        terms: &terms,
    };
    let mut decisions = step(standing, goal, &sight, now);
    // With nothing chosen, traffic has nowhere to go.
    let drain = if placement.targets.is_empty() { Drain::default() } else { change.drain };
    let drained_at = drain.delay(standing, &mut decisions, now);
    let unsure = decisions.values_mut().filter(|decision| decision.leaving && decision.send_by.is_some());
    let unsure_at = unsure.filter_map(|own| rollout::follow_up_leaving(own, &sight(&own.name), now)).min();
    let stranded_at = ceiling::review(change, journal, is_retried, &sight);
    for decision in decisions.values_mut().filter(|decision| decision.leaving) {
        decision.replaced |= replaced.binary_search(&decision.name).is_ok();
        if terms.braked.contains(&decision.name) {
            decision.exit = Some(Exit::Braked);
        } else if exits.cleared.contains(&decision.name) {
            decision.exit = Some(Exit::Cleared);
        }
    }
    for decision in decisions.values_mut().filter(|decision| placement.targets.contains_key(&decision.name)) {
        let before = || standing.get(&decision.name).map(|before| before.needs.clone()).unwrap_or_default();
        decision.needs = served.bindings.remove(&decision.name).unwrap_or_else(before);
        // Until then, the cluster may have to go back to a revision that has a need which the newest has dropped.
        if is_complete && decision.revision == newest && !decision.needs.is_empty() {
            let declared = wants.get(&decision.name).map(|wants| &wants[..]).unwrap_or_default();
            decision.needs.retain(|binding| change.cautious || declared.iter().any(|want| want.need == binding.need));
        }
    }
    journal.granted.retain(|instance| {
        let mut bindings = decisions.values().filter(|decision| !decision.leaving).flat_map(|decision| &decision.needs);
        decisions.values().any(|decision| decision.replaced) && !bindings.any(|binding| binding.instance.is(instance))
    });
    journal.holds.clone_from(&bounds.holds);
    Ok(Advance {
        decisions,
        rollout,
        due: served.due,
        lacking: served.lacking,
        review_at: [review_at, bounds.review_at, drained_at, unsure_at, stranded_at].into_iter().flatten().min(),
    })
}

//! From the decisions that stand to the next ones, making before breaking.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{ClusterName, Decision, DeletionPolicy, Held, Removal, whole_micros};
use k8s_openapi::jiff::Timestamp;

use crate::{Placement, Vitals, bounds::Grip, rollout::Sent};

#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    /// Decide nothing new.
    Stay,
    /// Run a revision as placed, and leave other clusters by `departure`. While `cautious`, no cluster gives up a copy
    /// that it can be reached for.
    Run { revision: i64, placement: &'a Placement, departure: DeletionPolicy, cautious: bool, terms: &'a Terms },
    /// Leave every cluster but those that are frozen.
    End(DeletionPolicy, &'a BTreeSet<ClusterName>),
}

/// What a rollout, Holds and the brake have to say. By default, nothing.
#[derive(Debug, Default)]
pub struct Terms {
    /// What each chosen cluster is to run, by name, if not all get the goal's revision. One with `None` gets nothing yet.
    pub(crate) sent: Vec<Option<Sent>>,
    /// The goal's revision is not yet for every cluster.
    pub(crate) is_under_way: bool,
    /// Only a rollout knows when a cluster may be upgraded.
    pub(crate) has_windows: bool,
    pub(crate) grips: BTreeMap<ClusterName, Grip>,
    pub(crate) braked: BTreeSet<ClusterName>,
    /// These go whether or not anything replaces them.
    pub(crate) forced: BTreeSet<ClusterName>,
}

impl Terms {
    fn grip(&self, name: &ClusterName) -> Grip {
        self.grips.get(name).copied().unwrap_or_default()
    }

    /// Whether a cluster keeps all that it has.
    fn shields(&self, name: &ClusterName) -> bool {
        self.braked.contains(name) || self.grip(name).frozen
    }
}

/// What is known of the application on one cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sighting {
    /// The hub has a Cluster of that name.
    pub registered: bool,
    /// The revision at which the application is healthy there, if the cluster can be reached and it is.
    pub healthy_at: Option<i64>,
    /// How many replicas of the divided workload are known to be available there.
    pub ready_replicas: i32,
    /// The application has been healthy there at some time.
    pub arrived: bool,
    /// The removal that the agent says it has finished.
    pub removed: Option<i64>,
    /// The revision that it says it has, if the hub knows that one.
    pub holds: Option<i64>,
    pub vitals: Vitals,
}

pub(crate) type Decisions = BTreeMap<ClusterName, Decision>;

/// The next decisions.
pub fn step(
    standing: &Decisions,
    goal: Goal<'_>,
    sight: impl Fn(&ClusterName) -> Sighting,
    now: Timestamp,
) -> Decisions {
    let mut next = standing.clone();
    next.retain(|name, decision| {
        decision.removal.as_ref().is_none_or(|removal| sight(name).removed != Some(removal.id()))
    });
    match goal {
        Goal::Stay => {}
        Goal::Run { revision, placement, departure, cautious, terms } => {
            // A cluster that was ordered off may have obeyed, whatever it last said.
            let sight = |name: &ClusterName| match standing.get(name).is_some_and(|decision| decision.removal.is_some())
            {
                true => Sighting { registered: sight(name).registered, ..Sighting::default() },
                false => sight(name),
            };
            aim(&mut next, revision, placement, terms);
            // A deletion that has not been carried out may yet be spared.
            if departure == DeletionPolicy::Orphan {
                let removals = next.values_mut().filter(|decision| decision.removal.is_some());
                removals.for_each(|decision| order_removal(decision, departure, now));
            }
            // What falls short of the policy is no replacement. And absence is no order, so a missing Cluster's copy stays.
            let is_safe = !cautious && placement.shortfall.is_none();
            let may_yield = |decision: &Decision| {
                !terms.shields(&decision.name)
                    && sight(&decision.name).registered
                    && (is_safe || decision.failed_over || !decision.leaving)
            };
            lower_shares(&mut next, placement, may_yield, &sight);
            if is_safe {
                // Health counts only at what a cluster is now told to run.
                let is_told_anew = |decision: &&Decision| {
                    let old = standing.get(&decision.name);
                    old.is_some_and(|old| old.tailoring != decision.tailoring)
                };
                let told_anew: BTreeSet<_> =
                    next.values().filter(is_told_anew).map(|decision| decision.name.clone()).collect();
                let sight = |name: &ClusterName| Sighting {
                    healthy_at: sight(name).healthy_at.filter(|_| !told_anew.contains(name)),
                    ..sight(name)
                };
                dispensable(&mut next, placement, terms, &sight)
                    .for_each(|decision| order_removal(decision, departure, now));
            }
            let forced = next
                .values_mut()
                .filter(|decision| terms.forced.contains(&decision.name) && !terms.shields(&decision.name));
            forced.for_each(|decision| order_removal(decision, departure, now));
        }
        Goal::End(policy, frozen) => {
            // A cluster without a Cluster can acknowledge nothing, and orphaning needs nothing done there.
            next.retain(|name, _| policy == DeletionPolicy::Delete || sight(name).registered);
            for decision in next.values_mut() {
                decision.held = frozen.contains(&decision.name).then_some(Held::Frozen);
                if decision.held.is_none() {
                    order_removal(decision, policy, now);
                }
            }
        }
    }
    next
}

/// Makes every addition and every rise, and takes nothing away.
fn aim(decisions: &mut Decisions, revision: i64, placement: &Placement, terms: &Terms) {
    let will_go_back = placement.goes_back && !placement.failed_over.is_empty();
    for (name, decision) in decisions.iter_mut() {
        let share = if decision.leaving { 0 } else { decision.share.or(decision.tailoring.replicas).unwrap_or(1) };
        decision.home = will_go_back.then(|| decision.home.unwrap_or(share));
        decision.failed_over = placement.failed_over.contains(name);
        (decision.leaving, decision.share) = (true, None);
        let grip = terms.grip(name);
        decision.held = grip.held();
        if decision.removal.is_some() {
            continue;
        }
        decision.tailoring.drift = grip.drift;
        // A copy that will be used again must not fall behind.
        let is_spare = decision.failed_over && placement.awaits_return && !terms.is_under_way && !grip.frozen;
        let is_spare = is_spare && !(terms.has_windows && decision.revision < revision);
        if let Some(due) =
            grip.pinned.or(is_spare.then_some(revision)).filter(|_| !placement.targets.contains_key(name))
        {
            if due != decision.revision {
                Sent::excused(due).write(decision);
            }
            if due == revision {
                decision.tailoring.workload = decision.tailoring.replicas.and(placement.workload.clone());
            }
        }
    }
    for (index, (name, target)) in placement.targets.iter().enumerate() {
        let sent = match terms.sent.get(index) {
            Some(Some(sent)) => Some(sent.clone()),
            Some(None) => continue,
            None => decisions.get(name).filter(|old| old.revision == revision).map(Sent::of),
        };
        let (old, grip) = (decisions.remove(name), terms.grip(name));
        let mut new = Decision::to_run(name.clone(), revision, target.clone());
        sent.into_iter().for_each(|sent| sent.write(&mut new));
        new.failed_over = placement.failed_over.contains(name);
        new.home = will_go_back.then(|| old.as_ref().and_then(|old| old.home).unwrap_or(0));
        match (old.filter(|old| old.removal.is_none()), target.replicas) {
            (Some(old), _) if grip.frozen => new.tailoring = old.tailoring,
            (Some(old), Some(share)) => {
                let replicas = old.tailoring.replicas.unwrap_or(placement.declared.cast_signed());
                run_at_least(&mut new, share, replicas, target.max_replicas);
                // The workload may have another name in the revision that it is yet to get.
                if new.revision != revision && new.revision == old.revision {
                    new.tailoring.workload = old.tailoring.workload.or(new.tailoring.workload.take());
                }
            }
            _ => {}
        }
        (new.held, new.tailoring.drift) = (grip.held(), grip.drift);
        decisions.insert(name.clone(), new);
    }
}

fn run_at_least(decision: &mut Decision, share: i32, replicas: i32, most: Option<i32>) {
    decision.tailoring.replicas = Some(replicas.max(share));
    decision.tailoring.max_replicas = most.map(|most| most.max(replicas));
    decision.share = (share < replicas && !decision.leaving).then_some(share);
}

/// A cluster's replicas fall toward its share only as far as healthy ones elsewhere cover the total.
fn lower_shares(
    decisions: &mut Decisions,
    placement: &Placement,
    may_yield: impl Fn(&Decision) -> bool,
    sight: &impl Fn(&ClusterName) -> Sighting,
) {
    // An application that is no longer divided has no total for replicas elsewhere to cover.
    if placement.workload.is_none() {
        return;
    }
    let running = decisions.values_mut().filter(|decision| decision.removal.is_none());
    let mut running: Vec<_> = running
        .filter_map(|decision| Some((decision.tailoring.replicas?, decision)))
        .map(|(replicas, decision)| {
            (i64::from(sight(&decision.name).ready_replicas.clamp(0, replicas.max(0))), replicas, decision)
        })
        .collect();
    let mut healthy: i64 = running.iter().map(|(ready, ..)| ready).sum();
    // Those with nothing healthy first, since that uses up no cover; then those that are leaving.
    running.sort_by_key(|(ready, _, decision)| (*ready > 0, !decision.leaving));
    for (ready, replicas, decision) in running {
        let Some(share) = decision.share.or(decision.leaving.then_some(0)).filter(|_| may_yield(decision)) else {
            continue;
        };
        let uncovered = i64::from(placement.total) - (healthy - ready);
        let lowered = uncovered.min(replicas.into()).max(share.into());
        healthy -= (ready - lowered).max(0);
        let most =
            placement.targets.get(&decision.name).map_or(decision.tailoring.max_replicas, |target| target.max_replicas);
        run_at_least(decision, share, lowered as i32, most);
    }
}

/// The copies that are no longer chosen, and that the chosen ones can do without.
///
/// All stay while no chosen cluster is healthy at its revision. Beyond that, one that has a share stays until that is zero; and of the
/// others, one stays for each chosen cluster where the application has yet to arrive.
fn dispensable<'a>(
    decisions: &'a mut Decisions,
    placement: &Placement,
    terms: &Terms,
    sight: &impl Fn(&ClusterName) -> Sighting,
) -> impl Iterator<Item = &'a mut Decision> {
    let is_healthy =
        |decision: &Decision| !decision.leaving && sight(&decision.name).healthy_at == Some(decision.revision);
    let has_successor = decisions.values().any(|decision| decision.leaving) && decisions.values().any(is_healthy);
    let is_leaving = |decision: &&mut Decision| {
        has_successor
            && decision.leaving
            && !terms.shields(&decision.name)
            && decision.removal.is_none()
            && sight(&decision.name).registered
            && !(decision.failed_over && placement.awaits_return)
    };
    let leaving: Vec<_> = decisions.values_mut().filter(is_leaving).collect();
    let chosen = || placement.targets.keys().map(sight);
    let is_divided = placement.workload.is_some();
    let (mut divided, mut whole): (Vec<_>, Vec<_>) =
        leaving.into_iter().partition(|decision| is_divided && decision.tailoring.replicas.is_some());
    divided.retain(|decision| decision.tailoring.replicas == Some(0));
    // A copy from before the application was divided has no share to give up bit by bit.
    if is_divided && chosen().map(|sighting| i64::from(sighting.ready_replicas)).sum::<i64>() < placement.total.into() {
        whole.clear();
    }
    whole.sort_by_cached_key(|decision| sight(&decision.name).healthy_at.is_none());
    let covering = if whole.is_empty() { 0 } else { chosen().filter(|sighting| !sighting.arrived).count() };
    divided.into_iter().chain(whole.into_iter().skip(covering))
}

fn order_removal(decision: &mut Decision, policy: DeletionPolicy, now: Timestamp) {
    decision.leaving = true;
    if decision.removal.as_ref().is_none_or(|removal| removal.policy != policy) {
        decision.removal = Some(Removal { policy, decided_at: whole_micros(now) });
    }
}

#[cfg(test)]
mod tests;

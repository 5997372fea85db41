//! From the decisions that stand to the next ones, making before breaking.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{ClusterName, Decision, DeletionPolicy, Removal};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};

use crate::Placement;

#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    /// Decide nothing new.
    Stay,
    /// Run a revision as placed, and leave other clusters by `departure`. While `cautious`, no cluster gives up a copy
    /// that it can be reached for.
    Run { revision: i64, placement: &'a Placement, departure: DeletionPolicy, cautious: bool },
    /// Leave every cluster.
    End(DeletionPolicy),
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
}

type Decisions = BTreeMap<ClusterName, Decision>;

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
        Goal::Run { revision, placement, departure, cautious } => {
            // A cluster that was ordered off may have obeyed, whatever it last said.
            let sight = |name: &ClusterName| match standing.get(name).is_some_and(|decision| decision.removal.is_some())
            {
                true => Sighting { registered: sight(name).registered, ..Sighting::default() },
                false => sight(name),
            };
            aim(&mut next, revision, placement);
            // A deletion that has not been carried out may yet be spared.
            if departure == DeletionPolicy::Orphan {
                let removals = next.values_mut().filter(|decision| decision.removal.is_some());
                removals.for_each(|decision| order_removal(decision, departure, now));
            }
            // What falls short of the policy is no replacement. And absence is no order, so a missing Cluster's copy stays.
            let is_safe = !cautious && placement.shortfall.is_none();
            let may_yield = |decision: &Decision| {
                sight(&decision.name).registered && (is_safe || decision.failed_over || !decision.leaving)
            };
            lower_shares(&mut next, placement, may_yield, &sight);
            if is_safe {
                // Health counts only at what a cluster is now told to run.
                let is_told_anew = |decision: &&Decision| {
                    standing.get(&decision.name).is_some_and(|old| old.tailoring != decision.tailoring)
                };
                let told_anew: BTreeSet<_> =
                    next.values().filter(is_told_anew).map(|decision| decision.name.clone()).collect();
                let sight = |name: &ClusterName| Sighting {
                    healthy_at: sight(name).healthy_at.filter(|_| !told_anew.contains(name)),
                    ..sight(name)
                };
                dispensable(&mut next, revision, placement, &sight)
                    .for_each(|decision| order_removal(decision, departure, now));
            }
        }
        Goal::End(policy) => {
            // A cluster without a Cluster can acknowledge nothing, and orphaning needs nothing done there.
            next.retain(|name, _| policy == DeletionPolicy::Delete || sight(name).registered);
            next.values_mut().for_each(|decision| order_removal(decision, policy, now));
        }
    }
    next
}

/// Makes every addition and every rise, and takes nothing away.
fn aim(decisions: &mut Decisions, revision: i64, placement: &Placement) {
    let will_go_back = placement.goes_back && !placement.failed_over.is_empty();
    for (name, decision) in decisions.iter_mut() {
        let share = if decision.leaving { 0 } else { decision.share.or(decision.tailoring.replicas).unwrap_or(1) };
        decision.home = will_go_back.then(|| decision.home.unwrap_or(share));
        decision.failed_over = placement.failed_over.contains(name);
        (decision.leaving, decision.share) = (true, None);
        // A copy that will be used again must not fall behind.
        if decision.failed_over && placement.awaits_return {
            decision.revision = revision;
            decision.tailoring.workload = decision.tailoring.replicas.and(placement.workload.clone());
        }
    }
    for (name, target) in &placement.targets {
        let old = decisions.remove(name);
        let mut new = Decision::to_run(name.clone(), revision, target.clone());
        new.failed_over = placement.failed_over.contains(name);
        new.home = will_go_back.then(|| old.as_ref().and_then(|old| old.home).unwrap_or(0));
        if let Some((share, old)) = target.replicas.zip(old.filter(|old| old.removal.is_none())) {
            run_at_least(
                &mut new,
                share,
                old.tailoring.replicas.unwrap_or(placement.declared.cast_signed()),
                target.max_replicas,
            );
        }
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
/// All stay while no chosen cluster is healthy at the revision. Beyond that, one that has a share stays until that is zero; and of the
/// others, one stays for each chosen cluster where the application has yet to arrive.
fn dispensable<'a>(
    decisions: &'a mut Decisions,
    revision: i64,
    placement: &Placement,
    sight: &impl Fn(&ClusterName) -> Sighting,
) -> impl Iterator<Item = &'a mut Decision> {
    let is_leaving = |decision: &&mut Decision| {
        decision.leaving
            && decision.removal.is_none()
            && sight(&decision.name).registered
            && !(decision.failed_over && placement.awaits_return)
    };
    let mut leaving: Vec<_> = decisions.values_mut().filter(is_leaving).collect();
    let chosen = || placement.targets.keys().map(sight);
    if leaving.is_empty() || !chosen().any(|sighting| sighting.healthy_at == Some(revision)) {
        leaving.clear();
    }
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
        let stored = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
        decision.removal = Some(Removal { policy, decided_at: MicroTime(stored) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEALTHY: Sighting =
        Sighting { registered: true, healthy_at: Some(1), ready_replicas: 0, arrived: true, removed: None };
    const AWAY: Sighting = Sighting { healthy_at: None, ..HEALTHY };
    const NEW: Sighting = Sighting { arrived: false, ..AWAY };

    /// An application that has run at revision 1, stepped by hand.
    struct Story {
        decisions: BTreeMap<ClusterName, Decision>,
        sightings: BTreeMap<&'static str, Sighting>,
        clock: i64,
    }

    fn placed(list: &str) -> Placement {
        let targets = list.split_whitespace().map(|name| (name.parse().unwrap(), Default::default())).collect();
        Placement { targets, ..Placement::default() }
    }

    impl Story {
        fn on(clusters: &'static str) -> Self {
            let sightings = clusters.split_whitespace().map(|name| (name, HEALTHY)).collect();
            let mut story = Self { decisions: BTreeMap::new(), sightings, clock: 0 };
            story.choose(clusters);
            story
        }

        fn see(&mut self, name: &'static str, sighting: Sighting) -> &mut Self {
            self.sightings.insert(name, sighting);
            self
        }

        fn choose(&mut self, clusters: &str) -> String {
            self.pursue(Goal::Run {
                revision: 1,
                placement: &placed(clusters),
                departure: DeletionPolicy::Delete,
                cautious: false,
            })
        }

        /// Gives the decisions as `a b~ c!`: chosen, leaving, and ordered off.
        fn pursue(&mut self, goal: Goal<'_>) -> String {
            self.clock += 1;
            let sight = |name: &ClusterName| self.sightings.get(name.as_str()).copied().unwrap_or(NEW);
            let next = step(&self.decisions, goal, sight, Timestamp::from_second(self.clock).unwrap());
            assert_eq!(step(&next, goal, sight, Timestamp::MAX), next, "stepping again changed something");
            self.decisions = next;
            let mark = |decision: &Decision| {
                if decision.removal.is_some() {
                    "!"
                } else if decision.leaving {
                    "~"
                } else {
                    ""
                }
            };
            self.decisions
                .values()
                .map(|decision| format!("{}{}", decision.name, mark(decision)))
                .collect::<Vec<_>>()
                .join(" ")
        }

        fn acknowledgement(&self, name: &str) -> Sighting {
            Sighting { removed: self.decisions[name].removal.as_ref().map(Removal::id), ..AWAY }
        }
    }

    #[test]
    fn an_original_goes_only_once_its_replacement_is_healthy() {
        let mut story = Story::on("a b");
        assert_eq!(story.choose("c d"), "a~ b~ c d");
        assert_eq!(story.see("c", HEALTHY).see("a", AWAY).choose("c d"), "a! b~ c d");
        assert_eq!(story.see("d", HEALTHY).choose("c d"), "a! b! c d");
    }

    #[test]
    fn choosing_nothing_removes_nothing() {
        let mut story = Story::on("a b");
        assert_eq!(story.choose(""), "a~ b~");
        assert_eq!(story.choose("a b"), "a b");
    }

    #[test]
    fn the_last_healthy_copy_stays_while_the_chosen_ones_are_away() {
        assert_eq!(Story::on("a b").see("a", AWAY).choose("a"), "a b~");
        assert_eq!(Story::on("a b c").see("a", AWAY).choose("a b"), "a b c!");
    }

    #[test]
    fn health_at_an_earlier_revision_does_not_count() {
        assert_eq!(
            Story::on("a b").pursue(Goal::Run {
                revision: 2,
                placement: &placed("b"),
                departure: DeletionPolicy::Delete,
                cautious: false
            }),
            "a~ b"
        );
    }

    #[test]
    fn undoing_a_move_does_not_trust_a_copy_that_was_ordered_off() {
        let mut story = Story::on("a b");
        assert_eq!(story.choose("b"), "a! b");
        let goal =
            Goal::Run { revision: 1, placement: &placed("a"), departure: DeletionPolicy::Delete, cautious: false };
        assert!(
            step(&story.decisions, goal, |_| HEALTHY, Timestamp::MAX)
                .values()
                .all(|decision| decision.removal.is_none())
        );
    }

    #[test]
    fn a_missing_cluster_is_not_an_order_to_remove() {
        assert_eq!(Story::on("a b").see("b", Sighting::default()).choose("a"), "a b~");
    }

    #[test]
    fn a_removal_stays_until_that_very_removal_is_acknowledged() {
        let mut story = Story::on("a b");
        assert_eq!(story.choose("a"), "a b!");
        let late = story.acknowledgement("b");
        assert_eq!(story.choose("a b"), "a b");
        assert_eq!(story.choose("a"), "a b!");
        assert_eq!(story.see("b", late).choose("a"), "a b!");
        let current = story.acknowledgement("b");
        assert_eq!(story.see("b", current).pursue(Goal::Stay), "a");
    }

    #[test]
    fn a_cautious_step_adds_and_never_removes() {
        assert_eq!(
            Story::on("a b").see("c", HEALTHY).pursue(Goal::Run {
                revision: 1,
                placement: &placed("a c"),
                departure: DeletionPolicy::Delete,
                cautious: true
            }),
            "a b~ c"
        );
    }

    #[test]
    fn orphaning_does_not_wait_for_a_cluster_that_is_gone() {
        let mut story = Story::on("a b");
        assert_eq!(story.see("b", Sighting::default()).pursue(Goal::End(DeletionPolicy::Delete)), "a! b!");
        assert_eq!(story.pursue(Goal::End(DeletionPolicy::Orphan)), "a!");
        assert_eq!(story.decisions["a"].removal.as_ref().unwrap().policy, DeletionPolicy::Orphan);
    }
}

//! From the decisions that stand to the next ones.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{ClusterName, Decision, DeletionPolicy, Removal};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};

#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    /// Decide nothing new.
    Stay,
    /// Run a revision on the chosen clusters, and on no others.
    Run { revision: i64, chosen: &'a BTreeSet<ClusterName> },
    /// Add chosen clusters at a revision, and leave the others as they are.
    Grow { revision: i64, chosen: &'a BTreeSet<ClusterName> },
    /// Leave every cluster.
    End(DeletionPolicy),
}

/// What is known of the application on one cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sighting {
    /// The hub has a Cluster of that name.
    pub registered: bool,
    /// The cluster can be reached, and the application is healthy there.
    pub healthy: bool,
    /// The application has been healthy there at some time.
    pub arrived: bool,
    /// The removal that the agent says it has finished.
    pub removed: Option<i64>,
}

/// The next decisions. Stepping again with nothing else changed gives the same ones.
pub fn step(
    standing: &BTreeMap<ClusterName, Decision>,
    goal: Goal<'_>,
    sight: impl Fn(&ClusterName) -> Sighting,
    now: Timestamp,
) -> BTreeMap<ClusterName, Decision> {
    let mut next = standing.clone();
    next.retain(|name, decision| {
        decision.removal.as_ref().is_none_or(|removal| sight(name).removed != Some(removal.id()))
    });
    let running =
        |name: &ClusterName, revision| Decision { name: name.clone(), revision, leaving: false, removal: None };
    match goal {
        Goal::Stay => {}
        Goal::Grow { revision, chosen } => {
            for name in chosen {
                if next.get(name).is_none_or(|decision| decision.leaving) {
                    next.insert(name.clone(), running(name, revision));
                }
            }
        }
        Goal::Run { revision, chosen } => {
            next.values_mut().for_each(|decision| decision.leaving = true);
            next.extend(chosen.iter().map(|name| (name.clone(), running(name, revision))));
            for decision in dispensable(&mut next, chosen, &sight) {
                order_removal(decision, DeletionPolicy::Delete, now);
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

/// Make before break: the copies that are no longer chosen, and that the chosen ones can do without.
///
/// One stays for each chosen cluster where the application has yet to arrive, and all stay while no chosen cluster is
/// healthy, which includes there being none. A copy whose Cluster is missing always stays, as absence is no order.
fn dispensable<'a>(
    decisions: &'a mut BTreeMap<ClusterName, Decision>,
    chosen: &BTreeSet<ClusterName>,
    sight: &impl Fn(&ClusterName) -> Sighting,
) -> impl Iterator<Item = &'a mut Decision> {
    let mut leaving: Vec<_> = decisions
        .values_mut()
        .filter(|decision| decision.leaving && decision.removal.is_none() && sight(&decision.name).registered)
        .collect();
    leaving.sort_by_cached_key(|decision| !sight(&decision.name).healthy);
    let stay = if leaving.is_empty() || !chosen.iter().any(|name| sight(name).healthy) {
        leaving.len()
    } else {
        chosen.iter().filter(|name| !sight(name).arrived).count()
    };
    leaving.into_iter().skip(stay)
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

    const HEALTHY: Sighting = Sighting { registered: true, healthy: true, arrived: true, removed: None };
    const AWAY: Sighting = Sighting { healthy: false, ..HEALTHY };
    const NEW: Sighting = Sighting { arrived: false, ..AWAY };

    /// An application that has run at revision 1, stepped by hand.
    struct Story {
        decisions: BTreeMap<ClusterName, Decision>,
        sightings: BTreeMap<&'static str, Sighting>,
        clock: i64,
    }

    fn names(list: &str) -> BTreeSet<ClusterName> {
        list.split_whitespace().map(|name| name.parse().unwrap()).collect()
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
            self.pursue(Goal::Run { revision: 1, chosen: &names(clusters) })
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
    fn growing_adds_and_never_removes() {
        assert_eq!(Story::on("a b").pursue(Goal::Grow { revision: 1, chosen: &names("a c") }), "a b c");
    }

    #[test]
    fn orphaning_does_not_wait_for_a_cluster_that_is_gone() {
        let mut story = Story::on("a b");
        assert_eq!(story.see("b", Sighting::default()).pursue(Goal::End(DeletionPolicy::Delete)), "a! b!");
        assert_eq!(story.pursue(Goal::End(DeletionPolicy::Orphan)), "a!");
        assert_eq!(story.decisions["a"].removal.as_ref().unwrap().policy, DeletionPolicy::Orphan);
    }
}

use super::*;

const HEALTHY: Sighting = Sighting {
    registered: true,
    healthy_at: Some(1),
    ready_replicas: 0,
    arrived: true,
    removed: None,
    holds: None,
    vitals: Vitals::Unheard,
};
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
            terms: &Terms::default(),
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
            cautious: false,
            terms: &Terms::default(),
        }),
        "a~ b"
    );
}

#[test]
fn undoing_a_move_does_not_trust_a_copy_that_was_ordered_off() {
    let mut story = Story::on("a b");
    assert_eq!(story.choose("b"), "a! b");
    let goal = Goal::Run {
        revision: 1,
        placement: &placed("a"),
        departure: DeletionPolicy::Delete,
        cautious: false,
        terms: &Terms::default(),
    };
    assert!(
        step(&story.decisions, goal, |_| HEALTHY, Timestamp::MAX).values().all(|decision| decision.removal.is_none())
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
            cautious: true,
            terms: &Terms::default(),
        }),
        "a b~ c"
    );
}

#[test]
fn orphaning_does_not_wait_for_a_cluster_that_is_gone() {
    let mut story = Story::on("a b");
    assert_eq!(
        story.see("b", Sighting::default()).pursue(Goal::End(DeletionPolicy::Delete, &BTreeSet::new())),
        "a! b!"
    );
    assert_eq!(story.pursue(Goal::End(DeletionPolicy::Orphan, &BTreeSet::new())), "a!");
    assert_eq!(story.decisions["a"].removal.as_ref().unwrap().policy, DeletionPolicy::Orphan);
}

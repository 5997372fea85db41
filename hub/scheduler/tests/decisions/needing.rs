//! Which instances serve which clusters, and when a move to another waits.

use crate::simulation::Simulation;

const FLEET: &str = "a:region=x b:region=x c:region=y d:region=z";

/// It has been served by the databases of x and y, if it is there.
fn needing(policy: &str, is_guarded: bool) -> Simulation {
    let mut fleet = Simulation::new(FLEET, policy, "");
    (fleet.need, fleet.ready) = (Some(is_guarded), "xy".to_owned());
    fleet.run(2);
    fleet
}

/// As `CLUSTER=INSTANCE`, for the clusters that are to keep it.
fn served(fleet: &Simulation) -> String {
    let staying = fleet.world.standing.values().filter(|decision| !decision.leaving);
    let word = |decision: &atoll_api::Decision| {
        format!("{}={}", decision.name, decision.needs.first().map_or("", |bound| &bound.instance.name))
    };
    staying.map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_cluster_gets_the_application_once_its_own_instance_is_ready_and_keeps_it_afterward() {
    let mut fleet = needing("match: {names: [a, c]}", true);
    fleet.world.set_policy("match: {all: true}");
    assert_eq!((served(fleet.run(99)).as_str(), &*fleet.due, fleet.gates.len()), ("a=x b=x c=y", "xyz", 0));
    fleet.ready = "z".to_owned();
    assert_eq!(served(fleet.run(2)), "a=x b=x c=y d=z");
    assert_eq!(fleet.ship(true).run(20).revisions(), "2 2 2 2");
}

#[test]
fn a_revision_that_brings_a_need_waits_for_it_and_does_not_time_out() {
    let mut fleet = Simulation::new(FLEET, "match: {names: [a, c]}", "maxUnavailable: 100%");
    (fleet.need, fleet.ready) = (Some(true), "x".to_owned());
    assert_eq!(fleet.ship(true).run(200).revisions(), "2 1");
    fleet.ready = "xy".to_owned();
    assert_eq!(fleet.run(4).revisions(), "2 2");
    assert_eq!(fleet.status.as_ref().unwrap().phase, atoll_api::Phase::Complete);
    fleet.need = None;
    assert_eq!(served(fleet.ship(true).run(1)), "a=x c=y");
    assert_eq!(served(fleet.run(4)), "a= c=");
}

#[test]
fn a_move_waits_only_if_it_is_to_another_instance_and_nothing_is_made_for_it_until_then() {
    let mut fleet = needing("match: {names: [a]}", true);
    fleet.world.set_policy("match: {names: [b]}");
    assert_eq!((served(fleet.run(4)).as_str(), fleet.world.standing.len()), ("b=x", 1));

    fleet.world.set_policy("match: {names: [d]}");
    assert_eq!(fleet.run(99).gates[0].to_string(), "its move from b to d, where it has another db");
    assert_eq!((fleet.revisions().as_str(), &*fleet.due), ("1~", ""));
    assert_eq!((fleet.approve().run(99).revisions().as_str(), &*fleet.due, fleet.gates.len()), ("1~", "z", 0));
    fleet.ready = "z".to_owned();
    assert_eq!((served(fleet.run(4)).as_str(), fleet.world.standing.len()), ("d=z", 1));

    let mut unguarded = needing("match: {names: [a]}", false);
    unguarded.world.set_policy("match: {names: [c]}");
    assert_eq!(served(unguarded.run(4)), "c=y");
}

#[test]
fn a_failback_waits_as_the_failover_did() {
    let mut fleet =
        needing("match: {names: [a]}, fallback: [{match: {names: [c]}}], failover: {after: 0s, failback: 0s}", true);
    fleet.world.cut("a");
    assert_eq!((fleet.run(99).gates.len(), fleet.world.standing.len()), (1, 1));
    assert_eq!(served(fleet.approve().run(4)), "c=y");
    fleet.world.mend("a");
    assert_eq!(fleet.run(99).gates[0].to_string(), "its move from c to a, where it has another db");
    assert!(fleet.world.standing.values().all(|decision| decision.removal.is_none()) && !served(&fleet).contains('a'));
    assert_eq!((served(fleet.approve().run(4)).as_str(), fleet.world.standing.len()), ("a=x", 1));
}

#[test]
fn a_cluster_whose_region_is_edited_keeps_its_instance_until_the_other_is_approved_and_ready() {
    let mut fleet = needing("match: {names: [a]}", true);
    fleet.world.sites.iter_mut().for_each(|site| site.cluster.spec.region = Some("z".to_owned()));
    assert_eq!(fleet.run(9).gates[0].to_string(), "its move to Database z on a");
    assert_eq!((served(&fleet).as_str(), &*fleet.due), ("a=x", ""));
    assert_eq!((served(fleet.approve().run(9)).as_str(), &*fleet.due, fleet.gates.len()), ("a=x", "z", 0));
    fleet.ready = "z".to_owned();
    assert_eq!(served(fleet.run(1)), "a=z");
}

#[test]
fn an_approved_move_goes_to_no_other_instance_than_the_approved_one() {
    let mut fleet = needing("match: {names: [a]}", true);
    fleet.ready = "xz".to_owned();
    fleet.world.set_policy("match: {names: [c]}");
    assert_eq!(fleet.run(4).approve().run(4).due, "y");
    fleet.world.set_policy("match: {names: [d]}");
    assert_eq!(fleet.run(9).gates[0].to_string(), "its move from a to d, where it has another db");
    assert_eq!((fleet.revisions().as_str(), &*fleet.due), ("1~", ""));
    assert_eq!(served(fleet.approve().run(4)), "d=z");
}

#[test]
fn a_cluster_that_lacks_a_need_uses_none_of_the_budget() {
    let mut fleet = Simulation::new(FLEET, "match: {names: [a, c]}", "maxUnavailable: 1");
    (fleet.need, fleet.ready) = (Some(true), "y".to_owned());
    assert_eq!(fleet.ship(true).run(20).revisions(), "1 2");
}

fn with_standbys() -> Simulation {
    let fallback = "fallback: [{match: {names: [c]}}, {match: {names: [d]}}], failover: {after: 10s, failback: 1m}";
    let mut fleet = needing(&format!("match: {{names: [a]}}, {fallback}"), true);
    (fleet.standbys, fleet.ready) = ("yz".to_owned(), "xyz".to_owned());
    fleet
}

#[test]
fn a_move_to_a_standby_does_not_wait_and_the_move_back_does_each_time() {
    let mut fleet = with_standbys();
    for _ in 0..2 {
        fleet.world.cut("a");
        assert_eq!((served(fleet.run(5)).as_str(), fleet.gates.len()), ("c=y", 0));
        fleet.world.mend("a");
        assert_eq!(fleet.run(99).gates[0].to_string(), "its move from c to a, where it has another db");
        assert_eq!((served(fleet.approve().run(4)).as_str(), fleet.world.standing.len()), ("a=x", 1));
    }
}

#[test]
fn a_standby_excuses_neither_volumes_nor_a_move_to_another_standby() {
    let mut fleet = with_standbys();
    fleet.world.cut("a");
    fleet.run(5).world.join("c:region=y:taint=NoExecute");
    assert_eq!(fleet.run(9).gates[0].to_string(), "its move from c to d, where it has another db");

    let mut fleet = with_standbys();
    fleet.is_anchored = true;
    fleet.world.cut("a");
    assert_eq!(fleet.run(9).gates[0].to_string(), "its move from a to c, where its volumes will be empty");
    assert_eq!((served(fleet.approve().run(4)).as_str(), fleet.gates.len()), ("c=y", 0));
}

#[test]
fn an_instance_is_the_same_at_another_version_of_its_kind() {
    let version =
        |fleet: &Simulation| fleet.world.standing.values().next().unwrap().needs[0].instance.api_version.clone();
    let mut fleet = needing("match: {names: [a]}", true);
    (fleet.version, fleet.ready) = ("v2", String::new());
    assert_eq!((fleet.run(2).gates.len(), version(&fleet).as_str()), (0, "db/v1"));
    fleet.ready = "x".to_owned();
    assert_eq!((fleet.run(1).gates.len(), version(&fleet).as_str()), (0, "db/v2"));
    fleet.version = "v3";
    fleet.world.set_policy("match: {names: [b]}");
    assert_eq!((served(fleet.run(4)).as_str(), fleet.world.standing.len()), ("b=x", 1));

    let mut fleet = with_standbys();
    fleet.world.cut("a");
    fleet.run(5).world.join("c:region=y:taint=NoExecute");
    fleet.version = "v2";
    assert_eq!(fleet.run(9).gates[0].to_string(), "its move from c to d, where it has another db");
}

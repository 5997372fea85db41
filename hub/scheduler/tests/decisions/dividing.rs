//! Shares. The first tests' figures are those that Karmada's own tests expect.

use atoll_scheduler::Presence;

use crate::world::World;

const CAPACITY: &str = "divide: {by: Capacity}";
const PACKING: &str = "divide: {by: Packing}";

fn weights(weights: &[u32]) -> String {
    let rules: Vec<_> = weights
        .iter()
        .zip('a'..)
        .map(|(weight, name)| format!("{{match: {{names: [{name}]}}, weight: {weight}}}"))
        .collect();
    format!("divide: {{weights: [{}]}}", rules.join(", "))
}

#[test]
fn weights_divide_by_websters_method() {
    let three = |replicas| World::new("a b c", &weights(&[3, 2, 1]), replicas).answer();
    assert_eq!([12, 13, 14].map(three), ["a=6 b=4 c=2", "a=7 b=4 c=2", "a=7 b=5 c=2"]);
    let four = |replicas| World::new("a b c d", &weights(&[10, 8, 3, 2]), replicas).answer();
    assert_eq!([4, 5, 3].map(four), ["a=2 b=1 c=1", "a=2 b=2 c=1", "a=2 b=1"]);
}

#[test]
fn of_several_weights_that_match_a_cluster_the_first_counts() {
    let policy = "divide: {weights: [{match: {names: [a]}, weight: 3}, {match: {all: true}, weight: 2}]}";
    assert_eq!(World::new("a b", policy, 10).answer(), "a=6 b=4");
}

#[test]
fn capacity_divides_by_free_room() {
    assert_eq!(World::new("a:room=6 b:room=8 c:room=10", CAPACITY, 12).answer(), "a=3 b=4 c=5");
    assert_eq!(World::new("a:room=8 b:room=8 c:room=10", CAPACITY, 12).answer(), "a=4 b=4 c=4");
    assert_eq!(
        World::new("a:room=3 b:room=3 c:room=3", CAPACITY, 12).answer(),
        "a=3 b=3 c=3 ! needs room for 12 replicas; there is room for 9"
    );
}

#[test]
fn capacity_moves_only_the_difference() {
    let fleet = "a:room=12 b:room=14 c:room=16";
    assert_eq!(World::new(fleet, CAPACITY, 6).holding("a=2 b=4 c=6").answer(), "a=1 b=2 c=3");
    assert_eq!(World::new(fleet, CAPACITY, 24).holding("a=2 b=4 c=6").answer(), "a=6 b=8 c=10");
    assert_eq!(
        World::new("a:room=9 b:room=3 c", CAPACITY, 12).holding("a=6 c=6").set("c", Presence::Lost).answer(),
        "a=9 b=3"
    );
}

#[test]
fn packing_fills_the_roomiest_first_and_then_stays_where_it_is() {
    let fleet = "a:room=12 b:room=8 c:room=10";
    assert_eq!(World::new(fleet, PACKING, 12).answer(), "a=12");
    assert_eq!(World::new(fleet, PACKING, 15).answer(), "a=12 c=3");
    assert_eq!(World::new(fleet, PACKING, 10).holding("b=3").answer(), "a=2 b=8");
    assert_eq!(World::new(fleet, PACKING, 7).holding("a=2 b=8").answer(), "b=7");
}

#[test]
fn a_fallback_takes_only_what_the_match_has_no_room_for() {
    for by in ["Weight", "Capacity", "Packing"] {
        let policy = format!(
            "match: {{names: [a]}}, fallback: [{{match: {{names: [b]}}}}, {{match: {{all: true}}}}], divide: {{by: {by}}}"
        );
        let with_room = |room: u32| World::new(&format!("a:room={room} b:room=10 c"), &policy, 5).answer();
        assert_eq!([10, 2].map(with_room), ["a=5", "a=2 b=3"], "{by}");
    }
}

#[test]
fn a_replica_is_set_aside_for_each_required_domain() {
    let fleet = "a:region=r1:room=99 b:region=r1:room=50 c:region=r2:room=1";
    let spread = "spread: [{by: region, minDomains: 2}]";
    assert_eq!(World::new(fleet, &format!("{spread}, {}", weights(&[100, 50, 1])), 4).answer(), "a=2 b=1 c=1");
    assert_eq!(World::new(fleet, &format!("{spread}, {PACKING}"), 4).answer(), "a=3 c=1");
    assert!(
        World::new(fleet, spread, 1)
            .answer()
            .ends_with("! needs 2 regions; the 1 cluster that the other rules allow can cover 1")
    );
}

#[test]
fn regions_get_equal_shares_first_and_headroom_outlasts_the_loss_of_any() {
    let fleet = "a:region=r1 b:region=r1 c:region=r2 d:region=r3";
    assert_eq!(World::new(fleet, "divide: {evenAcross: region}", 12).answer(), "a=2 b=2 c=4 d=4");
    let headroom = "divide: {evenAcross: region, headroom: true}";
    assert_eq!(World::new(fleet, headroom, 12).answer(), "a=3 b=3 c=6 d=6");
    assert_eq!(World::new(fleet, headroom, 12).join("d:region=r3:room=2").answer(), "a=5 b=5 c=10 d=2");
    assert_eq!(
        World::new(fleet, headroom, 12).holding("a=3 b=3 c=6 d=6").set("d", Presence::Lost).answer(),
        "a=3 b=3 c=6"
    );
    assert_eq!(World::new("a:region=r1", headroom, 2).answer(), "a=2 ! needs 2 regions; 1 has an eligible cluster");
    assert_eq!(
        World::new("a:region=r1 b:region=r2:room=1", headroom, 4).answer(),
        "a=3 b=1 ! headroom needs room for all 4 replicas outside any one region"
    );
}

#[test]
fn survivors_give_nothing_up_to_a_stand_in_that_covers_no_new_region() {
    let policy = "clusters: 3, spread: [{by: region, minDomains: 3}], divide: {evenAcross: region, headroom: true}";
    let mut world = World::new("a:region=r1 b:region=r2 c:region=r3 d:region=r1", policy, 12);
    let answer = world.holding("a=6 b=6 c=6").set("c", Presence::Lost).answer();
    assert!(answer.starts_with("a=6 b=6 d=1 !"), "{answer}");
}

#[test]
fn a_total_of_zero_scales_down_and_keeps_the_placement() {
    assert_eq!(World::new("a b c", PACKING, 0).holding("b=3").answer(), "b=0");
    assert_eq!(World::new("a b c", "clusters: 2", 0).holding("a=1 c=2").answer(), "a=0 c=0");
}

#[test]
fn an_autoscalers_ceiling_is_divided_in_step_with_the_shares() {
    let mut world = World::new("a b c", &weights(&[3, 2, 1]), 12);
    world.max_replicas = Some(60);
    assert_eq!(
        world.place().targets.values().map(|target| target.max_replicas.unwrap()).collect::<Vec<_>>(),
        [30, 20, 10]
    );
}

#[test]
fn a_count_of_clusters_is_filled_by_those_that_have_room_and_moves_as_few_as_it_can() {
    let fleet = "a:room=2 b:room=3 c:room=1 d:room=8 e:room=9";
    assert_eq!(World::new(fleet, "clusters: 2", 17).answer(), "d=8 e=9");
    assert_eq!(World::new(fleet, "clusters: 2", 12).holding("a=2 b=3").answer(), "b=3 e=9");
    assert_eq!(World::new(fleet, "clusters: 2, fit: Ignore", 12).holding("a=2 b=3").answer(), "a=6 b=6");
}

#[test]
fn a_cordoned_or_silent_cluster_keeps_its_share_and_gets_no_more() {
    assert_eq!(
        World::new("a:taint=NoSchedule b c d:taint=NoSchedule", "", 12).holding("a=2 b=2 c=2").cut("b").answer(),
        "a=2 b=2 c=8"
    );
}

#[test]
fn headroom_holds_with_a_count_of_clusters_and_with_a_fallback() {
    let with = |rules: &str| format!("divide: {{evenAcross: region, headroom: true}}, {rules}");
    let lopsided = "a:region=r1 b:region=r1 c:region=r1 d:region=r1 e:region=r2 f:region=r3";
    assert_eq!(World::new(lopsided, &with("clusters: 6"), 6).answer(), "a=1 b=1 c=1 d=1 e=3 f=3");
    let fleet = "a:region=r1:room=6 b:region=r2:room=1 c:region=r3:room=10";
    assert_eq!(World::new(fleet, &with("clusters: 2"), 6).holding("a=5 b=1").answer(), "a=6 c=6");
    assert_eq!(
        World::new(fleet, &with("match: {names: [a, b]}, fallback: [{match: {all: true}}]"), 6).answer(),
        "a=5 b=1 c=5"
    );
    let lost = World::new("a:region=r1 b:region=r2 c:region=r3", &with("clusters: 2"), 6)
        .holding("a=6 b=6")
        .set("a", Presence::Lost)
        .answer();
    assert_eq!(lost, "b=6 c=1");
}

#[test]
fn a_copy_at_zero_that_cannot_grow_does_not_fill_a_place() {
    assert_eq!(World::new("a:room=0 b c", "clusters: 2", 4).holding("a=0 b=0").answer(), "b=2 c=2");
}

#[test]
fn the_first_stage_of_an_install_does_not_take_the_shares_of_the_later_ones() {
    let cases = [
        ("Capacity", "a:room=20 b:room=40 c:room=20", "a=3", "a=3 b=6 c=3"),
        ("Packing", "a:room=8 b:room=9 c:room=5", "a=3", "a=3 b=9"),
    ];
    for (by, fleet, first_stage, whole) in cases {
        let mut world = World::new(fleet, &format!("divide: {{by: {by}}}"), 12);
        assert_eq!(world.answer(), whole);
        assert_ne!(world.holding(first_stage).answer(), whole, "after an install, that is growth");
        world.installing = true;
        assert_eq!(world.answer(), whole);
    }
}

//! Which clusters, and the reasons given.

use atoll_api::ZoneSpread;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::world::World;

#[test]
fn two_of_four_clusters_with_a_skew_of_one_come_from_different_regions() {
    let fleet = "a1:region=a a2:region=a b1:region=b b2:region=b";
    let answer = World::new(
        fleet,
        "clusters: 2, spread: [{by: region, maxSkew: 1}], prefer: [{weight: 9, match: {regions: [a]}}]",
        None,
    )
    .answer();
    assert_eq!(answer.replace(char::is_numeric, ""), "a b");
}

#[test]
fn a_valid_set_is_found_where_the_best_first_choice_leads_nowhere() {
    let policy = "clusters: 2, spread: [{by: region, minDomains: 2}, {by: 'label:rack', minDomains: 2}], prefer: [{weight: 9, match: {names: [a]}}]";
    let world = World::new("a:region=r1:rack=x b:region=r1:rack=y c:region=r2:rack=x", policy, None);
    assert_eq!(world.answer(), "b c");
    assert_eq!(world.why("a"), "spread: taking it would break the spread");
}

#[test]
fn regions_of_one_name_are_told_apart_by_provider() {
    assert_eq!(
        World::new("a:provider=p:region=r b:provider=q:region=r", "spread: [{by: region, minDomains: 2}]", None)
            .answer(),
        "a b"
    );
}

#[test]
fn impossible_rules_give_the_best_partial_placement_and_the_shortfall_in_words() {
    let fleet = "a:region=r1 b:region=r2 c:region=r2 d:region=r2";
    let shortfall = |policy| World::new(fleet, policy, None).place().shortfall.unwrap();
    assert_eq!(shortfall("spread: [{by: region, minDomains: 3}]"), "needs 3 regions; 2 have an eligible cluster");
    assert_eq!(shortfall("clusters: 5"), "needs 5 clusters; 4 are eligible");
    assert_eq!(
        shortfall("clusters: 4, spread: [{by: region, maxSkew: 1}]"),
        "needs 4 clusters; of the 4 that are eligible, a maxSkew of 1 by region allows 3"
    );
    assert_eq!(
        shortfall("clusters: 1, spread: [{by: region, minDomains: 2}]"),
        "needs 2 regions; the 1 cluster that the other rules allow can cover 1"
    );
    assert_eq!(
        shortfall("spread: [{by: zone, minDomains: 2}]"),
        "no cluster is eligible: 4 without the key of spread[0]"
    );
}

#[test]
fn a_fallback_is_used_only_for_what_the_match_cannot_supply() {
    let fleet = "a:region=eu b:region=eu c:region=us d:region=ap";
    let with = |rules: &str| {
        World::new(
            fleet,
            &format!(
                "match: {{regions: [eu]}}, fallback: [{{match: {{regions: [us]}}}}, {{match: {{all: true}}}}], {rules}"
            ),
            None,
        )
    };
    assert_eq!(with("").answer(), "a b");
    assert_eq!(with("clusters: 2, spread: [{by: region, maxSkew: 1}]").answer(), "a b");
    assert_eq!(with("clusters: 3").answer(), "a b c");
    assert_eq!(with("spread: [{by: region, minDomains: 2}]").answer(), "a b c");
    assert_eq!(with("").join("a:region=eu:taint=NoExecute b:region=eu:taint=NoSchedule").answer(), "c");
}

#[test]
fn taints_and_fit_gate_additions_and_only_no_execute_moves_what_is_there() {
    let fleet = "a:taint=NoSchedule b:taint=NoExecute c:room=0 d";
    assert_eq!(World::new(fleet, "", None).answer(), "d");
    assert_eq!(World::new(fleet, "", None).holding("a b c").answer(), "a c d");
    assert_eq!(World::new(fleet, "tolerations: [{key: t, effect: NoExecute}], fit: Ignore", None).answer(), "b c d");
    assert_eq!(World::new(fleet, "tolerations: [{key: t, value: other}]", None).answer(), "d");
    assert_eq!(World::new(fleet, "tolerations: [{operator: Exists}]", None).answer(), "a b d");
}

#[test]
fn a_change_moves_only_what_it_must() {
    let policy = |count| {
        format!(
            "clusters: {count}, spread: [{{by: region, maxSkew: 1}}], prefer: [{{weight: 9, match: {{names: [new]}}}}]"
        )
    };
    let mut world = World::new("a:region=r1 b:region=r1 c:region=r2 d:region=r2 new:region=r1", &policy(2), None);
    assert_eq!(world.holding("b d").answer(), "b d");
    assert_eq!(world.set_policy(&policy(3)).answer(), "b d new");
    assert_eq!(world.set_policy(&policy(2)).join("d:region=r2:taint=NoExecute").answer(), "b c");
}

#[test]
fn zones_that_are_allowed_and_spread_reach_the_pods() {
    let world = World::new(
        "a:zones=x+y+z b:zones=x c:zones=z",
        "match: {zones: [x, 'y']}, spread: [{by: zone, minDomains: 2}]",
        None,
    );
    let targets = world.place().targets;
    assert_eq!(
        (&targets["a"].zones, targets["a"].zone_spread),
        (&vec!["x".to_owned(), "y".to_owned()], Some(ZoneSpread::Required))
    );
    assert_eq!(
        (targets["b"].zones.len(), targets["b"].zone_spread, targets.len()),
        (0, Some(ZoneSpread::Preferred), 2)
    );
}

#[test]
fn each_cluster_is_told_the_rule_that_decided() {
    let fleet = "best:env=p good:env=p plain:env=p dev:env=d bare tainted:env=p:taint=NoSchedule full:env=p:room=0 away:env=p spare:env=s";
    let policy = "match: {expression: \"cluster.labels.env == 'p'\"}, clusters: 2, fallback: [{match: {names: [spare]}}], \
                  prefer: [{weight: 1, match: {names: [best]}}]";
    let mut world = World::new(fleet, policy, None);
    world.holding("good").cut("away");
    let expected = [
        ("good", "match: it matches, and it has the application already"),
        ("best", "prefer: it matches, and it is preferred"),
        ("plain", "prefer: preferred clusters fill the 2 places"),
        ("spare", "fallback: clusters that come before this fallback fill the 2 places"),
        ("dev", "match.expression: the expression is false for it, and no fallback matches it"),
        ("bare", "match.expression: it lacks a key that the expression reads, and no fallback matches it"),
        ("tainted", "tolerations: its taint t:NoSchedule is not tolerated"),
        ("full", "fit: the application needs 1 pods, and it has 0 free"),
        ("away", "cluster: it cannot be reached, and so is given nothing new"),
    ];
    for (cluster, why) in expected {
        assert_eq!(world.why(cluster), why);
    }
}

#[test]
fn flaws_are_refused_by_name() {
    let cases = [
        (
            "divide: {weights: [{match: {all: true}, weight: 0}]}",
            "spec.divide.weights[0].weight: it is 0, and must be at least 1",
        ),
        ("prefer: [{match: {all: true}, weight: -3}]", "spec.prefer[0].weight: it is -3, and must be at least 1"),
        ("prefer: [{match: {providers: [p], region: [r]}, weight: 1}]", "spec.prefer[0].match.region: unknown field"),
        ("clusters: 0", "spec.clusters: it is 0"),
        ("spread: [{by: rack}]", "spec.spread[0].by: write region, zone, provider or label:KEY"),
        ("spread: [{by: zone, maxSkew: 1}]", "spec.spread[0].maxSkew: it needs `clusters`"),
        ("divide: {headroom: true}", "spec.divide.headroom: it needs `evenAcross`"),
        (
            "divide: {by: Packing, weights: [{match: {all: true}, weight: 1}]}",
            "spec.divide.weights: they count only with `by: Weight`",
        ),
        ("tolerations: [{}]", "spec.tolerations[0]: give a key"),
        (
            "match: {expression: 'lists.range(900).all(x, lists.range(900).all(y, true))'}",
            "spec.match.expression: for the cluster a: the expression costs more than its budget",
        ),
    ];
    for (policy, expected) in cases {
        let flaw = World::new("a", policy, 1).ask(|_, _| ()).unwrap_err().to_string();
        assert!(flaw.starts_with(expected), "{policy}: {flaw}");
    }
}

#[test]
fn a_search_that_reaches_its_bound_says_so_and_still_gives_a_valid_set() {
    let mut random = SmallRng::seed_from_u64(3);
    let labels = ["k1", "k2", "k3", "k4", "k5", "k6"];
    let fleet: String = (0..300)
        .map(|index| {
            format!(" c{index}{}", labels.map(|key| format!(":{key}=v{}", random.random_range(0..20))).concat())
        })
        .collect();
    let policy = format!(
        "clusters: 20, spread: [{}]",
        labels.map(|key| format!("{{by: 'label:{key}', maxSkew: 1}}")).join(", ")
    );
    let world = World::new(&fleet, &policy, None);
    let placement = world.place();
    assert!(placement.summary().contains("the search stopped at its bound"), "{}", placement.summary());
    assert!(placement.targets.len() >= 5, "{}", placement.summary());
    for key in labels {
        let chosen = world.sites.iter().filter(|site| placement.targets.contains_key(&site.name));
        let values: std::collections::BTreeSet<_> =
            chosen.map(|site| &site.cluster.metadata.labels.as_ref().unwrap()[key]).collect();
        assert_eq!(values.len(), placement.targets.len());
    }
}

#[test]
fn a_selector_that_passes_a_cluster_over_names_the_label() {
    let selector = "{matchLabels: {env: prod}, matchExpressions: [{key: ring, operator: NotIn, values: [canary]}]}";
    let world = World::new("a:env=prdo b c:env=prod:ring=canary", &format!("match: {{labels: {selector}}}"), None);
    assert_eq!(world.why("a"), "match.labels: its label env=prdo is not selected");
    assert_eq!(world.why("b"), "match.labels: it has no label env");
    assert_eq!(world.why("c"), "match.labels: its label ring=canary is not selected");
}

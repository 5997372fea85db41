//! Small, tight fleets, against a search of every subset that shares no code with the scheduler.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::Decision;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::SliceRandom};

use crate::world::World;

#[derive(Clone, Debug)]
struct Site {
    provider: u8,
    region: u8,
    zones: Vec<u8>,
    rack: Option<u8>,
    /// 0 for the match, then the fallbacks; 3 is outside them all.
    tier: usize,
    score: u32,
    held: bool,
    cordoned: bool,
    room: u32,
}

#[derive(Debug)]
struct Rule {
    by: &'static str,
    required: bool,
    min_domains: Option<usize>,
    max_skew: Option<usize>,
}

#[derive(Debug)]
struct Case {
    sites: Vec<Site>,
    rules: Vec<Rule>,
    count: Option<usize>,
}

impl Case {
    fn new(random: &mut SmallRng, counted: bool) -> Self {
        let site = |random: &mut SmallRng| {
            let in_zones = random.random_range(0..8u8);
            Site {
                provider: random.random_range(0..2),
                region: random.random_range(0..2),
                zones: (0..3).filter(|zone| in_zones >> zone & 1 == 1).collect(),
                rack: random.random_bool(0.9).then(|| random.random_range(0..3)),
                tier: [0, 0, 0, 0, 0, 1, 1, 2, 3][random.random_range(0..9)],
                score: random.random_range(0..4),
                held: random.random_bool(0.25),
                cordoned: random.random_bool(0.1),
                room: random.random_range(1..7),
            }
        };
        let rule = |random: &mut SmallRng| {
            let max_skew = (counted && random.random_bool(0.6)).then(|| [0, 1, 1, 1, 2][random.random_range(0..5)]);
            Rule {
                by: ["provider", "region", "zone", "label:rack"][random.random_range(0..4)],
                required: random.random_bool(0.75),
                min_domains: (max_skew.is_none() || random.random_bool(0.4)).then(|| random.random_range(1..5)),
                max_skew,
            }
        };
        Self {
            sites: (0..random.random_range(1..=9)).map(|_| site(random)).collect(),
            rules: (0..random.random_range(0..=3)).map(|_| rule(random)).collect(),
            count: counted.then(|| random.random_range(1..=6)),
        }
    }

    fn world(&self, divide: &str, replicas: Option<u32>) -> World {
        let word = |(index, site): (usize, &Site)| {
            let zones = site.zones.iter().map(|zone| format!("z{zone}")).collect::<Vec<_>>().join("+");
            let optional = [
                (!zones.is_empty()).then(|| format!(":zones={zones}")),
                site.rack.map(|rack| format!(":rack=k{rack}")),
                site.cordoned.then(|| ":taint=NoSchedule".to_owned()),
            ];
            let optional: String = optional.into_iter().flatten().collect();
            format!(
                "c{index}:provider=p{}:region=r{}:tier=t{}:score=s{}:room={}{optional} ",
                site.provider, site.region, site.tier, site.score, site.room
            )
        };
        let number =
            |key: &str, value: Option<usize>| value.map(|value| format!("{key}: {value}, ")).unwrap_or_default();
        let rule = |rule: &Rule| {
            format!(
                "{{{}{}by: '{}', required: {}}},",
                number("minDomains", rule.min_domains),
                number("maxSkew", rule.max_skew),
                rule.by,
                rule.required
            )
        };
        let labelled = |key: &str, value: &str| format!("match: {{labels: {{matchLabels: {{{key}: {value}}}}}}}");
        let prefer: String =
            (1..4).map(|score| format!("{{weight: {score}, {}}},", labelled("score", &format!("s{score}")))).collect();
        let policy = format!(
            "{}, fallback: [{{{}}}, {{{}}}], {}spread: [{}], prefer: [{prefer}], {divide}",
            labelled("tier", "t0"),
            labelled("tier", "t1"),
            labelled("tier", "t2"),
            number("clusters", self.count),
            self.rules.iter().map(rule).collect::<String>(),
        );
        let mut world = World::new(&self.sites.iter().enumerate().map(word).collect::<String>(), &policy, replicas);
        let held = self.sites.iter().enumerate().filter(|(_, site)| site.held);
        world.holding(
            &held
                .map(|(index, _)| format!("c{index}{} ", if replicas.is_some() { "=1" } else { "" }))
                .collect::<String>(),
        );
        world
    }

    fn domains(&self, rule: &Rule, index: usize) -> Vec<[u8; 3]> {
        let Site { provider, region, zones, rack, .. } = &self.sites[index];
        match rule.by {
            "provider" => vec![[*provider, 0, 0]],
            "region" => vec![[*provider, *region, 0]],
            "zone" => zones.iter().map(|zone| [*provider, *region, *zone]).collect(),
            _ => rack.iter().map(|rack| [*rack, 0, 0]).collect(),
        }
    }

    fn eligible(&self) -> Vec<usize> {
        let has_keys = |index| self.rules.iter().all(|rule| !rule.required || !self.domains(rule, index).is_empty());
        let is_open = |site: &Site| site.tier < 3 && (site.held || !site.cordoned);
        (0..self.sites.len()).filter(|index| is_open(&self.sites[*index]) && has_keys(*index)).collect()
    }

    fn subsets(&self) -> impl Iterator<Item = Vec<usize>> {
        let eligible = self.eligible();
        (0..1u32 << eligible.len()).map(move |mask| {
            eligible.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1).map(|(_, index)| *index).collect()
        })
    }

    /// What the manual says is sought, in its order; `None` for a set that is not allowed.
    fn rank(&self, set: &[usize]) -> Option<[i64; 8]> {
        let last_tier = set.iter().map(|index| self.sites[*index].tier).max().unwrap_or(0);
        let (mut cover, mut unmet) = (0, 0);
        for rule in &self.rules {
            let rivals = self.eligible().into_iter().filter(|index| self.sites[*index].tier <= last_tier);
            let mut counts: BTreeMap<_, usize> =
                rivals.flat_map(|index| self.domains(rule, index)).map(|domain| (domain, 0)).collect();
            set.iter()
                .flat_map(|index| self.domains(rule, *index))
                .for_each(|domain| *counts.get_mut(&domain).unwrap() += 1);
            let skew = counts.values().max().unwrap_or(&0) - counts.values().min().unwrap_or(&0);
            let (excess, wanted) = (skew.saturating_sub(rule.max_skew.unwrap_or(skew)), rule.min_domains.unwrap_or(0));
            let covered = counts.values().filter(|count| **count > 0).count().min(wanted);
            match rule.required {
                true if excess > 0 => return None,
                true => cover += covered as i64,
                false => unmet += (wanted - covered + excess) as i64,
            }
        }
        let sum = |of: &dyn Fn(&Site) -> u32| set.iter().map(|index| i64::from(of(&self.sites[*index]))).sum::<i64>();
        let [first, second, third] = [0, 1, 2].map(|tier| sum(&|site| (site.tier == tier).into()));
        let rank = [
            set.len() as i64,
            cover,
            sum(&|site| site.held.into()),
            first,
            second,
            third,
            -unmet,
            sum(&|site| site.score),
        ];
        self.count.is_none_or(|count| set.len() <= count).then_some(rank)
    }

    fn full_cover(&self) -> i64 {
        self.rules.iter().filter(|rule| rule.required).filter_map(|rule| rule.min_domains).sum::<usize>() as i64
    }
}

fn chosen(world: &World) -> Vec<usize> {
    world.place().targets.keys().map(|name| name.as_str()[1..].parse().unwrap()).collect()
}

/// The order of the fleet does not matter, and scheduling again changes nothing.
fn assert_steady(mut world: World, random: &mut SmallRng, case: &Case) {
    let (first, answer) = (world.place(), world.answer());
    world.sites.shuffle(random);
    assert_eq!(world.place().targets, first.targets, "the order mattered: {case:?}");
    let cordoned: BTreeSet<_> =
        world.sites.iter().filter(|site| !site.cluster.spec.taints.is_empty()).map(|site| site.name.clone()).collect();
    // A cordoned cluster that was dropped is no longer eligible, which makes it another question.
    if world.standing.keys().all(|name| !cordoned.contains(name) || first.targets.contains_key(name)) {
        world.standing = first
            .targets
            .iter()
            .map(|(name, target)| (name.clone(), Decision::to_run(name.clone(), 1, target.clone())))
            .collect();
        assert!(
            world.place().targets == first.targets,
            "{answer} became {}: {:?} {:?} {case:?}",
            world.answer(),
            world.policy.divide,
            world.replicas
        );
    }
}

#[test]
fn the_chosen_set_is_as_good_as_any_subset() {
    let (mut random, mut satisfied) = (SmallRng::seed_from_u64(1), 0);
    for _ in 0..3000 {
        let case = Case::new(&mut random, true);
        let world = case.world("", None);
        let (best, placement) = (case.subsets().filter_map(|set| case.rank(&set)).max().unwrap(), world.place());
        assert_eq!(case.rank(&chosen(&world)), Some(best), "{case:?}");
        assert_eq!(
            placement.shortfall.is_none(),
            Some(best[0] as usize) == case.count && best[1] == case.full_cover(),
            "{case:?}"
        );
        assert!(!placement.summary().contains("its bound"));
        satisfied += usize::from(placement.shortfall.is_none());
        assert_steady(world, &mut random, &case);
    }
    assert!((600..2400).contains(&satisfied), "{satisfied} of the cases could be satisfied, so they are not tight");
}

#[test]
fn replicas_are_placed_whenever_some_set_has_the_room_and_the_domains() {
    let (mut random, mut satisfied) = (SmallRng::seed_from_u64(2), 0);
    for round in 0..3000 {
        let (case, replicas) = (Case::new(&mut random, round % 2 == 0), random.random_range(1..14u32));
        let by = ["Weight", "Capacity", "Packing"][random.random_range(0..3)];
        let world = case.world(&format!("divide: {{by: {by}}}"), Some(replicas));
        let room = |index: &usize| if case.sites[*index].cordoned { 1 } else { case.sites[*index].room };
        let will_do = |set: &Vec<usize>| {
            let is_sized = case.count.is_none_or(|count| set.len() == count.min(replicas as usize));
            is_sized
                && set.len() <= replicas as usize
                && set.iter().map(room).sum::<u32>() >= replicas
                && case.rank(set).is_some_and(|rank| rank[1] == case.full_cover())
        };
        let placement = world.place();
        assert_eq!(
            placement.shortfall.is_none(),
            case.subsets().any(|set| will_do(&set)),
            "{by} {replicas} {} {case:?}",
            world.answer()
        );
        let shares: Vec<_> = placement.targets.values().map(|target| target.replicas.unwrap().unsigned_abs()).collect();
        assert!(shares.iter().zip(&chosen(&world)).all(|(share, index)| (1..=room(index)).contains(share)), "{case:?}");
        if placement.shortfall.is_none() {
            assert_eq!(shares.iter().sum::<u32>(), replicas, "{case:?}");
            assert_eq!(case.rank(&chosen(&world)).map(|rank| rank[1]), Some(case.full_cover()), "{case:?}");
            satisfied += 1;
        }
        assert_steady(world, &mut random, &case);
    }
    assert!((600..2400).contains(&satisfied), "{satisfied} of the cases could be satisfied, so they are not tight");
}

#[test]
fn even_shares_and_headroom_are_steady_too() {
    let mut random = SmallRng::seed_from_u64(3);
    for round in 0..3000 {
        let (case, replicas) = (Case::new(&mut random, round % 2 == 0), random.random_range(1..14u32));
        let (by, headroom) = (["Weight", "Capacity", "Packing"][random.random_range(0..3)], random.random_bool(0.5));
        let divide = format!("divide: {{by: {by}, evenAcross: region, headroom: {headroom}}}");
        assert_steady(case.world(&divide, Some(replicas)), &mut random, &case);
    }
}

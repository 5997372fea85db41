//! One whole decision.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use atoll_api::{ClusterName, DivideBy, Flaw, Tailoring, WorkloadRef, ZoneSpread};
use k8s_openapi::jiff::Timestamp;

use crate::{
    Divided, Request, Ruling,
    ceiling::{self, Ceilings},
    choose::{Choice, Pool, Promotion},
    divide::{Divider, sum},
    domain::Key,
    explain,
    rules::Spread,
    screen::{Candidate, Screening, screen},
    search::{Kept, Merit, Rule, STEPS_TO_FIND, STEPS_TO_IMPROVE},
    webster::{Party, apportion},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The chosen clusters, and what each is to run.
    pub targets: BTreeMap<ClusterName, Tailoring>,
    /// What the policy asks for and cannot have. The targets are then the best that can be done.
    pub shortfall: Option<String>,
    /// Whatever else a person should know.
    pub notes: Vec<String>,
    /// Why failover is frozen, where it would otherwise move the application.
    pub frozen: Option<String>,
    /// While the brake is on, with or without `failover`: a silence that began after this may be the hub's own.
    pub doubted_from: Option<Timestamp>,
    /// For each member of the fleet, in its order.
    pub rulings: Vec<Ruling>,
    /// When the decision could change with nothing changed but the time.
    pub review_at: Option<Timestamp>,
    /// More room on some cluster could change it.
    pub wants_room: bool,
    /// The one whose replicas are divided.
    pub(crate) workload: Option<Arc<WorkloadRef>>,
    /// The replicas that must be healthy elsewhere for a cluster to give up its own.
    pub(crate) total: u32,
    /// What a cluster runs that has the manifests as they are.
    pub(crate) declared: u32,
    /// The clusters that were given up and are not yet trusted again.
    pub(crate) failed_over: BTreeSet<ClusterName>,
    /// Those will be chosen again, and so keep their copies.
    pub(crate) awaits_return: bool,
    /// And then get back the very shares that they had.
    pub(crate) goes_back: bool,
}

impl Placement {
    /// The chosen count and whatever else there is to say, on one line.
    pub fn summary(&self) -> String {
        let chosen = format!("{} chosen", explain::counted(self.targets.len(), "cluster"));
        [self.shortfall.clone().unwrap_or(chosen)]
            .into_iter()
            .chain(self.notes.iter().cloned())
            .collect::<Vec<_>>()
            .join("; ")
    }
}

/// An error is a flaw in the policy that shows only on some cluster, such as an expression that fails there.
pub fn place(request: &Request<'_>) -> Result<Placement, Flaw> {
    ceiling::within(request, |ceilings| place_under(request, ceilings))
}

fn place_under(request: &Request<'_>, ceilings: &Ceilings) -> Result<Placement, Flaw> {
    let Request { rules, demand, .. } = request;
    let screening = screen(request, ceilings)?;
    let divided = demand.divided.as_ref();
    let headroom = Headroom::of(request, &screening);
    let spreads = spreads(request, headroom);
    let memberships: Vec<_> = spreads.iter().map(|spread| screening.membership(request, spread.key)).collect();
    let search_rules = spreads.iter().zip(&memberships).map(|(spread, membership)| Rule {
        membership,
        required: spread.required,
        min_domains: spread.min_domains,
        max_skew: spread.max_skew,
    });
    let pool = Pool { candidates: &screening.candidates, rules: &search_rules.collect::<Vec<_>>() };

    let replicas = divided.map_or(0, |divided| divided.total);
    let count = rules.count.map(|count| if replicas > 0 { count.min(replicas as usize) } else { count });
    let promotion = match (replicas, rules.even_across) {
        (0, _) => Promotion::Clusters,
        (_, Some(_)) => Promotion::Tiers,
        (_, None) => Promotion::None,
    };
    let mut choice = count.map_or_else(
        || pool.every_match(promotion),
        |count| {
            let spare = if headroom == Headroom::Wanted && count > 1 { replicas.div_ceil(count as u32 - 1) } else { 0 };
            pool.so_many(count, [replicas.saturating_add(spare), replicas])
        },
    );
    let (mut shortfalls, mut notes) = (Vec::new(), Vec::new());
    shortfalls.extend(
        count.and_then(|count| explain::count_shortfall(count, choice.chosen.len(), pool.candidates.len(), &spreads)),
    );
    if count < rules.count {
        notes.push(format!("{} can be on no more clusters than that", explain::counted(replicas as usize, "replica")));
    }
    let shares =
        divided.map(|divided| share_out(request, divided, &screening, pool, &mut choice, headroom, &mut shortfalls));
    let used: Vec<_> = match &shares {
        Some(shares) if replicas > 0 => (0..shares.len()).filter(|id| shares[*id] > 0).collect(),
        // A total of zero scales down, and keeps the placement.
        Some(_) if count.is_none() && pool.candidates.iter().any(is_placed) => {
            (0..pool.candidates.len()).filter(|id| is_placed(&pool.candidates[*id])).collect()
        }
        _ => choice.chosen.clone(),
    };
    for (spread, membership) in
        spreads.iter().zip(&memberships).filter(|(spread, _)| spread.required && (divided.is_none() || replicas > 0))
    {
        shortfalls.extend(explain::domain_shortfall(
            spread,
            membership.covered(used.iter().copied()),
            membership.domains,
            used.len(),
        ));
    }

    let mut rulings = screening.rulings.clone();
    explain::rule_on_candidates(pool.candidates, &choice, &used, count.is_some(), &mut rulings);
    if pool.candidates.is_empty() {
        shortfalls = vec![explain::nothing_eligible(request, &rulings)];
    }
    let cramped = rulings.iter().filter(|ruling| **ruling == Ruling::NoRoom).count();
    if cramped > 0 && !pool.candidates.is_empty() && (!shortfalls.is_empty() || (count.is_none() && divided.is_none()))
    {
        notes.push(format!("{} left out for lack of room", explain::counted(cramped, "cluster")));
    }
    if choice.bounded {
        notes.push(format!("the search stopped at its bound ({STEPS_TO_FIND} steps to find a set, {STEPS_TO_IMPROVE} to improve it), so a better set may exist"));
    }
    notes.extend(screening.frozen.iter().map(|why| format!("failover is frozen: {why}")));

    let targets: BTreeMap<_, _> = tailor(request, pool.candidates, &used, shares.as_deref()).collect();
    let is_capped = |shares: &Vec<u32>| {
        rules.by == DivideBy::Weight && used.iter().any(|id| shares[*id] == pool.candidates[*id].cap)
    };
    let goes_back = rules.failover.is_some_and(|failover| failover.goes_back);
    Ok(Placement {
        wants_room: rules.needs_room
            && (!shortfalls.is_empty() || (cramped > 0 && count.is_none()) || shares.as_ref().is_some_and(is_capped)),
        shortfall: (!shortfalls.is_empty()).then(|| shortfalls.join("; ")),
        total: shares.as_deref().map_or(0, sum).max(replicas),
        workload: divided.map(|divided| Arc::new(divided.workload.clone())),
        declared: divided.map_or(0, |divided| divided.declared),
        awaits_return: goes_back || rules.count.is_none(),
        failed_over: screening.failed_over.clone(),
        frozen: screening.frozen.clone(),
        doubted_from: screening.doubted_from,
        review_at: screening.review_at,
        goes_back,
        targets,
        notes,
        rulings,
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Headroom {
    None,
    Wanted,
    /// A whole domain is lost, which is what the headroom was for.
    Spent,
}

impl Headroom {
    fn of(request: &Request<'_>, screening: &Screening) -> Self {
        let has_replicas = request.demand.divided.as_ref().is_some_and(|divided| divided.total > 0);
        let Some(key) = request.rules.even_across.filter(|_| request.rules.headroom && has_replicas) else {
            return Self::None;
        };
        let domains =
            |member: usize, matcher: usize| key.domains(request.fleet[member].cluster, &request.rules.tiers[matcher]);
        let sound = screening.candidates.iter().filter(|candidate| candidate.merit.tier == candidate.matcher);
        let alive: BTreeSet<_> = sound.flat_map(|candidate| domains(candidate.member, candidate.matcher)).collect();
        let held =
            screening.absent.iter().filter(|(member, _)| screening.failed_over.contains(request.fleet[*member].name));
        if held.flat_map(|(member, matcher)| domains(*member, *matcher)).all(|domain| alive.contains(&domain)) {
            Self::Wanted
        } else {
            Self::Spent
        }
    }
}

/// The policy's rules of spread, and those that it implies.
fn spreads<'a>(request: &Request<'a>, headroom: Headroom) -> Vec<Spread<'a>> {
    let rules = request.rules;
    // A rule with no numbers asks for clusters as even as can be had.
    let evened = |spread: &Spread<'a>| match (spread.min_domains, spread.max_skew) {
        (0, None) => Spread { required: false, max_skew: Some(1), ..*spread },
        _ => *spread,
    };
    let mut spreads: Vec<_> = rules.spreads.iter().map(evened).collect();
    if let Some(key) = rules.even_across.filter(|_| headroom == Headroom::Wanted)
        && !spreads.iter().any(|spread| spread.key == key && spread.required && spread.min_domains >= 2)
    {
        spreads.push(Spread { key, required: true, min_domains: 2, max_skew: None });
    }
    spreads
}

fn share_out(
    request: &Request<'_>,
    divided: &Divided,
    screening: &Screening,
    pool: Pool<'_>,
    choice: &mut Choice,
    headroom: Headroom,
    shortfalls: &mut Vec<String>,
) -> Vec<u32> {
    let (rules, candidates, wanted) = (request.rules, pool.candidates, divided.total);
    let even_across = rules.even_across.map(|key| screening.membership(request, key));
    let mut divider = Divider {
        candidates,
        by: rules.by,
        even_across: even_across.as_ref(),
        floors: vec![0; candidates.len()],
        installing: request.installing,
    };
    if wanted == 0 {
        return divider.floors;
    }
    // A count is of clusters that run it. Packing may use fewer, unless that would upset a skew.
    if rules.count.is_some()
        && (rules.by != DivideBy::Packing || pool.rules.iter().any(|rule| rule.required && rule.max_skew.is_some()))
    {
        choice.chosen.iter().for_each(|id| divider.floors[*id] = 1);
    }
    let mut ample = (headroom != Headroom::None).then(|| divider.with_headroom(wanted, &choice.chosen)).flatten();
    // Headroom that the match has no room for is something that it cannot supply.
    for tiers in (1..=choice.reserves.len()).take_while(|_| headroom == Headroom::Wanted) {
        if ample.is_some() {
            break;
        }
        let mut wider = [choice.chosen.clone(), choice.reserves[..tiers].concat()].concat();
        wider.sort_unstable();
        ample = divider.with_headroom(wanted, &wider);
        if ample.is_some() {
            (choice.chosen, choice.reserves) = (wider, choice.reserves.split_off(tiers));
        }
    }
    let mut total = ample.unwrap_or(wanted);
    if headroom == Headroom::Spent {
        let held = sum(&candidates.iter().map(|candidate| candidate.held).collect::<Vec<_>>());
        // The survivors are the copies that are known to work, so they give nothing up to a stand-in.
        if held <= total {
            choice.chosen.iter().for_each(|id| divider.floors[*id] = divider.floors[*id].max(candidates[*id].held));
        }
        total = held.clamp(wanted, total);
    }
    let mut shares = divider.divide(total, choice);
    let used: Vec<_> = (0..shares.len()).filter(|id| shares[*id] > 0).collect();
    // Where the placed clusters cover the domains, the replicas set aside stay among them, even if others would do as well.
    let placed: Vec<_> = (0..shares.len()).filter(|id| candidates[*id].held > 0).collect();
    let drops_some = pool.is_covered_by(&placed) && placed.iter().any(|id| shares[*id] == 0);
    if !pool.is_covered_by(&used) || (drops_some && even_across.is_some()) {
        let (seeds, bounded) = pool.covering(choice, total as usize, |id| {
            let Candidate { held, weight, room, merit, .. } = candidates[id];
            let kept = match (held > 0, shares[id] > 0) {
                (true, _) => Kept::Placed,
                (false, true) => Kept::Present,
                (false, false) => Kept::No,
            };
            let size = if rules.by == DivideBy::Weight { weight } else { room };
            Merit { kept, score: i64::from(size) + (i64::from(shares[id] > 0) << 31), ..merit }
        });
        seeds.iter().for_each(|seed| divider.floors[*seed] = divider.floors[*seed].max(1));
        choice.bounded |= bounded;
        shares = divider.divide(total, choice);
    }
    if sum(&shares) < wanted {
        shortfalls.push(format!(
            "needs room for {}; there is room for {}",
            explain::counted(wanted as usize, "replica"),
            sum(&shares)
        ));
    } else if let (Headroom::Wanted, Some(key), Some(domains)) = (headroom, rules.even_across, &even_across)
        && !divider.survives(wanted, &shares)
        && domains.covered(choice.chosen.iter().copied()) > 1
    {
        shortfalls.push(format!("headroom needs room for all {wanted} replicas outside any one {key}"));
    }
    shares
}

fn is_placed(candidate: &Candidate) -> bool {
    candidate.merit.kept == Kept::Placed
}

/// What each of the clusters in use is to run.
fn tailor(
    request: &Request<'_>,
    candidates: &[Candidate],
    used: &[usize],
    shares: Option<&[u32]>,
) -> impl Iterator<Item = (ClusterName, Tailoring)> {
    let divided = request.demand.divided.as_ref();
    let ceilings = divided.and_then(|divided| divided.max_total).zip(shares).map(|(most, shares)| {
        let party = |id: &usize| Party { weight: shares[*id], floor: shares[*id], cap: u32::MAX, held: 0 };
        apportion(most, &used.iter().map(party).collect::<Vec<_>>())
    });
    let by_zone =
        request.rules.spreads.iter().filter(|spread| spread.key == Key::Zone).map(|spread| spread.required).max();
    let workload = divided.map(|divided| Arc::new(divided.workload.clone()));
    // In the fleet's order, which is that of memory and usually that of the names too.
    let mut in_order: Vec<_> = used.iter().enumerate().map(|(index, id)| (candidates[*id].member, index, id)).collect();
    in_order.sort_unstable_by_key(|(member, ..)| *member);
    in_order.into_iter().map(move |(_, index, id)| {
        let (member, matcher) = (&request.fleet[candidates[*id].member], &request.rules.tiers[candidates[*id].matcher]);
        let allowed = matcher.zones_of(member.cluster).count();
        let zones = if allowed < member.cluster.spec.zones.len() {
            matcher.zones_of(member.cluster).map(str::to_owned).collect()
        } else {
            Vec::new()
        };
        let tailoring = Tailoring {
            workload: workload.clone(),
            replicas: shares.map(|shares| shares[*id].cast_signed()),
            max_replicas: ceilings.as_ref().map(|ceilings| ceilings[index].cast_signed()),
            zones,
            // With one zone there is nothing to insist on, and its nodes may not even carry the label.
            zone_spread: by_zone
                .map(|required| if required && allowed > 1 { ZoneSpread::Required } else { ZoneSpread::Preferred }),
            drift: None,
        };
        (member.name.clone(), tailoring)
    })
}

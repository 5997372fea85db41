//! Replicas that no node of a cluster takes. What it has shown that it can run becomes its ceiling, and is remembered,
//! since its free room would only draw them back.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use atoll_api::{Ceiling, ClusterName, Flaw, Journal, whole_seconds};
use atoll_expr::Resources;
use k8s_openapi::jiff::Timestamp;

use crate::{Change, Member, Placement, Request, Sighting, explain::listed, time::later};

/// The least and the most time between two looks at whether a Cluster's status shows more room.
const LOOK_AGAIN: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(60)];

pub(crate) type Ceilings = BTreeMap<ClusterName, u32>;

/// What a cluster that can be reached says of the share that it has been given.
#[derive(Clone, Copy, Debug)]
pub struct Stranded {
    pub replicas: u32,
    pub since: Timestamp,
    /// It has been healthy at this revision.
    pub was_healthy: bool,
}

/// Places within the ceilings, as far as other clusters take what is over them. The rest stays where it is.
pub(crate) fn within(
    request: &Request<'_>,
    place: impl Fn(&Ceilings) -> Result<Placement, Flaw>,
) -> Result<Placement, Flaw> {
    let mut ceilings = request.bounds.ceilings.clone();
    ceilings.retain(|name, _| request.rules.failover.is_some() && !request.bounds.is_frozen(name));
    let mut unbounded = place(&Ceilings::new())?;
    if ceilings.is_empty() {
        return Ok(unbounded);
    }
    let names = listed(&Vec::from_iter(ceilings.keys()));
    let size = |placement: &Placement| -> u32 { placement.targets.values().map(|own| share(own.replicas)).sum() };
    let wanted = request.demand.divided.as_ref().map_or(u32::MAX, |divided| divided.total).min(size(&unbounded));
    let place = |ceilings: &Ceilings| unsplit(request, &unbounded, ceilings, &place);
    let mut bounded = place(&ceilings)?;
    let deficit = wanted.saturating_sub(size(&bounded));
    if deficit > 0 {
        ceilings.iter_mut().fold(deficit, |owed, (name, ceiling)| {
            let due = unbounded.targets.get(name).map_or(0, |target| share(target.replicas));
            let raise = due.saturating_sub(*ceiling).min(owed);
            *ceiling += raise;
            owed - raise
        });
        bounded = place(&ceilings)?;
    }
    let no_room = format!("no other cluster has room for all that cannot be scheduled on {names}");
    if size(&bounded) < wanted || (bounded.shortfall.is_some() && bounded.shortfall != unbounded.shortfall) {
        unbounded.notes.push(no_room);
        return Ok(Placement { wants_room: true, ..unbounded });
    }
    bounded.notes.push(if deficit > 0 { no_room } else { format!("what could not be scheduled on {names} has moved") });
    Ok(Placement { wants_room: bounded.wants_room || deficit > 0, ..bounded })
}

/// A move to other data waits for an Approval only where a cluster is left. So a part of a share must not make one.
fn unsplit(
    request: &Request<'_>,
    unbounded: &Placement,
    ceilings: &Ceilings,
    place: impl Fn(&Ceilings) -> Result<Placement, Flaw>,
) -> Result<Placement, Flaw> {
    let (bounded, per) = (place(ceilings)?, request.bounds.data_per);
    let chosen = request.fleet.iter().filter(|member| unbounded.targets.contains_key(member.name));
    let homes: BTreeSet<_> = chosen.map(|member| per.domain(member.cluster)).collect();
    let abroad = || request.fleet.iter().filter(|member| !homes.contains(&per.domain(member.cluster)));
    let leaves_none = unbounded.targets.keys().all(|name| bounded.targets.contains_key(name));
    if !leaves_none || !abroad().any(|member| bounded.targets.contains_key(member.name)) {
        return Ok(bounded);
    }
    place(&ceilings.clone().into_iter().chain(abroad().map(|member| (member.name.clone(), 0))).collect())
}

/// Sets and lifts the journal's ceilings, for the next placement. Gives when to look again.
pub(crate) fn review(
    change: &Change<'_>,
    journal: &mut Journal,
    is_retried: bool,
    sight: &impl Fn(&ClusterName) -> Sighting,
) -> Option<Timestamp> {
    let Change { request, newest, stranded, .. } = *change;
    let Request { standing, now, .. } = *request;
    let (Some(failover), Some(course)) = (request.rules.failover, &journal.rollout) else {
        journal.ceilings.clear();
        return None;
    };
    let member = |name: &ClusterName| request.fleet.iter().find(|member| member.name == name);
    let (before, mut due) = (journal.ceilings.clone(), Vec::new());
    journal.ceilings.retain(|ceiling| {
        let Some(member) = member(&ceiling.cluster) else { return true };
        let runs_more = standing.get(member.name).is_some_and(|decision| {
            let is_its_share = !decision.leaving && decision.share.is_none();
            is_its_share
                && share(decision.tailoring.replicas) > ceiling.replicas
                && sight(member.name).healthy_at.is_some()
        });
        let has_grown = later(ceiling.since.0, failover.steady) <= now
            && room(request, member, Resources::default()) > ceiling.room;
        due.push(later(now, failover.steady.clamp(LOOK_AGAIN[0], LOOK_AGAIN[1])));
        !(is_retried
            || runs_more
            || has_grown
            || ((course.complete || course.reopened) && course.revision > ceiling.revision))
    });
    for (name, Stranded { replicas, since, was_healthy }) in stranded {
        let (Some(decision), Some(member)) = (standing.get(name), member(name)) else { continue };
        // An upgrade whose pods fit nowhere is for its rollout to judge.
        let is_on_trial = course.from.is_some()
            && !course.complete
            && decision.revision == course.revision
            && decision.excuse.is_none()
            && !course.reopened
            && !was_healthy;
        if decision.leaving || is_on_trial || is_retried {
            continue;
        }
        let fits = share(decision.tailoring.replicas).saturating_sub(*replicas);
        if later(*since, failover.after) > now {
            due.push(later(*since, failover.after));
        } else if !journal.ceilings.iter().any(|old| old.cluster == *name && old.replicas <= fits) {
            journal.ceilings.retain(|old| old.cluster != *name);
            // What the application frees by leaving is no growth.
            let freed = request.demand.room_for(0, fits == 0);
            let (cluster, room, since) = (name.clone(), room(request, member, freed), whole_seconds(now));
            journal.ceilings.push(Ceiling { cluster, replicas: fits, revision: newest, room, since });
        }
    }
    due.into_iter().chain((journal.ceilings != before).then_some(now)).min()
}

/// An undivided application counts as one.
fn share(replicas: Option<i32>) -> u32 {
    replicas.map_or(1, i32::unsigned_abs)
}

/// By the Cluster's status, which moves only when the room has moved much.
fn room(request: &Request<'_>, member: &Member<'_>, freed: Resources) -> u32 {
    let unit = request.demand.divided.as_ref().map_or(request.demand.fixed, |divided| divided.each);
    (member.cluster.free(None) + freed).times(unit).clamp(0, i32::MAX.into()) as u32
}

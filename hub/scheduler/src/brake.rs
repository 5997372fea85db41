//! The removal brake.

use std::collections::BTreeSet;

use atoll_api::{ClusterName, Decision, Departures, Exit, Taint, whole_micros};
use k8s_openapi::jiff::SignedDuration;

use crate::{Consent, Gate, Placement, Request, Ruling};

const WINDOW: SignedDuration = SignedDuration::from_mins(10);
/// Removals this close together share an entry, which bounds the record.
const GRAIN: SignedDuration = SignedDuration::from_secs(10);

/// What becomes of the copies that are no longer chosen.
#[derive(Debug, Default)]
pub(crate) struct Exits {
    pub(crate) braked: BTreeSet<ClusterName>,
    pub(crate) cleared: BTreeSet<ClusterName>,
    /// Nothing is chosen, and someone has agreed that these go with no replacement.
    pub(crate) forced: BTreeSet<ClusterName>,
}

pub(crate) fn departing<'a>(request: &Request<'a>, placement: &'a Placement) -> impl Iterator<Item = &'a Decision> {
    let kept = request.standing.values().filter(|decision| decision.removal.is_none());
    kept.filter(|decision| !placement.targets.contains_key(&decision.name))
}

pub(crate) fn exits(
    request: &Request<'_>,
    placement: &Placement,
    recent: &mut Vec<Departures>,
    consent: Consent<'_>,
) -> Exits {
    let (mut exits, is_empty) = (Exits::default(), placement.targets.is_empty());
    let is_open = |decision: &&Decision| is_empty || decision.exit != Some(Exit::Cleared);
    let open: BTreeSet<_> = departing(request, placement).filter(is_open).map(|decision| &decision.name).collect();
    let mut pending = Vec::new();
    if !open.is_empty() {
        let is_failing_over = request.standing.values().any(|decision| decision.failed_over);
        let is_failing_back = request
            .standing
            .values()
            .any(|decision| decision.failed_over && !placement.failed_over.contains(&decision.name));
        // One whose Cluster is missing is not in the fleet. It stays as it is, and is judged when that is back.
        for (member, ruling) in
            request.fleet.iter().zip(&placement.rulings).filter(|(member, _)| open.contains(member.name))
        {
            let decision = &request.standing[member.name];
            let is_exempt = match ruling {
                Ruling::Lost | Ruling::Recovering { .. } => decision.exit != Some(Exit::Braked),
                Ruling::Evacuated | Ruling::Stranded => true,
                Ruling::Tainted { .. } => member.cluster.spec.taints.contains(&Taint::drained()),
                // A stand-in, whose turn is over.
                Ruling::Unneeded => is_failing_over,
                Ruling::Outranked(_) | Ruling::ZeroShare => decision.home == Some(0) && is_failing_back,
                _ => false,
            };
            if is_exempt {
                exits.cleared.insert(member.name.clone());
            } else {
                pending.push(member.name.clone());
            }
        }
        pending.sort();
    }
    // A wait never expires, so what caused it is remembered for as long as it lasts.
    let is_waiting = pending.iter().any(|name| request.standing[name].exit == Some(Exit::Braked));
    if pending.is_empty() {
        return exits;
    }
    recent.retain(|past| is_waiting || request.now.duration_since(past.at.0) < WINDOW);
    let holds_it =
        |decision: &&Decision| decision.removal.is_none() && (!decision.leaving || open.contains(&decision.name));
    let holding = request.standing.values().filter(holds_it).count();
    let at_start = recent.first().map_or(holding, |first| first.of as usize);
    let count = pending.len() + recent.iter().map(|past| past.count as usize).sum::<usize>();
    if !is_empty && (count <= 1 || 4 * count <= at_start) {
        let (at, count) = (whole_micros(request.now), pending.len() as u32);
        match recent.last_mut().filter(|last| request.now.duration_since(last.at.0) < GRAIN) {
            Some(last) => last.count += count,
            None => recent.push(Departures { at, count, of: holding as u32 }),
        }
    } else if consent(Gate::Removal { clusters: pending.clone(), of: holding, earlier: count - pending.len() }) {
        recent.clear();
        exits.forced.extend(pending.iter().filter(|_| is_empty).cloned());
    } else {
        // Additions go ahead meanwhile, and must not make the same removals look like a smaller part.
        if recent.is_empty() {
            recent.push(Departures { at: whole_micros(request.now), count: 0, of: holding as u32 });
        }
        exits.braked.extend(pending);
        return exits;
    }
    exits.cleared.extend(pending);
    exits
}

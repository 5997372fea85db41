//! When a silent cluster is given up, and when it is trusted again.

use std::{collections::BTreeSet, time::Duration};

use atoll_api::Decision;
use k8s_openapi::jiff::Timestamp;

use crate::{Member, Presence, Request, time::later};

/// Clusters that are cut off together are found silent within this time of each other.
const TOGETHER: Duration = Duration::from_secs(60);

/// How a cluster's presence bears on one application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Footing {
    Sound,
    /// It keeps what it has, and is given no more.
    Silent,
    Lost,
    /// Back after a failover, and not yet steady: a last resort.
    Recovering {
        until: Timestamp,
    },
    /// Back after a failover, and steady.
    Recovered,
}

/// Judges footings, and notes what it could not yet decide.
pub(crate) struct Watch<'a> {
    request: &'a Request<'a>,
    brake: Option<String>,
    /// Why a cluster that has the application, and has been silent long enough, is not given up.
    pub(crate) frozen: Option<String>,
    pub(crate) doubted_from: Option<Timestamp>,
    /// When a footing changes with the passing of time alone.
    pub(crate) review_at: Option<Timestamp>,
}

impl<'a> Watch<'a> {
    /// `choosable` are the clusters that the policy can choose from.
    pub(crate) fn new(request: &'a Request<'a>, choosable: impl Iterator<Item = &'a Member<'a>>) -> Self {
        let (brake, doubted_from) = brake(choosable).unzip();
        Self { request, brake, frozen: None, doubted_from, review_at: None }
    }

    pub(crate) fn footing(&mut self, presence: Presence, decision: Option<&Decision>) -> Footing {
        let failed_over = decision.is_some_and(|decision| decision.failed_over);
        match (presence, self.request.rules.failover) {
            (Presence::Lost, _) => Footing::Lost,
            (Presence::Up { since }, Some(failover)) if failed_over => match self.is_due(later(since, failover.steady))
            {
                true => Footing::Recovered,
                false => Footing::Recovering { until: later(since, failover.steady) },
            },
            (Presence::Up { .. }, _) => Footing::Sound,
            (Presence::Down { .. } | Presence::NotJoined, Some(_)) if failed_over => Footing::Lost,
            (Presence::Down { since }, Some(failover)) if self.is_due(later(since, failover.after)) => {
                // Giving up a cluster that does not have the application moves nothing.
                if decision.is_none_or(|decision| decision.leaving) {
                    return Footing::Lost;
                }
                let settling =
                    (!self.is_due(self.request.settled_at)).then(|| "the hub has only just started".to_owned());
                self.frozen = self.brake.clone().or(settling).filter(|_| !self.request.bounds.lifts_brake);
                if self.frozen.is_some() { Footing::Silent } else { Footing::Lost }
            }
            _ => Footing::Silent,
        }
    }

    fn is_due(&mut self, at: Timestamp) -> bool {
        if at > self.request.now {
            self.review_at = Some(self.review_at.map_or(at, |sooner| sooner.min(at)));
        }
        at <= self.request.now
    }
}

/// When most clusters fall silent together, across regions, the likelier fault is in the hub's own network.
/// Gives the reason, and from when a silence may be part of that.
fn brake<'a>(choosable: impl Iterator<Item = &'a Member<'a>>) -> Option<(String, Timestamp)> {
    let (mut all, mut silences, mut regions) = (0, Vec::new(), BTreeSet::new());
    for member in choosable.filter(|member| member.presence != Presence::NotJoined) {
        all += 1;
        if let Presence::Down { since } = member.presence {
            silences.push(since);
            regions.insert((&member.cluster.spec.provider, &member.cluster.spec.region));
        }
    }
    silences.sort_unstable();
    let tipped_at = silences.get(all / 2).filter(|_| regions.len() > 1)?;
    let (silent, regions) = (silences.len(), regions.len());
    let why =
        format!("{silent} of {all} clusters are silent, in {regions} regions, which points at the hub's own network");
    Some((why, tipped_at.checked_sub(TOGETHER).unwrap_or(Timestamp::MIN)))
}

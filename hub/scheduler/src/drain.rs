//! Letting traffic leave a cluster before the application does.

use std::time::Duration;

use atoll_api::{Decision, DeletionPolicy, Endpoint, whole_micros};
use k8s_openapi::jiff::Timestamp;

use crate::{step::Decisions, time::later};

#[derive(Clone, Copy, Debug, Default)]
pub struct Drain<'a> {
    /// With none, nothing is held back.
    pub period: Duration,
    /// The endpoints that are published now.
    pub endpoints: &'a [Endpoint],
}

impl Drain<'_> {
    /// Corrects a step from `standing` to `next`. A cluster that is leaving keeps all that it runs until it could do with
    /// none of it, and then for the period. Gives when the first such wait ends.
    pub fn delay(&self, standing: &Decisions, next: &mut Decisions, now: Timestamp) -> Option<Timestamp> {
        let leaving = next.values_mut().filter(|decision| decision.leaving);
        leaving.filter_map(|decision| self.delay_one(standing.get(&decision.name)?, decision, now)).min()
    }

    fn delay_one(&self, before: &Decision, next: &mut Decision, now: Timestamp) -> Option<Timestamp> {
        next.draining_since = None;
        let is_over = |decision: &Decision| decision.removal.is_some() || decision.tailoring.replicas == Some(0);
        let keeps_running = next.removal.as_ref().is_some_and(|removal| removal.policy == DeletionPolicy::Orphan);
        if self.period.is_zero() || is_over(before) || keeps_running {
            return None;
        }
        let listed = self.endpoints.iter().find(|endpoint| endpoint.cluster == next.name);
        if next.failed_over && listed.is_some_and(|endpoint| !endpoint.ready) {
            return None;
        }
        // The time counts only once the status has been written without it.
        let since = before.draining_since.clone().filter(|_| listed.is_none()).unwrap_or(whole_micros(now));
        let until = is_over(next).then(|| later(since.0, self.period));
        if until.is_some_and(|until| until <= now) {
            return None;
        }
        // Its replacement may only be unheard, as after a restart. Traffic is let back when it has nowhere else to go.
        let goes_on = before.draining_since.is_some() && self.endpoints.iter().any(|endpoint| endpoint.ready);
        (next.removal, next.draining_since) = (None, (until.is_some() || goes_on).then_some(since));
        (next.tailoring.replicas, next.tailoring.max_replicas) =
            (before.tailoring.replicas, before.tailoring.max_replicas);
        until
    }
}

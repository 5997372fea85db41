//! Giving the revision to the clusters of one wave, within the budget.

use std::collections::BTreeSet;

use atoll_api::{Excuse, whole_micros, whole_seconds};
use k8s_openapi::jiff::Timestamp;

use super::{Hours, Runner, Sent, Step, Vitals};
use crate::explain::listed;

impl Step<'_, '_> {
    /// Sends what can be sent. An error says what the wave still waits for. Where its stage `has_passed`, clusters that
    /// are silent get the revision too, to catch up on their return; until then they would all take it at once.
    pub(super) fn release(&mut self, members: &[usize], has_passed: bool) -> Result<(), String> {
        let (target, budget) = (self.course.revision, self.pace.budget(self.runners.len()));
        let is_unbounded = budget >= self.runners.len();
        let lagging: Vec<_> = members.iter().copied().filter(|index| !self.runners[*index].is_at(target)).collect();
        let healthy = self.runners.iter().filter(|runner| !lagging.is_empty() && runner.vitals == Vitals::Healthy);
        let working: BTreeSet<_> = healthy.filter_map(|runner| Some(runner.has.as_ref()?.revision)).collect();
        let (mut queue, mut unheard) = (Vec::new(), Vec::new());
        for index in lagging {
            if !self.may_begin(index) {
                continue;
            }
            let runner = &self.runners[index];
            // It has a revision that never came through and works nowhere, so that is likely what ails it.
            let is_casualty = runner.has.as_ref().is_some_and(|sent| {
                Some(sent.revision) != self.course.from
                    && sent.excuse != Some(Excuse::Unwell)
                    && !working.contains(&sent.revision)
            });
            let excuse = match runner.vitals {
                Vitals::Silent { .. }
                    if has_passed || is_unbounded || (runner.has.is_none() && self.course.from.is_none()) =>
                {
                    Some(Excuse::Unwell)
                }
                Vitals::Silent { .. } => continue,
                _ if runner.has.is_none() => self.course.from.map(|_| Excuse::Unwell),
                Vitals::Sick { .. } if is_casualty || !self.is_starting(runner) => {
                    Some(if is_casualty { Excuse::Mending } else { Excuse::Unwell })
                }
                Vitals::Adjusting { lapsed } if self.expiry(lapsed) <= self.now => Some(Excuse::Unwell),
                Vitals::Unheard if !is_unbounded => {
                    unheard.push(runner.name);
                    continue;
                }
                _ => {
                    queue.push(index);
                    continue;
                }
            };
            self.send(index, excuse);
        }

        // A fix shows itself on what was broken, before it is risked on more.
        let mending = || {
            members
                .iter()
                .map(|index| &self.runners[*index])
                .filter(|runner| self.is_sent_as(runner, Some(Excuse::Mending)))
        };
        let is_ailing = |runner: &&Runner<'_>| {
            matches!(runner.vitals, Vitals::Sick { .. } | Vitals::Behind | Vitals::Unheard)
                && self.deadline(runner) > self.now
        };
        let is_mended = is_unbounded || mending().any(|runner| runner.vitals == Vitals::Healthy);
        let ailing: Vec<_> = mending()
            .filter(|runner| !is_mended && is_ailing(runner))
            .map(|runner| (runner.name, self.deadline(runner)))
            .collect();
        if let Some(last) = ailing.iter().map(|(_, deadline)| *deadline).max() {
            self.is_due(last);
            let names: Vec<_> = ailing.iter().map(|(name, _)| name).collect();
            return Err(format!("it goes first to what an earlier revision broke: {}", listed(&names)));
        }

        let in_use = |step: &Self| step.runners.iter().filter(|runner| step.uses_budget(runner)).count();
        let room = if queue.is_empty() { 0 } else { budget.saturating_sub(in_use(self)) };
        // Those that are not healthy anyway go first, and then those that are on their way to an earlier revision.
        queue.sort_by_key(|index| {
            let runner = &self.runners[*index];
            (runner.is_lacking, runner.lapsed().unwrap_or(Timestamp::MAX), runner.vitals == Vitals::Healthy)
        });
        queue.iter().take(room).for_each(|index| self.send(*index, None));

        let concerned = |index: &usize| queue.len() > room || members.binary_search(index).is_ok();
        let using = (0..self.runners.len())
            .filter(concerned)
            .map(|index| &self.runners[index])
            .filter(|runner| self.uses_budget(runner));
        let (failed, awaited): (Vec<_>, Vec<_>) = using.partition(|runner| self.has_failed(runner));
        let deadline =
            awaited.iter().map(|runner| self.deadline(runner).max(self.settled_at)).filter(|at| *at > self.now).min();
        let names = |runners: &[&Runner<'_>]| listed(&runners.iter().map(|runner| runner.name).collect::<Vec<_>>());
        let outcome = match (awaited.is_empty(), queue.len() > room) {
            (false, _) => Err(format!("it waits for {}", names(&awaited))),
            (true, true) => Err(format!("maxUnavailable is used up by clusters that have failed: {}", names(&failed))),
            _ if !unheard.is_empty() => Err(format!("it waits to hear from {}", listed(&unheard))),
            _ => Ok(()),
        };
        deadline.into_iter().for_each(|at| _ = self.is_due(at));
        outcome
    }

    /// Whether it is not broken, but only still on trial with an earlier revision, and has time left for that.
    fn is_starting(&self, runner: &Runner<'_>) -> bool {
        let sent_at = runner.has.as_ref().filter(|sent| sent.excuse.is_none()).and_then(|sent| sent.at.as_ref());
        runner.lapsed().is_none() && sent_at.is_some_and(|at| self.expiry(at.0) > self.now)
    }

    /// Whether it has the revision, and may be found healthy as soon as it is heard from.
    pub(super) fn is_awaited(&self, runner: &Runner<'_>) -> bool {
        runner.is_at(self.course.revision) && runner.vitals == Vitals::Unheard
    }

    /// Whether it is on trial or being mended, and is known not to be healthy, and has time left.
    pub(super) fn is_ill(&self, runner: &Runner<'_>) -> bool {
        let is_mending = self.is_sent_as(runner, Some(Excuse::Mending)) && self.deadline(runner) > self.now;
        matches!(runner.vitals, Vitals::Sick { .. } | Vitals::Behind | Vitals::Silent { .. })
            && (is_mending || (self.uses_budget(runner) && !self.has_failed(runner)))
    }

    pub(super) fn has_failed(&self, runner: &Runner<'_>) -> bool {
        self.uses_budget(runner)
            && runner.vitals != Vitals::Unheard
            && self.deadline(runner).max(self.settled_at) <= self.now
    }

    /// One that has been healthy at the revision answers for it until its wave has passed.
    fn uses_budget(&self, runner: &Runner<'_>) -> bool {
        let is_on_trial = self.is_sent_as(runner, None) && !runner.is_held;
        let is_cleared = || runner.lapsed().is_some() && (self.has_passed(runner) || self.is_only_away(runner));
        is_on_trial && !matches!(runner.vitals, Vitals::Healthy | Vitals::Declined) && !is_cleared()
    }

    /// With windows a wave lasts for days, in which poor links break. So a silence that begins after a whole timeout is
    /// not held against the revision.
    fn is_only_away(&self, runner: &Runner<'_>) -> bool {
        let sent_at = runner.has.as_ref().and_then(|sent| sent.at.as_ref()).unwrap_or(&self.course.started_at).0;
        self.pace.windows.is_some() && runner.is_silent() && runner.lapsed() >= Some(self.expiry(sent_at))
    }

    fn is_sent_as(&self, runner: &Runner<'_>, excuse: Option<Excuse>) -> bool {
        runner.has.as_ref().is_some_and(|sent| sent.revision == self.course.revision && sent.excuse == excuse)
    }

    fn deadline(&self, runner: &Runner<'_>) -> Timestamp {
        let sent_at = runner.has.as_ref().and_then(|sent| sent.at.as_ref()).map(|at| at.0);
        self.expiry([sent_at, runner.lapsed()].into_iter().flatten().fold(self.course.started_at.0, Timestamp::max))
    }

    fn expiry(&self, since: Timestamp) -> Timestamp {
        crate::time::later(since, self.pace.timeout)
    }

    fn send(&mut self, index: usize, excuse: Option<Excuse>) {
        let at =
            Some(whole_micros(self.now)).filter(|now| *now != self.course.started_at && excuse != Some(Excuse::Unwell));
        let by = match self.runners[index].hours {
            Some(Hours::Open { until }) => Some(whole_seconds(until)),
            _ => None,
        };
        self.runners[index].give(Sent { revision: self.course.revision, at, excuse, by, waits_until: None });
    }
}

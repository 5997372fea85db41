//! One step of a rollout: which clusters get the newest revision now.
//!
//! A stage is one wave, or one for each of its domains. Waves are taken in order. Within one, a cluster that is healthy
//! gets the revision only while the budget has room, and is then on trial.

mod pace;
mod runner;
mod start;
mod wave;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{Course, Ending, Journal, Phase, RolloutStatus, whole_micros};
use k8s_openapi::jiff::Timestamp;
pub use pace::Pace;
pub use runner::Vitals;
pub(crate) use runner::{Runner, Sent};
pub(crate) use start::{follow_up_leaving, runners};

use self::{
    pace::{IMPLIED, Stage},
    window::Hours,
};
use crate::{
    Consent, Gate,
    explain::{counted, listed},
};

const MAX_ENDINGS: usize = 20;

pub(crate) struct Step<'a, 'r> {
    pub(crate) pace: &'a Pace<'a>,
    pub(crate) course: &'a mut Course,
    pub(crate) runners: &'a mut [Runner<'r>],
    pub(crate) now: Timestamp,
    /// Until then, nobody fails.
    pub(crate) settled_at: Timestamp,
    pub(crate) review_at: Option<Timestamp>,
}

/// Where a step stopped, and why.
struct Stop(Phase, Option<String>, String);

/// The rollout of the newest revision, which is begun if it has not been. `oldest` is the lowest that a cluster has.
pub(crate) fn course<'a>(
    journal: &'a mut Journal,
    newest: i64,
    oldest: impl FnOnce() -> Option<i64>,
    retry: Option<&str>,
    now: Timestamp,
) -> &'a mut Course {
    let from = match journal.rollout.take_if(|old| old.revision != newest) {
        Some(old) => {
            let phase = match (old.complete || old.reopened, old.rolled_back, &old.failure) {
                (true, ..) => Phase::Complete,
                (_, true, _) => Phase::RolledBack,
                (.., Some(_)) => Phase::Halted,
                _ => Phase::Progressing,
            };
            journal.endings.push(Ending { revision: old.revision, phase });
            journal.endings.drain(..journal.endings.len().saturating_sub(MAX_ENDINGS));
            if phase == Phase::Complete { Some(old.revision) } else { old.from }
        }
        None if journal.rollout.is_none() => oldest(),
        None => None,
    };
    journal.rollout.get_or_insert_with(|| fresh(newest, from.filter(|from| *from < newest), retry, now))
}

fn fresh(revision: i64, from: Option<i64>, retry: Option<&str>, now: Timestamp) -> Course {
    Course {
        revision,
        from,
        started_at: whole_micros(now),
        approved: Vec::new(),
        passed: Vec::new(),
        wave: None,
        wave_since: None,
        soaking_since: None,
        failure: None,
        rolled_back: false,
        complete: false,
        reopened: false,
        retried: retry.map(str::to_owned),
    }
}

pub(crate) fn completed(course: &Course, updated: usize) -> RolloutStatus {
    status(course, Stop(Phase::Complete, None, String::new()), updated)
}

fn status(course: &Course, Stop(phase, wave, message): Stop, updated: usize) -> RolloutStatus {
    let stage = wave.filter(|wave| wave != IMPLIED);
    RolloutStatus { revision: course.revision, from: course.from, phase, stage, updated: updated as i32, message }
}

impl Step<'_, '_> {
    pub(crate) fn take(&mut self, retry: Option<&str>, consent: Consent<'_>) -> RolloutStatus {
        self.heed(retry);
        let target = self.course.revision;
        // A cluster that was held or away, and is now found behind, has the rollout taken up again for it.
        let is_straggler = |runner: &Runner<'_>| {
            !runner.is_held && runner.has.is_some() && !runner.is_at(target) && !runner.is_silent()
        };
        if self.course.complete && self.runners.iter().any(is_straggler) {
            (self.course.complete, self.course.reopened) = (false, true);
        }
        if !self.course.complete && !self.course.rolled_back {
            self.judge();
        }
        let stop = match self.course.failure.clone() {
            Some(why) if self.course.rolled_back => Stop(Phase::RolledBack, self.course.wave.clone(), why),
            Some(why) => Stop(Phase::Halted, self.course.wave.clone(), why),
            None if self.course.complete => Stop(Phase::Complete, None, String::new()),
            None => self.stages(consent).err().unwrap_or_else(|| {
                (self.course.complete, self.course.wave, self.course.wave_since) = (true, None, None);
                Stop(Phase::Complete, None, String::new())
            }),
        };
        self.serve_the_rest();
        status(self.course, stop, self.runners.iter().filter(|runner| runner.is_at(target)).count())
    }

    fn heed(&mut self, retry: Option<&str>) {
        let course = &mut *self.course;
        if retry.is_none() || course.retried.as_deref() == retry {
            return;
        }
        course.retried = retry.map(str::to_owned);
        if course.rolled_back {
            *course = fresh(course.revision, course.from, retry, self.now);
        } else if course.failure.take().is_some() {
            course.started_at = whole_micros(self.now);
        }
    }

    /// Fails the rollout; or lifts a halt that has nothing left to hold back.
    fn judge(&mut self) {
        let target = self.course.revision;
        let failed: Vec<_> =
            self.runners.iter().filter(|runner| self.has_failed(runner)).map(|runner| runner.name).collect();
        let is_stuck = || {
            let is_waiting =
                |runner: &Runner<'_>| !runner.is_held && !runner.is_at(target) && runner.vitals == Vitals::Healthy;
            failed.len() >= self.pace.budget(self.runners.len()) && self.runners.iter().any(is_waiting)
        };
        if self.course.failure.is_none() && (failed.len() > self.pace.max_failures || is_stuck()) {
            let within = k8s_openapi::jiff::SignedDuration::try_from(self.pace.timeout).unwrap_or_default();
            self.course.failure = Some(format!(
                "{} not healthy within {within:#}: {}",
                counted(failed.len(), "cluster"),
                listed(&failed)
            ));
            self.course.rolled_back = self.pace.rolls_back && self.course.from.is_some() && !self.course.reopened;
            self.course.soaking_since = None;
        } else if self.runners.iter().all(|runner| runner.is_held || runner.is_healthy_at(target))
            && !self.runners.iter().all(|runner| runner.is_held)
        {
            self.course.failure = None;
        }
    }

    fn stages(&mut self, consent: Consent<'_>) -> Result<(), Stop> {
        let pace = self.pace;
        let mut members = vec![Vec::new(); pace.stages.len()];
        self.runners.iter().enumerate().for_each(|(index, runner)| members[runner.stage].push(index));
        let is_passed = |step: &Self, stage: &Stage<'_>| step.course.passed.iter().any(|name| name == stage.name);
        if self.runners.is_empty() {
            return Err(Stop(Phase::Progressing, None, "no cluster is chosen".to_owned()));
        }
        for (stage, members) in pace.stages.iter().zip(members) {
            let stop = |phase, message: &str| Stop(phase, Some(stage.name.to_owned()), message.to_owned());
            let active: Vec<_> = members.iter().copied().filter(|index| !self.runners[*index].is_held).collect();
            if is_passed(self, stage) {
                self.release(&active, true).map_err(|why| stop(Phase::Progressing, &why))?;
                continue;
            }
            if members.is_empty() && stage.optional {
                continue;
            } else if members.is_empty() {
                return Err(stop(
                    Phase::EmptyStage,
                    "no chosen cluster is in it; mend its match, or say `optional: true`",
                ));
            } else if active.is_empty() {
                return Err(stop(Phase::Held, "all its clusters are held"));
            }
            if stage.approval && !self.course.approved.iter().any(|name| name == stage.name) {
                // With no decision to store, the consent would be forgotten.
                if active.iter().all(|index| self.runners[*index].is_lacking) {
                    return Err(stop(Phase::Progressing, "it waits for what its clusters need"));
                }
                if !consent(Gate::Stage { name: stage.name.to_owned() }) {
                    return Err(stop(Phase::AwaitingApproval, "it waits for `atoll approve`"));
                }
                self.course.approved.push(stage.name.to_owned());
            }
            if !self.waves(stage, &active)? {
                let waiting = self.await_windows(active.iter().copied(), None);
                waiting.map_err(|(phase, why)| stop(phase, &why))?;
                return Err(stop(Phase::Progressing, "it waits for one of its clusters to be healthy"));
            }
            let prefix = format!("{}/", stage.name);
            self.course.passed.retain(|name| !name.starts_with(&prefix) && name != stage.name);
            self.course.passed.push(stage.name.to_owned());
            self.release(&active, true).map_err(|why| stop(Phase::Progressing, &why))?;
        }
        // Some shop may always be waiting. The revision has come through all the same, and is the one to go back to.
        let waiting = self.await_windows(0..self.runners.len(), None);
        self.course.reopened |= waiting.is_err();
        waiting.map_err(|(phase, why)| Stop(phase, None, why))
    }

    /// Takes a stage's waves in turn, and says whether any has passed. One with no healthy cluster is passed over.
    fn waves(&mut self, stage: &Stage<'_>, members: &[usize]) -> Result<bool, Stop> {
        let mut waves = BTreeMap::<_, Vec<_>>::new();
        members.iter().for_each(|index| waves.entry(self.runners[*index].domain.clone()).or_default().push(*index));
        let name =
            |domain: Option<String>| domain.map_or(stage.name.to_owned(), |domain| format!("{}/{domain}", stage.name));
        let mut waves: Vec<_> = waves.into_iter().map(|(domain, members)| (name(domain), members)).collect();
        let passed: BTreeSet<_> = self.course.passed.iter().cloned().collect();
        // The one that is under way goes on, even if a cluster has since come to an earlier one.
        waves.sort_by_key(|(wave, _)| self.course.wave.as_ref() != Some(wave));
        let mut has_passed = false;
        for (wave, members) in waves {
            let stop = |phase, message| Stop(phase, Some(wave.clone()), message);
            if passed.contains(&wave) {
                self.release(&members, false).map_err(|why| stop(Phase::Progressing, why))?;
                has_passed = true;
                continue;
            }
            let since = self.course.wave_since.as_ref().filter(|_| self.course.wave.as_ref() == Some(&wave));
            let since = since.map_or(self.now, |since| since.0);
            let released = self.release(&members, false).map_err(|why| (Phase::Progressing, why));
            let released = released.and_then(|()| self.await_windows(members.iter().copied(), Some(since)));
            let is_proven = members.iter().any(|index| self.runners[*index].is_healthy_at(self.course.revision));
            if released.is_ok() && !is_proven && !members.iter().any(|index| self.is_awaited(&self.runners[*index])) {
                self.course.soaking_since.take_if(|_| self.course.wave.as_ref() == Some(&wave));
                continue;
            }
            if self.course.wave.as_ref() != Some(&wave) {
                (self.course.wave, self.course.soaking_since) = (Some(wave.clone()), None);
            }
            self.course.wave_since = self.pace.windows.as_ref().map(|_| whole_micros(since));
            let unproven = || (Phase::Progressing, "it waits for one of its clusters to be healthy".to_owned());
            if let Some((phase, why)) = released.err().or_else(|| (!is_proven).then(unproven)) {
                let is_ill = |index: &usize| self.is_ill(&self.runners[*index]);
                if members.iter().any(is_ill) {
                    self.course.soaking_since = None;
                }
                return Err(stop(phase, why));
            }
            if !stage.soak.is_zero() {
                let since = self.course.soaking_since.get_or_insert(whole_micros(self.now)).0;
                let until = crate::time::later(since, stage.soak);
                if !self.is_due(until) {
                    return Err(stop(Phase::Soaking, format!("it soaks until {until:.0}")));
                }
            }
            (self.course.wave, self.course.soaking_since, has_passed) = (None, None, true);
            self.course.passed.push(wave);
        }
        Ok(has_passed)
    }

    /// Gives the clusters that no wave has served what they are due.
    fn serve_the_rest(&mut self) {
        let Course { revision, from, complete, rolled_back, reopened, .. } = *self.course;
        for index in 0..self.runners.len() {
            let (runner, is_through) = (&self.runners[index], complete || self.has_passed(&self.runners[index]));
            let due = match (&runner.has, from) {
                _ if runner.is_held => None,
                (Some(sent), Some(from)) if rolled_back => (sent.revision > from).then_some(from),
                (Some(sent), _) => {
                    (complete && sent.revision != revision && runner.hours.is_none()).then_some(revision)
                }
                (None, _) if reopened => Some(revision),
                (None, Some(from)) if !is_through || self.course.failure.is_some() => Some(from),
                // A first install that has halted has nothing else to give.
                (None, None) if !is_through => {
                    self.course.wave.as_ref().filter(|wave| **wave == self.wave_of(runner)).map(|_| revision)
                }
                (None, _) => Some(revision),
            };
            due.into_iter().for_each(|revision| self.runners[index].give(Sent::excused(revision)));
        }
    }

    fn wave_of(&self, runner: &Runner<'_>) -> String {
        let stage = self.pace.stages[runner.stage].name;
        runner.domain.as_ref().map_or(stage.to_owned(), |domain| format!("{stage}/{domain}"))
    }

    fn has_passed(&self, runner: &Runner<'_>) -> bool {
        let (passed, stage) = (&self.course.passed, self.pace.stages[runner.stage].name);
        passed.iter().any(|name| name == stage) || (runner.domain.is_some() && passed.contains(&self.wave_of(runner)))
    }

    fn is_due(&mut self, at: Timestamp) -> bool {
        self.review_at = self.review_at.into_iter().chain(Some(at).filter(|at| *at > self.now)).min();
        at <= self.now
    }
}

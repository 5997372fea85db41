//! One object that an owner wants, and when it has to be applied.

use std::{sync::Arc, time::Duration};

use atoll_service::Backoff;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::{
    Applier, Health, Inventory, Manifest, ObjectId,
    apply::{Refusal, Request},
    job::{Run, Starts},
    live::Watch,
    object::Stage,
    owner::Owner,
    pods::Selection,
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// For a refusal that only a change elsewhere can end.
const RETRY_FAILED: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));
/// An object is repaired at once this many times in a row, and then once a `REPAIR_PERIOD`, so that a tug of war with
/// another controller cannot swamp the cluster.
const REPAIR_BURST: u32 = 25;
const REPAIR_PERIOD: Duration = Duration::from_secs(5);

pub(crate) struct Wanted {
    pub(crate) manifest: Arc<Manifest>,
    /// Unknown until the cluster serves the kind.
    pub(crate) target: Option<Target>,
    /// What the object looked like when this manifest was last applied.
    pub(crate) fingerprint: Option<u64>,
    pub(crate) retry: Option<Retry>,
    /// The object earlier in the order that has to be healthy first.
    pub(crate) waits_for: Option<String>,
    /// Of a Job that has been started with this spec.
    run: Option<Run>,
    /// The live object when an apply was last refused. If that changes, another try may go differently.
    refused_at: Option<u64>,
    /// When the repairs so far would have ended, at one a period.
    repairs_end: Instant,
}

pub(crate) struct Target {
    pub(crate) id: ObjectId,
    pub(crate) watch: Arc<Watch>,
}

pub(crate) struct Retry {
    pub(crate) problem: Health,
    pub(crate) at: Instant,
    backoff: Backoff,
}

/// The UID of what was applied.
pub(crate) type Answer = Result<Option<String>, Refusal>;

impl Retry {
    pub(crate) fn after(previous: Option<Self>, problem: Health) -> Option<Self> {
        let failed = |health: &Health| matches!(health, Health::Failed(_));
        let mut backoff = match previous {
            Some(previous) if failed(&previous.problem) == failed(&problem) => previous.backoff,
            _ if failed(&problem) => RETRY_FAILED,
            _ => RETRY,
        };
        Some(Self { problem, at: Instant::now() + backoff.next_delay(), backoff })
    }
}

impl Wanted {
    pub(crate) fn new(manifest: Arc<Manifest>, fingerprint: Option<u64>) -> Self {
        Self {
            manifest,
            target: None,
            fingerprint,
            retry: None,
            waits_for: None,
            run: None,
            refused_at: None,
            repairs_end: Instant::now(),
        }
    }

    /// `None` for what pods merely need, unless it says otherwise: it goes first and is not waited for, since a Job of
    /// any order may need it, and a claim may not bind until a later pod does.
    pub(crate) fn order(&self) -> Option<i32> {
        let is_needed = self.target.as_ref().is_some_and(|target| target.id.stage() <= Stage::Supports);
        self.manifest.order.or((!is_needed).then_some(0))
    }

    /// `None` while there is nothing to do.
    pub(crate) fn due_at(&self) -> Option<Instant> {
        let soonest = self.repairs_end - REPAIR_PERIOD * REPAIR_BURST;
        let live = self.live_fingerprint();
        match &self.retry {
            Some(retry) if self.target.is_none() => Some(retry.at),
            _ if self.waits_for.is_some() || self.has_run_and_gone() => None,
            Some(retry) if live == self.refused_at => Some(retry.at),
            None if live.is_some() && live == self.fingerprint => None,
            _ => Some(soonest),
        }
    }

    pub(crate) fn is_applied(&self) -> bool {
        self.has_run_and_gone() || (self.target.is_some() && self.fingerprint.is_some() && self.retry.is_none())
    }

    /// Brings a Job's run up to date, here and in the inventory.
    pub(crate) fn recall(&mut self, starts: &Starts, inventory: &mut Inventory) {
        self.run = self.job().and_then(|(Target { id, watch }, spec)| starts.begun(id, spec, watch, inventory));
    }

    /// Whether it may be applied before the inventory is stored again.
    pub(crate) fn prepare(&self, starts: &mut Starts, inventory: &mut Inventory) -> bool {
        self.job().is_none_or(|(target, spec)| starts.prepare(&target.id, spec, inventory))
    }

    /// `None` if there turns out to be nothing to apply.
    pub(crate) async fn apply(&mut self, applier: &Applier, owner: &Owner, inventory: &Inventory) -> Option<Answer> {
        let Target { id, watch } = self.target.as_ref()?;
        let uid = match &self.run {
            Some(run) => Some(run.live_uid(id, watch)?),
            None => None,
        };
        if self.fingerprint.is_some() {
            self.repairs_end = self.repairs_end.max(Instant::now()) + REPAIR_PERIOD;
            tracing::info!(owner = owner.name, object = %id, "repairing drift");
        }
        let known_mine = watch.get(id).is_some_and(|seen| seen.owner.as_ref() == Some(&owner.name));
        self.refused_at = self.live_fingerprint();
        let request = Request {
            owner,
            kind: &watch.kind,
            id,
            manifest: &self.manifest,
            uid: uid.as_deref(),
            confirmed: !inventory.unconfirmed.contains(id),
            may_replace: self.manifest.replace
                && !self.run.as_ref().is_some_and(Run::is_confirmed)
                && inventory.replaced.get(id) != Some(&self.manifest.digest()),
        };
        let answer = applier.apply(&request, known_mine).await;
        self.fingerprint = answer.as_ref().ok().map(|live| watch.note(live));
        Some(answer.map(|live| live.uid()))
    }

    /// Takes in what came of [`Self::apply`].
    pub(crate) fn conclude(
        &mut self,
        answer: Answer,
        applier: &Applier,
        owner: &Owner,
        starts: &mut Starts,
        inventory: &mut Inventory,
    ) {
        let Some(Target { id, watch }) = &self.target else { return };
        match &answer {
            _ if self.manifest.job_spec.is_none() => {}
            Err(refusal) if refusal.is_certain() => starts.refused(id, inventory),
            answer => starts.tried(id, answer.as_ref().ok().cloned().flatten(), inventory),
        }
        let previous = self.retry.take();
        if let Err(refusal) = answer {
            let problem = refusal.health(id);
            if matches!(refusal, Refusal::BeingReplaced) {
                inventory.replaced.insert(id.clone(), self.manifest.digest());
                // A start that was never answered was then that of the Job which has just been deleted.
                if self.run.is_some() {
                    inventory.runs.remove(id);
                }
            } else if previous.as_ref().is_none_or(|previous| previous.problem != problem) {
                tracing::warn!(owner = owner.name, object = %id, "cannot apply: {}", problem.reason().unwrap_or_default());
            }
            self.retry = Retry::after(previous, problem);
            if refusal.is_unserved() {
                applier.discovery.forget(&watch.kind);
                self.target = None;
            }
        }
        self.recall(starts, inventory);
    }

    pub(crate) fn name(&self) -> String {
        let Manifest { kind, name, .. } = &*self.manifest;
        self.target.as_ref().map_or_else(|| format!("{kind} {name}"), |target| target.id.to_string())
    }

    /// The reason does not name the object.
    pub(crate) fn health(&self) -> Health {
        let waiting = |why: &str| Health::Progressing(why.to_owned());
        let problem = self.retry.as_ref().map(|retry| retry.problem.clone());
        let Some(Target { id, watch }) = &self.target else {
            return problem.unwrap_or_else(|| waiting("it is not yet applied"));
        };
        let verdict = self
            .run
            .as_ref()
            .filter(|_| problem.is_none() || self.has_run_and_gone())
            .and_then(|run| run.verdict(id, watch));
        let held = self.waits_for.as_ref().map(|earlier| waiting(&format!("it waits for {earlier}")));
        verdict.or(held).or(problem).unwrap_or_else(|| match (watch.blindness(), watch.get(id)) {
            (Some(why), _) => waiting(&format!("cannot watch it: {why}")),
            (None, Some(seen)) if Some(seen.fingerprint) == self.fingerprint => seen.health,
            _ if self.fingerprint.is_none() => waiting("it is not yet applied"),
            _ => waiting("something else has changed or deleted it; it is being repaired"),
        })
    }

    /// The pods that may tell why it is not healthy, though it was applied.
    pub(crate) fn suspects(&self) -> Option<Selection> {
        let Target { id, watch } = self.target.as_ref().filter(|_| self.fingerprint.is_some())?;
        Some((id.namespace.clone()?, watch.get(id)?.suspects?))
    }

    fn job(&self) -> Option<(&Target, &str)> {
        self.target.as_ref().zip(self.manifest.job_spec.as_deref())
    }

    fn has_run_and_gone(&self) -> bool {
        self.run
            .as_ref()
            .zip(self.target.as_ref())
            .is_some_and(|(run, Target { id, watch })| run.live_uid(id, watch).is_none())
    }

    fn live_fingerprint(&self) -> Option<u64> {
        self.target.as_ref().and_then(|Target { id, watch }| watch.get(id)).map(|seen| seen.fingerprint)
    }
}

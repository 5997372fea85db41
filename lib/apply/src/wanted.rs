//! One object that an owner wants, and when it has to be applied.

use std::{sync::Arc, time::Duration};

use atoll_service::{Backoff, Watermark, sample};
use kube::ResourceExt;
use tokio::time::Instant;

use crate::{
    Applier, Conduct, Health, Inventory, Manifest, ObjectId,
    apply::{Refusal, Request},
    conduct::Drift,
    hold,
    hooks::Role,
    job::{Run, Starts},
    live::Watch,
    object::Stage,
    output::Readings,
    owner::Owner,
    pods::PodSelector,
    repairs::Repairs,
    survey::Survey,
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// For a refusal that only a change elsewhere can end.
const RETRY_FAILED: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));

pub(crate) struct Wanted {
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) role: Role,
    conduct: Arc<Conduct>,
    /// The inventory says that this very manifest has been applied, so any difference is drift and not a change.
    pub(crate) was_applied: bool,
    /// Unknown until the cluster serves the kind.
    pub(crate) target: Option<Target>,
    /// What the object looked like when this manifest was last applied.
    pub(crate) fingerprint: Option<u64>,
    pub(crate) retry: Option<Retry>,
    /// What has to be healthy before it may change.
    pub(crate) waits_for: Option<String>,
    /// Of a Job that has been started with this spec.
    run: Option<Run>,
    /// The live object when it was last applied or surveyed. If that changes, another try may go differently.
    tried_at: Option<u64>,
    repairs: Repairs,
    survey: Option<Survey>,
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
    pub(crate) fn new(manifest: Arc<Manifest>, role: Role, conduct: Arc<Conduct>, fingerprint: Option<u64>) -> Self {
        Self {
            manifest,
            role,
            conduct,
            was_applied: false,
            target: None,
            fingerprint,
            retry: None,
            waits_for: None,
            run: None,
            tried_at: None,
            repairs: Repairs::new(Instant::now()),
            survey: None,
        }
    }

    /// `None` for what pods merely need, unless it says otherwise: it goes first and is not waited for, since a Job of
    /// any order may need it, and a claim may not bind until a later pod does.
    pub(crate) fn order(&self) -> Option<(i32, i32)> {
        let first = if self.role.is_gated { Stage::Definitions } else { Stage::Supports };
        let is_needed = self.role.rank == 0 && self.target.as_ref().is_some_and(|target| target.id.stage() <= first);
        Some((self.manifest.order.or((!is_needed).then_some(0))?, self.role.rank))
    }

    /// Whether what is later in the order has to wait for it. Of hooks, as in Helm, only work is waited for. Nor is the
    /// health of what pods merely need, where that has an order only because a hook goes before it.
    pub(crate) fn holds_up(&self) -> bool {
        let is_support = self.target.as_ref().is_some_and(|target| target.id.stage() <= Stage::Supports);
        let is_awaited =
            if self.role.rank == 0 { !is_support || self.manifest.order.is_some() } else { self.manifest.runs() };
        if is_awaited { self.health() != Health::Ready } else { !self.is_applied() }
    }

    /// `None` while there is nothing to do.
    pub(crate) fn due_at(&self) -> Option<Instant> {
        let (soonest, live) = (self.repairs.next_at(), self.live_fingerprint());
        match (&self.retry, &self.survey) {
            (Some(retry), _) if self.target.is_none() => Some(retry.at),
            _ if self.waits_for.is_some() || self.has_run_and_gone() || self.role.is_dormant || self.is_held() => None,
            (Some(retry), _) if live == self.tried_at => Some(retry.at),
            (None, Some(survey)) if live == self.tried_at => survey.again_at,
            (None, None) if self.is_as_applied() => self.repairs.calm_at(),
            _ => Some(soonest),
        }
    }

    pub(crate) fn is_applied(&self) -> bool {
        self.has_run_and_gone()
            || (self.role.is_dormant && self.target.is_some())
            || self.is_only_surveyed()
            || (self.was_applied && self.is_held())
            || (self.target.is_some() && self.fingerprint.is_some() && self.retry.is_none())
    }

    /// Takes in what the inventory says of it, and brings a Job's run up to date there.
    pub(crate) fn recall(&mut self, starts: &mut Starts, inventory: &mut Inventory) {
        self.run = self.job().and_then(|(Target { id, watch }, spec)| starts.begun(id, spec, watch, inventory));
        self.was_applied =
            self.target.as_ref().is_some_and(|target| inventory.applied.get(&target.id) == Some(&self.manifest.digest));
        self.repairs.observe(!self.is_as_applied(), Instant::now());
    }

    /// Whether it may be applied before the inventory is stored again.
    pub(crate) fn prepare(&self, starts: &mut Starts, inventory: &mut Inventory) -> bool {
        self.is_only_surveyed() || self.job().is_none_or(|(target, spec)| starts.prepare(&target.id, spec, inventory))
    }

    /// Applies it, or surveys it. `None` if there is nothing to conclude.
    pub(crate) async fn apply(&mut self, applier: &Applier, owner: &Owner, inventory: &Inventory) -> Option<Answer> {
        let Target { id, watch } = self.target.as_ref()?;
        let uid = match &self.run {
            Some(run) => Some(run.live_uid(id, watch)?),
            None => None,
        };
        let request = Request {
            owner,
            kind: &watch.kind,
            id,
            manifest: &self.manifest,
            conduct: &self.conduct,
            uid: uid.as_deref(),
            confirmed: inventory.is_confirmed(id),
            was_applied: self.was_applied,
            may_replace: !self.run.as_ref().is_some_and(Run::is_confirmed)
                && inventory.replaced.get(id) != Some(&self.manifest.digest),
        };
        self.tried_at = self.live_fingerprint();
        if self.is_only_surveyed() {
            match Survey::take(applier, &request, watch, self.survey.as_ref()).await {
                Ok(survey) => (self.survey, self.retry) = (Some(survey), None),
                Err(refusal) => return Some(Err(refusal)),
            }
            return None;
        }
        let (is_repair, before) = (self.fingerprint.is_some(), watch.version(id));
        if is_repair && self.repairs.wants_rival() {
            self.repairs.rival = applier.rival(&request).await.or(self.repairs.rival.take());
        }
        let known_mine = watch.get(id).is_some_and(|seen| seen.owner.as_ref() == Some(&owner.name));
        let answer = applier.apply(&request, known_mine).await;
        // One that changes nothing is no repair: another application may only have declared the same Namespace.
        if is_repair && answer.as_ref().is_ok_and(|live| Some(Watermark::of(&live.metadata)) != before) {
            self.repairs.count(Instant::now());
            tracing::info!(owner = owner.name, object = %id, "repaired drift");
        }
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
            Err(refusal) if !matches!(refusal, Refusal::Unanswered(_)) => starts.refused(id, inventory),
            answer => starts.tried(id, answer.as_ref().ok().cloned().flatten(), inventory),
        }
        if answer.is_ok() {
            if inventory.replaced.get(id).is_some_and(|digest| *digest != self.manifest.digest) {
                inventory.replaced.remove(id);
            }
            inventory.applied.insert(id.clone(), self.manifest.digest.clone());
        }
        let previous = self.retry.take();
        if let Err(refusal) = answer {
            let problem = refusal.health(id);
            if matches!(refusal, Refusal::BeingReplaced) {
                inventory.applied.remove(id);
                inventory.replaced.insert(id.clone(), self.manifest.digest.clone());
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
        if self.role.is_dormant {
            return Health::Ready;
        }
        if self.is_held() && !self.has_run_and_gone() {
            return match watch.get(id) {
                Some(seen) if self.was_applied => seen.health,
                _ => waiting(&format!("it is left as it is: {}", hold::WORDS)),
            };
        }
        let verdict = self
            .run
            .as_ref()
            .filter(|_| problem.is_none() || self.has_run_and_gone())
            .and_then(|run| run.verdict(id, watch));
        let held = self.waits_for.as_ref().map(|earlier| waiting(&format!("it waits for {earlier}")));
        let fight = self.repairs.is_fight().then(|| {
            let rival = self.repairs.rival.as_deref().unwrap_or("something keeps deleting it or its fields");
            Health::Failed(format!("{rival}, so repairs have slowed; stop that, or add the field to spec.ignoreFields"))
        });
        verdict.or(held).or(problem).or(fight).unwrap_or_else(|| match (watch.blindness(), watch.get(id)) {
            (Some(why), _) => waiting(&format!("cannot watch it: {why}")),
            (None, seen) if self.is_only_surveyed() => {
                match (seen.filter(|_| !self.conduct.observe_only), &self.survey) {
                    (Some(seen), _) if self.survey.is_some() || self.is_as_applied() => seen.health,
                    (None, Some(survey)) => survey.health.clone().unwrap_or_else(|| {
                        let why = if self.conduct.observe_only {
                            "spec.observeOnly is true"
                        } else {
                            "spec.drift is not Correct"
                        };
                        Health::Failed(format!("it does not exist, and is not made while {why}"))
                    }),
                    _ => waiting("it has not been looked at yet"),
                }
            }
            (None, Some(seen)) if Some(seen.fingerprint) == self.fingerprint => seen.health,
            _ if self.fingerprint.is_none() => waiting("it is not yet applied"),
            _ => waiting("something else has changed or deleted it; it is being repaired"),
        })
    }

    /// How it differs from its manifest and is left so. The words do not name the object.
    pub(crate) fn drift(&self) -> Option<String> {
        if self.is_held() {
            return Some(format!("it is not repaired: {}", hold::WORDS));
        }
        let Target { id, watch } =
            self.target.as_ref().filter(|_| self.conduct.observe_only || self.conduct.drift != Drift::Ignore)?;
        let is_settled = self.is_as_applied() || (self.survey.is_some() && self.live_fingerprint() == self.tried_at);
        let surveyed = self.survey.as_ref().filter(|_| !self.has_run_and_gone()).and_then(Survey::drift);
        surveyed.or_else(|| {
            let mut added = watch.get(id).filter(|seen| is_settled && !seen.additions.is_empty())?.additions;
            // A declared field that was changed and then put back stays the person's, where no repair takes it.
            let declared =
                self.survey.as_ref().and_then(|_| self.manifest.body(id, None, None).ok()).unwrap_or_default();
            added.retain(|field| declared.pointer(field).is_none());
            (!added.is_empty()).then(|| format!("kubectl has set {}", sample(added, ", ")))
        })
    }

    /// What its owner's outputs find in it. An object of that name that is someone else's has nothing to show.
    pub(crate) fn readings(&self, owner: &Owner) -> Readings {
        let seen = self.target.as_ref().and_then(|Target { id, watch }| watch.get(id));
        match seen.filter(|seen| seen.owner.as_ref() == Some(&owner.name) && !self.conduct.observe_only) {
            Some(seen) => seen.readings,
            None => self.survey.as_ref().map(|survey| survey.readings.clone()).unwrap_or_default(),
        }
    }

    /// The pods that may tell why it is not healthy, though it was applied.
    pub(crate) fn suspects(&self) -> Option<PodSelector> {
        let Target { id, watch } = self.target.as_ref().filter(|_| self.was_applied)?;
        Some((id.namespace.clone()?, watch.get(id)?.suspects?))
    }

    pub(crate) fn is_only_surveyed(&self) -> bool {
        self.conduct.observe_only || (self.was_applied && self.conduct.drift != Drift::Correct)
    }

    pub(crate) fn mark_tried(&mut self) {
        self.tried_at = self.live_fingerprint();
    }

    fn is_held(&self) -> bool {
        !self.conduct.observe_only && self.target.as_ref().is_some_and(|Target { id, watch }| watch.is_held(id))
    }

    fn is_as_applied(&self) -> bool {
        self.fingerprint.is_some() && self.live_fingerprint() == self.fingerprint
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

//! The part of a pass that decides. It waits for nothing, so it runs under the lock on promised room.

use std::time::Duration;

use atoll_api::{Application, ClusterName, DeletionPolicy, Flaw, RolloutStatus, Standing, Verdict};
use atoll_scheduler::{Advance, Anchors, Change, Consent, Gate, Goal, Pace, Placement, Presence, Request};
use atoll_service::sample;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::{
    endpoints,
    gates::Gates,
    ledger::{self, Ledger},
    needs::Survey,
    placement::{Brief, Twist},
    recovery,
};
use crate::hub::Hub;

/// Free room changes too often to be an event, so an application that is short of it looks again this often.
const LOOK_FOR_ROOM: Duration = Duration::from_secs(3);

pub(super) struct Decided {
    pub(super) placement: Result<Placement, Verdict>,
    /// `None` if no step was taken.
    pub(super) rollout: Option<RolloutStatus>,
    pub(super) needs: Option<Survey>,
    /// Why none was, where the placement does not say.
    pub(super) obstacle: Option<Verdict>,
    /// Even the orders that are stored must not be sent.
    pub(super) is_withheld: bool,
    pub(super) again: Option<Duration>,
}

/// While `cautious`, as when the sources are broken, the last good revision still goes to where it is needed.
pub(super) fn decide(
    hub: &Hub,
    app: &Application,
    ledger: &mut Ledger,
    gates: &mut Gates,
    brief: Result<Brief, Verdict>,
    cautious: bool,
) -> Decided {
    let mut promises = hub.promises.lock();
    let overtaken = recovery::catch_up(hub, ledger, gates, brief.as_ref().ok(), &promises);
    let standing = ledger.decisions.clone();
    let (mut stepped, mut lifts_brake) = (None, false);
    let placement = loop {
        let twist = Twist { lifts_brake, ..Twist::default() };
        let attempt = brief.as_ref().map_err(Verdict::clone).and_then(|brief| {
            brief.place(hub, &standing, &promises, &twist, |request, placement| {
                let is_braked = placement.frozen.is_some() && hub.grace_left().is_none() && !app.spec.suspend;
                if is_braked && gates.ask(Gate::Failover { clusters: silent(request) }) {
                    return None;
                }
                ledger.listen_to_newcomers(hub, placement.targets.keys());
                stepped =
                    overtaken.is_none().then(|| step(hub, app, ledger, gates, (brief, request, &placement), cautious));
                Some(placement)
            })
        });
        match attempt.transpose() {
            Some(placement) => break placement,
            None => lifts_brake = true,
        }
    };
    hub.memos.with(&ledger.key, |memo| memo.highest_held = ledger.highest_held());
    let (advance, obstacle) =
        stepped.unwrap_or(Ok(None)).map_or_else(|verdict| (None, Some(verdict)), |advance| (advance, None));
    let (mut rollout, mut review_at) = (None, placement.as_ref().ok().and_then(|placement| placement.review_at));
    let mut needs = None;
    match advance {
        Some((advance, survey)) => {
            needs = Some(survey);
            ledger.adopt(advance.decisions);
            (rollout, review_at) = (Some(advance.rollout), review_at.into_iter().chain(advance.review_at).min());
        }
        None => ledger.step(hub, Goal::Stay),
    }
    ledger.journal.spent.clone_from(&gates.spent);
    let promised_for = promises.renew(ledger, &brief.map(|brief| brief.demand).unwrap_or_default());
    let due = review_at.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    let room = placement.as_ref().is_ok_and(|placement| placement.wants_room).then_some(LOOK_FOR_ROOM);
    let settling = hub.grace_left().filter(|_| placement.as_ref().is_ok_and(|placement| placement.frozen.is_some()));
    let ahead = ledger.ahead().map(|(cluster, held)| {
        let (name, known) = (&ledger.key.name, ledger.newest().map_or(0, |newest| newest.number));
        let message = format!(
            "{cluster} holds revision {held}, and the hub knows only revision {known}, so nothing is sent; restore the missing records, edit the sources to make a new revision, or go back with `atoll approve {name}`"
        );
        Standing::Stalled.because("ClusterAhead", message)
    });
    Decided {
        is_withheld: app.spec.suspend || ahead.is_some() || overtaken.is_some(),
        // What is missing of the policy or the Tenant has to come first.
        obstacle: overtaken.filter(|_| placement.is_ok()).or(ahead).or(obstacle),
        again: [due, room, promised_for, settling].into_iter().flatten().min(),
        placement,
        rollout,
        needs,
    }
}

fn step(
    hub: &Hub,
    app: &Application,
    ledger: &mut Ledger,
    gates: &mut Gates,
    (brief, request, placement): (&Brief, &Request<'_>, &Placement),
    cautious: bool,
) -> Result<Option<(Advance, Survey)>, Verdict> {
    let Some(newest) = ledger.newest().map(|newest| newest.number).filter(|_| !app.spec.suspend) else {
        return Ok(None);
    };
    refuse_stand_ins(hub, request, placement)?;
    Pace::check(app.spec.rollout.as_ref()).map_err(invalid)?;
    if let Some((_, held)) = ledger.ahead() {
        if !gates.ask(Gate::ClusterAhead { held }) {
            return Ok(None);
        }
        ledger.undone = Some(held);
    }
    let mut journal = ledger.journal.clone();
    let question = Question { app, brief, request, placement, newest, cautious };
    let advance = question.advance(hub, ledger, &mut journal, &mut |gate| gates.ask(gate))?;
    ledger.journal = journal;
    Ok(Some(advance))
}

pub(super) struct Question<'a> {
    pub(super) app: &'a Application,
    pub(super) brief: &'a Brief,
    pub(super) request: &'a Request<'a>,
    pub(super) placement: &'a Placement,
    pub(super) newest: i64,
    pub(super) cautious: bool,
}

impl Question<'_> {
    pub(super) fn advance(
        &self,
        hub: &Hub,
        ledger: &Ledger,
        journal: &mut atoll_api::Journal,
        consent: Consent<'_>,
    ) -> Result<(Advance, Survey), Verdict> {
        let Self { app, brief, request, placement, newest, cautious } = *self;
        let retry = app.annotations().get(Application::RETRY_ANNOTATION).map(|value| atoll_service::clip(value, 128));
        let mut survey = Survey::take(hub, app, &brief.tenant, request, placement)?;
        let change = Change {
            request,
            placement,
            pace: &Pace::check(app.spec.rollout.as_ref()).map_err(invalid)?,
            newest,
            retry: retry.as_deref(),
            anchors: Anchors {
                has_volumes: app.is_anchored(brief.has_volumes),
                wants: &survey.wants,
                standbys: &survey.standbys,
            },
            stranded: &ledger.stranded(),
            drain: endpoints::drain(app),
            departure: app.departure(DeletionPolicy::Delete),
            cautious,
        };
        let mut advance =
            atoll_scheduler::advance(&change, journal, |name| ledger.sight(hub, name), consent).map_err(invalid)?;
        (survey.due, survey.lacking) = (std::mem::take(&mut advance.due), std::mem::take(&mut advance.lacking));
        Ok((advance, survey))
    }

    pub(super) fn empty_stage(&self) -> Result<Option<String>, Verdict> {
        let chosen = self.request.fleet.iter().filter(|member| self.placement.targets.contains_key(member.name));
        let pace = Pace::check(self.app.spec.rollout.as_ref()).map_err(invalid)?;
        Ok(pace.empty_stage(chosen.map(|member| member.cluster)).map_err(invalid)?.map(str::to_owned))
    }
}

fn invalid(flaw: Flaw) -> Verdict {
    Standing::Stalled.because("InvalidRollout", format!("nothing changes: {flaw}"))
}

/// Deleting a Cluster says nothing of what runs there, so nothing is added elsewhere to make up for it. Nor is
/// anything decided while none of its Clusters is there, as midway through a restore.
pub(super) fn refuse_stand_ins(hub: &Hub, request: &Request<'_>, placement: &Placement) -> Result<(), Verdict> {
    let dropped = request
        .standing
        .values()
        .filter(|decision| !decision.leaving && !placement.targets.contains_key(&decision.name));
    let missing: Vec<_> =
        dropped.map(|decision| &decision.name).filter(|name| ledger::cluster(hub, name).is_none()).collect();
    let has_stand_in = || {
        request.demand.divided.is_some() || placement.targets.keys().any(|name| !request.standing.contains_key(name))
    };
    let has_none_left = || request.standing.keys().all(|name| ledger::cluster(hub, name).is_none());
    match missing.first() {
        Some(first) if has_stand_in() || has_none_left() => Err(Standing::Stalled.because(
            "ClusterMissing",
            format!(
                "nothing changes while there is no Cluster {}; join it again, or run `atoll abandon {first}`",
                sample(&missing, ", ")
            ),
        )),
        _ => Ok(()),
    }
}

/// The chosen clusters that a failover would give up.
fn silent(request: &Request<'_>) -> Vec<ClusterName> {
    let down = request.fleet.iter().filter(|member| matches!(member.presence, Presence::Down { .. }));
    let is_chosen = |name: &&ClusterName| request.standing.get(*name).is_some_and(|decision| !decision.leaving);
    down.map(|member| member.name).filter(is_chosen).cloned().collect()
}

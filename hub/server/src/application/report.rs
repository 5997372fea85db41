//! An application's status, and those of its Deliveries.

use std::collections::BTreeSet;

use atoll_api::{
    Application, ApplicationStatus, Conditions, Decision, Delivery, DeliveryStatus, Held, Phase, READY, RECONCILING,
    Standing, Verdict,
};
use atoll_proto::wire::State;
use atoll_service::{clip, counted, sample};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, runtime::events::EventType};
use tokio::time::Instant;

use super::{
    endpoints,
    ledger::{self, Ledger, write_slices},
    pacing::News,
    polling,
    verdict::{Findings, Tally},
};
use crate::{cache::Key, controller::Outcome, hub::Hub, status};

const MAX_KEPT: usize = 20;

pub(super) async fn publish(hub: &Hub, app: &Application, ledger: &Ledger, findings: Findings) -> Outcome {
    let now = Timestamp::now();
    let old = app.status.clone().unwrap_or_default();
    let new = application_status(hub, app, ledger, findings, now);
    let phase = |status: &ApplicationStatus| status.rollout.as_ref().map(|rollout| rollout.phase);
    let news = match new.conditions.turns_from(&old.conditions) {
        _ if ledger.has_returner() || ledger.has_unrecorded_adjustment() => News::Outcome,
        _ if new.approvals != old.approvals || new.endpoints != old.endpoints => News::Outcome,
        _ if phase(&new) != phase(&old) && matches!(phase(&new), Some(Phase::Halted | Phase::RolledBack)) => {
            News::Outcome
        }
        true if new.conditions.is(RECONCILING) && !new.conditions.is(READY) => News::UnderWay,
        true => News::Outcome,
        false => News::Details,
    };
    if new == old && stale_slices(ledger, now).next().is_none() {
        hub.memos.with(&ledger.key, |memo| memo.pacing.caught_up());
        return Ok(None);
    }
    let due = hub.memos.with(&ledger.key, |memo| memo.pacing.due(news, ledger.opened, ledger.slices.len()));
    if let Some(wait) = due.checked_duration_since(Instant::now()).filter(|wait| !wait.is_zero()) {
        return Ok(Some(wait));
    }
    // First, so that whoever waits for the Application finds its Deliveries in step with it.
    write_slices(slice_writes(hub, ledger, news, now)).await?;
    status::write(hub, &hub.applications, app, Some(&old), &new).await?;
    hub.memos.with(&ledger.key, |memo| memo.pacing.wrote(news, Instant::now()));
    announce(hub, app, &old, &new);
    Ok(None)
}

fn stale_slices(ledger: &Ledger, now: Timestamp) -> impl Iterator<Item = (&Delivery, DeliveryStatus)> {
    let slices = ledger.slices.values().map(move |slice| (&**slice, slice_status(slice, ledger, now)));
    slices.filter(|(slice, new)| slice.status.as_ref() != Some(new))
}

fn slice_writes(hub: &Hub, ledger: &Ledger, news: News, now: Timestamp) -> Vec<impl Future<Output = kube::Result<()>>> {
    // A Delivery that has heard nothing new adds nothing to the news that a change is under way.
    let slices = stale_slices(ledger, now).filter(|(slice, new)| {
        news != News::UnderWay || slice.status.as_ref().map_or(&[][..], |old| &old.clusters) != new.clusters
    });
    slices
        .map(
            |(slice, new)| async move { status::write(hub, &hub.deliveries, slice, slice.status.as_ref(), &new).await },
        )
        .collect()
}

fn announce(hub: &Hub, app: &Application, old: &ApplicationStatus, new: &ApplicationStatus) {
    let holding = |kind| new.conditions.get(kind).filter(|_| new.conditions.is(kind));
    if let Some((ready, revision)) = holding(READY).zip(new.revision)
        && (!old.conditions.is(READY) || old.revision != new.revision)
    {
        let note = format!("revision {revision}: {}", ready.message);
        hub.events.announce(app.object_ref(&()), EventType::Normal, READY, &note);
    }
    if let Some(frozen) = holding(Application::FAILOVER_FROZEN).filter(|frozen| !old.conditions.is(&frozen.type_)) {
        hub.events.announce(app.object_ref(&()), EventType::Warning, &frozen.type_, &frozen.message);
    }
}

/// Changes the conditions alone, for when the counts cannot be worked out.
pub(super) async fn only(hub: &Hub, app: &Application, verdict: &Verdict) -> kube::Result<()> {
    // The pass may have written to it since it began.
    let current = hub.applications.get(&Key::of(&app.metadata)).and_then(Result::ok);
    let app =
        current.as_deref().filter(|current| current.metadata.generation == app.metadata.generation).unwrap_or(app);
    let mut new = app.status.clone().unwrap_or_default();
    new.conditions.judge(app.metadata.generation, verdict, Timestamp::now());
    status::write(hub, &hub.applications, app, app.status.as_ref(), &new).await
}

fn application_status(
    hub: &Hub,
    app: &Application,
    ledger: &Ledger,
    findings: Findings,
    now: Timestamp,
) -> ApplicationStatus {
    let revision = ledger.newest().map(|content| content.number);
    let outlooks = ledger.decisions.values().map(|decision| {
        let cluster = ledger::cluster(hub, &decision.name);
        (decision, decision.outlook_on(cluster.as_deref(), ledger.progress.get(&decision.name)))
    });
    let mut tally = Tally::of(outlooks, revision);
    let placed = findings.placement.as_ref().and_then(|placement| placement.as_ref().ok());
    if let Some(chosen) = placed.map(|placement| placement.targets.len()) {
        // While nothing is sent, a cluster can be chosen and have no decision.
        tally.counts.desired = tally.counts.desired.max(chosen.try_into().unwrap_or(i32::MAX));
    }
    let verdict = findings.verdict(app, &tally);
    let mut conditions = app.status.clone().unwrap_or_default().conditions;
    conditions.judge(app.metadata.generation, &verdict, now);
    let frozen = placed.and_then(|placement| placement.frozen.as_deref());
    if frozen.is_some() || conditions.get(Application::FAILOVER_FROZEN).is_some() {
        let reason = if frozen.is_some() { "Braked" } else { "Released" };
        conditions.set(Application::FAILOVER_FROZEN, Some(frozen.is_some()), reason, frozen.unwrap_or_default(), now);
    }
    let mut drifted = ledger
        .progress
        .values()
        .filter(|progress| !progress.drift.is_empty() && ledger.decisions.contains_key(&progress.name));
    if let Some(first) = drifted.next() {
        let message = format!("on {}; {}: {}", counted(drifted.count() + 1, "cluster"), first.name, first.drift);
        conditions.set(Application::DRIFTED, Some(true), "Differs", &message, now);
    } else if conditions.get(Application::DRIFTED).is_some() {
        conditions.set(Application::DRIFTED, Some(false), "InSync", "", now);
    }
    tell_of_waits(&mut conditions, ledger, &findings, now);
    match &findings.needs.standing {
        Some(needs) => conditions.set(
            Application::NEEDS_READY,
            Some(needs.standing == Standing::Ready),
            needs.reason,
            &needs.message,
            now,
        ),
        None if app.spec.needs.is_empty() => conditions.remove(Application::NEEDS_READY),
        None => {}
    }
    match findings.scheduled() {
        Some(Ok(summary)) => conditions.set(Application::SCHEDULED, Some(true), "Placed", &summary, now),
        Some(Err(verdict)) => {
            conditions.set(Application::SCHEDULED, Some(false), verdict.reason, &verdict.message, now)
        }
        None => {}
    }
    let endpoints = endpoints::publish(hub, app, ledger, placed, &mut conditions, now);
    let (sources, refreshed) =
        app.status.as_ref().map(|old| (old.sources.clone(), old.refreshed.clone())).unwrap_or_default();
    let mut status = ApplicationStatus {
        conditions,
        revision,
        rollout: findings.rollout.or_else(|| app.status.as_ref()?.rollout.clone()),
        approvals: findings.waiting,
        sources,
        refreshed,
        clusters: Some(tally.counts),
        endpoints,
        problems: tally.problems,
        kept: kept(app, ledger, &findings.needs.kept),
    };
    tell_of_sources(hub, app, ledger, &mut status, now);
    status
}

fn tell_of_waits(conditions: &mut Conditions, ledger: &Ledger, findings: &Findings, now: Timestamp) {
    match findings.waiting.first() {
        Some(first) => conditions.set(
            Application::AWAITING_APPROVAL,
            Some(true),
            &format!("{:?}", first.gate),
            &first.message,
            now,
        ),
        None => conditions.remove(Application::AWAITING_APPROVAL),
    }
    let held = |how| {
        ledger.decisions.values().filter(move |decision| decision.held == Some(how)).map(|decision| &decision.name)
    };
    let listed = |how, words: &str| held(how).next().map(|_| format!("{words} on {}", sample(held(how), ", ")));
    let by =
        (!ledger.journal.holds.is_empty()).then(|| format!("see the Hold {}", sample(&ledger.journal.holds, ", ")));
    match Vec::from_iter([listed(Held::Frozen, "frozen"), listed(Held::Pinned, "pinned"), by].into_iter().flatten()) {
        parts if parts.is_empty() => conditions.remove(Application::HELD),
        parts => conditions.set(Application::HELD, Some(true), "Held", &parts.join("; "), now),
    }
}

fn tell_of_sources(hub: &Hub, app: &Application, ledger: &Ledger, status: &mut ApplicationStatus, now: Timestamp) {
    let conditions = &mut status.conditions;
    if let Some(report) = polling::report(hub, &ledger.key) {
        status.refreshed = report.refreshed.map(|value| clip(&value, 1024));
        report.provenance.into_iter().for_each(|provenance| status.sources = provenance);
        match report.failure {
            _ if !polling::is_fetched(app) => conditions.remove(Application::SOURCES_READ),
            Some(failure) => {
                conditions.set(Application::SOURCES_READ, Some(false), failure.reason, &failure.message, now)
            }
            None => conditions.set(Application::SOURCES_READ, Some(true), "Read", "", now),
        }
    }
    match ledger.newest_revision(hub).filter(|revision| !revision.spec.warnings.is_empty()) {
        Some(revision) => {
            conditions.set(Application::SOURCE_WARNING, Some(true), "Warned", &revision.spec.warnings.join("; "), now)
        }
        None => conditions.remove(Application::SOURCE_WARNING),
    }
}

/// Only the status remembers what a cluster kept that has yet to report to this hub.
fn kept(app: &Application, ledger: &Ledger, on_hub: &[String]) -> Vec<String> {
    let heard: Vec<_> = ledger
        .reports()
        .filter(|(_, report)| report.state() != State::Removed)
        .map(|(_, report)| &report.kept)
        .collect();
    let is_partial = heard.len() < ledger.progress.len();
    let remembered = app.status.iter().filter(|_| is_partial).flat_map(|status| &status.kept);
    let all: BTreeSet<_> = heard.into_iter().flatten().chain(remembered).chain(on_hub).collect();
    all.into_iter().take(MAX_KEPT).map(|object| clip(object, 512)).collect()
}

/// An application that has left a cluster has no status there, and may be about to have none at all.
pub(super) fn announce_kept(hub: &Hub, app: &Application, ledger: &Ledger) {
    let left = ledger.reports().filter(|(_, report)| report.state() == State::Removed && !report.kept.is_empty());
    let left: Vec<_> = left.filter(|(name, _)| !ledger.decisions.contains_key(*name)).collect();
    if !left.is_empty() {
        let objects: BTreeSet<_> = left.iter().flat_map(|(_, report)| &report.kept).map(String::as_str).collect();
        let note = format!(
            "left on {}: {}",
            sample(left.iter().map(|(name, _)| name), ", "),
            Vec::from_iter(objects).join("; ")
        );
        hub.events.announce(app.object_ref(&()), EventType::Normal, "Kept", &note);
    }
}

fn slice_status(slice: &Delivery, ledger: &Ledger, now: Timestamp) -> DeliveryStatus {
    let progress = |decision: &Decision| ledger.progress.get(&decision.name);
    let mut verdict =
        Tally::of(slice.spec.clusters.iter().map(|decision| (decision, decision.outlook(progress(decision)))), None)
            .verdict();
    // The Application is what stalls, and warns.
    if verdict.standing == Standing::Stalled {
        verdict.standing = Standing::Idle;
    }
    let mut conditions = slice.status.clone().unwrap_or_default().conditions;
    conditions.judge(slice.metadata.generation, &verdict, now);
    DeliveryStatus { conditions, clusters: slice.spec.clusters.iter().filter_map(progress).cloned().collect() }
}

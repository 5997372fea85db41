//! An application's status, and those of its Deliveries.

use std::collections::BTreeSet;

use atoll_api::{
    Application, ApplicationStatus, ClusterCounts, ClusterState, Decision, Delivery, DeliveryStatus, Outlook, Problem,
    READY, RECONCILING, Standing, Verdict,
};
use atoll_proto::wire::State;
use atoll_scheduler::Placement;
use atoll_service::{clip, counted, sample};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, runtime::events::EventType};
use tokio::time::Instant;

use super::{
    ledger::{self, Ledger, write_slices},
    pacing::News,
    polling,
};
use crate::{cache::Key, controller::Outcome, hub::Hub, status};

const MAX_PROBLEMS: usize = 10;
const MAX_KEPT: usize = 20;

/// What a pass found, besides what is in the ledger.
pub(super) struct Findings {
    /// What stands in the way, whatever the clusters say.
    pub(super) obstacle: Option<Verdict>,
    /// What the scheduler said, where it was asked.
    pub(super) placement: Option<Result<Placement, Verdict>>,
}

pub(super) async fn publish(hub: &Hub, app: &Application, ledger: &Ledger, findings: Findings) -> Outcome {
    let now = Timestamp::now();
    let old = app.status.clone().unwrap_or_default();
    let new = application_status(hub, app, ledger, findings, now);
    let news = match new.conditions.turns_from(&old.conditions) {
        _ if ledger.has_returner() => News::Outcome,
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
    let mut tally = Tally::of(ledger.decisions.values().map(|decision| {
        let outlook =
            decision.outlook_on(ledger::cluster(hub, &decision.name).as_deref(), ledger.progress.get(&decision.name));
        let behind = outlook.state == ClusterState::Ready && Some(decision.revision) != revision;
        let withheld = || Outlook {
            state: ClusterState::Pending,
            message: format!("kept at revision {}", decision.revision),
            since: None,
        };
        (decision, if behind { withheld() } else { outlook })
    }));
    let placed = findings.placement.as_ref().and_then(|placement| placement.as_ref().ok());
    let scheduled = findings.placement.as_ref().map(|placement| match placement {
        Ok(placement) if placement.shortfall.is_none() => Ok(placement.summary()),
        Ok(placement) if placement.targets.is_empty() => {
            Err(Standing::Stalled.because("NoEligibleCluster", placement.summary()))
        }
        Ok(placement) => Err(Standing::Stalled.because("Shortfall", placement.summary())),
        Err(verdict) => Err(verdict.clone()),
    });
    if let Some(chosen) = placed.map(|placement| placement.targets.len()) {
        // While nothing is sent, a cluster can be chosen and have no decision.
        tally.counts.desired = tally.counts.desired.max(chosen.try_into().unwrap_or(i32::MAX));
    }
    let verdict =
        findings.obstacle.or(scheduled.clone().and_then(Result::err)).unwrap_or_else(|| match tally.verdict() {
            verdict if !app.spec.suspend || verdict.standing == Standing::Ready => verdict,
            verdict => Standing::Idle
                .because("Suspended", format!("nothing is sent while spec.suspend is true; {}", verdict.message)),
        });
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
    match scheduled {
        Some(Ok(summary)) => conditions.set(Application::SCHEDULED, Some(true), "Placed", &summary, now),
        Some(Err(verdict)) => {
            conditions.set(Application::SCHEDULED, Some(false), verdict.reason, &verdict.message, now)
        }
        None => {}
    }
    let (sources, refreshed) =
        app.status.as_ref().map(|old| (old.sources.clone(), old.refreshed.clone())).unwrap_or_default();
    let mut status = ApplicationStatus {
        conditions,
        revision,
        sources,
        refreshed,
        clusters: Some(tally.counts),
        problems: tally.problems,
        kept: kept(app, ledger),
    };
    tell_of_sources(hub, app, ledger, &mut status, now);
    status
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
fn kept(app: &Application, ledger: &Ledger) -> Vec<String> {
    let heard: Vec<_> = ledger
        .reports()
        .filter(|(_, report)| report.state() != State::Removed)
        .map(|(_, report)| &report.kept)
        .collect();
    let is_partial = heard.len() < ledger.progress.len();
    let remembered = app.status.iter().filter(|_| is_partial).flat_map(|status| &status.kept);
    let all: BTreeSet<_> = heard.into_iter().flatten().chain(remembered).collect();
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
        Tally::of(slice.spec.clusters.iter().map(|decision| (decision, decision.outlook(progress(decision)))))
            .verdict();
    // The Application is what stalls, and warns.
    if verdict.standing == Standing::Stalled {
        verdict.standing = Standing::Idle;
    }
    let mut conditions = slice.status.clone().unwrap_or_default().conditions;
    conditions.judge(slice.metadata.generation, &verdict, now);
    DeliveryStatus { conditions, clusters: slice.spec.clusters.iter().filter_map(progress).cloned().collect() }
}

/// Many clusters' outlooks, in a bounded size.
struct Tally {
    counts: ClusterCounts,
    /// The clusters that can be reached, and have yet to give up the application or some of its replicas.
    departing: usize,
    problems: Vec<Problem>,
    /// The worst among the chosen clusters.
    worst: Option<Problem>,
}

impl Tally {
    fn of<'a>(outlooks: impl Iterator<Item = (&'a Decision, Outlook)>) -> Self {
        let (mut counts, mut departing, mut problems) = (ClusterCounts::default(), 0, Vec::new());
        for (decision, Outlook { state, message, .. }) in outlooks {
            if decision.leaving {
                counts.leaving += 1;
                departing += usize::from(!matches!(state, ClusterState::Unknown | ClusterState::Standby));
            } else {
                counts.desired += 1;
                departing += usize::from(decision.share.is_some());
                counts.ready += i32::from(state == ClusterState::Ready);
                counts.failed += i32::from(state == ClusterState::Failed);
                counts.unknown += i32::from(state == ClusterState::Unknown);
            }
            if state != ClusterState::Ready {
                problems.push((decision.leaving, Problem { cluster: decision.name.clone(), state, message }));
            }
        }
        problems.sort_by_key(|(leaving, problem)| (*leaving, problem.state));
        let worst = problems.first().filter(|(leaving, _)| !leaving).map(|(_, problem)| problem.clone());
        Self {
            counts,
            departing,
            worst,
            problems: problems.into_iter().take(MAX_PROBLEMS).map(|(_, problem)| problem).collect(),
        }
    }

    fn verdict(&self) -> Verdict {
        let ClusterCounts { desired, ready, .. } = self.counts;
        let summary = format!("{ready} of {} ready", counted(desired.unsigned_abs() as usize, "cluster"));
        let Some(Problem { cluster, state, message }) = &self.worst else {
            return match self.departing {
                _ if ready < desired => Standing::Reconciling.because("Progressing", summary),
                0 => Standing::Ready.because("Healthy", summary),
                count => Standing::Settling
                    .because("Leaving", format!("{summary}; still moving off {}", counted(count, "cluster"))),
            };
        };
        let message = if message.is_empty() { summary } else { format!("{summary}; {cluster}: {message}") };
        match state {
            ClusterState::Failed => Standing::Stalled.because("ClusterFailed", message),
            ClusterState::Unknown => Standing::Reconciling.because("ClusterUnreachable", message),
            _ => Standing::Reconciling.because("Progressing", message),
        }
    }
}

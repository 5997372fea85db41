//! The Application controller: sources become a revision, a policy chooses clusters, the decisions are stored, and
//! what the agents report becomes the status.

mod conduct;
mod deletion;
mod ledger;
mod memo;
mod pacing;
mod placement;
mod polling;
mod progress;
mod promises;
mod report;
mod revision;
mod sources;
mod trial;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use atoll_api::{Application, DeletionPolicy, Standing, Verdict};
use atoll_scheduler::{Goal, Placement};
use atoll_service::{describe, sample};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, runtime::events::EventType};
pub(crate) use memo::Memos;
pub(crate) use placement::explain;
pub(crate) use promises::Promises;

use self::{ledger::Ledger, placement::Brief, report::Findings};
use crate::{
    cache::Unreadable,
    controller::{self, Outcome},
    hub::Hub,
};

/// Free room changes too often to be an event, so an application that is short of it looks again this often.
const LOOK_FOR_ROOM: Duration = Duration::from_secs(3);

/// Why a step could not be taken.
enum Setback {
    /// Something for the application's status to say.
    Verdict(Verdict),
    /// The API server failed, and the pass is tried again.
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

fn stall(reason: &'static str, message: impl Into<String>) -> Setback {
    Setback::Verdict(Standing::Stalled.because(reason, message))
}

/// Parts a step's verdict, with which the pass goes on, from an error, which ends it.
fn settle<T>(result: Result<T, Setback>) -> anyhow::Result<Result<T, Verdict>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Setback::Verdict(verdict)) => Ok(Err(verdict)),
        Err(Setback::Error(error)) => Err(error),
    }
}

pub(crate) async fn reconcile(hub: Arc<Hub>, app: Arc<Application>) -> Outcome {
    let verdict = match hub.inputs() {
        Ok(()) => match settle(pass(&hub, app.clone()).await) {
            Ok(Ok(again)) => return Ok(again),
            Ok(Err(verdict)) => verdict,
            Err(error) if controller::is_stale(&error) => return Err(error),
            Err(error) => {
                let verdict =
                    Standing::Unknown.because("HubError", format!("the hub will try again: {}", describe(&*error)));
                report::only(&hub, &app, &verdict).await.ok();
                return Err(error);
            }
        },
        Err(Unreadable::Loading(_)) => return Ok(None),
        Err(trouble) => Standing::Unknown.because("InputsUnreadable", format!("nothing changes while {trouble}")),
    };
    report::only(&hub, &app, &verdict).await?;
    Ok(None)
}

async fn pass(hub: &Arc<Hub>, app: Arc<Application>) -> Result<Option<Duration>, Setback> {
    if app.metadata.deletion_timestamp.is_some() {
        return deletion::pass(hub, &app).await;
    }
    let app = controller::hold(hub, &hub.applications, app).await?;
    let mut ledger = Ledger::open(hub, &app)?;
    ledger.listen(hub);
    let (revision, next_look) = match conduct::cycle(hub, &app) {
        Some(cycle) => (Err(cycle), None),
        None => (settle(revision::ensure(hub, &app, &mut ledger).await)?, polling::next_look(hub, &app)),
    };
    if revision.is_err() {
        ledger.drop_hollow_revisions(hub);
    }
    let brief = settle(Brief::gather(hub, &app, &ledger).await)?;
    let given_up = failed_over(&ledger);
    let (placement, ahead, promised_for) = {
        let mut promises = hub.promises.lock();
        let placement = brief
            .as_ref()
            .map_err(Verdict::clone)
            .and_then(|brief| brief.place(hub, &ledger, &promises, |_, placement| placement));
        ledger.listen_to_newcomers(hub, placement.iter().flat_map(|placement| placement.targets.keys()));
        hub.memos.with(&ledger.key, |memo| memo.highest_held = ledger.highest_held());
        let ahead = ledger.ahead();
        let goal = match (ledger.newest(), &placement) {
            // While the sources are broken, the last good revision still goes to where it is needed.
            (Some(newest), Ok(placement)) if !app.spec.suspend && ahead.is_none() => Goal::Run {
                revision: newest.number,
                placement,
                departure: app.departure(DeletionPolicy::Delete),
                cautious: revision.is_err(),
            },
            _ => Goal::Stay,
        };
        ledger.step(hub, goal);
        let promised_for = promises.renew(&ledger, &brief.map(|brief| brief.demand).unwrap_or_default());
        (placement, ahead, promised_for)
    };
    ledger.store(hub, app.spec.suspend || ahead.is_some()).await?;

    report::announce_kept(hub, &app, &ledger);
    let newly = failed_over(&ledger).difference(&given_up).cloned().collect::<Vec<_>>();
    if !newly.is_empty() {
        hub.events.announce(
            app.object_ref(&()),
            EventType::Warning,
            "FailedOver",
            &format!("gave up {}", sample(newly, ", ")),
        );
    }

    let review = placement.as_ref().ok().and_then(next_review);
    let findings = Findings { obstacle: revision.err().or(ahead), placement: Some(placement) };
    let paced = report::publish(hub, &app, &ledger, findings).await?;
    // Tidying waits until the change is through or has been shown, so that it takes nothing from it.
    if paced.is_none() {
        revision::collect(hub, &ledger).await?;
    }
    Ok([review, promised_for, paced, next_look].into_iter().flatten().min())
}

fn failed_over(ledger: &Ledger) -> BTreeSet<String> {
    ledger
        .decisions
        .values()
        .filter(|decision| decision.failed_over)
        .map(|decision| decision.name.to_string())
        .collect()
}

fn next_review(placement: &Placement) -> Option<Duration> {
    let due = placement.review_at.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    due.into_iter().chain(placement.wants_room.then_some(LOOK_FOR_ROOM)).min()
}

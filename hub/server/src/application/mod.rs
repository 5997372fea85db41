//! The Application controller: sources become a revision, a policy chooses clusters, the decisions are stored, and
//! what the agents report becomes the status.

mod abandonment;
mod conduct;
mod decision;
mod deletion;
mod dependencies;
mod endpoints;
mod gates;
mod harmless;
mod inspection;
mod ledger;
mod memo;
mod needs;
mod pacing;
mod placement;
mod polling;
mod preview;
mod progress;
mod promises;
mod recovery;
mod report;
mod revision;
mod sighting;
mod sources;
mod trial;
mod verdict;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use atoll_api::{Application, Standing, Verdict};
use atoll_service::{describe, sample};
pub(crate) use inspection::inspect;
use kube::{Resource, runtime::events::EventType};
pub(crate) use memo::Memos;
pub(crate) use placement::explain;
pub(crate) use preview::{Edits, foresee};
pub(crate) use promises::Promises;

use self::{gates::Gates, ledger::Ledger, placement::Brief, verdict::Findings};
use crate::{
    cache::Unreadable,
    controller::{self, Outcome},
    hub::Hub,
    restoration,
};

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
    if let Some(left) = restoration::time_left(&hub) {
        let why = "Clusters have been restored, and nothing changes until their agents have had the time to reconnect";
        report::only(&hub, &app, &Standing::Unknown.because("Restoring", why)).await?;
        return Ok(Some(left));
    }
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
        // The other kinds may have gone before its own.
        Err(_) if deletion::let_go_if_uninstalled(&hub, &app).await? => return Ok(None),
        Err(trouble) => Standing::Unknown.because("InputsUnreadable", format!("nothing changes while {trouble}")),
    };
    report::only(&hub, &app, &verdict).await?;
    Ok(None)
}

async fn pass(hub: &Arc<Hub>, app: Arc<Application>) -> Result<Option<Duration>, Setback> {
    if app.metadata.deletion_timestamp.is_some() {
        return deletion::pass(hub, &app).await;
    }
    let app = controller::add_finalizer(hub, &hub.applications, app).await?;
    let mut ledger = Ledger::open(hub, &app)?;
    ledger.listen(hub);
    let admitted = crate::tenant::of(hub, &ledger.key.namespace).and_then(|tenant| {
        // Whatever else stands in the way, rights that are taken away go.
        ledger.rights = Some(tenant.rights());
        tenant.admit(&app).map_err(|flaw| Standing::Stalled.because(sources::FORBIDDEN, flaw.to_string()))
    });
    let (revision, next_look) = match admitted.err().or_else(|| dependencies::cycle(hub, &app)) {
        Some(refusal) => {
            polling::stop(hub, &ledger.key);
            (Err(refusal), None)
        }
        None => (settle(revision::ensure(hub, &app, &mut ledger).await)?, polling::next_look(hub, &app)),
    };
    if revision.is_err() {
        ledger.drop_hollow_revisions(hub);
    }
    let brief = settle(Brief::gather(hub, &app, &ledger).await)?;
    let (given_up, served_by) = (failed_over(&ledger), needs::bound(&ledger));
    let mut gates = Gates::new(hub, &app, &ledger);
    let decided = decision::decide(hub, &app, &mut ledger, &mut gates, brief, revision.is_err());
    needs::release(hub, &app, &mut ledger, served_by);
    if abandonment::carry_out(hub, &app, &mut ledger, decided.is_withheld).await? {
        return Ok(Some(Duration::ZERO));
    }
    ledger.store(hub, decided.is_withheld).await?;
    let unanswered = if gates.answer(hub, &app).await? { hub.grace_left().or(Some(Duration::ZERO)) } else { None };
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

    let needs = needs::carry_out(hub, &app, &ledger, decided.needs).await?;
    let retry = needs.again;

    let findings = Findings {
        needs,
        obstacle: revision.err().or(decided.obstacle),
        placement: Some(decided.placement),
        rollout: decided.rollout,
        waiting: gates.waiting,
    };
    let paced = report::publish(hub, &app, &ledger, findings).await?;
    // Tidying waits until the change is through or has been shown, so that it takes nothing from it.
    if paced.is_none() {
        revision::collect(hub, &ledger).await?;
    }
    Ok([decided.again, unanswered, paced, next_look, retry].into_iter().flatten().min())
}

fn failed_over(ledger: &Ledger) -> BTreeSet<String> {
    ledger
        .decisions
        .values()
        .filter(|decision| decision.failed_over)
        .map(|decision| decision.name.to_string())
        .collect()
}

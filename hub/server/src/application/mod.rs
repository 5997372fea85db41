//! The Application controller: sources become a revision, a policy chooses clusters, the decisions are stored, and
//! what the agents report becomes the status.

mod deletion;
mod ledger;
mod memo;
mod placement;
mod report;
mod revision;
mod sources;

use std::sync::Arc;

use atoll_api::{Application, Standing, Verdict};
use atoll_scheduler::Goal;
use atoll_service::describe;
pub(crate) use memo::Memos;

use self::{ledger::Ledger, report::Findings};
use crate::{
    cache::Unreadable,
    controller::{self, Outcome},
    hub::Hub,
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

async fn pass(hub: &Hub, app: Arc<Application>) -> Result<Option<std::time::Duration>, Setback> {
    if app.metadata.deletion_timestamp.is_some() {
        return deletion::pass(hub, &app).await;
    }
    let app = controller::hold(hub, &hub.applications, app).await?;
    let mut ledger = Ledger::open(hub, &app)?;
    let placement = settle(placement::choose(hub, &app, &ledger).await)?;
    let chosen = placement.as_ref().ok().map(|placement| &placement.chosen);
    ledger.listen(hub, chosen.into_iter().flatten());
    let revision = settle(revision::ensure(hub, &app, &mut ledger).await)?;
    let ahead = ledger.ahead();

    let newest = ledger.newest().map(|content| content.number);
    let frozen = app.spec.suspend || ahead.is_some();
    let goal = match newest.zip(chosen).filter(|_| !frozen) {
        Some((newest, chosen)) if revision.is_ok() => Goal::Run { revision: newest, chosen },
        // A cluster that joins while the sources are broken still gets the last good revision.
        Some((newest, chosen)) => Goal::Grow { revision: newest, chosen },
        None => Goal::Stay,
    };
    ledger.advance(hub, goal, frozen).await?;
    revision::collect(hub, &ledger).await?;

    let scheduled = placement.and_then(|placement| match placement.shortfall() {
        Some(shortfall) => Err(Standing::Stalled.because("NoEligibleCluster", shortfall)),
        None => Ok(placement.chosen.len()),
    });
    let obstacle = revision.err().or(ahead).or(scheduled.clone().err());
    Ok(report::publish(hub, &app, &ledger, Findings { obstacle, scheduled: Some(scheduled) }).await?)
}

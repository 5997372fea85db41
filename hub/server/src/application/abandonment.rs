//! Ceasing to wait for a cluster that is gone for good, or for a removal that never ends.

use std::sync::Arc;

use atoll_api::Application;
use atoll_service::sample;
use kube::{Resource, ResourceExt, runtime::events::EventType};

use super::ledger::{self, Ledger};
use crate::{controller, hub::Hub};

/// Drops the decisions that the annotation names, stores that, and takes the annotation off. Says whether there was one.
///
/// A cluster that exists and has no removal is not given up: it would only be chosen again, or keep running unclaimed.
pub(super) async fn carry_out(
    hub: &Hub,
    app: &Application,
    ledger: &mut Ledger,
    suspended: bool,
) -> kube::Result<bool> {
    let Some(named) = app.annotations().get(Application::ABANDON_ANNOTATION) else { return Ok(false) };
    let mut left = Vec::new();
    for name in named.split(',').filter_map(|name| name.trim().parse().ok()) {
        let is_awaited =
            |decision: &atoll_api::Decision| decision.removal.is_some() || ledger::cluster(hub, &name).is_none();
        if ledger.decisions.get(&name).is_some_and(is_awaited) {
            Arc::make_mut(&mut ledger.decisions).remove(&name);
            let last = ledger.progress.get(&name).filter(|last| last.revision.is_some());
            left.push(match last {
                Some(last) if last.message.is_empty() => {
                    format!("{name}, last seen with revision {}", last.revision.unwrap_or_default())
                }
                Some(last) => format!("{name}, which last said: {}", last.message),
                None => format!("{name}, which never reported it"),
            });
        }
    }
    ledger.store(hub, suspended).await?;
    let note = match left.is_empty() {
        true => "nothing was given up: a cluster must have a removal that waits, or no Cluster".to_owned(),
        false => format!("gave up waiting for {}", sample(left, "; ")),
    };
    hub.events.announce(app.object_ref(&()), EventType::Warning, "Abandoned", &note);
    controller::annotate(hub, &hub.applications, app, Application::ABANDON_ANNOTATION, None).await?;
    Ok(true)
}

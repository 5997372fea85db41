//! Taking a deleted Application off its clusters. It needs neither the sources nor the policy, which may be gone already.

use std::{sync::Arc, time::Duration};

use atoll_api::{APPLICATION_LABEL, Application, DeletionPolicy, Delivery, Standing, outlasts_namespace};
use atoll_scheduler::Goal;
use atoll_service::{counted, sample};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api,
    api::{DeleteParams, ListParams},
};

use super::{
    Setback, abandonment, endpoints,
    gates::Gates,
    ledger::{self, Ledger},
    needs, placement, report, revision, stall,
    verdict::Findings,
};
use crate::{cache::Key, controller, hold, hub::Hub};

/// A deletion from more clusters than this needs a `deletionPolicy` that someone wrote.
const UNCONFIRMED_LIMIT: usize = 10;

/// Lets one that is deleted along with its definition go, with no order to any cluster. Says whether it did.
pub(super) async fn let_go_if_uninstalled(hub: &Hub, app: &Application) -> kube::Result<bool> {
    let is_waiting = app.metadata.deletion_timestamp.is_some() && controller::has_finalizer(app);
    if !(is_waiting && controller::is_being_uninstalled::<Application>(hub).await?) {
        return Ok(false);
    }
    tracing::warn!(app = %Key::of(&app.metadata), "its definition is being deleted; it stays on its clusters");
    controller::remove_finalizer(hub, &hub.applications, app).await?;
    Ok(true)
}

pub(super) async fn pass(hub: &Hub, app: &Application) -> Result<Option<Duration>, Setback> {
    if !controller::has_finalizer(app) {
        return Ok(None);
    }
    let mut ledger = Ledger::open(hub, app)?;
    ledger.listen(hub);
    hub.promises.lock().record(&ledger.key, Vec::new());
    let holding = ledger.decisions.values().filter(|decision| decision.removal.is_none()).count();
    if holding > 0 && let_go_if_uninstalled(hub, app).await? {
        return Ok(None);
    }
    let is_swept_along = (outlasts_namespace(&app.metadata) || !app.spec.needs.is_empty())
        && controller::is_namespace_going(hub, &ledger.key.namespace).await?;
    let policy = if is_swept_along && outlasts_namespace(&app.metadata) {
        Some(DeletionPolicy::Orphan)
    } else {
        app.spec.deletion_policy
    };
    let mut drained_in = None;
    let obstacle = if policy.is_none() && !app.spec.observe_only && holding > UNCONFIRMED_LIMIT {
        let message = format!(
            "this would delete it from {holding} clusters; to go ahead, set spec.deletionPolicy to Delete or Orphan"
        );
        Standing::Stalled.because("DeletionUnconfirmed", message)
    } else {
        placement::holds(hub, &ledger).await?;
        let frozen = hold::frozen(hub, &ledger.key).map_err(|flaw| stall("InvalidHold", flaw.to_string()))?;
        // Whatever later placement the hub has lost, the deletion is later still.
        let latest = ledger.reports().map(|(_, report)| report.sequence()).max();
        ledger.overtaken = latest.filter(|latest| *latest > ledger.sequence()).unwrap_or(0);
        let (standing, now) = (ledger.decisions.clone(), Timestamp::now());
        ledger.step(hub, Goal::End(app.departure(policy.unwrap_or(DeletionPolicy::Delete)), &frozen));
        let drained_at = endpoints::drain(app).delay(&standing, Arc::make_mut(&mut ledger.decisions), now);
        drained_in = drained_at.map(|at| at.duration_since(now).unsigned_abs());
        if abandonment::carry_out(hub, app, &mut ledger, false).await? {
            return Ok(Some(Duration::ZERO));
        }
        ledger.store(hub, false).await?;
        report::announce_kept(hub, app, &ledger);
        if ledger.decisions.is_empty() {
            let may_prune = !is_swept_along
                && !app.spec.needs.is_empty()
                && app.departure(policy.unwrap_or(DeletionPolicy::Delete)) == DeletionPolicy::Delete
                && !controller::is_being_uninstalled::<Application>(hub).await?;
            return finish(hub, app, &ledger, may_prune).await;
        }
        let gone: Vec<_> = ledger.decisions.keys().filter(|name| ledger::cluster(hub, name).is_none()).collect();
        if gone.len() == ledger.decisions.len() {
            let message = format!(
                "there is no Cluster {} to remove it from; join it again, or run `atoll abandon {}` to leave what runs there",
                sample(&gone, ", "),
                gone[0]
            );
            Standing::Stalled.because("ClusterMissing", message)
        } else {
            let (count, names) = (counted(ledger.decisions.len(), "cluster"), sample(ledger.decisions.keys(), ", "));
            let why = ledger.decisions.values().find_map(|decision| {
                let outlook = decision
                    .outlook_on(ledger::cluster(hub, &decision.name).as_deref(), ledger.progress.get(&decision.name));
                let words =
                    if decision.held.is_some() && decision.removal.is_none() { "it is held" } else { &outlook.message };
                (!words.is_empty()).then(|| format!("; {}: {words}", decision.name))
            });
            Standing::Reconciling.because(
                "Deleting",
                format!("waiting for its removal from {count}: {names}{}", why.unwrap_or_default()),
            )
        }
    };
    Gates::new(hub, app, &ledger).answer(hub, app).await?;
    let paced =
        report::publish(hub, app, &ledger, Findings { obstacle: Some(obstacle), ..Findings::default() }).await?;
    // A Hold may end by itself.
    let held = ledger.decisions.values().any(|decision| decision.held.is_some()).then_some(Duration::from_secs(10));
    Ok([paced, held, drained_in].into_iter().flatten().min())
}

async fn finish(hub: &Hub, app: &Application, ledger: &Ledger, may_prune: bool) -> Result<Option<Duration>, Setback> {
    let own = ListParams::default().labels(&format!("{APPLICATION_LABEL}={}", ledger.key.name));
    // A Delivery whose creation was never answered is not in the cache yet, and would be left ordering its clusters.
    let stored = Api::<Delivery>::namespaced(hub.client.clone(), &ledger.key.namespace).list_metadata(&own).await?;
    if stored.iter().any(controller::has_finalizer) || !needs::let_go(hub, app, ledger, may_prune).await? {
        return Ok(Some(Duration::from_secs(1)));
    }
    revision::revisions(hub, ledger).delete_collection(&DeleteParams::default(), &own).await?;
    for number in hub.revisions.numbered::<i64>(&ledger.key).into_keys() {
        hub.revisions.note_deleted(&ledger.numbered(number));
    }
    controller::remove_finalizer(hub, &hub.applications, app).await?;
    Ok(None)
}

//! The Plan controller: it answers each once, and deletes those that whoever asked has left behind.

use std::{sync::Arc, time::Duration};

use atoll_api::{
    Application, Explain, Explanation, Inspect, Packet, Plan, PlanStatus, READY, RECONCILING, Standing, Verdict,
};
use atoll_proto::{Bundle, Shelf, ShelfError};
use atoll_service::{describe, tolerate};
use k8s_openapi::{ByteString, jiff::Timestamp};
use kube::{Api, ResourceExt, api::DeleteParams, core::Status};

use crate::{
    application::{self, Edits},
    cache::{Key, Unreadable},
    controller::{Outcome, is_stale},
    hub::Hub,
    status,
};

const LIFETIME: Duration = Duration::from_secs(300);
/// Its answer is large, and may have logs.
const LIFETIME_OF_INSPECTION: Duration = Duration::from_secs(60);

pub(crate) async fn reconcile(hub: Arc<Hub>, plan: Arc<Plan>) -> Outcome {
    let key = Key::of(&plan.metadata);
    let answered = plan.status.as_ref().and_then(|status| status.conditions.get(READY)).filter(|_| !is_put_off(&plan));
    let since = answered.map(|ready| ready.last_transition_time.clone()).or(plan.creation_timestamp());
    let age = since.and_then(|since| Timestamp::now().duration_since(since.0).try_into().ok()).unwrap_or_default();
    let lifetime = match (&plan.spec.managed, &plan.spec.inspect) {
        (Some(_), _) => LIFETIME,
        (_, Some(_)) => LIFETIME_OF_INSPECTION.min(hub.settings.collect_after),
        _ => LIFETIME.min(hub.settings.collect_after),
    };
    let Some(left) = lifetime.checked_sub(age) else {
        let plans = Api::<Plan>::namespaced(hub.client.clone(), &key.namespace);
        return Ok(
            tolerate(plans.delete(&key.name, &DeleteParams::default()).await, Status::is_not_found).map(|_| None)?
        );
    };
    // One about managed resources is for their Provider to answer.
    if answered.is_some() || plan.spec.managed.is_some() {
        return Ok(Some(left));
    }
    match hub.inputs() {
        Ok(()) => {
            if let Err(error) = answer(&hub, &key, &plan).await {
                if !is_stale(&error) {
                    put_off(&hub, &plan, "HubError", &describe(&*error)).await.ok();
                }
                return Err(error);
            }
        }
        Err(Unreadable::Loading(_)) => {}
        Err(trouble) => put_off(&hub, &plan, "InputsUnreadable", &trouble.to_string()).await?,
    }
    Ok(Some(left))
}

/// Whether its status only says why it has no answer yet.
pub(crate) fn is_put_off(plan: &Plan) -> bool {
    plan.status.as_ref().is_some_and(|status| status.conditions.is(RECONCILING))
}

async fn put_off(hub: &Hub, plan: &Plan, reason: &'static str, why: &str) -> kube::Result<()> {
    let verdict = Standing::Unknown.because(reason, format!("the hub cannot answer yet: {why}"));
    report(hub, plan, PlanStatus::default(), &verdict).await
}

async fn report(hub: &Hub, plan: &Plan, mut next: PlanStatus, verdict: &Verdict) -> kube::Result<()> {
    next.conditions = plan.status.as_ref().map(|old| old.conditions.clone()).unwrap_or_default();
    next.conditions.judge(plan.metadata.generation, verdict, Timestamp::now());
    status::write(hub, &hub.plans, plan, plan.status.as_ref(), &next).await
}

async fn answer(hub: &Hub, key: &Key, plan: &Plan) -> anyhow::Result<()> {
    let mut next = PlanStatus::default();
    let verdict = match (&plan.spec.explain, &plan.spec.preview, &plan.spec.pending) {
        (Some(question), ..) => explain(hub, key, question).await?.map(|answer| next.explain = Some(answer)),
        (.., Some(name)) => match stored(hub, &key.sibling(name)) {
            Ok(app) => {
                foresee(hub, &key.namespace, &Edits::none_but(app)).await?.map(|answer| next.preview = Some(answer))
            }
            Err(verdict) => Err(verdict),
        },
        (_, Some(packet), _) => {
            preview(hub, &key.namespace, packet, plan.spec.stacks).await?.map(|answer| next.preview = Some(answer))
        }
        _ => match &plan.spec.inspect {
            Some(question) => inspect(hub, key, question).await?.map(|answer| next.inspect = Some(answer)),
            None => Err(Standing::Stalled.because("Invalid", "it asks nothing that this hub knows how to answer")),
        },
    };
    let verdict = verdict.err().unwrap_or(Standing::Ready.because("Answered", "the answer is in the status"));
    Ok(report(hub, plan, next, &verdict).await?)
}

fn stored(hub: &Hub, app: &Key) -> Result<Arc<Application>, Verdict> {
    match hub.applications.get(app) {
        Some(Ok(app)) => Ok(app),
        Some(Err(invalid)) => {
            Err(Standing::Stalled
                .because("Unreadable", format!("the hub cannot read the Application: {}", invalid.error)))
        }
        None => Err(Standing::Stalled
            .because("NotFound", format!("there is no Application {:?} in the namespace {}", app.name, app.namespace))),
    }
}

async fn explain(hub: &Hub, plan: &Key, question: &Explain) -> anyhow::Result<Result<Explanation, Verdict>> {
    Ok(match stored(hub, &plan.sibling(&question.application)) {
        Ok(app) => application::explain(hub, app, question).await?,
        Err(verdict) => Err(verdict),
    })
}

async fn inspect(hub: &Hub, plan: &Key, question: &Inspect) -> anyhow::Result<Result<ByteString, Verdict>> {
    match stored(hub, &plan.sibling(&question.application)) {
        Ok(app) => application::inspect(hub, &app, question).await,
        Err(verdict) => Ok(Err(verdict)),
    }
}

async fn preview(
    hub: &Hub,
    namespace: &str,
    packet: &Packet,
    has_stacks: bool,
) -> anyhow::Result<Result<Packet, Verdict>> {
    let invalid = |why: &dyn std::fmt::Display| Standing::Stalled.because("Invalid", format!("spec.preview: {why}"));
    let shelf = Shelf::new(hub.client.clone(), namespace, Shelf::UPLOADS);
    let edits = match shelf.open(&packet.digest, packet.bundle.as_deref()).await {
        Ok(bundle) => Edits::read(hub, namespace, &bundle, has_stacks),
        Err(ShelfError::Api(error)) => return Err(error.into()),
        Err(lost) => Err(lost.into()),
    };
    match edits {
        Ok(edits) => foresee(hub, namespace, &edits).await,
        Err(error) => Ok(Err(invalid(&error))),
    }
}

async fn foresee(hub: &Hub, namespace: &str, edits: &Edits) -> anyhow::Result<Result<Packet, Verdict>> {
    let forecasts = application::foresee(hub, edits).await?;
    let shelf = Shelf::new(hub.client.clone(), namespace, Shelf::UPLOADS);
    Ok(match Bundle::pack(forecasts.iter().map(|forecast| serde_json::json!(forecast)).collect()) {
        Ok(bundle) => Ok(Packet { digest: bundle.digest().to_string(), bundle: shelf.enclose(&bundle).await? }),
        Err(error) => Err(Standing::Stalled.because("TooLarge", format!("the answer cannot be stored: {error}"))),
    })
}

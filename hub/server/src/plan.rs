//! The Plan controller: it answers each once, and deletes those that whoever asked has left behind.

use std::{sync::Arc, time::Duration};

use atoll_api::{Plan, PlanStatus, READY, Standing};
use atoll_service::tolerate;
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt, api::DeleteParams, core::Status};

use crate::{application, cache::Key, controller::Outcome, hub::Hub, status};

const LIFETIME: Duration = Duration::from_secs(300);

pub(crate) async fn reconcile(hub: Arc<Hub>, plan: Arc<Plan>) -> Outcome {
    let (key, now) = (Key::of(&plan.metadata), Timestamp::now());
    let age =
        plan.creation_timestamp().and_then(|created| now.duration_since(created.0).try_into().ok()).unwrap_or_default();
    let Some(left) = LIFETIME.min(hub.settings.collect_after).checked_sub(age) else {
        let deleted = Api::<Plan>::namespaced(hub.client.clone(), &key.namespace)
            .delete(&key.name, &DeleteParams::default())
            .await;
        return Ok(tolerate(deleted, Status::is_not_found).map(|_| None)?);
    };
    if hub.inputs().is_err() || plan.status.as_ref().is_some_and(|status| status.conditions.get(READY).is_some()) {
        return Ok(Some(left));
    }
    let question = &plan.spec.explain;
    let answer =
        match hub.applications.get(&key.sibling(&question.application)) {
            Some(Ok(app)) => application::explain(&hub, app, question).await?,
            Some(Err(invalid)) => Err(Standing::Stalled
                .because("Unreadable", format!("the hub cannot read the Application: {}", invalid.error))),
            None => Err(Standing::Stalled.because(
                "NotFound",
                format!("there is no Application {:?} in the namespace {}", question.application, key.namespace),
            )),
        };
    let mut next = PlanStatus::default();
    let verdict = answer.map(|explanation| next.explain = Some(explanation)).err();
    next.conditions.judge(
        plan.metadata.generation,
        &verdict.unwrap_or(Standing::Ready.because("Answered", "the answer is in the status")),
        now,
    );
    status::write(&hub, &hub.plans, &plan, plan.status.as_ref(), &next).await?;
    Ok(Some(left))
}

//! An instance's status, and its Events.

use std::sync::Arc;

use atoll_api::{InstanceStatus, SYNCED, Standing, Verdict, Waiting};
use atoll_render::{
    function::Remark,
    stack::{Blueprint, Evaluation},
};
use atoll_service::describe;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use serde_json::{Map, Value, json};

use crate::{Stacks, live::Live, view::View};

/// Of one pass.
const MAX_EVENTS: usize = 16;

pub(super) async fn write(
    view: &View,
    instance: Arc<Live>,
    blueprint: &Blueprint,
    mut evaluation: Evaluation,
    waiting: Option<Waiting>,
    verdict: &Verdict,
) -> kube::Result<Arc<Live>> {
    let fields = std::mem::take(&mut evaluation.status);
    let status = |fields: Map<String, Value>, verdict: &Verdict| {
        let mut own = InstanceStatus {
            conditions: instance.conditions(),
            approvals: Vec::from_iter(waiting.clone()),
            stack: evaluation.makeup(&blueprint.version),
        };
        blueprint.judge(&mut own.conditions, instance.metadata.generation, &evaluation, verdict, Timestamp::now());
        let mut status = Value::Object(fields);
        json_patch::merge(&mut status, &json!(own));
        status
    };
    match view.write_status(instance.clone(), status(fields, verdict)).await {
        // Its definition's schema does not take what a Function has put there.
        Err(error) if matches!(&error, kube::Error::Api(refusal) if refusal.code == 422) => {
            let verdict =
                Standing::Stalled.because("InvalidStatus", format!("its status is refused: {}", describe(&error)));
            let before = InstanceStatus::outputs(&instance.json["status"]);
            view.write_status(instance.clone(), status(before, &verdict)).await
        }
        written => written,
    }
}

pub(super) async fn paused(view: &View, instance: Arc<Live>) -> kube::Result<()> {
    let (mut conditions, mut status) = (instance.conditions(), instance.json["status"].clone());
    let message = "nothing is done for it while it has the annotation crossplane.io/paused";
    conditions.set(SYNCED, Some(false), "ReconcilePaused", message, Timestamp::now());
    json_patch::merge(&mut status, &json!(conditions));
    view.write_status(instance, status).await.map(drop)
}

pub(super) fn announce<'a>(stacks: &Stacks, instance: &Live, remarks: impl Iterator<Item = &'a Remark>) {
    for Remark { is_warning, reason, message, is_for_claim } in remarks.take(MAX_EVENTS) {
        let type_ = if *is_warning { EventType::Warning } else { EventType::Normal };
        let reason = reason.as_deref().filter(|reason| (1..=128).contains(&reason.len())).unwrap_or("ComposeResources");
        let claim = super::claim_of(stacks, instance).filter(|_| *is_for_claim).map(|(_, claim)| claim);
        for about in [instance].into_iter().chain(claim.as_deref()) {
            stacks.announce(about, type_, reason, message);
        }
    }
}

//! Asking the hub something, through a Plan that lasts until it is answered.

use std::time::Duration;

use anyhow::Context;
use atoll_api::{Foreseen, Plan, PlanSpec, PlanStatus};
use atoll_proto::Shelf;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams},
};

use super::wait::{Waited, until_judged};
use crate::output::plain;

/// Puts a question to the hub, and gives its answer.
pub(super) async fn ask(plans: &Api<Plan>, question: PlanSpec, within: Duration) -> anyhow::Result<PlanStatus> {
    let mut plan = Plan::new("", question);
    (plan.metadata.name, plan.metadata.generate_name) = (None, Some("question-".to_owned()));
    let plan = plans.create(&PostParams::default(), &plan).await?;
    // A Plan is answered once, so its stall is final.
    let waited = until_judged(
        plans.clone(),
        &plan,
        |plan| Some(&plan.status.as_ref()?.conditions),
        within,
        Duration::ZERO,
        |hindrance| eprintln!("{}", plain(hindrance)),
    )
    .await;
    // If this fails, the hub deletes it in time.
    plans.delete(&plan.name_any(), &DeleteParams::default()).await.ok();
    match waited? {
        Waited::Ready(plan) => Ok(plan.status.unwrap_or_default()),
        Waited::Stalled(why) | Waited::TimedOut(why) => anyhow::bail!("{why}"),
    }
}

/// The same, for a question whose answer is a preview.
pub(super) async fn foresee(
    client: &Client,
    namespace: &str,
    question: PlanSpec,
    within: Duration,
) -> anyhow::Result<Vec<Foreseen>> {
    let answer = ask(&Api::namespaced(client.clone(), namespace), question, within).await?;
    let packet = answer.preview.context("the hub gave no answer; upgrade it")?;
    let shelf = Shelf::new(client.clone(), namespace, Shelf::UPLOADS);
    Ok(shelf.open(&packet.digest, packet.bundle.as_deref()).await?.objects()?)
}

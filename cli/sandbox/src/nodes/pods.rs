//! A pod's life, as its status would show it.

use std::{sync::Arc, time::Duration};

use atoll_service::tolerate;
use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{Node, Pod, PodSpec},
    },
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::Status,
    runtime::controller::Action,
};
use serde_json::{Value, json};

use super::{address, binding::Binder};

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Runs,
    CrashLoops,
    Succeeds,
    Fails,
}

pub(super) async fn run(client: Client, binder: Arc<Binder>, pod: Arc<Pod>) -> kube::Result<Action> {
    let (name, pods) = (pod.name_any(), Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default()));
    let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
    let condition = |kind: &str| {
        status.conditions.iter().flatten().find(|condition| condition.type_ == kind).map(|found| found.status == "True")
    };
    let overtaken = |status: &Status| status.is_not_found() || status.is_conflict();
    let report = async |status: Value| {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status}));
        tolerate(pods.patch_status(&name, &PatchParams::default(), &patch).await, overtaken)
    };
    let ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));

    if pod.metadata.deletion_timestamp.is_some() {
        let now = DeleteParams::default()
            .grace_period(0)
            .preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        tolerate(pods.delete(&name, &now).await, overtaken)?;
    } else if spec.node_name.is_none() && spec.scheduling_gates.as_ref().is_none_or(Vec::is_empty) {
        let nodes = Api::<Node>::all(client).list(&ListParams::default()).await?.items;
        let Some(node) = binder.choose(&pod, &nodes) else {
            if condition("PodScheduled").is_none() {
                let why = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no simulated node suits it"});
                report(json!({"conditions": [why]})).await?;
            }
            return Ok(Action::requeue(Duration::from_secs(1)));
        };
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"kind": "Node", "name": node}});
        tolerate(
            pods.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding).await,
            overtaken,
        )?;
    } else if spec.node_name.is_some() && !ended {
        let fate = fate(&spec);
        if condition("Ready") != Some(fate == Fate::Runs) {
            let reported = report(status_for(&pod, &spec, fate)).await?;
            // In this order, since the controller deletes those pods of a doomed Job that have not ended.
            if fate == Fate::Fails && reported.is_some() {
                fail_job(client, &pod).await?;
            }
        }
    }
    Ok(Action::await_change())
}

fn fate(spec: &PodSpec) -> Fate {
    let mut images =
        spec.containers.iter().chain(spec.init_containers.iter().flatten()).flat_map(|container| &container.image);
    let broken = images.any(|image| image.split('@').next().is_some_and(|tagged| tagged.ends_with(":broken")));
    match (spec.restart_policy.as_deref() == Some("Always"), broken) {
        (true, false) => Fate::Runs,
        (true, true) => Fate::CrashLoops,
        (false, false) => Fate::Succeeds,
        (false, true) => Fate::Fails,
    }
}

fn status_for(pod: &Pod, spec: &PodSpec, fate: Fate) -> Value {
    let (now, ready) = (format!("{:.0}", Timestamp::now()), fate == Fate::Runs);
    let exit =
        |code, reason| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}});
    let (phase, state) = match fate {
        Fate::Runs => ("Running", json!({"running": {"startedAt": now}})),
        Fate::CrashLoops => {
            ("Running", json!({"waiting": {"reason": "CrashLoopBackOff", "message": "the image is tagged broken"}}))
        }
        Fate::Succeeds => ("Succeeded", exit(0, "Completed")),
        Fate::Fails => ("Failed", exit(1, "Error")),
    };
    let containers = spec.containers.iter().map(|container| {
        let restarts = if fate == Fate::CrashLoops { 3 } else { 0 };
        json!({"name": container.name, "image": container.image, "imageID": "", "ready": ready, "restartCount": restarts, "state": state})
    });
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)]
        .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now}));
    let address = address("10.244", pod.metadata.uid.as_deref());
    json!({
        "phase": phase,
        "startTime": now,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": conditions,
        "containerStatuses": containers.collect::<Vec<_>>(),
    })
}

/// Every retry would fail alike, so the Job is spared its ten minutes of back-off.
async fn fail_job(client: Client, pod: &Pod) -> kube::Result<()> {
    let Some(job) = pod.owner_references().iter().find(|owner| owner.kind == "Job") else { return Ok(()) };
    let doomed = json!({
        "type": "FailureTarget",
        "status": "True",
        "reason": "BackoffLimitExceeded",
        "message": "Job has reached the specified backoff limit",
        "lastTransitionTime": format!("{:.0}", Timestamp::now()),
    });
    let jobs = Api::<Job>::namespaced(client, &pod.namespace().unwrap_or_default());
    let patch = Patch::Strategic(json!({"status": {"conditions": [doomed]}}));
    tolerate(jobs.patch_status(&job.name, &PatchParams::default(), &patch).await, Status::is_not_found).map(drop)
}

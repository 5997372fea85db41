//! What the scheduler needs to know of an application's objects, so that it need never read them.

use atoll_api::{Outline, Scalable, WorkloadRef};
use atoll_expr::{PodNeeds, Resources, pod_spec_path};
use serde::Deserialize;
use serde_json::Value;

use crate::InputError;

/// `namespace` is that of the objects that name none.
pub fn outline(objects: &[Value], namespace: &str) -> Result<Outline, InputError> {
    let reference = |kind: &Value, name: &Value, object: &Value| WorkloadRef {
        kind: kind.as_str().unwrap_or_default().to_owned(),
        name: name.as_str().unwrap_or_default().to_owned(),
        namespace: Some(
            object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(namespace).to_owned(),
        ),
    };
    let autoscalers: Vec<_> = (objects.iter().filter(|object| object["kind"] == "HorizontalPodAutoscaler"))
        .map(|object| {
            (
                reference(&object["spec"]["scaleTargetRef"]["kind"], &object["spec"]["scaleTargetRef"]["name"], object),
                &object["spec"]["minReplicas"],
            )
        })
        .collect();
    let (mut total, mut workloads) = (Resources::default(), Vec::new());
    for object in objects {
        let (spec, workload) = (&object["spec"], reference(&object["kind"], &object["metadata"]["name"], object));
        // A spec of the wrong shape is for the cluster to refuse.
        let pod = pod_spec_path(object).and_then(|path| PodNeeds::deserialize(object.pointer(path)?).ok());
        let each = pod.as_ref().map(PodNeeds::requests).transpose();
        let each =
            each.map_err(|error| InputError::new(format!("{} {}", workload.kind, workload.name), error.to_string()))?;
        let autoscaler = autoscalers.iter().find(|(target, _)| *target == workload).map(|(_, least)| *least);
        let counts = autoscaler.into_iter().chain([&spec["replicas"], &spec["parallelism"]]);
        let replicas = counts.filter_map(|count| i32::try_from(count.as_u64()?).ok()).next().unwrap_or(1);
        // A CronJob's pods, and a template's, are not there most of the time.
        if !matches!(&*workload.kind, "CronJob" | "PodTemplate") {
            total = total + each.unwrap_or_default() * replicas.into();
        }
        let is_built_in =
            matches!(&*workload.kind, "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController");
        if (is_built_in || spec["replicas"].is_u64() || autoscaler.is_some())
            && workloads.len() < Outline::MAX_WORKLOADS
        {
            workloads.push(Scalable {
                workload,
                replicas,
                requests: each.map(Into::into),
                autoscaled: autoscaler.is_some(),
            });
        }
    }
    let has_volume = |object: &Value| {
        object["kind"] == "PersistentVolumeClaim" || object["spec"]["volumeClaimTemplates"][0].is_object()
    };
    Ok(Outline { requests: total.into(), workloads, volumes: objects.iter().any(has_volume) })
}

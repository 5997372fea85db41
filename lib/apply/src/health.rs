//! Whether a live object has become what it declares, judged from its status alone.

use atoll_service::{clip, sample};
use kube::api::DynamicObject;
use serde_json::Value;

use crate::{Conduct, ObjectId, job::Outcome, pods};

/// Ordered from worst to best.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// Someone has to act.
    Failed(String),
    Progressing(String),
    Ready,
}

impl Health {
    /// The worst of several, with a sample of the reasons, worst first.
    pub fn worst(parts: impl IntoIterator<Item = Health>) -> Health {
        let mut parts: Vec<_> = parts.into_iter().collect();
        parts.sort();
        let reasons = sample(parts.iter().filter_map(Health::reason), "; ");
        parts.into_iter().next().map_or(Health::Ready, |worst| worst.map(|_| reasons))
    }

    /// Of a whole object, by the usual rules.
    pub fn of_object(object: &Value) -> Self {
        let (api_version, kind) =
            (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default());
        let metadata = &object["metadata"];
        let summary = serde_json::json!({
            "metadata": {"name": metadata["name"], "generation": metadata["generation"], "deletionTimestamp": metadata["deletionTimestamp"]},
            "spec": object["spec"],
            "status": object["status"],
        });
        match serde_json::from_value(summary) {
            Ok(summary) => judge(api_version.rsplit_once('/').unwrap_or_default().0, kind, &summary),
            Err(error) => Self::Failed(format!("its metadata cannot be read: {error}")),
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Failed(reason) | Self::Progressing(reason) => Some(reason),
            Self::Ready => None,
        }
    }

    /// Leads the reason with the object that it is about.
    pub(crate) fn of(self, object: impl std::fmt::Display) -> Self {
        self.map(|reason| format!("{object}: {}", clip(&reason, 400)))
    }

    pub(crate) fn map(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Failed(reason) => Self::Failed(reword(reason)),
            Self::Progressing(reason) => Self::Progressing(reword(reason)),
            Self::Ready => Self::Ready,
        }
    }
}

/// By the owner's own check, if it has one for the object.
pub(crate) fn judge_under(conduct: &Conduct, id: &ObjectId, object: &DynamicObject) -> Health {
    match conduct.health_check(id) {
        Some(check) => in_flux(&id.group, &id.kind, object).unwrap_or_else(|| check.judge(id, object)),
        None => judge(&id.group, &id.kind, object),
    }
}

/// Why its status says nothing of what it now declares.
fn in_flux(group: &str, kind: &str, object: &DynamicObject) -> Option<Health> {
    let status = &object.data["status"];
    if object.metadata.deletion_timestamp.is_some() {
        return Some(Health::Progressing("it is being deleted".to_owned()));
    }
    let observed = status["observedGeneration"].as_i64().or((group == "apps").then_some(0));
    let is_behind =
        observed.zip(object.metadata.generation).is_some_and(|(observed, generation)| observed < generation);
    (is_behind && kind != "Pod").then(|| Health::Progressing("its controller has not yet seen the change".to_owned()))
}

fn judge(group: &str, kind: &str, object: &DynamicObject) -> Health {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    if let Some(health) = in_flux(group, kind, object) {
        return health;
    }
    let verdict = match (group, kind) {
        ("apps", "Deployment") => deployment(spec, status),
        ("apps", "StatefulSet") => stateful_set(spec, status),
        ("apps", "DaemonSet") => daemon_set(spec, status),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => replica_set(spec, status),
        ("batch", "Job") => job(spec, status),
        ("", "Pod") => pod(object, status),
        ("", "PersistentVolumeClaim") => claim(spec, status),
        ("", "Service") if spec["type"] == "LoadBalancer" => {
            expect(!status["loadBalancer"]["ingress"][0].is_null(), "the load balancer has no address yet")
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            fail_on(status, "NamesAccepted", "False").and_then(|()| await_true(status, "Established"))
        }
        ("apiregistration.k8s.io", "APIService") => await_true(status, "Available"),
        _ => conventional(status),
    };
    verdict.err().unwrap_or(Health::Ready)
}

/// Each check passes, or gives the health that stops at it.
type Check = Result<(), Health>;

fn deployment(spec: &Value, status: &Value) -> Check {
    if let Some(stuck) = condition(status, "Progressing", "False") {
        return Err(Health::Failed(words(stuck)));
    }
    if let Some(refused) = condition(status, "ReplicaFailure", "True") {
        return Err(Health::Progressing(words(refused)));
    }
    let wanted = replicas(spec);
    enough(status, "updatedReplicas", wanted, "updated")?;
    enough(status, "availableReplicas", wanted, "available")?;
    expect(count(status, "replicas") <= wanted, "old replicas still run, as the new ones are not yet available")
}

fn replica_set(spec: &Value, status: &Value) -> Check {
    if let Some(refused) = condition(status, "ReplicaFailure", "True") {
        return Err(Health::Progressing(words(refused)));
    }
    enough(status, "availableReplicas", replicas(spec), "available")?;
    expect(count(status, "replicas") <= replicas(spec), "surplus replicas are stopping")
}

fn stateful_set(spec: &Value, status: &Value) -> Check {
    let wanted = replicas(spec);
    enough(status, "readyReplicas", wanted, "ready")?;
    expect(count(status, "replicas") <= wanted, "surplus replicas are stopping")?;
    if spec["updateStrategy"]["type"] == "OnDelete" {
        return Ok(());
    }
    enough(status, "updatedReplicas", wanted - count(&spec["updateStrategy"]["rollingUpdate"], "partition"), "updated")
}

fn daemon_set(spec: &Value, status: &Value) -> Check {
    let wanted = count(status, "desiredNumberScheduled");
    if spec["updateStrategy"]["type"] != "OnDelete" {
        enough(status, "updatedNumberScheduled", wanted, "updated")?;
    }
    enough(status, "numberAvailable", wanted, "available")
}

fn job(spec: &Value, status: &Value) -> Check {
    fail_on(status, "Failed", "True")?;
    expect(spec["suspend"] == true || condition(status, "Complete", "True").is_some(), "it has not finished")
}

/// How a Job has ended, even if it is being deleted.
pub(crate) fn outcome(status: &Value) -> Option<Outcome> {
    let failure = condition(status, "Failed", "True").map(|failed| Outcome::Failed(clip(&words(failed), 400)));
    failure.or(condition(status, "Complete", "True").map(|_| Outcome::Succeeded))
}

/// How many of a workload's replicas can be counted on.
pub(crate) fn serving(group: &str, status: &Value) -> Option<i64> {
    let available = status["availableReplicas"].as_i64().or(status["numberAvailable"].as_i64());
    // The built-in workloads leave a count of zero out, and their pods are ready before `minReadySeconds` has passed.
    if group == "apps" { available.or(Some(0)) } else { available.or(status["readyReplicas"].as_i64()) }
}

fn claim(spec: &Value, status: &Value) -> Check {
    let awaited = match (spec["volumeName"].as_str(), spec["storageClassName"].as_str()) {
        (Some(volume), _) => format!(" to the volume {volume}"),
        (None, Some(class)) if !class.is_empty() => format!(" to a volume of the class {class}"),
        (None, _) => ", and has no storage class".to_owned(),
    };
    expect(status["phase"] == "Bound", &format!("the claim is not bound{awaited}"))
}

fn pod(object: &DynamicObject, status: &Value) -> Check {
    let mut containers =
        ["initContainerStatuses", "containerStatuses"].iter().filter_map(|list| status[list].as_array()).flatten();
    let trouble = || {
        pods::trouble(&serde_json::from_value(serde_json::json!({"metadata": object.metadata, "status": status})).ok()?)
    };
    if status["phase"] == "Succeeded" {
        Ok(())
    } else if status["phase"] == "Failed"
        || containers.any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")
    {
        Err(Health::Failed(trouble().unwrap_or_else(|| "it ended in failure".to_owned())))
    } else {
        await_true(status, "Ready").map_err(|health| trouble().map_or(health, Health::Progressing))
    }
}

/// For any other kind: the conditions that kstatus reads, where it has them.
fn conventional(status: &Value) -> Check {
    fail_on(status, "Stalled", "True")?;
    let busy = [("Reconciling", "True"), ("Ready", "False"), ("Ready", "Unknown")];
    busy.iter()
        .find_map(|(kind, value)| condition(status, kind, value))
        .map_or(Ok(()), |busy| Err(Health::Progressing(words(busy))))
}

fn expect(holds: bool, otherwise: &str) -> Check {
    if holds { Ok(()) } else { Err(Health::Progressing(otherwise.to_owned())) }
}

fn enough(status: &Value, field: &str, wanted: i64, adjective: &str) -> Check {
    let have = count(status, field);
    expect(have >= wanted, &format!("{have} of {wanted} replicas are {adjective}"))
}

fn fail_on(status: &Value, kind: &str, value: &str) -> Check {
    condition(status, kind, value).map_or(Ok(()), |failed| Err(Health::Failed(words(failed))))
}

fn await_true(status: &Value, kind: &str) -> Check {
    let why = condition(status, kind, "False").map_or_else(|| format!("it is not yet {kind}"), words);
    expect(condition(status, kind, "True").is_some(), &why)
}

fn condition<'a>(status: &'a Value, kind: &str, value: &str) -> Option<&'a Value> {
    status["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind && condition["status"] == value)
}

fn words(condition: &Value) -> String {
    let text = |key| condition[key].as_str().filter(|text| !text.is_empty());
    text("message").or(text("reason")).map_or_else(
        || format!("{} is {}", text("type").unwrap_or_default(), text("status").unwrap_or_default()),
        str::to_owned,
    )
}

fn replicas(spec: &Value) -> i64 {
    spec["replicas"].as_i64().unwrap_or(1)
}

fn count(parent: &Value, field: &str) -> i64 {
    parent[field].as_i64().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn health(kind: &str, spec: Value, status: Value) -> String {
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let object = json!({"metadata": {"name": "a", "generation": 2}, "spec": spec, "status": status});
        format!("{:?}", judge(group, kind, &serde_json::from_value(object).unwrap()))
    }

    #[test]
    fn a_deployment_is_ready_only_when_its_new_pods_are() {
        let deployment = |status| health("Deployment.apps", json!({"replicas": 2}), status);
        let counts = |generation, all, updated, available| json!({"observedGeneration": generation, "replicas": all, "updatedReplicas": updated, "availableReplicas": available});
        assert_eq!(deployment(counts(2, 2, 2, 2)), "Ready");
        assert!(deployment(json!({})).contains("not yet seen"));
        assert!(deployment(counts(1, 2, 2, 2)).contains("not yet seen"));
        assert!(deployment(counts(2, 3, 1, 2)).contains("1 of 2 replicas are updated"));
        assert!(deployment(counts(2, 3, 2, 2)).contains("old replicas still run"));
        assert!(deployment(counts(2, 2, 2, 1)).contains("1 of 2 replicas are available"));
        let stuck = json!({"observedGeneration": 2, "conditions": [{"type": "Progressing", "status": "False", "message": "late"}]});
        assert_eq!(deployment(stuck), r#"Failed("late")"#);
    }

    #[test]
    fn other_kinds_are_judged_by_their_own_signs() {
        let with = |kind: &str, value: &str| json!({"conditions": [{"type": kind, "status": value, "reason": "Why"}]});
        let partitioned = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let set =
            |updated| json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": updated});
        let cases = [
            ("ConfigMap", json!(null), json!(null), "Ready"),
            ("Job.batch", json!({}), json!({"active": 1}), "Progressing"),
            ("Job.batch", json!({}), with("Complete", "True"), "Ready"),
            ("Job.batch", json!({}), with("Failed", "True"), "Failed"),
            ("StatefulSet.apps", partitioned.clone(), set(1), "Ready"),
            ("StatefulSet.apps", partitioned, set(0), "Progressing"),
            ("DaemonSet.apps", json!({}), json!({"observedGeneration": 2, "desiredNumberScheduled": 1}), "Progressing"),
            ("PersistentVolumeClaim", json!({}), json!({"phase": "Pending"}), "Progressing"),
            ("Service", json!({"type": "LoadBalancer"}), json!({"loadBalancer": {}}), "Progressing"),
            ("Service", json!({"type": "ClusterIP"}), json!({"loadBalancer": {}}), "Ready"),
            ("Issuer.example.com", json!({}), json!(null), "Ready"),
            ("Issuer.example.com", json!({}), with("Ready", "False"), "Progressing"),
            ("Issuer.example.com", json!({}), with("Stalled", "True"), "Failed"),
            ("Issuer.example.com", json!({}), json!({"conditions": "odd", "observedGeneration": "x"}), "Ready"),
        ];
        for (kind, spec, status, expected) in cases {
            assert!(health(kind, spec, status.clone()).starts_with(expected), "{kind} with {status}");
        }
    }

    #[test]
    fn replicas_that_are_ready_and_not_yet_available_do_not_serve() {
        assert_eq!(serving("apps", &json!({"readyReplicas": 6})), Some(0));
        assert_eq!(serving("apps", &json!({"readyReplicas": 6, "availableReplicas": 2})), Some(2));
        assert_eq!(serving("example.com", &json!({"readyReplicas": 6})), Some(6));
        assert_eq!(serving("example.com", &json!({})), None);
    }

    #[test]
    fn a_failure_leads_the_summary_however_many_objects_are_waiting() {
        let waiting = (0..9).map(|n| Health::Progressing(format!("p{n}")));
        let summary = Health::worst(waiting.chain([Health::Ready, Health::Failed("z".into())]));
        assert_eq!(summary, Health::Failed("z; p0; p1 (and 7 more)".into()));
    }
}

//! One API server, as its admin. Changes go through kubectl; reads, which are polled, go straight to the server.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use kube::Client;
use serde_json::Value;

use super::{RUNTIME, Ran, run, until};

pub(crate) struct Plane {
    pub(super) client: Client,
    pub(super) kubeconfig: PathBuf,
    pub(super) kubectl: PathBuf,
}

impl Plane {
    /// `words` are split at spaces.
    pub(crate) fn try_kubectl(&self, words: &str, input: &str) -> Ran {
        let mut command = Command::new(&self.kubectl);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.kubeconfig.with_file_name("state/kubectl"));
        run(command.args(words.split_whitespace()), input)
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, words: &str) -> String {
        self.try_kubectl(words, "").ok()
    }

    pub(crate) fn try_apply(&self, manifests: impl ToString) -> Ran {
        self.try_kubectl("apply --server-side --force-conflicts -f -", &manifests.to_string())
    }

    #[track_caller]
    pub(crate) fn apply(&self, manifests: impl ToString) {
        self.try_apply(manifests).ok();
    }

    #[track_caller]
    pub(crate) fn patch(&self, object: &str, patch: Value) {
        self.try_kubectl(&format!("patch {object} --type merge --patch-file /dev/stdin"), &patch.to_string()).ok();
    }

    /// An object, as in `get("configmaps", "shop/settings")`; null if there is none.
    #[track_caller]
    pub(crate) fn get(&self, plural: &str, name: &str) -> Value {
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        self.read(&format!("{}/{name}", collection(plural, namespace)))
    }

    /// An empty `namespace` means all.
    #[track_caller]
    pub(crate) fn list(&self, plural: &str, namespace: &str) -> Vec<Value> {
        self.read(&collection(plural, namespace))["items"].as_array().cloned().unwrap_or_default()
    }

    /// Waits until an object exists.
    #[track_caller]
    pub(crate) fn found(&self, plural: &str, name: &str) -> Value {
        until(|| self.get(plural, name), |object| !object.is_null())
    }

    #[track_caller]
    pub(crate) fn gone(&self, plural: &str, name: &str) {
        until(|| self.get(plural, name), Value::is_null);
    }

    /// The UID, generation and any deletion of each object of a namespace, pods included. While this stays the same,
    /// nothing there has been made, replaced, restarted or deleted.
    pub(crate) fn census(&self, namespace: &str) -> BTreeMap<String, String> {
        self.metadata(
            &["configmaps", "deployments", "pods", "services", "serviceaccounts"],
            namespace,
            &["uid", "generation", "deletionTimestamp"],
        )
    }

    /// Some fields of the metadata of every object of some kinds.
    pub(crate) fn metadata(&self, plurals: &[&str], namespace: &str, fields: &[&str]) -> BTreeMap<String, String> {
        let objects = plurals
            .iter()
            .flat_map(|plural| self.list(plural, namespace).into_iter().map(move |object| (plural, object)));
        let describe = |(plural, object): (_, Value)| {
            let values: Vec<_> = fields.iter().map(|field| object["metadata"][field].to_string()).collect();
            (format!("{plural}/{}", object["metadata"]["name"].as_str().unwrap()), values.join(" "))
        };
        objects.map(describe).collect()
    }

    #[track_caller]
    fn read(&self, path: &str) -> Value {
        match RUNTIME.block_on(self.client.request(http::Request::get(path).body(Vec::new()).unwrap())) {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            answer => answer.unwrap(),
        }
    }
}

fn collection(plural: &str, namespace: &str) -> String {
    let (plural, prefix) = match (plural.split_once('.'), plural) {
        (Some((plural, group)), _) => (plural, format!("apis/{group}/v1")),
        (
            _,
            "applications" | "clusters" | "deliveries" | "jointokens" | "placementpolicies" | "plans" | "revisions",
        ) => (plural, "apis/atoll.dev/v1alpha1".into()),
        (_, "deployments") => (plural, "apis/apps/v1".into()),
        _ => (plural, "api/v1".into()),
    };
    if namespace.is_empty() {
        format!("/{prefix}/{plural}")
    } else {
        format!("/{prefix}/namespaces/{namespace}/{plural}")
    }
}

/// A condition as `Status Reason: message`, if it is about the object's present generation.
pub(crate) fn condition(object: &Value, kind: &str) -> String {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let current = conditions
        .find(|found| found["type"] == kind && found["observedGeneration"] == object["metadata"]["generation"]);
    let text = |found: &Value, field: &str| found[field].as_str().unwrap_or_default().to_owned();
    current
        .map(|found| format!("{} {}: {}", text(found, "status"), text(found, "reason"), text(found, "message")))
        .unwrap_or_default()
}

//! One API server, as its admin. Changes go through kubectl; reads, which are polled, and changes that are timed or
//! many go straight to the server.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    process::Command,
};

use futures::{StreamExt, future::join_all, stream};
use http::{Method, header::CONTENT_TYPE};
use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};

use super::{RUNTIME, Ran, helm, run, tool, until};

pub(crate) struct Plane {
    pub(super) client: Client,
    pub(super) kubeconfig: PathBuf,
    pub(super) kubectl: PathBuf,
}

impl Plane {
    pub(crate) fn at(kubeconfig: PathBuf) -> Self {
        let (read, options) = (Kubeconfig::read_from(&kubeconfig).unwrap(), Default::default());
        let connect = async { atoll_service::connect(Config::from_custom_kubeconfig(read, &options).await.unwrap()) };
        Self { client: RUNTIME.block_on(connect).unwrap(), kubeconfig, kubectl: tool("kubectl") }
    }

    /// A kubeconfig, beside the admin's, for a service account that has these roles in its namespace and no others.
    #[track_caller]
    pub(crate) fn user(&self, name: &str, namespace: &str, roles: &[&str]) -> PathBuf {
        self.kubectl(&format!("-n {namespace} create serviceaccount {name}"));
        for role in roles {
            let binding = format!("rolebinding {name}-{role} --clusterrole {role} --serviceaccount {namespace}:{name}");
            self.kubectl(&format!("-n {namespace} create {binding}"));
        }
        let mut config: Value = serde_json::from_str(&self.kubectl("config view --flatten -o json")).unwrap();
        config["users"][0]["user"] = json!({"token": self.kubectl(&format!("-n {namespace} create token {name}"))});
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        let path = self.kubeconfig.with_file_name(format!("user-{name}.json"));
        std::fs::write(&path, config.to_string()).unwrap();
        let may_list = || Self::at(path.clone()).try_kubectl("auth can-i list atollapps", "").code;
        super::until(may_list, |code| *code == Some(0));
        path
    }

    pub(crate) fn helm(&self, words: &str) -> String {
        run(helm(words).env("KUBECONFIG", &self.kubeconfig), "").ok()
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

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

    /// kubectl as someone who may write the hub's own records.
    #[track_caller]
    pub(crate) fn restore(&self, words: &str, input: &Value) {
        self.try_kubectl(&format!("--as restorer --as-group atoll:restorers {words}"), &input.to_string()).ok();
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

    /// A merge patch, which gives the object as it then is.
    pub(crate) fn merge(&self, plural: &str, name: &str, patch: &Value) -> Value {
        RUNTIME.block_on(self.send(Method::PATCH, path(plural, name), patch))
    }

    /// The same on several servers at once.
    pub(crate) fn merge_on_all(planes: &[Self], plural: &str, name: &str, patch: &Value) {
        RUNTIME.block_on(join_all(planes.iter().map(|plane| plane.send(Method::PATCH, path(plural, name), patch))));
    }

    pub(crate) fn create_all(&self, plural: &str, namespace: &str, objects: impl IntoIterator<Item = Value>) {
        let create = async |object| drop(self.send(Method::POST, collection(plural, namespace), &object).await);
        RUNTIME.block_on(stream::iter(objects).for_each_concurrent(8, create));
    }

    /// Server-side applies, as many at a time as [`Self::create_all`] makes.
    pub(crate) fn apply_all(&self, plural: &str, namespace: &str, objects: impl IntoIterator<Item = Value>) {
        let apply = async |object: Value| {
            let uri = format!(
                "{}/{}?fieldManager=test&force=true",
                collection(plural, namespace),
                object["metadata"]["name"].as_str().unwrap()
            );
            let request = http::Request::patch(uri).header(CONTENT_TYPE, "application/apply-patch+yaml");
            self.client.request::<Value>(request.body(object.to_string().into_bytes()).unwrap()).await.unwrap();
        };
        RUNTIME.block_on(stream::iter(objects).for_each_concurrent(8, apply));
    }

    async fn send(&self, method: Method, path: String, body: &Value) -> Value {
        let format = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, format);
        self.client.request(request.body(body.to_string().into_bytes()).unwrap()).await.unwrap()
    }

    /// An object, as in `get("configmaps", "shop/settings")`; null if there is none.
    #[track_caller]
    pub(crate) fn get(&self, plural: &str, name: &str) -> Value {
        self.read(&path(plural, name))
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

    /// Waits until an object's `Ready` condition, as [`condition`] gives it, has all these parts.
    #[track_caller]
    pub(crate) fn says(&self, plural: &str, name: &str, parts: &[&str]) {
        until(|| condition(&self.get(plural, name), "Ready"), |ready| parts.iter().all(|part| ready.contains(part)));
    }

    #[track_caller]
    pub(crate) fn gone(&self, plural: &str, name: &str) {
        until(|| self.get(plural, name), Value::is_null);
    }

    /// Makes the quota `none`, which is enforced only once it has a status.
    #[track_caller]
    pub(crate) fn limit_pods(&self, namespace: &str, pods: u32) {
        self.kubectl(&format!("create quota none -n {namespace} --hard pods={pods}"));
        until(|| self.get("resourcequotas", &format!("{namespace}/none"))["status"]["hard"].take(), Value::is_object);
    }

    /// Deletes the quota `none`, and spares the ReplicaSets their back-off: any change makes one try again. Deleting them
    /// would too, but would end the pods that they had just made.
    #[track_caller]
    pub(crate) fn lift_pod_limit(&self, namespace: &str) {
        self.kubectl(&format!("delete quota none -n {namespace}"));
        let mut tries = 0;
        let try_again = || {
            tries += 1;
            let mut sets = self.list("replicasets.apps", namespace);
            sets.retain(|set| set["status"]["replicas"].as_u64() < set["spec"]["replicas"].as_u64());
            for name in sets.iter().map(|set| set["metadata"]["name"].as_str().unwrap()) {
                let tried = json!({"metadata": {"annotations": {"example.com/tries": tries.to_string()}}});
                self.merge("replicasets.apps", &format!("{namespace}/{name}"), &tried);
            }
            sets
        };
        until(try_again, Vec::is_empty);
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

    /// How many Jobs of that name there have been, by the Events that they leave behind.
    pub(crate) fn runs(&self, namespace: &str, name: &str) -> usize {
        let about = self.list("events", namespace).into_iter().map(|mut event| event["involvedObject"].take());
        let own = about.filter(|about| about["kind"] == "Job" && about["name"] == name);
        own.map(|about| about["uid"].to_string()).collect::<BTreeSet<_>>().len()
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

/// Of a plural, which has its group after a dot unless it is a well-known one, and then perhaps a version.
pub(super) fn api_version(plural: &str) -> String {
    match (plural.split_once('.'), plural) {
        (Some((_, group)), _) if atoll_api::Provider::name_in(group).is_some() => format!("{group}/v1alpha1"),
        (Some((_, group)), _) if group.contains('/') => group.to_owned(),
        (Some((_, group)), _) => format!("{group}/v1"),
        (
            _,
            "applications" | "approvals" | "holds" | "tenants" | "clusters" | "deliveries" | "jointokens"
            | "placementpolicies" | "plans" | "revisions" | "stacks" | "providers" | "providerconfigs" | "functions",
        ) => "atoll.dev/v1alpha1".into(),
        (_, "deployments") => "apps/v1".into(),
        _ => "v1".into(),
    }
}

fn path(plural: &str, name: &str) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    format!("{}/{name}", collection(plural, namespace))
}

fn collection(plural: &str, namespace: &str) -> String {
    let (version, plural) = (api_version(plural), plural.split('.').next().unwrap());
    let prefix = format!("{}/{version}", if version.contains('/') { "apis" } else { "api" });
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

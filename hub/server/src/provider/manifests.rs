//! What runs a Provider's host, and lets people use its kinds.

use std::collections::BTreeSet;

use atoll_api::{Provider, mark::APPLIED};
use atoll_proto::Digest;
use k8s_openapi::api::{
    apps::v1::Deployment,
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use kube::{ResourceExt, api::ApiResource};
use serde_json::{Value, json};

use crate::{cache::Key, options::Settings};

pub(crate) const DEFAULT_IMAGE: &str = concat!("atoll-provider:", env!("CARGO_PKG_VERSION"));
const PREFIX: &str = "atoll-provider-";
/// A host finishes the changes that it has begun, and a database can take this long.
const GRACE_SECONDS: u32 = 3600;

/// Of a Deployment.
pub(crate) fn provider_of(deployment: &Key) -> Option<Key> {
    deployment.name.strip_prefix(PREFIX).map(Key::global)
}

pub(super) fn is_current(live: &Value, manifest: &Value) -> bool {
    live["metadata"]["annotations"][APPLIED] == manifest["metadata"]["annotations"][APPLIED]
}

/// The binding and the Deployment are last. `former` are the accounts that a host may still be running as.
pub(super) fn of(provider: &Provider, settings: &Settings, former: &[String]) -> Vec<(ApiResource, Value)> {
    let (name, account) = (provider.name_any(), &provider.spec.service_account_name);
    let (read, write) = (["get", "list", "watch"], ["create", "update", "patch", "delete"]);
    let role = |whom: &str, verbs: &[&str]| {
        let metadata = json!({"name": format!("atoll-provider:{name}:{whom}"), "labels": {format!("atoll.dev/aggregate-to-{whom}"): "true"}});
        let rules = json!([{"apiGroups": [Provider::group_of(&name)], "resources": ["*"], "verbs": verbs}]);
        (ApiResource::erase::<ClusterRole>(&()), json!({"metadata": metadata, "rules": rules}))
    };
    let subject = |account| json!({"kind": "ServiceAccount", "name": account, "namespace": settings.namespace});
    let accounts = BTreeSet::from_iter(former.iter().chain([account]));
    let binding = json!({
        "metadata": {"name": format!("atoll-provider:{name}")},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "atoll-provider"},
        "subjects": Value::from_iter(accounts.into_iter().map(subject)),
    });
    let all = [
        role("hub", &[&read[..], &write].concat()),
        role("provider", &[&read[..], &["update", "patch"]].concat()),
        role("viewer", &read),
        role("editor", &write),
        (ApiResource::erase::<ClusterRoleBinding>(&()), binding),
        (ApiResource::erase::<Deployment>(&()), deployment(&name, account, settings)),
    ];
    let complete = |(resource, mut manifest): (ApiResource, Value)| {
        (manifest["apiVersion"], manifest["kind"]) =
            (resource.api_version.as_str().into(), resource.kind.as_str().into());
        manifest["metadata"]["labels"][Provider::LABEL] = name.as_str().into();
        manifest["metadata"]["annotations"][APPLIED] = Digest::of(manifest.to_string().as_bytes()).to_string().into();
        (resource, manifest)
    };
    all.map(complete).into()
}

/// It says nothing of replicas, resources' limits or other volumes, so what an admin adds of those stays.
fn deployment(name: &str, account: &str, settings: &Settings) -> Value {
    let labels = json!({"app.kubernetes.io/name": "atoll-provider", Provider::LABEL: name});
    let container = json!({
        "name": "provider",
        "image": settings.provider_image,
        "args": [format!("--provider={name}"), format!("--namespace={}", settings.namespace), "--probe-listen=0.0.0.0:8080", "--log-format=json"],
        "ports": [{"name": "metrics", "containerPort": 8080}],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "metrics"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "metrics"}},
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
    });
    let pod = json!({
        "serviceAccountName": account,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    });
    json!({
        "metadata": {"name": format!("{PREFIX}{name}"), "namespace": settings.namespace},
        "spec": {"strategy": {"type": "Recreate"}, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

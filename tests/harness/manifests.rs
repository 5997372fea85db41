//! Small manifests. Each is a whole YAML document, so they can be joined as they are.

use serde_json::{Value, json};

pub(crate) fn document(object: Value) -> String {
    format!("---\n{object}\n")
}

pub(crate) fn config_map(name: &str, value: &str) -> String {
    document(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}}))
}

pub(crate) fn deployment(name: &str, image: &str) -> String {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template});
    document(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}))
}

pub(crate) fn job(name: &str, image: &str) -> String {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    document(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}}),
    )
}

/// With the annotation `atoll.dev/KEY`.
pub(crate) fn annotated(original: &str, key: &str, value: &str) -> String {
    edited(original, |object| object["metadata"]["annotations"][format!("atoll.dev/{key}")] = value.into())
}

/// One of these documents, changed.
pub(crate) fn edited(original: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut object = serde_json::from_str(original.trim_start_matches("---")).unwrap();
    edit(&mut object);
    document(object)
}

/// A Deployment `web`, and a ConfigMap `settings` with the value.
pub(crate) fn web(value: &str) -> String {
    deployment("web", "web:1") + &config_map("settings", value)
}

/// The kind Widget, in a group.
pub(crate) fn definition(group: &str) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    document(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }))
}

pub(crate) fn widget(group: &str) -> String {
    document(
        json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "one"}, "spec": {"size": 1}}),
    )
}

/// Has a mutating webhook called for what `rule` matches in one namespace.
pub(crate) fn admission(name: &str, namespace: &str, rule: Value, client: &Value) -> String {
    let hook = json!({
        "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "rules": [rule], "clientConfig": client,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    document(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "webhooks": [hook]}))
}

pub(crate) fn namespace(name: &str) -> String {
    document(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
}

/// ConfigMaps that will not compress below `megabytes`, always the same for one seed.
pub(crate) fn noise(megabytes: usize, seed: u64) -> String {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use rand::{Rng, SeedableRng, rngs::SmallRng};
    let mut random = SmallRng::seed_from_u64(seed);
    let maps = (0..megabytes * 2).map(|index| {
        let mut bytes = vec![0; 512 << 10];
        random.fill_bytes(&mut bytes);
        config_map(&format!("noise-{index}"), &BASE64_STANDARD.encode(bytes))
    });
    maps.collect()
}

pub(crate) fn application(name: &str, spec: Value) -> String {
    document(
        json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "Application", "metadata": {"name": name}, "spec": spec}),
    )
}

/// With the label that lets it be delivered.
pub(crate) fn deliverable(name: &str, texts: Value) -> String {
    edited(&secret(name, texts), |secret| secret["metadata"]["labels"] = json!({"atoll.dev/deliver": "true"}))
}

pub(crate) fn secret(name: &str, texts: Value) -> String {
    document(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata(name), "stringData": texts}))
}

/// The objects in some YAML.
pub(crate) fn objects(text: &str) -> Vec<Value> {
    atoll_render::read("a test's text", text.as_bytes())
        .unwrap()
        .manifests
        .into_iter()
        .map(|manifest| manifest.value)
        .collect()
}

/// A key of a Secret that has been read.
pub(crate) fn revealed(secret: &Value, key: &str) -> Option<String> {
    use base64::{Engine, prelude::BASE64_STANDARD};
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
}

/// An object of one of Atoll's kinds, which is named `NAME` or `NAMESPACE/NAME`.
pub(crate) fn record(kind: &str, name: &str, spec: Value) -> String {
    document(json!({"apiVersion": "atoll.dev/v1alpha1", "kind": kind, "metadata": metadata(name), "spec": spec}))
}

/// From `NAME` or `NAMESPACE/NAME`.
fn metadata(name: &str) -> Value {
    name.split_once('/')
        .map_or(json!({"name": name}), |(namespace, name)| json!({"namespace": namespace, "name": name}))
}

/// A namespace of the hub's, and a Tenant that lets it use any cluster as `admin`, in namespaces that begin with its name.
pub(crate) fn team(name: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut spec = json!({
        "namespaces": [name],
        "clusters": {"all": true},
        "targetNamespaces": [name, format!("{name}-*")],
        "clusterRole": "admin",
        "sources": ["inline"],
    });
    edit(&mut spec);
    namespace(name) + &record("Tenant", name, spec)
}

pub(crate) fn inline(text: &str) -> Value {
    json!([{"manifests": objects(text)}])
}

/// The Deployment `web` behind a load balancer of that name, as the spec of an Application that publishes its address.
pub(crate) fn exposed(image: &str) -> Value {
    let spec = json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service = document(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}));
    let value = "${self.status.loadBalancer.ingress[0].ip}";
    let output = json!({"name": "address", "target": {"kind": "Service", "name": "web"}, "value": value});
    json!({"sources": inline(&(service + &deployment("web", image))), "outputs": [output]})
}

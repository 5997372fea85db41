//! The CustomResourceDefinitions of Crossplane's own kinds, which the hub installs unless Crossplane has.

use std::{collections::HashMap, time::Duration};

use anyhow::bail;
use atoll_api::{Conditions, ObjectRef, Stack};
use atoll_apply::Health;
use atoll_render::stack::crossplane::{GROUP, PACKAGE_GROUP};
use atoll_service::{Backoff, Key, Outcome, describe};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    Stacks,
    stack::acceptance,
    view::{Body, Mode, Refusal},
};

pub(super) const OWNER: &str = "crossplane_apis";
/// Crossplane has it, and Atoll does not.
const TELLTALE: &str = "compositionrevisions.apiextensions.crossplane.io";
/// `kubectl delete` never ends if a definition comes back just as it begins to wait for that to go.
const PUT_BACK_AFTER: Duration = Duration::from_secs(3);

/// Tries until the API server answers, and until it serves them.
pub(super) async fn install(stacks: &Stacks) -> anyhow::Result<()> {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(10));
    loop {
        let attempt = async {
            stacks.definitions.ready().await?;
            anyhow::Ok(match foreign(stacks).await? {
                Some(name) => Err(name),
                None => Ok(keep(stacks).await?),
            })
        };
        match attempt.await {
            Ok(Ok(Health::Ready)) => return Ok(()),
            Ok(Ok(_)) => {}
            Ok(Err(name)) => bail!(
                "--crossplane-apis is refused, as Crossplane is installed here: the definition {name} is not Atoll's; \
                 leave the flag out, or remove Crossplane"
            ),
            Err(error) => tracing::warn!("cannot install Crossplane's kinds: {}", describe(&*error)),
        }
        backoff.wait().await;
    }
}

async fn foreign(stacks: &Stacks) -> kube::Result<Option<String>> {
    let all = Api::<CustomResourceDefinition>::all(stacks.client.clone());
    for name in definitions().iter().filter_map(|own| own["metadata"]["name"].as_str()).chain([TELLTALE]) {
        let found = all.get_metadata_opt(name).await?;
        if found.is_some_and(|found| found.labels().get(Stack::LABEL).is_none_or(|owner| owner != OWNER)) {
            return Ok(Some(name.to_owned()));
        }
    }
    Ok(None)
}

/// Since when each definition has been missing.
#[derive(Default)]
pub(super) struct Gaps(Mutex<HashMap<Key, Instant>>);

impl Gaps {
    /// Undoes edits and deletions of the definitions.
    pub(super) async fn mend(&self, stacks: &Stacks) -> Outcome {
        let (view, mut waits) = (&stacks.definitions, Vec::new());
        for manifest in definitions() {
            let key = Key::global(&ObjectRef::of(&manifest).name);
            // It is looked at once, as it may go at any moment.
            let is_due = match view.get(&key) {
                Some(live) => {
                    self.0.lock().remove(&key);
                    !live.is_deleted() && !view.is_current(&live, &Body::new(manifest.clone()))
                }
                None => {
                    let since = *self.0.lock().entry(key.clone()).or_insert_with(Instant::now);
                    let wait = PUT_BACK_AFTER.checked_sub(since.elapsed());
                    waits.extend(wait);
                    wait.is_none()
                }
            };
            if is_due {
                acceptance::keep(stacks, view, OWNER, manifest, Mode::Real).await?;
                self.0.lock().remove(&key);
            }
        }
        Ok(waits.into_iter().min())
    }
}

async fn keep(stacks: &Stacks) -> Result<Health, Refusal> {
    let mut all = Vec::new();
    for manifest in definitions() {
        all.push(Health::of_object(
            &*acceptance::keep(stacks, &stacks.definitions, OWNER, manifest, Mode::Real).await?,
        ));
    }
    Ok(Health::worst(all))
}

/// Their schemas keep every field, so that the hub can name those that it does not support.
fn definitions() -> [Value; 4] {
    let condition = |name: &str, kind: &str, field: &str| json!({"name": name, "type": "string", "jsonPath": format!(r#".status.conditions[?(@.type=="{kind}")].{field}"#)});
    let field = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let version = |name: &str, spec: Value, first: &[Value]| {
        let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
        let mut status = open(atoll_api::openapi::<Conditions>()["properties"].take(), &[]);
        status["default"] = json!({"observedGeneration": -1});
        json!({
            "name": name, "served": true, "storage": name == "v1", "subresources": {"status": {}},
            "additionalPrinterColumns": ([first, &[age, condition("Status", "Ready", "message")]].concat()),
            "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}}},
        })
    };
    let defining = [condition("Established", "Established", "status"), condition("Offered", "Offered", "status")];
    let composing =
        [field("XR-Kind", ".spec.compositeTypeRef.kind"), field("XR-APIVersion", ".spec.compositeTypeRef.apiVersion")];
    let running = [
        condition("Installed", "Installed", "status"),
        condition("Healthy", "Healthy", "status"),
        field("Package", ".spec.package"),
    ];
    let text = json!({"type": "string", "maxLength": 317});
    let composition = open(
        json!({"compositeTypeRef": open(json!({"apiVersion": text, "kind": text}), &["apiVersion", "kind"])}),
        &["compositeTypeRef"],
    );
    let function = open(json!({"package": {"type": "string"}}), &["package"]);
    let environment = json!({"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {
        "type": "object", "properties": {"data": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
    }}});
    let scopes = [("v1", "LegacyCluster"), ("v2", "Namespaced")];
    [
        definition(
            GROUP,
            "CompositeResourceDefinition",
            &["xrd", "xrds"],
            scopes.map(|(name, scope)| version(name, definition_spec(scope), &defining)).into(),
        ),
        definition(GROUP, "Composition", &["comp"], json!([version("v1", composition, &composing)])),
        definition(GROUP, "EnvironmentConfig", &["envcfg"], json!([environment])),
        definition(
            PACKAGE_GROUP,
            "Function",
            &[],
            ["v1", "v1beta1"].map(|name| version(name, function.clone(), &running)).into(),
        ),
    ]
}

fn open(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties, "required": required})
}

fn definition_spec(scope: &str) -> Value {
    let fixed = json!({"type": "string", "maxLength": 253, "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "it cannot be changed"}]});
    let (names, mut scoped) = (open(json!({"kind": fixed, "plural": fixed}), &["kind", "plural"]), fixed.clone());
    scoped["default"] = scope.into();
    let mut spec =
        open(json!({"group": fixed, "names": names, "claimNames": names, "scope": scoped}), &["group", "names"]);
    spec["x-kubernetes-validations"] = json!([{"rule": "has(self.claimNames) || !has(oldSelf.claimNames)", "message": "claimNames cannot be taken away"}]);
    spec
}

fn definition(group: &str, kind: &str, short_names: &[&str], versions: Value) -> Value {
    let plural = atoll_api::plural_of(kind);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "labels": {Stack::LABEL: OWNER}},
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural, "shortNames": short_names, "categories": ["crossplane"]},
            "versions": versions,
        },
    })
}

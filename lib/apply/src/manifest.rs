//! A desired object, and the request body that it becomes.

use atoll_service::sha256;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    ObjectId,
    hooks::Hook,
    owner::{MANAGED_LABEL, OWNER_ANNOTATION, Owner},
};

/// With the value `true`, it lets an object of a kind that is usually kept be deleted. With `false`, it keeps any.
pub(crate) const PRUNE_ANNOTATION: &str = "atoll.dev/prune";
/// With the value `true`, it lets an object be deleted and made anew for a change that it cannot take in place.
pub(crate) const REPLACE_ANNOTATION: &str = "atoll.dev/replace";
/// A whole number. An object changes only once all with lower ones are healthy.
const ORDER_ANNOTATION: &str = "atoll.dev/order";

/// What the API server fills in, and `kubectl get -o yaml` therefore leaves in a file.
const SERVER_SET: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// An object as its owner wrote it. It is kept as text, which takes a tenth of the memory of a tree.
pub struct Manifest {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) order: Option<i32>,
    pub(crate) replace: bool,
    pub(crate) prune: bool,
    /// Of a Job, a digest of its spec.
    pub(crate) job_spec: Option<String>,
    /// It counts only among a chart's objects.
    pub(crate) hook: Option<Hook>,
    pub(crate) digest: String,
    pub(crate) json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head<'a> {
            api_version: String,
            kind: String,
            metadata: Names,
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
        }
        #[derive(Deserialize)]
        struct Names {
            name: String,
            namespace: Option<String>,
            #[serde(default)]
            annotations: Value,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head { api_version, kind, metadata, spec } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let order = metadata.annotations[ORDER_ANNOTATION].as_str().map(str::parse).transpose();
        let is_job = kind == "Job" && api_version.starts_with("batch/");
        Ok(Self {
            order: order.map_err(|_| {
                D::Error::custom(format!("{kind} {}: {ORDER_ANNOTATION} is not a whole number", metadata.name))
            })?,
            replace: metadata.annotations[REPLACE_ANNOTATION] == "true",
            prune: metadata.annotations[PRUNE_ANNOTATION] == "true",
            hook: Hook::of(&metadata.annotations),
            digest: digest_of(&json),
            job_spec: spec.filter(|_| is_job).map(digest_of),
            api_version,
            kind,
            name: metadata.name,
            namespace: metadata.namespace.filter(|name| !name.is_empty()),
            json,
        })
    }
}

impl Manifest {
    pub(crate) fn group(&self) -> &str {
        self.api_version.rsplit_once('/').unwrap_or_default().0
    }

    /// Whether it is work that ends.
    pub(crate) fn runs(&self) -> bool {
        self.job_spec.is_some() || (self.kind == "Pod" && self.api_version == "v1")
    }

    /// What to send. With no `owner`, the object is shared and not claimed. With a `uid`, the server makes no new one.
    pub(crate) fn body(&self, id: &ObjectId, owner: Option<&Owner>, uid: Option<&str>) -> Result<Value, String> {
        let mut object: Map<String, Value> =
            serde_json::from_str(self.json.get()).map_err(|error| error.to_string())?;
        let metadata = mapping(&mut object, "metadata")?;
        metadata.retain(|key, _| key != "namespace" && !SERVER_SET.contains(&key.as_str()));
        metadata.extend(id.namespace.iter().map(|name| ("namespace".to_owned(), name.as_str().into())));
        metadata.extend(uid.map(|uid| ("uid".to_owned(), uid.into())));
        mapping(metadata, "labels")?.insert(MANAGED_LABEL.to_owned(), "true".into());
        if let Some(owner) = owner {
            mapping(metadata, "annotations")?.insert(OWNER_ANNOTATION.to_owned(), owner.name.as_str().into());
        }
        // A controller fills in the rules of an aggregated role, and applying any would undo its work again and again.
        if id.is("rbac.authorization.k8s.io", "ClusterRole")
            && object.get("aggregationRule").is_some_and(Value::is_object)
        {
            object.remove("rules");
        }
        if id.is("", "Secret") {
            fold_string_data(&mut object)?;
        }
        Ok(object.into())
    }
}

/// A bundle's keys are sorted, so the same value has the same text.
fn digest_of(json: &RawValue) -> String {
    sha256(json.get())[..16].to_owned()
}

fn mapping<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Result<&'a mut Map<String, Value>, String> {
    let value = parent.entry(key).or_insert(Value::Null);
    if value.is_null() {
        *value = Map::new().into();
    }
    value.as_object_mut().ok_or_else(|| format!("`{key}` must be a mapping"))
}

/// The server records who owns `stringData`, but stores only `data`: a key that was edited there would not show as
/// drift, and one dropped here would stay.
pub(crate) fn fold_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    if !secret.contains_key("stringData") {
        return Ok(());
    }
    let entries = std::mem::take(mapping(secret, "stringData")?);
    secret.remove("stringData");
    for (key, value) in entries {
        let text = value.as_str().or(value.is_null().then_some(""));
        let text = text.ok_or_else(|| format!("`stringData.{key}` must be text; put it in quotes"))?;
        mapping(secret, "data")?.insert(key, BASE64_STANDARD.encode(text).into());
    }
    Ok(())
}

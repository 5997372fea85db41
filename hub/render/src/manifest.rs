//! The few things that the hub asks of an object. All else about it is for the workload cluster to judge.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
};

use serde_json::Value;

use crate::{InputError, yaml::MAX_DEPTH};

/// What etcd takes in one request.
const MAX_OBJECT_BYTES: usize = 3 << 19;
/// No real type is named at such length, and each item of a list gets a copy.
const MAX_TYPE_BYTES: usize = 400;
const ANNOTATIONS: [&str; 3] = ["atoll.dev/order", "atoll.dev/replace", "atoll.dev/prune"];
pub(crate) const MAX_OBJECTS: usize = 10_000;

/// An object, and where it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub origin: String,
    pub value: Value,
}

/// What tells an object from the others of its application.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub(crate) group: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl Identity {
    pub(crate) fn within<'a>(&'a self, target_namespace: &'a str) -> [&'a str; 4] {
        [&self.group, &self.kind, self.namespace.as_deref().unwrap_or(target_namespace), &self.name]
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// Checks manifests and joins them in order. An object that is written twice alike is taken once.
pub fn assemble(manifests: Vec<Manifest>, target_namespace: &str) -> Result<Vec<Value>, InputError> {
    let mut flat = Vec::new();
    manifests.into_iter().try_for_each(|manifest| manifest.flatten(&[], &mut flat))?;
    let mut kept: Vec<Manifest> = Vec::new();
    let mut places = BTreeMap::new();
    for manifest in flat {
        let (identity, _) = manifest.check()?;
        match places.entry(identity.within(target_namespace).map(str::to_owned)) {
            Entry::Vacant(_) if kept.len() == MAX_OBJECTS => {
                return Err(manifest.error(format!("an application has at most {MAX_OBJECTS} objects; split it")));
            }
            Entry::Vacant(place) => {
                place.insert(kept.len());
                kept.push(manifest);
            }
            Entry::Occupied(place) if kept[*place.get()].value == manifest.value => {}
            Entry::Occupied(place) => {
                let first = &kept[*place.get()].origin;
                return Err(manifest.error(format!("{identity} is also declared, differently, at {first}; keep one")));
            }
        }
    }
    Ok(kept.into_iter().map(|manifest| manifest.value).collect())
}

impl Manifest {
    /// Adds this object to `into`; or, if it is a list, its items, which are at `item_origins` where those are known.
    pub(crate) fn flatten(mut self, item_origins: &[String], into: &mut Vec<Manifest>) -> Result<(), InputError> {
        let item_kind = self.value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
        let (Some(item_kind), Some(items)) = (item_kind, self.value.get_mut("items")) else {
            into.push(self);
            return Ok(());
        };
        let items = match items.take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => return Err(self.error("`items` must be a list")),
        };
        if item_kind.len() + self.value["apiVersion"].to_string().len() > MAX_TYPE_BYTES {
            return Err(
                self.error(format!("its apiVersion and kind come to more than {MAX_TYPE_BYTES} bytes; correct them"))
            );
        }
        for (index, mut value) in items.into_iter().enumerate() {
            // The API server leaves the type out of the items of a typed list.
            if let Some(item) = value.as_object_mut().filter(|_| !item_kind.is_empty()) {
                item.entry("kind").or_insert_with(|| item_kind.as_str().into());
                item.entry("apiVersion").or_insert_with(|| self.value["apiVersion"].clone());
            }
            let origin = item_origins.get(index).cloned().unwrap_or_else(|| format!("{}: items[{index}]", self.origin));
            Manifest { origin, value }.flatten(&[], into)?;
        }
        Ok(())
    }

    /// Gives what the object is, and its JSON.
    pub(crate) fn check(&self) -> Result<(Identity, String), InputError> {
        let identity = self.identify()?;
        self.check_annotations()?;
        let json = self.value.to_string();
        if json.len() > MAX_OBJECT_BYTES {
            let bytes = json.len();
            return Err(self.error(format!(
                "{identity} is {bytes} bytes as JSON, and no cluster stores more than {MAX_OBJECT_BYTES}; split it"
            )));
        }
        Ok((identity, json))
    }

    fn identify(&self) -> Result<Identity, InputError> {
        if !self.value.is_object() {
            return Err(self.error("expected a Kubernetes object, with apiVersion, kind and metadata"));
        }
        // One need not say what it is.
        let is_kustomization = match self.value["apiVersion"].as_str() {
            Some(api_version) => api_version.starts_with("kustomize.config.k8s.io/"),
            None => self.value["resources"].is_array(),
        };
        if is_kustomization {
            return Err(self.error("this is a kustomization; give its own folder, so that it is built"));
        }
        let required = |path| self.text(path)?.ok_or_else(|| self.error(format!("`{path}` is missing")));
        let (api_version, kind) = (required("apiVersion")?, required("kind")?);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        if version.is_empty() || version.contains('/') {
            return Err(self.error(format!("{api_version:?} is not an apiVersion; write VERSION or GROUP/VERSION")));
        }
        if self.text("metadata.generateName")?.is_some() && self.text("metadata.name")?.is_none() {
            return Err(
                self.error("an object with only `generateName` could not be found again; give it a `metadata.name`")
            );
        }
        Ok(Identity {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: self.text("metadata.namespace")?.map(str::to_owned),
            name: required("metadata.name")?.to_owned(),
        })
    }

    /// A value that the agent would misread could let a workload change before its migration, or keep what was to go.
    fn check_annotations(&self) -> Result<(), InputError> {
        let check =
            |key: &str, expected: &str, is_valid: fn(&str) -> bool| match &self.value["metadata"]["annotations"][key] {
                Value::Null => Ok(()),
                Value::String(text) if is_valid(text) => Ok(()),
                other => Err(self.error(format!("the annotation {key} must be {expected}, and is {other}"))),
            };
        let keys = self.value["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
        for key in keys.filter(|key| !ANNOTATIONS.contains(&key.as_str())) {
            if let Some(meant) = ANNOTATIONS.iter().find(|known| strsim::damerau_levenshtein(key, known) <= 1) {
                return Err(self.error(format!("the annotation {key} means nothing; did you mean {meant}?")));
            }
        }
        if !self.value["metadata"]["annotations"][atoll_api::Hold::ANNOTATION].is_null()
            && self.value["kind"] != "Cluster"
        {
            return Err(self
                .error("the annotation atoll.dev/hold would freeze the object for good; set it only on the cluster"));
        }
        check("atoll.dev/order", "a whole number in quotes", |text| text.parse::<i32>().is_ok())?;
        ["atoll.dev/replace", "atoll.dev/prune"]
            .iter()
            .try_for_each(|key| check(key, "\"true\" or \"false\", in quotes", |text| text.parse::<bool>().is_ok()))
    }

    fn text(&self, path: &str) -> Result<Option<&str>, InputError> {
        match path.split('.').fold(&self.value, |value, key| &value[key]) {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            other => Err(self.error(format!("`{path}` must be text, and reads as {other}; put it in quotes"))),
        }
    }

    fn error(&self, problem: impl Into<String>) -> InputError {
        InputError::new(&self.origin, problem)
    }
}

/// For an object that is being edited, which must not outgrow what could have been written.
pub(crate) fn check_bounds(object: &Value) -> Result<(), String> {
    fn height(value: &Value) -> usize {
        let below = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
        below.map(|inner| height(inner) + 1).max().unwrap_or(0)
    }
    if height(object) > MAX_DEPTH {
        Err(format!("values are nested more than {MAX_DEPTH} deep"))
    } else if object.to_string().len() > MAX_OBJECT_BYTES {
        Err(format!("it grows past {MAX_OBJECT_BYTES} bytes, which no cluster stores"))
    } else {
        Ok(())
    }
}

//! The specs that have been accepted, by the kind that they define.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, ensure};
use atoll_api::Stack;
use atoll_apply::Served;
use atoll_render::stack::{Blueprint, KindRef, Source};
use atoll_service::{Key, describe};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Client, ResourceExt,
    api::{ApiResource, GroupVersionKind},
};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Stacks,
    live::{Live, short_hash},
    view::{Body, Mode, Refusal, Scope, View},
};

const FORMAT: u32 = 1;
const KIND: &str = "atoll.dev/kind";
const DATA: &str = "version.json.zst";

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    number: u64,
    source: Source,
    #[serde(flatten)]
    footprint: Footprint,
}

/// Where an instance may still have parts, from a version or any before it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Footprint {
    pub(crate) kinds: BTreeSet<KindRef>,
    #[serde(default)]
    pub(crate) goes_abroad: bool,
}

pub(crate) struct Version {
    pub(crate) blueprint: Arc<Blueprint>,
    /// The value of [`Stack::LABEL`] for what it is from.
    pub(crate) owner: String,
    pub(crate) footprint: Footprint,
    pub(crate) secret: Arc<Live>,
    number: u64,
}

/// A kind that is served.
pub(crate) struct Api {
    /// Oldest first. There is at least one.
    pub(crate) versions: Vec<Arc<Version>>,
    pub(crate) instances: Arc<View>,
}

/// By `Kind.group`. A kind with a version that cannot be read is not served.
#[derive(Default)]
pub(crate) struct Registry(RwLock<BTreeMap<String, Result<Arc<Api>, String>>>);

impl Api {
    pub(crate) fn newest(&self) -> &Version {
        &self.versions[self.versions.len() - 1]
    }

    pub(crate) fn version(&self, digest: &str) -> Option<&Version> {
        self.versions.iter().rev().find(|version| version.blueprint.version == digest).map(|version| &**version)
    }
}

pub(crate) fn served(client: &Client, blueprint: &Blueprint) -> Served {
    let names = &blueprint.names;
    let kind = GroupVersionKind::gvk(&names.group, &names.version, &names.kind);
    Served::known(client.clone(), ApiResource::from_gvk_with_plural(&kind, &names.plural), blueprint.is_namespaced())
}

impl Registry {
    pub(crate) fn entry(&self, kind: &str) -> Option<Result<Arc<Api>, String>> {
        self.0.read().get(kind).cloned()
    }

    pub(crate) fn get(&self, kind: &str) -> Option<Arc<Api>> {
        self.entry(kind)?.ok()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Api>> {
        self.0.read().values().flatten().cloned().collect()
    }

    /// The kind of an instance's identity, and the instance if it exists.
    pub(crate) fn find(&self, identity: &str) -> Option<(Arc<Api>, Option<Arc<Live>>)> {
        let (kind, rest) = identity.split_once('/')?;
        let (api, (namespace, name)) = (self.get(kind)?, rest.split_once('/')?);
        let instance = api.instances.get(&Key::new(namespace, name));
        Some((api, instance))
    }

    /// Brings it in line with the Secrets.
    pub(crate) fn refresh(&self, stacks: &Stacks) {
        let known: BTreeMap<_, _> = self
            .all()
            .iter()
            .flat_map(|api| api.versions.clone())
            .map(|version| (version.secret.resource_version(), version))
            .collect();
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        // Without the flag, composites are not the hub's to touch: Crossplane may have them by now.
        let is_served = |secret: &Arc<Live>| {
            stacks.crossplane.is_some() || !secret.label(Stack::LABEL).is_some_and(crate::crossplane::is_owner)
        };
        for secret in stacks.versions.all().into_iter().filter(is_served) {
            let Some(kind) = secret.annotation(KIND).map(str::to_owned) else { continue };
            let read = known.get(&secret.resource_version()).cloned().map_or_else(|| read(&secret).map(Arc::new), Ok);
            let unreadable = |error: anyhow::Error| {
                format!("the hub cannot read the Secret {}: {}", secret.key(), describe(&*error))
            };
            by_kind.entry(kind).or_default().push(read.map_err(unreadable));
        }
        let api = |versions: Vec<Result<Arc<Version>, String>>| {
            let mut versions = versions.into_iter().collect::<Result<Vec<_>, _>>()?;
            versions.sort_by_key(|version| version.number);
            let instances =
                stacks.views.of(served(&stacks.client, &versions[versions.len() - 1].blueprint), Scope::Instances);
            Ok(Arc::new(Api { versions, instances }))
        };
        let next = by_kind.into_iter().map(|(kind, versions)| (kind, api(versions))).collect();
        *self.0.write() = next;
        // Only now, so that the passes which their first list brings find their kind.
        self.all().iter().for_each(|api| api.instances.start());
    }
}

fn read(secret: &Arc<Live>) -> anyhow::Result<Version> {
    let bytes = BASE64_STANDARD.decode(secret.json["data"][DATA].as_str().context("it has no data")?)?;
    let json: serde_json::Value = serde_json::from_reader(zstd::Decoder::new(&bytes[..])?)?;
    ensure!(json["format"] == FORMAT, "it has the format {}; upgrade the hub", json["format"]);
    let Stored { number, source, footprint, .. } = serde_json::from_value(json)?;
    let owner = secret.label(Stack::LABEL).unwrap_or_default().to_owned();
    Ok(Version { blueprint: Arc::new(Blueprint::compile(source)?), owner, footprint, secret: secret.clone(), number })
}

/// Makes a blueprint the newest version of its kind.
pub(crate) async fn store(stacks: &Stacks, owner: &str, blueprint: &Blueprint) -> Result<(), Refusal> {
    let kind = blueprint.kind();
    let api = stacks.registry.get(&kind);
    let mut footprint = api.as_ref().map(|api| api.newest().footprint.clone()).unwrap_or_default();
    footprint.kinds.extend(blueprint.kinds(false));
    footprint.goes_abroad |= blueprint.goes_abroad;
    let number = api.map_or(1, |api| api.newest().number + 1);
    let json = json!(Stored { format: FORMAT, number, source: blueprint.source.clone(), footprint }).to_string();
    let data = BASE64_STANDARD
        .encode(zstd::encode_all(json.as_bytes(), 0).map_err(|error| kube::Error::Service(error.into()))?);
    let key = Key::new(&stacks.home, format!("atoll-stack-{}-{number}", short_hash(&json!(kind))));
    let metadata = json!({"namespace": key.namespace, "name": key.name, "labels": {Stack::LABEL: owner}, "annotations": {KIND: kind}});
    let body = Body::new(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {DATA: data}}));
    stacks.versions.write(&key, &body, Mode::Real, |_| Err(format!("the Secret {key} exists already"))).await.map(drop)
}

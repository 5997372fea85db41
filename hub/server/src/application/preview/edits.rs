//! The objects that a Plan proposes.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, bail, ensure};
use atoll_api::{Application, Cluster, ClusterName, Package, PlacementPolicy, PlacementPolicySpec, Stack};
use atoll_proto::Bundle;
use atoll_render::stack::crossplane;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{cache::Key, hub::Hub};

#[derive(Default)]
pub(crate) struct Edits {
    pub(super) namespace: String,
    pub(super) applications: BTreeMap<String, Application>,
    /// One that is asked about as it is stored, at the revision that it has.
    pub(super) pending: Option<Arc<Application>>,
    pub(super) policies: BTreeMap<String, PlacementPolicySpec>,
    /// One that does not exist is left out: until it joins, it gets nothing.
    pub(super) clusters: BTreeMap<ClusterName, Cluster>,
    pub(super) stacks: Vec<Stack>,
    pub(super) packages: Vec<Package>,
    /// Its definitions and Compositions.
    pub(super) crossplane: Vec<Value>,
    pub(super) instances: Vec<Value>,
}

impl Edits {
    pub(crate) fn none_but(pending: Arc<Application>) -> Self {
        Self { namespace: pending.namespace().unwrap_or_default(), pending: Some(pending), ..Self::default() }
    }

    /// Whether the question is about all of an application, and not only about what the edits do to it.
    pub(super) fn names(&self, application: &str) -> bool {
        self.pending.is_some() || self.applications.contains_key(application)
    }

    pub(crate) fn policy_of(&self, app: &Application) -> Option<&PlacementPolicySpec> {
        self.policies.get(app.spec.placement_policy.as_ref()?)
    }

    pub(crate) fn cluster(&self, name: &ClusterName) -> Option<&Cluster> {
        self.clusters.get(name)
    }

    /// Only whoever may make Stacks may ask about them, or about instances elsewhere.
    pub(crate) fn read(hub: &Hub, namespace: &str, bundle: &Bundle, has_stacks: bool) -> anyhow::Result<Self> {
        Self::of(hub, namespace, bundle.objects()?, has_stacks)
    }

    pub(super) fn of(hub: &Hub, namespace: &str, objects: Vec<Value>, has_stacks: bool) -> anyhow::Result<Self> {
        let mut edits = Self { namespace: namespace.to_owned(), ..Self::default() };
        for object in objects {
            match object["kind"].as_str() {
                _ if matches!(
                    crossplane::Kind::of(&object),
                    Some(crossplane::Kind::Definition | crossplane::Kind::Composition)
                ) =>
                {
                    ensure!(has_stacks, "it has a {}, and spec.stacks is not true", object["kind"]);
                    edits.crossplane.push(object);
                }
                _ if object["apiVersion"] != *Stack::api_version(&()) => {
                    let instance = atoll_api::ObjectRef::of(&object);
                    ensure!(has_stacks || instance.namespace == namespace, "the {instance} is not of this namespace");
                    edits.instances.push(object);
                }
                Some("Stack") => {
                    ensure!(has_stacks, "it has a Stack, and spec.stacks is not true");
                    edits.stacks.push(decode(object, namespace)?);
                }
                Some("Package") => {
                    ensure!(has_stacks, "it has a Package, and spec.stacks is not true");
                    edits.packages.push(decode(object, namespace)?);
                }
                Some("Application") => {
                    let mut app: Application = decode(object, namespace)?;
                    app.metadata.namespace = Some(namespace.to_owned());
                    let stored = hub.applications.get(&Key::of(&app.metadata)).and_then(Result::ok);
                    app.status = stored.and_then(|stored| stored.status.clone());
                    edits.applications.insert(app.name_any(), app);
                }
                Some("PlacementPolicy") => {
                    let policy: PlacementPolicy = decode(object, namespace)?;
                    edits.policies.insert(policy.name_any(), policy.spec);
                }
                Some("Cluster") => {
                    let cluster: Cluster = decode(object, namespace)?;
                    let stored = hub.clusters.get(&Key::global(cluster.name_any())).and_then(Result::ok);
                    let name = cluster.name_any().parse()?;
                    edits
                        .clusters
                        .extend(stored.map(|stored| (name, Cluster { status: stored.status.clone(), ..cluster })));
                }
                _ => bail!(
                    "it takes only Applications, PlacementPolicies, Clusters, Stacks, Packages and instances, and has a {}",
                    object["kind"]
                ),
            }
        }
        Ok(edits)
    }
}

fn decode<K: Resource<DynamicType = ()> + DeserializeOwned>(object: Value, namespace: &str) -> anyhow::Result<K> {
    let what = format!("the {} {}", K::kind(&()), object["metadata"]["name"]);
    let object: K = serde_json::from_value(object).with_context(|| format!("{what} cannot be read"))?;
    ensure!(object.namespace().is_none_or(|own| own == namespace), "{what} is of another namespace");
    Ok(object)
}

//! What every controller does alike: queueing, retrying, finalizers, and objects that do not decode.

use std::sync::Arc;

pub(crate) use atoll_service::{Outcome, is_stale};
use atoll_service::{Queue, tolerate};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
    core::{Request, Status},
};
use serde_json::json;

use crate::{
    cache::{Cache, Key, Kind},
    hub::{Hub, Queues},
    status,
};

const CONCURRENCY: usize = 8;
pub(crate) const FINALIZER: &str = "atoll.dev/hub";

/// Reconciles each object that is posted to the queue, one pass at a time for each.
pub(crate) async fn run<K: Kind, F: Future<Output = Outcome> + Send + 'static>(
    hub: Arc<Hub>,
    cache: fn(&Hub) -> &Cache<K>,
    queue: fn(&Queues) -> &Queue,
    reconcile: fn(Arc<Hub>, Arc<K>) -> F,
) -> anyhow::Result<()> {
    let metered = |lane, key| {
        let hub = hub.clone();
        async move { queue(&hub.queues).meter(lane, pass(&hub, cache(&hub), &key, reconcile)).await }
    };
    queue(&hub.queues).serve(CONCURRENCY, metered).await
}

async fn pass<K: Kind, F: Future<Output = Outcome>>(
    hub: &Arc<Hub>,
    cache: &Cache<K>,
    key: &Key,
    reconcile: fn(Arc<Hub>, Arc<K>) -> F,
) -> Outcome {
    match cache.get(key) {
        Some(Ok(object)) => reconcile(hub.clone(), object).await,
        Some(Err(invalid)) => status::stall_undecodable::<K>(hub, &invalid).await.map(|()| None),
        None => Ok(None),
    }
}

/// The collection that an object of any scope is in.
pub(crate) fn collection<K: Kind>(key: &Key) -> Request {
    Request::new(K::url_path(&(), Some(&*key.namespace).filter(|namespace| !namespace.is_empty())))
}

/// Whether a name can be part of a URL. Those in a Plan's Applications have passed no schema.
pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

/// Gives the object as it then is.
pub(crate) async fn add_finalizer<K: Kind>(hub: &Hub, cache: &Cache<K>, object: Arc<K>) -> kube::Result<Arc<K>> {
    if has_finalizer(&*object) {
        return Ok(object);
    }
    let finalizers = object.finalizers().iter().map(String::as_str).chain([FINALIZER]).collect();
    Ok(cache.note(set_finalizers(hub, &*object, finalizers).await?))
}

pub(crate) async fn remove_finalizer<K: Kind>(hub: &Hub, cache: &Cache<K>, object: &K) -> kube::Result<()> {
    if has_finalizer(object) {
        let finalizers = object.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER).collect();
        tolerate(set_finalizers(hub, object, finalizers).await, Status::is_not_found)?.map(|object| cache.note(object));
    }
    Ok(())
}

pub(crate) fn has_finalizer<K: Kind>(object: &K) -> bool {
    object.finalizers().iter().any(|name| name == FINALIZER)
}

pub(crate) async fn is_being_uninstalled<K: Kind>(hub: &Hub) -> kube::Result<bool> {
    let name = format!("{}.{}", K::plural(&()), K::group(&()));
    atoll_service::is_going::<CustomResourceDefinition>(&hub.client, &name).await
}

pub(crate) async fn is_namespace_going(hub: &Hub, name: &str) -> kube::Result<bool> {
    atoll_service::is_going::<k8s_openapi::api::core::v1::Namespace>(&hub.client, name).await
}

/// Sets an annotation, or takes it off, unless the object has changed meanwhile.
pub(crate) async fn annotate<K: Kind>(
    hub: &Hub,
    cache: &Cache<K>,
    object: &K,
    key: &str,
    value: Option<String>,
) -> kube::Result<()> {
    cache.note(patch_metadata(hub, object, json!({"annotations": {key: value}})).await?);
    Ok(())
}

async fn set_finalizers<K: Kind>(hub: &Hub, object: &K, finalizers: Vec<&str>) -> kube::Result<K> {
    patch_metadata(hub, object, json!({"finalizers": finalizers})).await
}

async fn patch_metadata<K: Kind>(hub: &Hub, object: &K, mut metadata: serde_json::Value) -> kube::Result<K> {
    metadata["resourceVersion"] = object.resource_version().into();
    let (key, patch) = (Key::of(object.meta()), Patch::Merge(json!({"metadata": metadata})));
    let request = collection::<K>(&key).patch(&key.name, &PatchParams::default(), &patch);
    hub.client.request(request.map_err(kube::Error::BuildRequest)?).await
}

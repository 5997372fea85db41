//! Telling people: statuses and Events.

use atoll_api::{Conditions, STALLED, Standing};
use atoll_service::{clip, describe};
use k8s_openapi::{api::core::v1::ObjectReference, jiff::Timestamp};
use kube::{
    api::{GetParams, ObjectMeta, PostParams},
    core::error_boundary::InvalidObject,
    runtime::events::{Event, EventType},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    cache::{Cache, Key, Kind},
    controller::collection,
    hub::Hub,
};

/// A status, of whichever kind.
pub(crate) trait Status: Serialize + PartialEq + Sync {
    fn conditions(&self) -> &Conditions;
}

macro_rules! statuses {
    ($($status:ident),*) => {$(
        impl Status for atoll_api::$status {
            fn conditions(&self) -> &Conditions {
                &self.conditions
            }
        }
    )*};
}
statuses!(ApplicationStatus, ClusterStatus, DeliveryStatus, JoinTokenStatus, PlacementPolicyStatus, PlanStatus);

/// Writes a status if it has changed, and a warning if the object has newly stalled.
pub(crate) async fn write<K: Kind, S: Status>(
    hub: &Hub,
    cache: &Cache<K>,
    object: &K,
    old: Option<&S>,
    new: &S,
) -> kube::Result<()> {
    if old == Some(new) {
        return Ok(());
    }
    cache.note(replace::<K, K>(hub, object.meta(), new).await?);
    let stall = |status: &S| status.conditions().get(STALLED).filter(|stall| stall.status == "True").cloned();
    if let Some(now) = stall(new).filter(|now| old.and_then(stall).is_none_or(|before| before.reason != now.reason)) {
        announce(hub, object.object_ref(&()), EventType::Warning, &now.reason, &now.message);
    }
    Ok(())
}

/// Says on an object that the hub cannot read it, which is all that the hub does about it.
pub(crate) async fn stall_undecodable<K: Kind>(hub: &Hub, invalid: &InvalidObject) -> anyhow::Result<()> {
    let key = Key::of(&invalid.metadata);
    let object: Value = hub.client.request(collection::<K>(&key).get(&key.name, &GetParams::default())?).await?;
    let old: Conditions = serde_json::from_value(object["status"].clone()).unwrap_or_default();
    let mut new = old.clone();
    let message = format!(
        "the hub cannot read this object ({}), so it changes nothing; correct it, or upgrade the hub",
        invalid.error
    );
    new.judge(invalid.metadata.generation, &Standing::Stalled.because("Unreadable", &message), Timestamp::now());
    if new != old {
        tracing::warn!(kind = %K::kind(&()), object = %key, "{message}");
        replace::<K, Value>(hub, &invalid.metadata, &new).await?;
    }
    Ok(())
}

/// Posts an Event without waiting for it: nothing depends on one.
pub(crate) fn announce(hub: &Hub, about: ObjectReference, type_: EventType, reason: &str, note: &str) {
    tracing::info!(kind = about.kind, namespace = about.namespace, name = about.name, reason, "{note}");
    let event = Event {
        type_,
        reason: reason.to_owned(),
        note: Some(clip(note, 1024)),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    let events = hub.events.clone();
    tokio::spawn(async move {
        if let Err(error) = events.publish(&event, &about).await {
            tracing::warn!("cannot post an Event: {}", describe(&error));
        }
    });
}

/// The resource version makes sure that the status lands on the very object that it describes.
async fn replace<K: Kind, T: DeserializeOwned>(
    hub: &Hub,
    metadata: &ObjectMeta,
    status: &impl Serialize,
) -> kube::Result<T> {
    let key = Key::of(metadata);
    let metadata = ObjectMeta { resource_version: metadata.resource_version.clone(), ..key.metadata() };
    let body = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "status": status});
    let request = collection::<K>(&key).replace_subresource(
        "status",
        &key.name,
        &PostParams::default(),
        body.to_string().into_bytes(),
    );
    hub.client.request(request.map_err(kube::Error::BuildRequest)?).await
}

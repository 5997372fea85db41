//! Telling people: statuses, and a warning for each stall.

use atoll_api::{Conditions, Standing, Verdict};
use k8s_openapi::jiff::Timestamp;
use kube::{
    api::{GetParams, ObjectMeta, PostParams},
    core::error_boundary::InvalidObject,
    runtime::events::EventType,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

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
statuses!(
    ApplicationStatus,
    ClusterStatus,
    DeliveryStatus,
    JoinTokenStatus,
    PlacementPolicyStatus,
    PlanStatus,
    ProviderStatus
);

impl Status for Conditions {
    fn conditions(&self) -> &Conditions {
        self
    }
}

/// For a kind whose status is its conditions alone.
pub(crate) async fn judge<K: Kind>(
    hub: &Hub,
    cache: &Cache<K>,
    object: &K,
    old: Option<&Conditions>,
    verdict: &Verdict,
) -> kube::Result<()> {
    let mut new = old.cloned().unwrap_or_default();
    new.judge(object.meta().generation, verdict, Timestamp::now());
    write(hub, cache, object, old, &new).await
}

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
    if let Some(now) = new.conditions().new_stall(old.map(S::conditions)) {
        hub.events.announce(object.object_ref(&()), EventType::Warning, &now.reason, &now.message);
    }
    Ok(())
}

/// Says on an object that the hub cannot read it, which is all that the hub does about it.
pub(crate) async fn stall_undecodable<K: Kind>(hub: &Hub, invalid: &InvalidObject) -> anyhow::Result<()> {
    let key = Key::of(&invalid.metadata);
    let mut object: Value = hub.client.request(collection::<K>(&key).get(&key.name, &GetParams::default())?).await?;
    let old: Conditions = serde_json::from_value(object["status"].clone()).unwrap_or_default();
    let mut new = old.clone();
    let message = format!(
        "the hub cannot read this object ({}), so it changes nothing; correct it, or upgrade the hub",
        invalid.error
    );
    new.judge(invalid.metadata.generation, &Standing::Stalled.because("Unreadable", &message), Timestamp::now());
    if new != old {
        tracing::warn!(kind = %K::kind(&()), object = %key, "{message}");
        // The rest of the status stays, unless that is what cannot be read.
        let rest = object["status"].take();
        let is_at_fault = serde_json::from_value::<K>(object).is_ok();
        let mut status = rest.as_object().filter(|_| !is_at_fault).cloned().unwrap_or_default();
        status.extend(serde_json::from_value::<Map<_, _>>(json!(new))?);
        replace::<K, Value>(hub, &invalid.metadata, &status).await?;
    }
    Ok(())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Update<'a, S> {
    api_version: &'a str,
    kind: &'a str,
    metadata: ObjectMeta,
    status: &'a S,
}

/// The resource version makes sure that the status lands on the very object that it describes.
async fn replace<K: Kind, T: DeserializeOwned>(
    hub: &Hub,
    metadata: &ObjectMeta,
    status: &impl Serialize,
) -> kube::Result<T> {
    let key = Key::of(metadata);
    // Whoever applied a label would lose their claim to it if it were left out, and could never take it off again.
    let metadata = ObjectMeta { managed_fields: None, ..metadata.clone() };
    let body = Update { api_version: &K::api_version(&()), kind: &K::kind(&()), metadata, status };
    let request = collection::<K>(&key).replace_subresource(
        "status",
        &key.name,
        &PostParams::default(),
        serde_json::to_vec(&body).map_err(kube::Error::SerdeError)?,
    );
    hub.client.request(request.map_err(kube::Error::BuildRequest)?).await
}

//! Putting a backup back. It makes what is missing, and overwrites nothing but the CA and the Tenants of a hub that no cluster has joined.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, bail, ensure};
use atoll_api::{CA_HISTORY_SECRET, CA_SECRET, Cluster, ObjectRef};
use atoll_apply::{Kinds, Served};
use atoll_service::{Key, sample, tolerate};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams, PostParams},
    core::Status,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Archive, is_atolls, is_leaving};

const CONCURRENT_WRITES: usize = 8;
/// What an admission policy, a webhook or a quota answers.
const REFUSALS: [u16; 3] = [400, 403, 422];
/// The kinds that only the hub and a restorer may write.
const RECORDS: [&str; 2] = ["Revision", "Delivery"];

pub(crate) struct Restoration {
    archive: Archive,
    client: Client,
    /// In the group `atoll:restorers`.
    restorer: Client,
    /// The hub has a CA of its own that nothing rests on.
    replaces_ca: bool,
    /// No cluster has joined, so its Tenants are taken to be those of a fresh installation.
    is_fresh: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outcome {
    pub(crate) kinds: BTreeMap<String, Tally>,
    /// Instances and managed resources that the API server would not take, each with its reason.
    pub(crate) refused: Vec<String>,
    /// What is back, and was being deleted when the backup was made.
    pub(crate) were_being_deleted: Vec<String>,
}

/// For one kind.
#[derive(Default, Serialize)]
pub(crate) struct Tally {
    pub(crate) restored: usize,
    /// Those that were there already.
    pub(crate) kept: usize,
}

impl Restoration {
    /// Refuses a backup that does not fit the hub. It writes nothing.
    pub(crate) async fn prepare(archive: Archive, client: Client, restorer: Client) -> anyhow::Result<Self> {
        let home = super::hub_namespace(&client).await?;
        ensure!(
            home == archive.hub_namespace,
            "it is of a hub in the namespace {}, and this one is in {home}; install the hub there",
            archive.hub_namespace
        );
        let kinds = Kinds::new(client.clone());
        for first in archive.objects.chunk_by(is_same_kind).map(|run| ObjectRef::of(&run[0])) {
            let is_served = archive.defines(&first) || kinds.resolve(&first.api_version, &first.kind).await?.is_some();
            ensure!(
                is_served,
                "it has a {first}, and this hub has no such kind in {}; upgrade the hub",
                first.api_version
            );
        }
        let allowed = restorer.apiserver_version().await;
        allowed
            .context("you may not act as the group atoll:restorers, which restoring Revisions and Deliveries takes")?;

        let (secrets, mut theirs, mut ours) =
            (Api::<Secret>::namespaced(client.clone(), &home), Vec::new(), Vec::new());
        for name in [CA_SECRET, CA_HISTORY_SECRET] {
            theirs.extend(secrets.get_opt(name).await?.iter().flat_map(certificates));
        }
        for stored in archive.objects.iter().filter(|object| is_ca(object, &home)) {
            ours.extend(certificates(&Secret::deserialize(stored)?));
        }
        let replaces_ca = !theirs.iter().any(|certificate| ours.contains(certificate));
        let clusters = Api::<Cluster>::all(client.clone()).list(&Default::default()).await?;
        // Those that came from this very backup, by another tool or in an attempt that was cut short, are no strangers.
        let is_ours = |key: &str| {
            archive.objects.iter().any(|object| object["metadata"]["annotations"][Cluster::KEY_ANNOTATION] == key)
        };
        let strangers =
            clusters.iter().filter(|cluster| replaces_ca && cluster.agent_key().is_some_and(|key| !is_ours(key)));
        let strangers: Vec<_> = strangers.filter_map(|cluster| cluster.metadata.name.as_ref()).collect();
        ensure!(
            strangers.is_empty(),
            "it is of another hub: this one has a CA of its own, under which {} joined",
            sample(strangers, ", ")
        );
        let is_fresh = clusters.iter().all(|cluster| cluster.agent_key().is_none());
        Ok(Self { archive, client, restorer, replaces_ca, is_fresh })
    }

    /// With `dry_run`, it says what it would do.
    pub(crate) async fn carry_out(&self, dry_run: bool) -> anyhow::Result<Outcome> {
        let mut outcome = Outcome::default();
        for run in self.archive.objects.chunk_by(is_same_kind) {
            let first = ObjectRef::of(&run[0]);
            let is_record = RECORDS.iter().any(|kind| is_atolls(&run[0], kind));
            // Without any other, such as a Hold or a resource's state, what comes after could do harm.
            let is_dispensable = self.archive.defines(&first) && !first.api_version.contains(".crossplane.io/");
            let client = if is_record { &self.restorer } else { &self.client };
            let served = served(client, &first, dry_run).await?;
            let put = async |object| match &served {
                Some(served) => (object, self.put(client, served, object, dry_run).await),
                None => (object, Ok(true)),
            };
            let (mut writes, tally) =
                (stream::iter(run).map(put).buffered(CONCURRENT_WRITES), outcome.kinds.entry(first.kind).or_default());
            while let Some((object, written)) = writes.next().await {
                let name = describe(object);
                match written {
                    Ok(true) => {
                        tally.restored += 1;
                        outcome.were_being_deleted.extend((is_leaving(object) && !is_record).then_some(name));
                    }
                    Ok(false) => tally.kept += 1,
                    Err(error) => match error.downcast_ref() {
                        Some(kube::Error::Api(status)) if is_dispensable && REFUSALS.contains(&status.code) => {
                            outcome.refused.push(format!("{name}: {}", status.message));
                        }
                        _ => return Err(error.context(format!("cannot restore the {name}"))),
                    },
                }
            }
        }
        Ok(outcome)
    }

    /// Says whether the object was missing, or was replaced.
    async fn put(&self, client: &Client, served: &Served, object: &Value, dry_run: bool) -> anyhow::Result<bool> {
        let new = DynamicObject::deserialize(object)?;
        let (key, is_tenant) = (Key::of(&new.metadata), is_atolls(object, "Tenant"));
        let overwrites =
            (self.replaces_ca && is_ca(object, &self.archive.hub_namespace)) || (self.is_fresh && is_tenant);
        if dry_run {
            return Ok(overwrites || served.get::<Value>(&key).await?.is_none());
        }
        let api: Api<DynamicObject> = match &*key.namespace {
            "" => Api::all_with(client.clone(), served.resource()),
            namespace => Api::namespaced_with(client.clone(), namespace, served.resource()),
        };
        let is_new = tolerate(api.create(&PostParams::default(), &new).await, Status::is_already_exists)?.is_some();
        if overwrites && !is_new && is_tenant {
            let patch = serde_json::from_value(json!([{"op": "replace", "path": "/spec", "value": object["spec"]}]))?;
            api.patch(&key.name, &PatchParams::default(), &Patch::<()>::Json(patch)).await?;
        } else if overwrites && !is_new {
            let patch = json!({"metadata": {"annotations": new.metadata.annotations.unwrap_or_default()}, "data": object["data"]});
            api.patch(&key.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        Ok(is_new || overwrites)
    }
}

/// A kind is served a moment after its definition is stored. In a dry run, that has not been.
async fn served(client: &Client, object: &ObjectRef, dry_run: bool) -> anyhow::Result<Option<Served>> {
    for _ in 0..120 {
        match Kinds::new(client.clone()).resolve(&object.api_version, &object.kind).await? {
            None if !dry_run => tokio::time::sleep(Duration::from_millis(250)).await,
            served => return Ok(served),
        }
    }
    bail!("the kind {} has not come to be served; run this again", object.kind)
}

fn describe(object: &Value) -> String {
    let (namespace, what) = (object["metadata"]["namespace"].as_str(), ObjectRef::of(object));
    namespace.map_or(what.to_string(), |namespace| format!("{} {namespace}/{}", what.kind, what.name))
}

fn is_same_kind(a: &Value, b: &Value) -> bool {
    (&a["apiVersion"], &a["kind"]) == (&b["apiVersion"], &b["kind"])
}

fn is_ca(object: &Value, home: &str) -> bool {
    let metadata = &object["metadata"];
    object["kind"] == "Secret"
        && metadata["namespace"] == home
        && [CA_SECRET, CA_HISTORY_SECRET].iter().any(|name| metadata["name"] == *name)
}

/// Those in either of the CA's Secrets, in PEM.
fn certificates(secret: &Secret) -> Vec<Value> {
    let value = |key| secret.data.as_ref().and_then(|data| data.get(key)).map(|value| &value.0[..]);
    let history: Value = value("history.json").and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
    let former = history["authorities"].as_array().into_iter().flatten().map(|pair| pair["certificate"].clone());
    former.chain(value("tls.crt").map(|pem| String::from_utf8_lossy(pem).into())).collect()
}

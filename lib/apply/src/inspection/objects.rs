//! The objects that the owner has or wants, as they are on the cluster.

use std::collections::BTreeSet;

use atoll_service::{counted, tolerate};
use futures::{StreamExt, stream};
use kube::api::DynamicObject;
use serde_json::json;

use super::{
    ObjectFinding, ObjectState,
    family::Family,
    reader::Reader,
    secrecy::{self, Secrets},
};
use crate::{
    Conduct, Health, Inventory, ObjectId, Proposal, health, hooks,
    job::{Outcome, Run},
    object::Stage,
    owner::Claim,
};

const MAX_OBJECTS: usize = 1000;
const CONCURRENT_READS: usize = 8;
/// For the contents of one object as JSON, and for those of all.
const MAX_OBJECT_BYTES: usize = 32 << 10;
const MAX_CONTENT_BYTES: usize = 256 << 10;
/// Of the latter, what healthy objects leave for the others.
const RESERVED_BYTES: usize = 64 << 10;

pub(super) async fn read(
    reader: &Reader<'_>,
    held: &Proposal<'_>,
    inventory: &Inventory,
    notes: &mut Vec<String>,
) -> (Vec<ObjectFinding>, Family, Secrets) {
    let mut ids = Vec::from_iter(wanted(reader, held, inventory).await);
    // Where there is no room or time for all: what must be masked elsewhere, and then what has pods.
    ids.sort_by_key(|id| (!id.is("", "Secret"), id.stage() != Stage::Workloads, id.stage() != Stage::Custom));
    if ids.len() > MAX_OBJECTS {
        notes.push(format!("{} of its {} objects are left out", ids.len() - MAX_OBJECTS, ids.len()));
        ids.truncate(MAX_OBJECTS);
    }
    let (mut all, mut family, mut secrets) = (Vec::new(), Family::default(), Secrets::default());
    let (usual, mut room, mut bare) = (Conduct::default(), MAX_CONTENT_BYTES, 0);
    let conduct = held.conduct.unwrap_or(&usual);
    let reads: Vec<_> = ids.iter().map(|id| async move { (id, live(reader, id).await) }).collect();
    let mut reads = stream::iter(reads).buffered(CONCURRENT_READS);
    while let Some((id, live)) = reads.next().await {
        let mut object = None;
        let (state, message) = match live {
            Err(why) => (ObjectState::Unknown, why),
            Ok(None) => absent(inventory.runs.get(id)),
            Ok(Some(live)) => {
                let health = health::judge_under(conduct, id, &live);
                let is_confirmed = inventory.is_confirmed(id);
                match reader.owner.claim(&live.metadata) {
                    claim if claim == Claim::Mine || (claim == Claim::Nobody && is_confirmed) => {
                        family.found(id, live.metadata.uid.clone().unwrap_or_default());
                        secrets.learn(id, &live);
                        let shown = secrecy::masked(id, json!(live));
                        let spare = room.saturating_sub(if health == Health::Ready { RESERVED_BYTES } else { 0 });
                        match shown.to_string().len() {
                            size if size <= MAX_OBJECT_BYTES.min(spare) => (object, room) = (Some(shown), room - size),
                            _ => bare += 1,
                        }
                        judged(health)
                    }
                    // Naming an object in a manifest must not be a way to read it.
                    _ if conduct.observe_only || id.is("", "Namespace") => judged(health),
                    _ => (ObjectState::Failed, "an object of that name exists, and is not this application's".into()),
                }
            }
        };
        let ObjectId { kind, namespace, name, .. } = id.clone();
        all.push(ObjectFinding { kind, namespace, name, state, message, object });
    }
    if bare > 0 {
        notes.push(format!("there is no room for the contents of {}", counted(bare, "object")));
    }
    if conduct.observe_only {
        notes.push("it only observes, so what it does not own is given without contents, pods or Events".to_owned());
    }
    all.sort_by(|a, b| (a.state, &a.kind, &a.namespace, &a.name).cmp(&(b.state, &b.kind, &b.namespace, &b.name)));
    (all, family, secrets)
}

/// The inventory lacks what could not even be tried, such as an object of a kind that is not served.
async fn wanted(reader: &Reader<'_>, held: &Proposal<'_>, inventory: &Inventory) -> BTreeSet<ObjectId> {
    let (discovery, mut ids) = (&reader.applier.discovery, inventory.objects.clone());
    let releases = held.conduct.map_or(&[][..], |conduct| &conduct.releases);
    let cast = hooks::cast(held.manifests, releases, &mut inventory.releases.clone(), true);
    let mut refreshed = BTreeSet::new();
    for (manifest, _) in cast.iter().filter(|(_, role)| !role.is_dormant) {
        let (api_version, kind) = (&manifest.api_version, &manifest.kind);
        if discovery.remembered(api_version, kind).is_none() && refreshed.insert(api_version) {
            // If this fails, so does reading the object, which then says why.
            reader.in_time(discovery.refresh(api_version)).await.ok();
        }
        let as_written = || ObjectId {
            group: manifest.group().to_owned(),
            kind: kind.clone(),
            namespace: Some(manifest.namespace.as_deref().unwrap_or(held.default_namespace).to_owned()),
            name: manifest.name.clone(),
        };
        let served = discovery.remembered(api_version, kind);
        ids.insert(served.map_or_else(as_written, |served| served.locate(manifest, held.default_namespace)));
    }
    ids
}

async fn live(reader: &Reader<'_>, id: &ObjectId) -> Result<Option<DynamicObject>, String> {
    let applier = reader.applier;
    reader.tenancy.admit(id, &applier.home)?;
    let kind = reader.in_time(applier.discovery.find(id)).await?.ok_or("the cluster does not serve its kind")?;
    let reading = async { tolerate(kind.get(&applier.client, reader.owner, id).await, |status| status.code == 404) };
    reader.in_time(reading).await
}

fn absent(run: Option<&Run>) -> (ObjectState, String) {
    match run.and_then(Run::outcome) {
        Some(Outcome::Succeeded) => (ObjectState::Ready, "it has run, and has been cleaned up".to_owned()),
        Some(Outcome::Failed(why)) => (ObjectState::Failed, format!("it has been cleaned up, after it failed: {why}")),
        None => (ObjectState::Missing, "it does not exist; `atoll status` says why".to_owned()),
    }
}

fn judged(health: Health) -> (ObjectState, String) {
    match health {
        Health::Failed(why) => (ObjectState::Failed, why),
        Health::Progressing(why) => (ObjectState::Progressing, why),
        Health::Ready => (ObjectState::Ready, String::new()),
    }
}

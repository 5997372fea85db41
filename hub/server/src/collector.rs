//! Deleting content, uploads and results of Helm that nothing refers to, and forgetting clusters that have gone.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use atoll_proto::Shelf;
use atoll_service::{describe, tolerate};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use tokio::time::{Instant, sleep};

use crate::{cache::Key, charts, content, hub::Hub};

/// A chunk at one resource version. Storing a bundle again changes that, and so starts its time afresh.
type Chunk = (Key, Option<String>);

/// A chunk goes once it has been unreferenced for a whole period, since an upload is stored before its Application
/// names it, and a restore brings content back before the Revisions.
pub(crate) async fn run(hub: Arc<Hub>) -> anyhow::Result<()> {
    let period = hub.settings.collect_after;
    let mut idle_since = HashMap::<Chunk, Instant>::new();
    loop {
        sleep(period / 4).await;
        hub.fleet
            .forget(|name| hub.clusters.health().is_ok() && hub.clusters.get(&Key::global(name.as_str())).is_none());
        let _nobody_is_storing = hub.contents.in_use.write().await;
        let idle = unreferenced(&hub).unwrap_or_default().into_iter();
        idle_since =
            idle.map(|chunk| (chunk.clone(), idle_since.get(&chunk).copied().unwrap_or_else(Instant::now))).collect();
        for ((key, version), _) in idle_since.iter().filter(|(_, since)| since.elapsed() >= period) {
            let unchanged =
                DeleteParams::default().preconditions(Preconditions { uid: None, resource_version: version.clone() });
            let deleted =
                Api::<Secret>::namespaced(hub.client.clone(), &key.namespace).delete(&key.name, &unchanged).await;
            if let Err(error) = tolerate(deleted, |status| status.is_not_found() || status.is_conflict()) {
                tracing::warn!(secret = %key, "cannot collect it: {}", describe(&error));
                break;
            }
        }
    }
}

/// `None` if anything that might refer to a chunk cannot be read.
fn unreferenced(hub: &Hub) -> Option<Vec<Chunk>> {
    hub.inputs().ok()?;
    let home = &hub.settings.namespace;
    let mut wanted = BTreeSet::new();
    for app in hub.applications.all() {
        let app = app.ok()?;
        let uploads = app.spec.sources.iter().flat_map(|source| &source.upload);
        wanted
            .extend(uploads.map(|upload| (app.namespace().unwrap_or_default(), Shelf::UPLOADS, upload.digest.clone())));
    }
    for plan in hub.plans.all().into_iter().flatten() {
        let packets = plan.spec.preview.iter().chain(plan.status.iter().flat_map(|status| &status.preview));
        wanted.extend(
            packets.map(|packet| (plan.namespace().unwrap_or_default(), Shelf::UPLOADS, packet.digest.clone())),
        );
    }
    let mut releases = BTreeMap::new();
    for revision in hub.revisions.all() {
        let revision = revision.ok()?;
        wanted.insert((home.clone(), content::SHELF, revision.spec.content.digest.clone()));
        let app = Key::of(&revision.metadata).sibling(&revision.spec.application);
        releases.extend(revision.spec.releases.iter().map(|release| (release.clone(), app.clone())));
    }
    let results = charts::wanted(hub, &releases);
    for delivery in hub.deliveries.all() {
        wanted.extend(
            delivery.ok()?.spec.revisions.iter().map(|used| (home.clone(), content::SHELF, used.digest.clone())),
        );
    }
    let chunks = hub.chunks.all().into_iter().flatten().filter_map(|chunk| {
        let key = Key::of(&chunk.metadata);
        if let Some(request) = charts::key_of(&chunk).filter(|_| key.namespace == *home) {
            return (!results.contains(&request)).then(|| (key, chunk.resource_version()));
        }
        // An agent on the hub's own cluster has shelves here too.
        let shelf = match chunk.labels().get(Shelf::LABEL)?.as_str() {
            Shelf::UPLOADS => Shelf::UPLOADS,
            content::SHELF if key.namespace == *home => content::SHELF,
            _ => return None,
        };
        let digest = Shelf::digest_of(&chunk.metadata)?.to_string();
        (!wanted.contains(&(key.namespace.clone(), shelf, digest))).then(|| (key, chunk.resource_version()))
    });
    Some(chunks.collect())
}

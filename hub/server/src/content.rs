//! Revisions' bundles: stored once for all applications, and kept in memory while agents are fetching them.

use std::collections::{BTreeSet, VecDeque};

use atoll_proto::{Bundle, Digest, Shelf, ShelfError};
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::{cache::Key, hub::Hub};

pub(crate) const SHELF: &str = "atoll-content";
/// The latest bundle is kept even if it is larger.
const RECENT_BYTES: usize = 16 << 20;

pub(crate) struct Contents {
    shelf: Shelf,
    recent: Mutex<VecDeque<Bundle>>,
    /// Held while one is read, so that a thousand agents asking at once cost one read.
    reading: tokio::sync::Mutex<()>,
    /// Those whose Secrets are all there and do not add up.
    damaged: Mutex<BTreeSet<Digest>>,
    /// Read-held from finding content to naming it in a Revision, and write-held by the collector.
    pub(crate) in_use: RwLock<()>,
}

impl Contents {
    pub(crate) fn new(client: Client, namespace: &str) -> Self {
        let shelf = Shelf::new(client, namespace, SHELF);
        Self {
            shelf,
            recent: Mutex::default(),
            reading: Default::default(),
            damaged: Mutex::default(),
            in_use: RwLock::default(),
        }
    }

    fn recall(&self, digest: Digest) -> Option<Bundle> {
        self.recent.lock().iter().find(|bundle| bundle.digest() == digest).cloned()
    }

    fn remember(&self, bundle: &Bundle) {
        let mut recent = self.recent.lock();
        recent.retain(|known| known.digest() != bundle.digest());
        let mut bytes = bundle.packed().len();
        recent.retain(|known| {
            bytes += known.packed().len();
            bytes <= RECENT_BYTES
        });
        recent.truncate(255);
        recent.push_front(bundle.clone());
    }
}

pub(crate) fn is_stored(hub: &Hub, digest: Digest) -> bool {
    let lookup = |name: &str| Some(hub.chunks.get(&Key::new(&hub.settings.namespace, name))?.ok()?.metadata.clone());
    hub.contents.shelf.holds(digest, lookup) && !hub.contents.damaged.lock().contains(&digest)
}

pub(crate) async fn store(hub: &Hub, bundle: &Bundle) -> kube::Result<()> {
    if !is_stored(hub, bundle.digest()) {
        for chunk in hub.contents.shelf.put(bundle).await? {
            hub.chunks.note(chunk);
        }
        hub.contents.damaged.lock().remove(&bundle.digest());
    }
    hub.contents.remember(bundle);
    Ok(())
}

pub(crate) async fn load(hub: &Hub, digest: Digest) -> Result<Bundle, ShelfError> {
    let contents = &hub.contents;
    if let Some(bundle) = contents.recall(digest) {
        return Ok(bundle);
    }
    let _turn = contents.reading.lock().await;
    let read = match contents.recall(digest) {
        Some(bundle) => return Ok(bundle),
        None => contents.shelf.get(digest).await,
    };
    match &read {
        Ok(bundle) => {
            contents.damaged.lock().remove(&digest);
            contents.remember(bundle);
        }
        // Its application stores it again, from its sources.
        Err(ShelfError::Damaged(_)) if contents.damaged.lock().insert(digest) => {
            hub.queues.applications.post_all(hub.applications.keys())
        }
        Err(_) => {}
    }
    read
}

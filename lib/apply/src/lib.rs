//! The one applier: it makes a cluster hold a set of objects, and keeps it so.
//!
//! An [`Applier`] serves one cluster, and shares discovery and watches among its owners. Each owner has a
//! [`Managed`] set, which it drives in passes: resolve the objects, store its [`Inventory`], apply
//! what is due, prune what the inventory has and the set does not, judge its health, and wait for a change.

mod adopt;
mod apply;
mod conduct;
mod discovery;
mod dry_run;
mod fields;
mod health;
mod hold;
mod hooks;
pub mod inspection;
mod inventory;
mod job;
mod live;
mod managed;
mod manifest;
mod object;
mod output;
mod owner;
mod peers;
mod pods;
mod preview;
mod prune;
mod recover;
mod repairs;
mod replace;
mod single;
mod survey;
mod tenancy;
mod wanted;
mod yielding;

use std::sync::{Arc, LazyLock};

use atoll_service::metrics::{self, IntCounterVec};
pub use conduct::Conduct;
pub use health::Health;
pub use inventory::Inventory;
use kube::Client;
pub use managed::{Managed, Share};
pub use manifest::Manifest;
use object::ObjectId;
pub use output::Reading;
pub use owner::LAST_APPLIED;
pub use preview::{Change, Proposal, changed_fields};
pub use prune::Disposal;
pub use single::{Kinds, Served};
pub use tenancy::Tenancy;
use tokio::sync::Semaphore;

/// How many writes may be under way at once, over all owners.
const CONCURRENCY: usize = 16;

static WRITES: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("atoll_object_writes_total", "Writes to managed objects.", &["verb", "result"]));

pub struct Applier {
    client: Client,
    discovery: discovery::Discovery,
    watches: live::Watches,
    peers: Arc<peers::Peers>,
    holds: Arc<hold::Holds>,
    writes: Semaphore,
    /// The namespace that the caller itself runs in, which is never pruned.
    home: String,
}

impl Applier {
    pub fn new(client: Client, home: &str) -> Arc<Self> {
        let (peers, holds) = (Arc::<peers::Peers>::default(), Arc::<hold::Holds>::default());
        Arc::new(Self {
            discovery: discovery::Discovery::new(client.clone()),
            watches: live::Watches::new(client.clone(), peers.clone(), holds.clone()),
            peers,
            holds,
            writes: Semaphore::new(CONCURRENCY),
            home: home.to_owned(),
            client,
        })
    }

    /// Tells of an owner whose [`Managed`] is yet to be made, so that nothing it depends on or wants is removed meanwhile.
    pub fn expect(&self, owner: &str, inventory: &Inventory) {
        self.peers.update(owner, |peer| {
            peer.depends_on.clone_from(&inventory.depends_on);
            peer.tenancy.clone_from(&inventory.tenancy);
            peer.wishes.extend(inventory.objects.iter().filter(|_| !inventory.observe_only).cloned());
        });
    }

    async fn write<T>(&self, verb: &str, request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        let _turn = self.writes.acquire().await;
        let result = request.await;
        WRITES.with_label_values(&[verb, if result.is_ok() { "ok" } else { "error" }]).inc();
        result
    }
}

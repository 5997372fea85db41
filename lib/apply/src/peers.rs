//! What the owners on one cluster know of each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Conduct, ObjectId, Tenancy, owner::Owner};

#[derive(Default)]
pub(crate) struct Peers(Mutex<BTreeMap<String, Peer>>);

#[derive(Default)]
pub(crate) struct Peer {
    pub(crate) conduct: Arc<Conduct>,
    pub(crate) depends_on: Vec<String>,
    /// What it wants, whether or not it has got it.
    pub(crate) wishes: BTreeSet<ObjectId>,
    pub(crate) tenancy: Option<Tenancy>,
    pub(crate) is_ready: bool,
    pub(crate) waker: Weak<Notify>,
}

impl Peers {
    /// Wakes those that may have been waiting for the change.
    pub(crate) fn update(&self, owner: &str, update: impl FnOnce(&mut Peer)) {
        let mut peers = self.0.lock();
        let is_new = !peers.contains_key(owner);
        let peer = peers.entry(owner.to_owned()).or_default();
        let before = (peer.is_ready, peer.depends_on.clone());
        update(peer);
        if is_new || before.0 != peer.is_ready || before.1 != peer.depends_on {
            wake_around(&peers, owner, &before.1);
        }
    }

    /// An owner of that name that has come since is left alone.
    pub(crate) fn leave(&self, owner: &str, waker: &Arc<Notify>) {
        let mut peers = self.0.lock();
        if peers.get(owner).is_some_and(|peer| peer.waker.as_ptr() == Arc::as_ptr(waker))
            && let Some(gone) = peers.remove(owner)
        {
            wake_around(&peers, owner, &gone.depends_on);
        }
    }

    pub(crate) fn conduct(&self, owner: &str) -> Option<Arc<Conduct>> {
        self.0.lock().get(owner).map(|peer| peer.conduct.clone())
    }

    /// The first of some owners that is not healthy, in words.
    pub(crate) fn awaited(&self, dependencies: &[String]) -> Option<String> {
        let peers = self.0.lock();
        dependencies.iter().find_map(|name| match peers.get(name) {
            Some(peer) => (!peer.is_ready).then(|| format!("the application {name} to be ready")),
            None => Some(format!("the application {name}, which is not on this cluster")),
        })
    }

    /// Another owner that depends on this one. Of two that depend on each other, neither can be the last to go.
    pub(crate) fn dependent(&self, owner: &str) -> Option<String> {
        let peers = self.0.lock();
        let depends =
            |from: &str, on: &str| peers.get(from).is_some_and(|peer| peer.depends_on.iter().any(|name| name == on));
        peers.keys().find(|other| depends(other, owner) && !depends(owner, other)).cloned()
    }

    /// Another owner that wants the object. A confined tenant's wish is no claim on what is another's.
    pub(crate) fn heir(&self, id: &ObjectId, owner: &Owner) -> Option<String> {
        let giver = owner.tenancy.as_ref().map(|tenancy| &tenancy.tenant);
        let may_inherit =
            |peer: &Peer| peer.tenancy.as_ref().is_none_or(|own| own.cluster_wide || Some(&own.tenant) == giver);
        self.0
            .lock()
            .iter()
            .find(|(name, peer)| **name != owner.name && peer.wishes.contains(id) && may_inherit(peer))
            .map(|(name, _)| name.clone())
    }
}

fn wake_around(peers: &BTreeMap<String, Peer>, owner: &str, dependencies: &[String]) {
    let concerned = peers
        .iter()
        .filter(|(name, peer)| dependencies.contains(name) || peer.depends_on.iter().any(|name| name == owner));
    concerned.filter_map(|(_, peer)| peer.waker.upgrade()).for_each(|waker| waker.notify_one());
}

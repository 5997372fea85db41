//! What Helm has made of charts, stored so that it need not run again. Each result has a shelf of its own, named after
//! its request.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use atoll_proto::{Digest, Draft, Shelf, ShelfError};
use atoll_render::{ChartKey, Object};
use atoll_service::Watermark;
use atoll_source::Store;
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::{
    cache::Key,
    hub::{Hub, SecretMeta},
};

const PREFIX: &str = "atoll-chart-";

/// The request that a chunk is part of the result of.
pub(crate) fn key_of(chunk: &SecretMeta) -> Option<ChartKey> {
    ChartKey::parse(chunk.labels().get(Shelf::LABEL)?.strip_prefix(PREFIX)?)
}

/// The results to keep: those that clusters have or may have, and one with each set of generated values. `releases` are
/// those that Revisions name, each with its application.
pub(crate) fn wanted(hub: &Hub, releases: &BTreeMap<String, Key>) -> BTreeSet<ChartKey> {
    let (mut wanted, mut latest) = (BTreeSet::from_iter(hub.renderings.charts_in_use()), BTreeMap::new());
    for (key, _) in whole(hub, "") {
        match releases.get(key.release()) {
            Some(app) if hub.renderings.knows_every_cluster(app) => drop(latest.insert(key.family().to_owned(), key)),
            Some(_) => drop(wanted.insert(key)),
            None => {}
        }
    }
    wanted.extend(latest.into_values());
    wanted
}

/// The results that are all there and whose keys begin so, oldest first.
fn whole(hub: &Hub, beginning: &str) -> Vec<(ChartKey, Digest)> {
    let home = &hub.settings.namespace;
    let chunks = hub.chunks.starting_with(&Key::new(home, format!("{PREFIX}{beginning}")));
    let mut firsts: Vec<_> =
        chunks.into_iter().filter(|(key, _)| key.name.ends_with("-0")).filter_map(|(_, chunk)| chunk.ok()).collect();
    firsts.sort_by_key(|chunk| Watermark::of(&chunk.metadata));
    let found = firsts.iter().filter_map(|chunk| key_of(chunk).zip(Shelf::digest_of(&chunk.metadata)));
    found.filter(|(key, digest)| shelf(hub, key).holds(*digest, |name| crate::content::chunk(hub, name))).collect()
}

fn shelf(hub: &Hub, key: &ChartKey) -> Shelf {
    Shelf::new(hub.client.clone(), &hub.settings.namespace, &format!("{PREFIX}{}", key.as_str()))
}

impl Store for Hub {
    fn family(&self, key: &ChartKey) -> Vec<ChartKey> {
        whole(self, key.family()).into_iter().rev().map(|(key, _)| key).collect()
    }

    async fn load(&self, key: &ChartKey) -> anyhow::Result<Vec<Object>> {
        let (_, digest) = whole(self, key.as_str()).pop().context("what Helm gave has just been deleted")?;
        // Running Helm again would be no way out of damage, since that could change a password.
        let bundle = shelf(self, key).get(digest).await.map_err(|error| match error {
            ShelfError::Damaged(_) => anyhow::anyhow!(
                "what Helm gave is damaged; restore the hub's Secrets labelled {}={PREFIX}{}, or delete them to run it again",
                Shelf::LABEL,
                key.as_str()
            ),
            other => other.into(),
        })?;
        Ok(tokio::task::spawn_blocking(move || bundle.objects()).await??)
    }

    async fn keep(&self, key: &ChartKey, objects: &[Object]) -> anyhow::Result<()> {
        if whole(self, key.as_str()).is_empty() {
            let bundle = tokio::task::block_in_place(|| Draft::new(objects, None)?.pack())?;
            shelf(self, key).put(&bundle).await?.into_iter().for_each(|chunk| drop(self.chunks.note(chunk)));
        }
        Ok(())
    }
}

/// The hub's results, with one preview's own beside them. Those are never stored.
pub(crate) struct ReadOnly<'a> {
    hub: &'a Hub,
    own: Mutex<BTreeMap<ChartKey, Vec<Object>>>,
}

impl<'a> ReadOnly<'a> {
    pub(crate) fn new(hub: &'a Hub) -> Self {
        Self { hub, own: Mutex::default() }
    }
}

impl Store for ReadOnly<'_> {
    const LASTS: bool = false;

    fn family(&self, key: &ChartKey) -> Vec<ChartKey> {
        let own: Vec<_> = self.own.lock().keys().filter(|own| own.family() == key.family()).cloned().collect();
        [self.hub.family(key), own].concat()
    }

    async fn load(&self, key: &ChartKey) -> anyhow::Result<Vec<Object>> {
        let own = self.own.lock().get(key).cloned();
        match own {
            Some(objects) => Ok(objects),
            None => self.hub.load(key).await,
        }
    }

    async fn keep(&self, key: &ChartKey, objects: &[Object]) -> anyhow::Result<()> {
        self.own.lock().entry(key.clone()).or_insert_with(|| objects.to_vec());
        Ok(())
    }
}

//! Watches that outlive any error, and that say when they cannot be trusted.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    api::ObjectMeta,
    runtime::{watcher, watcher::Event},
};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::{Backoff, describe};

/// A list is never seen in part, so an object that is absent from a `Listed` really is absent.
pub enum Change<T> {
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
    /// Changes are being missed, until the next `Listed`.
    Failed(String),
}

/// Lists and watches for ever. Each object passes through `keep` as it arrives, so that a list takes only the memory
/// of what is kept.
pub async fn follow<K, T>(
    api: Api<K>,
    config: watcher::Config,
    keep: impl Fn(K) -> T,
    mut handle: impl FnMut(Change<T>),
) -> !
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
    loop {
        let started = Instant::now();
        let mut listed = Vec::new();
        let mut events = pin!(watcher(api.clone(), config.clone()));
        // After an error the watcher would resume in silence. Starting afresh gives a list that marks the recovery.
        let failure = loop {
            match events.next().await.unwrap_or(Err(watcher::Error::NoResourceVersion)) {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.push(keep(object)),
                Ok(Event::InitDone) => handle(Change::Listed(std::mem::take(&mut listed))),
                Ok(Event::Apply(object)) => handle(Change::Applied(keep(object))),
                Ok(Event::Delete(object)) => handle(Change::Deleted(keep(object))),
                Err(watcher::Error::WatchError(status)) => break status.message,
                Err(error) => break describe(std::error::Error::source(&error).unwrap_or(&error)),
            }
        };
        handle(Change::Failed(failure));
        if started.elapsed() > Duration::from_secs(30) {
            backoff.reset();
        }
        backoff.wait().await;
    }
}

/// An object's place in its kind's history. It lets a cache take in the answer to its owner's write without waiting
/// for the watch, and without undoing anything that the watch has brought since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Watermark(u128);

impl Watermark {
    /// Servers backed by etcd number their versions in order. Any other version counts as the oldest, which leaves
    /// the cache to the watch alone.
    pub fn of(object: &ObjectMeta) -> Self {
        Self(object.resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or(0))
    }
}

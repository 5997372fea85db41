//! The annotation with which someone inside the cluster freezes an object, or all that is in a Namespace.

use std::{collections::HashSet, sync::Arc};

use atoll_service::{Change, follow};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, PartialObjectMeta},
    runtime::watcher,
};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::ObjectId;

const ANNOTATION: &str = "atoll.dev/hold";
pub(crate) const WORDS: &str = "it or its Namespace has the annotation atoll.dev/hold";

/// The Namespaces that have it.
#[derive(Default)]
pub(crate) struct Holds {
    namespaces: Mutex<HashSet<String>>,
    /// Nothing may be written before this is set, since it might be held.
    listed: SetOnce<()>,
}

pub(crate) fn is_on(object: &ObjectMeta) -> bool {
    object.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(ANNOTATION))
}

impl Holds {
    pub(crate) async fn follow(self: Arc<Self>, client: Client, changed: impl Fn()) {
        let keep = |namespace: PartialObjectMeta<Namespace>| (namespace.name_any(), is_on(&namespace.metadata));
        let handle = |change| {
            let mut held = self.namespaces.lock();
            let is_news = match change {
                Change::Listed(all) => {
                    *held = all.into_iter().filter_map(|(name, is_held): (_, bool)| is_held.then_some(name)).collect();
                    self.listed.set(()).is_err()
                }
                Change::Applied((name, true)) => held.insert(name),
                Change::Applied((name, false)) | Change::Deleted((name, _)) => held.remove(&name),
                Change::Failed(_) => false,
            };
            if is_news {
                changed();
            }
        };
        follow(Api::all(client), watcher::Config::default().page_size(200), keep, handle).await
    }

    pub(crate) async fn started(&self) {
        self.listed.wait().await;
    }

    /// `is_annotated` is whether the object itself has the annotation.
    pub(crate) fn has(&self, id: &ObjectId, is_annotated: bool) -> bool {
        is_annotated || id.namespace.as_ref().is_some_and(|name| self.namespaces.lock().contains(name))
    }
}

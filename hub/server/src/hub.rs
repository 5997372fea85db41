//! What the controllers share.

use std::{collections::BTreeMap, sync::Arc};

use atoll_api::{Application, Cluster, ClusterName, Delivery, JoinToken, PlacementPolicy, Plan, Revision};
use atoll_gateway::{Authority, Fleet, News};
use atoll_scheduler::Presence;
use atoll_service::Inbox;
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{Client, api::PartialObjectMeta, runtime::events::Recorder};
use tokio::time::Instant;

use crate::{
    application::{Memos, Promises},
    cache::{Cache, Key, Unreadable},
    content::Contents,
    epoch::Epoch,
    options::Settings,
    triggers,
};

/// The hub keeps no Secret's data in its caches.
pub(crate) type SecretMeta = PartialObjectMeta<Secret>;

pub(crate) struct Hub {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
    pub(crate) started: Instant,
    /// When the agents will have had their time to reconnect.
    pub(crate) settled_at: Timestamp,
    pub(crate) authority: Arc<Authority>,
    pub(crate) epoch: Epoch,
    pub(crate) fleet: Arc<Fleet>,
    pub(crate) queues: Queues,
    pub(crate) events: Recorder,
    pub(crate) contents: Contents,
    pub(crate) memos: Memos,
    /// The Clusters that decode, as the scheduler takes them: read at each change, and not for each decision.
    pub(crate) roster: parking_lot::RwLock<BTreeMap<ClusterName, (Arc<Cluster>, Presence)>>,
    /// Held from reading the free room to promising some of it.
    pub(crate) promises: parking_lot::Mutex<Promises>,
    /// Held while a join is judged, so that two cannot take one name or a token's last use.
    pub(crate) admitting: tokio::sync::Mutex<()>,

    pub(crate) applications: Cache<Application>,
    pub(crate) policies: Cache<PlacementPolicy>,
    pub(crate) clusters: Cache<Cluster>,
    pub(crate) revisions: Cache<Revision>,
    pub(crate) deliveries: Cache<Delivery>,
    pub(crate) tokens: Cache<JoinToken>,
    pub(crate) plans: Cache<Plan>,
    /// The Secrets that hold content and uploads.
    pub(crate) chunks: Cache<SecretMeta>,
    /// The Secrets of the JoinTokens.
    pub(crate) invitations: Cache<SecretMeta>,
}

/// What each controller has yet to look at.
#[derive(Clone, Default)]
pub(crate) struct Queues {
    pub(crate) applications: Arc<Inbox<Key>>,
    pub(crate) policies: Arc<Inbox<Key>>,
    pub(crate) clusters: Arc<Inbox<Key>>,
    pub(crate) deliveries: Arc<Inbox<Key>>,
    pub(crate) tokens: Arc<Inbox<Key>>,
    pub(crate) plans: Arc<Inbox<Key>>,
}

impl Hub {
    pub(crate) fn new(client: Client, settings: Settings, authority: Authority, epoch: Epoch) -> Arc<Self> {
        let queues = Queues::default();
        let fleet = Fleet::new({
            let queues = queues.clone();
            move |news| match news {
                News::Cluster(name) => queues.clusters.post(Key::global(name.as_str())),
                News::Application(app) => queues.applications.post(Key::from(app)),
            }
        });
        Arc::new_cyclic(|hub| Self {
            started: Instant::now(),
            settled_at: Timestamp::now().checked_add(settings.grace).unwrap_or(Timestamp::MAX),
            authority: Arc::new(authority),
            fleet: Arc::new(fleet),
            events: Recorder::new(client.clone(), "atoll-hub".into()),
            contents: Contents::new(client.clone(), &settings.namespace),
            memos: Memos::default(),
            roster: Default::default(),
            promises: Default::default(),
            plans: Cache::new(hub, triggers::plan),
            admitting: tokio::sync::Mutex::default(),
            applications: Cache::new(hub, triggers::application),
            policies: Cache::new(hub, triggers::policy),
            clusters: Cache::new(hub, triggers::cluster),
            revisions: Cache::new(hub, triggers::revision),
            deliveries: Cache::new(hub, triggers::delivery),
            tokens: Cache::new(hub, triggers::token),
            chunks: Cache::new(hub, triggers::chunk),
            invitations: Cache::new(hub, triggers::invitation),
            client,
            settings,
            epoch,
            queues,
        })
    }

    /// Whether all that decisions rest on can be read. While it cannot, nothing is decided: unknown is not empty.
    pub(crate) fn inputs(&self) -> Result<(), Unreadable> {
        let caches = [
            self.applications.health(),
            self.policies.health(),
            self.clusters.health(),
            self.revisions.health(),
            self.deliveries.health(),
            self.chunks.health(),
        ];
        caches.into_iter().filter_map(Result::err).max().map_or(Ok(()), Err)
    }
}

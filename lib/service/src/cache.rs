//! A controller's view of one kind.
//!
//! It differs from kube's reflector in three ways that the rules need. It says when it cannot be trusted. An object that
//! does not decode stays in it, as an error, so it is never taken for deleted. And it takes in the answers to the hub's
//! own writes, so a controller never acts twice on the same news.

use std::{
    collections::BTreeMap,
    fmt::{self, Debug},
    sync::Arc,
    time::Duration,
};

use kube::{
    Api, Resource,
    api::ObjectMeta,
    core::{DeserializeGuard, error_boundary::InvalidObject},
    runtime::watcher,
};
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::{Change, Watermark, follow};

/// A watch has to start again now and then. Only one that fails for this long is trouble.
const TROUBLE_AFTER: Duration = Duration::from_secs(3);

pub trait Cached: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Cached for K {}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

pub type Entry<K> = Result<Arc<K>, Arc<InvalidObject>>;

/// One object's change, with the versions that decode.
pub struct Edit<'a, K> {
    pub key: &'a Key,
    pub old: Option<&'a K>,
    pub new: Option<&'a K>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Unreadable {
    #[error("{0} have not been read yet")]
    Loading(String),
    #[error("{0} cannot be read: {1}")]
    Failing(String, String),
}

pub struct Cache<K: Cached> {
    state: RwLock<State<K>>,
    /// Held over a change and its trigger, so that triggers come in the order of the changes.
    changing: Mutex<()>,
    /// For messages.
    plural: String,
    trigger: Trigger<K>,
}

type Trigger<K> = Box<dyn Fn(Edit<'_, K>) + Send + Sync>;

struct State<K> {
    objects: BTreeMap<Key, Entry<K>>,
    watched: Watermark,
    listed: bool,
    failing_since: Option<Instant>,
    trouble: Option<String>,
}

impl<K: Cached> Cache<K> {
    pub fn new(plural: &str, trigger: impl Fn(Edit<'_, K>) + Send + Sync + 'static) -> Self {
        let state = State {
            objects: BTreeMap::new(),
            watched: Watermark::default(),
            listed: false,
            failing_since: None,
            trouble: None,
        };
        Self {
            state: RwLock::new(state),
            changing: Mutex::default(),
            plural: plural.to_owned(),
            trigger: Box::new(trigger),
        }
    }

    /// Keeps the cache current, and calls `health_changed` when what [`Self::health`] says does. Each object passes
    /// through `complete` as it arrives.
    pub async fn run(
        &self,
        api: Api<DeserializeGuard<K>>,
        config: watcher::Config,
        complete: impl Fn(K) -> K,
        health_changed: impl Fn(),
    ) -> ! {
        let keep = |object: DeserializeGuard<K>| object.0.map(&complete).map(trim).map_err(Arc::new);
        let handle = |change| {
            let before = self.health();
            self.take(change);
            if self.health() != before {
                health_changed();
            }
        };
        follow(api, config.page_size(200), keep, handle).await
    }

    pub fn health(&self) -> Result<(), Unreadable> {
        let state = self.state.read();
        match &state.trouble {
            Some(why) => Err(Unreadable::Failing(self.plural.clone(), why.clone())),
            None => self.loaded_in(&state),
        }
    }

    /// Whether there has been a whole list, however long ago.
    pub fn loaded(&self) -> Result<(), Unreadable> {
        self.loaded_in(&self.state.read())
    }

    pub fn get(&self, key: &Key) -> Option<Entry<K>> {
        self.state.read().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Entry<K>> {
        self.state.read().objects.values().cloned().collect()
    }

    pub fn keys(&self) -> Vec<Key> {
        self.state.read().objects.keys().cloned().collect()
    }

    /// Those in the key's namespace whose names begin with its name.
    pub fn starting_with(&self, start: &Key) -> Vec<(Key, Entry<K>)> {
        let state = self.state.read();
        let within = |(key, _): &(&Key, _)| key.namespace == start.namespace && key.name.starts_with(&start.name);
        state.objects.range(start..).take_while(within).map(|(key, entry)| (key.clone(), entry.clone())).collect()
    }

    /// Those named `NAME-NUMBER` after an application, by number.
    pub fn numbered<N: Ord + std::str::FromStr>(&self, app: &Key) -> BTreeMap<N, Entry<K>> {
        let start = app.sibling(format!("{}-", app.name));
        let number =
            |key: &Key| Some(&key.name[start.name.len()..]).filter(|digits| !digits.starts_with('-'))?.parse().ok();
        self.starting_with(&start).into_iter().filter_map(|(key, entry)| Some((number(&key)?, entry))).collect()
    }

    /// Takes in what the API server has just answered, unless the watch has already brought something later.
    pub fn note(&self, object: K) -> Arc<K> {
        let object = trim(object);
        let _turn = self.changing.lock();
        if Watermark::of(object.meta()) > self.state.read().watched {
            self.put(Ok(object.clone()));
        }
        object
    }

    /// Drops an object that the hub has just deleted. The watch may yet bring an older version, and then the deletion.
    pub fn note_deleted(&self, key: &Key) {
        let _turn = self.changing.lock();
        self.set(key, None);
    }

    fn loaded_in(&self, state: &State<K>) -> Result<(), Unreadable> {
        if state.listed { Ok(()) } else { Err(Unreadable::Loading(self.plural.clone())) }
    }

    fn take(&self, change: Change<Entry<K>>) {
        let _turn = self.changing.lock();
        match change {
            Change::Listed(entries) => {
                let watched = entries.iter().map(mark).max().unwrap_or_default();
                let listed: BTreeMap<_, _> =
                    entries.into_iter().map(|entry| (Key::of(metadata(&entry)), entry)).collect();
                for gone in self.keys().iter().filter(|key| !listed.contains_key(key)) {
                    self.set(gone, None);
                }
                for (key, entry) in listed {
                    if self
                        .get(&key)
                        .is_none_or(|known| metadata(&known).resource_version != metadata(&entry).resource_version)
                    {
                        self.set(&key, Some(entry));
                    }
                }
                let mut state = self.state.write();
                (state.watched, state.listed, state.failing_since, state.trouble) = (watched, true, None, None);
            }
            Change::Applied(entry) => {
                self.state.write().watched = mark(&entry);
                self.put(entry);
            }
            Change::Deleted(entry) => {
                self.state.write().watched = mark(&entry);
                let key = Key::of(metadata(&entry));
                if self.get(&key).is_some_and(|known| mark(&known) <= mark(&entry)) {
                    self.set(&key, None);
                }
            }
            Change::Failed(why) => {
                tracing::warn!(kind = %self.plural, "cannot watch: {why}");
                let mut state = self.state.write();
                if state.failing_since.get_or_insert_with(Instant::now).elapsed() >= TROUBLE_AFTER {
                    state.trouble.get_or_insert(why);
                }
            }
        }
    }

    fn put(&self, entry: Entry<K>) {
        let key = Key::of(metadata(&entry));
        let is_unordered = mark(&entry) == Watermark::default();
        if is_unordered || self.get(&key).is_none_or(|known| mark(&known) < mark(&entry)) {
            self.set(&key, Some(entry));
        }
    }

    fn set(&self, key: &Key, new: Option<Entry<K>>) {
        let old = match &new {
            Some(entry) => self.state.write().objects.insert(key.clone(), entry.clone()),
            None => self.state.write().objects.remove(key),
        };
        (self.trigger)(Edit { key, old: decoded(&old), new: decoded(&new) });
    }
}

fn decoded<K>(entry: &Option<Entry<K>>) -> Option<&K> {
    entry.as_ref()?.as_deref().ok()
}

fn trim<K: Cached>(mut object: K) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    Arc::new(object)
}

fn metadata<K: Cached>(entry: &Entry<K>) -> &ObjectMeta {
    entry.as_ref().map_or_else(|invalid| &invalid.metadata, |object| object.meta())
}

fn mark<K: Cached>(entry: &Entry<K>) -> Watermark {
    Watermark::of(metadata(entry))
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn global(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
    }

    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self::new(&self.namespace, name)
    }

    pub fn metadata(&self) -> ObjectMeta {
        let namespace = Some(self.namespace.clone()).filter(|namespace| !namespace.is_empty());
        ObjectMeta { namespace, name: Some(self.name.clone()), ..ObjectMeta::default() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

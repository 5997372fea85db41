//! What the managed objects look like now, from one watch for each kind in use.
//!
//! A watch selects by label and keeps a summary of each object, so memory follows what is managed and not the cluster.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Weak},
    time::Duration,
};

use atoll_service::{Change, Watermark, follow};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{Api, Client, ResourceExt, api::DynamicObject, core::Selector, runtime::watcher};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, SetOnce},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Conduct, Health, ObjectId,
    discovery::Kind,
    fields, health,
    hold::{self, Holds},
    job::Outcome,
    output::{self, Readings},
    owner::{MANAGED_LABEL, applied_fields, true_owner},
    peers::Peers,
};

/// A watch fails now and then in the ordinary course of things. Only one that stays down is worth reporting.
const BLIND_AFTER: Duration = Duration::from_secs(20);

/// How long the outcome of a Job that is gone waits for its owner to store it.
const ENDS_KEPT: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seen {
    pub(crate) uid: String,
    pub(crate) owner: Option<String>,
    /// A hash of the UID and of which fields Atoll owns. Whoever changes or removes a field takes it from its owner,
    /// so this moves exactly when the server's own books show drift: defaults and others' fields play no part.
    pub(crate) fingerprint: u64,
    pub(crate) health: Health,
    /// What a workload's spec asks for.
    pub(crate) replicas: Option<i32>,
    /// For a workload whose status counts them.
    pub(crate) ready_replicas: Option<i64>,
    /// Its status is about an earlier spec.
    pub(crate) is_lagging: bool,
    /// The label selector of its pods, while it is not healthy.
    pub(crate) suspects: Option<String>,
    /// The first fields that a person has set and that no application owns.
    pub(crate) additions: Vec<String>,
    /// By its owner's outputs.
    pub(crate) readings: Readings,
    /// It has the annotation that freezes it.
    is_held: bool,
    /// Of a Job that has ended.
    outcome: Option<Outcome>,
    managers: Vec<String>,
}

type Key = (Option<String>, String);
type Wakers = Arc<Mutex<HashMap<String, Weak<Notify>>>>;

pub(crate) struct Watches {
    client: Client,
    peers: Arc<Peers>,
    kinds: Mutex<HashMap<(String, String), Weak<Watch>>>,
    wakers: Wakers,
    holds: Arc<Holds>,
    _following_holds: AbortOnDropHandle<()>,
}

/// Runs for as long as an object of its kind is wanted.
pub(crate) struct Watch {
    pub(crate) kind: Arc<Kind>,
    view: Arc<View>,
    peers: Arc<Peers>,
    holds: Arc<Holds>,
    _task: AbortOnDropHandle<()>,
}

struct View {
    state: Mutex<State>,
    /// Set once the first list has either come or failed.
    tried: SetOnce<()>,
    wakers: Wakers,
}

#[derive(Default)]
struct State {
    objects: HashMap<Key, (Watermark, Seen)>,
    /// By UID, the Jobs that are gone. One can end and be cleaned up between two looks.
    ends: HashMap<String, (Instant, Outcome)>,
    /// How far the watch has come.
    watched: Watermark,
    failure: Option<(Instant, String)>,
}

impl Watches {
    pub(crate) fn new(client: Client, peers: Arc<Peers>, holds: Arc<Holds>) -> Self {
        let wakers = Wakers::default();
        let following = holds.clone().follow(client.clone(), {
            let wakers = wakers.clone();
            move || wake_all(&wakers)
        });
        let _following_holds = AbortOnDropHandle::new(tokio::spawn(following));
        Self { client, peers, kinds: Mutex::default(), wakers, holds, _following_holds }
    }

    /// Rings whenever something changes about an object that the field manager has applied.
    pub(crate) fn waker(&self, manager: &str) -> Arc<Notify> {
        let waker = Arc::new(Notify::new());
        let mut wakers = self.wakers.lock();
        wakers.retain(|_, waker| waker.strong_count() > 0);
        wakers.insert(manager.to_owned(), Arc::downgrade(&waker));
        waker
    }

    /// Whether deleting a Namespace or a definition would take along an object that another owner manages.
    pub(crate) fn shelters_others(&self, container: &ObjectId, owner: &str) -> bool {
        let watches: Vec<_> = self.kinds.lock().values().filter_map(Weak::upgrade).collect();
        watches.iter().any(|watch| {
            let defines_it = container.group == "apiextensions.k8s.io"
                && container.name == format!("{}.{}", watch.kind.resource.plural, watch.kind.resource.group);
            watch.view.state.lock().objects.iter().any(|((namespace, _), (_, seen))| {
                seen.owner.as_deref().is_some_and(|other| other != owner)
                    && (defines_it || (container.is("", "Namespace") && namespace.as_ref() == Some(&container.name)))
            })
        })
    }

    pub(crate) fn of(&self, kind: &Arc<Kind>) -> Arc<Watch> {
        let mut kinds = self.kinds.lock();
        let slot = kinds.entry((kind.resource.api_version.clone(), kind.resource.plural.clone())).or_default();
        slot.upgrade().filter(|watch| watch.kind.namespaced == kind.namespaced).unwrap_or_else(|| {
            let view = Arc::new(View { state: Mutex::default(), tried: SetOnce::new(), wakers: self.wakers.clone() });
            let api = Api::<DynamicObject>::all_with(self.client.clone(), &kind.resource);
            let config = watcher::Config::default().labels(MANAGED_LABEL).page_size(50);
            let task = tokio::spawn({
                let (kind, view, peers) = (kind.clone(), view.clone(), self.peers.clone());
                async move {
                    follow(api, config, |object| summarise(&kind, &object, &peers), |change| view.take(change)).await
                }
            });
            let watch = Arc::new(Watch {
                kind: kind.clone(),
                view,
                peers: self.peers.clone(),
                holds: self.holds.clone(),
                _task: AbortOnDropHandle::new(task),
            });
            *slot = Arc::downgrade(&watch);
            watch
        })
    }
}

impl Watch {
    pub(crate) async fn started(&self) {
        self.view.tried.wait().await;
    }

    pub(crate) fn get(&self, id: &ObjectId) -> Option<Seen> {
        self.view.state.lock().objects.get(&(id.namespace.clone(), id.name.clone())).map(|(_, seen)| seen.clone())
    }

    /// How the Job with that UID has ended, whether it is still there or not.
    pub(crate) fn outcome(&self, id: &ObjectId, uid: &str) -> Option<Outcome> {
        let state = self.view.state.lock();
        let live = state.objects.get(&(id.namespace.clone(), id.name.clone())).filter(|(_, seen)| seen.uid == uid);
        live.and_then(|(_, seen)| seen.outcome.clone()).or_else(|| Some(state.ends.get(uid)?.1.clone()))
    }

    pub(crate) fn is_held(&self, id: &ObjectId) -> bool {
        let key = (id.namespace.clone(), id.name.clone());
        let is_annotated = self.view.state.lock().objects.get(&key).is_some_and(|(_, seen)| seen.is_held);
        self.holds.has(id, is_annotated)
    }

    pub(crate) fn is_current(&self) -> bool {
        self.view.state.lock().failure.is_none()
    }

    pub(crate) fn version(&self, id: &ObjectId) -> Option<Watermark> {
        self.view.state.lock().objects.get(&(id.namespace.clone(), id.name.clone())).map(|(mark, _)| *mark)
    }

    /// Takes in an answer of the server's, and gives its fingerprint. A version that is known is judged again, since its
    /// owner may have other checks by now.
    pub(crate) fn note(&self, object: &DynamicObject) -> u64 {
        let (key, mark, seen) = summarise(&self.kind, object, &self.peers);
        let fingerprint = seen.fingerprint;
        let mut state = self.view.state.lock();
        let known = state.objects.get(&key).map(|(known, _)| *known);
        let is_news = mark > state.watched && known.is_none_or(|known| mark > known);
        if (is_news || known == Some(mark)) && object.labels().contains_key(MANAGED_LABEL) {
            state.objects.insert(key, (mark, seen));
        }
        fingerprint
    }

    /// Why what this says may be out of date.
    pub(crate) fn blindness(&self) -> Option<String> {
        self.view.state.lock().failure.clone().filter(|(since, _)| since.elapsed() > BLIND_AFTER).map(|(_, why)| why)
    }
}

impl View {
    fn take(&self, change: Change<(Key, Watermark, Seen)>) {
        let mut state = self.state.lock();
        match change {
            Change::Listed(objects) => {
                state.watched = objects.iter().map(|(_, mark, _)| *mark).max().unwrap_or_default();
                state.objects = objects.into_iter().map(|(key, mark, seen)| (key, (mark, seen))).collect();
                state.failure = None;
                wake_all(&self.wakers);
            }
            Change::Applied((key, mark, seen)) => {
                state.watched = mark;
                if state.objects.get(&key).is_none_or(|(known, _)| mark >= *known) {
                    let old = state.objects.insert(key, (mark, seen.clone())).map(|(_, old)| old);
                    if old.as_ref() != Some(&seen) {
                        old.iter().chain([&seen]).for_each(|seen| self.wake(seen));
                    }
                }
            }
            Change::Deleted((key, mark, last)) => {
                state.watched = mark;
                if let Some(outcome) = last.outcome {
                    state.ends.retain(|_, (since, _)| since.elapsed() < ENDS_KEPT);
                    state.ends.insert(last.uid, (Instant::now(), outcome));
                }
                if state.objects.get(&key).is_some_and(|(known, _)| mark >= *known) {
                    state.objects.remove(&key);
                    // Another owner may have been waiting for it.
                    wake_all(&self.wakers);
                }
            }
            Change::Failed(why) => {
                let since = state.failure.take().map_or_else(Instant::now, |(since, _)| since);
                state.failure = Some((since, why));
                wake_all(&self.wakers);
            }
        }
        self.tried.set(()).ok();
    }

    fn wake(&self, seen: &Seen) {
        let wakers = self.wakers.lock();
        seen.managers.iter().filter_map(|manager| wakers.get(manager)?.upgrade()).for_each(|waker| waker.notify_one());
    }
}

fn wake_all(wakers: &Wakers) {
    wakers.lock().values().filter_map(Weak::upgrade).for_each(|waker| waker.notify_one());
}

fn summarise(kind: &Kind, object: &DynamicObject, peers: &Peers) -> (Key, Watermark, Seen) {
    let metadata = &object.metadata;
    let mut applied: Vec<_> = applied_fields(metadata).collect();
    applied.sort_by_key(|(manager, _)| *manager);
    let mut hasher = DefaultHasher::new();
    metadata.uid.hash(&mut hasher);
    applied
        .iter()
        .for_each(|(manager, entry)| (manager, entry.fields_v1.as_ref().map(|fields| &fields.0)).hash(&mut hasher));
    let (group, name) = (kind.resource.group.as_str(), kind.resource.kind.as_str());
    let id = ObjectId {
        group: group.to_owned(),
        kind: name.to_owned(),
        namespace: object.namespace(),
        name: object.name_any(),
    };
    let owner = true_owner(metadata);
    let conduct = owner.and_then(|owner| peers.conduct(owner)).unwrap_or_default();
    let health = health::judge_under(&conduct, &id, object);
    let is_job = (group, name) == ("batch", "Job");
    let seen = Seen {
        uid: metadata.uid.clone().unwrap_or_default(),
        owner: owner.map(str::to_owned),
        is_held: hold::is_on(metadata),
        additions: additions(&conduct, &id, object),
        readings: output::read(&conduct, &id, object),
        fingerprint: hasher.finish(),
        suspects: (health != Health::Ready && (is_job || group == "apps")).then(|| pod_selector(object)).flatten(),
        outcome: is_job.then(|| health::outcome(&object.data["status"])).flatten(),
        health,
        replicas: object.data["spec"]["replicas"].as_i64().and_then(|count| count.try_into().ok()),
        ready_replicas: health::serving(group, &object.data["status"]),
        is_lagging: object.data["status"]["observedGeneration"]
            .as_i64()
            .is_some_and(|seen| Some(seen) < metadata.generation),
        managers: applied.into_iter().map(|(manager, _)| manager.to_owned()).collect(),
    };
    ((id.namespace, id.name), Watermark::of(metadata), seen)
}

fn pod_selector(workload: &DynamicObject) -> Option<String> {
    let selector: LabelSelector = serde_json::from_value(workload.data["spec"]["selector"].clone()).ok()?;
    Selector::try_from(selector).ok().filter(|selector| !selector.selects_all()).map(|selector| selector.to_string())
}

/// Controllers add fields as their job, so only kubectl's count; but not a restart's, nor any on a Namespace, which many share.
fn additions(conduct: &Conduct, id: &ObjectId, object: &DynamicObject) -> Vec<String> {
    let is_by_hand = |manager: &str| {
        manager.starts_with("kubectl")
            && !["kubectl-rollout", "kubectl-create"].contains(&manager)
            && !id.is("", "Namespace")
    };
    let entries = object.managed_fields().iter().filter(|entry| entry.subresource.is_none());
    let by_hand: Vec<_> = entries.filter(|entry| entry.manager.as_deref().is_some_and(is_by_hand)).collect();
    if by_hand.is_empty() {
        return Vec::new();
    }
    let json = serde_json::json!(object);
    let declared: Vec<_> =
        applied_fields(&object.metadata).flat_map(|(_, entry)| fields::owned(entry, &json)).collect();
    let is_added = |field: &String| {
        !declared.iter().any(|own| fields::is_within(own, field))
            && !conduct.ignored(id).any(|ignored| fields::is_within(field, ignored))
    };
    by_hand.iter().flat_map(|entry| fields::owned(entry, &json)).filter(is_added).take(20).collect()
}

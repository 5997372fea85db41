//! Where the cluster is and how much room it has, from its nodes and pods.
//!
//! Of a pod only its node and its requests are kept, a few dozen bytes, so a large cluster costs little memory.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use atoll_expr::{PodNeeds, Resources};
use atoll_proto::wire::{Facts, Topology};
use atoll_service::{Change, describe, follow};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, Resource, ResourceExt, api::ObjectMeta, runtime::watcher};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::apis::Apis;

/// How often the API server is asked its version and its APIs, which also shows that it still answers.
const PROBE_EVERY: Duration = Duration::from_secs(10);
/// Between two sums the survey rests this many times as long as one took, which bounds its share of a core.
const REST: u32 = 200;

/// A pod, without all that the survey has no use for.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
struct PodRoom {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: PodNeeds,
}

struct NodeFacts {
    topology: Topology,
    /// `None` if it takes no pods.
    allocatable: Option<Resources>,
}

/// Objects by the hash of their name.
struct Table<T> {
    rows: Option<HashMap<u64, T>>,
    failure: Option<String>,
}

pub(crate) struct Survey {
    nodes: Mutex<Table<NodeFacts>>,
    pods: Mutex<Table<(u64, Resources)>>,
    facts: watch::Sender<Option<Facts>>,
}

impl Survey {
    pub(crate) fn new() -> Self {
        Self { nodes: Mutex::new(Table::new()), pods: Mutex::new(Table::new()), facts: watch::Sender::new(None) }
    }

    pub(crate) fn facts(&self) -> watch::Receiver<Option<Facts>> {
        self.facts.subscribe()
    }

    /// Brings the free room up to date, even while the survey rests.
    pub(crate) fn recount(&self) {
        let (nodes, pods) = (self.nodes.lock(), self.pods.lock());
        let Some(free) = sum(&nodes, &pods, "", None).and_then(|facts| facts.free) else { return };
        self.facts.send_if_modified(|facts| facts.as_mut().is_some_and(|facts| facts.free.replace(free) != Some(free)));
    }

    /// Under the locks, so that it never overwrites a later count.
    fn publish(&self, version: &str, failure: Option<&String>, apis: &Apis) {
        let (nodes, pods) = (self.nodes.lock(), self.pods.lock());
        let Some(facts) = sum(&nodes, &pods, version, failure) else { return };
        let facts = Facts { apis: apis.text.clone(), ..facts };
        self.facts.send_if_modified(|old| old.replace(facts.clone()) != Some(facts));
    }

    /// Keeps the facts current.
    pub(crate) async fn run(&self, client: Client) -> Infallible {
        let (nodes, pods, changed) = (&self.nodes, &self.pods, Notify::new());
        let config = watcher::Config::default().page_size(100);
        let running = config.clone().fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
        let watch_nodes =
            follow(Api::<Node>::all(client.clone()), config, node_row, |change| nodes.lock().take(change, &changed));
        let watch_pods =
            follow(Api::<PodRoom>::all(client.clone()), running, pod_row, |change| pods.lock().take(change, &changed));
        let publish = async {
            let (mut kubernetes_version, mut apis) = (String::new(), Apis::default());
            loop {
                let probe = timeout(PROBE_EVERY, async {
                    let version = client.apiserver_version().await?.git_version;
                    apis.look(&client).await.map(|()| version)
                });
                let probe = probe.await.map_err(|late| describe(&late));
                let failure = probe.and_then(|answer| answer.map_err(|error| describe(&*error)));
                let failure = failure.map(|version| kubernetes_version = version).err();
                let next_probe = Instant::now() + if failure.is_some() { PROBE_EVERY / 5 } else { PROBE_EVERY };
                loop {
                    let started = Instant::now();
                    self.publish(&kubernetes_version, failure.as_ref(), &apis);
                    sleep((started.elapsed() * REST).min(PROBE_EVERY)).await;
                    if Instant::now() >= next_probe || timeout_at(next_probe, changed.notified()).await.is_err() {
                        break;
                    }
                }
            }
        };
        tokio::select! {
            never = watch_nodes => never,
            never = watch_pods => never,
            never = publish => never,
        }
    }
}

impl<T> Table<T> {
    fn new() -> Self {
        Self { rows: None, failure: None }
    }

    fn take(&mut self, change: Change<(u64, T)>, changed: &Notify) {
        match change {
            Change::Listed(rows) => *self = Self { rows: Some(rows.into_iter().collect()), failure: None },
            Change::Applied((key, row)) => drop(self.rows.get_or_insert_default().insert(key, row)),
            Change::Deleted((key, _)) => drop(self.rows.get_or_insert_default().remove(&key)),
            Change::Failed(why) => self.failure = Some(why),
        }
        changed.notify_one();
    }

    /// A watch that has to start again is no trouble while there are rows to go on with; one that never listed is.
    fn problem(&self) -> Option<&String> {
        self.failure.as_ref().filter(|_| self.rows.is_none())
    }
}

fn sum(
    nodes: &Table<NodeFacts>,
    pods: &Table<(u64, Resources)>,
    version: &str,
    failure: Option<&String>,
) -> Option<Facts> {
    let mut facts = Facts {
        agent_version: env!("CARGO_PKG_VERSION").to_owned(),
        kubernetes_version: version.to_owned(),
        problem: failure.or(nodes.problem()).or(pods.problem()).cloned().unwrap_or_default(),
        ..Facts::default()
    };
    let (Some(nodes), Some(pods)) = (&nodes.rows, &pods.rows) else {
        return (!facts.problem.is_empty()).then_some(facts);
    };
    let mut free: HashMap<_, _> = nodes.iter().filter_map(|(key, node)| Some((*key, node.allocatable?))).collect();
    let total = |nodes: &HashMap<u64, Resources>| Some(nodes.values().copied().sum::<Resources>().into());
    facts.nodes = free.len().try_into().unwrap_or(i32::MAX);
    facts.allocatable = total(&free);
    for (node, requests) in pods.values() {
        free.entry(*node).and_modify(|left| *left = *left - *requests);
    }
    facts.free = total(&free);
    let places = || nodes.values().map(|node| &node.topology);
    facts.topology = Some(Topology {
        provider: commonest(places().map(|place| &place.provider)),
        region: commonest(places().map(|place| &place.region)),
        zones: places().flat_map(|place| &place.zones).collect::<BTreeSet<_>>().into_iter().cloned().collect(),
    });
    Some(facts)
}

fn commonest<'a>(values: impl Iterator<Item = &'a String>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    values.filter(|value| !value.is_empty()).for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value.clone()).unwrap_or_default()
}

fn node_row(node: Node) -> (u64, NodeFacts) {
    let label = |key| node.labels().get(key).filter(|value| !value.is_empty()).cloned();
    let (spec, status) = (node.spec.clone().unwrap_or_default(), node.status.as_ref());
    let provider = spec.provider_id.as_deref().and_then(|id| id.split_once("://")).map_or("", |(scheme, _)| scheme);
    let topology = Topology {
        provider: provider.to_owned(),
        region: label("topology.kubernetes.io/region").unwrap_or_default(),
        zones: label("topology.kubernetes.io/zone").into_iter().collect(),
    };
    let mut conditions = status.and_then(|status| status.conditions.as_ref()).into_iter().flatten();
    let takes_pods = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        && spec.unschedulable != Some(true)
        && spec.taints.iter().flatten().all(|taint| taint.effect == "PreferNoSchedule");
    let offered = status.and_then(|status| status.allocatable.as_ref()).into_iter().flatten();
    let offered = offered.map(|(name, amount)| (name.clone(), amount.0.as_str().into())).collect();
    let allocatable = takes_pods.then(|| Resources::read(&offered).unwrap_or_default());
    (hash(node.name_any()), NodeFacts { topology, allocatable })
}

fn pod_row(PodRoom { metadata, spec }: PodRoom) -> (u64, (u64, Resources)) {
    // A request too large to count could not have been scheduled.
    let requests = spec.requests().unwrap_or_default();
    (hash((metadata.namespace, metadata.name)), (hash(spec.node_name.unwrap_or_default()), requests))
}

fn hash(name: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}

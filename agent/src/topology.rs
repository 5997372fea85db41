//! Where the cluster is and how much room it has, from its nodes and pods.
//!
//! Of a pod only its node and its requests are kept, a few dozen bytes, so a large cluster costs little memory.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use atoll_expr::Quantity;
use atoll_proto::wire::{Facts, Resources, Topology};
use atoll_service::{Change, describe, follow};
use k8s_openapi::{
    api::core::v1::{Container, Node, Pod, PodSpec},
    apimachinery::pkg::api::resource::Quantity as Written,
};
use kube::{Api, Client, ResourceExt, runtime::watcher};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

/// How often the API server is asked its version, which also shows that it still answers.
const PROBE_EVERY: Duration = Duration::from_secs(10);
/// The least time between two sums.
const SETTLE: Duration = Duration::from_millis(500);

/// Millicores, bytes and pods.
type Amounts = [i64; 3];

struct NodeFacts {
    topology: Topology,
    /// `None` if it takes no pods.
    allocatable: Option<Amounts>,
}

/// Objects by the hash of their name.
struct Table<T> {
    rows: Option<HashMap<u64, T>>,
    failure: Option<String>,
}

/// The facts, and the work that keeps them current.
pub(crate) fn survey(client: Client) -> (watch::Receiver<Option<Facts>>, impl Future<Output = Infallible>) {
    let (sender, receiver) = watch::channel(None);
    let work = async move {
        let (nodes, pods, changed) = (Mutex::new(Table::new()), Mutex::new(Table::new()), Notify::new());
        let config = watcher::Config::default().page_size(100);
        let running = config.clone().fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
        let watch_nodes =
            follow(Api::<Node>::all(client.clone()), config, node_row, |change| nodes.lock().take(change, &changed));
        let watch_pods =
            follow(Api::<Pod>::all(client.clone()), running, pod_row, |change| pods.lock().take(change, &changed));
        let publish = async {
            let mut kubernetes_version = String::new();
            loop {
                let probe = timeout(PROBE_EVERY, client.apiserver_version()).await;
                let probe =
                    probe.map_err(|late| describe(&late)).and_then(|answer| answer.map_err(|error| describe(&error)));
                let failure = probe.map(|version| kubernetes_version = version.git_version).err();
                let next_probe = Instant::now() + if failure.is_some() { SETTLE * 4 } else { PROBE_EVERY };
                loop {
                    let facts = sum(&nodes.lock(), &pods.lock(), &kubernetes_version, failure.as_ref());
                    let known = facts.is_some();
                    sender.send_if_modified(|old| known && std::mem::replace(old, facts.clone()) != facts);
                    if known {
                        sleep(SETTLE).await;
                    }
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
    };
    (receiver, work)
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
    pods: &Table<(u64, Amounts)>,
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
    let total = |nodes: &HashMap<u64, Amounts>| {
        let [cpu_millis, memory_bytes, pods] = nodes.values().copied().fold([0; 3], add);
        Some(Resources { cpu_millis, memory_bytes, pods })
    };
    facts.nodes = free.len().try_into().unwrap_or(i32::MAX);
    facts.allocatable = total(&free);
    for (node, requests) in pods.values() {
        free.entry(*node).and_modify(|left| *left = combine(*left, *requests, |left, asked| (left - asked).max(0)));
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
    let allocatable = takes_pods.then(|| amounts(status.and_then(|status| status.allocatable.as_ref())));
    (hash(node.name_any()), NodeFacts { topology, allocatable })
}

fn pod_row(pod: Pod) -> (u64, (u64, Amounts)) {
    let spec = pod.spec.unwrap_or_default();
    (
        hash((pod.metadata.namespace, pod.metadata.name)),
        (hash(spec.node_name.clone().unwrap_or_default()), requests(&spec)),
    )
}

/// What the scheduler sets aside for a pod: its containers and sidecars together, or its largest init step if that is more.
fn requests(pod: &PodSpec) -> Amounts {
    let asked =
        |container: &Container| amounts(container.resources.as_ref().and_then(|resources| resources.requests.as_ref()));
    let (mut sidecars, mut peak) = ([0; 3], [0; 3]);
    for container in pod.init_containers.iter().flatten() {
        peak = combine(peak, add(sidecars, asked(container)), i64::max);
        if container.restart_policy.as_deref() == Some("Always") {
            sidecars = add(sidecars, asked(container));
        }
    }
    let whole_pod = amounts(pod.resources.as_ref().and_then(|resources| resources.requests.as_ref()));
    let containers = combine(peak, pod.containers.iter().map(asked).fold(sidecars, add), i64::max);
    let [cpu, memory, _] = add(combine(containers, whole_pod, i64::max), amounts(pod.overhead.as_ref()));
    [cpu, memory, 1]
}

fn amounts(written: Option<&BTreeMap<String, Written>>) -> Amounts {
    let read = |key| written.and_then(|written| written.get(key)?.0.parse::<Quantity>().ok()).unwrap_or_default();
    [read("cpu").millis(), read("memory").units(), read("pods").units()]
}

fn add(a: Amounts, b: Amounts) -> Amounts {
    combine(a, b, i64::saturating_add)
}

fn combine(a: Amounts, b: Amounts, each: impl Fn(i64, i64) -> i64) -> Amounts {
    std::array::from_fn(|index| each(a[index], b[index]))
}

fn hash(name: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_asks_for_its_containers_and_sidecars_or_its_largest_init_step() {
        let asking = |cpu: &str, memory: &str| json!({"requests": {"cpu": cpu, "memory": memory}});
        let pod = json!({
            "initContainers": [
                {"name": "proxy", "restartPolicy": "Always", "resources": asking("100m", "1Ki")},
                {"name": "migrate", "resources": asking("2", "1Ki")},
            ],
            "containers": [{"name": "a", "resources": asking("0.5", "4Ki")}, {"name": "b"}],
            "overhead": {"cpu": "10m"},
        });
        assert_eq!(requests(&serde_json::from_value(pod).unwrap()), [2110, 5 << 10, 1]);
    }
}

//! Choosing a node for a pod. Selectors, required node affinity, cordons and taints count; resources do not.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, Taint};
use kube::ResourceExt;
use parking_lot::Mutex;

/// Deals each workload's pods to the nodes in turn, which spreads them over the zones.
#[derive(Default)]
pub(super) struct Binder {
    dealt: Mutex<HashMap<Option<String>, usize>>,
}

impl Binder {
    pub(super) fn choose(&self, pod: &Pod, nodes: &[Node]) -> Option<String> {
        let spec = pod.spec.as_ref()?;
        let suitable: Vec<_> = nodes.iter().filter(|node| suits(spec, node)).collect();
        let mut dealt = self.dealt.lock();
        let turn = dealt.entry(pod.owner_references().first().map(|owner| owner.uid.clone())).or_default();
        let node = suitable.get(turn.checked_rem(suitable.len())?)?;
        *turn += 1;
        Some(node.name_any())
    }
}

fn suits(pod: &PodSpec, node: &Node) -> bool {
    let spec = node.spec.clone().unwrap_or_default();
    let cordon = Taint {
        key: "node.kubernetes.io/unschedulable".to_owned(),
        effect: "NoSchedule".to_owned(),
        ..Taint::default()
    };
    let mut taints = spec.taints.into_iter().flatten().chain(spec.unschedulable.unwrap_or(false).then_some(cordon));
    let affinity = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    pod.node_selector.iter().flatten().all(|(key, value)| node.labels().get(key) == Some(value))
        && required.is_none_or(|required| required.node_selector_terms.iter().any(|term| selects(term, node)))
        && taints.all(|taint| taint.effect == "PreferNoSchedule" || tolerates(pod, &taint))
}

fn selects(term: &NodeSelectorTerm, node: &Node) -> bool {
    term.match_expressions.iter().flatten().all(|rule| holds(rule, node.labels().get(&rule.key)))
        && term.match_fields.iter().flatten().all(|rule| holds(rule, node.metadata.name.as_ref()))
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let numbers = || value?.parse::<i64>().ok().zip(values.first()?.parse::<i64>().ok());
    match rule.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn tolerates(pod: &PodSpec, taint: &Taint) -> bool {
    let covers =
        |said: &Option<String>, value: &str| said.as_deref().is_none_or(|said| said.is_empty() || said == value);
    pod.tolerations.iter().flatten().any(|toleration| {
        covers(&toleration.key, &taint.key)
            && covers(&toleration.effect, &taint.effect)
            && (toleration.operator.as_deref() == Some("Exists") || toleration.value == taint.value)
    })
}

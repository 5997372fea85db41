//! The Cluster kind.

use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, READY};

/// Where the cluster is. This and the labels attract workloads, so they are the admin's: an agent cannot change them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "atoll.dev",
    version = "v1alpha1",
    kind = "Cluster",
    shortname = "atollcluster",
    shortname = "atollclusters",
    category = "atoll",
    status = "ClusterStatus",
    doc = "A workload cluster, and where it is.",
    validation = Rule::new("size(self.metadata.name) <= 63").message("a Cluster's name has at most 63 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"),
    printcolumn(name = "Region", type_ = "string", json_path = ".spec.region"),
    printcolumn(name = "Zones", type_ = "string", json_path = ".spec.zones"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.kubernetesVersion"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The cloud or site, such as aws.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub provider: Option<String>,
    /// The region, such as eu-central-1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub region: Option<String>,
    /// The zones that the cluster has nodes in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 63)))]
    pub zones: Vec<String>,
}

/// What the agent reports. `Ready` says whether it is connected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// The version of the cluster's API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The version of its agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
    /// How many nodes can take pods. Like the capacity, it is written only when the capacity has moved by a tenth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<i32>,
    /// What those nodes offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocatable: Option<Capacity>,
    /// That, less what their pods request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free: Option<Capacity>,
    /// Applications, as NAMESPACE/NAME, that the agent holds and the hub has no record of: the first 50. They keep running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub unclaimed: Vec<String>,
}

/// Amounts, as Kubernetes quantities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    /// Processor cores.
    pub cpu: String,
    /// Bytes of memory.
    pub memory: String,
    /// A number of pods.
    pub pods: String,
}

impl Cluster {
    /// The digest of the public key that joined as this cluster. It is an annotation because it must survive a restore.
    pub const KEY_ANNOTATION: &str = "atoll.dev/agent-key";
    /// The condition that says whether the nodes are where the spec says.
    pub const TOPOLOGY_MATCHES: &str = "TopologyMatches";

    pub fn agent_key(&self) -> Option<&str> {
        self.annotations().get(Self::KEY_ANNOTATION).map(String::as_str)
    }

    pub fn is_ready(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.conditions.is(READY))
    }
}

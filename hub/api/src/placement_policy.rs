//! The PlacementPolicy kind.

use kube::{CustomResource, KubeSchema, core::Duration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Match, Toleration};

/// Rules that choose clusters.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "atoll.dev",
    version = "v1alpha1",
    kind = "PlacementPolicy",
    namespaced,
    shortname = "atollpolicy",
    shortname = "atollpolicies",
    category = "atoll",
    status = "PlacementPolicyStatus",
    doc = "Rules that choose clusters, for the Applications in its namespace that name it.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Matches", type_ = "integer", json_path = ".status.matches"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.clusters) || !has(self.spread) || self.spread.all(rule, !has(rule.maxSkew))")
    .message("maxSkew needs `clusters`, since every match is chosen without that"))]
pub struct PlacementPolicySpec {
    /// The clusters to choose from. Every key must hold; within a list, any item will do.
    #[serde(rename = "match")]
    pub match_: Match,
    /// The clusters' taints that do not keep the application away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub tolerations: Vec<Toleration>,
    /// How many clusters to choose. Left out, it is every match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub clusters: Option<i32>,
    /// How the chosen clusters must, or should, be spread. All the rules hold together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub spread: Vec<Spread>,
    /// Where there is a choice, take the clusters for which the weights of these matches add up to most.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub prefer: Vec<Weighted>,
    /// More clusters, tried in order, only for what `match` cannot supply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub fallback: Vec<Fallback>,
    /// How an Application's `replicas` are shared out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub divide: Option<Divide>,
    /// Require, the default, adds the application or a replica only where its pods' requests fit. Ignore does not look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
    /// Move off a cluster that cannot be reached. Left out, such a cluster keeps its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    /// The kind of domain: region, zone, provider or label:KEY. By zone, the pods are spread within each cluster too.
    #[schemars(length(max = 323), pattern(r"^(region|zone|provider|label:.+)$"))]
    pub by: String,
    /// The least number of domains that the application is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub min_domains: Option<i32>,
    /// By how many clusters the fullest domain may exceed the emptiest that has an eligible one. It needs `clusters`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_skew: Option<i32>,
    /// False makes the rule a wish.
    #[serde(default = "yes")]
    pub required: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Weighted {
    /// The clusters that get the weight.
    #[serde(rename = "match")]
    pub match_: Match,
    /// A whole number above zero.
    #[schemars(range(min = 1))]
    pub weight: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fallback {
    /// The clusters to fall back on.
    #[serde(rename = "match")]
    pub match_: Match,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Divide {
    /// Weight, the default, divides the total by `weights`. Capacity grows by free room, and shrinks by what is held.
    /// Packing fills as few clusters as it can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<DivideBy>,
    /// A cluster has the weight of its first match, or else 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub weights: Vec<Weighted>,
    /// First give equal shares to each region, provider or label:KEY.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 323), pattern(r"^(region|provider|label:.+)$"))]
    pub even_across: Option<String>,
    /// Add enough replicas that losing any one of those domains still leaves the total.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub headroom: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DivideBy {
    Weight,
    Capacity,
    Packing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Fit {
    Require,
    Ignore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct Failover {
    /// How long a cluster must have been unreachable.
    #[serde(default = "half_a_minute")]
    #[schemars(with = "String", length(max = 32))]
    #[x_kube(validation = Rule::new("duration(self) >= duration('0s')").message("give a duration, such as 30s"))]
    pub after: Duration,
    /// Move back once the cluster has been reachable for this long without a break. Left out, stand-ins stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 32))]
    #[x_kube(validation = Rule::new("duration(self) >= duration('0s')").message("give a duration, such as 10m"))]
    pub failback: Option<Duration>,
}

fn half_a_minute() -> Duration {
    std::time::Duration::from_secs(30).into()
}

/// `Ready` says whether the policy is valid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementPolicyStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// How many Clusters match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<i32>,
}

//! The PlacementPolicy kind.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Match};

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
pub struct PlacementPolicySpec {
    /// The clusters to choose from. Every key must hold; within a list, any item will do.
    #[serde(rename = "match")]
    pub match_: Match,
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

//! The fields of an Application that make it differ from cluster to cluster.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Match, ObjectTarget, UnknownFields};

/// A Secret leaves the hub only if it has this label, with the value `true`.
pub const DELIVER_LABEL: &str = "atoll.dev/deliver";

/// One change, on some clusters. In what it sets, `${…}` is a CEL expression over `cluster`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// The clusters that get it.
    #[serde(rename = "match")]
    pub clusters: Match,
    /// The objects that it changes, as the sources name them. `images` may do without, and then looks in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<ObjectTarget>,
    /// A JSON merge patch (RFC 7386): mappings are merged, a list is replaced whole, and null removes a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::any_mapping")]
    pub merge: Option<Map<String, Value>>,
    /// A JSON patch (RFC 6902).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), extend("items" = {"type": "object", "x-kubernetes-preserve-unknown-fields": true}))]
    pub json_patch: Option<Vec<Map<String, Value>>>,
    /// Other images for containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub images: Option<Vec<ImageOverride>>,
    /// Leave the objects out.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub remove: bool,
    /// The name of the source that gets `helmValues`. It is needed only if several are charts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub source: Option<String>,
    /// Values for a chart, which win over its source's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::any_mapping")]
    pub helm_values: Option<Map<String, Value>>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageOverride {
    /// An image as the sources write it, without its tag. Ending in /*, it is every image that begins so.
    #[schemars(length(min = 1, max = 1024))]
    pub name: String,
    /// Its new name; or, for a name that ends in /*, the new beginning, which ends so too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub new_name: Option<String>,
    /// Its new tag. A digest that it had is dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub new_tag: Option<String>,
    /// Its new digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub digest: Option<String>,
}

/// A Secret to copy. In `name`, `as` and `namespace`, `${…}` is a CEL expression over `cluster`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct SecretDelivery {
    /// A Secret in this namespace that has the label atoll.dev/deliver=true.
    #[schemars(length(min = 1, max = 4096))]
    pub name: String,
    /// The copy's name. Left out, it is the same.
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub delivered_as: Option<String>,
    /// The copy's namespace. Left out, it is the target namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub namespace: Option<String>,
    /// Those of the application's clusters that get it. Left out, all do.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Match>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

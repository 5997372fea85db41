//! The Revision kind.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Capacity, Conditions, Provenance, WorkloadRef};

/// What the version consists of. It cannot be changed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "atoll.dev",
    version = "v1alpha1",
    kind = "Revision",
    namespaced,
    shortname = "atollrevision",
    shortname = "atollrevisions",
    category = "atoll",
    status = "Conditions",
    doc = "One immutable version of an Application. Only the hub writes it.",
    printcolumn(name = "Application", type_ = "string", json_path = ".spec.application"),
    printcolumn(name = "Number", type_ = "integer", json_path = ".spec.number"),
    printcolumn(name = "Objects", type_ = "integer", json_path = ".spec.objects"),
    printcolumn(name = "Commit", type_ = "string", json_path = ".spec.sources[*].commit", priority = "1"),
    printcolumn(name = "Digest", type_ = "string", json_path = ".spec.digest", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("self == oldSelf").message("a Revision cannot be changed"))]
pub struct RevisionSpec {
    /// The Application's name.
    #[schemars(length(max = 63))]
    pub application: String,
    #[serde(flatten)]
    pub content: Content,
    /// The commits, versions and digests that it was made from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub sources: Vec<Provenance>,
    /// What in them may not work as its author meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    pub warnings: Vec<String>,
    /// A name for each of its charts that generates values. Those are stored for as long as a Revision has the name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 64)))]
    pub releases: Vec<String>,
    /// How many objects it has.
    pub objects: i32,
    /// What they ask of a cluster.
    pub outline: Outline,
    /// A digest of the parts of the Application that it was made from, and of what they pointed at. While they stay the same, the sources are not read again.
    #[schemars(length(max = 135))]
    pub inputs: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outline {
    /// What all the pods request, at the counts in the manifests.
    pub requests: Capacity,
    /// The objects whose replicas could be divided: the first 1,000.
    #[schemars(length(max = 1000))]
    pub workloads: Vec<Scalable>,
    /// It has PersistentVolumeClaims, or a workload that makes them.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub volumes: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scalable {
    #[serde(flatten)]
    pub workload: WorkloadRef,
    /// As the manifests have it.
    pub replicas: i32,
    /// What one pod requests, if it has a pod template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<Capacity>,
    /// A HorizontalPodAutoscaler among the objects scales it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub autoscaled: bool,
}

impl Outline {
    pub const MAX_WORKLOADS: usize = 1000;
}

/// All that a cluster needs to know of a revision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    /// The revision's number, which rises with each.
    pub number: i64,
    /// The digest of its objects, which are kept in Secrets in the hub's namespace.
    #[schemars(length(max = 135))]
    pub digest: String,
    /// The namespace for objects that name none.
    #[schemars(length(max = 63))]
    pub target_namespace: String,
    /// The objects differ from cluster to cluster, and are worked out for each from what the digest names.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub varies: bool,
}

/// The label with which Revisions and Deliveries name their Application.
pub const APPLICATION_LABEL: &str = "atoll.dev/application";

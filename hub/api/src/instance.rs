//! What Atoll writes on an instance of a Stack, and on the objects that one stands for.

use std::fmt;

use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Waiting};

/// The keys of labels and annotations.
pub mod mark {
    /// An annotation: a digest of what an object was last written from, by which it is written only when that changes.
    pub const APPLIED: &str = "atoll.dev/applied";
    /// An annotation on an instance: its first UID, which expressions see as `metadata.uid`.
    pub const UID: &str = "atoll.dev/uid";
    /// An annotation on an object that an instance stands for: that instance's [identity](super::ObjectRef::identity).
    pub const INSTANCE: &str = "atoll.dev/instance";
    /// A label on an object whose deletion waits for an Approval; and the annotation that asks for that in a pipeline.
    pub const PROTECT: &str = "atoll.dev/protect";
    /// A label on an object that is part of something protected, or of something that `needs` made.
    pub const KEEP: &str = "atoll.dev/keep";
    /// An annotation: the kinds of the instances that an object is part of, with commas between.
    pub const LINEAGE: &str = "atoll.dev/lineage";
    /// An annotation on a cluster-scoped object: the namespace of the instance that it was made for, whose Tenant's it is.
    pub const ORIGIN: &str = "atoll.dev/origin";
    /// An annotation on an instance: whom the catalog gives as its owner.
    pub const TEAM: &str = "atoll.dev/team";
    /// An annotation on an instance that `needs` made: its application, need and domain.
    pub const NEED: &str = "atoll.dev/need";
    /// An annotation on such an instance, which lets it be deleted when its application lets go of it.
    pub const PRUNE: &str = "atoll.dev/prune";
    /// An annotation on a composite: the Composition that was chosen for it.
    pub const COMPOSITION: &str = "atoll.dev/composition";
    /// An annotation on an instance or a Composition: a step of its pipeline may come to return nothing.
    pub const ALLOW_EMPTY: &str = "atoll.dev/allow-empty";
    /// An annotation on a Composition: what `rollout.maxUnavailable` is to a Stack.
    pub const MAX_UNAVAILABLE: &str = "atoll.dev/max-unavailable";
    /// An annotation on an object that a pipeline made: the step that first asked for it.
    pub const STEP: &str = "atoll.dev/step";
    /// An annotation on an object that a pipeline made: what its Functions call it.
    pub const RESOURCE_NAME: &str = "crossplane.io/composition-resource-name";
    /// A label on a composite and all that it is made of: the name of the outermost.
    pub const COMPOSITE: &str = "crossplane.io/composite";
}

/// Whether what an object stands for is left running when its namespace is deleted.
pub fn outlasts_namespace(metadata: &ObjectMeta) -> bool {
    let mut labels = metadata.labels.iter().flatten();
    labels.any(|(key, value)| [mark::PROTECT, mark::KEEP].contains(&key.as_str()) && value == "true")
}

/// An object of the management cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// Such as db.example.com/v1.
    #[schemars(length(min = 1, max = 317))]
    pub api_version: String,
    /// Such as Database.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// Its namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096))]
    pub namespace: String,
    /// Its name.
    #[schemars(length(min = 1, max = 4096))]
    pub name: String,
}

/// `Kind.group`, or the kind alone for the core group.
pub fn qualified(api_version: &str, kind: &str) -> String {
    api_version.split_once('/').map_or_else(|| kind.to_owned(), |(group, _)| format!("{kind}.{group}"))
}

impl ObjectRef {
    /// Of a whole object. What it lacks is empty.
    pub fn of(object: &serde_json::Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default().to_owned();
        Self {
            api_version: text("/apiVersion"),
            kind: text("/kind"),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
        }
    }

    pub fn qualified_kind(&self) -> String {
        qualified(&self.api_version, &self.kind)
    }

    /// The name of its Provider, if it is a managed resource.
    pub fn provider(&self) -> Option<&str> {
        crate::Provider::name_in(self.api_version.split_once('/')?.0)
    }

    /// What tells it from other objects, at whichever version it is read.
    pub fn identity(&self) -> String {
        format!("{}/{}/{}", self.qualified_kind(), self.namespace, self.name)
    }

    /// Whether the two have one [identity](Self::identity). `==` also compares their versions.
    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name && (self == other || self.identity() == other.identity())
    }

    /// The Secret in which an instance publishes its connection details.
    pub fn connection_secret(&self) -> String {
        format!("{}-{}-connection", self.name, self.kind.to_lowercase())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// Atoll's part of an instance's status. The Stack's own fields are beside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstanceStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// The deletion that waits for `atoll approve`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Waiting>,
    /// What the Stack has made of it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub stack: Makeup,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Makeup {
    /// The version of the Stack that this status is for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The variant that applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// The Secret that has its connection details.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_secret: Option<String>,
    /// Its resources. Of more than 100, those that are not ready come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceStatus>,
    /// How many more it has.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub more: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceStatus {
    /// Its id in the Stack.
    pub id: String,
    /// The object, once it can be named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// How it stands.
    pub state: ResourceState,
    /// Why, if it is not ready.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ResourceState {
    Failed,
    Progressing,
    Waiting,
    Leaving,
    Ready,
    Excluded,
}

impl InstanceStatus {
    /// The keys that a Stack cannot use for fields of its own.
    pub const KEYS: [&str; 4] = ["conditions", "observedGeneration", "approvals", "stack"];

    /// The fields of an instance's status that are not Atoll's.
    pub fn outputs(status: &serde_json::Value) -> serde_json::Map<String, serde_json::Value> {
        let fields = status.as_object().into_iter().flatten().filter(|(key, _)| !Self::KEYS.contains(&key.as_str()));
        fields.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

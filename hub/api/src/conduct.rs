//! The fields of an Application that say how its objects are treated on a cluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Flaw, UnknownFields};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Adopt {
    Never,
    #[default]
    IfIdentical,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Drift {
    #[default]
    Correct,
    Report,
    Ignore,
}

/// Some of an application's objects. Every key that is given must hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectTarget {
    /// The API group, such as apps. It is needed only if several have the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub group: Option<String>,
    /// Such as Deployment.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// The namespace on the clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
    /// The object's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl ObjectTarget {
    /// Without a key that is misspelt, it would be of more objects.
    pub fn check(&self, path: &str) -> Result<(), Flaw> {
        self.unknown.refuse(path, &["group", "kind", "namespace", "name"])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoredFields {
    /// The objects that have the fields.
    pub target: ObjectTarget,
    /// JSON pointers, such as /spec/replicas. In a key, write / as ~1.
    #[schemars(length(min = 1, max = 256), inner(length(max = 1024), pattern(r"^(/([^/~]|~[01])+)+$")))]
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HealthCheck {
    /// The objects that it judges, in place of the usual rules.
    pub target: ObjectTarget,
    /// A CEL expression over `self`, the live object, that is true when it is ready. A missing field makes it false.
    #[schemars(length(min = 1, max = 4096))]
    pub ready: String,
    /// One that is true when it has failed. It is asked first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub failed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// The Application's name.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Its namespace on the hub: by default, that of this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

//! What identifies an object, and what follows from its kind.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An object's identity in a cluster. It has no version, since all versions of a kind show the same stored object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ObjectId {
    pub(crate) group: String,
    pub(crate) kind: String,
    /// `None` for a cluster-scoped kind.
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

/// Objects are applied stage by stage, and pruned in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// What other objects are in, or are of.
    Definitions,
    /// What pods need when they start.
    Supports,
    Workloads,
    /// Custom resources, whose finalizers need their operator to outlive them.
    Custom,
    /// What breaks other requests until the workload behind it runs.
    Interceptors,
}

impl ObjectId {
    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub(crate) fn stage(&self) -> Stage {
        match (self.group.as_str(), self.kind.as_str()) {
            ("", "Namespace") | ("apiextensions.k8s.io", _) => Stage::Definitions,
            ("", "Pod" | "ReplicationController") => Stage::Workloads,
            ("" | "rbac.authorization.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io" | "node.k8s.io", _)
            | ("networking.k8s.io", "NetworkPolicy" | "IngressClass") => Stage::Supports,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Stage::Interceptors,
            ("apps" | "batch" | "autoscaling" | "policy" | "networking.k8s.io", _) => Stage::Workloads,
            _ => Stage::Custom,
        }
    }

    /// Whether it keeps pods running.
    pub(crate) fn is_workload(&self) -> bool {
        self.group == "apps"
    }

    /// Whether deleting it would take data, or other people's objects, along.
    pub(crate) fn is_precious(&self) -> bool {
        self.is("", "Namespace")
            || self.is("", "PersistentVolumeClaim")
            || self.is("", "PersistentVolume")
            || self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

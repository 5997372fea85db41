//! How an object shows whose it is.
//!
//! Each owner applies as a field manager of its own and writes its name in one annotation. Two owners of one object
//! would conflict on that annotation, so the API server itself keeps ownership exclusive.

use atoll_service::sha256;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};

use crate::Tenancy;

/// On every managed object, so that watches can leave the rest of the cluster out.
pub(crate) const MANAGED_LABEL: &str = "atoll.dev/managed";
pub(crate) const OWNER_ANNOTATION: &str = "atoll.dev/owner";

pub(crate) const MANAGER_PREFIX: &str = "atoll:";
/// On an object that its owner has let go of, with that owner's name and the reason in an annotation of the same key.
pub(crate) const KEPT: &str = "atoll.dev/kept";
/// The field manager of what Atoll writes other than by applying.
pub(crate) const KEEPER: &str = "atoll-keeper";
/// The annotation in which `kubectl apply` keeps what it was given.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_MANAGER_BYTES: usize = 128;

#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub(crate) name: String,
    pub(crate) manager: String,
    /// As whom it acts. With none, it has the applier's own rights.
    pub(crate) tenancy: Option<Tenancy>,
}

/// Whose a live object is, as one owner sees it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Mine,
    Other(String),
    Nobody,
}

impl Owner {
    pub(crate) fn new(name: &str) -> Self {
        let mut manager = format!("{MANAGER_PREFIX}{name}");
        if manager.len() > MAX_MANAGER_BYTES {
            manager = format!("{MANAGER_PREFIX}{}", sha256(name));
        }
        Self { name: name.to_owned(), manager, tenancy: None }
    }

    pub(crate) fn claim(&self, object: &ObjectMeta) -> Claim {
        match true_owner(object) {
            Some(name) if name == self.name => Claim::Mine,
            Some(name) => Claim::Other(name.to_owned()),
            None => Claim::Nobody,
        }
    }
}

/// A copy of an object has its annotation, but not its field manager.
pub(crate) fn true_owner(object: &ObjectMeta) -> Option<&str> {
    named_owner(object).filter(|name| {
        let owner = Owner::new(name);
        applied_fields(object).any(|(manager, _)| manager == owner.manager)
    })
}

/// Whether it is from a tool whose word on what it declared can be had: `kubectl apply`, or Helm where it applies.
pub(crate) fn is_declaration(entry: &ManagedFieldsEntry) -> bool {
    match entry.manager.as_deref() {
        Some("kubectl" | "kubectl-client-side-apply" | "kubectl-last-applied") => true,
        Some("helm") => entry.operation.as_deref() == Some("Apply"),
        _ => false,
    }
}

/// Whether it is from a tool that made the object, and so owns the server's defaults with no way to tell them apart.
pub(crate) fn is_creation(entry: &ManagedFieldsEntry) -> bool {
    matches!(entry.manager.as_deref(), Some("kubectl-create" | "helm")) && !is_declaration(entry)
}

pub(crate) fn manager(entry: &ManagedFieldsEntry) -> &str {
    entry.manager.as_deref().unwrap_or_default()
}

fn named_owner(object: &ObjectMeta) -> Option<&str> {
    object.annotations.as_ref()?.get(OWNER_ANNOTATION).map(String::as_str)
}

/// The entries of `managedFields` that are Atoll's, with their managers.
pub(crate) fn applied_fields(object: &ObjectMeta) -> impl Iterator<Item = (&str, &ManagedFieldsEntry)> {
    let entries = object.managed_fields.iter().flatten();
    entries.filter_map(|entry| Some((entry.manager.as_deref().filter(|name| name.starts_with(MANAGER_PREFIX))?, entry)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_names_still_give_distinct_valid_managers() {
        let [a, b] = ["a", "b"].map(|end| Owner::new(&format!("{}/{}{end}", "n".repeat(63), "m".repeat(62))).manager);
        assert!(a != b && a.len() <= MAX_MANAGER_BYTES);
    }
}

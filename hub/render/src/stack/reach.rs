//! How far an instance may write and read.

use atoll_api::{ObjectRef, Tenant, mark};
use serde_json::Value;

/// Where an instance is evaluated.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// With `None`, tenancy is not applied.
    pub tenants: Option<&'a [&'a Tenant]>,
    /// The hub's own namespace.
    pub home: &'a str,
    /// Look ahead: wait for nothing to be ready, and leave an expression as it is written if its value is yet to come.
    pub eager: bool,
}

pub(super) struct Reach<'a> {
    pub(super) setting: Setting<'a>,
    /// The instance's, or that of the one that it is nested in. With neither it is an admin's, and has no Tenant.
    pub(super) namespace: &'a str,
    pub(super) goes_abroad: bool,
    /// A namespace whose Secrets its Composition lets it use.
    pub(super) secrets_in: Option<&'a str>,
}

pub(super) enum Leave<'a> {
    Given,
    /// `targetNamespaces` is about workload clusters, and opens no namespace that the management cluster has anyway.
    IfMadeFor(&'a Tenant),
}

/// Refuses a Namespace that was not made for a Tenant.
pub(super) fn check_origin(tenant: &Tenant, namespace: &Value) -> Result<(), String> {
    let (origin, name) = (&namespace["metadata"]["annotations"][mark::ORIGIN], ObjectRef::of(namespace).name);
    if tenant.spec.namespaces.iter().any(|own| origin == own) { Ok(()) } else { Err(forbidden(tenant, &name)) }
}

fn forbidden(tenant: &Tenant, place: &str) -> String {
    let name = tenant.metadata.name.as_deref().unwrap_or_default();
    format!("the Tenant {name} may not use the namespace {place}; an admin must add it to its spec.namespaces")
}

impl<'a> Reach<'a> {
    pub(super) fn may_write(&self, object: &ObjectRef) -> Result<Leave<'a>, String> {
        let place = if object.qualified_kind() == "Namespace" { &object.name } else { &object.namespace };
        let is_lent = self.secrets_in == Some(&object.namespace) && object.qualified_kind() == "Secret";
        if self.namespace.is_empty() || object.namespace == self.namespace || is_lent {
            return Ok(Leave::Given);
        }
        if !self.goes_abroad {
            return Err(format!(
                "{object} is outside the namespace {}, and the Stack does not say allowOtherNamespaces (a namespaced composite never does)",
                self.namespace
            ));
        }
        let Some(tenants) = self.setting.tenants else { return Ok(Leave::Given) };
        let own = Tenant::of(self.namespace, tenants.iter().copied())?;
        let is_taken =
            place == self.setting.home || tenants.iter().any(|tenant| tenant.spec.namespaces.contains(place));
        match own.may_target(place) && !is_taken {
            _ if place.is_empty() || own.spec.namespaces.contains(place) => Ok(Leave::Given),
            true if object.namespace.is_empty() => Ok(Leave::Given),
            true => Ok(Leave::IfMadeFor(own)),
            false => Err(format!("{object}: {}", forbidden(own, place))),
        }
    }

    /// Whether the connection details of an instance that has been read may be. Any Tenant can read one with no namespace.
    pub(super) fn may_connect(&self, instance: &Value) -> Result<(), String> {
        let (named, origin) = (ObjectRef::of(instance), &instance["metadata"]["annotations"][mark::ORIGIN]);
        let is_abroad = named.namespace.is_empty() && !self.namespace.is_empty() && *origin != self.namespace;
        let Some(tenants) = self.setting.tenants.filter(|_| is_abroad) else { return Ok(()) };
        let own = Tenant::of(self.namespace, tenants.iter().copied())?;
        match own.is_shared(&named) || own.spec.namespaces.iter().any(|namespace| origin == namespace) {
            true => Ok(()),
            false => Err(format!(
                "{named} was not made for the Tenant of the namespace {}; to use its connection details, an admin must add it to that one's spec.shared",
                self.namespace
            )),
        }
    }

    /// With an empty name: whether any of the kind in that namespace may be read.
    pub(super) fn may_read(&self, object: &ObjectRef) -> Result<Leave<'a>, String> {
        let is_shared = |tenant: &Tenant| {
            if object.name.is_empty() { tenant.shared_in(object).next().is_some() } else { tenant.is_shared(object) }
        };
        let tenant = self.setting.tenants.map(|tenants| Tenant::of(self.namespace, tenants.iter().copied()));
        let is_public = object.qualified_kind() == "EnvironmentConfig.apiextensions.crossplane.io";
        if is_public || tenant.is_none_or(|tenant| tenant.is_ok_and(is_shared)) {
            return Ok(Leave::Given);
        }
        let (kind, place) = (
            object.qualified_kind(),
            if object.namespace.is_empty() { String::new() } else { format!("{}/", object.namespace) },
        );
        self.may_write(object).map_err(|_| format!(
            "{kind} {place}{} is outside the namespace {}; an admin must add it to the spec.shared of that one's Tenant",
            object.name, self.namespace
        ))
    }
}

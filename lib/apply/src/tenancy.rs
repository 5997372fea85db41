//! Acting as a tenant, so that the cluster's own RBAC judges what it may do.
//!
//! The applier makes the tenant's namespaces and bindings as itself. Each owner has bindings of its own, so that one can
//! be dropped with no regard to other owners.

use std::{collections::BTreeSet, time::Duration};

use atoll_service::{describe, tolerate};
use k8s_openapi::api::{
    authorization::v1::SubjectAccessReview,
    core::v1::Namespace,
    rbac::v1::{ClusterRole, PolicyRule},
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams},
    core::Status,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wildmatch::WildMatch;

use crate::{Applier, Health, ObjectId, discovery::Kind, owner::OWNER_ANNOTATION};

/// On the namespaces and bindings that were made for a tenant, with its name.
const TENANT_LABEL: &str = "atoll.dev/tenant";
const USER_PREFIX: &str = "atoll:tenant:";
pub(crate) const OUT_OF_REACH: &str = "its Tenant may no longer touch it";
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenancy {
    pub tenant: String,
    /// Names, or patterns with `*`.
    pub namespaces: Vec<String>,
    pub cluster_role: String,
    pub cluster_wide: bool,
}

/// A RoleBinding; or, with no namespace, a ClusterRoleBinding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub(crate) namespace: Option<String>,
    /// It follows from the owner, the tenant and the role, since a binding's role cannot be edited.
    name: String,
}

/// What is to be had of a namespace.
pub(crate) enum Ground {
    Usable,
    Absent,
    Denied(String),
}

impl Tenancy {
    pub(crate) fn user(&self) -> String {
        format!("{USER_PREFIX}{}", self.tenant)
    }

    /// Refuses an object that lies outside what the tenant may use, whatever its role allows.
    pub(crate) fn admit(&self, id: &ObjectId, home: &str) -> Result<(), String> {
        let (tenant, own) = (&self.tenant, Some(&id.name).filter(|_| id.is("", "Namespace")));
        let is_listed = |name: &str| self.namespaces.iter().any(|pattern| WildMatch::new(pattern).matches(name));
        match id.namespace.as_ref().or(own) {
            _ if id.namespace.is_none() && !self.cluster_wide => {
                let hint = if own.is_some() { "; its namespaces are made for it, so leave this one out" } else { "" };
                Err(format!("the Tenant {tenant} is not clusterWide, and so may have no {}{hint}", id.kind))
            }
            Some(name) if !is_listed(name) || (name == home && !self.cluster_wide) => Err(format!(
                "the Tenant {tenant} may not use the namespace {name}; it may use {}",
                self.namespaces.join(", ")
            )),
            _ => Ok(()),
        }
    }

    /// The one that gives an owner its rights over an object.
    pub(crate) fn binding(&self, owner: &str, id: &ObjectId) -> Binding {
        let hash = atoll_service::sha256(json!([owner, self.tenant, self.cluster_role]).to_string());
        let name = format!("atoll-{}-{}", self.tenant, &hash[..16]);
        Binding { namespace: id.namespace.clone().filter(|_| !self.cluster_wide), name }
    }
}

impl Applier {
    /// Makes a namespace that nobody declared. It gets no owner, so nothing ever prunes it.
    pub(crate) async fn make_namespace(&self, name: &str, tenancy: Option<&Tenancy>) -> kube::Result<()> {
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(name.to_owned());
        if let Some(tenancy) = tenancy {
            namespace.labels_mut().insert(TENANT_LABEL.to_owned(), tenancy.tenant.clone());
            let security = ("pod-security.kubernetes.io/enforce".to_owned(), "baseline".to_owned());
            namespace.labels_mut().extend(Some(security).filter(|_| !tenancy.cluster_wide));
        }
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let created = self.write("create", namespaces.create(&PostParams::default(), &namespace)).await;
        tolerate(created, Status::is_already_exists).map(drop)
    }

    pub(crate) async fn ground(&self, name: &str, tenancy: Option<&Tenancy>) -> kube::Result<Ground> {
        let Some(namespace) = Api::<Namespace>::all(self.client.clone()).get_metadata_opt(name).await? else {
            return Ok(Ground::Absent);
        };
        let is_foreign = |tenancy: &&Tenancy| {
            !tenancy.cluster_wide
                && !tenancy.namespaces.iter().any(|listed| listed == name)
                && namespace.labels().get(TENANT_LABEL) != Some(&tenancy.tenant)
        };
        Ok(tenancy.filter(is_foreign).map_or(Ground::Usable, |Tenancy { tenant, .. }| {
            Ground::Denied(format!(
                "the namespace {name} was not made for the Tenant {tenant}, and a pattern covers only those that were; an admin can name it in targetNamespaces"
            ))
        }))
    }

    /// Sees to it that a binding is there, and to its namespace if `may_make`. It gives whether there is such a namespace.
    pub(crate) async fn grant(
        &self,
        owner: &str,
        tenancy: &Tenancy,
        binding: &Binding,
        may_make: bool,
    ) -> Result<bool, Health> {
        let trouble = |error: kube::Error| {
            Health::Progressing(format!("cannot set up the Tenant's rights: {}", describe(&error)))
        };
        if let Some(name) = &binding.namespace {
            let mut ground = self.ground(name, Some(tenancy)).await.map_err(trouble)?;
            if may_make && matches!(ground, Ground::Absent) {
                self.make_namespace(name, Some(tenancy)).await.map_err(trouble)?;
                // Another tenant may have made it first.
                ground = self.ground(name, Some(tenancy)).await.map_err(trouble)?;
            }
            match ground {
                Ground::Usable => {}
                Ground::Absent => return Ok(false),
                Ground::Denied(why) => return Err(Health::Failed(why)),
            }
        }
        if self.is_bound(binding).await.map_err(trouble)? {
            return Ok(true);
        }
        let rules = self.rules(tenancy).await.map_err(trouble)?.map_err(Health::Failed)?;
        let object = json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": if binding.namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" },
            "metadata": {"name": binding.name, "labels": {TENANT_LABEL: tenancy.tenant}, "annotations": {OWNER_ANNOTATION: owner}},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": tenancy.cluster_role},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": tenancy.user()}],
        });
        let making = async {
            let object = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
            self.bindings(binding).create(&PostParams::default(), &object).await
        };
        tolerate(self.write("bind", making).await, Status::is_already_exists).map_err(trouble)?;
        self.await_effect(tenancy, binding, &rules).await.map_err(trouble)?;
        Ok(true)
    }

    pub(crate) async fn is_bound(&self, binding: &Binding) -> kube::Result<bool> {
        Ok(self.bindings(binding).get_metadata_opt(&binding.name).await?.is_some())
    }

    /// Those that were made for an owner, for when its inventory is lost.
    pub(crate) async fn bindings_of(&self, owner: &str) -> kube::Result<Vec<Binding>> {
        let mut found = Vec::new();
        for kind in ["RoleBinding", "ClusterRoleBinding"] {
            let all = Api::<DynamicObject>::all_with(self.client.clone(), &resource(kind));
            let made = all.list_metadata(&ListParams::default().labels(TENANT_LABEL)).await?.into_iter();
            let own =
                made.filter(|binding| binding.annotations().get(OWNER_ANNOTATION).is_some_and(|named| named == owner));
            found.extend(own.map(|binding| Binding { namespace: binding.namespace(), name: binding.name_any() }));
        }
        Ok(found)
    }

    /// Drops those of `all` that are not `needed`.
    pub(crate) async fn revoke(
        &self,
        all: &mut BTreeSet<Binding>,
        needed: impl Fn(&Binding) -> bool,
    ) -> kube::Result<()> {
        for binding in all.clone().iter().filter(|binding| !needed(binding)) {
            let deleted =
                self.write("unbind", self.bindings(binding).delete(&binding.name, &DeleteParams::default())).await;
            tolerate(deleted, Status::is_not_found)?;
            all.remove(binding);
        }
        Ok(())
    }

    /// Those of the tenant's role; or, within, that there is no such role.
    pub(crate) async fn rules(
        &self,
        Tenancy { tenant, cluster_role, .. }: &Tenancy,
    ) -> kube::Result<Result<Vec<PolicyRule>, String>> {
        let role = Api::<ClusterRole>::all(self.client.clone()).get_opt(cluster_role).await?;
        let missing = || format!("this cluster has no ClusterRole {cluster_role}, which the Tenant {tenant} names");
        Ok(role.map(|role| role.rules.unwrap_or_default()).ok_or_else(missing))
    }

    /// The authorizer hears of a binding a moment after it is stored. Until then, it would refuse what the tenant may do.
    async fn await_effect(&self, tenancy: &Tenancy, binding: &Binding, rules: &[PolicyRule]) -> kube::Result<()> {
        let first = |list: &Option<Vec<String>>| list.iter().flatten().next().cloned();
        let Some(rule) = rules.iter().find(|rule| rule.resources.is_some()) else { return Ok(()) };
        let action = json!({
            "namespace": binding.namespace,
            "verb": rule.verbs.first(),
            "group": first(&rule.api_groups),
            "resource": first(&rule.resources),
            "name": first(&rule.resource_names),
        });
        let review = serde_json::from_value(json!({"spec": {"user": tenancy.user(), "resourceAttributes": action}}));
        let review: SubjectAccessReview = review.map_err(kube::Error::SerdeError)?;
        for pause in [5, 20, 100, 400, 1500].map(Duration::from_millis) {
            let answer = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
            if answer.status.is_some_and(|status| status.allowed) {
                break;
            }
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }

    fn bindings(&self, binding: &Binding) -> Api<DynamicObject> {
        match &binding.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource("RoleBinding")),
            None => Api::all_with(self.client.clone(), &resource("ClusterRoleBinding")),
        }
    }
}

/// Whether RBAC has refused a tenant, as opposed to a quota or a webhook having refused an object.
pub(crate) fn is_refusal(status: &Status) -> bool {
    status.is_forbidden() && status.message.contains(USER_PREFIX)
}

fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(RBAC, "v1", kind))
}

/// Whether a role lets an object be read and applied. This is only for previews where no binding exists yet.
pub(crate) fn would_allow(rules: &[PolicyRule], kind: &Kind, id: &ObjectId) -> bool {
    let has = |list: &[String], wanted: &str| list.iter().any(|listed| listed == "*" || listed == wanted);
    ["get", "create", "patch"].iter().all(|verb| {
        rules.iter().any(|rule| {
            has(&rule.verbs, verb)
                && has(rule.api_groups.as_deref().unwrap_or_default(), &id.group)
                && has(rule.resources.as_deref().unwrap_or_default(), &kind.resource.plural)
                && rule.resource_names.as_ref().is_none_or(|names| names.is_empty() || names.contains(&id.name))
        })
    })
}

//! What a set of objects would change, by the server's answers to dry runs. Nothing is written.

use std::{collections::BTreeSet, sync::Arc};

use atoll_service::{describe, tolerate};
use futures::future::join_all;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::DynamicObject;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Applier, Conduct, Disposal, Inventory, Manifest, ObjectId, Tenancy,
    apply::{Refusal, Request},
    conduct::Drift,
    discovery::{Kind, is_absent},
    dry_run::{comparable, left_over},
    fields, hold, hooks,
    owner::{Claim, Owner},
    prune::Pruning,
    replace::{self, AsNew},
    tenancy::{Ground, would_allow},
};

/// A longer value is given by its size.
const MAX_VALUE_BYTES: usize = 32 << 10;

/// What an owner would want. With no `conduct`, it is a removal.
pub struct Proposal<'a> {
    pub owner: &'a str,
    pub tenancy: Option<Tenancy>,
    pub manifests: &'a [Arc<Manifest>],
    pub default_namespace: &'a str,
    pub conduct: Option<&'a Conduct>,
    pub disposal: Disposal,
}

#[derive(Serialize)]
pub struct Change {
    action: Action,
    kind: String,
    namespace: Option<String>,
    name: String,
    note: String,
    fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Keep,
    Fail,
}

#[derive(Serialize)]
struct Field {
    path: String,
    from: Value,
    to: Value,
}

struct Previewer<'a> {
    applier: &'a Applier,
    owner: Owner,
    proposal: &'a Proposal<'a>,
    inventory: Inventory,
    /// Those of the tenant's role.
    rules: Vec<PolicyRule>,
}

impl Applier {
    /// `inventory` is the owner's as it stands.
    pub async fn preview(&self, proposal: &Proposal<'_>, mut inventory: Inventory) -> Result<Vec<Change>, String> {
        let tenancy = proposal.conduct.map_or(inventory.tenancy.clone(), |_| proposal.tenancy.clone());
        let rules = match &tenancy {
            Some(tenancy) => self.rules(tenancy).await.map_err(|error| describe(&error))??,
            None => Vec::new(),
        };
        if proposal.conduct.is_some_and(|conduct| conduct.observe_only) {
            return Ok(Vec::new());
        }
        let releases = proposal.conduct.map_or(&[][..], |conduct| &conduct.releases);
        let cast = hooks::cast(proposal.manifests, releases, &mut inventory.releases, false);
        let owner = Owner { tenancy, ..Owner::new(proposal.owner) };
        let previewer = Previewer { applier: self, owner, proposal, inventory, rules };

        let (mut changes, mut wanted) = (Vec::new(), BTreeSet::new());
        for batch in cast.chunks(crate::CONCURRENCY) {
            for found in
                join_all(batch.iter().map(|(manifest, role)| previewer.wanted(manifest, role.is_dormant))).await
            {
                let (id, change) = found.map_err(|error| describe(&error))?;
                wanted.insert(id);
                changes.extend(change);
            }
        }
        let is_blocked = changes.iter().any(|change| change.action == Action::Fail);
        let surplus: Vec<_> = previewer.inventory.objects.difference(&wanted).collect();
        for batch in surplus.chunks(crate::CONCURRENCY) {
            for found in join_all(batch.iter().map(|id| previewer.surplus(id, is_blocked))).await {
                changes.extend(found.map_err(|error| describe(&error))?);
            }
        }
        Ok(changes)
    }
}

impl Previewer<'_> {
    async fn wanted(&self, manifest: &Manifest, is_dormant: bool) -> kube::Result<(ObjectId, Option<Change>)> {
        let (applier, namespace) = (self.applier, self.proposal.default_namespace);
        let Some(kind) = applier.discovery.resolve(&manifest.api_version, &manifest.kind).await? else {
            let id = ObjectId {
                group: manifest.group().to_owned(),
                kind: manifest.kind.clone(),
                namespace: manifest.namespace.clone(),
                name: manifest.name.clone(),
            };
            // At another version it is the same object, which stays as it is.
            if let Some(kind) = applier.discovery.find(&id).await? {
                let id = kind.locate(manifest, namespace);
                let why = format!(
                    "the cluster serves {} in {}, and not in {}",
                    id.kind, kind.resource.api_version, manifest.api_version
                );
                return Ok((id.clone(), Some(change(Action::Fail, &id, &why))));
            }
            let why = format!("the cluster does not serve {} in {} yet", manifest.kind, manifest.api_version);
            return Ok((id.clone(), Some(unchecked(&id, manifest, &why)).filter(|_| !is_dormant)));
        };
        let id = kind.locate(manifest, namespace);
        // A hook that does not run this time is not applied, but must still be within its Tenant's bounds.
        let outcome = if is_dormant { self.admit(&id).map(|()| None) } else { self.apply(&kind, &id, manifest).await };
        let change = match outcome {
            Ok(change) => change,
            Err(Refusal::Api(error)) if !matches!(error, kube::Error::Api(_)) => return Err(error),
            Err(refusal) => Some(change(Action::Fail, &id, refusal.health(&id).reason().unwrap_or_default())),
        };
        Ok((id, change))
    }

    fn admit(&self, id: &ObjectId) -> Result<(), Refusal> {
        self.owner
            .tenancy
            .iter()
            .try_for_each(|tenancy| tenancy.admit(id, &self.applier.home))
            .map_err(Refusal::Malformed)
    }

    /// The owner as its tenant; or, where that has no binding yet, as the applier, if the role would allow the object.
    async fn actor(&self, kind: &Kind, id: &ObjectId) -> Result<Owner, Refusal> {
        let Some(tenancy) = &self.owner.tenancy else { return Ok(self.owner.clone()) };
        self.admit(id)?;
        let binding = tenancy.binding(&self.owner.name, id);
        if let Some(namespace) = &binding.namespace
            && let Ground::Denied(why) = self.applier.ground(namespace, Some(tenancy)).await?
        {
            return Err(Refusal::Malformed(why));
        }
        if self.inventory.bindings.contains(&binding) && self.applier.is_bound(&binding).await? {
            Ok(self.owner.clone())
        } else if would_allow(&self.rules, kind, id) {
            Ok(Owner::new(&self.owner.name))
        } else {
            let Tenancy { tenant, cluster_role, .. } = tenancy;
            Err(Refusal::Malformed(format!("the role {cluster_role} of the Tenant {tenant} does not allow it")))
        }
    }

    async fn apply(&self, kind: &Kind, id: &ObjectId, manifest: &Manifest) -> Result<Option<Change>, Refusal> {
        let (applier, inventory, owner) = (self.applier, &self.inventory, &self.actor(kind, id).await?);
        let Some(conduct) = self.proposal.conduct else { return Ok(None) };
        let confirmed = inventory.is_confirmed(id);
        let was_applied = inventory.applied.get(id) == Some(&manifest.digest);
        let request =
            &Request { owner, kind, id, manifest, confirmed, uid: None, may_replace: true, was_applied, conduct };
        let live = applier.live(request).await?;
        let has_run = manifest.job_spec.as_ref().zip(inventory.runs.get(id)).is_some_and(|(spec, run)| run.is_of(spec));
        if (was_applied && conduct.drift != Drift::Correct) || (has_run && live.is_none()) {
            return Ok(None);
        }
        let body = applier.body(request, live.as_ref()).await?;
        let Some(live) = live else {
            return match applier.rehearse(request, &body, true).await {
                Ok(_) if owner.tenancy != self.owner.tenancy && id.group == "rbac.authorization.k8s.io" => {
                    Ok(Some(created(id, manifest, "not checked: whether it grants more than its Tenant has")))
                }
                Ok(_) => Ok(Some(created(id, manifest, ""))),
                // It needs something that is not there, such as its namespace or its service account.
                Err(kube::Error::Api(status)) if status.code == 404 || status.message.ends_with("not found") => {
                    Ok(Some(unchecked(id, manifest, &status.message)))
                }
                Err(error) => Err(error.into()),
            };
        };
        applier.mode(request, &live).await?;
        let is_adopted = !confirmed && !id.is("", "Namespace") && owner.claim(&live.metadata) == Claim::Nobody;
        let after = match applier.rehearse(request, &body, true).await {
            Err(kube::Error::Api(status))
                if status.is_invalid() && applier.try_as_new(request).await? != AsNew::Refused =>
            {
                let why = replace::fields(&status);
                return match applier.bar(request) {
                    Some(remedy) => Err(Refusal::Immutable(format!("{why}. {remedy}"))),
                    None => Ok(Some(change(Action::Replace, id, &why))),
                };
            }
            answer => answer?,
        };
        let (before, mut expected) = (comparable(json!(live)), comparable(json!(after)));
        left_over(request, &after, &body)
            .iter()
            .filter(|_| is_adopted)
            .for_each(|field| fields::remove(&mut expected, field));
        let fields = describe_fields(&id.kind, &before, &expected);
        let is_held = applier.holds.has(id, hold::is_on(&live.metadata));
        let note = match (is_held, is_adopted) {
            (true, _) => format!("it would wait: {}", hold::WORDS),
            (_, true) => "it exists already, and would be adopted".to_owned(),
            _ => String::new(),
        };
        Ok((is_adopted || !fields.is_empty()).then(|| Change { fields, ..change(Action::Update, id, &note) }))
    }

    async fn surplus(&self, id: &ObjectId, is_blocked: bool) -> kube::Result<Option<Change>> {
        let (applier, owner) = (self.applier, &self.owner);
        let Some(kind) = applier.discovery.find(id).await? else { return Ok(None) };
        let live =
            tolerate(kind.get(&applier.client, owner, id).await, |status| is_absent(status) || status.is_forbidden())?;
        let Some(live): Option<DynamicObject> = live.filter(|live| owner.claim(&live.metadata) == Claim::Mine) else {
            return Ok(None);
        };
        let is_passive = self.inventory.observe_only && self.proposal.conduct.is_none();
        let disposal = if is_passive { Disposal::Release } else { self.proposal.disposal };
        let heir = applier.peers.heir(id, owner).filter(|_| !id.is("", "Namespace"));
        let kept =
            Pruning { applier, owner, disposal, wanted: BTreeSet::new(), is_last: false }.reason_to_keep(id, &live);
        Ok(Some(match heir.map(|heir| format!("handed to {heir}")).or(kept.map(str::to_owned)) {
            Some(why) => change(Action::Keep, id, &why),
            None if is_blocked => change(Action::Delete, id, "only once nothing fails"),
            None if applier.holds.has(id, hold::is_on(&live.metadata)) => {
                change(Action::Delete, id, &format!("it would wait: {}", hold::WORDS))
            }
            None => change(Action::Delete, id, ""),
        }))
    }
}

fn change(action: Action, id: &ObjectId, note: &str) -> Change {
    let ObjectId { kind, namespace, name, .. } = id.clone();
    Change { action, kind, namespace, name, note: atoll_service::clip(note, 600), fields: Vec::new() }
}

/// With the fields as they are written, since what a server fills in differs from cluster to cluster.
fn created(id: &ObjectId, manifest: &Manifest, note: &str) -> Change {
    let mut written = comparable(manifest.body(id, None, None).unwrap_or_else(|_| json!({})));
    ["/apiVersion", "/kind"].iter().for_each(|field| fields::remove(&mut written, field));
    let metadata = written["metadata"].as_object_mut().into_iter();
    metadata.for_each(|metadata| metadata.retain(|_, value| !value.is_null() && *value != json!({})));
    Change { fields: describe_fields(&id.kind, &json!({}), &written), ..change(Action::Create, id, note) }
}

fn unchecked(id: &ObjectId, manifest: &Manifest, why: &str) -> Change {
    created(id, manifest, &format!("not checked by the server: {why}"))
}

/// How two versions of an object differ, as a [`Change`] lists that: with no status, and a Secret's values masked.
pub fn changed_fields(kind: &str, old: Value, new: Value) -> impl Serialize {
    describe_fields(kind, &comparable(old), &comparable(new))
}

fn describe_fields(kind: &str, old: &Value, new: &Value) -> Vec<Field> {
    fn mask(value: &mut Value) {
        match value {
            Value::Null => {}
            Value::Object(fields) => fields.values_mut().for_each(mask),
            _ => *value = "***".into(),
        }
    }
    let shown = |path: &str, mut value: Value| {
        // Its annotations can hold a copy of its values, and its apiVersion may be mistyped.
        if kind.eq_ignore_ascii_case("secret") && path != "/type" && !fields::is_within(path, "/metadata/labels") {
            mask(&mut value);
        }
        let size = value.to_string().len();
        if size > MAX_VALUE_BYTES { format!("({size} bytes)").into() } else { value }
    };
    let field = |(path, from, to): (String, _, _)| Field { from: shown(&path, from), to: shown(&path, to), path };
    fields::changes(old, new).into_iter().map(field).collect()
}

//! Taking over an object that is there already.

use atoll_service::sample;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use crate::{
    Applier, ObjectId,
    apply::{Mode, Refusal, Request},
    conduct::Adopt,
    discovery::{Kind, Verb},
    owner::{Claim, KEEPER, MANAGER_PREFIX, OWNER_ANNOTATION, Owner, is_creation, is_declaration, manager},
};

impl Applier {
    /// How the object may be written, if at all.
    pub(crate) async fn mode(&self, request: &Request<'_>, live: &DynamicObject) -> Result<Mode, Refusal> {
        // Many applications declare the namespace that they share, and it is often there before any of them.
        let is_common = request.id.is("", "Namespace");
        match (request.owner.claim(&live.metadata), request.conduct.adopt) {
            (Claim::Mine, _) => Ok(Mode::Force),
            (Claim::Other(_), _) | (_, Adopt::Never) if is_common => Ok(Mode::Share),
            (Claim::Other(other), _) => Err(Refusal::Owned(other)),
            (Claim::Nobody, Adopt::Always) => Ok(Mode::Force),
            (Claim::Nobody, _) if request.confirmed => Ok(Mode::Force),
            (Claim::Nobody, _) if is_common => Ok(Mode::Claim),
            (Claim::Nobody, Adopt::Never) => Err(Refusal::Exists),
            (Claim::Nobody, Adopt::IfIdentical) => match self.differences(request, live).await? {
                differences if differences.is_empty() => Ok(Mode::Force),
                differences => Err(Refusal::Differs(sample(differences, ", "))),
            },
        }
    }

    /// The same, and takes over the fields of whoever declared the object before. `live` is kept up to date.
    pub(crate) async fn gain(&self, request: &Request<'_>, live: &mut DynamicObject) -> Result<Mode, Refusal> {
        let Request { owner, kind, id, confirmed, .. } = request;
        let (mode, is_common) = (self.mode(request, live).await?, id.is("", "Namespace"));
        if matches!(mode, Mode::Share) || owner.claim(&live.metadata) == Claim::Mine {
            return Ok(mode);
        }
        // While whoever declared it before still owned a field, dropping that from the manifest would not remove it.
        let is_former = |entry: &ManagedFieldsEntry| {
            let is_declarer = manager(entry).starts_with(MANAGER_PREFIX) || (!confirmed && is_declaration(entry));
            manager(entry) == KEEPER || (!is_common && is_declarer)
        };
        if live.managed_fields().iter().any(|entry| is_former(entry) && manager(entry) != owner.manager) {
            *live = self.bequeath(kind, id, live, owner, is_former).await?;
            tracing::info!(owner = owner.name, object = %id, "adopted");
        }
        Ok(mode)
    }

    /// Strikes whatever made the object from its books. Its fields stay as they are, and those that the owner has just
    /// applied are then the owner's alone, so that dropping one removes it.
    pub(crate) async fn forget_creator(&self, request: &Request<'_>, live: DynamicObject) -> DynamicObject {
        let others: Vec<_> = live.managed_fields().iter().filter(|entry| !is_creation(entry)).collect();
        if others.len() == live.managed_fields().len() || request.id.is("", "Namespace") {
            return live;
        }
        let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": others}});
        let forgetting =
            async { self.client.request(request.kind.request(request.owner, request.id, Verb::Merge(patch))?).await };
        // The apply has landed all the same, and the next one tries this again.
        self.write("adopt", forgetting).await.unwrap_or(live)
    }

    /// Makes the object the heir's, with all the fields of some managers. It is written as the heir's `tenancy`.
    pub(crate) async fn bequeath(
        &self,
        kind: &Kind,
        id: &ObjectId,
        live: &DynamicObject,
        heir: &Owner,
        is_former: impl Fn(&ManagedFieldsEntry) -> bool,
    ) -> kube::Result<DynamicObject> {
        let is_inherited = |entry: &ManagedFieldsEntry| {
            entry.subresource.is_none() && (manager(entry) == heir.manager || is_former(entry))
        };
        let (former, mut entries): (Vec<_>, Vec<_>) = live.managed_fields().iter().cloned().partition(is_inherited);
        let mut all = json!({});
        former.iter().flat_map(|entry| &entry.fields_v1).for_each(|set| unite(&mut all, &set.0));
        entries.extend(former.into_iter().next().map(|first| ManagedFieldsEntry {
            manager: Some(heir.manager.clone()),
            operation: Some("Apply".to_owned()),
            fields_v1: Some(FieldsV1(all)),
            ..first
        }));
        let metadata = json!({"resourceVersion": live.resource_version(), "managedFields": entries, "annotations": {OWNER_ANNOTATION: heir.name}});
        let request = kind.request(heir, id, Verb::Merge(json!({"metadata": metadata})))?;
        self.write("adopt", self.client.request(request)).await
    }
}

fn unite(all: &mut Value, set: &Value) {
    for (key, inner) in set.as_object().into_iter().flatten() {
        if all[key].is_null() {
            all[key] = json!({});
        }
        unite(&mut all[key], inner);
    }
}

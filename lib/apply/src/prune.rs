//! Letting go of objects.

use std::collections::{BTreeMap, BTreeSet};

use atoll_service::{describe, tolerate};
use futures::future::join_all;
use kube::{ResourceExt, api::DynamicObject, core::Status};
use serde_json::{Value, json};

use crate::{
    Applier, Health, Inventory, ObjectId,
    discovery::{Kind, Verb, is_unserved},
    manifest::PRUNE_ANNOTATION,
    owner::{Claim, MANAGED_LABEL, OWNER_ANNOTATION, Owner, applied_fields},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Delete,
    /// Take the owner's marks off, and leave it running.
    Release,
}

pub(crate) struct Pruning<'a> {
    pub(crate) applier: &'a Applier,
    pub(crate) owner: &'a Owner,
    pub(crate) disposal: Disposal,
    /// The UIDs of the objects that are still wanted. One stored object can answer to two groups.
    pub(crate) wanted: BTreeSet<String>,
}

impl Pruning<'_> {
    /// Takes out of the inventory each of `surplus` that is dealt with. A stage waits until the later ones are gone.
    pub(crate) async fn run(&self, surplus: Vec<ObjectId>, inventory: &mut Inventory) -> Health {
        let mut stages = BTreeMap::<_, Vec<_>>::new();
        surplus.into_iter().for_each(|id| stages.entry(id.stage()).or_default().push(id));
        for stage in stages.into_values().rev() {
            let mut problems = Vec::new();
            for batch in stage.chunks(crate::CONCURRENCY) {
                for (id, outcome) in batch.iter().zip(join_all(batch.iter().map(|id| self.dispose(id))).await) {
                    match outcome
                        .unwrap_or_else(|error| Health::Progressing(format!("cannot prune it: {}", describe(&error))))
                    {
                        Health::Ready => inventory.remove(id),
                        problem => problems.push(problem.of(id)),
                    }
                }
            }
            if !problems.is_empty() {
                return Health::worst(problems);
            }
        }
        Health::Ready
    }

    async fn dispose(&self, id: &ObjectId) -> kube::Result<Health> {
        let Some(kind) = self.applier.discovery.find(id).await? else { return Ok(Health::Ready) };
        let live = kind.get(&self.applier.client, id).await;
        if matches!(&live, Err(kube::Error::Api(status)) if is_unserved(status)) {
            self.applier.discovery.forget(&kind);
        }
        let Some(live) = tolerate(live, is_absent)? else { return Ok(Health::Ready) };
        if self.owner.claim(&live.metadata) != Claim::Mine || live.uid().is_some_and(|uid| self.wanted.contains(&uid)) {
            return Ok(Health::Ready);
        }
        let is_home = id.is("", "Namespace") && id.name == self.applier.home;
        let consented = live.annotations().get(PRUNE_ANNOTATION).is_some_and(|value| value == "true");
        let is_shared = || {
            applied_fields(&live.metadata).any(|(manager, _)| manager != self.owner.manager)
                || self.applier.watches.shelters_others(id, &self.owner.name)
        };
        if self.disposal == Disposal::Release || is_home || (id.is_precious() && (!consented || is_shared())) {
            self.release(&kind, id, &live).await?;
            tracing::info!(owner = self.owner.name, object = %id, "kept, and no longer managed");
            return Ok(Health::Ready);
        }
        let remains =
            if live.metadata.deletion_timestamp.is_some() { Some(live) } else { self.delete(&kind, id, &live).await? };
        Ok(match remains.as_ref().map(DynamicObject::finalizers) {
            None => Health::Ready,
            Some([]) => Health::Progressing("it is being deleted".to_owned()),
            Some(finalizers) => Health::Progressing(format!("its deletion waits for {}", finalizers.join(", "))),
        })
    }

    /// Gives the object if it lingers.
    async fn delete(&self, kind: &Kind, id: &ObjectId, live: &DynamicObject) -> kube::Result<Option<DynamicObject>> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": live.uid()}});
        let request = kind.request(id, Verb::Delete(options))?;
        let answer = self.applier.write("delete", self.applier.client.request_status::<DynamicObject>(request)).await;
        let object = tolerate(answer, is_absent)?.and_then(|answer| answer.left());
        tracing::info!(owner = self.owner.name, object = %id, "pruned");
        Ok(object.filter(|object| object.metadata.deletion_timestamp.is_some()))
    }

    async fn release(&self, kind: &Kind, id: &ObjectId, live: &DynamicObject) -> kube::Result<()> {
        let unmarked = json!({"metadata": {"uid": live.uid(), "labels": {MANAGED_LABEL: null}, "annotations": {OWNER_ANNOTATION: null}}});
        let answer = self.applier.client.request::<Value>(kind.request(id, Verb::Merge(unmarked))?);
        tolerate(self.applier.write("release", answer).await, is_absent).map(drop)
    }
}

fn is_absent(status: &Status) -> bool {
    status.is_not_found() && !is_unserved(status)
}

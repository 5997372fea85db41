//! Seeing to it that an owner's tenant can reach its objects, and no longer can once they are gone.

use std::collections::{BTreeMap, BTreeSet};

use atoll_service::describe;
use tokio::time::Instant;

use super::Managed;
use crate::{
    Health, Inventory, ObjectId,
    tenancy::{Binding, Ground, OUT_OF_REACH},
    wanted::{Retry, Target, Wanted},
};

impl Managed {
    /// Enters the bindings that it may come to need in the inventory, so that none is made that nothing remembers.
    pub(super) fn intend_bindings(&self, inventory: &mut Inventory) {
        let needed = self.needed_bindings(inventory);
        inventory.bindings.extend(needed);
    }

    /// Makes what the objects that are due need first. One that cannot have it is put off, with the reason.
    pub(super) async fn open_way(&mut self, inventory: &Inventory, is_due: impl Fn(&Wanted) -> bool) {
        if let Some(tenancy) = &inventory.tenancy {
            let mut answers = BTreeMap::new();
            let is_first = self.objects.iter().all(|object| object.retry.is_none() || is_due(object));
            for object in self.objects.iter_mut().filter(|object| is_due(object)) {
                let Some(Target { id, watch }) = &object.target else { continue };
                // An edit of what is in place is spared the look. If it is refused, its next try has one.
                if self.is_granted && object.retry.is_none() && (watch.get(id).is_some() || inventory.observe_only) {
                    continue;
                }
                let binding = tenancy.binding(&self.owner.name, id);
                if !answers.contains_key(&binding) {
                    let answer = self.applier.grant(&self.owner.name, tenancy, &binding, !inventory.observe_only).await;
                    answers.insert(binding.clone(), answer);
                }
                match answers[&binding].clone() {
                    Ok(true) => {}
                    Ok(false) => object.put_off(Health::Failed("its namespace does not exist".to_owned())),
                    Err(problem) => object.put_off(problem),
                }
            }
            if !answers.is_empty() {
                self.is_granted = (self.is_granted || is_first) && answers.values().all(|answer| *answer == Ok(true));
            }
        }
        let name = &self.default_namespace;
        let mut due = self
            .objects
            .iter()
            .filter(|object| is_due(object) && !object.is_only_surveyed())
            .flat_map(|object| &object.target);
        let is_needed = due.any(|Target { id, watch }| id.namespace.as_ref() == Some(name) && watch.get(id).is_none());
        let is_declared = self.targets().any(|target| target.id.is("", "Namespace") && target.id.name == *name);
        let making = async {
            match self.applier.ground(name, None).await? {
                Ground::Absent => self.applier.make_namespace(name, inventory.tenancy.as_ref()).await,
                _ => Ok(()),
            }
        };
        if is_needed
            && !is_declared
            && let Err(error) = making.await
        {
            // The objects in it fail next, and so get another try.
            tracing::warn!(namespace = name, "cannot make the namespace: {}", describe(&error));
        }
    }

    /// The same for what is to be pruned. What was in a namespace that is gone, or is out of the tenant's
    /// reach, leaves `surplus` and the inventory.
    pub(super) async fn open_way_out(
        &self,
        surplus: &mut Vec<ObjectId>,
        inventory: &mut Inventory,
    ) -> Result<(), Health> {
        let Some(tenancy) = inventory.tenancy.clone() else { return Ok(()) };
        let binding = |id: &ObjectId| tenancy.binding(&self.owner.name, id);
        for needed in surplus.iter().map(binding).collect::<BTreeSet<_>>() {
            let concerned = || surplus.iter().filter(|id| binding(id) == needed);
            let granted = match concerned().any(|id| tenancy.admit(id, &self.applier.home).is_ok()) {
                true => self.applier.grant(&self.owner.name, &tenancy, &needed, false).await,
                false => Err(Health::Failed(String::new())),
            };
            let is_there = match granted {
                Ok(true) => continue,
                Ok(false) => false,
                Err(Health::Failed(_)) if self.has_old_rights(&needed, inventory).await? => continue,
                Err(Health::Failed(_)) => true,
                Err(problem) => return Err(problem),
            };
            for id in surplus.extract_if(.., |id| binding(id) == needed) {
                if is_there && !inventory.unconfirmed.contains(&id) {
                    inventory.keep(&id, OUT_OF_REACH.to_owned());
                }
                inventory.remove(&id);
            }
        }
        Ok(())
    }

    /// A Tenant that has lost a namespace, or names a role that is missing, prunes by what it was given before.
    async fn has_old_rights(&self, needed: &Binding, inventory: &Inventory) -> Result<bool, Health> {
        for old in inventory.bindings.iter().filter(|old| old.namespace.is_none() || old.namespace == needed.namespace)
        {
            if self.applier.is_bound(old).await.map_err(|error| Health::Progressing(describe(&error)))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Drops each binding that nothing in the inventory needs any more, or that is of a role or a reach that has been taken away.
    pub(super) async fn close_ways(&mut self, inventory: &mut Inventory) {
        let needed = self.needed_bindings(inventory);
        if inventory.bindings.is_subset(&needed) {
            self.unbind_retry = None;
        } else if self.unbind_retry.as_ref().is_none_or(|retry| retry.at <= Instant::now()) {
            let dropping = async {
                // While the new role is missing, as after a typo, the old one is all there is to prune with.
                if let Some(tenancy) = inventory.tenancy.as_ref().filter(|_| !needed.is_empty()) {
                    self.applier.rules(tenancy).await.map_err(|error| describe(&error))??;
                }
                self.applier
                    .revoke(&mut inventory.bindings, |binding| needed.contains(binding))
                    .await
                    .map_err(|error| describe(&error))
            };
            let problem =
                dropping.await.err().map(|why: String| Health::Progressing(format!("an old binding stays: {why}")));
            self.unbind_retry = problem.and_then(|problem| Retry::after(self.unbind_retry.take(), problem));
        }
    }

    fn needed_bindings(&self, inventory: &Inventory) -> BTreeSet<Binding> {
        let Some(tenancy) = &inventory.tenancy else { return BTreeSet::new() };
        let ids = self.targets().map(|target| &target.id).chain(&inventory.objects);
        // An object with no namespace is no reason for a Tenant that is not clusterWide to stay bound across the cluster.
        let by_namespace: BTreeMap<_, _> =
            ids.filter(|id| tenancy.cluster_wide || id.namespace.is_some()).map(|id| (&id.namespace, id)).collect();
        by_namespace.values().map(|id| tenancy.binding(&self.owner.name, id)).collect()
    }
}

impl Wanted {
    fn put_off(&mut self, problem: Health) {
        self.retry = Retry::after(self.retry.take(), problem);
        self.mark_tried();
    }
}

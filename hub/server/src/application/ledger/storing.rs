//! Writing a ledger's decisions back to its Deliveries.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use atoll_api::{Decision, Delivery, DeliverySpec};
use atoll_service::tolerate;
use futures::{StreamExt, stream};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ObjectMeta, PostParams},
    core::Status,
};

use super::Ledger;
use crate::{
    cache::Key,
    controller::{self, FINALIZER},
    hub::Hub,
    restoration,
};

const CONCURRENT_WRITES: usize = 4;

impl Ledger {
    /// Stores the decisions, and lets them be sent. `suspended` withholds even those that were stored before.
    pub(in crate::application) async fn store(&mut self, hub: &Hub, suspended: bool) -> kube::Result<()> {
        match self.unwritten.take() {
            Some(unwritten) => {
                hub.fleet.withhold(self.app_key());
                let (recorded, decided) = tokio::join!(unwritten.write(hub), self.store_decisions(hub, suspended));
                recorded.and(decided)?;
            }
            None => self.store_decisions(hub, suspended).await?,
        }
        hub.fleet.release(&self.app_key(), || {
            let stored = hub.deliveries.numbered::<u32>(&self.key);
            let uid = |slice: &Arc<Delivery>| slice.uid();
            stored.values().flatten().map(uid).eq(self.slices.values().map(uid))
                && restoration::time_left(hub).is_none()
        });
        Ok(())
    }

    async fn store_decisions(&mut self, hub: &Hub, suspended: bool) -> kube::Result<()> {
        let homes: BTreeMap<_, _> = self
            .slices
            .iter()
            .flat_map(|(number, slice)| slice.spec.clusters.iter().map(move |decision| (&decision.name, *number)))
            .collect();
        let dealt = atoll_scheduler::slice(&self.decisions, |name| homes.get(name).copied());
        let emptied: Vec<_> = self.slices.keys().copied().filter(|number| !dealt.contains_key(number)).collect();
        let deliveries = Api::<Delivery>::namespaced(hub.client.clone(), &self.key.namespace);
        let first = dealt.keys().next().copied();
        let next = self.sequence().max(self.overtaken) + 1;
        let specs = dealt.into_iter().map(|(number, clusters)| {
            let used: BTreeSet<_> = clusters.iter().map(|decision| decision.revision).collect();
            // It rises only with an order, or records from a backup could seem to catch up with clusters that are ahead.
            let sequence = match self.slices.get(&number).map(|old| &old.spec) {
                Some(old) if suspended || order_alike(&old.clusters, &clusters) => old.sequence.max(self.overtaken),
                _ => next,
            };
            let spec = DeliverySpec {
                application: self.key.name.clone(),
                suspended,
                sequence,
                rights: self.rights.clone(),
                undone: self.undone,
                journal: (Some(number) == first).then(|| self.journal.clone()),
                revisions: used.iter().filter_map(|number| self.contents.get(number)).cloned().collect(),
                clusters,
            };
            (number, spec)
        });
        let changed =
            specs.filter(|(number, spec)| self.slices.get(number).is_none_or(|old| self.differs(&old.spec, spec)));
        // The journal goes first, so that no step is taken that it does not know of. With no gate and no budget, it may go along.
        let is_leading = |(_, spec): &(u32, DeliverySpec)| {
            spec.journal.as_ref().is_some_and(|journal| !self.is_plain || !journal.spent.is_empty())
        };
        let (leading, rest): (Vec<_>, Vec<_>) = changed.partition(is_leading);
        for batch in [leading, rest] {
            let writes =
                batch.into_iter().map(|(number, spec)| self.store_slice(hub, &deliveries, number, spec)).collect();
            let written = write_slices(writes).await?;
            self.slices.extend(written);
        }
        for empty in emptied.iter().filter_map(|number| self.slices.remove(number)) {
            controller::remove_finalizer(hub, &hub.deliveries, &empty).await?;
            tolerate(deliveries.delete(&empty.name_any(), &DeleteParams::default()).await, Status::is_not_found)?;
            hub.deliveries.note_deleted(&Key::of(&empty.metadata));
        }
        Ok(())
    }

    fn differs(&self, old: &DeliverySpec, new: &DeliverySpec) -> bool {
        let unfinished = |spec: &DeliverySpec| {
            let mut journal = spec.journal.clone();
            for course in journal
                .iter_mut()
                .flat_map(|journal| &mut journal.rollout)
                .filter(|course| self.is_plain && !course.reopened)
            {
                (course.complete, course.wave, course.passed) = (false, None, Vec::new());
            }
            journal
        };
        let DeliverySpec { application: _, suspended, sequence, rights, undone, journal: _, revisions, clusters } = old;
        (suspended, rights, undone, revisions, clusters)
            != (&new.suspended, &new.rights, &new.undone, &new.revisions, &new.clusters)
            || *sequence < self.overtaken
            || unfinished(old) != unfinished(new)
    }

    async fn store_slice(
        &self,
        hub: &Hub,
        deliveries: &Api<Delivery>,
        number: u32,
        spec: DeliverySpec,
    ) -> kube::Result<(u32, Arc<Delivery>)> {
        let written = match self.slices.get(&number) {
            Some(old) => {
                // One empty entry has the API server stop tracking who wrote which field, which where the clusters differ
                // is a quarter of the cost of a write.
                let metadata = ObjectMeta { managed_fields: Some(vec![Default::default()]), ..old.metadata.clone() };
                let new = Delivery { metadata, spec, status: None };
                deliveries.replace(&old.name_any(), &PostParams::default(), &new).await?
            }
            None => {
                let metadata =
                    ObjectMeta { finalizers: Some(vec![FINALIZER.to_owned()]), ..self.child_metadata(number.into()) };
                deliveries.create(&PostParams::default(), &Delivery { metadata, spec, status: None }).await?
            }
        };
        Ok((number, hub.deliveries.note(written)))
    }
}

fn order_alike(old: &[Decision], new: &[Decision]) -> bool {
    let alike = |(a, b): (&Decision, &Decision)| {
        (&a.name, a.revision, &a.tailoring, &a.removal) == (&b.name, b.revision, &b.tailoring, &b.removal)
    };
    old.len() == new.len() && old.iter().zip(new).all(alike)
}

/// Makes writes a few at a time. One that fails cuts no other short, so that the cache hears of all that landed.
pub(in crate::application) async fn write_slices<T>(
    writes: Vec<impl Future<Output = kube::Result<T>>>,
) -> kube::Result<Vec<T>> {
    stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await.into_iter().collect()
}

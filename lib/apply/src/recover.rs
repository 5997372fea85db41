//! Finding an owner's objects again when its inventory is lost.

use atoll_service::tolerate;
use kube::{
    Api,
    api::{DynamicObject, ListParams},
};

use crate::{
    Applier, Inventory, ObjectId,
    owner::{Claim, MANAGED_LABEL, Owner},
};

impl Applier {
    /// Looks through every kind.
    pub(crate) async fn recover(&self, owner: &Owner, inventory: &mut Inventory) -> kube::Result<()> {
        // Some kinds cannot be listed, and an aggregated API may be down for good.
        let is_closed = |status: &kube::core::Status| matches!(status.code, 404 | 405 | 503);
        // A group's preferred version need not have all its kinds.
        let versions = self.client.list_api_groups().await?.groups.into_iter().flat_map(|group| group.versions);
        for version in versions.map(|version| version.group_version).chain(["v1".to_owned()]) {
            tolerate(self.discovery.refresh(&version).await, is_closed)?;
            for kind in self.discovery.all_remembered(&version) {
                let objects = Api::<DynamicObject>::all_with(self.client.clone(), &kind.resource);
                let listed =
                    tolerate(objects.list_metadata(&ListParams::default().labels(MANAGED_LABEL)).await, is_closed)?;
                for object in listed.into_iter().flatten().map(|object| object.metadata) {
                    if owner.claim(&object) == Claim::Mine {
                        let (group, kind) = (kind.resource.group.clone(), kind.resource.kind.clone());
                        inventory.objects.insert(ObjectId {
                            group,
                            kind,
                            namespace: object.namespace,
                            name: object.name.unwrap_or_default(),
                        });
                    }
                }
            }
        }
        inventory.bindings.extend(self.bindings_of(&owner.name).await?);
        Ok(())
    }
}

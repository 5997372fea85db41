//! The Delivery controller: it decides when one that was deleted from outside may go. The Application controller
//! does all else with them.

use std::sync::Arc;

use atoll_api::{Application, Delivery};
use kube::{Api, ResourceExt};

use crate::{
    controller::{self, Outcome},
    hub::Hub,
};

/// While its Application exists, a deleted Delivery stays and is used as before. It is the only record of which clusters
/// need a removal, and the deletion of a namespace may reach it before it reaches the Application.
pub(crate) async fn reconcile(hub: Arc<Hub>, delivery: Arc<Delivery>) -> Outcome {
    if delivery.metadata.deletion_timestamp.is_none() || !controller::has_finalizer(&*delivery) {
        return Ok(None);
    }
    let applications = Api::<Application>::namespaced(hub.client.clone(), &delivery.namespace().unwrap_or_default());
    if controller::is_being_uninstalled::<Delivery>(&hub).await?
        || controller::is_being_uninstalled::<Application>(&hub).await?
        || applications.get_metadata_opt(&delivery.spec.application).await?.is_none()
    {
        controller::remove_finalizer(&hub, &hub.deliveries, &delivery).await?;
        return Ok(None);
    }
    // Its definition can be deleted later without any change to it.
    Ok(Some(std::time::Duration::from_secs(30)))
}

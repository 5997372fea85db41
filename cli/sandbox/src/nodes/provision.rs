//! What a cloud would provide: volumes for claims, and addresses for load balancers.

use std::sync::Arc;

use atoll_service::tolerate;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Service};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    core::Status,
    runtime::controller::Action,
};
use serde_json::json;

use super::{address, create};

const DRIVER: &str = "simulated.sandbox.atoll.dev";

/// Makes a volume of whichever class is asked for. The controller manager then binds the two.
pub(super) async fn claim(client: Client, claim: Arc<PersistentVolumeClaim>) -> kube::Result<Action> {
    let spec = claim.spec.clone().unwrap_or_default();
    if spec.volume_name.is_none() && claim.metadata.deletion_timestamp.is_none() {
        let name = format!("pvc-{}", claim.uid().unwrap_or_default());
        let volume = json!({
            "metadata": {"name": name},
            "spec": {
                "capacity": spec.resources.and_then(|resources| resources.requests),
                "accessModes": spec.access_modes,
                "volumeMode": spec.volume_mode,
                "storageClassName": spec.storage_class_name,
                "claimRef": claim.object_ref(&()),
                "csi": {"driver": DRIVER, "volumeHandle": name},
            },
        });
        create::<PersistentVolume>(&client, volume).await?;
    }
    Ok(Action::await_change())
}

pub(super) async fn volume(client: Client, volume: Arc<PersistentVolume>) -> kube::Result<Action> {
    let simulated = volume.spec.as_ref().and_then(|spec| spec.csi.as_ref()).is_some_and(|csi| csi.driver == DRIVER);
    if simulated && volume.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Released")) {
        let deleted = Api::<PersistentVolume>::all(client).delete(&volume.name_any(), &DeleteParams::default()).await;
        tolerate(deleted, Status::is_not_found)?;
    }
    Ok(Action::await_change())
}

pub(super) async fn load_balancer(client: Client, service: Arc<Service>) -> kube::Result<Action> {
    let wanted = service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"));
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    if wanted && ingress.is_none_or(Vec::is_empty) {
        // 198.18.0.0/15 is set aside for tests.
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": address("198.18", service.metadata.uid.as_deref())}]}}});
        let services = Api::<Service>::namespaced(client, &service.namespace().unwrap_or_default());
        tolerate(
            services.patch_status(&service.name_any(), &PatchParams::default(), &Patch::Merge(status)).await,
            Status::is_not_found,
        )?;
    }
    Ok(Action::await_change())
}

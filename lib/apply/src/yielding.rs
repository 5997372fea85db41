//! Leaving to others the fields that are theirs: those that the owner ignores, and an autoscaler's replicas.

use atoll_service::tolerate;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
    core::Status,
};
use serde_json::{Value, json};

use crate::{
    Applier,
    apply::{Refusal, Request},
    fields,
    owner::KEEPER,
};

pub(crate) const REPLICAS: &str = "/spec/replicas";

impl Request<'_> {
    /// Whether what is sent can depend on the live object.
    pub(crate) fn may_yield(&self) -> bool {
        self.kind.scalable || self.conduct.ignored(self.id).next().is_some()
    }
}

impl Applier {
    /// What to send, given the object as it is now.
    pub(crate) async fn body(&self, request: &Request<'_>, live: Option<&DynamicObject>) -> Result<Value, Refusal> {
        let Request { owner, id, manifest, uid, conduct, .. } = request;
        let mut body = manifest.body(id, Some(owner), *uid).map_err(Refusal::Malformed)?;
        let Some(live) = live.filter(|_| request.may_yield()) else { return Ok(body) };
        let object = json!(live);
        let owned = |is_own: bool| -> Vec<_> {
            let entries = live.managed_fields().iter().filter(|entry| entry.manager.as_deref() != Some(KEEPER));
            let entries = entries.filter(|entry| (entry.manager.as_ref() == Some(&owner.manager)) == is_own);
            entries.flat_map(|entry| fields::owned(entry, &object)).collect()
        };
        let (own, theirs) = (owned(true), owned(false));
        for ignored in conduct.ignored(id) {
            if request.was_applied && object.pointer(ignored).is_none() {
                fields::remove(&mut body, ignored);
            }
            for field in own.iter().chain(&theirs) {
                // A part of an atomic list is owned with all of it.
                let part = if fields::is_within(ignored, field) { ignored } else { field };
                let value = object
                    .pointer(part)
                    .filter(|value| fields::is_within(part, ignored) && body.pointer(part) != Some(value));
                let Some(value) = value else { continue };
                // Letting go of what only the owner has would delete it.
                if own.contains(field) || body.pointer(part).is_some() {
                    fields::set(&mut body, part, value.clone());
                }
                // Left out, their next change of it is no news.
                if part == field && theirs.contains(field) {
                    fields::remove(&mut body, part);
                }
            }
        }
        // An autoscaler stands aside at zero, so going to zero and back is for the manifest to say.
        let running = object.pointer(REPLICAS).filter(|replicas| **replicas != 0);
        if let Some(running) = running
            .filter(|running| body.pointer(REPLICAS).is_none_or(|declared| declared != 0 && declared != *running))
            && request.kind.scalable
            && self.is_autoscaled(request).await?
            && let Some(spec) = body["spec"].as_object_mut()
        {
            // Until the autoscaler has set the count, letting go of it would reset it to one.
            match theirs.iter().any(|field| field == REPLICAS) {
                true => spec.remove("replicas"),
                false => spec.insert("replicas".to_owned(), running.clone()),
            };
        }
        Ok(body)
    }

    pub(crate) async fn is_autoscaled(&self, Request { id, .. }: &Request<'_>) -> kube::Result<bool> {
        let Some(namespace) = &id.namespace else { return Ok(false) };
        let listed = Api::<HorizontalPodAutoscaler>::namespaced(self.client.clone(), namespace)
            .list(&ListParams::default())
            .await;
        let autoscalers = tolerate(listed, Status::is_not_found)?.into_iter().flatten();
        Ok(autoscalers
            .map(|autoscaler| json!(autoscaler.spec)["scaleTargetRef"].clone())
            .any(|target| target["kind"] == id.kind && target["name"] == id.name))
    }
}

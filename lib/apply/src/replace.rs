//! Changes that an object cannot take in place.
//!
//! The server says which those are: it refuses the manifest as an edit, and finds nothing wrong with it as a new object.
//! So a manifest that is merely invalid never costs the object that is there.

use atoll_service::{clip, tolerate};
use kube::{ResourceExt, api::DynamicObject, core::Status};
use serde_json::{Value, json};

use crate::{
    Applier,
    apply::{Refusal, Request},
    discovery::Verb,
    manifest::{PRUNE_ANNOTATION, REPLACE_ANNOTATION},
    owner::Claim,
};

/// What the server says to a manifest as a new object.
#[derive(PartialEq, Eq)]
pub(crate) enum AsNew {
    Refused,
    /// It is valid, and an object has its name.
    Taken,
    /// It is valid, and no object has its name.
    Free,
}

impl Applier {
    /// Fails where the server gives no verdict, as when it is busy or a webhook is down.
    pub(crate) async fn try_as_new(&self, request: &Request<'_>) -> kube::Result<AsNew> {
        let Request { owner, kind, id, manifest, .. } = request;
        let rehearsal = manifest
            .body(id, Some(owner), None)
            .ok()
            .and_then(|body| kind.request(owner, id, Verb::Rehearse(body)).ok());
        let Some(rehearsal) = rehearsal else { return Ok(AsNew::Refused) };
        match self.client.request::<Value>(rehearsal).await {
            Ok(_) => Ok(AsNew::Free),
            // The name is the last thing that the server checks.
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(AsNew::Taken),
            Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => Ok(AsNew::Refused),
            Err(error) => Err(error),
        }
    }

    /// Deletes the object if its manifest allows that, for a later apply to make anew. Either way, it says what stands.
    pub(crate) async fn replace(&self, request: &Request<'_>, refusal: &Status) -> kube::Result<Refusal> {
        let Request { owner, kind, id, may_replace, .. } = request;
        let stuck = |remedy: &str| Ok(Refusal::Immutable(format!("{}. {remedy}", fields(refusal))));
        if let Some(remedy) = self.bar(request) {
            return stuck(&remedy);
        }
        let live: DynamicObject = kind.get(&self.client, owner, id).await?;
        if owner.claim(&live.metadata) != Claim::Mine {
            return stuck("It is not this application's to replace; delete it there");
        }
        if live.metadata.deletion_timestamp.is_none() {
            if !may_replace {
                return stuck("It was made from this very manifest, so something on the cluster changes it");
            }
            let propagation = match (id.group.as_str(), id.kind.as_str()) {
                // Its pods and their claims pass to the new one.
                ("apps", "StatefulSet") => "Orphan",
                // Two runs must not overlap.
                ("batch", "Job") => "Foreground",
                _ => "Background",
            };
            let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": live.uid()}});
            let deleting = self.client.request::<Value>(kind.request(owner, id, Verb::Delete(options))?);
            tolerate(self.write("replace", deleting).await, Status::is_not_found)?;
            tracing::info!(owner = owner.name, object = %id, "deleted, to be made anew: {}", fields(refusal));
        }
        Ok(Refusal::BeingReplaced)
    }

    /// What to do about an object that may not be replaced.
    pub(crate) fn bar(&self, Request { owner, id, manifest, .. }: &Request<'_>) -> Option<String> {
        if id.is_precious() && !(manifest.replace && manifest.prune) {
            return Some(format!(
                "Replacing it would destroy what it holds; for that, set both {REPLACE_ANNOTATION} and {PRUNE_ANNOTATION} to \"true\""
            ));
        } else if id.is_precious() && self.watches.shelters_others(id, &owner.name) {
            return Some("Replacing it would destroy another application's objects; remove those first".to_owned());
        }
        (!manifest.replace)
            .then(|| format!("To have it deleted and made anew, annotate it {REPLACE_ANNOTATION}: \"true\""))
    }
}

/// The fields at fault, without the values that the server quotes: a whole pod template can be one.
pub(crate) fn fields(refusal: &Status) -> String {
    let causes = refusal.details.iter().flat_map(|details| &details.causes).take(2).map(|cause| {
        let why = cause.message.lines().next().unwrap_or_default();
        format!("{}: {}", cause.field, clip(why.rsplit(": ").next().unwrap_or(why), 100))
    });
    causes.collect::<Vec<_>>().join(", ")
}

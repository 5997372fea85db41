//! One server-side apply, and what its refusal means.

use atoll_service::{describe, tolerate};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api,
    api::{DynamicObject, ObjectMeta, PostParams},
    core::Status,
};

use crate::{
    Applier, Health, Manifest, ObjectId,
    discovery::{Kind, Verb, is_unserved},
    owner::{Claim, MANAGER_PREFIX, Owner},
};

pub(crate) struct Request<'a> {
    pub(crate) owner: &'a Owner,
    pub(crate) kind: &'a Kind,
    pub(crate) id: &'a ObjectId,
    pub(crate) manifest: &'a Manifest,
    /// The owner has applied this object before, so a stranger in its place is drift.
    pub(crate) confirmed: bool,
    /// The one object that may be written, where there must be no new one.
    pub(crate) uid: Option<&'a str>,
    pub(crate) may_replace: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Malformed(String),
    #[error("it belongs to the application {0}; remove it from one of the two")]
    Owned(String),
    #[error("it exists already, and differs: {0}. Make the two agree, or delete it there")]
    Differs(String),
    #[error("it cannot take this change in place: {0}")]
    Immutable(String),
    #[error("it is being replaced")]
    BeingReplaced,
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Take the object if nobody else has set any of its fields otherwise.
    Claim,
    /// It is ours: take back whatever others have changed.
    Force,
    /// Add to it without claiming it.
    Share,
}

impl Applier {
    /// `known_mine` saves the attempt that would find that out.
    pub(crate) async fn apply(&self, request: &Request<'_>, known_mine: bool) -> Result<DynamicObject, Refusal> {
        match self.apply_in_place(request, known_mine).await {
            Err(Refusal::Api(kube::Error::Api(status)))
                if status.is_invalid() && self.is_valid_as_new(request).await =>
            {
                Err(self.replace(request, &status).await?)
            }
            answer => answer,
        }
    }

    async fn apply_in_place(&self, request: &Request<'_>, known_mine: bool) -> Result<DynamicObject, Refusal> {
        let conflict = match self.send(request, if known_mine { Mode::Force } else { Mode::Claim }).await {
            Err(Refusal::Api(kube::Error::Api(status))) if status.is_conflict() && !known_mine => status,
            answer => return answer,
        };
        match request.owner.claim(&request.kind.get(&self.client, request.id).await?.metadata) {
            Claim::Mine => self.send(request, Mode::Force).await,
            // Many applications declare the namespace that they share.
            Claim::Other(_) if request.id.is("", "Namespace") => self.send(request, Mode::Share).await,
            Claim::Other(owner) => Err(Refusal::Owned(owner)),
            Claim::Nobody if request.confirmed || is_only_with_atoll(&conflict) => {
                self.send(request, Mode::Force).await
            }
            Claim::Nobody => Err(Refusal::Differs(conflict.message.replace('\n', " "))),
        }
    }

    /// Makes a namespace that nobody declared. It gets no owner, so nothing ever prunes it.
    pub(crate) async fn ensure_namespace(&self, name: &str) -> kube::Result<()> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        if namespaces.get_metadata_opt(name).await?.is_none() {
            let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
            let namespace = Namespace { metadata, ..Namespace::default() };
            let created = self.write("create", namespaces.create(&PostParams::default(), &namespace)).await;
            tolerate(created, Status::is_already_exists)?;
        }
        Ok(())
    }

    async fn send(&self, request: &Request<'_>, mode: Mode) -> Result<DynamicObject, Refusal> {
        let Request { owner, kind, id, manifest, uid, .. } = request;
        let body = manifest.body(id, (mode != Mode::Share).then_some(owner), *uid).map_err(Refusal::Malformed)?;
        let patch = kind.request(id, Verb::Apply { manager: &owner.manager, force: mode == Mode::Force, body })?;
        Ok(self.write("apply", self.client.request(patch)).await?)
    }
}

/// Whether all the fields in dispute were set by an application that has since let go of the object.
fn is_only_with_atoll(conflict: &Status) -> bool {
    let causes = conflict.details.as_ref().map_or(&[][..], |details| &details.causes);
    !causes.is_empty()
        && causes.iter().all(|cause| cause.message.starts_with(&format!("conflict with \"{MANAGER_PREFIX}")))
}

impl Refusal {
    pub(crate) fn is_unserved(&self) -> bool {
        matches!(self, Self::Api(kube::Error::Api(status)) if is_unserved(status))
    }

    /// Whether the write is known not to have landed.
    pub(crate) fn is_certain(&self) -> bool {
        match self {
            Self::Api(kube::Error::Api(status)) => status.code != 504 && !status.message.contains("etcdserver"),
            Self::Api(_) => false,
            _ => true,
        }
    }

    /// Failed where the manifest has to change; progressing where the cluster may yet come round, as when a webhook,
    /// a namespace or a service account is not there yet.
    pub(crate) fn health(&self, id: &ObjectId) -> Health {
        let error = match self {
            Self::Api(error) => error,
            Self::BeingReplaced => return Health::Progressing(self.to_string()),
            _ => return Health::Failed(self.to_string()),
        };
        let kube::Error::Api(status) = error else { return Health::Progressing(self.to_string()) };
        // The server answers 500 to a field that its schema lacks, or that has the wrong type.
        let misfit = ["failed to create typed patch object", "failed to convert new object"]
            .iter()
            .any(|words| status.message.contains(words));
        if misfit && id.is("", "Secret") {
            // That message quotes the value.
            return Health::Failed(
                "a field is unknown or has the wrong type; the values of `data` must be base64 text".to_owned(),
            );
        }
        match status.message.split_once("): ").filter(|_| misfit) {
            Some((_, field)) => Health::Failed(field.to_owned()),
            None if misfit || matches!(status.code, 400 | 409 | 413 | 422) => Health::Failed(self.to_string()),
            None => Health::Progressing(self.to_string()),
        }
    }
}

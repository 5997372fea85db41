//! One server-side apply, and what its refusal means.

use atoll_service::describe;
use kube::{api::DynamicObject, core::Status};
use serde_json::Value;

use crate::{
    Applier, Conduct, Health, Manifest, ObjectId,
    discovery::{Kind, Verb, is_unserved},
    hold,
    owner::{KEEPER, MANAGER_PREFIX, Owner},
    replace::AsNew,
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
    /// This very manifest has been applied before.
    pub(crate) was_applied: bool,
    pub(crate) conduct: &'a Conduct,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Malformed(String),
    #[error("it belongs to the application {0}; it comes here once that one drops it")]
    Owned(String),
    #[error("it exists already, and differs: {0}. Make the two agree, or set spec.adopt to Always")]
    Differs(String),
    #[error("it exists already, and spec.adopt is Never")]
    Exists,
    #[error("something else wrote it at the same moment")]
    Raced,
    /// The one refusal after which the write may have landed all the same.
    #[error("{}", describe(.0))]
    Unanswered(kube::Error),
    #[error("it cannot take this change in place: {0}")]
    Immutable(String),
    #[error("it is being replaced")]
    BeingReplaced,
    #[error("it is left as it is: {}", hold::WORDS)]
    Held,
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// There is no such object.
    Create,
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
            Err(Refusal::Api(kube::Error::Api(status))) if status.is_invalid() => {
                match self.try_as_new(request).await? {
                    AsNew::Refused => Err(kube::Error::Api(status).into()),
                    AsNew::Taken => Err(self.replace(request, &status).await?),
                    // What could not take the change has gone since, as one that is being replaced does.
                    AsNew::Free => self.apply_in_place(request, known_mine).await,
                }
            }
            answer => answer,
        }
    }

    async fn apply_in_place(&self, request: &Request<'_>, known_mine: bool) -> Result<DynamicObject, Refusal> {
        let mut live = if known_mine && !request.may_yield() { None } else { self.live(request).await? };
        let raced = |refusal| match refusal {
            Refusal::Api(kube::Error::Api(status)) if status.is_conflict() => Refusal::Raced,
            other => other,
        };
        let mode = match &mut live {
            // No watch tells of one that lacks the label.
            Some(live) if hold::is_on(&live.metadata) => return Err(Refusal::Held),
            Some(live) => self.gain(request, live).await.map_err(raced)?,
            None if known_mine => Mode::Force,
            None => Mode::Create,
        };
        let body = match mode {
            Mode::Share => request.manifest.body(request.id, None, None).map_err(Refusal::Malformed)?,
            _ => self.body(request, live.as_ref()).await?,
        };
        match self.send(request, &body, mode).await {
            Err(kube::Error::Api(conflict)) if conflict.is_conflict() && mode == Mode::Claim => {
                match is_only_with_atoll(&conflict) {
                    true => Ok(self.send(request, &body, Mode::Force).await?),
                    false => Err(Refusal::Differs(conflict.message.replace('\n', " "))),
                }
            }
            Err(error) if may_have_landed(&error) => Err(Refusal::Unanswered(error)),
            Err(error) if mode != Mode::Share => Err(raced(error.into())),
            answer => Ok(self.forget_creator(request, answer?).await),
        }
    }

    async fn send(&self, request: &Request<'_>, body: &Value, mode: Mode) -> kube::Result<DynamicObject> {
        let Request { owner, kind, id, .. } = request;
        let verb = Verb::Apply { manager: &owner.manager, force: mode == Mode::Force, dry_run: false, body };
        self.write("apply", self.client.request(kind.request(owner, id, verb)?)).await
    }
}

fn may_have_landed(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return true };
    matches!(status.code, 502..=504) || status.message.starts_with("etcdserver: request timed out")
}

/// Whether all the fields in dispute were set by an application that has since let go of the object.
fn is_only_with_atoll(conflict: &Status) -> bool {
    let causes = conflict.details.as_ref().map_or(&[][..], |details| &details.causes);
    !causes.is_empty()
        && causes.iter().all(|cause| {
            [MANAGER_PREFIX, KEEPER].iter().any(|name| cause.message.starts_with(&format!("conflict with \"{name}")))
        })
}

impl Refusal {
    pub(crate) fn is_unserved(&self) -> bool {
        matches!(self, Self::Api(kube::Error::Api(status)) if is_unserved(status))
    }

    /// Failed where the manifest has to change; progressing where the cluster may yet come round, as when a webhook,
    /// a namespace or a service account is not there yet.
    pub(crate) fn health(&self, id: &ObjectId) -> Health {
        let error = match self {
            Self::Api(error) => error,
            Self::BeingReplaced | Self::Held | Self::Raced | Self::Unanswered(_) => {
                return Health::Progressing(self.to_string());
            }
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
        if crate::tenancy::is_refusal(status) {
            return Health::Failed(format!(
                "{self}; an admin can widen the Tenant, or its clusterRole on this cluster"
            ));
        }
        if status.is_not_found() && status.details.as_ref().is_some_and(|missing| missing.kind == "namespaces") {
            return Health::Progressing(format!(
                "{self}; add the Namespace to the sources, or make it spec.targetNamespace"
            ));
        }
        match status.message.split_once("): ").filter(|_| misfit) {
            Some((_, field)) => Health::Failed(field.to_owned()),
            None if misfit || matches!(status.code, 400 | 409 | 413 | 422) => Health::Failed(self.to_string()),
            None => Health::Progressing(self.to_string()),
        }
    }
}

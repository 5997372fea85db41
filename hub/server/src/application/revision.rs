//! Keeping a Revision for what the Application now asks for, and a short history behind it.

use std::sync::Arc;

use atoll_api::{Application, Conditions, Content, Revision, RevisionSpec, Standing};
use atoll_proto::{Bundle, Digest};
use atoll_service::tolerate;
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
    core::Status,
};

use super::{
    Setback,
    ledger::Ledger,
    polling,
    sources::{Built, Found},
};
use crate::{cache::Key, content, hub::Hub};

/// How many are kept, besides those that a cluster has or is to get, that a Hold pins, or that a rollback would go to.
const HISTORY: usize = 10;

/// A larger bundle takes longer to store than a Delivery.
const SMALL_BYTES: usize = 64 << 10;

/// A revision that has yet to be stored.
pub(super) struct Unwritten {
    pub(super) revision: Arc<Revision>,
    bundle: Bundle,
}

impl Unwritten {
    /// Both at once, since no cluster is sent it until both have landed, and a later pass stores whichever is missing.
    pub(super) async fn write(&self, hub: &Hub) -> kube::Result<()> {
        let (key, spec) = (Key::of(&self.revision.metadata), &self.revision.spec);
        let _not_collected = hub.contents.in_use.read().await;
        let recording = async {
            let revisions = Api::namespaced(hub.client.clone(), &key.namespace);
            revisions.create(&PostParams::default(), &*self.revision).await.map(|made| hub.revisions.note(made))
        };
        let (stored, recorded) = tokio::join!(content::store(hub, &self.bundle), recording);
        stored.and(recorded)?;
        let app = key.sibling(&spec.application);
        tracing::info!(%app, revision = spec.content.number, objects = spec.objects, "made a revision");
        Ok(())
    }
}

/// On success, the ledger's newest revision is what the sources give. It is stored, or will be with the ledger.
pub(super) async fn ensure(hub: &Arc<Hub>, app: &Arc<Application>, ledger: &mut Ledger) -> Result<(), Setback> {
    let recorded = ledger.newest_revision(hub);
    let is_of = |content: &Content, digest: Digest| {
        content.digest == digest.to_string() && content.target_namespace == app.target_namespace()
    };
    let is_intact = |content: &Content| {
        content.digest.parse().is_ok_and(|digest| is_of(content, digest) && content::is_stored(hub, digest))
    };
    // One whose write was never answered may have landed under a number that a Delivery has since given to other content.
    let agreed = recorded.as_deref().filter(|recorded| ledger.newest() == Some(&recorded.spec.content));
    let intact = agreed.filter(|agreed| is_intact(&agreed.spec.content));
    let Some(Found { inputs, provenance, built: Some(built), .. }) = polling::latest(hub, app, intact).await? else {
        return Ok(());
    };
    let Built { bundle, varies, objects, outline, warnings, releases } = &*built;
    let number = match ledger.newest().filter(|newest| is_of(newest, bundle.digest())) {
        Some(_) if agreed.is_some() => {
            let _not_collected = hub.contents.in_use.read().await;
            return Ok(content::store(hub, bundle).await?);
        }
        // Its Revision is missing, and the clusters need not notice.
        Some(newest) if recorded.is_none() => newest.number,
        _ => ledger.next_number(hub.memos.with(&ledger.key, |memo| memo.highest_held)),
    };
    let content = Content {
        number,
        digest: bundle.digest().to_string(),
        target_namespace: app.target_namespace().to_owned(),
        varies: *varies,
    };
    let spec = RevisionSpec {
        application: app.name_any(),
        content: content.clone(),
        sources: provenance,
        warnings: warnings.clone(),
        releases: releases.clone(),
        objects: (*objects).try_into()?,
        outline: outline.clone(),
        inputs: inputs.to_string(),
    };
    let mut conditions = Conditions::default();
    conditions.judge(Some(1), &Standing::Ready.because("Stored", "it cannot be changed"), Timestamp::now());
    let revision = Revision { metadata: ledger.child_metadata(number), spec, status: Some(conditions) };
    let unwritten = Unwritten { revision: revision.into(), bundle: bundle.clone() };
    // That saves a small edit one of its four writes in a row. A rendering would look for the content at once.
    if intact.is_some() && !varies && bundle.packed().len() <= SMALL_BYTES && ledger.is_one_step() {
        ledger.unwritten = Some(unwritten);
    } else {
        unwritten.write(hub).await?;
    }
    ledger.add(content);
    Ok(())
}

pub(super) async fn collect(hub: &Hub, ledger: &Ledger) -> kube::Result<()> {
    let numbers = hub.revisions.numbered::<i64>(&ledger.key).into_keys();
    let is_pinned = |number: i64| {
        let mut holds = hub.holds.starting_with(&ledger.key.sibling("")).into_iter().filter_map(|(_, hold)| hold.ok());
        holds.any(|hold| hold.spec.application == ledger.key.name && hold.spec.revision == Some(number))
    };
    for number in numbers.rev().skip(HISTORY).filter(|number| !ledger.uses(*number) && !is_pinned(*number)) {
        let deleted = revisions(hub, ledger).delete(&ledger.numbered(number).name, &DeleteParams::default()).await;
        tolerate(deleted, Status::is_not_found)?;
        hub.revisions.note_deleted(&ledger.numbered(number));
    }
    Ok(())
}

pub(super) fn revisions(hub: &Hub, ledger: &Ledger) -> Api<Revision> {
    Api::namespaced(hub.client.clone(), &ledger.key.namespace)
}

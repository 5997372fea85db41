//! Keeping a Revision for what the Application now asks for, and a short history behind it.

use atoll_api::{Application, Conditions, Content, Revision, RevisionSpec, Standing};
use atoll_proto::Digest;
use atoll_service::tolerate;
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
    core::Status,
};

use super::{Setback, ledger::Ledger, sources};
use crate::{content, hub::Hub};

/// How many are kept, besides those that a cluster has or is to get.
const HISTORY: usize = 10;

/// On success, the ledger's newest revision is what the sources give, and its content is stored.
pub(super) async fn ensure(hub: &Hub, app: &Application, ledger: &mut Ledger) -> Result<(), Setback> {
    let generation = (app.uid(), app.metadata.generation);
    let recorded = ledger.newest_revision(hub);
    let remembered = hub.memos.with(&ledger.key, |memo| memo.built.clone()).filter(|(built, _)| *built == generation);
    let digest: Option<Digest> = match remembered {
        Some((_, built)) => Some(built.map_err(Setback::Verdict)?),
        None => recorded
            .as_ref()
            .filter(|recorded| recorded.spec.inputs == sources::inputs(app).to_string())
            .and_then(|recorded| recorded.spec.content.digest.parse().ok()),
    };
    let is_of = |content: &Content, digest: Digest| {
        content.digest == digest.to_string() && content.target_namespace == app.target_namespace()
    };
    let remember = |built| hub.memos.with(&ledger.key, |memo| memo.built = Some((generation.clone(), built)));
    if let Some((recorded, digest)) = recorded.as_ref().zip(digest)
        && is_of(&recorded.spec.content, digest)
        && content::is_stored(hub, digest)
    {
        remember(Ok(digest));
        return Ok(());
    }

    let sources::Built { bundle, objects, outline } =
        sources::build(hub, app).await.inspect_err(|setback| match setback {
            Setback::Verdict(verdict) if [sources::INVALID, sources::EMPTY].contains(&verdict.reason) => {
                remember(Err(verdict.clone()))
            }
            _ => {}
        })?;
    remember(Ok(bundle.digest()));
    let _not_collected = hub.contents.in_use.read().await;
    let storing = content::store(hub, &bundle);
    let number = match ledger.newest().filter(|newest| is_of(newest, bundle.digest())) {
        Some(_) if recorded.is_some() => return Ok(storing.await?),
        // Its Revision was deleted, and the clusters need not notice.
        Some(newest) => newest.number,
        None => ledger.next_number(hub.memos.with(&ledger.key, |memo| memo.highest_held)),
    };
    let content =
        Content { number, digest: bundle.digest().to_string(), target_namespace: app.target_namespace().to_owned() };
    let spec = RevisionSpec {
        application: app.name_any(),
        content: content.clone(),
        objects: objects.try_into()?,
        outline,
        inputs: sources::inputs(app).to_string(),
    };
    let mut conditions = Conditions::default();
    conditions.judge(Some(1), &Standing::Ready.because("Stored", "it cannot be changed"), Timestamp::now());
    let revision = Revision { metadata: ledger.child_metadata(number), spec, status: Some(conditions) };
    // Together, since no Delivery names it until both have landed, and a later pass stores content that is missing.
    let recording = async {
        Ok::<_, kube::Error>(
            hub.revisions.note(revisions(hub, ledger).create(&PostParams::default(), &revision).await?),
        )
    };
    let (stored, recorded) = tokio::join!(storing, recording);
    stored.and(recorded)?;
    ledger.add(content);
    tracing::info!(app = %ledger.key, revision = number, objects, "made a revision");
    Ok(())
}

pub(super) async fn collect(hub: &Hub, ledger: &Ledger) -> kube::Result<()> {
    let numbers = hub.revisions.numbered::<i64>(&ledger.key).into_keys();
    for number in numbers.rev().skip(HISTORY).filter(|number| !ledger.uses(*number)) {
        let deleted = revisions(hub, ledger).delete(&ledger.numbered(number).name, &DeleteParams::default()).await;
        tolerate(deleted, Status::is_not_found)?;
        hub.revisions.note_deleted(&ledger.numbered(number));
    }
    Ok(())
}

pub(super) fn revisions(hub: &Hub, ledger: &Ledger) -> Api<Revision> {
    Api::namespaced(hub.client.clone(), &ledger.key.namespace)
}

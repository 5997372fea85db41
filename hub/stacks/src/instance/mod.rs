//! The instance controller.

mod asking;
mod pass;
mod removal;
mod report;
pub(crate) mod stamp;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use asking::observe;
use atoll_api::{Approval, InstanceStatus, ResourceState, ResourceStatus, Standing, Verdict, Waiting, mark};
use atoll_render::{
    function::Remark,
    stack::{Blueprint, Evaluation, crossplane::COMPOSITE_ID},
};
use atoll_service::{Backoff, Key, Lane, Outcome};
use kube::{ResourceExt, runtime::events::EventType};
use parking_lot::Mutex;
pub(crate) use pass::Pass;
pub(crate) use removal::is_protected;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use self::removal::{Removal, Remover};
use crate::{
    Host, Stacks,
    live::Live,
    versions::Api,
    view::{Mode, View},
    views::Blindness,
};

/// An annotation: the version of its Stack that an instance has.
pub(crate) const VERSION: &str = "atoll.dev/stack-version";
/// An annotation on one that was ready when it was given that version, until it is again.
pub(crate) const TRIAL: &str = "atoll.dev/updating";

/// An annotation: the kinds that Functions have made for it, beyond those that its versions are known to make.
const KINDS: &str = "atoll.dev/kinds";

/// So that neither another controller which wants a field otherwise, nor a Function that never answers the same twice,
/// keeps anybody busy.
const BETWEEN_REPAIRS: Duration = Duration::from_millis(500);
const SHORTEST_TTL: Duration = Duration::from_secs(1);
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(30));

/// By identity. Losing it costs only time.
#[derive(Default)]
pub(crate) struct Memories(Mutex<HashMap<String, Memory>>);

struct Memory {
    /// They are watched for as long as they are here.
    _views: Vec<Arc<View>>,
    repaired_at: Option<Instant>,
    retry: Backoff,
    /// Those that have become Events.
    remarks: Vec<Remark>,
}

/// Whether an Approval's subject is of a Stack's kind. The group may be left out, unless that would make it Atoll's own.
pub(crate) fn is_kind(blueprint: &Blueprint, named: &str) -> bool {
    named == blueprint.kind() || (named == blueprint.names.kind && named != "Application")
}

/// The version that an instance has; or the newest, if that one is gone or does not know all that the instance now says.
pub(crate) fn blueprint_of<'a>(api: &'a Api, instance: &Live) -> &'a Arc<Blueprint> {
    let newest = &api.newest().blueprint;
    let pinned = instance.annotation(VERSION).and_then(|digest| api.version(digest)).map(|version| &version.blueprint);
    let still_applies = |pinned: &&Arc<Blueprint>| {
        // One that has turned to another Composition gets that as it is now.
        let is_its = |name: &str| name == instance.annotation(mark::COMPOSITION).unwrap_or(name);
        // Its author can write the annotations, and not the status.
        let is_allowed = |name: &str| {
            newest.enforced().is_none_or(|enforced| enforced == name)
                || instance.json["status"]["stack"]["variant"] == name
        };
        pinned
            .line(&instance.json)
            .is_some_and(|line| line.name.is_empty() || (is_its(&line.name) && is_allowed(&line.name)))
            && pinned.admit(&instance.json["spec"], Some(newest)).is_ok()
    };
    pinned.filter(|pinned| pinned.version == newest.version || still_applies(pinned)).unwrap_or(newest)
}

/// The claim that a composite is for.
fn claim_of(stacks: &Stacks, composite: &Live) -> Option<(Arc<Api>, Arc<Live>)> {
    let (api, claim) = stacks.registry.find(stamp::owner(composite)?)?;
    api.newest().blueprint.is_claim().then_some((api, claim?))
}

/// Those that are open. A claim's count for its composite.
fn approvals(stacks: &Stacks, host: &dyn Host, blueprint: &Blueprint, instance: &Live) -> Vec<Arc<Approval>> {
    let mut all = host.approvals(instance.metadata.namespace.as_deref().unwrap_or(&stacks.home));
    all.retain(|approval| {
        let subject = &approval.spec.subject;
        approval.is_open() && subject.name == instance.name_any() && is_kind(blueprint, &subject.kind)
    });
    if let Some((api, claim)) = claim_of(stacks, instance) {
        all.extend(approvals(stacks, host, &api.newest().blueprint, &claim));
    }
    all
}

pub(crate) async fn reconcile(stacks: &Stacks, identity: &str) -> Outcome {
    stacks.versions.ready().await?;
    let Some((api, Some(mut instance))) = stacks.registry.find(identity) else {
        stacks.memories.0.lock().remove(identity);
        return Ok(None);
    };
    let since_repair = stacks.memories.0.lock().get(identity).and_then(|memory| Some(memory.repaired_at?.elapsed()));
    if let Some(rest) = since_repair.and_then(|since| BETWEEN_REPAIRS.checked_sub(since)) {
        return Ok(Some(rest));
    }
    api.instances.ready().await?;
    stacks.secrets.ready().await?;
    let Some((tenants, host)) = stacks.host.upgrade().and_then(|host| Some((host.tenants()?, host))) else {
        // Atoll's own kinds may have gone first, and must not keep this one from following.
        if instance.is_deleted() && stacks.is_being_uninstalled(&api.newest().blueprint.definition_name()).await? {
            return Ok(api.instances.release(&instance).await.map(|()| None)?);
        }
        return Ok(Some(Duration::from_secs(1)));
    };
    let blueprint = blueprint_of(&api, &instance);
    if instance.is_deleted() && !instance.is_held() {
        return Ok(None);
    } else if blueprint.is_paused(&instance.json) {
        return Ok(report::paused(&api.instances, instance).await.map(|()| None)?);
    } else if blueprint.has_pipeline() {
        stacks.functions.settle().await;
    }
    if !instance.is_deleted() {
        let uid = match instance.annotation(mark::UID) {
            Some(uid) => uid.to_owned(),
            // It may be made anew over what an earlier one left, as when its kind was deleted.
            None => {
                let earlier = Pass::open(stacks, &instance, blueprint, &api.newest().footprint, &tenants, Mode::Real)
                    .await
                    .held();
                let first = earlier.values().find_map(|(_, part)| part.annotation(stamp::FIRST_UID));
                first.map(str::to_owned).or(instance.uid()).unwrap_or_default()
            }
        };
        let chosen = blueprint.line(&instance.json).map(|line| (mark::COMPOSITION, &*line.name));
        let marks = [(mark::UID, &*uid), (VERSION, &blueprint.version)]
            .into_iter()
            .chain(chosen.filter(|(_, name)| !name.is_empty()));
        instance = api.instances.hold(instance, &Vec::from_iter(marks)).await?;
    }
    let mut remover =
        Remover { stacks, instance: &instance, approvals: approvals(stacks, &*host, blueprint, &instance) };
    let mut pass = Pass::open(stacks, &instance, blueprint, &api.newest().footprint, &tenants, Mode::Real).await;
    let composite = |pass: &Pass<'_>| {
        let held = blueprint.is_claim().then(|| pass.held()).into_iter().flatten();
        held.map(|(_, (_, part))| part).find(|part| part.annotation(stamp::RESOURCE) == Some(COMPOSITE_ID))
    };
    if let Some(composite) = composite(&pass).filter(|_| !std::mem::take(&mut remover.approvals).is_empty()) {
        stacks.instance_queue.post(Lane::Urgent, [Key::global(composite.reference().identity())]);
    }

    let (evaluation, waiting, verdict) = if instance.is_deleted() {
        let Some(standing) = delete(stacks, blueprint, &mut pass, &mut remover).await? else {
            remover.turn_down_the_rest().await?;
            api.instances.release(&instance).await?;
            return Ok(None);
        };
        standing
    } else {
        let Some(mut evaluation) = pass.converge().await else {
            // A kind is written down before anything of it is made, or that could not be found again.
            let kinds = pass.unrecorded.take();
            remember(stacks, identity, pass, None);
            let Some(kinds) = kinds else { return Ok(Some(BETWEEN_REPAIRS)) };
            api.instances.hold(instance.clone(), &[(KINDS, &kinds)]).await?;
            return Ok(Some(Duration::ZERO));
        };
        let Removal { leaving, kept, waiting } = prune(&pass, &evaluation, &mut remover).await?;
        pass.needs_retry |= leaving.iter().any(|part| part.state == ResourceState::Failed);
        evaluation.resources.extend(leaving.into_iter().chain(kept));
        let verdict = evaluation.verdict();
        (evaluation, waiting, verdict)
    };
    // Until then it is not known what would be deleted.
    if instance.is_deleted() || evaluation.is_settled() {
        remover.turn_down_the_rest().await?;
    }
    let waiting =
        waiting.or_else(|| InstanceStatus::deserialize(&composite(&pass)?.json["status"]).ok()?.approvals.pop());
    let again = remember(stacks, identity, pass, Some(&evaluation));

    let verdict = waiting.as_ref().map_or(verdict, |waiting| waiting.verdict(&instance.reference()));
    let instance = report::write(&api.instances, instance.clone(), blueprint, evaluation, waiting, &verdict).await?;
    let conditions = instance.conditions();
    if instance.annotation(TRIAL).is_some() && conditions.is(atoll_api::READY) {
        api.instances.patch_metadata(&instance, json!({"annotations": {TRIAL: null}})).await?;
    }
    Ok(again)
}

/// Announces the remarks that are new, and gives the time of the next try, if one is needed.
fn remember(stacks: &Stacks, identity: &str, pass: Pass<'_>, evaluation: Option<&Evaluation>) -> Option<Duration> {
    let before = stacks.memories.0.lock().remove(identity);
    let (mut retry, mut remarks) = before.map_or((RETRY, Vec::new()), |memory| (memory.retry, memory.remarks));
    if let Some(evaluation) = evaluation {
        report::announce(stacks, pass.instance, evaluation.remarks.iter().filter(|remark| !remarks.contains(remark)));
        remarks.clone_from(&evaluation.remarks);
        retry = if pass.needs_retry { retry } else { RETRY };
    }
    let again = evaluation.filter(|_| pass.needs_retry).map(|_| retry.next_delay());
    let repaired_at = (pass.has_repaired || (pass.has_called() && evaluation.is_some())).then(Instant::now);
    stacks.memories.0.lock().insert(identity.to_owned(), Memory { _views: pass.views, repaired_at, retry, remarks });
    again.into_iter().chain(evaluation.and_then(|evaluation| evaluation.ttl).map(|ttl| ttl.max(SHORTEST_TTL))).min()
}

/// Deletes the parts that an instance has no more use for, once that is certain and what replaces them is ready.
async fn prune(pass: &Pass<'_>, evaluation: &Evaluation, remover: &mut Remover<'_>) -> kube::Result<Removal> {
    if !evaluation.is_whole() {
        return Ok(Removal::default());
    }
    let wanted = evaluation.wanted();
    let surplus = pass.held().into_iter().filter(|(identity, _)| !wanted.contains(identity)).map(|(_, held)| held);
    if evaluation.is_settled() {
        return remover.remove(pass, surplus.collect()).await;
    }
    let stays =
        |(_, part): removal::Held| removal::leaving(&part, ResourceState::Leaving, "it stays until the rest is ready");
    Ok(Removal { leaving: surplus.map(stays).collect(), ..Removal::default() })
}

/// Takes a step in deleting an instance's parts. `None` once it may go itself. It needs neither a Tenant nor any expression.
async fn delete(
    stacks: &Stacks,
    blueprint: &Blueprint,
    pass: &mut Pass<'_>,
    remover: &mut Remover<'_>,
) -> kube::Result<Option<(Evaluation, Option<Waiting>, Verdict)>> {
    let instance = pass.instance;
    if stacks.is_being_uninstalled(&blueprint.definition_name()).await? {
        stacks.announce(instance, EventType::Warning, "Orphaned", "its kind is being deleted, so what it made stays");
        return Ok(None);
    }
    let failing = pass.blind_spots().find(|why| matches!(why, Blindness::Failing(_))).map(Blindness::to_string);
    let Removal { leaving, kept, waiting } = if failing.is_some() {
        Removal::default()
    } else {
        let is_hasty = blueprint.is_hasty(&instance.json);
        let awaited = pass.held().into_values().filter(|(_, part)| !(is_hasty && part.is_deleted()));
        remover.remove(pass, awaited.collect()).await?
    };
    let worst = leaving.iter().min_by_key(|part| part.state);
    pass.needs_retry = failing.is_some() || worst.is_some_and(|worst| worst.state == ResourceState::Failed);
    let verdict = match (failing, worst) {
        (Some(why), _) => Standing::Unknown.because("InputsUnreadable", format!("its deletion waits while {why}")),
        (None, Some(worst)) => {
            let standing = if worst.state == ResourceState::Failed { Standing::Stalled } else { Standing::Reconciling };
            standing.because(
                "Deleting",
                format!("{} ({}): {}", worst.id, worst.object.clone().unwrap_or_default(), worst.message),
            )
        }
        (None, None) => {
            for ResourceStatus { object, message, .. } in kept {
                stacks.announce(
                    instance,
                    EventType::Warning,
                    "Orphaned",
                    &format!("{}: {message}", object.unwrap_or_default()),
                );
            }
            pass.blind_spots().for_each(|why| {
                stacks.announce(
                    instance,
                    EventType::Warning,
                    "Unchecked",
                    &format!("something of it may be left: {why}"),
                )
            });
            return Ok(None);
        }
    };
    // Until it has gone, what reads its status finds that as it was.
    let status = InstanceStatus::outputs(&instance.json["status"]);
    let connection_secret = instance.json["status"]["stack"]["connectionSecret"].as_str().map(str::to_owned);
    Ok(Some((Evaluation { resources: leaving, status, connection_secret, ..Evaluation::default() }, waiting, verdict)))
}

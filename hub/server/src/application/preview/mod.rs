//! What some edits would change. The controller's own functions work it out, and nothing is written.

mod edits;
mod inquiry;

use std::{collections::BTreeMap, sync::Arc};

use atoll_api::{
    Application, ApplicationForecast, ClusterName, Content, Decision, Foreseen, Held, ObjectRef, Outline, Phase,
    Reshare, RolloutStatus, Tailoring, Unasked,
};
use atoll_proto::Bundle;
use atoll_scheduler::{Advance, Gate, Placement};
use atoll_stacks::{NeedChange, Unpacked};
pub(crate) use edits::Edits;
use futures::{StreamExt, TryStreamExt, stream};
pub(super) use inquiry::present_recipes;
use kube::ResourceExt;

use self::inquiry::Inquiry;
use super::{
    Setback,
    decision::{Question, refuse_stand_ins},
    dependencies,
    ledger::Ledger,
    placement::{Brief, Twist},
    settle, sources, stall,
};
use crate::{cache::Key, charts::ReadOnly, content, hub::Hub};

const CONCURRENT_APPLICATIONS: usize = 4;

/// One for each Package, application of the namespace, Stack and instance that the edits name or would change.
pub(crate) async fn foresee(hub: &Hub, edits: &Edits) -> anyhow::Result<Vec<Foreseen>> {
    let Unpacked { forecasts, objects } = hub.stacks.unpack(&edits.packages).await?;
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    objects
        .into_iter()
        .for_each(|object| by_namespace.entry(ObjectRef::of(&object).namespace).or_default().push(object));
    let packaged = by_namespace.into_iter().map(|(namespace, objects)| Edits::of(hub, &namespace, objects, true));
    let packaged = packaged.collect::<anyhow::Result<Vec<_>>>()?;
    let (mut all, mut needs) = (Vec::from_iter(forecasts.into_iter().map(Foreseen::Instance)), Vec::new());
    let (mut stacks, mut crossplane) = (Vec::new(), Vec::new());
    for edits in packaged.iter().chain([edits]) {
        for (forecast, changes) in applications(hub, edits).await? {
            all.push(Foreseen::Application(forecast));
            needs.extend(changes);
        }
        stacks.extend_from_slice(&edits.stacks);
        crossplane.extend_from_slice(&edits.crossplane);
    }
    if !(stacks.is_empty() && crossplane.is_empty() && edits.instances.is_empty() && needs.is_empty()) {
        let instances = hub.stacks.foresee(&stacks, &crossplane, edits.instances.clone(), &needs).await?;
        all.extend(instances.into_iter().map(Foreseen::Instance));
    }
    Ok(all)
}

async fn applications(hub: &Hub, edits: &Edits) -> anyhow::Result<Vec<(ApplicationForecast, Vec<NeedChange>)>> {
    let stored =
        hub.applications.starting_with(&Key::new(&edits.namespace, "")).into_iter().filter_map(|(_, app)| app.ok());
    let is_touched = |app: &Arc<Application>| {
        app.metadata.deletion_timestamp.is_none() && (edits.policy_of(app).is_some() || !edits.clusters.is_empty())
    };
    let mut all: BTreeMap<_, _> = stored.filter(is_touched).map(|app| (app.name_any(), app)).collect();
    all.extend(edits.applications.iter().map(|(name, app)| (name.clone(), Arc::new(app.clone()))));
    let forecasts: Vec<_> =
        all.into_values().chain(edits.pending.clone()).map(|app| foresee_one(hub, edits, app)).collect();
    let forecasts: Vec<_> = stream::iter(forecasts).buffered(CONCURRENT_APPLICATIONS).try_collect().await?;
    Ok(forecasts.into_iter().flatten().collect())
}

/// Also gives what its needs would do.
async fn foresee_one(
    hub: &Hub,
    edits: &Edits,
    app: Arc<Application>,
) -> anyhow::Result<Option<(ApplicationForecast, Vec<NeedChange>)>> {
    let mut needs = Vec::new();
    let mut forecast = ApplicationForecast {
        namespace: edits.namespace.clone(),
        name: app.name_any(),
        ..ApplicationForecast::default()
    };
    let is_named = edits.names(&forecast.name);
    let refusal = settle(fill(hub, edits, &app, &mut forecast, &mut needs).await)?.err();
    forecast.error = refusal.map(|verdict| verdict.message);
    Ok((is_named || forecast.error.is_some() || forecast.changes_anything()).then_some((forecast, needs)))
}

async fn fill(
    hub: &Hub,
    edits: &Edits,
    app: &Application,
    forecast: &mut ApplicationForecast,
    needs: &mut Vec<NeedChange>,
) -> Result<(), Setback> {
    let is_named = edits.names(&forecast.name);
    let (mut ledger, charts) = (Ledger::open(hub, app)?, &ReadOnly::new(hub));
    ledger.listen(hub);
    let place = |brief: &Brief, twist: &Twist<'_>| {
        brief.place(hub, &ledger.decisions, &hub.promises.lock(), twist, |_, placement| placement.targets)
    };
    // What is amiss or under way in an application that is not named is none of the edits' doing.
    let baseline = settle(Brief::gather(hub, app, &ledger).await)?.and_then(|brief| place(&brief, &Twist::default()));
    let (content, bundle, outline) = match ledger.aimed_revision(hub) {
        _ if is_named && edits.pending.is_none() => read(hub, edits, app, &ledger, charts, forecast).await?,
        Some(revision) => (revision.spec.content.clone(), None, revision.spec.outline.clone()),
        None => return Ok(()),
    };
    let brief = match Brief::with(hub, app, &ledger, edits.policy_of(app), Some(&outline)).await {
        Err(Setback::Verdict(verdict)) if !is_named && baseline.as_ref().err() == Some(&verdict) => return Ok(()),
        brief => brief?,
    };
    let twist = Twist { clusters: Some(&edits.clusters), ..Twist::default() };
    let newest = ledger.newest().map_or(0, |newest| newest.number).max(content.number);
    let (mut gates, mut refusal) = (Vec::new(), None);
    let stepped = brief.place(hub, &ledger.decisions, &hub.promises.lock(), &twist, |request, placement| {
        refusal = refuse_stand_ins(hub, request, &placement).err();
        let question = Question { app, brief: &brief, request, placement: &placement, newest, cautious: false };
        let advance = question.advance(hub, &ledger, &mut ledger.journal.clone(), &mut |gate| {
            gates.push(gate);
            false
        });
        let (advance, empty_stage) = (advance?, question.empty_stage()?);
        Ok((placement, advance, empty_stage))
    });
    let (placement, (Advance { decisions: next, rollout, .. }, survey), empty_stage) = match stepped.flatten() {
        Err(verdict) if !is_named && baseline.as_ref().err() == Some(&verdict) => return Ok(()),
        stepped => stepped.map_err(Setback::Verdict)?,
    };
    let is_edited = |name: &ClusterName| content.varies && edits.clusters.contains_key(name);
    if !is_named && baseline.as_ref() == Ok(&placement.targets) && !placement.targets.keys().any(is_edited) {
        return Ok(());
    }

    ledger.listen_to_newcomers(hub, placement.targets.keys());
    // Only an edit is numbered above what the clusters hold.
    if ledger.newest().is_none_or(|known| known.number == content.number) {
        gates.extend(ledger.ahead_of(&content).map(|(_, held)| Gate::ClusterAhead { held }));
    }

    let held = |name: &ClusterName| next.get(name).and_then(|decision| decision.held);
    let chosen = |name: &ClusterName| ledger.decisions.get(name).filter(|decision| !decision.leaving);
    let mut orders = BTreeMap::<_, Option<&Tailoring>>::new();
    for (name, target) in placement.targets.iter().filter(|(name, _)| held(name) != Some(Held::Frozen)) {
        let before = chosen(name).map(|decision| decision.share.or(decision.tailoring.replicas));
        forecast.gained.extend(before.is_none().then(|| name.clone()));
        if before.flatten() != target.replicas {
            forecast.replicas.push(Reshare { cluster: name.clone(), from: before.flatten(), to: target.replicas });
        }
        let is_reshaped = chosen(name).is_none_or(|decision| decision.tailoring != *target);
        orders.extend(
            (held(name).is_none() && (is_named || is_reshaped || is_edited(name))).then_some((name, Some(target))),
        );
    }
    let stays = |decision: &&Decision| !decision.leaving || (edits.pending.is_some() && decision.removal.is_none());
    for decision in
        ledger.decisions.values().filter(stays).filter(|decision| !placement.targets.contains_key(&decision.name))
    {
        forecast.lost.push(decision.name.clone());
        forecast.replicas.extend(decision.tailoring.replicas.map(|from| Reshare {
            cluster: decision.name.clone(),
            from: Some(from),
            to: None,
        }));
        orders.insert(&decision.name, None);
    }
    forecast.replicas.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    let clusters: Vec<_> = next.keys().filter(|name| held(name).is_some()).cloned().collect();
    forecast.not_asked.extend((!clusters.is_empty()).then(|| Unasked { clusters, reason: "it is held".to_owned() }));
    forecast.notes.extend(refusal.map(|verdict| verdict.message));
    annotate(forecast, app, &placement, &gates);
    if !forecast.lost.is_empty() {
        forecast.notes.extend(brief.misspelling(hub, &edits.clusters));
    }
    forecast.notes.extend(course(app, &rollout, empty_stage));
    forecast.notes.extend(survey.trouble().map(|(_, words)| format!("the need {words}")));
    needs.extend(survey.changes(hub, app, &ledger).await?);
    let unserved = |name: &ClusterName| survey.lacking.contains(name) && orders.get(name).is_some_and(Option::is_some);
    let clusters: Vec<_> = placement.targets.keys().filter(|name| unserved(name)).cloned().collect();
    orders.retain(|name, _| clusters.binary_search(name).is_err());
    forecast.not_asked.extend(
        (!clusters.is_empty()).then(|| Unasked { clusters, reason: "what it needs there is not ready".to_owned() }),
    );

    let bundle = match bundle {
        Some(bundle) => bundle,
        None => {
            content::load(hub, content.digest.parse()?).await.map_err(|lost| stall("ContentLost", lost.to_string()))?
        }
    };
    Inquiry {
        hub,
        app,
        edits,
        charts,
        ledger: &ledger,
        next: &next,
        tenant: &brief.tenant,
        content: &content,
        bundle: &bundle,
    }
    .conduct(orders, forecast)
    .await
}

/// The revision that an Application's sources would make, or the stored one that they give again.
async fn read(
    hub: &Hub,
    edits: &Edits,
    app: &Application,
    ledger: &Ledger,
    charts: &ReadOnly<'_>,
    forecast: &mut ApplicationForecast,
) -> Result<(Content, Option<Bundle>, Outline), Setback> {
    dependencies::cycle(hub, app).map_or(Ok(()), |cycle| Err(Setback::Verdict(cycle)))?;
    let found = sources::look(hub, app, sources::asked(app), None, charts, edits).await?;
    let built = found.built.ok_or_else(|| anyhow::anyhow!("the sources gave no content"))?;
    let (digest, target_namespace) = (built.bundle.digest().to_string(), app.target_namespace().to_owned());
    let same = ledger.newest().filter(|newest| newest.digest == digest && newest.target_namespace == target_namespace);
    let number = same.map_or_else(|| ledger.next_number(0), |newest| newest.number);
    forecast.notes.extend(built.warnings.iter().cloned());
    Ok((
        Content { number, digest, target_namespace, varies: built.varies },
        Some(built.bundle.clone()),
        built.outline.clone(),
    ))
}

fn annotate(forecast: &mut ApplicationForecast, app: &Application, placement: &Placement, gates: &[Gate]) {
    let notes = &mut forecast.notes;
    notes.extend(
        placement
            .shortfall
            .as_ref()
            .map(|short| format!("the placement would fall short, so no cluster is given up by itself: {short}")),
    );
    let gates = gates.iter().filter(|gate| !matches!(gate, Gate::Stage { .. }));
    notes.extend(gates.map(|gate| format!("an Approval would be needed for {gate}")));
    notes.extend(app.spec.suspend.then(|| "nothing is sent while spec.suspend is true".to_owned()));
}

/// What lies between the revision and its clusters.
fn course(app: &Application, rollout: &RolloutStatus, empty_stage: Option<String>) -> Option<String> {
    let stages = app.spec.rollout.iter().flat_map(|rollout| &rollout.stages);
    let stages: Vec<_> =
        stages.map(|stage| stage.name.clone() + if stage.approval { " (on approval)" } else { "" }).collect();
    match (rollout.phase, empty_stage) {
        (Phase::Halted | Phase::RolledBack, _) => Some(format!(
            "this is revision {}, whose rollout has failed; it goes to no more clusters until `atoll retry {}`",
            rollout.revision,
            app.name_any()
        )),
        (Phase::Complete, Some(stage)) => {
            Some(format!("the next rollout would stall at the stage {stage}, which has no chosen cluster"))
        }
        (_, Some(stage)) => Some(format!("its rollout would stall at the stage {stage}, which has no chosen cluster")),
        (Phase::Complete, None) => None,
        _ => (!stages.is_empty()).then(|| format!("it would be rolled out in stages: {}", stages.join(", "))),
    }
}

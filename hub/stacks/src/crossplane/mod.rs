//! The controller of Crossplane's definitions and Compositions. One pass is about one composite kind.

mod apis;

use std::{collections::BTreeMap, sync::Arc};

use atoll_api::{Conditions, Flaw, StackStatus, Standing, Verdict};
use atoll_render::stack::{
    Source,
    crossplane::{self, Composition, Definition, Reading},
};
use atoll_service::Outcome;
use k8s_openapi::jiff::Timestamp;
use kube::{
    ResourceExt,
    api::{ApiResource, GroupVersionKind},
    runtime::events::EventType,
};
use serde_json::{Value, json};

use crate::{
    Stacks,
    live::{Live, short_hash},
    stack::{self, Service, acceptance},
    view::{Scope, View},
};

/// It begins the values of [`atoll_api::Stack::LABEL`] that are for Crossplane's kinds. No Stack's name has an underscore.
const OWNER: &str = "crossplane_";
const SUPPORTED: &str = "Supported";

/// A Composition, after what reading it came to.
type Judged = (Result<Reading<Composition>, Flaw>, Arc<Live>);

pub(crate) struct Crossplane {
    pub(crate) definitions: Arc<View>,
    pub(crate) compositions: Arc<View>,
    gaps: apis::Gaps,
}

pub(crate) fn is_owner(owner: &str) -> bool {
    owner.starts_with(OWNER)
}

/// Of a definition or a Composition.
pub(crate) fn owner_of(object: &Value) -> String {
    format!("{OWNER}{}", short_hash(&json!(crossplane::subject(object))))
}

impl Crossplane {
    pub(crate) fn new(view: &dyn Fn(ApiResource, bool, Scope) -> Arc<View>) -> Self {
        let of = |kind| {
            view(ApiResource::from_gvk(&GroupVersionKind::gvk(crossplane::GROUP, "v1", kind)), false, Scope::Crossplane)
        };
        Self {
            definitions: of("CompositeResourceDefinition"),
            compositions: of("Composition"),
            gaps: apis::Gaps::default(),
        }
    }

    /// Fails where Crossplane itself is installed.
    pub(crate) async fn start(&self, stacks: &Stacks) -> anyhow::Result<()> {
        apis::install(stacks).await?;
        [&self.definitions, &self.compositions].iter().for_each(|view| view.start());
        Ok(())
    }

    /// If there are several, the first counts.
    pub(crate) fn definitions_of(&self, owner: &str) -> Vec<Arc<Live>> {
        let mut all = own(&self.definitions, owner);
        all.retain(|live| live.is_held() || !live.is_deleted());
        all.sort_by_key(|live| (!live.is_held(), live.creation_timestamp()));
        all
    }
}

pub(crate) fn own(view: &View, owner: &str) -> Vec<Arc<Live>> {
    view.all().into_iter().filter(|live| owner_of(&live.json) == owner).collect()
}

/// The definition and the Compositions that a kind is served from.
pub(crate) fn stored(stacks: &Stacks, kind: &str, owner: &str) -> Option<(Definition, BTreeMap<String, Composition>)> {
    match &stacks.api(kind, owner)?.newest().blueprint.source {
        Source::Composite(definition, compositions) => Some((definition.clone(), compositions.clone())),
        _ => None,
    }
}

/// Names the fields of an object that have no effect, in a condition and once in an Event.
pub(crate) fn give_notice(stacks: &Stacks, live: &Live, conditions: &mut Conditions, notices: &[String]) {
    let (message, before) = (notices.join("; "), conditions.get(SUPPORTED).map(|old| old.message.clone()));
    let reason = if notices.is_empty() { "AllFields" } else { "UnsupportedFields" };
    conditions.set(SUPPORTED, Some(notices.is_empty()), reason, &message, Timestamp::now());
    if !notices.is_empty() && conditions.get(SUPPORTED).map(|new| &new.message) != before.as_ref() {
        stacks.announce(live, EventType::Warning, reason, &message);
    }
}

fn invalid(flaw: &Flaw) -> Verdict {
    Standing::Stalled.because("Invalid", flaw.to_string())
}

pub(crate) async fn reconcile(stacks: &Stacks, owner: &str) -> Outcome {
    let Some(views) = &stacks.crossplane else { return Ok(None) };
    stacks.ready().await?;
    if owner == apis::OWNER {
        return views.gaps.mend(stacks).await;
    }
    for view in [&views.definitions, &views.compositions] {
        view.ready().await?;
    }
    let read = |live: Arc<Live>| (Composition::read(&live.json), live);
    let compositions: Vec<_> =
        tokio::task::block_in_place(|| own(&views.compositions, owner).into_iter().map(read).collect());
    let (mut definitions, mut again) = (views.definitions_of(owner).into_iter(), None);
    if let Some(first) = definitions.next() {
        again = define(stacks, &views.definitions, first.clone(), owner, &compositions).await?;
        for twin in definitions {
            let (mut conditions, message) = (twin.conditions(), format!("the {} has the same kind", first.reference()));
            conditions.judge(
                twin.metadata.generation,
                &Standing::Stalled.because("Conflict", message),
                Timestamp::now(),
            );
            views.definitions.write_status(twin, json!(conditions)).await?;
        }
    }
    for (reading, live) in compositions {
        let kind = crossplane::subject(&live.json);
        let served = stored(stacks, &kind, owner).and_then(|(_, mut all)| all.remove(&live.name_any()));
        let verdict = match &reading {
            Err(flaw) => stack::reassure(invalid(flaw), served.is_some()),
            Ok(reading) if served.as_ref() == Some(&reading.read) => {
                Standing::Ready.because("Served", format!("it is served for {kind}"))
            }
            Ok(_) => {
                Standing::Reconciling.because("Waiting", format!("it waits for a definition of {kind} to take it"))
            }
        };
        let mut conditions = live.conditions();
        conditions.judge(live.metadata.generation, &verdict, Timestamp::now());
        reading.iter().for_each(|reading| give_notice(stacks, &live, &mut conditions, &reading.notices));
        views.compositions.write_status(live, json!(conditions)).await?;
    }
    Ok(again)
}

async fn define(stacks: &Stacks, view: &View, mut live: Arc<Live>, owner: &str, readings: &[Judged]) -> Outcome {
    let (kind, mut obstacle) = (crossplane::subject(&live.json), None);
    if live.is_deleted() {
        obstacle = stack::retire(stacks, view, &live, owner).await?;
        if obstacle.is_none() {
            return Ok(None);
        }
    } else {
        live = view.hold(live, &[]).await?;
    }
    let (last_good, mut before) =
        stored(stacks, &kind, owner).map_or((None, BTreeMap::new()), |(one, all)| (Some(one), all));
    let usable = |(reading, live): &Judged| {
        let last_good = before.remove(&live.name_any());
        Some((live.name_any(), reading.as_ref().map(|reading| reading.read.clone()).ok().or(last_good)?))
    };
    let (compositions, reading): (BTreeMap<_, _>, _) =
        (readings.iter().filter_map(usable).collect(), Definition::read(&live.json));
    let accept = async |definition: &Definition| {
        for source in definition.sources(compositions.clone()) {
            acceptance::accept(stacks, owner, source).await?;
        }
        Ok::<_, Verdict>(())
    };
    if obstacle.is_none() {
        let accepted = match &reading {
            Ok(reading) => accept(&reading.read).await,
            Err(flaw) => Err(invalid(flaw)),
        };
        obstacle = accepted.err().map(|refusal| stack::reassure(refusal, last_good.is_some()));
    }
    // Compositions can be edited while their definition is wrong, or waits to be deleted.
    let served = || stored(stacks, &kind, owner).map(|(definition, _)| definition);
    if let Some(definition) = served().filter(|_| obstacle.as_ref().is_some_and(|why| why.reason != "Deleting")) {
        acceptance::accept(stacks, owner, Source::Composite(definition, compositions.clone())).await.ok();
    }

    let api = stacks.api(&kind, owner);
    let composite = stack::tend(stacks, &live, api.as_deref()).await?;
    let mut claim = None;
    if let Some(claim_kind) = live.json["spec"]["claimNames"]["kind"].as_str() {
        let claim_kind = format!("{claim_kind}.{}", live.json["spec"]["group"].as_str().unwrap_or_default());
        claim = Some(stack::tend(stacks, &live, stacks.api(&claim_kind, owner).as_deref()).await?);
    }
    let version = api.map(|api| api.newest().blueprint.version.clone());
    let mut status = StackStatus { conditions: live.conditions(), version, instances: composite.instances };
    let unoffered = claim.as_ref().filter(|claim| claim.instances.is_none()).map(|claim| &claim.verdict);
    let verdict =
        obstacle.as_ref().or(unoffered.filter(|_| composite.instances.is_some())).unwrap_or(&composite.verdict);
    status.conditions.judge(live.metadata.generation, verdict, Timestamp::now());
    for (condition, reason, service) in [
        ("Established", "WatchingCompositeResource", Some(&composite)),
        ("Offered", "WatchingCompositeResourceClaim", claim.as_ref()),
    ] {
        match service {
            Some(Service { instances: Some(_), .. }) => {
                status.conditions.set(condition, Some(true), reason, "", Timestamp::now())
            }
            Some(_) => {
                status.conditions.set(condition, Some(false), verdict.reason, &verdict.message, Timestamp::now())
            }
            None => status.conditions.remove(condition),
        }
    }
    reading.iter().for_each(|reading| give_notice(stacks, &live, &mut status.conditions, &reading.notices));
    view.write_status(live, json!(status)).await?;
    Ok(stack::retry(obstacle.as_ref()))
}

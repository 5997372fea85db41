//! Asking each cluster's agent what its order would change, and grouping the answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use atoll_api::{
    Application, ApplicationForecast, ClusterName, Content, DeletionPolicy, Group, ObjectChange, Removal, Tailoring,
    Tenant, Unasked, whole_micros,
};
use atoll_proto::{
    Bundle, Digest,
    wire::{Order, Run, order::Action},
};
use atoll_render::{Recipe, Release, Renderer};
use atoll_scheduler::Bounds;
use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use tokio::task::block_in_place;

use super::Edits;
use crate::{
    application::{
        Setback,
        ledger::{self, Ledger},
    },
    charts::ReadOnly,
    content,
    hub::Hub,
    rendering,
};

const CONCURRENT_CLUSTERS: usize = 32;
const ANSWER_WITHIN: Duration = Duration::from_secs(60);

pub(super) struct Inquiry<'a> {
    pub(super) hub: &'a Hub,
    pub(super) app: &'a Application,
    pub(super) edits: &'a Edits,
    pub(super) charts: &'a ReadOnly<'a>,
    pub(super) ledger: &'a Ledger,
    /// The decisions that the edits would lead to.
    pub(super) next: &'a BTreeMap<ClusterName, atoll_api::Decision>,
    pub(super) tenant: &'a Tenant,
    pub(super) content: &'a Content,
    pub(super) bundle: &'a Bundle,
}

impl Inquiry<'_> {
    /// A cluster with no tailoring is one that it would leave.
    pub(super) async fn conduct(
        &self,
        orders: BTreeMap<&ClusterName, Option<&Tailoring>>,
        forecast: &mut ApplicationForecast,
    ) -> Result<(), Setback> {
        let recipe: Option<Recipe> = block_in_place(|| self.bundle.recipe())?;
        let renderer = recipe.as_ref().map(Recipe::check).transpose()?;
        let varied = recipe.as_ref().zip(renderer.as_ref());
        let asking: Vec<_> = orders
            .into_iter()
            .map(|(name, target)| async move { (name, self.ask(name, target, varied).await) })
            .collect();
        let (mut answers, mut groups, mut unasked) =
            (stream::iter(asking).buffered(CONCURRENT_CLUSTERS), BTreeMap::new(), BTreeMap::new());
        while let Some((name, answer)) = answers.next().await {
            match answer {
                Ok(json) => groups.entry(Digest::of(&json)).or_insert((Vec::new(), json)).0.push(name.clone()),
                Err(why) => unasked.entry(why).or_insert(Vec::new()).push(name.clone()),
            }
        }
        let present = present_recipes(self.hub, self.ledger, []).await?;
        let releases: Vec<_> = recipe.iter().chain(&present).flat_map(|recipe| &recipe.releases).collect();
        for (clusters, json) in groups.into_values() {
            match serde_json::from_slice::<Vec<ObjectChange>>(&json) {
                Ok(changes) if changes.is_empty() => {}
                Ok(mut changes) => {
                    changes.iter_mut().for_each(|change| releases.iter().for_each(|release| redact(change, release)));
                    forecast.groups.push(Group { clusters, changes });
                }
                Err(_) => unasked.entry("its agent's answer cannot be read".to_owned()).or_default().extend(clusters),
            }
        }
        forecast.groups.sort_by(|a, b| b.clusters.len().cmp(&a.clusters.len()).then(a.clusters.cmp(&b.clusters)));
        forecast.not_asked.extend(unasked.into_iter().map(|(reason, clusters)| Unasked { clusters, reason }));
        Ok(())
    }

    /// Gives a JSON list of changes.
    async fn ask(
        &self,
        name: &ClusterName,
        target: Option<&Tailoring>,
        varied: Option<(&Recipe, &Renderer<'_>)>,
    ) -> Result<Vec<u8>, String> {
        let (hub, key) = (self.hub, self.ledger.app_key());
        let stored =
            ledger::cluster(hub, name).filter(|cluster| cluster.is_ready()).ok_or("the cluster cannot be reached")?;
        let Some(target) = target else {
            let removal = Removal {
                policy: self.app.departure(DeletionPolicy::Delete),
                decided_at: whole_micros(Timestamp::now()),
            };
            return hub.fleet.ask(name, Order::new(&key, atoll_gateway::removal(&removal)), None, ANSWER_WITHIN).await;
        };
        // Or a proposed label would open any cluster to any tenant's questions.
        if !Bounds::of(Some(self.tenant)).and_then(|bounds| bounds.allows(&stored)).unwrap_or(false) {
            return Err("the Tenant may not use the cluster as it is now".to_owned());
        }
        if varied.is_some_and(|(recipe, _)| !recipe.needs.is_empty()) && !self.next.contains_key(name) {
            return Err("what it needs there is settled only when its turn comes".to_owned());
        }
        let mut bundle = self.bundle.clone();
        if let Some((recipe, renderer)) = varied {
            let cluster = self.edits.clusters.get(name).unwrap_or(&stored);
            let bindings = self.next.get(name).map(|decision| &decision.needs[..]).unwrap_or_default();
            let variation = rendering::vary_for(hub, recipe, renderer, &key, (name, cluster, bindings))
                .ok_or("the cluster cannot be reached")?;
            let failure = |error: &dyn std::fmt::Display| format!("its objects cannot be made: {error}");
            let variation = variation.map_err(|error| failure(&error))?;
            let draft =
                rendering::draft(hub, renderer, &variation, self.charts).await.map_err(|error| failure(&error))?;
            bundle = block_in_place(|| draft.pack()).map_err(|error| failure(&error))?;
        }
        let run = Run {
            digest: bundle.digest().to_string(),
            ..atoll_gateway::run(self.content, target, Some(&self.tenant.rights()))
        };
        let held = self.ledger.reports.get(name).and_then(|(report, _)| report.held.as_ref());
        if held.is_some_and(|held| held.is_like(&Run { revision: held.revision, ..run.clone() })) {
            return Ok(b"[]".to_vec());
        }
        hub.fleet.ask(name, Order::new(&key, Action::Run(run)), Some(bundle), ANSWER_WITHIN).await
    }
}

/// Those that clusters have now, whose values from Secrets are in their objects; and those of some other revisions.
pub(in crate::application) async fn present_recipes(
    hub: &Hub,
    ledger: &Ledger,
    others: impl IntoIterator<Item = i64>,
) -> Result<Vec<Recipe>, Setback> {
    let held = BTreeSet::from_iter(ledger.progress.values().filter_map(|progress| progress.revision).chain(others));
    let mut recipes = Vec::new();
    for content in held.into_iter().filter_map(|number| ledger.content(number)).filter(|content| content.varies) {
        let bundle = content::load(hub, content.digest.parse()?).await;
        recipes.extend(bundle.map_err(|lost| super::stall("ContentLost", lost.to_string()))?.recipe()?);
    }
    Ok(recipes)
}

/// A chart can put a value from a Secret into any object.
fn redact(change: &mut ObjectChange, release: &Release) {
    change.note = release.redact(&change.note);
    change
        .fields
        .iter_mut()
        .flat_map(|field| [&mut field.from, &mut field.to])
        .for_each(|value| atoll_apply::inspection::reword_value(value, &|text| release.redact(text)));
}

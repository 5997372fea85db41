//! Working out each cluster's objects, for the applications whose objects vary.
//!
//! That follows from a Revision, a Cluster and Secrets, which are all stored, so only its digest is kept, and only in
//! memory. It has a queue of its own, so that a slow chart holds up no placement.

mod pass;
mod supplies;
mod turns;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use atoll_api::{Application, Binding, Cluster, ClusterName, Content, ObjectRef};
use atoll_gateway::Rendered;
use atoll_proto::{Bundle, Digest, Draft, wire::AppKey};
use atoll_render::{Capabilities, ChartKey, InputError, Recipe, Renderer, Variation};
use atoll_source::{Driver, Programs, RenderError, Store};
use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use tokio::{task::block_in_place, time::Instant};

use self::{
    pass::{Pass, Results},
    turns::{Renewing, Turns},
};
use crate::{cache::Key, content, controller::Outcome, hub::Hub};

const RECENT_RECIPE_BYTES: u64 = 32 << 20;

pub(crate) struct Renderings {
    pub(crate) driver: Driver,
    recipes: Cache<Digest, Arc<Recipe>, Size>,
    applications: Mutex<HashMap<Key, Memory>>,
}

#[derive(Default)]
struct Memory {
    /// Known once a pass has found that no chart of its can tell clusters' capabilities apart.
    is_blind: bool,
    /// The last pass got an outcome for every cluster.
    is_whole: bool,
    /// The identities of the instances that served its clusters as that pass began.
    bound: BTreeSet<String>,
    results: Results,
    /// Some cluster waits for its turn, so news of any may let it go.
    has_waiters: bool,
    renewing: Renewing,
}

#[derive(Clone)]
struct Size;

impl Weighter<Digest, Arc<Recipe>> for Size {
    fn weight(&self, _: &Digest, recipe: &Arc<Recipe>) -> u64 {
        let charts = recipe.releases.iter().flat_map(|release| release.chart.texts()).map(|(_, text)| text.len());
        4096 + charts.chain(recipe.objects.iter().map(|object| object.json().get().len())).sum::<usize>() as u64
    }
}

impl Renderings {
    pub(crate) fn new(time_limit: Duration) -> Self {
        Self {
            driver: Driver::new(Programs::new(time_limit, |program| Ok(program.into()))),
            recipes: Cache::with_weighter(32, RECENT_RECIPE_BYTES, Size),
            applications: Mutex::default(),
        }
    }

    pub(crate) fn may_see_capabilities(&self, app: &Key) -> bool {
        self.applications.lock().get(app).is_none_or(|memory| !memory.is_blind)
    }

    pub(crate) fn is_taking_turns(&self, app: &Key) -> bool {
        self.applications.lock().get(app).is_some_and(|memory| memory.has_waiters || !memory.renewing.is_empty())
    }

    /// Whether a cluster has been given new objects at a revision that it was healthy at, and is not yet healthy with them.
    pub(crate) fn is_renewing(&self, app: &Key, cluster: &ClusterName, revision: i64) -> bool {
        self.applications.lock().get(app).is_some_and(|memory| memory.renewing.get(cluster) == Some(&revision))
    }

    /// For before the cluster is told, since it may answer before the pass is over.
    fn note_renewal(&self, app: &Key, cluster: &ClusterName, revision: i64) {
        if let Some(memory) = self.applications.lock().get_mut(app) {
            memory.renewing.insert(cluster.clone(), revision);
        }
    }

    /// Whether [`Self::charts_in_use`] has all that an application's clusters run.
    pub(crate) fn knows_every_cluster(&self, app: &Key) -> bool {
        self.applications.lock().get(app).is_some_and(|memory| memory.is_whole)
    }

    /// Whether every cluster has been given what it has without an instance.
    pub(crate) fn has_done_without(&self, app: &Key, instance: &ObjectRef) -> bool {
        self.applications
            .lock()
            .get(app)
            .is_some_and(|memory| memory.is_whole && !memory.bound.contains(&instance.identity()))
    }

    /// Whether an instance serves any of its clusters; or with `None`, whether any does.
    pub(crate) fn draws_on(&self, app: &Key, instance: Option<&ObjectRef>) -> bool {
        let applications = self.applications.lock();
        applications.get(app).is_some_and(|memory| {
            instance.map_or(!memory.bound.is_empty(), |one| memory.bound.contains(&one.identity()))
        })
    }

    pub(crate) fn charts_in_use(&self) -> Vec<ChartKey> {
        let applications = self.applications.lock();
        applications
            .values()
            .flat_map(|memory| memory.results.values())
            .flat_map(|result| result.charts.clone())
            .collect()
    }

    pub(crate) fn forget(&self, app: &Key) {
        self.applications.lock().remove(app);
    }
}

pub(crate) async fn reconcile(hub: Arc<Hub>, app: Arc<Application>) -> Outcome {
    let key = Key::of(&app.metadata);
    let wanted = clusters_by_recipe(&hub, &key);
    if wanted.is_empty() {
        hub.renderings.forget(&key);
        return Ok(None);
    }
    if hub.inputs().is_err() {
        return Ok(None);
    }
    let bound = supplies::instances(&hub, &key);
    let (before, renewing) = {
        let mut applications = hub.renderings.applications.lock();
        let memory = applications.entry(key.clone()).or_default();
        // Before any cluster is looked at, so that no news of one is missed.
        (memory.is_blind, memory.has_waiters) = (false, true);
        memory.bound.extend(bound.iter().cloned());
        (memory.results.clone(), memory.renewing.clone())
    };
    let (name, mut failed) = (AppKey::new(&key.namespace, &key.name), BTreeMap::new());
    let (mut pass, mut turns) = (Pass::new(&hub, &name, before), Turns::new(&hub, &name, &app, renewing));
    for (recipe, clusters) in wanted {
        let tell = |cluster: &ClusterName, rendered: Arc<Rendered>| match rendered.outcome {
            Ok(_) => turns
                .admit(cluster, rendered)
                .into_iter()
                .for_each(|rendered| hub.fleet.render(cluster, &name, rendered)),
            Err(_) => drop(failed.insert(cluster.clone(), rendered)),
        };
        pass.render(recipe, &clusters, tell).await?;
    }
    pass.is_whole &= failed.is_empty();
    for (content, clusters) in left_behind(&hub, &key, &failed) {
        let stand_by = |cluster: &ClusterName, older: Arc<Rendered>| {
            if let Some((rendered, digest)) = failed.get_mut(cluster).zip(older.outcome.clone().ok()) {
                let (recipe, outcome) = (rendered.recipe, rendered.outcome.clone());
                *rendered = Arc::new(Rendered { recipe, outcome, standby: Some((content.clone(), digest)) });
            }
        };
        pass.render(content.digest.parse()?, &clusters, stand_by).await?;
    }
    failed.into_iter().for_each(|(cluster, rendered)| hub.fleet.render(&cluster, &name, rendered));
    let Pass { is_blind, is_whole, results, again_at, .. } = pass;
    let Turns { has_waiters, renewing, grows_in, .. } = turns;
    let is_whole = is_whole && !has_waiters;
    hub.renderings
        .applications
        .lock()
        .insert(key, Memory { is_blind, is_whole, bound, results, has_waiters, renewing });
    Ok(again_at.map(|at| at.saturating_duration_since(Instant::now())).into_iter().chain(grows_in).min())
}

/// Works out again what a pass has, for an agent that fetches it.
pub(crate) async fn bundle(
    hub: &Hub,
    cluster: &ClusterName,
    app: &AppKey,
    recipe: Digest,
    digest: Digest,
) -> anyhow::Result<Bundle> {
    let making = async {
        let recipe = self::recipe(hub, recipe).await?;
        let renderer = recipe.check()?;
        let variation = vary(hub, &recipe, &renderer, app, cluster).context("its cluster is not known")??;
        let draft = draft(hub, &renderer, &variation, hub).await?;
        anyhow::ensure!(draft.digest() == digest, "it has changed since it was ordered");
        Ok(block_in_place(|| draft.pack())?)
    };
    hub.contents.recall_or(digest, making).await
}

/// What a chart can see of a cluster whose agent has spoken to this hub.
pub(crate) fn capabilities(hub: &Hub, cluster: &ClusterName) -> Option<Capabilities> {
    hub.fleet.capabilities(cluster).map(|(version, apis)| Capabilities { version, apis })
}

fn clusters_by_recipe(hub: &Hub, app: &Key) -> BTreeMap<Digest, Vec<ClusterName>> {
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for delivery in hub.deliveries.numbered::<u32>(app).into_values().flatten() {
        for content in delivery.spec.revisions.iter().filter(|content| content.varies) {
            let decisions = delivery
                .spec
                .clusters
                .iter()
                .filter(|decision| decision.revision == content.number && decision.removal.is_none());
            if let Ok(digest) = content.digest.parse() {
                wanted.entry(digest).or_default().extend(decisions.map(|decision| decision.name.clone()));
            }
        }
    }
    wanted
}

/// Of the clusters that a recipe fails for, those that hold another one.
fn left_behind(
    hub: &Hub,
    app: &Key,
    failed: &BTreeMap<ClusterName, Arc<Rendered>>,
) -> Vec<(Content, Vec<ClusterName>)> {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for delivery in hub.deliveries.numbered::<u32>(app).into_values().flatten() {
        let all = delivery.status.iter().flat_map(|status| &status.clusters);
        for progress in all.filter(|progress| failed.contains_key(&progress.name)) {
            progress.revision.iter().for_each(|held| holders.entry(*held).or_default().push(progress.name.clone()));
        }
    }
    let revisions = hub.revisions.numbered::<i64>(app);
    let with_content = |(number, mut clusters): (i64, Vec<ClusterName>)| {
        let content = revisions.get(&number)?.as_ref().ok()?.spec.content.clone();
        clusters.retain(|cluster| failed[cluster].recipe.to_string() != content.digest);
        (content.varies && !clusters.is_empty()).then_some((content, clusters))
    };
    holders.into_iter().filter_map(with_content).collect()
}

async fn recipe(hub: &Hub, digest: Digest) -> anyhow::Result<Arc<Recipe>> {
    let loading = async {
        let bundle = content::load(hub, digest).await?;
        let recipe = tokio::task::spawn_blocking(move || bundle.recipe()).await??;
        recipe.map(Arc::new).context("it is not a recipe")
    };
    hub.renderings.recipes.get_or_insert_async(&digest, loading).await
}

/// `None` while too little is known of the cluster. It then keeps what it has.
fn vary<'a>(
    hub: &Hub,
    recipe: &Recipe,
    renderer: &Renderer<'a>,
    app: &AppKey,
    name: &ClusterName,
) -> Option<Result<Variation<'a>, InputError>> {
    let cluster: Arc<Cluster> = hub.roster.read().members.get(name)?.0.clone();
    let bindings =
        if recipe.needs.is_empty() { Vec::new() } else { supplies::bindings(hub, &crate::cache::key_of(app), name) };
    vary_for(hub, recipe, renderer, app, (name, &cluster, &bindings))
}

/// The same for a Cluster and bindings that may not be the stored ones.
pub(crate) fn vary_for<'a>(
    hub: &Hub,
    recipe: &Recipe,
    renderer: &Renderer<'a>,
    app: &AppKey,
    (name, cluster, bindings): (&ClusterName, &Cluster, &[Binding]),
) -> Option<Result<Variation<'a>, InputError>> {
    // After a restore it has no status, and an expression would take that for an empty version.
    cluster.status.as_ref()?.kubernetes_version.as_ref()?;
    let capabilities = if recipe.sees_capabilities() { capabilities(hub, name)? } else { Capabilities::default() };
    let secrets = |secret: &str| hub.secrets.get(&Key::new(&app.namespace, secret))?.ok();
    Some(
        supplies::of(hub, &app.namespace, recipe, bindings)?
            .and_then(|supplies| renderer.vary(cluster, &capabilities, &secrets, &supplies)),
    )
}

pub(crate) async fn draft(
    hub: &Hub,
    renderer: &Renderer<'_>,
    variation: &Variation<'_>,
    store: &impl Store,
) -> Result<Draft, RenderError> {
    let answers = hub.renderings.driver.answer(renderer, &variation.charts, store).await?;
    block_in_place(|| {
        let rendering = renderer.finish(variation, &answers)?;
        let conduct = (!rendering.conduct.is_empty()).then(|| rendering.conduct.into());
        Draft::new(&rendering.objects, conduct)
            .map_err(|error| InputError::new("spec.sources", error.to_string()).into())
    })
}

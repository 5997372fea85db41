//! One owner's objects, and what is due for each.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use atoll_service::{Backoff, describe};
use futures::future::join_all;
use tokio::{sync::Notify, time::Instant};

use crate::{
    Applier, Disposal, Health, Inventory, Manifest, ObjectId, apply::Request, live::Watch, owner::Owner, prune::Pruning,
};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// For a refusal that only a change elsewhere can end.
const RETRY_FAILED: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));
/// An object is repaired at once this many times in a row, and then once a `REPAIR_PERIOD`, so that a tug of war with
/// another controller cannot swamp the cluster.
const REPAIR_BURST: u32 = 25;
const REPAIR_PERIOD: Duration = Duration::from_secs(5);

/// The objects that one owner wants on the cluster.
pub struct Managed {
    applier: Arc<Applier>,
    owner: Owner,
    waker: Arc<Notify>,
    default_namespace: String,
    objects: Vec<Wanted>,
    prune_retry: Option<Retry>,
    /// One of the objects that the last pass held back from pruning.
    spared: Option<ObjectId>,
    /// How many of its definitions were established at the last pass.
    established: usize,
}

struct Wanted {
    manifest: Arc<Manifest>,
    /// Unknown until the cluster serves the kind.
    target: Option<Target>,
    /// What the object looked like when this manifest was last applied.
    fingerprint: Option<u64>,
    retry: Option<Retry>,
    /// The live object when an apply was last refused. If that changes, another try may go differently.
    refused_at: Option<u64>,
    /// When the repairs so far would have ended, at one a period.
    repairs_end: Instant,
}

struct Target {
    id: ObjectId,
    watch: Arc<Watch>,
}

struct Retry {
    problem: Health,
    at: Instant,
    backoff: Backoff,
}

impl Retry {
    fn after(previous: Option<Self>, problem: Health) -> Option<Self> {
        let failed = |health: &Health| matches!(health, Health::Failed(_));
        let mut backoff = match previous {
            Some(previous) if failed(&previous.problem) == failed(&problem) => previous.backoff,
            _ if failed(&problem) => RETRY_FAILED,
            _ => RETRY,
        };
        Some(Self { problem, at: Instant::now() + backoff.next_delay(), backoff })
    }
}

impl Managed {
    /// `owner` is written on each object, and must be unique on the cluster.
    pub fn new(applier: Arc<Applier>, owner: &str) -> Self {
        let owner = Owner::new(owner);
        let waker = applier.watches.waker(&owner.manager);
        Self {
            applier,
            owner,
            waker,
            default_namespace: String::new(),
            objects: Vec::new(),
            prune_retry: None,
            spared: None,
            established: 0,
        }
    }

    /// Replaces what is wanted. A manifest that is as it was is not applied again.
    pub fn want(&mut self, manifests: &[Arc<Manifest>], default_namespace: &str) {
        let previous = std::mem::take(&mut self.objects);
        let same_namespace = self.default_namespace == default_namespace;
        let applied: HashMap<_, _> =
            previous.iter().filter(|_| same_namespace).map(|old| (old.manifest.json.get(), old.fingerprint)).collect();
        default_namespace.clone_into(&mut self.default_namespace);
        self.prune_retry = None;
        for manifest in manifests.iter().cloned() {
            let fingerprint = applied.get(manifest.json.get()).copied().flatten();
            self.objects.push(Wanted {
                manifest,
                target: None,
                fingerprint,
                retry: None,
                refused_at: None,
                repairs_end: Instant::now(),
            });
        }
        // Done while the previous objects still hold their watches open.
        self.locate_remembered();
    }

    /// Finds out where each object belongs, and enters those that it can in the inventory.
    pub async fn resolve(&mut self, inventory: &mut Inventory) {
        let definitions = self.targets().filter(|target| target.id.group == "apiextensions.k8s.io");
        let established = definitions
            .filter_map(|target| target.watch.get(&target.id))
            .filter(|seen| seen.health == Health::Ready)
            .count();
        if std::mem::replace(&mut self.established, established) < established {
            self.objects.iter_mut().filter(|object| object.target.is_none()).for_each(|object| object.retry = None);
        }
        let now = Instant::now();
        let is_sought =
            |object: &Wanted| object.target.is_none() && object.retry.as_ref().is_none_or(|retry| retry.at <= now);
        let versions: BTreeSet<_> = self
            .objects
            .iter()
            .filter(|object| is_sought(object))
            .map(|object| object.manifest.api_version.clone())
            .collect();
        if !versions.is_empty() {
            let answers = join_all(versions.iter().map(|version| self.applier.discovery.refresh(version))).await;
            let answers: HashMap<_, _> = versions.iter().zip(answers).collect();
            self.locate_remembered();
            for object in self.objects.iter_mut().filter(|object| is_sought(object)) {
                let Manifest { api_version, kind, .. } = &*object.manifest;
                let problem = match &answers[api_version] {
                    Ok(()) => format!("the cluster does not serve {kind} in {api_version}; waiting for its definition"),
                    Err(error) => format!("cannot ask the cluster about {api_version}: {}", describe(error)),
                };
                object.retry = Retry::after(object.retry.take(), Health::Progressing(problem));
            }
        }
        self.targets().for_each(|target| inventory.intend(&target.id));
    }

    /// Applies what is new, changed, drifted or due for another try: stage by stage, and all of a stage at once.
    pub async fn apply(&mut self, inventory: &mut Inventory) {
        join_all(self.targets().map(|target| target.watch.started())).await;
        let now = Instant::now();
        let declares_namespace =
            self.targets().any(|target| target.id.is("", "Namespace") && target.id.name == self.default_namespace);
        let mut needs_namespace = false;
        let mut stages = BTreeMap::<_, Vec<_>>::new();
        for object in &mut self.objects {
            if let Some(Target { id, watch }) = &object.target
                && object.due_at().is_some_and(|at| at <= now)
            {
                needs_namespace |= id.namespace.as_ref() == Some(&self.default_namespace) && watch.get(id).is_none();
                stages.entry(id.stage()).or_default().push(object);
            }
        }
        if needs_namespace
            && !declares_namespace
            && let Err(error) = self.applier.ensure_namespace(&self.default_namespace).await
        {
            // The objects in it fail next, and so get another try.
            tracing::warn!(namespace = self.default_namespace, "cannot make the namespace: {}", describe(&error));
        }
        for mut stage in stages.into_values() {
            for batch in stage.chunks_mut(4 * crate::CONCURRENCY) {
                join_all(batch.iter_mut().map(|object| object.apply(&self.applier, &self.owner, inventory))).await;
            }
        }
        for applied in
            self.objects.iter().filter(|object| object.fingerprint.is_some()).flat_map(|object| &object.target)
        {
            inventory.unconfirmed.remove(&applied.id);
        }
    }

    /// Whether [`Self::apply`] would write nothing but ConfigMaps and Secrets.
    pub fn is_only_data_due(&self) -> bool {
        let is_data = |target: &Target| target.id.is("", "ConfigMap") || target.id.is("", "Secret");
        self.objects.iter().all(|object| object.due_at().is_none() || object.target.as_ref().is_some_and(is_data))
    }

    /// Finds the owner's objects on the cluster, for when its inventory is lost.
    pub async fn recover(&self, inventory: &mut Inventory) -> kube::Result<()> {
        self.applier.recover(&self.owner, inventory).await
    }

    /// Lets go of what the inventory has and is not wanted. It does nothing until all that is wanted has been applied, nor
    /// stops a workload while a wanted one is unhealthy: until then the old objects may be all that keeps things running.
    pub async fn prune(&mut self, inventory: &mut Inventory, disposal: Disposal) {
        let wanted: BTreeSet<_> = self.targets().map(|target| &target.id).collect();
        let surplus: Vec<_> = inventory.objects.iter().filter(|id| !wanted.contains(id)).cloned().collect();
        let is_sick = |target: &Target| {
            target.id.is_workload() && target.watch.get(&target.id).is_none_or(|seen| seen.health != Health::Ready)
        };
        let is_held = !self.is_applied() || (surplus.iter().any(ObjectId::is_workload) && self.targets().any(is_sick));
        self.spared = surplus.first().filter(|_| is_held).cloned();
        if is_held {
            self.prune_retry = None;
        }
        if is_held || self.prune_retry.as_ref().is_some_and(|retry| retry.at > Instant::now()) {
            return;
        }
        let mut outcome = Health::Ready;
        if !surplus.is_empty() {
            let wanted =
                self.targets().filter_map(|target| target.watch.get(&target.id)).map(|seen| seen.uid).collect();
            outcome =
                Pruning { applier: &self.applier, owner: &self.owner, disposal, wanted }.run(surplus, inventory).await;
        }
        let previous = self.prune_retry.take();
        if outcome != Health::Ready {
            self.prune_retry = Retry::after(previous, outcome);
        }
    }

    pub fn health(&self) -> Health {
        let pruning = self.prune_retry.iter().map(|retry| retry.problem.clone());
        let spared = self
            .spared
            .iter()
            .map(|id| Health::Progressing("what was dropped is pruned once the rest is in place".to_owned()).of(id));
        Health::worst(self.objects.iter().map(Wanted::health).chain(pruning).chain(spared))
    }

    /// How many of a workload's replicas are available, out of the `declared`. One that does not count them has all or none.
    pub fn ready_replicas(&self, kind: &str, namespace: &str, name: &str, declared: i32) -> i32 {
        let is_it = |id: &ObjectId| {
            id.kind == kind && id.name == name && id.namespace.as_deref().is_none_or(|own| own == namespace)
        };
        let seen = self.targets().find(|target| is_it(&target.id)).and_then(|target| target.watch.get(&target.id));
        seen.map_or(0, |seen| match seen.ready_replicas {
            Some(ready) => ready.try_into().unwrap_or(0),
            None => declared * i32::from(seen.health == Health::Ready),
        })
    }

    /// Resolves when another pass may have something to do.
    pub async fn changed(&self) {
        let pruning = self.prune_retry.iter().filter(|_| self.is_applied()).map(|retry| retry.at);
        match self.objects.iter().filter_map(Wanted::due_at).chain(pruning).min() {
            Some(at) => drop(tokio::time::timeout_at(at, self.waker.notified()).await),
            None => self.waker.notified().await,
        }
    }

    fn is_applied(&self) -> bool {
        self.objects
            .iter()
            .all(|object| object.target.is_some() && object.fingerprint.is_some() && object.retry.is_none())
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.objects.iter().filter_map(|object| object.target.as_ref())
    }

    fn locate_remembered(&mut self) {
        let mut taken: BTreeSet<_> = self.targets().map(|target| target.id.clone()).collect();
        for object in self.objects.iter_mut().filter(|object| object.target.is_none()) {
            let manifest = &object.manifest;
            let Some(kind) = self.applier.discovery.remembered(&manifest.api_version, &manifest.kind) else { continue };
            let id = ObjectId {
                group: kind.resource.group.clone(),
                kind: manifest.kind.clone(),
                namespace: kind
                    .namespaced
                    .then(|| manifest.namespace.as_ref().unwrap_or(&self.default_namespace).clone()),
                name: manifest.name.clone(),
            };
            if taken.insert(id.clone()) {
                object.target = Some(Target { id, watch: self.applier.watches.of(&kind) });
                object.retry = None;
            } else {
                let problem =
                    Health::Failed("it is declared twice, and its kind has no namespaces; keep one".to_owned());
                object.retry = Retry::after(object.retry.take(), problem);
            }
        }
    }
}

impl Wanted {
    /// `None` while the object is as it was applied.
    fn due_at(&self) -> Option<Instant> {
        let soonest = self.repairs_end - REPAIR_PERIOD * REPAIR_BURST;
        let live = self.live_fingerprint();
        match &self.retry {
            Some(retry) if self.target.is_none() || live == self.refused_at => Some(retry.at),
            None if live.is_some() && live == self.fingerprint => None,
            _ => Some(soonest),
        }
    }

    fn live_fingerprint(&self) -> Option<u64> {
        self.target.as_ref().and_then(|Target { id, watch }| watch.get(id)).map(|seen| seen.fingerprint)
    }

    async fn apply(&mut self, applier: &Applier, owner: &Owner, inventory: &Inventory) {
        let Some(Target { id, watch }) = &self.target else { return };
        if self.fingerprint.is_some() {
            self.repairs_end = self.repairs_end.max(Instant::now()) + REPAIR_PERIOD;
            tracing::info!(owner = owner.name, object = %id, "repairing drift");
        }
        let known_mine = watch.get(id).is_some_and(|seen| seen.owner.as_ref() == Some(&owner.name));
        let previous = self.retry.take();
        self.refused_at = self.live_fingerprint();
        let confirmed = !inventory.unconfirmed.contains(id);
        match applier
            .apply(&Request { owner, kind: &watch.kind, id, manifest: &self.manifest, confirmed }, known_mine)
            .await
        {
            Ok(live) => self.fingerprint = Some(watch.note(&live)),
            Err(refusal) => {
                let problem = refusal.health(id);
                if previous.as_ref().is_none_or(|previous| previous.problem != problem) {
                    tracing::warn!(owner = owner.name, object = %id, "cannot apply: {}", problem.reason().unwrap_or_default());
                }
                self.fingerprint = None;
                self.retry = Retry::after(previous, problem);
                if refusal.is_unserved() {
                    applier.discovery.forget(&watch.kind);
                    self.target = None;
                }
            }
        }
    }

    fn health(&self) -> Health {
        let waiting = |why: &str| Health::Progressing(why.to_owned());
        let problem = self.retry.as_ref().map(|retry| retry.problem.clone());
        let Some(Target { id, watch }) = &self.target else {
            let Manifest { kind, name, .. } = &*self.manifest;
            return problem.unwrap_or_else(|| waiting("it is not yet applied")).of(format_args!("{kind} {name}"));
        };
        let health = problem.unwrap_or_else(|| match (watch.blindness(), watch.get(id)) {
            (Some(why), _) => waiting(&format!("cannot watch it: {why}")),
            (None, Some(seen)) if Some(seen.fingerprint) == self.fingerprint => seen.health,
            _ => waiting("something else has changed or deleted it; it is being repaired"),
        });
        health.of(id)
    }
}

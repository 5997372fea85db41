//! One owner's objects, and what is due for each.

mod access;
mod offers;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use atoll_service::{describe, sample};
use futures::future::join_all;
pub use offers::Share;
use tokio::{sync::Notify, time::Instant};

use crate::{
    Applier, Conduct, Disposal, Health, Inventory, Manifest, ObjectId, Tenancy, hooks,
    job::Starts,
    owner::Owner,
    pods::{PodSelector, PodWatch},
    prune::Pruning,
    wanted::{Retry, Target, Wanted},
};

/// Of so many unhealthy workloads the pods are watched. A report has room for no more.
const MAX_DIAGNOSED: usize = 3;

/// The objects that one owner wants on the cluster.
pub struct Managed {
    applier: Arc<Applier>,
    owner: Owner,
    waker: Arc<Notify>,
    default_namespace: String,
    /// `None` once the owner is being removed.
    conduct: Option<Arc<Conduct>>,
    objects: Vec<Wanted>,
    prune_retry: Option<Retry>,
    unbind_retry: Option<Retry>,
    /// Why the last pass held back from pruning.
    spared: Option<Health>,
    /// How many of its definitions were established at the last pass.
    established: usize,
    starts: Starts,
    /// Its tenant's bindings have been seen to be there.
    is_granted: bool,
    pod_watches: HashMap<PodSelector, PodWatch>,
}

impl Managed {
    /// `owner` is written on each object, and must be unique on the cluster.
    pub fn new(applier: Arc<Applier>, owner: &str) -> Self {
        let owner = Owner::new(owner);
        let waker = applier.watches.waker(&owner.manager);
        applier.peers.update(&owner.name, |peer| peer.waker = Arc::downgrade(&waker));
        Self {
            applier,
            owner,
            waker,
            conduct: None,
            default_namespace: String::new(),
            objects: Vec::new(),
            prune_retry: None,
            unbind_retry: None,
            spared: None,
            established: 0,
            starts: Starts::default(),
            is_granted: false,
            pod_watches: HashMap::new(),
        }
    }

    /// Says as whom to act from here on, and in the removal too. Call it before [`Self::want`].
    pub fn act_as(&mut self, tenancy: Option<Tenancy>, inventory: &mut Inventory) {
        // All is applied again, so that what it may no longer do shows.
        if inventory.tenancy != tenancy {
            (inventory.tenancy, self.conduct, self.is_granted) = (tenancy, None, false);
        }
    }

    /// Replaces what is wanted; a removal has no `conduct`. A manifest that is as it was is not applied again.
    pub fn want(
        &mut self,
        manifests: &[Arc<Manifest>],
        default_namespace: &str,
        conduct: Option<Arc<Conduct>>,
        inventory: &mut Inventory,
    ) {
        self.owner.tenancy.clone_from(&inventory.tenancy);
        self.applier.peers.update(&self.owner.name, |peer| peer.tenancy.clone_from(&inventory.tenancy));
        let previous = std::mem::take(&mut self.objects);
        let same_terms = self.default_namespace == default_namespace
            && self.conduct.as_ref().zip(conduct.as_ref()).is_some_and(|(old, new)| old.treats_alike(new));
        self.conduct.clone_from(&conduct);
        let conduct = conduct.unwrap_or_default();
        self.applier.peers.update(&self.owner.name, |peer| (peer.conduct, peer.is_ready) = (conduct.clone(), false));
        let applied: HashMap<_, _> =
            previous.iter().filter(|_| same_terms).map(|old| (old.manifest.json.get(), old.fingerprint)).collect();
        default_namespace.clone_into(&mut self.default_namespace);
        (self.prune_retry, self.unbind_retry) = (None, None);
        // A removal may yet be taken back, and what is left of a release must not then be installed again.
        let is_passive = conduct.observe_only || self.conduct.is_none();
        for (manifest, role) in hooks::cast(manifests, &conduct.releases, &mut inventory.releases, is_passive) {
            let fingerprint = applied.get(manifest.json.get()).copied().flatten();
            self.objects.push(Wanted::new(manifest, role, conduct.clone(), fingerprint));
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
                if self.applier.discovery.remembered(api_version, kind).is_some() {
                    continue;
                }
                let problem = match &answers[api_version] {
                    Ok(()) => format!("the cluster does not serve {kind} in {api_version}; waiting for its definition"),
                    Err(error) => format!("cannot ask the cluster about {api_version}: {}", describe(error)),
                };
                object.retry = Retry::after(object.retry.take(), Health::Progressing(problem));
            }
        }
        if let Some(conduct) = &self.conduct {
            (inventory.observe_only, inventory.depends_on) = (conduct.observe_only, conduct.depends_on.clone());
        }
        self.applier.peers.update(&self.owner.name, |peer| peer.depends_on.clone_from(&inventory.depends_on));
        if !inventory.observe_only {
            let awake = self.objects.iter().filter(|object| !object.role.is_dormant);
            awake.flat_map(|object| &object.target).for_each(|target| inventory.intend(&target.id));
        }
        self.intend_bindings(inventory);
    }

    /// Applies what is new, changed, drifted or due for another try: order by order, within that stage by stage, and all
    /// of a stage at once. A change waits until all that is earlier in the order is healthy, and the owners
    /// that this one depends on; a repair does not.
    pub async fn apply(&mut self, inventory: &mut Inventory) {
        join_all(self.targets().map(|target| target.watch.started())).await;
        self.applier.holds.started().await;
        for object in &mut self.objects {
            object.waits_for = None;
            object.recall(&mut self.starts, inventory);
        }
        let now = Instant::now();
        let is_due = |object: &Wanted| object.due_at().is_some_and(|at| at <= now);
        self.open_way(inventory, is_due).await;
        let mut waves = BTreeMap::<_, Vec<_>>::new();
        self.objects.iter_mut().for_each(|object| waves.entry(object.order()).or_default().push(object));
        let mut unhealthy = self.applier.peers.awaited(&inventory.depends_on);
        while let Some((order, mut wave)) = waves.pop_first() {
            let mut stages = BTreeMap::<_, Vec<_>>::new();
            for object in &mut wave {
                object.waits_for = unhealthy.clone().filter(|_| !object.was_applied && !object.is_applied());
                if let Some(stage) = object.target.as_ref().map(|target| target.id.stage())
                    && is_due(object)
                    && object.prepare(&mut self.starts, inventory)
                {
                    stages.entry(stage).or_default().push(object);
                }
            }
            for mut stage in stages.into_values() {
                for batch in stage.chunks_mut(4 * crate::CONCURRENCY) {
                    let answers =
                        join_all(batch.iter_mut().map(|object| object.apply(&self.applier, &self.owner, inventory)))
                            .await;
                    for (object, answer) in
                        batch.iter_mut().zip(answers).filter_map(|(object, answer)| Some((object, answer?)))
                    {
                        object.conclude(answer, &self.applier, &self.owner, &mut self.starts, inventory);
                    }
                }
            }
            if unhealthy.is_none() && order.is_some() && !waves.is_empty() {
                unhealthy = wave.iter().find(|object| object.holds_up()).map(|object| object.name());
            }
        }
        for applied in
            self.objects.iter().filter(|object| object.fingerprint.is_some()).flat_map(|object| &object.target)
        {
            inventory.unconfirmed.remove(&applied.id);
        }
        if !inventory.releases.is_empty() && !inventory.observe_only && self.conduct.is_some() {
            let is_done =
                |object: &Wanted| if object.role.rank == 0 { object.is_applied() } else { !object.holds_up() };
            hooks::advance(&mut inventory.releases, self.objects.iter().map(|object| (&object.role, is_done(object))));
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
        self.prune_objects(inventory, disposal).await;
        self.close_ways(inventory).await;
    }

    async fn prune_objects(&mut self, inventory: &mut Inventory, disposal: Disposal) {
        self.spared = None;
        if inventory.observe_only && self.conduct.is_some() {
            return;
        }
        let disposal = if inventory.observe_only { Disposal::Release } else { disposal };
        let is_ending = self.conduct.is_none() && disposal == Disposal::Delete && !inventory.objects.is_empty();
        if let Some(dependent) = self.applier.peers.dependent(&self.owner.name).filter(|_| is_ending) {
            self.spared =
                Some(Health::Progressing(format!("its removal waits for that of {dependent}, which depends on it")));
            self.prune_retry = None;
            return;
        }
        let wanted: BTreeSet<_> = self.targets().map(|target| &target.id).collect();
        let mut surplus: Vec<_> = inventory.objects.iter().filter(|id| !wanted.contains(id)).cloned().collect();
        let is_sick = |target: &Target| {
            target.id.is_workload() && target.watch.get(&target.id).is_none_or(|seen| seen.health != Health::Ready)
        };
        let is_held = !self.is_applied() || (surplus.iter().any(ObjectId::is_workload) && self.targets().any(is_sick));
        let spared = |id| Health::Progressing("what was dropped is pruned once the rest is in place".to_owned()).of(id);
        self.spared = surplus.first().filter(|_| is_held).map(spared);
        if is_held {
            self.prune_retry = None;
        }
        if is_held || self.prune_retry.as_ref().is_some_and(|retry| retry.at > Instant::now()) {
            return;
        }
        let mut outcome = self.open_way_out(&mut surplus, inventory).await.err().unwrap_or(Health::Ready);
        if outcome == Health::Ready && !surplus.is_empty() {
            let wanted =
                self.targets().filter_map(|target| target.watch.get(&target.id)).map(|seen| seen.uid).collect();
            outcome = Pruning {
                applier: &self.applier,
                owner: &self.owner,
                disposal,
                wanted,
                is_last: self.conduct.is_none(),
            }
            .run(surplus, inventory)
            .await;
        }
        let previous = self.prune_retry.take();
        if outcome != Health::Ready {
            self.prune_retry = Retry::after(previous, outcome);
        }
    }

    /// Looks into the pods of the workloads that are not healthy, starting with the `divided` one.
    pub async fn health(&mut self, divided: Option<Share<'_>>) -> Health {
        let sick =
            self.objects.iter().map(|object| (object.health(), object)).filter(|(health, _)| *health != Health::Ready);
        let mut sick: Vec<_> = sick.map(|(health, object)| (health.of(object.name()), object.suspects())).collect();
        sick.sort();
        let first = divided.and_then(|share| self.workload(share)?.suspects());
        let others = sick.iter().filter_map(|(_, pods)| pods.clone()).take(MAX_DIAGNOSED);
        let diagnosed: Vec<_> = first.into_iter().chain(others).collect();
        self.pod_watches.retain(|pods, _| diagnosed.contains(pods));
        for pods in diagnosed {
            self.pod_watches
                .entry(pods)
                .or_insert_with_key(|pods| PodWatch::start(self.applier.client.clone(), pods, self.waker.clone()));
        }
        join_all(self.pod_watches.values().map(PodWatch::started)).await;
        let explained =
            sick.into_iter().map(|(health, pods)| match pods.and_then(|pods| self.pod_watches.get(&pods)?.trouble()) {
                Some(trouble) => health.map(|reason| format!("{reason}: {trouble}")),
                None => health,
            });
        let pruning = self.prune_retry.iter().chain(&self.unbind_retry).map(|retry| retry.problem.clone());
        let health = Health::worst(explained.chain(pruning).chain(self.spared.clone()));
        self.applier
            .peers
            .update(&self.owner.name, |peer| peer.is_ready = health == Health::Ready && self.conduct.is_some());
        health
    }

    /// How the objects differ from their manifests and are left so; empty if they do not.
    pub fn drift(&self) -> String {
        sample(
            self.objects.iter().filter_map(|object| object.drift().map(|drift| format!("{}: {drift}", object.name()))),
            "; ",
        )
    }

    /// Resolves when another pass may have something to do.
    pub async fn changed(&self) {
        let pruning =
            self.prune_retry.iter().filter(|_| self.is_applied()).chain(&self.unbind_retry).map(|retry| retry.at);
        match self.objects.iter().filter_map(Wanted::due_at).chain(pruning).min() {
            Some(at) => drop(tokio::time::timeout_at(at, self.waker.notified()).await),
            None => self.waker.notified().await,
        }
    }

    fn is_applied(&self) -> bool {
        self.objects.iter().all(Wanted::is_applied)
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.objects.iter().filter_map(|object| object.target.as_ref())
    }

    fn locate_remembered(&mut self) {
        let mut taken: BTreeSet<_> = self.targets().map(|target| target.id.clone()).collect();
        for object in self.objects.iter_mut().filter(|object| object.target.is_none()) {
            let manifest = &object.manifest;
            let Some(kind) = self.applier.discovery.remembered(&manifest.api_version, &manifest.kind) else { continue };
            let id = kind.locate(manifest, &self.default_namespace);
            if let Some(Err(why)) = self.owner.tenancy.as_ref().map(|tenancy| tenancy.admit(&id, &self.applier.home)) {
                object.retry = Retry::after(object.retry.take(), Health::Failed(why));
            } else if taken.insert(id.clone()) {
                object.target = Some(Target { id, watch: self.applier.watches.of(&kind) });
                object.retry = None;
            } else {
                let problem =
                    Health::Failed("it is declared twice, and its kind has no namespaces; keep one".to_owned());
                object.retry = Retry::after(object.retry.take(), problem);
            }
        }
        let takes = self.conduct.as_ref().is_some_and(|conduct| !conduct.observe_only);
        let is_complete = self.objects.iter().all(|object| object.target.is_some());
        self.applier.peers.update(&self.owner.name, |peer| {
            // Until all are located, what it wanted before may be among them.
            if is_complete || !takes {
                peer.wishes.clear();
            }
            // A hook that lies dormant would not answer for what it was handed.
            let awake = self.objects.iter().filter(|object| takes && !object.role.is_dormant);
            peer.wishes.extend(awake.flat_map(|object| &object.target).map(|target| target.id.clone()));
        });
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        self.applier.peers.leave(&self.owner.name, &self.waker);
    }
}

//! One application's Deliveries, joined with what its clusters say, for the length of a pass.

mod storing;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use atoll_api::{
    APPLICATION_LABEL, Application, Cluster, ClusterName, ClusterState, Content, Decision, Delivery, Journal, Phase,
    Progress, Revision, Rights,
};
use atoll_gateway::Heard;
use atoll_proto::wire::{AppKey, Report, Run, State};
use atoll_scheduler::{Goal, Pace};
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
pub(super) use storing::write_slices;
use tokio::time::Instant;

use super::{
    Setback,
    progress::{self, Rendering},
    revision::Unwritten,
    stall,
};
use crate::{cache::Key, content, hub::Hub};

/// An agent's word on a revision above this is not believed, so that it cannot use up the numbers.
const MAX_REVISION: i64 = 1 << 40;

pub(super) struct Ledger {
    pub(super) key: Key,
    pub(super) opened: Instant,
    pub(super) slices: BTreeMap<u32, Arc<Delivery>>,
    pub(super) decisions: Arc<BTreeMap<ClusterName, Decision>>,
    pub(super) journal: Journal,
    pub(super) rights: Option<Rights>,
    /// The highest revision that clusters have been ordered back from.
    pub(super) undone: Option<i64>,
    /// The sequence of lost decisions that have just been taken up from the clusters, or else 0.
    pub(super) overtaken: i64,
    /// Nothing hangs on the end of a rollout, so that is not worth a write of its own.
    is_plain: bool,
    /// What each cluster has last said: to this hub or, failing that, to the one before it.
    pub(super) progress: BTreeMap<ClusterName, Progress>,
    /// Each with whether its cluster is still connected.
    pub(super) reports: BTreeMap<ClusterName, (Arc<Report>, bool)>,
    /// Those that have yet to tell this hub what they hold.
    pub(super) unheard: BTreeSet<ClusterName>,
    /// Those that a stored status names, and that had no decision when this was opened.
    departed: Vec<ClusterName>,
    /// Those that are ready, which no stored status says.
    newly_ready: Vec<ClusterName>,
    /// The newest revision, if that is to be stored along with the decisions.
    pub(super) unwritten: Option<Unwritten>,
    /// Every revision that a Revision or a Delivery knows of.
    contents: BTreeMap<i64, Content>,
}

impl Ledger {
    pub(super) fn open(hub: &Hub, app: &Application) -> Result<Self, Setback> {
        let key = Key::of(&app.metadata);
        let unreadable = |kind: &str, invalid: Arc<kube::core::error_boundary::InvalidObject>| {
            let name = invalid.metadata.name.as_deref().unwrap_or_default();
            stall(
                "RecordUnreadable",
                format!("nothing changes while the hub cannot read the {kind} {name}: {}", invalid.error),
            )
        };
        let mut ledger = Self {
            key,
            opened: Instant::now(),
            slices: BTreeMap::new(),
            decisions: Arc::default(),
            journal: Journal::default(),
            rights: None,
            undone: None,
            overtaken: 0,
            is_plain: Pace::check(app.spec.rollout.as_ref()).is_ok_and(|pace| pace.is_plain()),
            progress: BTreeMap::new(),
            reports: BTreeMap::new(),
            unheard: BTreeSet::new(),
            departed: Vec::new(),
            newly_ready: Vec::new(),
            unwritten: None,
            contents: BTreeMap::new(),
        };
        for (number, delivery) in hub.deliveries.numbered(&ledger.key) {
            let delivery = delivery.map_err(|invalid| unreadable("Delivery", invalid))?;
            delivery.spec.revisions.iter().for_each(|content| ledger.add(content.clone()));
            ledger.slices.insert(number, delivery);
        }
        let decisions = ledger.slices.values().flat_map(|slice| &slice.spec.clusters);
        ledger.decisions = Arc::new(decisions.map(|decision| (decision.name.clone(), decision.clone())).collect());
        let specs = || ledger.slices.values().map(|slice| &slice.spec);
        ledger.journal = specs().find_map(|spec| spec.journal.clone()).unwrap_or_default();
        (ledger.rights, ledger.undone) =
            (specs().find_map(|spec| spec.rights.clone()), specs().filter_map(|spec| spec.undone).max());
        let told =
            app.status.as_ref().and_then(|status| status.rollout.as_ref()).filter(|told| told.phase == Phase::Complete);
        if let Some(course) =
            ledger.journal.rollout.as_mut().filter(|course| !course.reopened && course.failure.is_none())
        {
            course.complete |= told.is_some_and(|told| told.revision == course.revision);
        }
        let progress = ledger.slices.values().flat_map(|slice| &slice.status).flat_map(|status| &status.clusters);
        let (current, departed): (Vec<_>, Vec<_>) =
            progress.partition(|progress| ledger.decisions.contains_key(&progress.name));
        ledger.departed = departed.into_iter().map(|progress| progress.name.clone()).collect();
        ledger.progress = current.into_iter().map(|progress| (progress.name.clone(), progress.clone())).collect();
        for revision in hub.revisions.numbered::<i64>(&ledger.key).into_values() {
            ledger.add(revision.map_err(|invalid| unreadable("Revision", invalid))?.spec.content.clone());
        }
        Ok(ledger)
    }

    /// Takes in the latest from the clusters that have a decision.
    pub(super) fn listen(&mut self, hub: &Hub) {
        self.hear(hub, hub.fleet.heard(&self.app_key(), self.decisions.keys()));
    }

    /// The same from those of the chosen clusters that have none yet.
    pub(super) fn listen_to_newcomers<'a>(&mut self, hub: &Hub, chosen: impl Iterator<Item = &'a ClusterName>) {
        let newcomers: Vec<_> = chosen.filter(|name| !self.decisions.contains_key(*name)).collect();
        self.hear(hub, hub.fleet.heard(&self.app_key(), newcomers));
    }

    /// That of the latest decisions that are stored.
    pub(super) fn sequence(&self) -> i64 {
        self.slices.values().map(|slice| slice.spec.sequence).max().unwrap_or(0)
    }

    pub(super) fn app_key(&self) -> AppKey {
        AppKey::new(&self.key.namespace, &self.key.name)
    }

    fn hear(&mut self, hub: &Hub, news: Vec<(ClusterName, Heard)>) {
        let (now, nothing) = (Timestamp::now(), Report { state: State::Removed.into(), ..Report::default() });
        for (name, heard) in news {
            let report = match &heard {
                Heard::NotYet => None,
                Heard::HoldsNothing => Some(&nothing),
                Heard::Report { report, .. } => Some(&**report),
            };
            let after = progress::next(&name, report, self.rendering(hub, &name), self.progress.get(&name), now);
            match report {
                Some(_) => self.unheard.remove(&name),
                None => self.unheard.insert(name.clone()),
            };
            if let Heard::Report { report, connected } = heard {
                self.reports.insert(name.clone(), (report, connected));
            }
            let is_ready = |said: Option<&Progress>| said.is_some_and(|said| said.state == ClusterState::Ready);
            if is_ready(after.as_ref()) && !is_ready(self.progress.get(&name)) {
                self.newly_ready.push(name.clone());
            }
            match after {
                Some(after) => self.progress.insert(name, after),
                None => self.progress.remove(&name),
            };
        }
    }

    fn rendering(&self, hub: &Hub, name: &ClusterName) -> Option<Rendering> {
        // Most applications have none, and are spared the search.
        self.contents.values().find(|content| content.varies)?;
        let decision = self.decisions.get(name).filter(|decision| decision.removal.is_none())?;
        let content = self.contents.get(&decision.revision).filter(|content| content.varies)?;
        let rendered =
            hub.fleet.rendered(name, &self.app_key()).filter(|rendered| rendered.recipe.to_string() == content.digest);
        Some(Rendering {
            revision: content.number,
            waits: rendered.as_ref().is_some_and(|rendered| rendered.standby.is_some()),
            outcome: rendered.map(|rendered| rendered.outcome.clone()),
            is_renewing: hub.renderings.is_renewing(&self.key, name, content.number),
        })
    }

    pub(super) fn add(&mut self, content: Content) {
        self.contents.entry(content.number).or_insert(content);
    }

    /// Sets aside newest revisions whose content was never stored, for when the sources cannot give it again.
    pub(super) fn drop_hollow_revisions(&mut self, hub: &Hub) {
        let is_stored = |content: &Content| content.digest.parse().is_ok_and(|digest| content::is_stored(hub, digest));
        let is_whole =
            |content: &Content| is_stored(content) && hub.revisions.get(&self.numbered(content.number)).is_some();
        let mut latest = self.contents.values().rev();
        if let (Some(newest), Some(previous)) = (latest.next(), latest.next())
            && self.is_one_step()
            && !is_whole(newest)
            && is_whole(previous)
        {
            self.take_back(newest.number, previous.number);
        }
        while self.newest().is_some_and(|newest| !is_stored(newest) && !self.uses(newest.number)) {
            self.contents.pop_last();
        }
    }

    /// Undoes a small edit whose Delivery has landed without the rest, unless a cluster may have it.
    fn take_back(&mut self, edit: i64, previous: i64) {
        let is_held = self.highest_held() >= edit
            || self.progress.values().any(|said| said.revision == Some(edit))
            || self.unheard.iter().any(|name| !self.progress.contains_key(name));
        let Some(course) = self.journal.rollout.as_mut().filter(|course| course.revision == edit && !is_held) else {
            return;
        };
        (course.revision, course.complete) = (previous, course.from == Some(previous));
        course.from.take_if(|from| *from == previous);
        self.journal.endings.pop_if(|ending| ending.revision == previous);
        for decision in Arc::make_mut(&mut self.decisions).values_mut().filter(|decision| decision.revision == edit) {
            decision.revision = previous;
        }
        self.contents.remove(&edit);
    }

    /// Whether a cluster has a decision again while a stored status still tells of its last stay, which the next pass
    /// would take for news of this one.
    pub(super) fn has_returner(&self) -> bool {
        self.departed.iter().any(|name| self.decisions.contains_key(name))
    }

    /// Whether a cluster is given another share while no stored status says that it is ready, so that the next pass would
    /// take it for broken.
    pub(super) fn has_unrecorded_adjustment(&self) -> bool {
        let mut told = self.newly_ready.iter().filter_map(|name| self.decisions.get(name).zip(self.progress.get(name)));
        told.any(|(decision, said)| {
            said.revision == Some(decision.revision) && said.tailoring != decision.tailoring.id()
        })
    }

    pub(super) fn newest(&self) -> Option<&Content> {
        self.contents.values().next_back()
    }

    /// An edit goes above whatever the clusters hold, which is how a person overrules [`Self::ahead`]. A first revision
    /// does not, since that may be an old Application being restored.
    pub(super) fn next_number(&self, seen_before: i64) -> i64 {
        self.newest().map_or(1, |newest| {
            newest.number.max(self.highest_held()).max(seen_before).max(self.undone.unwrap_or(0)) + 1
        })
    }

    pub(super) fn highest_held(&self) -> i64 {
        self.held().map(|(_, run)| run.revision).max().unwrap_or(0)
    }

    pub(super) fn newest_revision(&self, hub: &Hub) -> Option<Arc<Revision>> {
        let unwritten = self.unwritten.as_ref().map(|unwritten| unwritten.revision.clone());
        unwritten.or_else(|| hub.revisions.get(&self.numbered(self.newest()?.number))?.ok())
    }

    /// Whether a revision goes to all its clusters with one write, and no rollback could need it.
    pub(super) fn is_one_step(&self) -> bool {
        self.is_plain && self.slices.len() == 1
    }

    /// The one that its clusters are to have in the end, which after a rollback is not the newest.
    pub(super) fn aimed_revision(&self, hub: &Hub) -> Option<Arc<Revision>> {
        let newest = self.newest()?.number;
        let aim = self.journal.rollout.as_ref().filter(|course| course.revision == newest).map(|course| course.aim());
        aim.and_then(|aim| hub.revisions.get(&self.numbered(aim))?.ok()).or_else(|| self.newest_revision(hub))
    }

    pub(super) fn content(&self, revision: i64) -> Option<&Content> {
        self.contents.get(&revision)
    }

    /// The newest revision that is sure to have this content.
    pub(super) fn revision_of(&self, digest: &str) -> Option<i64> {
        self.contents.values().rfind(|content| content.digest == digest).map(|content| content.number)
    }

    /// Of the clusters that hold newer content than the hub knows, as after a restore from an old backup, the furthest.
    pub(super) fn ahead(&self) -> Option<(ClusterName, i64)> {
        self.ahead_of(self.newest()?)
    }

    pub(super) fn ahead_of(&self, newest: &Content) -> Option<(ClusterName, i64)> {
        let is_ahead =
            |run: &Run| run.revision > newest.number.max(self.undone.unwrap_or(0)) && run.digest != newest.digest;
        let furthest = self.held().filter(|(_, run)| is_ahead(run)).min_by_key(|(_, run)| -run.revision);
        furthest.map(|(name, run)| (name.clone(), run.revision))
    }

    /// The reports that this hub has had.
    pub(super) fn reports(&self) -> impl Iterator<Item = (&ClusterName, &Report)> {
        self.reports.iter().map(|(name, (report, _))| (name, &**report))
    }

    pub(super) fn uses(&self, revision: i64) -> bool {
        self.journal.rollout.as_ref().is_some_and(|course| course.from == Some(revision))
            || self.decisions.values().any(|decision| decision.revision == revision)
            || self.progress.values().any(|progress| progress.revision == Some(revision))
    }

    /// Whether each cluster gets a rendering of a revision.
    pub(super) fn varies(&self, revision: i64) -> bool {
        self.contents.get(&revision).is_none_or(|content| content.varies)
    }

    pub(super) fn step(&mut self, hub: &Hub, goal: Goal<'_>) {
        self.decisions =
            atoll_scheduler::step(&self.decisions, goal, |name| self.sight(hub, name), Timestamp::now()).into();
    }

    pub(super) fn adopt(&mut self, next: BTreeMap<ClusterName, Decision>) {
        let goes_back = |new: &Decision| self.decisions.get(&new.name).is_some_and(|old| new.revision < old.revision);
        let newest = self.newest().map(|newest| newest.number);
        if next.values().any(|decision| Some(decision.revision) < newest && goes_back(decision)) {
            self.undone = self.undone.max(newest);
        }
        self.decisions = next.into();
    }

    /// The key of one of the application's Revisions or Deliveries.
    pub(super) fn numbered(&self, number: i64) -> Key {
        self.key.sibling(format!("{}-{number}", self.key.name))
    }

    /// It belongs to the application by name and label. An owner reference would have it collected after a restore.
    pub(super) fn child_metadata(&self, number: i64) -> ObjectMeta {
        ObjectMeta {
            labels: Some([(APPLICATION_LABEL.to_owned(), self.key.name.clone())].into()),
            ..self.numbered(number).metadata()
        }
    }

    fn held(&self) -> impl Iterator<Item = (&ClusterName, &Run)> {
        let running = self.reports.iter().filter(|(_, (report, _))| report.state() != State::Removing);
        running.filter_map(|(name, (report, _))| {
            Some((name, report.held.as_ref().filter(|run| run.revision < MAX_REVISION)?))
        })
    }
}

/// A Cluster that exists and decodes.
pub(super) fn cluster(hub: &Hub, name: &ClusterName) -> Option<Arc<Cluster>> {
    // A pass asks while it holds the roster for the scheduler.
    hub.roster.read_recursive().members.get(name).map(|(cluster, _)| cluster.clone())
}

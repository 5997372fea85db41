//! One application's Deliveries, joined with what its clusters say, for the length of a pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use atoll_api::{
    APPLICATION_LABEL, Application, Cluster, ClusterName, ClusterState, Content, Decision, Delivery, DeliverySpec,
    Progress, Revision, Standing, Verdict, whole_seconds,
};
use atoll_gateway::Heard;
use atoll_proto::wire::{AppKey, Report, Run, State};
use atoll_scheduler::{Goal, Sighting};
use atoll_service::{clip, tolerate};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ObjectMeta, PostParams},
    core::Status,
};

use super::{Setback, stall};
use crate::{
    cache::Key,
    controller::{self, FINALIZER},
    hub::Hub,
};

/// With 500 to a Delivery, that keeps it far below what etcd takes.
const MAX_MESSAGE_BYTES: usize = 600;
/// An agent's word on a revision above this is not believed, so that it cannot use up the numbers.
const MAX_REVISION: i64 = 1 << 40;

pub(super) struct Ledger {
    pub(super) key: Key,
    pub(super) slices: BTreeMap<u32, Arc<Delivery>>,
    pub(super) decisions: BTreeMap<ClusterName, Decision>,
    /// What each cluster has last said: to this hub or, failing that, to the one before it.
    pub(super) progress: BTreeMap<ClusterName, Progress>,
    reports: BTreeMap<ClusterName, Arc<Report>>,
    connected: BTreeSet<ClusterName>,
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
            slices: BTreeMap::new(),
            decisions: BTreeMap::new(),
            progress: BTreeMap::new(),
            reports: BTreeMap::new(),
            connected: BTreeSet::new(),
            contents: BTreeMap::new(),
        };
        for (number, delivery) in hub.deliveries.numbered(&ledger.key) {
            let delivery = delivery.map_err(|invalid| unreadable("Delivery", invalid))?;
            delivery.spec.revisions.iter().for_each(|content| ledger.add(content.clone()));
            ledger
                .decisions
                .extend(delivery.spec.clusters.iter().map(|decision| (decision.name.clone(), decision.clone())));
            let progress = delivery.status.iter().flat_map(|status| &status.clusters);
            ledger.progress.extend(progress.map(|progress| (progress.name.clone(), progress.clone())));
            ledger.slices.insert(number, delivery);
        }
        ledger.progress.retain(|name, _| ledger.decisions.contains_key(name));
        for revision in hub.revisions.numbered::<i64>(&ledger.key).into_values() {
            ledger.add(revision.map_err(|invalid| unreadable("Revision", invalid))?.spec.content.clone());
        }
        Ok(ledger)
    }

    /// Takes in the latest from the clusters that have a decision, and from `others`.
    pub(super) fn listen<'a>(&mut self, hub: &Hub, others: impl IntoIterator<Item = &'a ClusterName>) {
        let mut clusters: BTreeSet<_> = self.decisions.keys().collect();
        for other in others {
            clusters.insert(other);
        }
        let now = Timestamp::now();
        for (name, heard) in hub.fleet.heard(&AppKey::new(&self.key.namespace, &self.key.name), clusters) {
            let before = self.progress.remove(&name);
            let after = match heard {
                Heard::NotYet => before,
                Heard::HoldsNothing => None,
                Heard::Report { report, connected } => {
                    self.connected.extend(connected.then(|| name.clone()));
                    self.reports.insert(name.clone(), report.clone());
                    progress(&name, &report, before, now)
                }
            };
            self.progress.extend(after.map(|after| (name, after)));
        }
    }

    pub(super) fn add(&mut self, content: Content) {
        self.contents.entry(content.number).or_insert(content);
    }

    pub(super) fn newest(&self) -> Option<&Content> {
        self.contents.values().next_back()
    }

    /// An edit goes above whatever the clusters hold, which is how a person overrules [`Self::ahead`]. A first revision
    /// does not, since that may be an old Application being restored.
    pub(super) fn next_number(&self, seen_before: i64) -> i64 {
        self.newest().map_or(1, |newest| newest.number.max(self.highest_held()).max(seen_before) + 1)
    }

    pub(super) fn highest_held(&self) -> i64 {
        self.held().map(|(_, run)| run.revision).max().unwrap_or(0)
    }

    pub(super) fn newest_revision(&self, hub: &Hub) -> Option<Arc<Revision>> {
        hub.revisions.get(&self.numbered(self.newest()?.number))?.ok()
    }

    /// The stall for a cluster that holds newer content than the hub knows, as after a restore from an old backup.
    pub(super) fn ahead(&self) -> Option<Verdict> {
        let newest = self.newest()?;
        let (cluster, run) =
            self.held().find(|(_, run)| run.revision > newest.number && run.digest != newest.digest)?;
        let message = format!(
            "{cluster} holds revision {}, and the hub knows only revision {}, so nothing is sent; restore the missing records, or edit the sources to make a new revision",
            run.revision, newest.number
        );
        Some(Standing::Stalled.because("ClusterAhead", message))
    }

    pub(super) fn uses(&self, revision: i64) -> bool {
        self.decisions.values().any(|decision| decision.revision == revision)
            || self.progress.values().any(|progress| progress.revision == Some(revision))
    }

    pub(super) fn step(&mut self, hub: &Hub, goal: Goal<'_>) {
        self.decisions = atoll_scheduler::step(&self.decisions, goal, |name| self.sight(hub, name), Timestamp::now());
    }

    /// Stores the decisions. `suspended` withholds even those that were stored before.
    pub(super) async fn store(&mut self, hub: &Hub, suspended: bool) -> kube::Result<()> {
        let homes: BTreeMap<_, _> = self
            .slices
            .iter()
            .flat_map(|(number, slice)| slice.spec.clusters.iter().map(move |decision| (&decision.name, *number)))
            .collect();
        let mut dealt = atoll_scheduler::slice(&self.decisions, |name| homes.get(name).copied());
        let emptied: Vec<_> = self.slices.keys().copied().filter(|number| !dealt.contains_key(number)).collect();
        let deliveries = Api::<Delivery>::namespaced(hub.client.clone(), &self.key.namespace);
        while let Some((number, clusters)) = dealt.pop_first() {
            let used: BTreeSet<_> = clusters.iter().map(|decision| decision.revision).collect();
            let revisions = used.iter().filter_map(|number| self.contents.get(number)).cloned().collect();
            let spec = DeliverySpec { application: self.key.name.clone(), suspended, revisions, clusters };
            let written = match self.slices.get(&number) {
                Some(old) if old.spec == spec => continue,
                Some(old) => {
                    let new = Delivery { metadata: old.metadata.clone(), spec, status: None };
                    deliveries.replace(&old.name_any(), &PostParams::default(), &new).await?
                }
                None => {
                    let metadata = ObjectMeta {
                        finalizers: Some(vec![FINALIZER.to_owned()]),
                        ..self.child_metadata(number.into())
                    };
                    deliveries.create(&PostParams::default(), &Delivery { metadata, spec, status: None }).await?
                }
            };
            self.slices.insert(number, hub.deliveries.note(written));
        }
        for empty in emptied.iter().filter_map(|number| self.slices.remove(number)) {
            controller::release(hub, &hub.deliveries, &empty).await?;
            tolerate(deliveries.delete(&empty.name_any(), &DeleteParams::default()).await, Status::is_not_found)?;
            hub.deliveries.note_deleted(&Key::of(&empty.metadata));
        }
        Ok(())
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
        let running = self.reports.iter().filter(|(_, report)| report.state() != State::Removing);
        running
            .filter_map(|(name, report)| Some((name, report.held.as_ref().filter(|run| run.revision < MAX_REVISION)?)))
    }

    fn sight(&self, hub: &Hub, name: &ClusterName) -> Sighting {
        let (cluster, progress, report) = (cluster(hub, name), self.progress.get(name), self.reports.get(name));
        // A stored report is not enough to give anything up on: it may be from long before this hub started.
        let live = report
            .filter(|_| self.connected.contains(name) && cluster.as_ref().is_some_and(|cluster| cluster.is_ready()));
        let told = self.decisions.get(name).map(|decision| decision.tailoring.id());
        let is_current = told.zip(progress).is_some_and(|(told, progress)| told == progress.tailoring);
        let ready = |report: &Arc<Report>| Some(report.ready_replicas.min(report.held.as_ref()?.share()?.replicas));
        Sighting {
            registered: cluster.is_some(),
            healthy_at: live
                .filter(|report| report.state() == State::Ready && is_current)
                .and_then(|report| Some(report.held.as_ref()?.revision)),
            ready_replicas: live.and_then(ready).unwrap_or(0),
            arrived: progress.is_some_and(|progress| progress.arrived),
            removed: report.filter(|report| report.state() == State::Removed).map(|report| report.removal),
        }
    }
}

/// A Cluster that exists and decodes.
pub(super) fn cluster(hub: &Hub, name: &ClusterName) -> Option<Arc<Cluster>> {
    hub.clusters.get(&Key::global(name.as_str()))?.ok()
}

fn progress(name: &ClusterName, report: &Report, before: Option<Progress>, now: Timestamp) -> Option<Progress> {
    let (state, message) = match (&report.declined, report.state()) {
        (Some(declined), _) if declined.revision == 0 => (ClusterState::Removing, declined.reason.clone()),
        (Some(declined), _) => {
            (ClusterState::Failed, format!("revision {} was not taken: {}", declined.revision, declined.reason))
        }
        (None, State::Removed) => return None,
        (None, State::Removing) => (ClusterState::Removing, report.message.clone()),
        (None, State::Ready) => (ClusterState::Ready, String::new()),
        (None, State::Failed) => (ClusterState::Failed, report.message.clone()),
        (None, State::Progressing | State::Unspecified) => (ClusterState::Progressing, report.message.clone()),
    };
    let revision = report.held.as_ref().map(|run| run.revision);
    let arrived = state != ClusterState::Removing && before.as_ref().is_some_and(|before| before.arrived);
    let tailoring =
        report.held.as_ref().and_then(|run| run.tailoring.as_ref()).map(|tailoring| clip(&tailoring.id, 32));
    let since = before
        .filter(|before| before.state == state && before.revision == revision && before.tailoring == tailoring)
        .map(|before| before.since);
    Some(Progress {
        name: name.clone(),
        revision,
        tailoring,
        ready_replicas: report.held.as_ref().and_then(Run::share).map(|_| report.ready_replicas),
        declined: report.declined.as_ref().map(|declined| declined.revision).filter(|revision| *revision > 0),
        state,
        message: clip(&message, MAX_MESSAGE_BYTES),
        since: since.unwrap_or_else(|| whole_seconds(now)),
        arrived: arrived || report.state() == State::Ready,
    })
}

//! A new value of a Secret or of a Cluster's field makes no revision, and passes no stage. It still reaches no more
//! clusters at once than `maxUnavailable` allows, and none that is frozen.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use atoll_api::{Application, ClusterName, ClusterState, Content, Held};
use atoll_gateway::{Heard, Rendered};
use atoll_proto::wire::{AppKey, Report, State};
use atoll_scheduler::Pace;

use crate::{cache::key_of, hold, hub::Hub, restoration};

/// The clusters that were healthy when they were given new objects, and are not yet again; each with its revision then.
pub(super) type Renewing = BTreeMap<ClusterName, i64>;

pub(super) struct Turns<'a> {
    hub: &'a Hub,
    app: &'a AppKey,
    /// Less what a rollout uses.
    budget: usize,
    /// When the clusters that have not been heard from cease to count against it.
    pub(super) grows_in: Option<Duration>,
    /// What each cluster that might have to wait is to run, whether it is frozen, and whether it may run that already.
    orders: BTreeMap<ClusterName, (Content, bool, bool)>,
    pub(super) renewing: Renewing,
    pub(super) has_waiters: bool,
}

impl<'a> Turns<'a> {
    pub(super) fn new(hub: &'a Hub, key: &'a AppKey, app: &Application, mut renewing: Renewing) -> Self {
        let slices: Vec<_> = hub.deliveries.numbered::<u32>(&key_of(key)).into_values().flatten().collect();
        let pace = Pace::check(app.spec.rollout.as_ref());
        let budget_of = |count| pace.as_ref().map_or(1, |pace| pace.budget(count));
        let running = slices.iter().flat_map(|slice| &slice.spec.clusters).filter(|it| it.removal.is_none());
        let budget = budget_of(running.clone().filter(|decision| !decision.leaving).count());
        // A copy that is leaving adds nothing to the budget. It takes its turn all the same, as it may be what serves.
        let copies = running.count();
        let is_bounded = budget_of(copies) < copies;
        let (mut orders, mut on_trial, frozen) = (BTreeMap::new(), Vec::new(), hold::frozen(hub, &key_of(key)));
        let course = slices.iter().find_map(|slice| slice.spec.journal.as_ref()?.rollout.as_ref());
        // One that has failed must not keep a revoked password in use.
        let rolling = course
            .filter(|course| is_bounded && !course.complete && course.failure.is_none())
            .map(|course| course.revision);
        for slice in &slices {
            let said: BTreeMap<_, _> =
                slice.status.iter().flat_map(|status| &status.clusters).map(|said| (&said.name, said)).collect();
            for decision in slice.spec.clusters.iter().filter(|decision| decision.removal.is_none()) {
                let content = slice.spec.revisions.iter().find(|content| content.number == decision.revision);
                let is_frozen = decision.held == Some(Held::Frozen)
                    || frozen.as_ref().map_or(true, |all| all.contains(&decision.name));
                let said = said.get(&decision.name);
                on_trial.extend(
                    (Some(decision.revision) == rolling && decision.excuse.is_none() && !decision.leaving)
                        .then_some(&decision.name),
                );
                // After a restore, no status says.
                let may_have_it = said.is_none_or(|said| said.revision == Some(decision.revision));
                // The hub before this one may have let it through.
                let adjusting = said.filter(|said| said.adjusting && said.state != ClusterState::Pending);
                if let Some(revision) = adjusting.and_then(|said| said.revision) {
                    renewing.entry(decision.name.clone()).or_insert(revision);
                }
                let content = content.filter(|_| is_frozen || is_bounded);
                orders
                    .extend(content.map(|content| (decision.name.clone(), (content.clone(), is_frozen, may_have_it))));
            }
        }
        let is_unproven = |heard: &Heard| match heard {
            Heard::Report { report, .. } => {
                report.state() != State::Ready || report.held.as_ref().map(|run| run.revision) != rolling
            }
            _ => true,
        };
        let mut turns = Self { hub, app: key, budget, grows_in: None, orders, renewing, has_waiters: false };
        turns.listen();
        let trials = hub.fleet.heard(key, on_trial);
        let in_use = trials.iter().filter(|(name, heard)| !turns.renewing.contains_key(name) && is_unproven(heard));
        turns.budget = turns.budget.saturating_sub(in_use.count());
        turns
    }

    /// Goes by the agents for whose turn has begun or ended, since a status may be late, or lost in a restore.
    fn listen(&mut self) {
        let (hub, key) = (self.hub, self.app);
        let grace = hub.grace_left().max(restoration::time_left(hub));
        self.renewing.retain(|name, _| self.orders.contains_key(name));
        let is_through = |name: &ClusterName, report: &Report| {
            let given = hub.fleet.rendered(name, key).and_then(|rendered| rendered.outcome.clone().ok());
            let held = report.held.as_ref().and_then(|run| run.digest.parse().ok());
            (report.state() == State::Ready && given.is_none_or(|given| Some(given) == held))
                || report.declined.is_some()
        };
        for (name, heard) in hub.fleet.heard(key, self.orders.keys()) {
            let is_noted = self.renewing.contains_key(&name);
            match heard {
                Heard::Report { report, .. } if (is_noted || report.adjusting) && is_through(&name, &report) => {
                    self.renewing.remove(&name);
                }
                Heard::Report { report, .. } if report.adjusting => {
                    self.renewing.extend(report.held.as_ref().map(|run| (name, run.revision)));
                }
                // It may be taking its turn, and still has time to say so.
                Heard::NotYet if grace.is_some() && !is_noted => {
                    (self.budget, self.grows_in) = (self.budget.saturating_sub(1), grace);
                }
                _ => {}
            }
        }
    }

    /// What a cluster is to be told of its rendering; `None` until it has said what it has.
    pub(super) fn admit(&mut self, cluster: &ClusterName, rendered: Arc<Rendered>) -> Option<Arc<Rendered>> {
        let (Some((content, is_frozen, may_have_it)), Ok(digest)) = (self.orders.get(cluster), &rendered.outcome)
        else {
            return Some(rendered);
        };
        let (report, is_connected) = match self.hub.fleet.heard(self.app, [cluster]).pop()?.1 {
            Heard::Report { report, connected } => (report, connected),
            Heard::NotYet if *may_have_it => {
                self.has_waiters = true;
                return None;
            }
            _ => return Some(rendered),
        };
        let held =
            report.held.as_ref().filter(|run| run.revision == content.number && report.state() != State::Removing);
        let Some(held) = held.and_then(|run| run.digest.parse().ok()).filter(|held| held != digest) else {
            return Some(rendered);
        };
        let may_go = match report.state() {
            _ if *is_frozen => false,
            _ if self.renewing.contains_key(cluster) => true,
            State::Ready => is_connected && self.renewing.len() < self.budget,
            _ => is_connected,
        };
        if may_go && report.state() == State::Ready {
            self.renewing.insert(cluster.clone(), content.number);
            self.hub.renderings.note_renewal(&key_of(self.app), cluster, content.number);
        }
        self.has_waiters |= !may_go;
        let waiting =
            || Rendered { recipe: rendered.recipe, outcome: Ok(*digest), standby: Some((content.clone(), held)) };
        Some(if may_go { rendered.clone() } else { Arc::new(waiting()) })
    }
}

//! For each cluster: what it has been ordered, and what it has said. All of it can be rebuilt, from the Deliveries and
//! from the agents, so none of it is stored.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use atoll_api::{ClusterName, Decision, Delivery};
use atoll_expr::Resources;
use atoll_proto::{
    Digest,
    wire::{AgentMessage, AppKey, Facts, Order, Report, State, order::Action},
};
use atoll_service::Inbox;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::order::Standing;

pub struct Fleet {
    lines: Mutex<HashMap<ClusterName, Line>>,
    announce: Box<dyn Fn(News<'_>) + Send + Sync>,
}

/// What needs another look.
#[derive(Clone, Copy, Debug)]
pub enum News<'a> {
    /// Its [`Presence`] has changed.
    Cluster(&'a ClusterName),
    /// A cluster's report of it has changed.
    Application(&'a AppKey),
    /// A cluster that has just connected is ready with it as ordered, and has nothing more to say.
    Confirmed(&'a AppKey),
}

/// What an agent has said of one application.
#[derive(Clone, Debug)]
pub enum Heard {
    /// It has not connected since this hub started.
    NotYet,
    HoldsNothing,
    Report {
        report: Arc<Report>,
        connected: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Presence {
    pub connected: bool,
    pub last_heard: Instant,
    pub facts: Facts,
    /// What it holds and has no order for.
    pub unclaimed: Vec<AppKey>,
}

/// An order to send.
pub(crate) struct Due {
    pub(crate) order: Order,
    /// The content that it names, if the agent has not said that it holds that.
    pub(crate) lacks: Option<Digest>,
}

/// There is an order and a report for each application on each cluster, so clusters share what they can of them.
#[derive(Default)]
struct Line {
    orders: BTreeMap<Arc<AppKey>, Arc<Standing>>,
    /// Without their `app`.
    reports: BTreeMap<Arc<AppKey>, Arc<Report>>,
    facts: Facts,
    last_heard: Option<Instant>,
    seat: Option<Arc<Seat>>,
}

/// A cluster's one live stream.
#[derive(Default)]
pub(crate) struct Seat {
    /// The applications whose orders it has yet to send.
    pub(crate) unsent: Inbox<Arc<AppKey>>,
    pub(crate) orders_read: watch::Sender<Option<u64>>,
    pub(crate) replaced: Notify,
}

impl Fleet {
    /// `announce` is called under a lock, and must only take note.
    pub fn new(announce: impl Fn(News<'_>) + Send + Sync + 'static) -> Self {
        Self { lines: Mutex::default(), announce: Box::new(announce) }
    }

    /// Follows a change to a stored Delivery. A decision that is gone is no longer sent, which orders nothing.
    pub fn follow(&self, old: Option<&Delivery>, new: Option<&Delivery>) {
        let Some(delivery) = new.or(old) else { return };
        let app =
            Arc::new(AppKey::new(delivery.metadata.namespace.clone().unwrap_or_default(), &delivery.spec.application));
        let mut next: BTreeMap<_, _> =
            old.iter().flat_map(|old| &old.spec.clusters).map(|decision| (&decision.name, None)).collect();
        let alike = |a: &Decision, b: &Decision| {
            (a.revision, &a.tailoring, &a.removal) == (b.revision, &b.tailoring, &b.removal)
        };
        for run in new.iter().flat_map(|new| new.spec.clusters.chunk_by(alike)) {
            let order = Standing::of(delivery, &run[0]).map(Arc::new);
            next.extend(run.iter().map(|decision| (&decision.name, order.clone())));
        }
        let mut lines = self.lines.lock();
        for (cluster, order) in next {
            let line = lines.entry(cluster.clone()).or_default();
            if line.orders.get(&app) == order.as_ref() {
                continue;
            }
            let was_unclaimed = line.is_unclaimed(&app);
            // A removal that is taken back may have been carried out, so what the agent said before it no longer counts.
            let is_removal = |order: &Arc<Standing>| !matches!(order.action, Action::Run(_));
            if line.orders.get(&app).is_some_and(is_removal) && order.as_ref().is_some_and(|order| !is_removal(order)) {
                line.reports.remove(&app);
            }
            match order {
                Some(order) => drop(line.orders.insert(app.clone(), order)),
                None => drop(line.orders.remove(&app)),
            }
            line.drop_spent_report(&app);
            line.seat.iter().for_each(|seat| seat.unsent.post(app.clone()));
            if line.is_unclaimed(&app) != was_unclaimed {
                (self.announce)(News::Cluster(cluster));
            }
        }
    }

    pub fn heard<'a>(
        &self,
        app: &AppKey,
        clusters: impl IntoIterator<Item = &'a ClusterName>,
    ) -> Vec<(ClusterName, Heard)> {
        let lines = self.lines.lock();
        let heard = |cluster| match lines.get(cluster).filter(|line: &&Line| line.last_heard.is_some()) {
            Some(line) => line
                .reports
                .get(app)
                .cloned()
                .map_or(Heard::HoldsNothing, |report| Heard::Report { report, connected: line.seat.is_some() }),
            None => Heard::NotYet,
        };
        clusters.into_iter().map(|cluster| (cluster.clone(), heard(cluster))).collect()
    }

    /// `None` if the cluster has not connected since this hub started.
    pub fn presence(&self, cluster: &ClusterName) -> Option<Presence> {
        let lines = self.lines.lock();
        let line = lines.get(cluster)?;
        Some(Presence {
            connected: line.seat.is_some(),
            last_heard: line.last_heard?,
            facts: line.facts.clone(),
            unclaimed: line.reports.keys().filter(|app| line.is_unclaimed(app)).map(|app| AppKey::clone(app)).collect(),
        })
    }

    /// The applications that have an order on any of some clusters.
    pub fn ordered_on<'a>(&self, clusters: impl Iterator<Item = &'a str>) -> BTreeSet<Arc<AppKey>> {
        let mut apps = BTreeSet::new();
        for cluster in clusters {
            apps.extend(self.lines.lock().get(cluster).into_iter().flat_map(|line| line.orders.keys().cloned()));
        }
        apps
    }

    /// For each cluster, what its agent last reported as allocatable and free. That is fresher than its status.
    pub fn capacities<'a>(
        &self,
        clusters: impl Iterator<Item = &'a ClusterName>,
    ) -> Vec<Option<(Resources, Resources)>> {
        let lines = self.lines.lock();
        let capacity = |facts: &Facts| Some((facts.allocatable?.into(), facts.free?.into()));
        clusters.map(|cluster| capacity(&lines.get(cluster)?.facts)).collect()
    }

    /// Takes an agent's first message in place of all that was known, and queues the orders that it does not answer.
    pub(crate) fn seat(&self, cluster: &ClusterName, hello: AgentMessage) -> Arc<Seat> {
        let seat = Arc::new(Seat { orders_read: watch::Sender::new(hello.orders_read), ..Seat::default() });
        let mut lines = self.lines.lock();
        let line = lines.entry(cluster.clone()).or_default();
        line.seat.replace(seat.clone()).iter().for_each(|former| former.replaced.notify_one());
        line.last_heard = Some(Instant::now());
        line.facts = hello.facts.unwrap_or_default();
        line.reports = hello
            .reports
            .into_iter()
            .filter_map(|mut report| Some((line.key(report.app.take()?), Arc::new(report))))
            .collect();
        for (app, order) in &line.orders {
            let answer = line.reports.get(app).filter(|report| report.answers(&order.action));
            if answer.is_none() {
                seat.unsent.post(app.clone());
            }
            let is_plain = answer.is_some_and(|report| {
                report.state() == State::Ready && report.drift.is_empty() && report.kept.is_empty()
            });
            (self.announce)(if is_plain { News::Confirmed(app) } else { News::Application(app) });
        }
        (self.announce)(News::Cluster(cluster));
        seat
    }

    pub(crate) fn hear(&self, cluster: &ClusterName, seat: &Arc<Seat>, message: AgentMessage) {
        let mut lines = self.lines.lock();
        let Some(line) = lines.get_mut(cluster).filter(|line| line.is_seated(seat)) else { return };
        line.last_heard = Some(Instant::now());
        seat.orders_read.send_if_modified(|read| std::mem::replace(read, message.orders_read) != message.orders_read);
        let mut changed = message.facts.map(|facts| line.facts = facts).is_some();
        for mut report in message.reports {
            let Some(app) = report.app.take().map(|app| line.key(app)) else { continue };
            let was_unclaimed = line.is_unclaimed(&app);
            if line.orders.contains_key(&app) || line.reports.contains_key(&app) || line.reports.len() < MAX_REPORTS {
                line.reports.insert(app.clone(), Arc::new(report));
                line.drop_spent_report(&app);
                changed |= line.is_unclaimed(&app) != was_unclaimed;
                (self.announce)(News::Application(&app));
            }
        }
        if changed {
            (self.announce)(News::Cluster(cluster));
        }
    }

    pub(crate) fn unseat(&self, cluster: &ClusterName, seat: &Arc<Seat>) {
        if let Some(line) = self.lines.lock().get_mut(cluster).filter(|line| line.is_seated(seat)) {
            line.seat = None;
            (self.announce)(News::Cluster(cluster));
        }
    }

    pub(crate) fn orders(&self, cluster: &ClusterName, apps: impl Iterator<Item = Arc<AppKey>>) -> Vec<Due> {
        let due = |app: Arc<AppKey>| {
            let lines = self.lines.lock();
            let line = lines.get(cluster)?;
            let standing = line.orders.get(&app)?;
            let running = line.reports.get(&app).filter(|report| report.state() != State::Removing);
            let held = running.and_then(|report| report.held.as_ref()).map(|run| &*run.digest);
            let lacks = standing.digest().filter(|digest| held != Some(digest)).and_then(|digest| digest.parse().ok());
            Some(Due { order: standing.order(&app)?, lacks })
        };
        apps.filter_map(due).collect()
    }

    pub(crate) fn may_fetch(&self, cluster: &ClusterName, app: &AppKey, digest: &str) -> bool {
        let lines = self.lines.lock();
        let order = lines.get(cluster).and_then(|line| line.orders.get(app));
        order.is_some_and(|order| !order.withheld && order.digest() == Some(digest))
    }
}

/// How many reports are kept for one cluster, beyond those of applications that it has orders for.
const MAX_REPORTS: usize = 10_000;

impl Line {
    fn key(&self, app: AppKey) -> Arc<AppKey> {
        self.orders.get_key_value(&app).map_or_else(|| Arc::new(app), |(shared, _)| shared.clone())
    }

    fn is_seated(&self, seat: &Arc<Seat>) -> bool {
        self.seat.as_ref().is_some_and(|current| Arc::ptr_eq(current, seat))
    }

    fn is_unclaimed(&self, app: &AppKey) -> bool {
        !self.orders.contains_key(app) && self.reports.get(app).is_some_and(|report| report.held.is_some())
    }

    /// A report that holds nothing matters only as the answer to an order.
    fn drop_spent_report(&mut self, app: &AppKey) {
        let is_empty = |report: &Arc<Report>| report.held.is_none() || report.state() == State::Removed;
        if !self.orders.contains_key(app) && self.reports.get(app).is_some_and(is_empty) {
            self.reports.remove(app);
        }
    }
}

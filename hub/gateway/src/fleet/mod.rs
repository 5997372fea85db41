//! For each cluster: what it has been ordered, and what it has said. All of it can be rebuilt, from the Deliveries and
//! from the agents, so none of it is stored.

mod cut;
mod recovery;
mod seats;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use atoll_api::{ClusterName, Decision, Delivery};
use atoll_expr::Resources;
use atoll_proto::{
    Digest,
    wire::{AppKey, Facts, Order, Report, State, order::Action},
};
use parking_lot::Mutex;
pub(crate) use seats::Seat;
use tokio::time::Instant;

use self::cut::Cut;
use crate::{
    apis::Catalogue,
    order::{self, Rendered, Standing},
    questions::Questions,
};

pub struct Fleet {
    lines: Mutex<HashMap<ClusterName, Line>>,
    apis: Catalogue,
    recent: Mutex<Vec<Option<Arc<Report>>>>,
    /// For each application, no less than the highest sequence that any cluster has. It is locked after `lines`, as is the next.
    sequences: Mutex<HashMap<AppKey, i64>>,
    withheld: Mutex<HashSet<AppKey>>,
    pub(crate) questions: Questions,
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
    /// A cluster that has a recipe of it has told of another version, or of other APIs.
    Capabilities(&'a AppKey),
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
    /// When a second agent with its key was last turned away.
    pub cloned_at: Option<Instant>,
    /// The capabilities that this hub knows of, and that its agent has not said it has.
    pub lacks: Vec<&'static str>,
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
    rendered: BTreeMap<Arc<AppKey>, Arc<Rendered>>,
    /// Lower shares that have been sent, and that no report is on yet.
    cuts: BTreeMap<Arc<AppKey>, Cut>,
    /// Removals of what has no order.
    dismissals: BTreeMap<AppKey, Action>,
    /// Without their `apis`.
    facts: Facts,
    apis: Option<Arc<str>>,
    last_heard: Option<Instant>,
    cloned_at: Option<Instant>,
    is_locked_out: bool,
    lacks: Vec<&'static str>,
    seat: Option<Arc<Seat>>,
}

impl Fleet {
    /// `announce` is called under a lock, and must only take note.
    pub fn new(announce: impl Fn(News<'_>) + Send + Sync + 'static) -> Self {
        Self {
            lines: Mutex::default(),
            apis: Catalogue::default(),
            recent: Mutex::new(vec![None; RECENT_REPORTS]),
            sequences: Mutex::default(),
            withheld: Mutex::default(),
            questions: Questions::default(),
            announce: Box::new(announce),
        }
    }

    /// Follows a change to a stored Delivery. A decision that is gone is no longer sent, which orders nothing.
    pub fn follow(&self, old: Option<&Delivery>, new: Option<&Delivery>) {
        let Some(delivery) = new.or(old) else { return };
        let app =
            Arc::new(AppKey::new(delivery.metadata.namespace.clone().unwrap_or_default(), &delivery.spec.application));
        let mut next: BTreeMap<_, _> =
            old.iter().flat_map(|old| &old.spec.clusters).map(|decision| (&decision.name, None)).collect();
        let alike = |a: &Decision, b: &Decision| {
            (a.revision, &a.tailoring, &a.removal, a.held, &a.send_by)
                == (b.revision, &b.tailoring, &b.removal, b.held, &b.send_by)
        };
        for run in new.iter().flat_map(|new| new.spec.clusters.chunk_by(alike)) {
            let order = Standing::of(delivery, &run[0]).map(Arc::new);
            next.extend(run.iter().map(|decision| (&decision.name, order.clone())));
        }
        let mut lines = self.lines.lock();
        // Its release queues what is due. Queued now as well, an order could be sent twice.
        let is_withheld = self.withheld.lock().contains(&*app);
        for (cluster, order) in next {
            let line = lines.entry(cluster.clone()).or_default();
            match (line.orders.get_mut(&app), &order) {
                (None, None) => continue,
                (Some(old), Some(new)) if old.is_like(new) => {
                    let held = line.reports.get(&app).map_or(0, |report| report.sequence());
                    // It was not sent while the cluster knew of a later decision.
                    if std::mem::replace(old, new.clone()).sequence >= held || line.answer(&app).is_some() {
                        continue;
                    }
                }
                _ => {}
            }
            let was_unclaimed = line.is_unclaimed(&app);
            // A removal that is taken back may have been carried out, so what the agent said before it no longer counts.
            let is_removal = |order: &Arc<Standing>| !matches!(order.action, Action::Run(_));
            if line.orders.get(&app).is_some_and(is_removal) && order.as_ref().is_some_and(|order| !is_removal(order)) {
                line.reports.remove(&app);
            }
            if order.as_ref().is_none_or(|order| order.recipe.is_none()) {
                line.rendered.remove(&app);
            }
            match order {
                Some(order) => drop(line.orders.insert(app.clone(), order)),
                None => drop(line.orders.remove(&app)),
            }
            line.drop_spent_report(&app);
            line.seat.iter().filter(|_| !is_withheld).for_each(|seat| seat.unsent.post(app.clone()));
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
                .map(|report| line.cuts.get(app).map_or_else(|| report.clone(), |cut| cut.applied_to(report)))
                .map_or(Heard::HoldsNothing, |report| Heard::Report { report, connected: line.seat.is_some() }),
            None => Heard::NotYet,
        };
        clusters.into_iter().map(|cluster| (cluster.clone(), heard(cluster))).collect()
    }

    /// Says what a cluster's recipe gives. Its order waits for that, and is sent again when that changes.
    pub fn render(&self, cluster: &ClusterName, app: &AppKey, rendered: Arc<Rendered>) {
        let mut lines = self.lines.lock();
        let Some(line) = lines.get_mut(cluster) else { return };
        let Some((app, _)) = line.orders.get_key_value(app).filter(|(_, order)| order.recipe == Some(rendered.recipe))
        else {
            return;
        };
        let before = line.rendered.insert(app.clone(), rendered.clone());
        if before.as_ref() != Some(&rendered) {
            // An order for what was there before may be on its way, and the agent's last report then says nothing.
            let is_due = before.is_some() || line.answer(app).is_none();
            line.seat.iter().filter(|_| is_due).for_each(|seat| seat.unsent.post(app.clone()));
            (self.announce)(News::Application(app));
        }
    }

    pub fn rendered(&self, cluster: &ClusterName, app: &AppKey) -> Option<Arc<Rendered>> {
        self.lines.lock().get(cluster)?.rendered.get(app).cloned()
    }

    /// Whether a cluster is connected, and would have to be sent this content.
    pub fn lacks(&self, cluster: &ClusterName, app: &AppKey, digest: Digest) -> bool {
        self.lines
            .lock()
            .get(cluster)
            .is_some_and(|line| line.seat.is_some() && line.held(app) != Some(&digest.to_string()))
    }

    /// A cluster's Kubernetes version and its APIs, once its agent has told this hub.
    pub fn capabilities(&self, cluster: &ClusterName) -> Option<(String, Arc<str>)> {
        let lines = self.lines.lock();
        let line = lines.get(cluster).filter(|line| !line.facts.kubernetes_version.is_empty())?;
        Some((line.facts.kubernetes_version.clone(), line.apis.clone().unwrap_or_default()))
    }

    /// `None` if the cluster has not connected since this hub started.
    pub fn presence(&self, cluster: &ClusterName) -> Option<Presence> {
        let lines = self.lines.lock();
        let line = lines.get(cluster)?;
        Some(Presence {
            connected: line.seat.is_some(),
            last_heard: line.last_heard?,
            facts: line.facts.clone(),
            cloned_at: line.cloned_at,
            lacks: line.lacks.clone(),
            unclaimed: line.reports.keys().filter(|app| line.is_unclaimed(app)).map(|app| AppKey::clone(app)).collect(),
        })
    }

    /// Says which of a cluster's unclaimed applications are to be removed, and sends what its agent has not yet taken.
    pub fn dismiss(&self, cluster: &ClusterName, dismissals: BTreeMap<AppKey, Action>) {
        let mut lines = self.lines.lock();
        let Some(line) = lines.get_mut(cluster) else { return };
        line.dismissals = dismissals;
        for (app, action) in line.dismissals.iter().filter(|(app, _)| line.is_unclaimed(app)) {
            let seats = line.seat.iter().filter(|_| !line.reports[app].answers(action));
            seats.for_each(|seat| seat.unsent.post(Arc::new(app.clone())));
        }
    }

    pub(crate) fn seat_of(&self, cluster: &ClusterName) -> Option<Arc<Seat>> {
        self.lines.lock().get(cluster)?.seat.clone()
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

    pub(crate) fn orders(&self, cluster: &ClusterName, apps: impl Iterator<Item = Arc<AppKey>>) -> Vec<Due> {
        let due = |app: Arc<AppKey>| {
            let mut lines = self.lines.lock();
            let line = lines.get_mut(cluster)?;
            let Some(standing) = line.orders.get(&app) else {
                let removal = line.dismissals.get(&app).filter(|_| line.is_unclaimed(&app))?;
                return Some(Due { order: Order::new(&app, removal.clone()), lacks: None });
            };
            let report = line.reports.get(&app);
            if report.is_some_and(|report| report.sequence() > standing.sequence)
                || self.withheld.lock().contains(&*app)
            {
                return None;
            }
            let held = report.and_then(|report| Some(report.held.as_ref()?.revision));
            let action = line.action(&app).filter(|action| standing.allows(action, held))?;
            let lacks = order::digest(&action)
                .filter(|digest| line.held(&app) != Some(digest))
                .and_then(|digest| digest.parse().ok());
            let mut action = action.into_owned();
            if let Action::Run(run) = &mut action {
                run.sequence = standing.sequence;
            }
            let (cut, undoes) = (Cut::by(&action, report.map(|report| &**report)), standing.undoes);
            if let Some(cut) = cut {
                line.cuts.entry(app.clone()).and_modify(|earlier| earlier.extend(cut)).or_insert(cut);
            }
            Some(Due { order: Order { undoes, ..Order::new(&app, action) }, lacks })
        };
        apps.filter_map(due).collect()
    }

    /// `None` unless the cluster has an order to run that content. Within, the recipe that it comes from, if it has one.
    pub(crate) fn may_fetch(&self, cluster: &ClusterName, app: &AppKey, digest: &str) -> Option<Option<Digest>> {
        let lines = self.lines.lock();
        let line = lines.get(cluster)?;
        let standing = line.orders.get(app).filter(|standing| !standing.withheld)?;
        let standby = line.rendered.get(app).and_then(|rendered| rendered.standby.as_ref()?.0.digest.parse().ok());
        (order::digest(&*line.action(app)?) == Some(digest)).then_some(standby.or(standing.recipe))
    }
}

const RECENT_REPORTS: usize = 4096;

impl Line {
    fn key(&self, app: AppKey) -> Arc<AppKey> {
        self.orders.get_key_value(&app).map_or_else(|| Arc::new(app), |(shared, _)| shared.clone())
    }

    fn action(&self, app: &AppKey) -> Option<Cow<'_, Action>> {
        self.orders.get(app)?.action_with(self.rendered.get(app).map(|rendered| &**rendered))
    }

    /// The agent's report, if it is on the very order that stands.
    fn answer(&self, app: &AppKey) -> Option<&Report> {
        let report = self.reports.get(app)?;
        report.answers(&*self.action(app)?).then_some(report)
    }

    /// Whether there is an order that the agent has yet to take. One that waits for its rendering is queued by that,
    /// and only if it turns out to be news.
    fn is_owed(&self, app: &AppKey) -> bool {
        self.action(app).is_some_and(|action| self.reports.get(app).is_none_or(|report| !report.answers(&action)))
    }

    /// The digest of the content that the agent runs.
    fn held(&self, app: &AppKey) -> Option<&str> {
        Some(&self.reports.get(app).filter(|report| report.state() != State::Removing)?.held.as_ref()?.digest)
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

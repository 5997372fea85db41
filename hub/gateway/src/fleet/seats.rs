//! Streams that come and go, and what is heard on them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use atoll_api::ClusterName;
use atoll_proto::wire::{AgentMessage, AppKey, Facts, Greeting, Question, Report, State};
use atoll_service::Inbox;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, SetOnce, watch},
    time::{Instant, sleep},
};

use super::{Fleet, Line, News, RECENT_REPORTS};
use crate::Pace;

/// How many reports are kept for one cluster, beyond those of applications that it has orders for.
const MAX_REPORTS: usize = 10_000;
/// What an agent said just before it ended may be this long on its way.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A cluster's one live stream.
#[derive(Default)]
pub(crate) struct Seat {
    /// A hash of what tells one run of an agent from another.
    instance: u64,
    /// The applications whose orders it has yet to send.
    pub(crate) unsent: Inbox<Arc<AppKey>>,
    pub(crate) orders_read: watch::Sender<Option<u64>>,
    pub(crate) replaced: Notify,
    /// Those that it has yet to send.
    pub(crate) questions: Mutex<Vec<Question>>,
    pub(crate) asked: Notify,
    /// Set when its stream has ended, after which no answer comes.
    pub(crate) vacated: SetOnce<()>,
}

impl Fleet {
    /// Whether an agent may have its cluster's seat. One that finds another run of an agent there waits to see whether
    /// that is dead, as after a restart, or goes on speaking, which makes one of the two a clone.
    pub(crate) async fn await_seat(&self, cluster: &ClusterName, instance: &str, pace: Pace) -> bool {
        let (arrival, instance) = (Instant::now(), atoll_api::stable_hash(&[instance]));
        loop {
            {
                let mut lines = self.lines.lock();
                let is_taken = |line: &&mut Line| line.seat.as_ref().is_some_and(|seat| seat.instance != instance);
                let Some(line) = lines.get_mut(cluster).filter(is_taken) else { return true };
                if line.last_heard > Some(arrival + LAST_WORDS) {
                    line.cloned_at = Some(Instant::now());
                    (self.announce)(News::Cluster(cluster));
                    return false;
                }
            }
            sleep(pace.heartbeat / 20).await;
        }
    }

    /// Takes note that a cluster's agent is there, and kept out for want of a valid certificate.
    pub(crate) fn note_knock(&self, cluster: &ClusterName) {
        self.lines.lock().entry(cluster.clone()).or_default().is_locked_out = true;
        (self.announce)(News::Cluster(cluster));
    }

    pub fn is_locked_out(&self, cluster: &ClusterName) -> bool {
        self.lines.lock().get(cluster).is_some_and(|line| line.is_locked_out)
    }

    /// Has a cluster's stream ask at once whether its agent is still recognised.
    pub fn rouse(&self, cluster: &ClusterName) {
        self.seat_of(cluster).iter().for_each(|seat| seat.asked.notify_one());
    }

    /// Takes an agent's first message in place of all that was known, and queues the orders that it does not answer.
    pub(crate) fn seat(&self, cluster: &ClusterName, greeting: &Greeting, hello: AgentMessage) -> Arc<Seat> {
        let instance = atoll_api::stable_hash(&[&greeting.instance]);
        let seat = Arc::new(Seat { instance, orders_read: watch::Sender::new(hello.orders_read), ..Seat::default() });
        let mut lines = self.lines.lock();
        let line = lines.entry(cluster.clone()).or_default();
        line.seat.replace(seat.clone()).iter().for_each(|former| former.replaced.notify_one());
        (line.last_heard, line.is_locked_out) = (Some(Instant::now()), false);
        let lacks = |name: &&str| !greeting.capabilities.iter().any(|has| has == name);
        line.lacks = atoll_proto::capabilities().filter(lacks).collect();
        self.learn(line, hello.facts.unwrap_or_default());
        line.cuts.clear();
        let reports = hello.reports.into_iter().take(MAX_REPORTS + line.orders.len());
        line.reports =
            reports.filter_map(|mut report| Some((line.key(report.app.take()?), self.share(report)))).collect();
        for (app, report) in &line.reports {
            if self.note_sequence(app, report) && !line.orders.contains_key(app) {
                (self.announce)(News::Application(app));
            }
        }
        for (app, order) in &line.orders {
            let answer = line.answer(app);
            if answer.is_none() && line.is_owed(app) {
                seat.unsent.post(app.clone());
            }
            let is_plain = answer.is_some_and(|report| {
                report.state() == State::Ready
                    && report.sequence() <= order.sequence
                    && report.drift.is_empty()
                    && report.kept.is_empty()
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
        let mut changed = message.facts.map(|facts| self.learn(line, facts)).is_some();
        for mut report in message.reports {
            let Some(app) = report.app.take().map(|app| line.key(app)) else { continue };
            let was_unclaimed = line.is_unclaimed(&app);
            if line.orders.contains_key(&app) || line.reports.contains_key(&app) || line.reports.len() < MAX_REPORTS {
                self.note_sequence(&app, &report);
                if line.cuts.get(&app).is_some_and(|cut| cut.is_answered_by(&report)) {
                    line.cuts.remove(&app);
                }
                line.reports.insert(app.clone(), self.share(report));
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
        seat.vacated.set(()).ok();
        if let Some(line) = self.lines.lock().get_mut(cluster).filter(|line| line.is_seated(seat)) {
            line.seat = None;
            (self.announce)(News::Cluster(cluster));
        }
    }

    /// Drops what is known of the clusters that have no order and no stream, and for which `is_gone` holds.
    pub fn forget(&self, is_gone: impl Fn(&ClusterName) -> bool) {
        let is_idle = |line: &Line| line.seat.is_none() && line.orders.is_empty();
        let idle: Vec<_> =
            self.lines.lock().iter().filter(|(_, line)| is_idle(line)).map(|(name, _)| name.clone()).collect();
        // Asked with no lock held, as it may take another.
        let gone: HashSet<_> = idle.into_iter().filter(is_gone).collect();
        self.lines.lock().retain(|name, line| !(gone.contains(name) && is_idle(line)));
    }

    /// Most clusters say the very same of an application, and then share one report.
    fn share(&self, report: Report) -> Arc<Report> {
        if report.state() != State::Ready {
            return Arc::new(report);
        }
        let slot =
            report.held.as_ref().map_or(0, |run| atoll_api::stable_hash(&[&run.digest]) ^ run.sequence.cast_unsigned())
                as usize
                % RECENT_REPORTS;
        let mut recent = self.recent.lock();
        recent[slot].take_if(|known| **known != report);
        recent[slot].get_or_insert_with(|| Arc::new(report)).clone()
    }

    fn learn(&self, line: &mut Line, mut facts: Facts) {
        let apis = self.apis.share(&std::mem::take(&mut facts.apis)).or(line.apis.clone());
        let is_news = apis != line.apis || facts.kubernetes_version != line.facts.kubernetes_version;
        (line.facts, line.apis) = (facts, apis);
        for (app, _) in line.orders.iter().filter(|(_, order)| is_news && order.recipe.is_some()) {
            (self.announce)(News::Capabilities(app));
        }
    }
}

//! How each application stands, as the hub is told.

use std::collections::BTreeMap;

use atoll_proto::wire::{AppKey, Declined, Output, Report, Run, State, order::Action};
use atoll_service::{Inbox, clip};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The latest report of each application. A slow link therefore sends only the latest.
#[derive(Default)]
pub struct Reports {
    entries: Mutex<BTreeMap<AppKey, Entry>>,
    changed: Inbox<AppKey>,
    progressed: Notify,
}

#[derive(Default)]
struct Entry {
    taken: Option<Action>,
    /// The site has said how it stands, for some order.
    looked_at: bool,
    report: Report,
}

/// What is worth knowing besides the state.
pub(crate) struct Remarks {
    pub(crate) drift: String,
    pub(crate) kept: Vec<String>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) unschedulable: i32,
}

impl Reports {
    /// Records that an order is being carried out. From here on, news of any earlier one is dropped.
    pub fn take(&self, app: &AppKey, action: Action) {
        // Even an order that changes nothing is answered, since the hub may have ceased to trust the last report.
        self.changed.post(app.clone());
        self.edit(app, |entry| {
            entry.report.declined = None;
            // The same order under a later sequence starts nothing, and a moment's `Progressing` would pass for illness.
            if let (Some(Action::Run(taken)), Action::Run(run)) = (&entry.taken, &action)
                && taken.is_like(run)
            {
                (entry.report.held, entry.taken) = (Some(run.clone()), Some(action));
            } else if entry.taken.as_ref() != Some(&action) {
                let before = entry.report.held.take();
                let (held, state, removal) = match &action {
                    Action::Run(run) => (Some(run.clone()), State::Progressing, 0),
                    Action::Delete(removal) | Action::Orphan(removal) => (before.clone(), State::Removing, removal.id),
                };
                // A new share for the same workload leaves its pods as they are, as far as the last one did.
                let workload = |run: &Option<Run>| {
                    run.as_ref()?.share().map(|share| (share.kind.clone(), share.namespace.clone(), share.name.clone()))
                };
                let kept = before.as_ref().and_then(Run::share).map_or(i32::MAX, |share| share.replicas);
                let ready_replicas = entry.report.ready_replicas.min(kept)
                    * i32::from(removal == 0 && workload(&held) == workload(&before));
                let was_well = entry.report.state() == State::Ready || entry.report.adjusting;
                let keeps_revision = held.as_ref().zip(before).is_some_and(|(new, old)| new.revision == old.revision);
                entry.report = Report {
                    app: Some(app.clone()),
                    adjusting: was_well && keeps_revision && state == State::Progressing,
                    held,
                    state: state.into(),
                    removal,
                    ready_replicas,
                    kept: std::mem::take(&mut entry.report.kept),
                    outputs: std::mem::take(&mut entry.report.outputs),
                    ..Report::default()
                };
                entry.taken = Some(action);
            }
        });
    }

    /// Call it before [`Self::progress`], whose news may be the last.
    pub(crate) fn remark(&self, app: &AppKey, action: &Action, remarks: Remarks) {
        if self.entries.lock().contains_key(app) {
            self.edit(app, |Entry { taken, report, .. }| {
                if taken.as_ref() == Some(action) {
                    (report.drift, report.kept) = (clip(&remarks.drift, 1024), remarks.kept);
                    (report.outputs, report.unschedulable) = (remarks.outputs, remarks.unschedulable);
                }
            });
        }
    }

    /// Says how far an order has come.
    pub fn progress(&self, app: &AppKey, action: &Action, state: State, message: &str, ready_replicas: i32) {
        if !self.entries.lock().contains_key(app) {
            return;
        }
        self.edit(app, |Entry { taken, looked_at, report }| {
            if taken.as_ref() == Some(action) {
                *looked_at = true;
                report.set_state(state);
                report.adjusting &= state != State::Ready;
                report.ready_replicas = ready_replicas;
                report.message = clip(message, 1024);
                report.held.take_if(|_| state == State::Removed);
            }
        });
        self.progressed.notify_one();
    }

    /// Waits until the site has said how each application stands.
    pub(crate) async fn all_looked_at(&self) {
        while self.entries.lock().values().any(|entry| !entry.looked_at) {
            self.progressed.notified().await;
        }
    }

    pub(super) fn decline(&self, app: &AppKey, revision: i64, reason: String) {
        self.edit(app, |entry| entry.report.declined = Some(Declined { revision, reason }));
    }

    pub(super) fn get(&self, app: &AppKey) -> Option<Report> {
        self.entries.lock().get(app).map(|entry| entry.report.clone())
    }

    /// Every report, for a new stream. The hub repeats the orders that are still wanted, so old refusals are dropped.
    pub(super) fn all(&self) -> Vec<Report> {
        let mut entries = self.entries.lock();
        entries.retain(|_, entry| entry.taken.is_some() && entry.report.state() != State::Removed);
        entries.values_mut().for_each(|entry| entry.report.declined = None);
        entries.values().map(|entry| entry.report.clone()).collect()
    }

    /// Waits for reports that have changed. An application that is removed is forgotten once that has been said.
    pub(super) async fn changes(&self) -> Vec<Report> {
        let apps = self.changed.take().await;
        let mut entries = self.entries.lock();
        let reports: Vec<_> =
            apps.iter().filter_map(|app| entries.get(app)).map(|entry| entry.report.clone()).collect();
        for app in reports.iter().filter(|report| report.state() == State::Removed).flat_map(|report| &report.app) {
            entries.remove(app);
        }
        reports
    }

    fn edit(&self, app: &AppKey, edit: impl FnOnce(&mut Entry)) {
        let mut entries = self.entries.lock();
        let entry = entries.entry(app.clone()).or_default();
        let before = entry.report.clone();
        entry.report.app = Some(app.clone());
        edit(entry);
        if entry.report != before {
            self.changed.post(app.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use atoll_proto::wire::{Share, Tailoring};

    use super::*;

    #[test]
    fn replicas_that_a_lower_share_may_have_ended_do_not_count_when_it_rises_again() {
        let (reports, app) = (Reports::default(), AppKey::new("default", "shop"));
        let order = |replicas| {
            let tailoring = Tailoring { share: Some(Share { replicas, ..Share::default() }), ..Tailoring::default() };
            Action::Run(Run { tailoring: Some(tailoring), ..Run::default() })
        };
        reports.take(&app, order(3));
        reports.progress(&app, &order(3), State::Ready, "", 3);
        [1, 3].into_iter().for_each(|replicas| reports.take(&app, order(replicas)));
        assert_eq!(reports.get(&app).map(|report| report.ready_replicas), Some(1));
    }

    #[test]
    fn only_a_change_within_a_revision_that_was_ready_is_an_adjustment() {
        use State::*;
        let (reports, app) = (Reports::default(), AppKey::new("default", "shop"));
        let is_adjusting = || reports.get(&app).unwrap().adjusting;
        // Each with whether it is adjusting as it takes the order, and once it has come to that state.
        for (revision, digest, state, expected) in [
            (1, "a", Failed, [false, false]),
            (1, "b", Ready, [false, false]),
            (1, "c", Failed, [true, true]),
            (1, "d", Ready, [true, false]),
            (1, "e", Progressing, [true, true]),
            (2, "f", Progressing, [false, false]),
        ] {
            let order = Action::Run(Run { revision, digest: digest.to_owned(), ..Run::default() });
            reports.take(&app, order.clone());
            let at_first = is_adjusting();
            reports.progress(&app, &order, state, "", 0);
            assert_eq!([at_first, is_adjusting()], expected, "{digest}");
        }
    }
}

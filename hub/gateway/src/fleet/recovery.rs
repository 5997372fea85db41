//! Records that may be older than what the clusters run, as they are after a restore.

use std::sync::Arc;

use atoll_api::ClusterName;
use atoll_proto::wire::{AppKey, Report};

use super::Fleet;

/// Agents can name applications that do not exist, so this bounds what they can make the hub remember.
const MAX_APPLICATIONS: usize = 200_000;

impl Fleet {
    /// Keeps an application's orders back until [`Self::release`].
    pub fn withhold(&self, app: AppKey) {
        self.withheld.lock().insert(app);
    }

    /// Sends what was kept back, provided that nothing has been stored meanwhile that `has_seen_all` is unaware of.
    pub fn release(&self, app: &AppKey, has_seen_all: impl FnOnce() -> bool) {
        let (lines, mut withheld) = (self.lines.lock(), self.withheld.lock());
        if withheld.contains(app) && has_seen_all() {
            withheld.remove(app);
            for line in lines.values() {
                if let Some(((app, _), seat)) = line.orders.get_key_value(app).zip(line.seat.as_ref())
                    && line.is_owed(app)
                {
                    seat.unsent.post(app.clone());
                }
            }
        }
    }

    /// The reports of all the clusters that run an application, if any of them has obeyed a later decision than `known`.
    pub fn holders_past(&self, app: &AppKey, known: i64) -> Vec<(ClusterName, Arc<Report>)> {
        if self.sequences.lock().get(app).is_none_or(|highest| *highest <= known) {
            return Vec::new();
        }
        let lines = self.lines.lock();
        let reports = lines.iter().filter_map(|(name, line)| Some((name, line.held(app).and(line.reports.get(app))?)));
        let holders: Vec<_> = reports.map(|(name, report)| (name.clone(), report.clone())).collect();
        match holders.iter().map(|(_, report)| report.sequence()).max() {
            Some(highest) => self.sequences.lock().insert(app.clone(), highest),
            None => self.sequences.lock().remove(app),
        };
        holders
    }

    /// Says whether the report tells of an order that has a sequence.
    pub(super) fn note_sequence(&self, app: &AppKey, report: &Report) -> bool {
        let (sequence, mut sequences) = (report.sequence(), self.sequences.lock());
        let has_room = sequence > 0 && sequences.len() < MAX_APPLICATIONS;
        match sequences.get_mut(app) {
            Some(highest) => *highest = sequence.max(*highest),
            None => sequences.extend(has_room.then(|| (app.clone(), sequence))),
        }
        sequence > 0
    }
}

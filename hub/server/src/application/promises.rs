//! Room that has been given to an application, and that its pods may not have taken yet.
//!
//! It is worked out from the Deliveries at each pass, so it needs no storing.

use std::{collections::HashMap, time::Duration};

use atoll_api::{ClusterName, ClusterState};
use atoll_expr::Resources;
use atoll_scheduler::Demand;
use k8s_openapi::jiff::Timestamp;

use super::ledger::Ledger;
use crate::cache::Key;

/// Pods that are not ready this long after an agent took its order are on nodes, and so counted already, or never will be.
const LAPSES_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Promises {
    by_cluster: HashMap<ClusterName, HashMap<Key, Resources>>,
    by_app: HashMap<Key, Vec<ClusterName>>,
}

impl Promises {
    pub(super) fn on(&self, cluster: &ClusterName) -> Resources {
        self.by_cluster.get(cluster).map(|promises| promises.values().copied().sum()).unwrap_or_default()
    }

    /// Promises what the decisions order and the clusters do not yet run. Gives when to do so again, for some to lapse.
    pub(super) fn renew(&mut self, ledger: &Ledger, demand: &Demand) -> Option<Duration> {
        let now = Timestamp::now();
        let open = ledger.decisions.values().filter(|decision| !decision.leaving).filter_map(|decision| {
            let progress = ledger.progress.get(&decision.name);
            let outlook = decision.outlook(progress);
            let has_lapsed =
                outlook.since.is_some_and(|since| now.duration_since(since.0).unsigned_abs() > LAPSES_AFTER);
            let missing = decision
                .tailoring
                .replicas
                .unwrap_or(0)
                .saturating_sub(progress.and_then(|progress| progress.ready_replicas).unwrap_or(0));
            let room =
                demand.room_for(missing.max(0).unsigned_abs(), progress.is_none_or(|progress| !progress.arrived));
            (outlook.state != ClusterState::Ready && !has_lapsed && room != Resources::default())
                .then(|| (decision.name.clone(), room))
        });
        self.record(&ledger.key, open.collect());
        self.by_app.contains_key(&ledger.key).then_some(LAPSES_AFTER)
    }

    /// In place of all that the application was promised before.
    pub(crate) fn record(&mut self, app: &Key, promised: Vec<(ClusterName, Resources)>) {
        for cluster in self.by_app.remove(app).unwrap_or_default() {
            self.by_cluster.entry(cluster).or_default().remove(app);
        }
        for (cluster, room) in promised {
            self.by_app.entry(app.clone()).or_default().push(cluster.clone());
            self.by_cluster.entry(cluster).or_default().insert(app.clone(), room);
        }
    }
}

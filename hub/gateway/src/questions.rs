//! Asking agents what an order would change.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use atoll_api::ClusterName;
use atoll_proto::{
    Bundle,
    wire::{Answer, Order, Question},
};
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};

use crate::Fleet;

#[derive(Default)]
pub(crate) struct Questions {
    open: Mutex<HashMap<u64, Open>>,
    last: AtomicU64,
}

struct Open {
    cluster: ClusterName,
    bundle: Option<Bundle>,
    answer: oneshot::Sender<Answer>,
}

/// Withdraws a question, however the wait for its answer ends.
struct Asking<'a>(&'a Questions, u64);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.open.lock().remove(&self.1);
    }
}

impl Fleet {
    /// Gives the agent's list of changes, or why there is none. `bundle` is what the order names.
    pub async fn ask(
        &self,
        cluster: &ClusterName,
        order: Order,
        bundle: Option<Bundle>,
        within: Duration,
    ) -> Result<Vec<u8>, String> {
        let seat = self.seat_of(cluster).ok_or("the cluster cannot be reached")?;
        let (id, (answer, answered)) = (self.questions.last.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let _asking = Asking(&self.questions, id);
        self.questions.open.lock().insert(id, Open { cluster: cluster.clone(), bundle, answer });
        seat.questions.lock().push(Question { id, order: Some(order) });
        seat.asked.notify_one();
        match timeout(within, answered).await {
            Ok(Ok(answer)) if answer.problem.is_empty() => Ok(answer.changes),
            Ok(Ok(answer)) => Err(atoll_service::clip(&answer.problem, 1024)),
            _ => Err(format!("its agent did not answer within {within:?}")),
        }
    }
}

impl Questions {
    /// The content of a question that the cluster has yet to answer.
    pub(crate) fn content(&self, cluster: &ClusterName, digest: &str) -> Option<Bundle> {
        let open = self.open.lock();
        let mut own = open.values().filter(|open| open.cluster == *cluster).flat_map(|open| &open.bundle);
        own.find(|bundle| bundle.digest().to_string() == digest).cloned()
    }

    pub(crate) fn answer(&self, cluster: &ClusterName, answer: Answer) {
        let mut open = self.open.lock();
        if open.get(&answer.id).is_some_and(|open| open.cluster == *cluster)
            && let Some(open) = open.remove(&answer.id)
        {
            open.answer.send(answer).ok();
        }
    }
}

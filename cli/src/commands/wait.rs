//! Waiting for the hub's word on an object.

use std::{fmt::Debug, time::Duration};

use atoll_api::{Conditions, READY, RECONCILING, STALLED};
use atoll_service::{Change, follow};
use kube::{Api, Resource, ResourceExt, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

/// A stall can be left over from before the command's own write mended its cause, so it has to last this long.
const STALL_LASTS: Duration = Duration::from_secs(2);
const UNSEEN: &str = "the hub has not looked at it; is the hub running? If so, its log says what it cannot read";

pub(super) enum Waited<K> {
    Ready(K),
    /// With the hub's last word on why not.
    Stalled(String),
    TimedOut(String),
}

/// Waits until the object, as written or later, is ready and settled. `tell` gets each new message on the way.
pub(super) async fn until_ready<K>(
    api: Api<K>,
    written: &K,
    conditions: impl Fn(&K) -> Option<&Conditions>,
    within: Duration,
    tell: impl Fn(&str),
) -> anyhow::Result<Waited<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    until_judged(api, written, conditions, within, STALL_LASTS, tell).await
}

/// The same, where a stall counts once it has lasted `stall_lasts`.
pub(super) async fn until_judged<K>(
    api: Api<K>,
    written: &K,
    conditions: impl Fn(&K) -> Option<&Conditions>,
    within: Duration,
    stall_lasts: Duration,
    tell: impl Fn(&str),
) -> anyhow::Result<Waited<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let (latest, mut seen) = watch::channel(Some(written.clone()));
    let config = watcher::Config::default().fields(&format!("metadata.name={}", written.name_any()));
    let watching = follow(
        api,
        config,
        |object| object,
        |change| match change {
            Change::Listed(mut objects) => drop(latest.send_replace(objects.pop())),
            Change::Applied(object) => drop(latest.send_replace(Some(object))),
            Change::Deleted(_) => drop(latest.send_replace(None)),
            Change::Failed(why) => tell(&format!("cannot watch it just now: {why}")),
        },
    );
    let deadline = Instant::now() + within;
    let judging = async {
        let mut said = String::new();
        loop {
            let Some(object) = seen.borrow_and_update().clone() else {
                anyhow::ensure!(said.is_empty(), "{} was deleted; until then, {said}", written.name_any());
                anyhow::bail!("{} was deleted", written.name_any())
            };
            let current = conditions(&object).filter(|status| status.observed_generation >= object.meta().generation);
            let ready = current.and_then(|status| status.get(READY));
            let message = ready.map_or(UNSEEN, |ready| &ready.message).to_owned();
            let (busy, stalled) = current.map_or((true, false), |status| (status.is(RECONCILING), status.is(STALLED)));
            if !busy && current.is_some_and(|status| status.is(READY)) {
                return Ok(Waited::Ready(object));
            }
            if busy && ready.is_some() && said != message {
                tell(&message);
                said.clone_from(&message);
            }
            let is_stuck = stalled || !busy;
            let patience = if is_stuck { deadline.min(Instant::now() + stall_lasts) } else { deadline };
            if timeout_at(patience, seen.changed()).await.is_err() {
                return Ok(if is_stuck { Waited::Stalled(message) } else { Waited::TimedOut(message) });
            }
        }
    };
    tokio::select! {
        never = watching => never,
        waited = judging => waited,
    }
}

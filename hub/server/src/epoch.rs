//! The number that makes a deposed hub's orders void. It is kept on a Lease, and only rises, by compare-and-swap.

use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Context, anyhow, ensure};
use atoll_service::{Change, follow};
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{Api, Client, ResourceExt, api::PostParams, runtime::watcher};
use tokio::sync::{Mutex, SetOnce};

use crate::cache::Key;

const LEASE: &str = "atoll-hub";
const ANNOTATION: &str = "atoll.dev/epoch";
/// An agent's word can raise the epoch by no more than this, so that one agent cannot use up the numbers.
const MAX_LEAP: i64 = 1_000_000;

pub(crate) struct Epoch {
    leases: Api<Lease>,
    holder: String,
    current: AtomicI64,
    raising: Mutex<()>,
}

impl Epoch {
    /// Takes over from whichever hub ran before.
    pub(crate) async fn claim(client: &Client, namespace: &str) -> anyhow::Result<Self> {
        let epoch = Self {
            leases: Api::namespaced(client.clone(), namespace),
            holder: format!("atoll-hub-{}", hex::encode(rand::random::<[u8; 8]>())),
            current: AtomicI64::new(0),
            raising: Mutex::default(),
        };
        epoch.store(epoch.leases.get_opt(LEASE).await?, 0).await?;
        Ok(epoch)
    }

    pub(crate) fn current(&self) -> i64 {
        self.current.load(Ordering::Acquire)
    }

    /// For when agents are ahead of the Lease, as they are after it was restored from a backup.
    pub(crate) async fn surpass(&self, seen: i64) -> anyhow::Result<()> {
        let _turn = self.raising.lock().await;
        if seen > self.current() {
            ensure!(
                seen - self.current() <= MAX_LEAP,
                "the agent's epoch {seen} is implausibly far ahead of the hub's"
            );
            let lease = self.leases.get_opt(LEASE).await?;
            ensure!(!lease.as_ref().is_some_and(|lease| self.is_outranked_by(lease)), "another hub has taken over");
            self.store(lease, seen).await?;
            tracing::warn!(epoch = self.current(), "raised the epoch past an agent's");
        }
        Ok(())
    }

    /// Resolves once another hub has taken over.
    pub(crate) async fn deposed(&self) -> anyhow::Error {
        let successor = SetOnce::new();
        let config = watcher::Config::default().fields(&format!("metadata.name={LEASE}"));
        let watching = follow(
            self.leases.clone(),
            config,
            |lease| self.is_outranked_by(&lease),
            |change| {
                if matches!(change, Change::Applied(true))
                    || matches!(change, Change::Listed(leases) if leases.contains(&true))
                {
                    successor.set(()).ok();
                }
            },
        );
        tokio::select! {
            never = watching => never,
            _ = successor.wait() => anyhow!("another hub has taken over; run only one at a time"),
        }
    }

    fn is_outranked_by(&self, lease: &Lease) -> bool {
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        holder != Some(&self.holder) && number(lease) >= self.current()
    }

    async fn store(&self, old: Option<Lease>, above: i64) -> anyhow::Result<()> {
        let next = old.as_ref().map_or(0, number).max(above).checked_add(1).context("the epoch is at its limit")?;
        let mut lease = old.clone().unwrap_or_else(|| Lease { metadata: Key::global(LEASE).metadata(), spec: None });
        lease.annotations_mut().insert(ANNOTATION.to_owned(), next.to_string());
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(self.holder.clone());
        spec.acquire_time = Some(MicroTime(Timestamp::now()));
        match old {
            Some(_) => self.leases.replace(LEASE, &PostParams::default(), &lease).await?,
            None => self.leases.create(&PostParams::default(), &lease).await?,
        };
        self.current.store(next, Ordering::Release);
        Ok(())
    }
}

fn number(lease: &Lease) -> i64 {
    lease.annotations().get(ANNOTATION).and_then(|number| number.parse().ok()).unwrap_or(0)
}

//! Whether pages can be believed: is the API server there, and a hub at work? And which APIs are on offer now?

use std::{sync::Arc, time::Duration};

use atoll_api::HUB_LEASE;
use atoll_service::{describe, tolerate};
use axum::http::Request;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{Api, Client, core::Status};
use tokio::time::{Instant, sleep, timeout};

use super::Dashboard;
use crate::{commands::catalog::Offer, kinds::InstanceKinds};

const EVERY: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);
/// Discovery can lag behind the index of OpenAPI.
const OFFERS_HOLD: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) enum Pulse {
    /// Or the user may not read the hub's Lease.
    #[default]
    Steady,
    NoHub,
    NoServer {
        since: Timestamp,
        why: String,
    },
}

pub(super) struct Offers {
    pub(super) kinds: InstanceKinds,
    pub(super) all: Vec<Offer>,
    /// It has a hash of each group's schemas.
    index: String,
    read_at: Instant,
}

impl Offers {
    pub(super) async fn read(client: &Client) -> anyhow::Result<Self> {
        let (index, kinds) = (index(client).await?, InstanceKinds::discover(client).await?);
        Ok(Self { all: Offer::all(client, &kinds).await?, kinds, index, read_at: Instant::now() })
    }
}

async fn index(client: &Client) -> anyhow::Result<String> {
    Ok(client.request_text(Request::get("/openapi/v3").body(Vec::new())?).await?)
}

impl Dashboard {
    pub(super) fn offers(&self) -> Arc<Offers> {
        self.offers.read().clone()
    }

    pub(super) async fn keep_current(&self) -> ! {
        let mut renewal = (None, Instant::now());
        loop {
            let felt = timeout(PATIENCE, self.feel(&mut renewal)).await;
            let pulse = match felt.unwrap_or_else(|_| Err(anyhow::anyhow!("it does not answer"))) {
                Ok(pulse) => pulse,
                Err(error) => match &*self.pulse.read() {
                    Pulse::NoServer { since, .. } => Pulse::NoServer { since: *since, why: describe(&*error) },
                    _ => Pulse::NoServer { since: Timestamp::now(), why: describe(&*error) },
                },
            };
            *self.pulse.write() = pulse.clone();
            if !matches!(pulse, Pulse::NoServer { .. }) {
                // What fails here is tried again at the next beat, and a page that needs it says why.
                timeout(PATIENCE * 2, self.refresh()).await.ok();
            }
            sleep(EVERY).await;
        }
    }

    /// `renewal` is the Lease's last, and when it was first seen here: the hub's clock may differ from this one.
    async fn feel(&self, renewal: &mut (Option<MicroTime>, Instant)) -> anyhow::Result<Pulse> {
        let lease = Api::<Lease>::namespaced(self.client.clone(), &self.home).get_opt(HUB_LEASE).await;
        let Some(lease) = tolerate(lease, Status::is_forbidden)? else { return Ok(Pulse::Steady) };
        let lease = lease.and_then(|lease| lease.spec).unwrap_or_default();
        if lease.renew_time != renewal.0 {
            *renewal = (lease.renew_time, Instant::now());
        }
        let has_lapsed = renewal.1.elapsed().as_secs_f64() > f64::from(lease.lease_duration_seconds.unwrap_or(0));
        Ok(if lease.holder_identity.is_none() || has_lapsed { Pulse::NoHub } else { Pulse::Steady })
    }

    async fn refresh(&self) -> anyhow::Result<()> {
        self.mirrors.sweep();
        let known = self.offers();
        if index(&self.client).await? != known.index || known.read_at.elapsed() > OFFERS_HOLD {
            let offers = Offers::read(&self.client).await?;
            *self.offers.write() = Arc::new(offers);
        }
        self.mirrors.warm().await
    }
}

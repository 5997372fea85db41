//! The port that agents dial.
//!
//! The [`Charter`] gives each cluster a certificate. The [`Fleet`] holds, for each cluster, the orders that stored
//! Deliveries give it and the reports that its agent has sent. [`serve`] connects the two with the agents, and asks a
//! [`Registry`] whatever only the hub's stored state can answer.

mod apis;
mod authority;
mod charter;
mod fleet;
mod listener;
mod order;
mod questions;
mod service;
mod session;

use std::{sync::Arc, time::Duration};

use atoll_api::ClusterName;
use atoll_proto::{
    Bundle, Digest,
    wire::{AppKey, Topology, gateway_server::GatewayServer},
};
pub use authority::{Authority, AuthorityError, Peer};
pub use charter::Charter;
pub use fleet::{Fleet, Heard, News, Presence};
pub use listener::listen;
pub use order::{Rendered, as_decided, removal, run, tailoring};
pub use questions::Unanswered;
use tokio::{net::TcpListener, sync::watch};
use tonic::transport::Server;

/// An agent's first message has a report for each of its applications.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A connection with no certificate is only for joining, and can cost the hub little memory and time.
const MAX_STRANGERS_BYTES: usize = 64 << 10;
const STRANGERS_STAY: Duration = Duration::from_secs(75);

pub trait Registry: Send + Sync + 'static {
    /// Resolves once the hub knows its agents and their orders. Before that, all that an agent holds would look unclaimed.
    fn opened(&self) -> impl Future<Output = ()> + Send;

    /// Spends a use of the token and records the key on a Cluster, whose name it gives.
    fn admit(&self, applicant: Applicant) -> impl Future<Output = Result<ClusterName, Refusal>> + Send;

    /// Whether that key is still the one that joined under that name. It is asked often, and must not block.
    fn recognise(&self, peer: &Peer) -> Result<(), Refusal>;

    /// Whether an agent that has shown that key, and no valid certificate, may have a new one.
    fn readmit(&self, peer: &Peer) -> Result<(), Refusal>;

    fn content(&self, digest: Digest) -> impl Future<Output = Result<Bundle, Refusal>> + Send;

    /// The content with that digest, which a recipe has given for a cluster.
    fn rendering(
        &self,
        cluster: &ClusterName,
        app: &AppKey,
        recipe: Digest,
        digest: Digest,
    ) -> impl Future<Output = Result<Bundle, Refusal>> + Send;

    /// The content, if it is in memory. It must not block.
    fn content_at_hand(&self, digest: Digest) -> Option<Bundle>;

    /// The epoch that this hub's messages carry.
    fn epoch(&self) -> i64;

    /// Raises the epoch above one that an agent has obeyed, unless that is so because this hub was deposed.
    fn surpass(&self, epoch: i64) -> impl Future<Output = Result<(), Refusal>> + Send;
}

/// A cluster that asks to join.
pub struct Applicant {
    pub token_name: String,
    pub token_secret: Vec<u8>,
    /// The name that it asks for, if any.
    pub name: Option<String>,
    /// The digest of its public key, whose private half it has shown that it holds.
    pub key: Digest,
    /// The digest of what it says that it is known by.
    pub id: Option<Digest>,
    pub topology: Topology,
}

/// The text is for the agent's log.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Denied(String),
    /// Only another key could get in.
    #[error("{0}")]
    Revoked(String),
    #[error("{0}")]
    Missing(String),
    /// Asking again may help.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub heartbeat: Duration,
    pub silence: Duration,
    /// On average. It turns a fleet that comes back at once into a steady stream.
    pub between_connections: Duration,
    /// The same for attempts to join, right or wrong.
    pub between_joins: Duration,
}

/// Serves agents. A failure to accept one is logged, and ends nothing.
pub async fn serve(
    listener: TcpListener,
    charter: watch::Receiver<Arc<Charter>>,
    fleet: Arc<Fleet>,
    registry: Arc<impl Registry>,
    pace: Pace,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (members, strangers) = listener::accept(listener, charter.clone(), pace.between_connections);
    let service = GatewayServer::new(service::Service::new(charter, fleet, registry, pace));
    let for_members = Server::builder()
        .max_concurrent_streams(64)
        .http2_keepalive_interval(Some(Duration::from_secs(120)))
        .serve_with_incoming(service.clone().max_decoding_message_size(MAX_MESSAGE_BYTES), members);
    let for_strangers = Server::builder()
        .max_concurrent_streams(1)
        .max_connection_age(STRANGERS_STAY)
        .max_connection_age_grace(Duration::from_secs(1))
        .serve_with_incoming(service.max_decoding_message_size(MAX_STRANGERS_BYTES), strangers);
    tokio::try_join!(for_members, for_strangers)?;
    Ok(())
}

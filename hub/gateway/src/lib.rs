//! The port that agents dial.
//!
//! The [`Authority`] gives each cluster a certificate. The [`Fleet`] holds, for each cluster, the orders that stored
//! Deliveries give it and the reports that its agent has sent. [`serve`] connects the two with the agents, and asks a
//! [`Registry`] whatever only the hub's stored state can answer.

mod apis;
mod authority;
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
pub use fleet::{Fleet, Heard, News, Presence};
pub use listener::listen;
pub use order::{Rendered, removal, run, tailoring};
use tokio::net::TcpListener;

/// An agent's first message has a report for each of its applications.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub trait Registry: Send + Sync + 'static {
    /// Resolves once the hub knows its agents and their orders. Before that, all that an agent holds would look unclaimed.
    fn opened(&self) -> impl Future<Output = ()> + Send;

    /// Spends a use of the token and records the key on a Cluster, whose name it gives.
    fn admit(&self, applicant: Applicant) -> impl Future<Output = Result<ClusterName, Refusal>> + Send;

    /// Whether that key is still the one that joined under that name. It is asked often, and must not block.
    fn recognise(&self, peer: &Peer) -> Result<(), Refusal>;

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
    pub topology: Topology,
}

/// The text is for the agent's log.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Denied(String),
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
}

/// Serves agents until the listener fails.
pub async fn serve(
    listener: TcpListener,
    authority: Arc<Authority>,
    fleet: Arc<Fleet>,
    registry: Arc<impl Registry>,
    pace: Pace,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let connections = listener::accept(listener, authority.server_config()?, pace.between_connections);
    let service = GatewayServer::new(service::Service { authority, fleet, registry, pace });
    let server = tonic::transport::Server::builder()
        .max_concurrent_streams(64)
        .http2_keepalive_interval(Some(Duration::from_secs(120)));
    Ok(server.serve_with_incoming(service.max_decoding_message_size(MAX_MESSAGE_BYTES), connections).await?)
}

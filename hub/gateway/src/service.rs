//! The calls, and who may make them.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use atoll_proto::wire::{
    AgentMessage, Answer, Chunk, FetchRequest, HubMessage, JoinRequest, JoinResponse, Receipt, gateway_server::Gateway,
};
use atoll_service::metrics::{self, IntCounterVec};
use futures::{StreamExt, stream::BoxStream};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Request, Response, Status, Streaming,
    transport::server::{TcpConnectInfo, TlsConnectInfo},
};

use crate::{
    Applicant, Authority, Fleet, Pace, Peer, Refusal, Registry,
    authority::{key_digest, requested_key},
    session::Session,
};

/// Less than an agent waits for an answer.
const OPEN_WITHIN: Duration = Duration::from_secs(25);
/// Each call that is being answered buffers a few.
const CHUNK_BYTES: usize = 16 << 10;

pub(crate) static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter("atoll_gateway_refusals_total", "Connections and calls that were refused.", &["at"])
});
pub(crate) static SENT: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter("atoll_gateway_sent_total", "Orders, bundles and certificates sent to agents.", &["what"])
});

pub(crate) struct Service<R> {
    pub(crate) authority: Arc<Authority>,
    pub(crate) fleet: Arc<Fleet>,
    pub(crate) registry: Arc<R>,
    pub(crate) pace: Pace,
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Denied(why) => Status::permission_denied(why),
            Refusal::Missing(why) => Status::not_found(why),
            Refusal::Unavailable(why) => Status::unavailable(why),
        }
    }
}

impl<R: Registry> Service<R> {
    fn identify<T>(&self, request: &Request<T>, call: &str) -> Result<Peer, Status> {
        let chain = request.extensions().get::<TlsConnectInfo<TcpConnectInfo>>().and_then(TlsConnectInfo::peer_certs);
        let peer = chain.as_ref().and_then(|chain| Peer::of(chain.first()?));
        let peer = peer
            .ok_or_else(|| refuse(call, Status::unauthenticated("this call needs a client certificate; join first")))?;
        self.registry.recognise(&peer).map_err(|refusal| refuse(call, refusal.into()))?;
        Ok(peer)
    }
}

fn refuse(call: &str, status: Status) -> Status {
    REFUSALS.with_label_values(&[call]).inc();
    tracing::warn!(call, "refused: {}", status.message());
    status
}

#[tonic::async_trait]
impl<R: Registry> Gateway for Service<R> {
    type SyncStream = ReceiverStream<Result<HubMessage, Status>>;
    type FetchStream = BoxStream<'static, Result<Chunk, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        let JoinRequest { token_name, token_secret, csr, cluster_name, topology } = request.into_inner();
        let key = requested_key(&csr).map_err(|error| {
            refuse("join", Status::invalid_argument(format!("the certificate request is not valid: {error}")))
        })?;
        let name = Some(cluster_name).filter(|name| !name.is_empty());
        let applicant =
            Applicant { token_name, token_secret, name, key: key_digest(&key), topology: topology.unwrap_or_default() };
        let cluster = self.registry.admit(applicant).await.map_err(|refusal| refuse("join", refusal.into()))?;
        let certificate =
            self.authority.certify(&cluster, &key).map_err(|error| Status::internal(error.to_string()))?;
        SENT.with_label_values(&["certificate"]).inc();
        Ok(Response::new(JoinResponse { cluster_name: cluster.to_string(), certificate }))
    }

    async fn sync(&self, request: Request<Streaming<AgentMessage>>) -> Result<Response<Self::SyncStream>, Status> {
        let opened = timeout(OPEN_WITHIN, self.registry.opened()).await;
        opened.map_err(|_| Status::unavailable("the hub has yet to read its state"))?;
        let peer = self.identify(&request, "sync")?;
        let mut inbound = request.into_inner();
        let hello = timeout(self.pace.silence, inbound.message()).await.ok().transpose()?.flatten();
        let hello = hello.ok_or_else(|| Status::deadline_exceeded("the agent did not say what it holds"))?;
        if hello.epoch > self.registry.epoch() {
            self.registry.surpass(hello.epoch).await.map_err(|refusal| refuse("sync", refusal.into()))?;
        }
        let session = Session { peer, fleet: self.fleet.clone(), registry: self.registry.clone(), pace: self.pace };
        Ok(Response::new(session.start(hello, inbound)))
    }

    async fn reply(&self, request: Request<Answer>) -> Result<Response<Receipt>, Status> {
        let peer = self.identify(&request, "reply")?;
        self.fleet.questions.answer(&peer.cluster, request.into_inner());
        Ok(Response::new(Receipt {}))
    }

    async fn fetch(&self, request: Request<FetchRequest>) -> Result<Response<Self::FetchStream>, Status> {
        let peer = self.identify(&request, "fetch")?;
        let FetchRequest { app, digest } = request.into_inner();
        let app = app.unwrap_or_default();
        let ordered = digest.parse().ok().zip(self.fleet.may_fetch(&peer.cluster, &app, &digest));
        let bundle = match (self.fleet.questions.content(&peer.cluster, &digest), ordered) {
            (Some(asked_about), _) => asked_about,
            (_, Some((digest, None))) => self.registry.content(digest).await?,
            (_, Some((digest, Some(recipe)))) => self.registry.rendering(&peer.cluster, &app, recipe, digest).await?,
            (None, None) => {
                let why = format!("cluster {} has no order to run that content", peer.cluster);
                return Err(refuse("fetch", Status::permission_denied(why)));
            }
        };
        SENT.with_label_values(&["bundle"]).inc();
        let packed = bundle.packed().clone();
        let starts = (0..packed.len()).step_by(CHUNK_BYTES);
        let chunks =
            starts.map(move |start| Ok(Chunk { data: packed.slice(start..packed.len().min(start + CHUNK_BYTES)) }));
        Ok(Response::new(futures::stream::iter(chunks).boxed()))
    }
}

//! A middlebox between one agent and the gateway, which passes TLS through as a load balancer does.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use atoll_agent::link::Invitation;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};

use super::RUNTIME;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Manner {
    Passes,
    /// Closes a connection on which either side has sent nothing for this long.
    CutsWhenIdle(Duration),
    /// Throws away all that comes on the connections that it has, for good and without closing them; and takes no others.
    Discards,
    /// In bytes a second, toward the agent.
    Trickles(u32),
    /// Keeps back what the hub sends.
    Holds,
}

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    manner: watch::Sender<Manner>,
    counts: Arc<Counts>,
    server: AbortHandle,
}

#[derive(Default)]
struct Counts {
    connections: AtomicUsize,
    bytes_to_agent: AtomicUsize,
}

impl Relay {
    /// Makes the invitation lead through it.
    pub(crate) fn before(invitation: &mut Invitation) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let gateway = std::mem::replace(&mut invitation.addresses[0], address.to_string());
        let (manner, counts) = (watch::Sender::new(Manner::Passes), Arc::<Counts>::default());
        let (manners, counted) = (manner.subscribe(), counts.clone());
        let server = RUNTIME.spawn(async move {
            let mut relayed = JoinSet::new();
            loop {
                let (agent, _) = listener.accept().await.unwrap();
                counted.connections.fetch_add(1, SeqCst);
                if *manners.borrow() != Manner::Discards {
                    relayed.spawn(relay(agent, gateway.clone(), manners.clone(), counted.clone()));
                }
            }
        });
        Self { address, manner, counts, server: server.abort_handle() }
    }

    pub(crate) fn now(&self, manner: Manner) {
        self.manner.send_replace(manner);
    }

    /// How many have been asked of it.
    pub(crate) fn connections(&self) -> usize {
        self.counts.connections.load(SeqCst)
    }

    /// The bytes that it has passed to the agent.
    pub(crate) fn passed(&self) -> usize {
        self.counts.bytes_to_agent.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn relay(
    mut agent: TcpStream,
    gateway: String,
    manner: watch::Receiver<Manner>,
    counts: Arc<Counts>,
) -> io::Result<()> {
    let mut hub = TcpStream::connect(gateway).await?;
    let ((from_agent, to_agent), (from_hub, to_hub)) = (agent.split(), hub.split());
    let mut discarding = manner.clone();
    tokio::select! {
        biased;
        _ = discarding.wait_for(|manner| *manner == Manner::Discards) => {}
        ended = pump(from_agent, to_hub, manner.clone(), None) => return ended,
        ended = pump(from_hub, to_agent, manner, Some(&counts.bytes_to_agent)) => return ended,
    }
    let (mut bin, mut other_bin) = (tokio::io::sink(), tokio::io::sink());
    let _ = tokio::join!(tokio::io::copy(&mut agent, &mut bin), tokio::io::copy(&mut hub, &mut other_bin));
    Ok(())
}

/// `passed` is given for the direction toward the agent.
async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut manner: watch::Receiver<Manner>,
    passed: Option<&AtomicUsize>,
) -> io::Result<()> {
    let mut buffer = vec![0; 8 << 10];
    loop {
        let patience = if let Manner::CutsWhenIdle(limit) = *manner.borrow() { limit } else { Duration::MAX };
        let size = timeout(patience, from.read(&mut buffer)).await??;
        if size == 0 {
            return Ok(());
        }
        let now =
            *manner.wait_for(|manner| passed.is_none() || *manner != Manner::Holds).await.map_err(io::Error::other)?;
        if let (Some(_), Manner::Trickles(rate)) = (passed, now) {
            sleep(Duration::from_secs(size as u64) / rate).await;
        }
        to.write_all(&buffer[..size]).await?;
        passed.inspect(|passed| _ = passed.fetch_add(size, SeqCst));
    }
}

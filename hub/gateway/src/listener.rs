//! Accepting connections. Each handshake runs by itself, so one that stalls holds up no other.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::Stream;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::ReceiverStream;

use crate::service::REFUSALS;

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(15);

pub(crate) fn accept(
    listener: TcpListener,
    tls: rustls::ServerConfig,
) -> impl Stream<Item = Result<TlsStream<TcpStream>, Infallible>> {
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let (ready, connections) = mpsc::channel(16);
    tokio::spawn(async move {
        while !ready.is_closed() {
            let (socket, from) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::error!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(500)).await;
                    continue;
                }
            };
            let (acceptor, ready) = (acceptor.clone(), ready.clone());
            tokio::spawn(async move {
                socket.set_nodelay(true).ok();
                match timeout(HANDSHAKE_WITHIN, acceptor.accept(socket).into_fallible()).await {
                    Ok(Ok(stream)) => drop(ready.send(Ok(stream)).await),
                    Ok(Err((error, mut socket))) if error.kind() == std::io::ErrorKind::InvalidData => {
                        REFUSALS.with_label_values(&["handshake"]).inc();
                        tracing::warn!(%from, "refused a connection: {error}");
                        // Closing with input unread would reset the connection, and lose the alert that gives the reason.
                        timeout(Duration::from_secs(1), tokio::io::copy(&mut socket, &mut tokio::io::sink()))
                            .await
                            .ok();
                    }
                    // Load balancers' health checks connect and say nothing.
                    _ => tracing::debug!(%from, "a connection ended before its handshake"),
                }
            });
        }
    });
    ReceiverStream::new(connections)
}

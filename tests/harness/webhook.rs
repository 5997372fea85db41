//! A mutating admission webhook on loopback, for a real API server to call.

use std::{net::SocketAddr, sync::Arc};

use atoll_service::tls;
use axum::{Router, routing::post, serve::Listener};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, block_in_place},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::RUNTIME;

pub(crate) struct Webhook {
    /// As a webhook configuration's `clientConfig`.
    pub(crate) client_config: Value,
    server: AbortHandle,
}

struct Secured(TcpListener, TlsAcceptor);

impl Webhook {
    /// `mutate` gives the JSON patch for an object. It may block.
    pub(crate) fn serve(mutate: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static) -> Self {
        let key = tls::generate_key().unwrap();
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().self_signed(&key).unwrap();
        let own = tls::Credentials { certificate: certificate.der().to_vec(), key: key.serialize_der() };
        let mut config = tls::server(vec![(certificate.der().to_vec(), own)]).unwrap();
        config.alpn_protocols.clear();
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let review = move |body: String| async move {
            let request = &serde_json::from_str::<Value>(&body).unwrap()["request"];
            let patch = BASE64_STANDARD.encode(block_in_place(|| mutate(&request["object"])).to_string());
            let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            ([("content-type", "application/json")], review.to_string())
        };
        let serving = axum::serve(Secured(listener, Arc::new(config).into()), Router::new().route("/", post(review)));
        let client_config = json!({"url": url, "caBundle": BASE64_STANDARD.encode(certificate.pem())});
        Self { client_config, server: RUNTIME.spawn(serving.into_future()).abort_handle() }
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, from) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, from);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

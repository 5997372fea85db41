//! Clients for Kubernetes API servers.

use std::{fmt::Debug, time::Duration};

use http::{HeaderValue, header::USER_AGENT};
use kube::{Api, Client, Config, Resource, client::ClientBuilder, core::Status};
use serde::de::DeserializeOwned;
use tower::timeout::TimeoutLayer;

/// Longer than the API server's own limit of a minute, so that its answer is the one seen.
const ANSWER_WITHIN: Duration = Duration::from_secs(70);
/// Longer than a watch lasts.
const SILENT_AFTER: Duration = Duration::from_secs(310);

/// A client none of whose calls can wait for ever.
pub fn connect(mut config: Config) -> Result<Client, kube::Error> {
    crate::tls::install_provider();
    // As with kubectl: no proxy could reach this machine's loopback.
    config.proxy_url.take_if(|_| matches!(config.cluster_url.host(), Some("127.0.0.1" | "[::1]" | "localhost")));
    // It names the writer in `managedFields` and in audit logs.
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("atoll/", env!("CARGO_PKG_VERSION")))));
    config.read_timeout = Some(SILENT_AFTER);
    Ok(ClientBuilder::try_from(config)?.with_layer(&TimeoutLayer::new(ANSWER_WITHIN)).build())
}

/// Turns one expected refusal, such as [`Status::is_not_found`], into `None`.
pub fn tolerate<T>(result: kube::Result<T>, expected: impl Fn(&Status) -> bool) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if expected(&status) => Ok(None),
        other => other.map(Some),
    }
}

/// Whether a definition or a namespace is gone or being deleted. To a watch of the objects in it, that looks just like a
/// user deleting each. This asks the API server, since a cache of these could be behind that of the objects.
pub async fn is_going<K>(client: &Client, name: &str) -> kube::Result<bool>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let found = Api::<K>::all(client.clone()).get_metadata_opt(name).await?;
    Ok(found.is_none_or(|found| found.metadata.deletion_timestamp.is_some()))
}

//! Where the CA is kept.

use atoll_gateway::Authority;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, api::PostParams};

use crate::cache::Key;

pub(crate) const SECRET: &str = "atoll-ca";

/// The CA's certificate and key, in PEM. One that exists is never replaced, whatever it holds: every agent has pinned it.
pub(crate) async fn load_or_make(client: &Client, namespace: &str) -> anyhow::Result<(String, String)> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    if let Some(secret) = secrets.get_opt(SECRET).await? {
        let data = secret.data.unwrap_or_default();
        let text = |key| data.get(key).map(|value| String::from_utf8_lossy(&value.0).into_owned()).unwrap_or_default();
        return Ok((text("tls.crt"), text("tls.key")));
    }
    let (certificate, key) = Authority::generate()?;
    let secret = Secret {
        metadata: Key::new(namespace, SECRET).metadata(),
        type_: Some("kubernetes.io/tls".to_owned()),
        string_data: Some([("tls.crt".to_owned(), certificate.clone()), ("tls.key".to_owned(), key.clone())].into()),
        ..Secret::default()
    };
    secrets.create(&PostParams::default(), &secret).await?;
    tracing::info!("made a new CA");
    Ok((certificate, key))
}

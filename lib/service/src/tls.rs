//! TLS between hub and agents: version 1.3 only, with the hub's CA as the only root.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{
        CryptoProvider,
        ring::{self, kx_group},
    },
    pki_types::{CertificateDer, PrivatePkcs8KeyDer},
    server::WebPkiClientVerifier,
    version::TLS13,
};

/// A certificate and its PKCS #8 key, both in DER.
pub struct Credentials {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// A new key, on P-256. With rcgen's own choice, P-384, handshakes are most of the work of a fleet that reconnects.
pub fn generate_key() -> Result<rcgen::KeyPair, rcgen::Error> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// For an agent, which has no credentials until it has joined.
pub fn client(authority: &[u8], credentials: Option<Credentials>) -> Result<ClientConfig, rustls::Error> {
    // Offered P-384 as well, rustls at the other end would insist on it, whatever the order.
    let provider = CryptoProvider { kx_groups: vec![kx_group::X25519], ..Arc::unwrap_or_clone(provider()) };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&TLS13])?
        .with_root_certificates(roots(authority)?);
    let mut config = match credentials {
        Some(own) => {
            builder.with_client_auth_cert(vec![own.certificate.into()], PrivatePkcs8KeyDer::from(own.key).into())?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

/// For the gateway. A client may come with no certificate, in order to join, but not with a wrong one.
pub fn server(authority: &[u8], own: Credentials) -> Result<ServerConfig, rustls::Error> {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(authority)?.into(), provider())
        .allow_unauthenticated()
        .build()
        .map_err(|error| rustls::Error::General(error.to_string()))?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![own.certificate.into()], PrivatePkcs8KeyDer::from(own.key).into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    // A resumed session would skip the check of the client's certificate.
    config.send_tls13_tickets = 0;
    Ok(config)
}

#[expect(deprecated, reason = "it lacks post-quantum key exchange, for which the build would need a large C library")]
pub fn provider() -> Arc<CryptoProvider> {
    // The default order begins with P-384, which costs several times as much as all the rest of a handshake.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..ring::default_provider() })
}

/// For the libraries that take the process's provider. It may be called again.
pub fn install_provider() {
    Arc::unwrap_or_clone(provider()).install_default().ok();
}

fn roots(authority: &[u8]) -> Result<RootCertStore, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from(authority))?;
    Ok(roots)
}

//! TLS between hub and agents: version 1.3 only, with the hub's CAs as the only roots.
//!
//! While a CA is being replaced, the gateway has a certificate from each. An agent names the CAs that it trusts among its
//! application protocols, which leaves the server name fixed for whatever routes by it, and is shown one that it can verify.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::{
        CryptoProvider,
        ring::{self, kx_group},
    },
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime},
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier},
    sign::CertifiedKey,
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
pub fn client(authorities: &[Vec<u8>], credentials: Option<Credentials>) -> Result<ClientConfig, rustls::Error> {
    // Offered P-384 as well, rustls at the other end would insist on it, whatever the order.
    let provider = CryptoProvider { kx_groups: vec![kx_group::X25519], ..Arc::unwrap_or_clone(provider()) };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&TLS13])?
        .with_root_certificates(roots(authorities)?);
    let mut config = match credentials {
        Some(own) => {
            builder.with_client_auth_cert(vec![own.certificate.into()], PrivatePkcs8KeyDer::from(own.key).into())?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = [b"h2".to_vec()].into_iter().chain(authorities.iter().map(|ca| hint(ca))).collect();
    Ok(config)
}

/// For the gateway, with each CA and the credentials that it has signed, newest first. A client may come with no
/// certificate, in order to join, but not with a wrong one.
pub fn server(identities: Vec<(Vec<u8>, Credentials)>) -> Result<ServerConfig, rustls::Error> {
    let trusted = roots(identities.iter().map(|(authority, _)| authority))?;
    let verifier = WebPkiClientVerifier::builder_with_provider(trusted.into(), provider())
        .allow_unauthenticated()
        .build()
        .map_err(|error| rustls::Error::General(error.to_string()))?;
    let load = |(authority, own): (Vec<u8>, Credentials)| {
        let key = PrivatePkcs8KeyDer::from(own.key).into();
        Ok((hint(&authority), CertifiedKey::from_der(vec![own.certificate.into()], key, &provider())?.into()))
    };
    let by_hint = ByHint(identities.into_iter().map(load).collect::<Result<_, rustls::Error>>()?);
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(by_hint));
    config.alpn_protocols = vec![b"h2".to_vec()];
    // A resumed session would skip the check of the client's certificate.
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// Whether a client that trusts the CA would take the certificate from a server of that name.
pub fn verify(authority: &[u8], certificate: &[u8], name: &str) -> Result<(), rustls::Error> {
    let general = |error: &dyn std::error::Error| rustls::Error::General(error.to_string());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots([&authority.to_vec()])?.into(), provider());
    let (verifier, name) = (verifier.build().map_err(|error| general(&error))?, ServerName::try_from(name));
    let name = name.map_err(|error| general(&error))?;
    verifier.verify_server_cert(&certificate.into(), &[], &name, &[], UnixTime::now()).map(drop)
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

fn roots<'a>(authorities: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<RootCertStore, rustls::Error> {
    let mut roots = RootCertStore::empty();
    authorities.into_iter().try_for_each(|authority| roots.add(CertificateDer::from(&authority[..])))?;
    Ok(roots)
}

fn hint(authority: &[u8]) -> Vec<u8> {
    format!("atoll-ca/{}", &crate::sha256(authority)[..16]).into_bytes()
}

#[derive(Debug)]
struct ByHint(Vec<(Vec<u8>, Arc<CertifiedKey>)>);

impl ResolvesServerCert for ByHint {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let is_trusted = |hint: &[u8]| hello.alpn().into_iter().flatten().any(|offered| offered == hint);
        self.0.iter().find(|(hint, _)| is_trusted(hint)).or(self.0.first()).map(|(_, key)| key.clone())
    }
}

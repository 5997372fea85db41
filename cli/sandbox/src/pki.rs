//! A sandbox's credentials. Its ports are open to every user of the machine, so nothing listens without them.

use std::{fs, path::Path};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa};
use serde_json::json;

use crate::{
    Sandbox,
    layout::{Plane, write_private},
};

impl Sandbox {
    pub(crate) fn make_credentials(&self) -> anyhow::Result<()> {
        if self.state("tokens.csv").exists() {
            return Ok(());
        }
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "Atoll sandbox CA");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let authority = CertifiedIssuer::self_signed(authority, atoll_service::tls::generate_key()?)?;
        // The API servers serve with it, and etcd both serves with it and knows them by it.
        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let (server_key, accounts_key) = (atoll_service::tls::generate_key()?, atoll_service::tls::generate_key()?);
        let files = [
            ("ca.crt", authority.pem()),
            ("server.crt", server.signed_by(&server_key, &authority)?.pem()),
            ("server.key", server_key.serialize_pem()),
            ("accounts.key", accounts_key.serialize_pem()),
            ("accounts.pub", accounts_key.public_key_pem()),
            ("tokens.csv", format!("{},admin,admin,system:masters\n", hex::encode(rand::random::<[u8; 24]>()))),
        ];
        files.iter().try_for_each(|(name, text)| write_private(&self.state(name), text))
    }

    pub(crate) fn write_admin_kubeconfig(&self, plane: &Plane) -> anyhow::Result<()> {
        let tokens = fs::read_to_string(self.state("tokens.csv"))?;
        self.write_kubeconfig(&self.kubeconfig(&plane.name), plane, tokens.split(',').next().unwrap_or_default())
    }

    /// Its context is named after the plane, so that several can be listed in KUBECONFIG together.
    pub(crate) fn write_kubeconfig(&self, path: &Path, plane: &Plane, token: &str) -> anyhow::Result<()> {
        let name = &plane.name;
        let cluster = json!({
            "server": format!("https://127.0.0.1:{}", plane.api_port),
            "certificate-authority-data": BASE64_STANDARD.encode(fs::read(self.state("ca.crt"))?),
        });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        write_private(path, &format!("{kubeconfig:#}\n"))
    }

    /// An admin's client, for `hub` or a cluster.
    pub async fn client(&self, name: &str) -> anyhow::Result<Client> {
        let path = self.kubeconfig(name);
        let kubeconfig = Kubeconfig::read_from(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // A proxy named in the environment could not reach this machine's loopback.
        config.proxy_url = None;
        Ok(atoll_service::connect(config)?)
    }
}

//! Charts in a chart repository or an OCI registry.

use std::fs;

use anyhow::{Context, ensure};
use atoll_api::{Helm, Provenance};
use atoll_render::Chart;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    blocking, chart,
    credentials::{self, Credentials},
    program::{Scratch, Work},
};

/// Whether it asks for one version, which is taken never to change.
pub(crate) fn is_pinned(helm: &Helm) -> bool {
    helm.version.as_ref().is_some_and(|version| semver::Version::parse(version.trim_start_matches('v')).is_ok())
}

/// Logins reach Helm in files, since anyone on the machine can read a command line.
pub(crate) async fn pull(
    helm: &Helm,
    credentials: &Credentials,
    scratch: &mut Scratch<'_>,
) -> anyhow::Result<(Chart, Provenance)> {
    let (repo, name) = helm.repo.as_ref().zip(helm.chart.as_ref()).context("repo and chart go together")?;
    let url = credentials::address(repo, &["https", "http", "oci"])?;
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    ensure!(name.split('/').all(is_name), "{name:?} is not the name of a chart");
    let (host, whole) = (credentials::host(&url), format!("{}/{name}", url.as_str().trim_end_matches('/')));
    let login = credentials.login(host)?;
    let authority = credentials.authority().map(|pem| scratch.write("ca.crt", pem)).transpose()?;
    let version = format!("--version={}", helm.version.as_deref().unwrap_or_default());
    let mut flags = vec!["pull".to_owned(), "--destination=pulled".to_owned(), version];
    let reference = if url.scheme() == "oci" {
        let auth = login
            .map(|login| json!({"auth": BASE64_STANDARD.encode(format!("{}:{}", login.username, login.password))}));
        // Docker's own registry is looked up under another name.
        let key =
            if host == "docker.io" || host.ends_with(".docker.io") { "https://index.docker.io/v1/" } else { host };
        let auths = serde_json::Map::from_iter(auth.map(|auth| (key.to_owned(), auth)));
        let config = scratch.write("registry.json", json!({"auths": auths}).to_string())?;
        scratch.set("HELM_REGISTRY_CONFIG", config);
        flags.extend(authority.map(|file| format!("--ca-file={}", file.display())));
        flags.extend(credentials.is_plain(&url, helm.plain_http).then(|| "--plain-http".to_owned()));
        whole.clone()
    } else {
        ensure!(helm.plain_http.is_none(), "plainHttp is for oci://; write http:// in repo instead");
        let (username, password) = login.map(|login| (login.username, login.password)).unzip();
        let entry = json!({"name": "source", "url": url.as_str(), "username": username, "password": password, "caFile": authority});
        let config = scratch.write("repositories.yaml", json!({"repositories": [entry]}).to_string())?;
        scratch.set("HELM_REPOSITORY_CONFIG", config);
        scratch.run("helm", Work::Fetching, &["repo", "update"]).await?;
        format!("source/{name}")
    };
    let out = scratch.path("pulled");
    fs::create_dir(&out)?;
    flags.extend(["--".to_owned(), reference]);
    scratch.run("helm", Work::Fetching, &flags).await?;
    blocking(move || {
        let archive = chart::only_file(&out)?;
        let chart = chart::unpack(&archive)?;
        let digest = format!("sha256:{}", atoll_service::sha256(fs::read(archive)?));
        let version = atoll_service::clip(&chart::fact(&chart, "version")?, 256);
        Ok((chart, Provenance { url: whole, version: Some(version), digest: Some(digest), commit: None }))
    })
    .await
}

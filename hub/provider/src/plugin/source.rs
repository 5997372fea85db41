//! A plugin's program: from a filesystem mirror, or by the provider registry protocol.

use std::{
    env::consts,
    fs::{self, File},
    io::{Read, Seek},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use atoll_api::ProviderSpec;
use atoll_service::download;
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

const USUAL_REGISTRY: &str = "registry.opentofu.org";
const MAX_PROGRAM_BYTES: u64 = 4 << 30;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Sources {
    /// A filesystem mirror, in either of OpenTofu's layouts, to look in before a registry is asked
    #[arg(long, env = "ATOLL_PROVIDER_MIRROR", value_name = "FOLDER")]
    mirror: Option<PathBuf>,
    /// Where plugins are unpacked
    #[arg(long, env = "ATOLL_PROVIDER_CACHE", value_name = "FOLDER", default_value_os_t = std::env::temp_dir().join("atoll-plugins"))]
    cache: PathBuf,
}

struct Wanted<'a> {
    host: Option<&'a str>,
    namespace: String,
    name: String,
    spec: &'a ProviderSpec,
}

#[derive(Deserialize)]
struct Services {
    #[serde(rename = "providers.v1")]
    providers: String,
}

#[derive(Deserialize)]
struct Package {
    filename: String,
    download_url: String,
    shasums_url: String,
    shasum: String,
}

/// It blocks.
pub(crate) fn locate(sources: &Sources, spec: &ProviderSpec) -> anyhow::Result<PathBuf> {
    let mut parts = spec.source.rsplit('/');
    let [name, namespace] = [parts.next(), parts.next()].map(|part| part.unwrap_or_default().to_lowercase());
    let wanted = Wanted { host: parts.next(), namespace, name, spec };
    let mirrored = sources.mirror.as_ref().map(|mirror| {
        wanted.in_mirror(mirror, &sources.cache).with_context(|| format!("in the mirror {}", mirror.display()))
    });
    match mirrored.transpose()?.flatten() {
        Some(program) => Ok(std::path::absolute(program)?),
        None => wanted.download(&sources.cache).with_context(|| match &sources.mirror {
            Some(mirror) => format!("the mirror {} does not have it, and it cannot be downloaded", mirror.display()),
            None => "it cannot be downloaded".to_owned(),
        }),
    }
}

/// Whether `spec.checksums` lets a program from [`locate`] run.
pub(crate) fn is_allowed(program: &Path, spec: &ProviderSpec) -> bool {
    spec.checksums.is_empty() || spec.checksums.iter().any(|hash| program.ends_with(hash))
}

fn platform() -> [&'static str; 2] {
    let architecture = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    [if consts::OS == "macos" { "darwin" } else { consts::OS }, architecture]
}

/// Only this machine is trusted without TLS.
fn is_local(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1"))
}

fn get(url: &Url) -> anyhow::Result<ureq::Body> {
    ensure!(url.scheme() == "https" || is_local(url), "{url} does not use HTTPS");
    Ok(download::agent()
        .get(url.as_str())
        .config()
        .https_only(!is_local(url))
        .build()
        .call()
        .with_context(|| url.to_string())?
        .into_body())
}

fn get_json<T: DeserializeOwned>(url: &Url) -> anyhow::Result<T> {
    serde_json::from_slice(&get(url)?.read_to_vec()?)
        .with_context(|| format!("{url} is not a provider registry's answer"))
}

impl Wanted<'_> {
    fn prefix(&self) -> String {
        format!("terraform-provider-{}", self.name)
    }

    /// With no host in the source, that of any registry will do: mirrors are filled from several.
    fn in_mirror(&self, mirror: &Path, cache: &Path) -> anyhow::Result<Option<PathBuf>> {
        let mut hosts = fs::read_dir(mirror)?.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
        hosts.retain(|folder| self.host.is_none_or(|host| folder.ends_with(host)));
        hosts.sort_by_key(|folder| (!folder.ends_with(USUAL_REGISTRY), folder.clone()));
        let (version, target) = (&self.spec.version, platform().join("_"));
        for folder in hosts.iter().map(|host| host.join(&self.namespace).join(&self.name)) {
            let (packed, unpacked) =
                (folder.join(format!("{}_{version}_{target}.zip", self.prefix())), folder.join(version).join(&target));
            if packed.is_file() {
                fs::create_dir_all(cache)?;
                let (archive, hash) = download::save(File::open(packed)?, cache)?;
                return self.unpack(archive, &hash, cache).map(Some);
            } else if unpacked.is_dir() {
                ensure!(
                    self.spec.checksums.is_empty(),
                    "it is unpacked, so spec.checksums cannot be checked; put its zip file there"
                );
                let mut files = fs::read_dir(&unpacked)?.flatten();
                let program = files.find(|file| file.file_name().to_string_lossy().starts_with(&self.prefix()));
                return Ok(Some(
                    program.with_context(|| format!("{} has no {}", unpacked.display(), self.prefix()))?.path(),
                ));
            }
        }
        Ok(None)
    }

    fn download(&self, cache: &Path) -> anyhow::Result<PathBuf> {
        let mut discovery =
            Url::parse(&format!("https://{}/.well-known/terraform.json", self.host.unwrap_or(USUAL_REGISTRY)))?;
        if is_local(&discovery) {
            discovery.set_scheme("http").ok();
        }
        let base =
            discovery.join(&format!("{}/", get_json::<Services>(&discovery)?.providers.trim_end_matches('/')))?;
        let about = base.join(&format!(
            "{}/{}/{}/download/{}",
            self.namespace,
            self.name,
            self.spec.version,
            platform().join("/")
        ))?;
        let Package { filename, download_url, shasums_url, shasum } = get_json(&about)?;
        let listed = get(&about.join(&shasums_url)?)?.read_to_string()?;
        let is_listed = listed.lines().any(|line| line.split_whitespace().eq([&*shasum, &*filename]));
        ensure!(is_listed, "the release's own checksums do not have the registry's for {filename}");
        self.check(&shasum)?;
        let known = fs::read_dir(cache).into_iter().flatten().flatten().find(|file| file.file_name() == *shasum);
        if let Some(known) = known {
            return Ok(known.path());
        }
        fs::create_dir_all(cache)?;
        let (archive, hash) =
            download::save(get(&about.join(&download_url)?)?.into_reader().take(MAX_PROGRAM_BYTES), cache)?;
        ensure!(hash == shasum, "the SHA-256 of {filename} is {hash}, and should be {shasum}");
        self.unpack(archive, &hash, cache)
    }

    fn check(&self, hash: &str) -> anyhow::Result<()> {
        let pinned = &self.spec.checksums;
        ensure!(
            pinned.is_empty() || pinned.iter().any(|own| own == hash),
            "its SHA-256 is {hash}, which is not among spec.checksums"
        );
        Ok(())
    }

    /// The program is named after the hash of its archive, once it is whole.
    fn unpack(&self, archive: impl Read + Seek, hash: &str, cache: &Path) -> anyhow::Result<PathBuf> {
        self.check(hash)?;
        let (path, mut archive) = (std::path::absolute(cache.join(hash))?, zip::ZipArchive::new(archive)?);
        if !path.is_file() {
            let index = (0..archive.len()).find(|index| {
                archive
                    .by_index(*index)
                    .is_ok_and(|file| file.name().is_ok_and(|name| name.starts_with(&self.prefix())))
            });
            let index = index.with_context(|| format!("its archive has no {}", self.prefix()))?;
            let mut program =
                tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempfile_in(cache)?;
            std::io::copy(&mut archive.by_index(index)?.take(MAX_PROGRAM_BYTES), &mut program)?;
            program.into_temp_path().persist(&path)?;
        }
        Ok(path)
    }
}

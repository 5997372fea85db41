//! Gitea on loopback: a Git server, a chart repository and an OCI registry in one.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use atoll_sandbox::{Package, Tools};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use oci_client::{
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol, Config, ImageLayer},
    secrets::RegistryAuth,
};
use serde_json::{Value, json};
use ureq::tls::{self, RootCerts, TlsConfig};

use super::{Folder, RUNTIME, free_port, run, tool, until};

const GITEA: Package = Package {
    file: "gitea-1.25.5-h6950dcc_0.conda",
    sha256: "cc3c56f4561c7ca362adb860708c3b686ff3ecaa31d70242cd59a77dd6c820ec",
    programs: &["gitea"],
};
/// With all that an address or a command line would have to escape.
pub(crate) const PASSWORD: &str = "p@ss:w/rd%41 $x";

/// All that is in it belongs to the user `team`.
pub(crate) struct Forge {
    pub(crate) host: String,
    scheme: &'static str,
    ssh_port: u16,
    home: Folder,
    authority: String,
    /// Ends the server once its input closes, which happens however the test process ends.
    _keeper: Child,
}

impl Forge {
    /// Plain HTTP, and anyone may read.
    pub(crate) fn open() -> &'static Self {
        static OPEN: LazyLock<Forge> = LazyLock::new(|| Forge::start("http"));
        &OPEN
    }

    /// HTTPS under a CA of its own, and SSH. Nothing can be read without credentials.
    pub(crate) fn locked() -> &'static Self {
        static LOCKED: LazyLock<Forge> = LazyLock::new(|| Forge::start("https"));
        &LOCKED
    }

    fn start(scheme: &'static str) -> Self {
        let (home, program) = (Folder::with(&[]), Tools::fetch_program(&GITEA, "gitea").unwrap());
        let authority = certify(&home);
        for key in ["host", "user"] {
            run(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &home.path(key)]), "").ok();
        }
        let (port, ssh_port) = (free_port(), free_port());
        let (root, is_locked) = (home.path(""), scheme == "https");
        home.write(
            "app.ini",
            &format!(
                "WORK_PATH = {root}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
                 [server]\nPROTOCOL = {scheme}\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {scheme}://127.0.0.1:{port}/\n\
                 CERT_FILE = {root}server.crt\nKEY_FILE = {root}server.key\nOFFLINE_MODE = true\n\
                 START_SSH_SERVER = true\nSSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {ssh_port}\n\
                 BUILTIN_SSH_SERVER_USER = git\nSSH_SERVER_HOST_KEYS = {root}host\n\
                 [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
                 [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2$1000$50\n\
                 [service]\nREQUIRE_SIGNIN_VIEW = {is_locked}\n\
                 [repository]\nENABLE_PUSH_CREATE_USER = true\nDEFAULT_PUSH_CREATE_PRIVATE = {is_locked}\n\
                 [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n"
            ),
        );
        let gitea = |words: &[&str]| {
            run(Command::new(&program).env("HOME", &root).args(["-c", &home.path("app.ini")]).args(words), "").ok();
        };
        gitea(&["migrate"]);
        let user =
            ["--username=team", "--email=team@example.com", "--must-change-password=false", "--password", PASSWORD];
        gitea(&[&["admin", "user", "create"], &user[..]].concat());
        let script = r#""$0" -c "$1/app.ini" web >"$1/log.txt" 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$1""#;
        let mut keeper = Command::new("sh");
        keeper.args(["-c", script]).arg(&program).arg(&root).env("HOME", &root).process_group(0);
        let keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let forge = Self { host: format!("127.0.0.1:{port}"), scheme, ssh_port, home, authority, _keeper: keeper };
        let key = json!({"title": "test", "key": forge.read("user.pub")}).to_string();
        until(|| forge.post("api/v1/user/keys", key.as_bytes()), Result::is_ok).unwrap();
        forge
    }

    pub(crate) fn git_url(&self, repository: &str) -> String {
        format!("{}://{}/team/{repository}.git", self.scheme, self.host)
    }

    pub(crate) fn ssh_url(&self, repository: &str) -> String {
        format!("ssh://git@127.0.0.1:{}/team/{repository}.git", self.ssh_port)
    }

    pub(crate) fn charts_url(&self) -> String {
        format!("{}://{}/api/packages/team/helm", self.scheme, self.host)
    }

    pub(crate) fn registry_url(&self) -> String {
        format!("oci://{}/team", self.host)
    }

    /// The `stringData` of a Secret that gets in by HTTPS.
    pub(crate) fn login(&self) -> Value {
        json!({"username": "team", "password": PASSWORD, "ca.crt": self.authority})
    }

    /// The same for SSH.
    pub(crate) fn keys(&self) -> Value {
        json!({"identity": self.read("user"), "known_hosts": format!("[127.0.0.1]:{} {}", self.ssh_port, self.read("host.pub"))})
    }

    /// Runs git in a folder, as the owner of this forge.
    #[track_caller]
    pub(crate) fn git(&self, folder: &Folder, words: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(folder.root()).env("HOME", self.home.root()).env("GIT_SSL_CAINFO", self.home.path("ca.crt"));
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c"]);
        run(git.arg(format!("http.extraHeader=Authorization: {}", authorization())).args(words.split(' ')), "").ok()
    }

    /// Makes a folder's files the branch `main` of a repository, and gives the commit.
    pub(crate) fn commit(&self, folder: &Folder, repository: &str) -> String {
        let push = format!("push -q --tags {} main", self.git_url(repository));
        for words in ["init -q -b main", "add -A", "commit -q --allow-empty -m change", &push] {
            self.git(folder, words);
        }
        self.git(folder, "rev-parse HEAD").trim().to_owned()
    }

    /// Puts a chart in both the chart repository and the registry.
    pub(crate) fn publish(&self, chart: &Folder) {
        let out = Folder::with(&[]);
        let helm = |words: &[&str]| run(Command::new(tool("helm")).env("HOME", out.root()).args(words), "").ok();
        let packaged = helm(&["package", &chart.path(""), "--destination", &out.path("")]);
        let archive = packaged.trim().rsplit(' ').next().unwrap();
        self.post("api/packages/team/helm/api/charts", &fs::read(archive).unwrap()).unwrap();
        let trust = if self.scheme == "http" {
            "--plain-http".to_owned()
        } else {
            format!("--ca-file={}", self.home.path("ca.crt"))
        };
        helm(&["push", archive, &self.registry_url(), &trust, "--username=team", "--password", PASSWORD]);
    }

    /// Pushes a folder as `flux push artifact` does, and gives the manifest's digest.
    pub(crate) fn push(&self, folder: &Folder, name: &str, tag: &str) -> String {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        archive.append_dir_all(".", folder.root()).unwrap();
        let packed = archive.into_inner().unwrap().finish().unwrap();
        self.push_layer(
            ImageLayer::new(packed, "application/vnd.cncf.flux.content.v1.tar+gzip".into(), None),
            name,
            tag,
        )
    }

    pub(crate) fn push_layer(&self, layer: ImageLayer, name: &str, tag: &str) -> String {
        let config = Config::new(&b"{}"[..], "application/vnd.cncf.flux.config.v1+json".into(), None);
        self.push_artifact(config, layer, name, tag)
    }

    pub(crate) fn push_artifact(&self, config: Config, layer: ImageLayer, name: &str, tag: &str) -> String {
        atoll_service::tls::install_provider();
        let client = oci_client::Client::new(ClientConfig {
            protocol: if self.scheme == "http" { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: vec![Certificate {
                encoding: CertificateEncoding::Pem,
                data: self.authority.clone().into(),
            }],
            use_monolithic_push: true,
            ..ClientConfig::default()
        });
        let (reference, auth) = (
            format!("{}/team/{name}:{tag}", self.host).parse().unwrap(),
            RegistryAuth::Basic("team".into(), PASSWORD.into()),
        );
        RUNTIME.block_on(async {
            client.push(&reference, &[layer], config, &auth, None).await.unwrap();
            client.fetch_manifest_digest(&reference, &auth).await.unwrap()
        })
    }

    fn post(&self, path: &str, body: &[u8]) -> Result<(), ureq::Error> {
        let roots = RootCerts::new_with_certs(&[tls::Certificate::from_pem(self.authority.as_bytes())?]);
        let tls =
            TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(atoll_service::tls::provider());
        let agent = ureq::Agent::config_builder().proxy(None).tls_config(tls.build()).build().new_agent();
        let request = agent.post(format!("{}://{}/{path}", self.scheme, self.host));
        request.header("Authorization", authorization()).content_type("application/json").send(body).map(drop)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.path(name)).unwrap()
    }
}

fn authorization() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("team:{PASSWORD}")))
}

/// Writes a CA and a server's certificate and key, and gives the first.
fn certify(home: &Folder) -> String {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "the forge's CA");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, atoll_service::tls::generate_key().unwrap()).unwrap();
    let key = atoll_service::tls::generate_key().unwrap();
    let server = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    home.write("server.crt", &server.pem());
    home.write("server.key", &key.serialize_pem());
    home.write("ca.crt", &authority.pem());
    authority.pem()
}

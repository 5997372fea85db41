//! Sandboxes for tests.

use std::{
    error::Error,
    fs,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{LazyLock, Mutex, MutexGuard, TryLockError},
    time::Duration,
};

use atoll_sandbox::{Sandbox, Tools};
use serde_json::{Value, json};

use super::{Plane, RUNTIME, Ran, atoll, condition, run, run::signal_to, until};

/// The longest of the hub's timers, as [`SETTINGS`] shortens them.
pub(crate) const PATIENCE_OF_HUB: Duration = Duration::from_secs(8);
pub(crate) const SETTINGS: [(&str, &str); 7] = [
    ("ATOLL_HEARTBEAT", "500ms"),
    ("ATOLL_SILENT_AFTER", "6s"),
    ("ATOLL_GRACE", "8s"),
    ("ATOLL_COLLECT_AFTER", "8s"),
    ("ATOLL_MAX_RECONNECT_DELAY", "500ms"),
    ("ATOLL_SETTLE_TIME", "3s"),
    ("ATOLL_IDLE_AFTER", "8s"),
];
pub(crate) const HUB_ONLY: &str = "--hub-only";
pub(crate) const THREE_REGIONS: &str =
    "--cluster fra=eu-central/fra-a,fra-b --cluster dub=eu-west/dub-a --cluster iad=us-east/iad-a";

static TOOLS: LazyLock<Tools> = LazyLock::new(|| Tools::ensure().unwrap());

/// One of the programs that a sandbox fetches.
pub(crate) fn tool(name: &str) -> PathBuf {
    TOOLS.path(name)
}

pub(crate) struct Fleet {
    sandbox: Sandbox,
    /// The environment of its hub and agents.
    pub(super) settings: Vec<(&'static str, &'static str)>,
    /// Takes the sandbox down once its input closes, which happens however the test process ends.
    undertaker: Child,
}

impl Fleet {
    /// fra, dub and iad, in three regions, for tests that stop nothing. Each uses names of its own.
    pub(crate) fn shared() -> &'static Self {
        static SHARED: LazyLock<Fleet> = LazyLock::new(|| Fleet::own(THREE_REGIONS));
        &SHARED
    }

    /// The same, for one test at a time, with every part running at the start.
    pub(crate) fn exclusive() -> MutexGuard<'static, Self> {
        static FLEETS: LazyLock<[Mutex<Fleet>; 2]> = LazyLock::new(|| [(); 2].map(|()| Mutex::new(Fleet::empty())));
        let take = |fleet: &'static Mutex<Self>| match fleet.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Poisoned(failed)) => Some(failed.into_inner()),
            Ok(fleet) => Some(fleet),
        };
        let fleet = loop {
            match FLEETS.iter().find_map(take) {
                Some(fleet) => break fleet,
                None => std::thread::sleep(Duration::from_millis(100)),
            }
        };
        fleet.sandbox(&format!("up {THREE_REGIONS}"));
        fleet
    }

    pub(crate) fn own(clusters: &str) -> Self {
        Self::tuned(clusters, &SETTINGS)
    }

    /// With these settings in place of [`SETTINGS`]. Of two with one name, the later counts.
    pub(crate) fn tuned(clusters: &str, settings: &[(&'static str, &'static str)]) -> Self {
        let mut fleet = Self::empty();
        fleet.settings = settings.to_vec();
        fleet.sandbox(&format!("up {clusters}"));
        fleet
    }

    /// A folder in which nothing has been started.
    pub(crate) fn empty() -> Self {
        let dir = tempfile::Builder::new().prefix("atoll-test-").tempdir().unwrap().keep();
        let mut undertaker = Command::new("sh");
        undertaker
            .args(["-c", r#"read -r _; "$0" sandbox down --dir "$1" && rm -rf "$1""#, env!("CARGO_BIN_EXE_atoll")])
            .arg(&dir);
        let undertaker = undertaker
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { sandbox: Sandbox::at(Some(&dir)).unwrap(), settings: SETTINGS.to_vec(), undertaker }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.sandbox.dir().join(name)
    }

    /// A command that takes `--dir`.
    pub(crate) fn local(&self, words: &str) -> Command {
        let mut command = atoll();
        command.args(words.split_whitespace()).arg("--dir").arg(self.sandbox.dir()).envs(self.settings.iter().copied());
        command
            .env("ATOLL_PROVIDER_MIRROR", super::providers::mirror())
            .env("ATOLL_PROVIDER_CACHE", self.path("state/plugins"));
        command
    }

    #[track_caller]
    pub(crate) fn sandbox(&self, words: &str) -> String {
        run(&mut self.local(&format!("sandbox {words}")), "").ok()
    }

    /// A command that talks to the hub.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = atoll();
        command.args(words.split_whitespace()).env("KUBECONFIG", self.sandbox.kubeconfig("hub"));
        command
    }

    pub(crate) fn atoll(&self, words: &str) -> Ran {
        run(&mut self.command(words), "")
    }

    pub(crate) fn hub(&self) -> Plane {
        self.on("hub")
    }

    pub(crate) fn on(&self, name: &str) -> Plane {
        let client = RUNTIME.block_on(self.sandbox.client(name)).unwrap();
        Plane { client, kubeconfig: self.sandbox.kubeconfig(name), kubectl: tool("kubectl") }
    }

    /// An application that is placed by a policy of the same name, and has a namespace of that name on its clusters.
    pub(crate) fn app<'a>(&'a self, name: &'a str, clusters: &[&str]) -> App<'a> {
        let app = App { fleet: self, name };
        app.place(json!({"names": clusters}));
        app
    }

    /// A page of the hub's, a cluster's agent's or a Provider's host's, with its HTTP status. It waits for an answer,
    /// since a host may be between one process and the next, which has another port.
    pub(crate) fn probe(&self, name: &str, page: &str) -> (u16, String) {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let logged = || Some(self.log(name).rsplit_once("probes=")?.1.split_whitespace().next()?.to_owned());
        let ask = || -> Result<(u16, String), Box<dyn Error>> {
            let address = self.sandbox.probe_address(name).ok().or_else(logged).ok_or("it has not logged its port")?;
            let mut answer = agent.get(format!("http://{address}/{page}")).call()?;
            Ok((answer.status().as_u16(), answer.body_mut().read_to_string()?))
        };
        until(ask, Result::is_ok).unwrap()
    }

    /// The sum of the series whose lines begin so.
    pub(crate) fn metric(&self, name: &str, series: &str) -> f64 {
        let page = self.probe(name, "metrics").1;
        page.lines()
            .filter(|line| line.starts_with(series))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// Asserts that the hub has sent agents nothing since it started.
    #[track_caller]
    pub(crate) fn has_sent_nothing(&self) {
        let page = self.probe("hub", "metrics").1;
        let sent = page.lines().filter(|line| line.starts_with("atoll_gateway_sent_total") && !line.ends_with(" 0"));
        let sent: Vec<_> = sent.collect();
        assert!(sent.is_empty(), "{sent:?}, with these:\n{}", self.hub().kubectl("get atollapps,atollclusters -A"));
    }

    pub(crate) fn log(&self, process: &str) -> String {
        fs::read_to_string(self.path(&format!("logs/{process}.log"))).unwrap()
    }

    pub(crate) fn process_id(&self, process: &str) -> u32 {
        let record = || fs::read_to_string(self.path(&format!("state/{process}.pid"))).unwrap();
        until(record, |record| record.ends_with('\n')).split(' ').next().unwrap().parse().unwrap()
    }

    /// Sends a signal to one of the sandbox's processes.
    pub(crate) fn signal(&self, process: &str, signal: &str) {
        signal_to(self.process_id(process), signal);
    }

    /// Returns once it is gone. A large process takes a while to go, and until then the sandbox would not start another.
    pub(crate) fn kill(&self, process: &str) {
        let id = self.process_id(process);
        signal_to(id, "KILL");
        let threads = || fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
        let is_alive = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
        };
        until(|| threads().any(is_alive), |is_alive| !is_alive);
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        // Waiting closes its input.
        self.undertaker.wait().ok();
    }
}

pub(crate) struct App<'a> {
    pub(crate) fleet: &'a Fleet,
    pub(crate) name: &'a str,
}

impl App<'_> {
    pub(crate) fn place(&self, matching: Value) {
        self.rule(json!({"match": matching}));
    }

    /// Replaces its policy's spec.
    pub(crate) fn rule(&self, spec: Value) {
        let policy = json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "PlacementPolicy", "metadata": {"name": self.name}, "spec": spec});
        self.fleet.hub().apply(policy);
    }

    /// A count of the Deployment `web` on each of some clusters, such as `/spec/replicas`.
    pub(crate) fn counts<const N: usize>(&self, planes: &[Plane; N], pointer: &str) -> [i64; N] {
        let count = |plane: &Plane| {
            plane.get("deployments", &format!("{}/web", self.name)).pointer(pointer).and_then(Value::as_i64)
        };
        planes.each_ref().map(|plane| count(plane).unwrap_or(0))
    }

    pub(crate) fn try_deploy(&self, manifests: &str, flags: &str) -> Ran {
        run(
            &mut self.fleet.command(&format!("deploy {0} -f - --policy {0} --target-namespace {0} {flags}", self.name)),
            manifests,
        )
    }

    /// Returns once it is ready.
    #[track_caller]
    pub(crate) fn deploy(&self, manifests: &str) {
        self.try_deploy(manifests, "--wait --timeout 2m").ok();
    }

    /// Makes the Application, or replaces its spec. The policy and the target namespace are added.
    #[track_caller]
    pub(crate) fn declare(&self, mut spec: Value) {
        (spec["placementPolicy"], spec["targetNamespace"]) = (self.name.into(), self.name.into());
        self.fleet.hub().apply(super::manifests::application(self.name, spec));
    }

    /// Waits until it is ready at a revision, and gives that Revision's spec.
    #[track_caller]
    pub(crate) fn is_ready_at(&self, revision: i64) -> Value {
        let look = || {
            let app = self.object();
            (condition(&app, "Ready"), app["status"]["revision"].as_i64())
        };
        until(look, |(ready, at)| ready.starts_with("True") && *at == Some(revision));
        self.fleet.hub().get("revisions", &format!("default/{}-{revision}", self.name))["spec"].clone()
    }

    /// Has its sources fetched, and waits until they have been.
    pub(crate) fn refresh(&self) {
        let (hub, value) = (self.fleet.hub(), rand::random::<u64>().to_string());
        hub.merge(
            "applications",
            &format!("default/{}", self.name),
            &json!({"metadata": {"annotations": {"atoll.dev/refresh": value}}}),
        );
        until(|| self.object()["status"]["refreshed"].clone(), |refreshed| *refreshed == value);
    }

    /// Waits until `atoll status` has these words for a cluster.
    #[track_caller]
    pub(crate) fn says_of(&self, cluster: &str, part: &str) {
        let rows = || self.fleet.atoll(&format!("status {}", self.name)).ok();
        until(rows, |rows| rows.lines().any(|row| row.starts_with(cluster) && row.contains(part)));
    }

    #[track_caller]
    pub(crate) fn edit(&self, spec: Value) {
        self.fleet.hub().patch(&format!("atollapp/{}", self.name), json!({"spec": spec}));
    }

    #[track_caller]
    pub(crate) fn delete(&self) {
        self.fleet.hub().kubectl(&format!("delete atollapp {} --timeout 2m", self.name));
    }

    pub(crate) fn object(&self) -> Value {
        self.fleet.hub().get("applications", &format!("default/{}", self.name))
    }

    /// Waits until the `Ready` condition, as [`condition`] gives it, has all these parts.
    #[track_caller]
    pub(crate) fn says(&self, parts: &[&str]) {
        self.fleet.hub().says("applications", &format!("default/{}", self.name), parts);
    }

    /// The same for the condition `Drifted`.
    #[track_caller]
    pub(crate) fn drifts(&self, part: &str) {
        until(|| condition(&self.object(), "Drifted"), |drifted| drifted.contains(part));
    }

    /// `atoll status` in short, as in `dub=Ready@2 fra=Unknown@1`.
    pub(crate) fn states(&self) -> String {
        let status = self.fleet.atoll(&format!("status {} -o json", self.name)).json();
        let state = |row: &Value| {
            format!("{}={}@{}", row["name"].as_str().unwrap(), row["state"].as_str().unwrap(), row["revision"])
        };
        status["clusters"].as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(" ")
    }

    /// `status.endpoints` in short, as in `dub=2 fra=off`: the replicas of one that is ready, or `on` with none divided.
    pub(crate) fn endpoints(&self) -> String {
        let word = |endpoint: &Value| {
            let state = match (endpoint["ready"] == true, endpoint.get("replicas")) {
                (true, replicas) => replicas.map_or("on".to_owned(), Value::to_string),
                (false, _) => "off".to_owned(),
            };
            format!("{}={state}", endpoint["cluster"].as_str().unwrap())
        };
        Vec::from_iter(self.object()["status"]["endpoints"].as_array().into_iter().flatten().map(word)).join(" ")
    }

    /// The value in a ConfigMap made by `manifests::config_map`, or null.
    pub(crate) fn value(&self, plane: &Plane, config_map: &str) -> Value {
        plane.get("configmaps", &format!("{}/{config_map}", self.name))["data"]["value"].clone()
    }
}

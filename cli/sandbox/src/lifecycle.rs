//! `up`, `stop`, `start` and `down`.

use std::{net::Ipv4Addr, process::Command};

use anyhow::{Context, anyhow, ensure};
use atoll_api::{Cluster, READY};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, ServiceAccount};
use kube::{Api, api::ListParams};
use parking_lot::Mutex;
use sysinfo::Signal;
use tokio::net::TcpStream;

use crate::{
    ClusterSpec, Part, Sandbox, Tools,
    layout::{Layout, MAX_CLUSTERS, Plane, Reservation},
    programs::ETCD,
};

/// One command's work on a sandbox.
struct Launch<'a> {
    sandbox: &'a Sandbox,
    tools: &'a Tools,
    layout: Layout,
    /// What this command started, and must stop again if it fails.
    started: Mutex<Vec<String>>,
}

impl Sandbox {
    /// Makes the sandbox, or starts what is stopped of it and adds the clusters that it lacks. With `join`, it returns once
    /// those clusters have joined and are ready. If it fails or is interrupted, all that it started is stopped.
    pub async fn up(
        &self,
        tools: &Tools,
        clusters: &[ClusterSpec],
        join: bool,
        say: impl Fn(&str),
    ) -> anyhow::Result<()> {
        let existing = self.load()?;
        let mut all = existing.as_ref().map(|layout| layout.clusters.clone()).unwrap_or_default();
        for cluster in clusters {
            match all.iter().find(|known| known.name == cluster.name) {
                Some(known) => ensure!(known == cluster, "{known} and {cluster} have the same name; choose another"),
                None => {
                    self.claim(&self.kubeconfig(cluster.name.as_str()))?;
                    all.push(cluster.clone());
                }
            }
        }
        ensure!(all.len() <= MAX_CLUSTERS, "a sandbox has at most {MAX_CLUSTERS} clusters");
        // Held to the end, since nothing listens on a new sandbox's ports at first.
        let ports;
        let mut layout = match existing {
            Some(layout) => layout,
            None => {
                ports = Reservation::make()?;
                self.create(&ports)?
            }
        };
        layout.clusters = all;
        self.launch(tools, layout, async |launch| {
            self.save(&launch.layout)?;
            self.make_credentials()?;
            let planes = launch.layout.planes();
            say(&format!("Starting {}", atoll_service::counted(planes.len(), "control plane")));
            launch.etcd().await?;
            let hub = async {
                launch.control_plane(&planes[0]).await?;
                say("Installing the hub");
                self.install_hub(&planes[0]).await?;
                launch.atoll(&planes[0]).await
            };
            futures::try_join!(hub, try_join_all(planes[1..].iter().map(|plane| launch.control_plane(plane))))?;
            let is_wanted =
                |plane: &&Plane| join && plane.cluster.as_ref().is_some_and(|cluster| clusters.contains(cluster));
            let members =
                planes[1..].iter().filter(|plane| is_wanted(plane) || self.account_kubeconfig(plane).exists());
            try_join_all(members.map(async |plane| {
                if !self.account_kubeconfig(plane).exists() {
                    say(&format!("Joining {}", plane.name));
                    self.install_agent(plane).await?;
                }
                launch.atoll(plane).await?;
                launch.await_connected(plane).await
            }))
            .await
            .map(drop)
        })
        .await
    }

    /// Returns once the part serves again. An agent does that with or without the hub.
    pub async fn start(&self, tools: &Tools, part: &Part) -> anyhow::Result<()> {
        self.launch(tools, self.expect()?, async |launch| {
            let plane = launch.layout.plane_of(part)?;
            match part {
                Part::Agent(name) => {
                    ensure!(self.is_running(&plane.api_server()), "{name} is stopped; run `atoll sandbox start {name}`")
                }
                Part::Hub | Part::Cluster(_) => {
                    launch.etcd().await?;
                    launch.control_plane(&plane).await?;
                }
            }
            if matches!(part, Part::Cluster(_)) && !self.account_kubeconfig(&plane).exists() {
                return Ok(());
            }
            launch.atoll(&plane).await
        })
        .await
    }

    /// The hub and agents get SIGTERM, as they would from a kubelet. A cluster goes at once, as in an outage.
    pub async fn stop(&self, part: &Part) -> anyhow::Result<()> {
        let plane = self.expect()?.plane_of(part)?;
        let _lock = self.lock()?;
        match part {
            Part::Hub | Part::Agent(_) => self.end(&[plane.atoll()], Signal::Term).await,
            Part::Cluster(_) => self.end(&plane.processes(), Signal::Kill).await,
        }
    }

    /// Ends every process and deletes every file of the sandbox. Says whether there was one.
    pub async fn down(&self) -> anyhow::Result<bool> {
        let Some(layout) = self.load()? else { return Ok(false) };
        let _lock = self.lock()?;
        let processes: Vec<_> = layout.planes().iter().flat_map(Plane::processes).chain([ETCD.to_owned()]).collect();
        self.end(&processes, Signal::Kill).await?;
        for process in self.providers() {
            self.end_provider(&process, Signal::Kill).await?;
        }
        self.erase(&layout)?;
        Ok(true)
    }

    /// `None` if there is no sandbox.
    pub fn clusters(&self) -> anyhow::Result<Option<Vec<ClusterSpec>>> {
        Ok(self.load()?.map(|layout| layout.clusters))
    }

    /// Where `/metrics`, `/healthz` and `/readyz` are served, for `hub` or a cluster's agent.
    pub fn probe_address(&self, name: &str) -> anyhow::Result<String> {
        let plane = self.expect()?.planes().into_iter().find(|plane| plane.name == name);
        Ok(format!("127.0.0.1:{}", plane.with_context(|| format!("the sandbox has no {name}"))?.probe_port))
    }

    async fn launch(
        &self,
        tools: &Tools,
        layout: Layout,
        work: impl AsyncFnOnce(&Launch<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let _lock = self.lock()?;
        let interrupted = atoll_service::interrupted()?;
        let launch = Launch { sandbox: self, tools, layout, started: Mutex::default() };
        let outcome = tokio::select! {
            outcome = work(&launch) => outcome,
            () = interrupted => Err(anyhow!("interrupted")),
        };
        if outcome.is_err() {
            self.end(&launch.started.into_inner(), Signal::Kill).await?;
        }
        outcome
    }
}

impl Layout {
    fn plane_of(&self, part: &Part) -> anyhow::Result<Plane> {
        match part {
            Part::Hub => Ok(self.hub()),
            Part::Cluster(name) | Part::Agent(name) => self.cluster(name),
        }
    }
}

impl Launch<'_> {
    fn spawn(&self, name: &str, command: Command) -> anyhow::Result<()> {
        if self.sandbox.spawn(name, command)? {
            self.started.lock().push(name.to_owned());
        }
        Ok(())
    }

    async fn etcd(&self) -> anyhow::Result<()> {
        self.spawn(ETCD, self.sandbox.etcd(self.tools, &self.layout))?;
        let address = (Ipv4Addr::LOCALHOST, self.layout.etcd_ports().0);
        self.sandbox.await_ready(ETCD, async || Ok(TcpStream::connect(address).await?)).await.map(drop)
    }

    async fn control_plane(&self, plane: &Plane) -> anyhow::Result<()> {
        let sandbox = self.sandbox;
        if !sandbox.is_running(&plane.api_server()) {
            sandbox.write_admin_kubeconfig(plane)?;
        }
        let client = sandbox.client(&plane.name).await?;
        self.spawn(&plane.api_server(), sandbox.api_server(self.tools, &self.layout, plane)?)?;
        let ready = async || Ok(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?);
        sandbox.await_ready(&plane.api_server(), ready).await?;

        self.spawn(&plane.controller_manager(), sandbox.controller_manager(self.tools, plane))?;
        self.spawn(&plane.nodes(), sandbox.nodes(plane)?)?;
        let (nodes, accounts) =
            (Api::<Node>::all(client.clone()), Api::<ServiceAccount>::namespaced(client, "default"));
        let expected = plane.cluster.as_ref().map_or(1, |cluster| cluster.zones.len());
        let registered = async || {
            ensure!(
                nodes.list_metadata(&ListParams::default()).await?.items.len() >= expected,
                "its nodes are not all there"
            );
            Ok(())
        };
        sandbox.await_ready(&plane.nodes(), registered).await?;
        sandbox.await_ready(&plane.controller_manager(), async || Ok(accounts.get("default").await?)).await.map(drop)
    }

    async fn atoll(&self, plane: &Plane) -> anyhow::Result<()> {
        self.sandbox.sign_in(plane).await?;
        self.spawn(&plane.atoll(), self.sandbox.atoll(self.tools, &self.layout, plane)?)?;
        // An agent that is refused is not ready, and has started all the same.
        let url = format!(
            "http://127.0.0.1:{}/{}",
            plane.probe_port,
            if plane.cluster.is_some() { "healthz" } else { "readyz" }
        );
        let probe = async || {
            let (agent, url) = (ureq::Agent::config_builder().proxy(None).build().new_agent(), url.clone());
            Ok(tokio::task::spawn_blocking(move || agent.get(url).call().map(drop)).await??)
        };
        self.sandbox.await_ready(&plane.atoll(), probe).await
    }

    async fn await_connected(&self, plane: &Plane) -> anyhow::Result<()> {
        let clusters = Api::<Cluster>::all(self.sandbox.client(crate::spec::HUB).await?);
        let connected = async || {
            let cluster = clusters.get(&plane.name).await?;
            let condition = cluster.status.as_ref().and_then(|status| status.conditions.get(READY));
            ensure!(cluster.is_ready(), "{}", condition.map_or("it has not connected", |ready| &ready.message));
            Ok(())
        };
        self.sandbox.await_ready(&plane.atoll(), connected).await
    }
}

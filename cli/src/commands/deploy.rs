//! `atoll deploy`.

use std::{path::PathBuf, time::Duration};

use anyhow::{bail, ensure};
use atoll_api::{Application, ApplicationSpec, PlacementPolicy, READY, Source, WorkloadRef};
use atoll_service::{clip, counted, positive_duration, sample, tolerate};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
    core::Status,
};
use serde_json::json;

use super::{
    Answer,
    wait::{Waited, until_ready},
};
use crate::{
    connection::{Connection, object_name},
    output::{self, Output, plain},
    upload::Files,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "The files replace the Application's sources: an object that they no longer have is pruned. \
                        Whatever else is left out stays as it is.")]
pub(super) struct Deploy {
    /// A file, a folder, a kustomization, a chart, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    /// A file of values for the chart; may be repeated. They are written into the Application
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The name of the chart's release [default: the Application's]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    release_name: Option<String>,
    #[command(flatten)]
    request: Request,
}

/// All of a deployment but its files.
#[derive(Debug, clap::Args)]
pub(super) struct Request {
    /// The Application's name
    #[arg(value_parser = object_name)]
    pub(super) name: String,
    /// The PlacementPolicy that chooses its clusters; needed the first time
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    pub(super) policy: Option<String>,
    /// The namespace, on the clusters, for objects that name none [default: the Application's own]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    pub(super) target_namespace: Option<String>,
    /// The workload's replicas over the whole fleet [default: each cluster runs what the files say]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(0..))]
    pub(super) replicas: Option<i32>,
    /// The object whose replicas are divided, if several could be
    #[arg(long, value_name = "KIND/NAME", value_parser = workload)]
    pub(super) workload: Option<WorkloadRef>,
    /// How many clusters a change may make unhealthy at once, as a number or a percentage [default: 25%]
    #[arg(long, value_name = "COUNT|PERCENT")]
    pub(super) max_unavailable: Option<String>,
    /// Whether to take over objects that exist already [default: IfIdentical]
    #[arg(long, value_name = "WHEN", value_parser = ["Never", "IfIdentical", "Always"])]
    pub(super) adopt: Option<String>,
    /// Write nothing to the clusters, and report the differences; --observe-only=false ends that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) observe_only: Option<bool>,
    /// Accept files with no objects, and so prune all that the application has
    #[arg(long)]
    pub(super) allow_empty: bool,
    /// Wait until it is ready on every chosen cluster
    #[arg(long)]
    pub(super) wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", requires = "wait", value_parser = positive_duration)]
    pub(super) timeout: Duration,
    #[command(flatten)]
    pub(super) output: Output,
}

impl Deploy {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let files = Files::read(&self.paths, &self.values, self.release_name).await?;
        let paths = sample(self.paths.iter().map(|path| path.display()), ", ");
        ensure!(
            !files.manifests.is_empty() || files.chart.is_some() || self.request.allow_empty,
            "there are no objects in {paths}; to remove all that the application has, pass --allow-empty"
        );
        self.request.submit(hub.client().await?, files).await
    }
}

impl Request {
    /// Nothing is written until all has been checked.
    pub(super) async fn submit(self, client: Client, mut files: Files) -> anyhow::Result<Answer> {
        let (name, namespace) = (&self.name, client.default_namespace().to_owned());
        let applications = Api::<Application>::default_namespaced(client.clone());
        let existing = applications.get_opt(name).await?;
        match &existing {
            Some(app) => ensure!(
                app.metadata.deletion_timestamp.is_none(),
                "{name} is being deleted; `atoll status {name}` says what that waits for"
            ),
            None => ensure!(self.policy.is_some(), "{name} is new, so it needs --policy"),
        }
        let target = self.target_namespace.as_deref().or(existing.as_ref().map(Application::target_namespace));
        let objects = atoll_render::assemble(std::mem::take(&mut files.manifests), target.unwrap_or(&namespace))?;
        let mut divided = existing.as_ref().map(|app| app.spec.clone()).unwrap_or_default();
        (divided.replicas, divided.workload) =
            (self.replicas.or(divided.replicas), self.workload.clone().or(divided.workload));
        // What a chart has is known only once the hub has run it for a cluster.
        if files.chart.is_none() {
            atoll_scheduler::Demand::of(&divided, &atoll_render::outline(&objects, target.unwrap_or(&namespace))?)?;
        }
        self.check_policy(&client).await?;
        let mut contents =
            Vec::from_iter((!objects.is_empty() || files.chart.is_none()).then(|| counted(objects.len(), "object")));
        contents.extend(files.chart.as_ref().map(|chart| format!("the chart {}", plain(&chart.name))));
        let sources = files.store(&client, objects, &divided.sources).await?;
        let app = self.write(&applications, &sources, existing.is_some()).await?;
        let change = match existing {
            None => "created",
            Some(before) if before.metadata.generation == app.metadata.generation => "unchanged",
            Some(_) => "updated",
        };
        let said = format!("application.atoll.dev/{name} {change}: {}\n", contents.join(" and "));
        if self.output.format.is_none() {
            output::print(&said)?;
        }
        if app.spec.suspend {
            eprintln!("warning: {name} is suspended, so nothing is sent until spec.suspend is false");
        }
        if let Some(held) = app.status.as_ref().and_then(|status| status.conditions.get(Application::HELD)) {
            eprintln!(
                "warning: {name} is held, so the change may not reach every cluster until `atoll release`: {}",
                plain(&held.message)
            );
        }
        if app.spec.observe_only {
            eprintln!(
                "note: {name} only observes, until it is deployed with --observe-only=false; `atoll status {name}` has the differences"
            );
        }
        let (answer, app) = if self.wait { self.await_ready(&applications, app).await? } else { (Answer::Yes, app) };
        output::print(&self.output.render(&app, String::new)?)?;
        Ok(answer)
    }

    async fn check_policy(&self, client: &Client) -> anyhow::Result<()> {
        let Some(policy) = &self.policy else { return Ok(()) };
        let policies = Api::<PlacementPolicy>::default_namespaced(client.clone());
        // Someone who may not list policies may still use one; the Application will say if it is missing.
        let Some(known) = tolerate(policies.list_metadata(&ListParams::default()).await, Status::is_forbidden)? else {
            return Ok(());
        };
        let known: Vec<_> = known.iter().map(ResourceExt::name_any).collect();
        if known.contains(policy) {
            return Ok(());
        }
        let hint =
            if known.is_empty() { "apply one first".to_owned() } else { format!("it has {}", sample(known, ", ")) };
        bail!("there is no PlacementPolicy {policy:?} in the namespace {}; {hint}", client.default_namespace())
    }

    /// A merge, not an apply: leaving out `--target-namespace` must not move an application.
    async fn write(
        &self,
        applications: &Api<Application>,
        sources: &[Source],
        exists: bool,
    ) -> anyhow::Result<Application> {
        let mut spec = json!({"sources": sources});
        if let Some(namespace) = &self.target_namespace {
            spec["targetNamespace"] = namespace.as_str().into();
        }
        if let Some(policy) = &self.policy {
            (spec["placementPolicy"], spec["placement"]) = (policy.as_str().into(), json!(null));
        }
        if let Some(replicas) = self.replicas {
            spec["replicas"] = replicas.into();
        }
        if let Some(WorkloadRef { kind, name, .. }) = &self.workload {
            spec["workload"] = json!({"kind": kind, "name": name, "namespace": null});
        }
        if let Some(most) = &self.max_unavailable {
            spec["rollout"] = json!({"maxUnavailable": most.parse::<i32>().map_or(json!(most), Into::into)});
        }
        if let Some(adopt) = &self.adopt {
            spec["adopt"] = adopt.as_str().into();
        }
        if let Some(observe_only) = self.observe_only {
            spec["observeOnly"] = observe_only.into();
        }
        // It is consent to these files being empty, and must not outlast them.
        if self.allow_empty || exists {
            spec["allowEmpty"] = self.allow_empty.then_some(true).into();
        }
        let field_manager = Some("atoll".to_owned());
        Ok(if exists {
            applications
                .patch(
                    &self.name,
                    &PatchParams { field_manager, ..PatchParams::default() },
                    &Patch::Merge(json!({"spec": spec})),
                )
                .await?
        } else {
            let app = Application::new(&self.name, serde_json::from_value::<ApplicationSpec>(spec)?);
            applications.create(&PostParams { field_manager, dry_run: false }, &app).await?
        })
    }

    async fn await_ready(
        &self,
        applications: &Api<Application>,
        app: Application,
    ) -> anyhow::Result<(Answer, Application)> {
        let name = &self.name;
        let tell = |message: &str| eprintln!("  {}", plain(&clip(message, 160)));
        let why_not = match until_ready(
            applications.clone(),
            &app,
            |app| Some(&app.status.as_ref()?.conditions),
            self.timeout,
            tell,
        )
        .await?
        {
            Waited::Ready(app) => {
                let status = app.status.clone().unwrap_or_default();
                let summary = status.conditions.get(READY).map(|ready| plain(&ready.message)).unwrap_or_default();
                if self.output.format.is_none() {
                    output::print(&format!(
                        "{name} is ready at revision {}: {summary}\n",
                        output::or_dash(status.revision)
                    ))?;
                }
                return Ok((Answer::Yes, app));
            }
            Waited::Stalled(why) => format!("{name} is not ready: {why}"),
            Waited::TimedOut(why) => {
                format!("{name} is not ready after {}: {why}", humantime::format_duration(self.timeout))
            }
        };
        eprintln!("{}\nFor each cluster, see `atoll status {name}`.", plain(&why_not));
        Ok((Answer::No, applications.get(name).await?))
    }
}

fn workload(text: &str) -> Result<WorkloadRef, &'static str> {
    let (kind, name) = text.split_once('/').ok_or("expected KIND/NAME, such as Deployment/frontend")?;
    Ok(WorkloadRef { kind: kind.to_owned(), name: name.to_owned(), namespace: None })
}

//! How files and flags become an Application: for `atoll deploy`, and in a dry run for `atoll plan`.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use atoll_api::{Application, ApplicationSpec, PlacementPolicy, Source, WorkloadRef};
use atoll_service::{counted, is_going, sample, tolerate};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
    core::Status,
};
use serde_json::json;

use crate::{connection::object_name, output::plain, upload::Files};

#[derive(Debug, clap::Args)]
#[group(requires = "name")]
pub(super) struct ChartSettings {
    /// A file of values for the chart; may be repeated. They are written into the Application
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The name of the chart's release [default: the Application's]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    release_name: Option<String>,
}

#[derive(Debug, Default, clap::Args)]
#[group(requires = "name")]
pub(super) struct Settings {
    /// The PlacementPolicy that chooses its clusters; needed the first time
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    policy: Option<String>,
    /// The namespace, on the clusters, for objects that name none [default: the Application's own]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    target_namespace: Option<String>,
    /// The workload's replicas over the whole fleet [default: each cluster runs what the files say]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(0..))]
    replicas: Option<i32>,
    /// The object whose replicas are divided, if several could be
    #[arg(long, value_name = "KIND/NAME", value_parser = workload)]
    workload: Option<WorkloadRef>,
    /// How many clusters a change may make unhealthy at once, as a number or a percentage [default: 25%]
    #[arg(long, value_name = "COUNT|PERCENT")]
    max_unavailable: Option<String>,
    /// Whether to take over objects that exist already [default: IfIdentical]
    #[arg(long, value_name = "WHEN", value_parser = ["Never", "IfIdentical", "Always"])]
    adopt: Option<String>,
    /// Write nothing to the clusters, and report the differences; --observe-only=false ends that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    observe_only: Option<bool>,
    /// Accept files with no objects, and so prune all that the application has
    #[arg(long)]
    allow_empty: bool,
}

pub(super) struct Written {
    pub(super) app: Application,
    /// Whether it was created, updated or unchanged.
    pub(super) change: &'static str,
    /// What the files had, in words.
    pub(super) contents: Vec<String>,
}

impl Settings {
    pub(super) fn placed(policy: &str, target_namespace: &str) -> Self {
        Self { policy: Some(policy.to_owned()), target_namespace: Some(target_namespace.to_owned()), ..Self::default() }
    }

    pub(super) async fn read(&self, paths: &[PathBuf], chart: &ChartSettings) -> anyhow::Result<Files> {
        let files = Files::read(paths, &chart.values, chart.release_name.clone()).await?;
        let paths = sample(paths.iter().map(|path| path.display()), ", ");
        ensure!(
            !files.manifests.is_empty() || files.chart.is_some() || self.allow_empty,
            "there are no objects in {paths}; to remove all that the application has, pass --allow-empty"
        );
        Ok(files)
    }

    /// Nothing is written until all has been checked. A dry run still uploads the files, which are then collected.
    pub(super) async fn write(
        &self,
        client: &Client,
        name: &str,
        mut files: Files,
        dry_run: bool,
    ) -> anyhow::Result<Written> {
        let namespace = client.default_namespace().to_owned();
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
        self.check_policy(client).await?;
        let mut contents =
            Vec::from_iter((!objects.is_empty() || files.chart.is_none()).then(|| counted(objects.len(), "object")));
        contents.extend(files.chart.as_ref().map(|chart| format!("the chart {}", plain(&chart.name))));
        let sources = files.store(client, objects, &divided.sources).await?;
        let app = self.merge(name, &applications, &sources, existing.is_some(), dry_run).await?;
        let change = match existing {
            None => "created",
            Some(before) if before.metadata.generation == app.metadata.generation => "unchanged",
            Some(_) => "updated",
        };
        Ok(Written { app, change, contents })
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
        let namespace = client.default_namespace();
        let is_gone = known.is_empty()
            && tolerate(is_going::<Namespace>(client, namespace).await, Status::is_forbidden)? == Some(true);
        ensure!(
            !is_gone,
            "the hub has no namespace {namespace}; -n is the Application's own, and --target-namespace its objects'"
        );
        let hint =
            if known.is_empty() { "apply one first".to_owned() } else { format!("it has {}", sample(known, ", ")) };
        bail!("there is no PlacementPolicy {policy:?} in the namespace {namespace}; {hint}")
    }

    /// A merge, not an apply: leaving out `--target-namespace` must not move an application.
    async fn merge(
        &self,
        name: &str,
        applications: &Api<Application>,
        sources: &[Source],
        exists: bool,
        dry_run: bool,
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
                    name,
                    &PatchParams { field_manager, dry_run, ..PatchParams::default() },
                    &Patch::Merge(json!({"spec": spec})),
                )
                .await?
        } else {
            let app = Application::new(name, serde_json::from_value::<ApplicationSpec>(spec)?);
            applications.create(&PostParams { field_manager, dry_run }, &app).await?
        })
    }
}

fn workload(text: &str) -> Result<WorkloadRef, &'static str> {
    let (kind, name) = text.split_once('/').ok_or("expected KIND/NAME, such as Deployment/frontend")?;
    Ok(WorkloadRef { kind: kind.to_owned(), name: name.to_owned(), namespace: None })
}

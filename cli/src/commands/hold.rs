//! `atoll hold`, `rollback` and `release`. Each only makes or deletes Holds, or annotates a Cluster; the hub does the rest.

use std::time::Duration;

use anyhow::{Context, ensure};
use atoll_api::{Cluster, ClusterName, Drift, Hold, HoldSpec, Match, Phase, READY, Revision, whole_seconds};
use atoll_service::{positive_duration, sample};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::{
    Answer, lookup,
    wait::{Waited, until_ready},
};
use crate::{
    connection::{Connection, object_name},
    output::{self, Output, plain},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  atoll hold shop --cluster fra-1 --drift Report --reason 'fixing it by hand'\n  \
    atoll hold shop --region eu-west-1 --evacuate --for 2h\n  atoll hold --cluster fra-1    # every application there")]
pub(super) struct HoldCommand {
    /// The Application's name; left out, the clusters are frozen for every application
    #[arg(value_parser = object_name, required_unless_present = "clusters")]
    name: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// Move the application off those clusters
    #[arg(long, requires = "name")]
    evacuate: bool,
    /// What to do about drift meanwhile; Report leaves a fix by hand in place [default: as the Application says]
    #[arg(long, value_name = "MODE", requires = "name", value_parser = drift)]
    drift: Option<Drift>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Rollback {
    /// The Application's name
    #[arg(value_parser = object_name)]
    name: String,
    /// The revision [default: the last one before the newest whose rollout was complete]
    #[arg(long, value_name = "REVISION", value_parser = clap::value_parser!(i64).range(1..))]
    to: Option<i64>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Debug, clap::Args)]
struct Scope {
    /// Only these clusters [default: all]
    #[arg(long = "cluster", value_name = "NAME", value_delimiter = ',')]
    clusters: Vec<ClusterName>,
    /// Only the clusters in these regions
    #[arg(long = "region", value_name = "NAME", value_delimiter = ',', requires = "name")]
    regions: Vec<String>,
    /// End by itself after this long [default: at `atoll release`]
    #[arg(long = "for", value_name = "DURATION", requires = "name", value_parser = positive_duration)]
    lasting: Option<Duration>,
    /// Why, for whoever comes across it
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Args)]
pub(super) struct Release {
    /// The Application whose Holds are to end
    #[arg(value_parser = object_name, required_unless_present = "cluster", conflicts_with = "cluster")]
    name: Option<String>,
    /// End only this Hold
    #[arg(long, value_name = "NAME", requires = "name", conflicts_with = "cluster", value_parser = object_name)]
    hold: Option<String>,
    /// End the freeze of a whole cluster instead
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    #[command(flatten)]
    output: Output,
}

impl HoldCommand {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let (client, scope) = (hub.client().await?, &self.scope);
        let Some(name) = &self.name else {
            let reason = scope.reason.as_deref().unwrap_or("true");
            return annotate(&client, &scope.clusters, Some(reason), scope.output).await;
        };
        ensure!(
            !(self.evacuate && scope.clusters.is_empty() && scope.regions.is_empty()),
            "--evacuate needs --cluster or --region, to say which clusters to leave"
        );
        lookup::application(&client, name).await?;
        scope
            .submit(
                client,
                HoldSpec {
                    application: name.clone(),
                    evacuate: self.evacuate,
                    drift: self.drift,
                    ..HoldSpec::default()
                },
            )
            .await
    }
}

impl Rollback {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let (name, client) = (&self.name, hub.client().await?);
        let rollout = lookup::application(&client, name).await?.status.and_then(|status| status.rollout);
        let previous = rollout.as_ref().and_then(|rollout| rollout.from);
        let number = self.to.or(previous).with_context(|| {
            format!("no earlier revision of {name} was rolled out completely; choose one from `atoll history {name}` with --to")
        })?;
        let found =
            Api::<Revision>::default_namespaced(client.clone()).get_metadata_opt(&format!("{name}-{number}")).await?;
        ensure!(found.is_some(), "{name} has no revision {number}; `atoll history {name}` lists those that are kept");
        let proven = rollout.filter(|rollout| rollout.phase == Phase::Complete).map(|rollout| rollout.revision);
        if proven.or(previous).is_none_or(|proven| proven < number) {
            self.refuse_going_forward(&client, number).await?;
        }
        self.scope
            .submit(client, HoldSpec { application: name.clone(), revision: Some(number), ..HoldSpec::default() })
            .await
    }

    /// A pin passes no stage, and must not be the way by which a revision first reaches a cluster.
    async fn refuse_going_forward(&self, client: &Client, number: i64) -> anyhow::Result<()> {
        let (name, named) = (&self.name, &self.scope.clusters);
        let deliveries = lookup::deliveries(client, name).await?;
        let chosen = deliveries.iter().flat_map(|slice| &slice.spec.clusters).filter(|decision| !decision.leaving);
        let behind = chosen.filter(|decision| decision.revision < number).map(|decision| &decision.name);
        let behind: Vec<_> = behind.filter(|cluster| named.is_empty() || named.contains(cluster)).collect();
        ensure!(
            behind.is_empty() && !named.is_empty(),
            "revision {number} has not been rolled out, and a rollback would take it past its stages{}; \
             name clusters that have had it with --cluster, or see `atoll status {name}`",
            if behind.is_empty() { String::new() } else { format!(" to {}", sample(&behind, ", ")) }
        );
        Ok(())
    }
}

impl Scope {
    async fn submit(&self, client: Client, mut spec: HoldSpec) -> anyhow::Result<Answer> {
        let some = |list: Vec<String>| (!list.is_empty()).then_some(list);
        let (names, regions) =
            (some(self.clusters.iter().map(ToString::to_string).collect()), some(self.regions.clone()));
        spec.clusters = (names.is_some() || regions.is_some()).then(|| Match { names, regions, ..Match::default() });
        spec.until =
            self.lasting.map(|lasting| Timestamp::now().checked_add(lasting).map(whole_seconds)).transpose()?;
        spec.reason = self.reason.clone().unwrap_or_default();
        // Of two that are made within a second, the name tells the later.
        let (app, holds) = (spec.application.clone(), Api::<Hold>::default_namespaced(client));
        let hold = Hold::new(&format!("{app}-{:x}", Timestamp::now().as_millisecond()), spec);
        let hold = holds.create(&PostParams::default(), &hold).await?;
        let name = hold.name_any();
        match until_ready(holds.clone(), &hold, |hold| hold.status.as_ref(), Duration::from_secs(15), |_| {}).await? {
            Waited::Ready(hold) => {
                let said = hold.status.as_ref().and_then(|status| status.get(READY)).map(|ready| plain(&ready.message));
                let end = hold.spec.until.as_ref().map(|until| format!("{} or ", until.0)).unwrap_or_default();
                let text = || {
                    let is_freeze = hold.spec.revision.is_none() && !hold.spec.evacuate;
                    let drift = match hold.spec.drift {
                        None if is_freeze => "Drift is still repaired; to keep a fix by hand, add --drift Report.\n",
                        Some(Drift::Report | Drift::Ignore) => "A fix by hand stays until then, and is then undone.\n",
                        _ => "",
                    };
                    format!(
                        "hold.atoll.dev/{name} {}, until {end}`atoll release {app}`\n{drift}",
                        said.unwrap_or_default()
                    )
                };
                output::print(&self.output.render(&hold, text)?)?;
                Ok(Answer::Yes)
            }
            Waited::Stalled(why) => {
                holds.delete(&name, &DeleteParams::default()).await?;
                anyhow::bail!("no Hold was made: {}", plain(&why))
            }
            Waited::TimedOut(why) => {
                eprintln!("hold.atoll.dev/{name} is stored, but {why}");
                Ok(Answer::No)
            }
        }
    }
}

impl Release {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let client = hub.client().await?;
        let Some(app) = &self.name else { return annotate(&client, self.cluster.as_slice(), None, self.output).await };
        let mut own = lookup::readable::<Hold>(Api::default_namespaced(client.clone())).await?;
        let holds = Api::<Hold>::default_namespaced(client);
        own.retain(|hold| {
            hold.spec.application == *app && self.hold.as_ref().is_none_or(|only| *only == hold.name_any())
        });
        if own.is_empty() {
            let which = self.hold.as_ref().map(|hold| format!(" {hold}")).unwrap_or_default();
            eprintln!("{app} has no Hold{which}; `kubectl get atollholds` lists them.");
            return Ok(Answer::No);
        }
        let names: Vec<_> = own.iter().map(ResourceExt::name_any).collect();
        for name in &names {
            holds.delete(name, &DeleteParams::default()).await?;
        }
        let text = || names.iter().map(|name| format!("hold.atoll.dev/{name} released\n")).collect();
        output::print(&self.output.render(&json!({"released": names}), text)?)?;
        Ok(Answer::Yes)
    }
}

async fn annotate(
    client: &Client,
    names: &[ClusterName],
    reason: Option<&str>,
    output: Output,
) -> anyhow::Result<Answer> {
    for name in names {
        lookup::cluster(client, name).await?;
    }
    let patch = Patch::Merge(json!({"metadata": {"annotations": {Hold::ANNOTATION: reason}}}));
    for name in names {
        Api::<Cluster>::all(client.clone()).patch_metadata(name.as_str(), &PatchParams::default(), &patch).await?;
    }
    let done = if reason.is_some() { "held" } else { "released" };
    let text = || names.iter().map(|name| format!("cluster.atoll.dev/{name} {done}\n")).collect();
    output::print(&output.render(&json!({done: names}), text)?)?;
    Ok(Answer::Yes)
}

fn drift(text: &str) -> Result<Drift, &'static str> {
    serde_json::from_value(text.into()).map_err(|_| "expected Correct, Report or Ignore")
}

//! `atoll plan`.

mod merge;
pub(super) mod show;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, ensure};
use atoll_api::{Application, ApplicationForecast, Forecast, Foreseen, ObjectRef, Packet, PlanSpec};
use atoll_proto::{Bundle, Shelf};
use atoll_service::{positive_duration, tolerate};
use kube::{Api, Client, ResourceExt, api::ListParams, core::Status};
use serde_json::{Value, json};

use super::{
    Answer, question,
    settings::{ChartSettings, Settings},
};
use crate::{
    connection::{Connection, object_name},
    files,
    output::{self, Format, Output},
};

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "atoll plan [NAME] --filename <PATH>... [OPTIONS]",
    after_help = "The exit status is 0 if nothing would change, 1 if something would, and 2 if the hub or a cluster would refuse a change.\n\n\
    Examples:\n  atoll plan -f fleet/ -o markdown\n  atoll plan shop -f manifests/    # what `atoll deploy shop -f manifests/` would do"
)]
pub(super) struct PlanCommand {
    /// An Application, whose new manifests or chart the files are; left out, the files are Applications, policies, Clusters, Packages, Stacks, definitions, Compositions, instances and managed resources
    #[arg(value_parser = object_name)]
    name: Option<String>,
    /// A file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    chart: ChartSettings,
    #[command(flatten)]
    settings: Settings,
    /// How long to wait for the hub's answer in each namespace
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    timeout: Duration,
    /// Print for a person, for a program to read, or for a merge request
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    Text,
    Json,
    Yaml,
    Markdown,
}

impl PlanCommand {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let (client, proposed) = match &self.name {
            Some(name) => {
                let (files, client) = (self.settings.read(&self.paths, &self.chart).await?, hub.client().await?);
                let written = self.settings.write(&client, name, files, true).await?;
                (client, vec![json!(written.app)])
            }
            None => {
                let (manifests, client) = (files::read(&self.paths)?, hub.client().await?);
                let proposed = merge::as_stored(&client, &manifests).await?;
                (client, proposed)
            }
        };
        let mut forecast = Forecast::default();
        for (namespace, objects, stacks) in questions(&client, proposed).await? {
            let answers = self.ask(&client, &namespace, objects, stacks).await;
            forecast.extend(answers.with_context(|| format!("in the namespace {namespace}"))?);
        }
        output::print(&match self.form {
            Form::Text => show::text(&forecast),
            Form::Markdown => show::markdown(&forecast),
            Form::Json => Output { format: Some(Format::Json) }.render(&forecast, String::new)?,
            Form::Yaml => Output { format: Some(Format::Yaml) }.render(&forecast, String::new)?,
        })?;
        let refused = forecast.applications.iter().find_map(|app| Some((app, app.error.as_ref()?)));
        if let Some((app, why)) = refused {
            anyhow::bail!("{}/{}: {}", app.namespace, app.name, output::plain(why));
        }
        let mut changes = forecast.applications.iter().flat_map(|app| &app.groups).flat_map(|group| &group.changes);
        ensure!(changes.all(|change| change.action != "Fail"), "a cluster would refuse part of the change");
        for instance in &forecast.instances {
            let failure = instance.changes.iter().find(|change| change.action == "Fail").map(|change| &change.note);
            if let Some(why) = instance.error.as_ref().or(failure) {
                anyhow::bail!("{} {}: {}", instance.kind, instance.name, output::plain(why));
            }
        }
        let has_changes = forecast.instances.iter().any(|instance| !instance.changes.is_empty());
        Ok(if has_changes || forecast.applications.iter().any(ApplicationForecast::changes_anything) {
            Answer::No
        } else {
            Answer::Yes
        })
    }

    async fn ask(
        &self,
        client: &Client,
        namespace: &str,
        objects: Vec<Value>,
        stacks: bool,
    ) -> anyhow::Result<Vec<Foreseen>> {
        let (shelf, bundle) = (Shelf::new(client.clone(), namespace, Shelf::UPLOADS), Bundle::pack(objects)?);
        let packet = Packet { digest: bundle.digest().to_string(), bundle: shelf.enclose(&bundle).await? };
        let question = PlanSpec { preview: Some(packet), stacks, ..PlanSpec::default() };
        question::foresee(client, namespace, question, self.timeout).await
    }
}

/// Each with its namespace, and whether it is about Stacks or Packages. Those bear on instances anywhere, and are asked about once.
async fn questions(client: &Client, objects: Vec<Value>) -> anyhow::Result<Vec<(String, Vec<Value>, bool)>> {
    let is_stack = |object: &ObjectRef| ["Stack.atoll.dev", "Package.atoll.dev"].contains(&&*object.qualified_kind());
    let is_instance = |object: &ObjectRef| !object.api_version.starts_with("atoll.dev/");
    let has_stacks = objects
        .iter()
        .map(ObjectRef::of)
        .any(|object| is_stack(&object) || (is_instance(&object) && object.namespace.is_empty()));
    let is_global =
        |object: &Value| has_stacks && (is_stack(&ObjectRef::of(object)) || is_instance(&ObjectRef::of(object)));
    let (global, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_global);
    let others =
        by_namespace(client, others).await?.into_iter().map(|(namespace, objects)| (namespace, objects, false));
    Ok(has_stacks.then(|| (client.default_namespace().to_owned(), global, true)).into_iter().chain(others).collect())
}

/// A Cluster bears on every namespace that has an Application.
async fn by_namespace(client: &Client, objects: Vec<Value>) -> anyhow::Result<BTreeMap<String, Vec<Value>>> {
    let (clusters, others): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| ObjectRef::of(object).qualified_kind() == "Cluster.atoll.dev");
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for object in others {
        grouped
            .entry(object["metadata"]["namespace"].as_str().unwrap_or_default().to_owned())
            .or_default()
            .push(object);
    }
    if !clusters.is_empty() {
        let all = Api::<Application>::all(client.clone()).list_metadata(&ListParams::default()).await;
        let namespaces = match tolerate(all, Status::is_forbidden)? {
            Some(all) => all.iter().filter_map(ResourceExt::namespace).collect(),
            None => {
                eprintln!("warning: you may not list every Application, so those of other namespaces are left out");
                BTreeSet::from([client.default_namespace().to_owned()])
            }
        };
        namespaces.into_iter().for_each(|namespace| _ = grouped.entry(namespace).or_default());
        grouped.values_mut().for_each(|objects| objects.extend(clusters.iter().cloned()));
    }
    Ok(grouped)
}

//! `atoll render`: the hub's own rendering, on files.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use atoll_api::{Application, Cluster, ClusterName, ObjectRef};
use atoll_render::{Capabilities, ChartKey, Manifest, Object};
use atoll_service::sample;
use atoll_source::{Content, Driver, Store};
use serde_json::{Value, json};

use super::{Answer, schedule};
use crate::{
    files,
    offline::{Found, Key, Objects},
    output::{self, Output, plain},
    rehearsal::{Blueprints, Rehearsal},
};

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "atoll render [NAME] --filename <PATH>... [OPTIONS]",
    after_help = "Sources are fetched as the hub would fetch them, with the Secrets among the files.\n\nExamples:\n  \
                        atoll render -f fleet.yaml -f shop.yaml --cluster fra-1\n  \
                        atoll render -f fleet.yaml -f shop.yaml --cluster fra-1 --source 0=./deploy\n  \
                        atoll render -f stack.yaml -f instance.yaml --observed live.yaml"
)]
pub(super) struct Render {
    /// The Application, or an instance as NAME or KIND/NAME; needed only if the files have several
    name: Option<String>,
    /// Applications, Clusters, policies, Stacks, Crossplane's kinds, Functions, instances, Secrets and ConfigMaps: a file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The cluster; needed only if the files have several and the objects could differ between them
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Read a source, given by its name or its index, from local files instead; may be repeated
    #[arg(long, value_name = "SOURCE=PATH", value_parser = replacement)]
    source: Vec<(String, PathBuf)>,
    /// APIs that charts see on the cluster besides Kubernetes' own, as GROUP/VERSION or GROUP/VERSION/KIND
    #[arg(long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Objects as they are in the management cluster, whose statuses expressions read; may be repeated
    #[arg(long, value_name = "PATH")]
    observed: Vec<PathBuf>,
    /// Print the values of an instance's Secrets, and of those that spec.secrets delivers
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    output: Output,
}

/// Offline there is no earlier result, so what a chart generates differs from what the clusters have.
struct Forgetful;

impl Store for Forgetful {
    fn family(&self, _: &ChartKey) -> Vec<ChartKey> {
        Vec::new()
    }

    async fn load(&self, _: &ChartKey) -> anyhow::Result<Vec<Object>> {
        bail!("nothing is stored offline")
    }

    async fn keep(&self, _: &ChartKey, _: &[Object]) -> anyhow::Result<()> {
        Ok(())
    }
}

impl Render {
    pub(super) async fn run(self) -> anyhow::Result<Answer> {
        let manifests = files::read(&self.paths)?;
        let objects = Objects::from(&manifests, "default")?;
        let (blueprints, observed) = (Blueprints::of(&manifests)?, files::read(&self.observed)?);
        let instance = self.instance(&objects, &blueprints, &manifests)?;
        let rehearsal = Rehearsal::new(blueprints, &manifests, observed.iter().map(|manifest| &manifest.value), true)?;
        let items = match instance {
            Some(instance) => self.of_instance(&rehearsal, instance)?,
            None => self.of_application(&rehearsal, &objects, &manifests).await?,
        };
        rehearsal.gaps.take().iter().for_each(|gap| eprintln!("warning: {}", plain(gap)));
        let documents = items.iter().map(|item| Ok(format!("---\n{}", serde_saphyr::to_string(item)?)));
        let text = documents.collect::<anyhow::Result<String>>()?;
        output::print(
            &self.output.render(&json!({"apiVersion": "v1", "kind": "List", "items": Value::from(items)}), || text)?,
        )?;
        Ok(Answer::Yes)
    }

    fn of_instance(
        &self,
        rehearsal: &Rehearsal<'_>,
        Manifest { origin, value }: &Manifest,
    ) -> anyhow::Result<Vec<Value>> {
        ensure!(
            self.cluster.is_none() && self.source.is_empty() && self.api_versions.is_empty(),
            "--cluster, --source and --api-versions are for an Application; an instance's objects are in the management cluster"
        );
        rehearsal.instance(value).map_err(anyhow::Error::msg).context(origin.clone())?;
        let mut parts = rehearsal.parts();
        let secrets = parts.iter_mut().filter(|part| part.object.qualified_kind() == "Secret" && !self.show_secrets);
        let fields = secrets.filter_map(|part| part.manifest.as_object_mut()).flatten();
        fields
            .filter_map(|(key, values)| values.as_object_mut().filter(|_| ["data", "stringData"].contains(&&**key)))
            .flatten()
            .for_each(|(_, value)| *value = "***".into());
        Ok(parts.into_iter().map(|part| part.manifest).collect())
    }

    /// The one that is meant, unless that is an Application.
    fn instance<'a>(
        &self,
        objects: &Objects,
        blueprints: &Blueprints,
        manifests: &'a [Manifest],
    ) -> anyhow::Result<Option<&'a Manifest>> {
        let all: Vec<_> = manifests
            .iter()
            .map(|manifest| (ObjectRef::of(&manifest.value), manifest))
            .filter(|(object, _)| blueprints.get(object).is_some())
            .collect();
        let is_it = |object: &ObjectRef| {
            let names = [&object.kind, &object.qualified_kind(), &object.namespace]
                .map(|start| format!("{start}/{}", object.name));
            self.name
                .as_ref()
                .is_none_or(|asked| *asked == object.name || names.iter().any(|name| name.eq_ignore_ascii_case(asked)))
        };
        let is_application =
            if self.name.is_none() { !objects.applications.is_empty() } else { self.application(objects).is_ok() };
        match all.iter().filter(|(object, _)| is_it(object)).collect::<Vec<_>>()[..] {
            _ if is_application || all.is_empty() => Ok(None),
            [(_, only)] => Ok(Some(only)),
            [] if !objects.applications.is_empty() => Ok(None),
            _ => bail!(
                "say which instance, as in `atoll render KIND/NAME -f ...`; the files have {}",
                sample(all.iter().map(|(object, _)| format!("{}/{}", object.kind, object.name)), ", ")
            ),
        }
    }

    async fn of_application(
        &self,
        rehearsal: &Rehearsal<'_>,
        objects: &Objects,
        manifests: &[Manifest],
    ) -> anyhow::Result<Vec<Value>> {
        let (key, found) = self.application(objects)?;
        let mut app = found.object.clone();
        app.metadata.namespace = Some(key.0.clone());
        let (driver, mut inputs) = (Driver::new(files::programs()), crate::offline::inputs(manifests, &key.0)?);
        inputs.tenant = objects.tenant(key, found)?.cloned().map(Into::into);
        let given = self.replacements(&app).await?;
        let read = atoll_source::read(&driver.programs, &app, &inputs, given).await.context(found.origin.clone())?;
        read.warnings.iter().for_each(|warning| eprintln!("warning: {}", plain(warning)));

        let needs_cluster = !app.spec.overrides.is_empty()
            || !app.spec.secrets.is_empty()
            || !app.spec.needs.is_empty()
            || app.spec.replicas.is_some();
        let chosen = self.cluster(objects, needs_cluster)?;
        let cluster = chosen.map_or_else(|| Cluster::new("", Default::default()), |(_, cluster)| cluster.clone());
        let version = cluster.status.as_ref().and_then(|status| status.kubernetes_version.clone()).unwrap_or_default();
        let capabilities = Capabilities { version, apis: self.api_versions.join("\n").into() };
        let secret = |name: &str| match inputs.secrets.get(name) {
            Some(secret) => atoll_source::is_deliverable(secret).then(|| secret.clone().into()),
            // A repository seldom has its Secrets, and their values are not printed anyway.
            None if !self.show_secrets => {
                eprintln!("warning: the files have no Secret {name:?}, so its copy is shown with no keys");
                Some(Default::default())
            }
            None => None,
        };
        let renderer = read.recipe.check()?;
        let supplies = rehearsal.supplies(&app, inputs.tenant.as_deref(), &cluster).context(found.origin.clone())?;
        let variation = renderer.vary(&cluster, &capabilities, &secret, &supplies).context(found.origin.clone())?;
        let answers = driver.answer(&renderer, &variation.charts, &Forgetful).await.context(found.origin.clone())?;
        let rendering = renderer.finish(&variation, &answers).context(found.origin.clone())?;
        let mut items: Vec<_> = rendering.objects.iter().map(|object| object.value()).collect();

        if let Some((name, _)) = chosen.filter(|_| app.spec.replicas.is_some() || objects.policy(key, found).is_ok()) {
            match schedule::targets(objects, key, read.recipe.outline(&answers)?)?.get(name) {
                Some(share) => atoll_gateway::tailoring(share)
                    .iter()
                    .for_each(|share| share.apply(&mut items, app.target_namespace())),
                None => eprintln!(
                    "warning: the policy does not choose {name}; this is what it would get, with the manifests' replicas"
                ),
            }
        }
        let delivered = items.iter_mut().rev().take(if self.show_secrets { 0 } else { rendering.secrets });
        for values in delivered.filter_map(|secret| secret["data"].as_object_mut()) {
            values.values_mut().for_each(|value| *value = "***".into());
        }
        Ok(items)
    }

    fn application<'a>(&self, objects: &'a Objects) -> anyhow::Result<(&'a Key, &'a Found<Application>)> {
        let is_it = |(namespace, name): &Key| {
            self.name.as_ref().is_none_or(|asked| asked == name || *asked == format!("{namespace}/{name}"))
        };
        let all = || sample(objects.applications.keys().map(|(namespace, name)| format!("{namespace}/{name}")), ", ");
        match (&objects.applications.iter().filter(|(key, _)| is_it(key)).collect::<Vec<_>>()[..], &self.name) {
            ([only], _) => Ok(*only),
            _ if objects.applications.is_empty() => bail!(
                "the files have no Application of atoll.dev, and no Stack or Composition with an instance; give one with -f, and local files for it with --source"
            ),
            ([], Some(name)) => bail!("the files have no Application {name:?}; they have {}", all()),
            _ => bail!("say which Application, as in `atoll render NAME -f ...`; the files have {}", all()),
        }
    }

    fn cluster<'a>(&self, objects: &'a Objects, is_needed: bool) -> anyhow::Result<Option<&'a (ClusterName, Cluster)>> {
        let all = || sample(objects.clusters.iter().map(|(name, _)| name), ", ");
        match (&self.cluster, &objects.clusters[..]) {
            (None, [only]) => Ok(Some(only)),
            (None, _) if !is_needed => Ok(None),
            (_, []) => {
                bail!("the files have no Cluster; add the fleet, as `kubectl get atollclusters -o yaml` prints it")
            }
            (None, _) => bail!("the objects depend on the cluster; pass --cluster with one of {}", all()),
            (Some(asked), clusters) => {
                let found = clusters.iter().find(|(name, _)| name == asked);
                found.map(Some).with_context(|| format!("the files have no Cluster {asked}; they have {}", all()))
            }
        }
    }

    async fn replacements(&self, app: &Application) -> anyhow::Result<BTreeMap<usize, Content>> {
        let (sources, mut given) = (&app.spec.sources, BTreeMap::new());
        for (source, path) in &self.source {
            let named = sources.iter().position(|known| known.name.as_ref() == Some(source));
            let index = named.or(source.parse().ok().filter(|index| *index < sources.len())).ok_or_else(|| {
                anyhow!(
                    "--source {source}: no source has that name, and their indexes are from 0 to below {}",
                    sources.len()
                )
            })?;
            given.insert(index, files::content(path).await?);
        }
        for (index, source) in sources.iter().enumerate() {
            ensure!(
                source.upload.is_none() || given.contains_key(&index),
                "spec.sources[{index}] is an upload, which only the hub has; name its files with --source {index}=PATH"
            );
        }
        Ok(given)
    }
}

fn replacement(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=')
        .map(|(source, path)| (source.to_owned(), path.into()))
        .ok_or("expected SOURCE=PATH, such as 0=./deploy")
}

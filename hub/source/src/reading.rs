//! All of an Application's sources, joined into a recipe.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, anyhow};
use atoll_api::{Application, Helm, Provenance, Source, Tenant};
use atoll_render::{Chart, InputError, Manifest, NO_OBJECTS, Object, Recipe, Release};
use atoll_service::{clip, describe};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;

use crate::{
    Content, Programs, chart, content, credentials::Credentials, git::Remote, oci::Artifact, program::Scratch,
    repository, values,
};

/// What the sources refer to in the application's namespace, by name. What does not exist is left out.
#[derive(Default)]
pub struct Inputs {
    pub secrets: BTreeMap<String, Secret>,
    pub config_maps: BTreeMap<String, ConfigMap>,
    /// It says which remote bases and dependencies may be fetched. With none, any may.
    pub tenant: Option<Arc<Tenant>>,
}

pub struct Read {
    /// With no conduct.
    pub recipe: Recipe,
    pub provenance: Vec<Provenance>,
    /// What [`probe`] gives while the sources stay as they were read.
    pub marks: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SourceError {
    /// It could not be fetched.
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Empty(String),
}

struct Fetched {
    content: Content,
    provenance: Option<Provenance>,
    mark: String,
}

/// For each source, a text that changes when what it points at does. It fetches as little as it can.
pub async fn probe(programs: &Programs, app: &Application, inputs: &Inputs) -> Result<Vec<String>, SourceError> {
    let mut marks = Vec::new();
    for (index, source) in app.spec.sources.iter().enumerate() {
        let probing = async {
            if !source.is_fetched() {
                return Ok(String::new());
            }
            let (mut scratch, credentials) = (programs.scratch()?, credentials(source, inputs)?);
            match source {
                Source { git: Some(git), .. } => Remote::open(git, &credentials, &mut scratch)?.commit(&scratch).await,
                Source { oci: Some(oci), .. } => Artifact::open(oci, &credentials)?.digest(&scratch).await,
                Source { helm: Some(helm), .. } if helm.repo.is_some() && !repository::is_pinned(helm) => {
                    Ok(repository::pull(helm, &credentials, &mut scratch).await?.1.digest.unwrap_or_default())
                }
                _ => Ok(String::new()),
            }
        };
        marks.push(probing.await.map_err(|error| SourceError::Unreadable(about(index, source, &error)))?);
    }
    Ok(marks)
}

/// `given` has, by index, the content of each upload, and of any other source that is not to be fetched.
pub async fn read(
    programs: &Programs,
    app: &Application,
    inputs: &Inputs,
    mut given: BTreeMap<usize, Content>,
) -> Result<Read, SourceError> {
    let spec = &app.spec;
    let recipe = Recipe {
        namespace: app.target_namespace().to_owned(),
        allow_empty: spec.allow_empty,
        overrides: spec.overrides.clone(),
        secrets: spec.secrets.clone(),
        needs: atoll_render::Use::all_of(app),
        ..Recipe::default()
    };
    let mut read = Read { recipe, provenance: Vec::new(), marks: Vec::new(), warnings: Vec::new() };
    let mut manifests = Vec::new();
    for (index, source) in spec.sources.iter().enumerate() {
        let invalid = |error: anyhow::Error| SourceError::Invalid(about(index, source, &error));
        if source.name.is_some() && spec.sources[..index].iter().any(|earlier| earlier.name == source.name) {
            return Err(invalid(anyhow!("an earlier source has the same name; rename one")));
        }
        let is_stray = |helm: &Helm| {
            helm.chart.is_some() || helm.version.is_some() || helm.secret_ref.is_some() || helm.plain_http.is_some()
        };
        if source.helm.as_ref().is_some_and(|helm| helm.repo.is_none() && is_stray(helm)) {
            return Err(invalid(anyhow!("helm's chart, version, secretRef and plainHttp need repo")));
        }
        let Fetched { content, provenance, mark } = match given.remove(&index).or_else(|| written(index, source)) {
            Some(content) => Fetched { content, provenance: None, mark: String::new() },
            None => fetch(programs, index, source, inputs).await?,
        };
        match content {
            Content::Chart(chart) => read.add_chart(app, index, chart, inputs).map_err(invalid)?,
            Content::Manifests(_) if source.helm.is_some() => {
                return Err(invalid(anyhow!("it has helm settings, and is not a chart: there is no Chart.yaml")));
            }
            // Beside other sources, one that has come up empty would go unnoticed, and its objects would be pruned.
            Content::Manifests(reading) if reading.manifests.is_empty() && source.is_fetched() && !spec.allow_empty => {
                return Err(SourceError::Empty(format!(
                    "{}: it gives no objects; {NO_OBJECTS}",
                    origin(index, source)
                )));
            }
            Content::Manifests(mut reading) => {
                let place = |within: &str| {
                    if provenance.is_some() {
                        format!("{}: {within}", origin(index, source))
                    } else {
                        within.to_owned()
                    }
                };
                reading.manifests.iter_mut().for_each(|manifest| manifest.origin = place(&manifest.origin));
                read.warnings.extend(reading.warnings.iter().map(|warning| place(&warning.to_string())));
                manifests.extend(reading.manifests);
            }
        }
        read.provenance.extend(provenance);
        read.marks.push(mark);
    }
    let joining = tokio::task::spawn_blocking(move || read.join(manifests).map(|()| read));
    joining.await.map_err(|error| SourceError::Unreadable(error.to_string()))?
}

impl Read {
    fn add_chart(&mut self, app: &Application, index: usize, chart: Chart, inputs: &Inputs) -> anyhow::Result<()> {
        let source = &app.spec.sources[index];
        let (helm, origin) = (source.helm.clone().unwrap_or_default(), origin(index, source));
        let name = helm.release_name.clone().unwrap_or_else(|| app.name_any());
        anyhow::ensure!(name.len() <= 53, "Helm takes a release's name of at most 53 characters; set helm.releaseName");
        let is_twin = |other: &Release| other.name == name && other.chart.name == chart.name;
        anyhow::ensure!(
            !self.recipe.releases.iter().any(is_twin),
            "the chart is used twice as {name}; set helm.releaseName"
        );
        self.warnings.extend(chart.caller_of("lookup").map(|template| {
            format!("{origin}: {template} calls lookup, which finds nothing; give what it looks for, such as a password, as a value")
        }));
        self.warnings.extend(
            chart::prying_schema(&chart)
                .map(|schema| format!("{origin}: values are not checked, since {schema} refers to another file")),
        );
        let (values, hidden) = values::gather(&helm, &chart, inputs)?;
        let owner = format!("{}/{}", app.namespace().unwrap_or_default(), app.name_any());
        let later = app.spec.overrides.iter().filter_map(|rule| rule.helm_values.clone()).collect();
        let release = Release::new(&owner, name, self.recipe.namespace.clone(), chart, values, &later);
        self.recipe.releases.push(Release { origin, source: source.name.clone(), hidden, ..release });
        Ok(())
    }

    fn join(&mut self, manifests: Vec<Manifest>) -> Result<(), SourceError> {
        let (recipe, invalid) = (&mut self.recipe, |error: InputError| SourceError::Invalid(error.to_string()));
        let values = atoll_render::assemble(manifests, &recipe.namespace).map_err(invalid)?.into_iter();
        let objects = values.map(|value| Object::new(Manifest { origin: String::new(), value }));
        recipe.objects = objects.collect::<Result<_, _>>().map_err(invalid)?;
        if recipe.objects.is_empty() && recipe.releases.is_empty() && !recipe.allow_empty {
            let message = "the sources give no objects; to remove all that the application has, set spec.allowEmpty";
            return Err(SourceError::Empty(message.to_owned()));
        }
        recipe.check().map(drop).map_err(invalid)
    }
}

fn written(index: usize, source: &Source) -> Option<Content> {
    let manifest = |(position, object): (usize, &serde_json::Map<_, _>)| Manifest {
        origin: format!("spec.sources[{index}].manifests[{position}]"),
        value: object.clone().into(),
    };
    let manifests = source.manifests.as_ref()?.iter().enumerate().map(manifest);
    Some(Content::Manifests(Vec::from_iter(manifests).into()))
}

async fn fetch(programs: &Programs, index: usize, source: &Source, inputs: &Inputs) -> Result<Fetched, SourceError> {
    let unreadable = |error: anyhow::Error| SourceError::Unreadable(about(index, source, &error));
    let (mut scratch, credentials) =
        (programs.scratch().map_err(unreadable)?, credentials(source, inputs).map_err(unreadable)?);
    let (provenance, mark, path) = match source {
        Source { git: Some(git), .. } => {
            let remote = Remote::open(git, &credentials, &mut scratch).map_err(unreadable)?;
            let commit = remote.check_out(&scratch).await.map_err(unreadable)?;
            (
                Provenance { url: git.url.clone(), commit: Some(commit.clone()), ..Provenance::default() },
                commit,
                &git.path,
            )
        }
        Source { oci: Some(oci), .. } => {
            let digest =
                Artifact::open(oci, &credentials).map_err(unreadable)?.pull(&scratch).await.map_err(unreadable)?;
            (
                Provenance { url: oci.url.clone(), digest: Some(digest.clone()), ..Provenance::default() },
                digest,
                &oci.path,
            )
        }
        Source { helm: Some(helm), .. } if helm.repo.is_some() => {
            let (chart, provenance) = repository::pull(helm, &credentials, &mut scratch).await.map_err(unreadable)?;
            let mark = provenance.digest.clone().filter(|_| !repository::is_pinned(helm)).unwrap_or_default();
            return Ok(Fetched { content: Content::Chart(chart), provenance: Some(provenance), mark });
        }
        _ => {
            let error = anyhow!("give exactly one of manifests, upload, git, oci and helm.repo");
            return Err(SourceError::Invalid(about(index, source, &error)));
        }
    };
    let content = content::read_fetched(&scratch, path.as_deref(), inputs.tenant.clone()).await;
    let content =
        content.map_err(|error| SourceError::Invalid(about_content(index, source, &mark, &scratch, &error)))?;
    Ok(Fetched { content, provenance: Some(provenance), mark })
}

fn credentials(source: &Source, inputs: &Inputs) -> anyhow::Result<Credentials> {
    let Some(name) = source.secret_ref().map(|secret| &secret.name) else { return Ok(Credentials::default()) };
    Credentials::of(
        inputs.secrets.get(name).with_context(|| format!("the application's namespace has no Secret {name:?}"))?,
    )
}

/// Where a source is written.
fn origin(index: usize, source: &Source) -> String {
    let kinds = [("git", source.git.is_some()), ("oci", source.oci.is_some()), ("helm", source.helm.is_some())];
    let kind = kinds.iter().find(|(_, is_it)| *is_it).map(|(kind, _)| format!(".{kind}"));
    format!("spec.sources[{index}]{}", kind.unwrap_or_default())
}

fn about(index: usize, source: &Source, error: &anyhow::Error) -> String {
    format!("{}: {}", origin(index, source), clip(&describe(&**error), 2000))
}

fn about_content(index: usize, source: &Source, mark: &str, scratch: &Scratch<'_>, error: &anyhow::Error) -> String {
    let short = mark.rsplit(':').next().unwrap_or_default().chars().take(12).collect::<String>();
    format!("{} at {short}: {}", origin(index, source), clip(&scratch.words(describe(&**error).as_bytes()), 2000))
}

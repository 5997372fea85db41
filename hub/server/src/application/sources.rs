//! One look at an Application's sources, and the bundle that they give.

use std::{collections::BTreeMap, sync::Arc};

use atoll_api::{Application, Outline, Provenance, Source, ValuesKind};
use atoll_proto::{Bundle, BundleError, Digest, Draft, Shelf, ShelfError};
use atoll_render::{Chart, Manifest, Recipe};
use atoll_service::clip;
use atoll_source::{Content, Inputs, SourceError, Store};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::{Edits, Setback, conduct, placement, stall, trial};
use crate::{controller, hub::Hub, tenant};

/// The reason for sources that give the same error for as long as they stay as they are.
pub(super) const INVALID: &str = "InvalidSource";
pub(super) const EMPTY: &str = "NoObjects";
pub(super) const UNREADABLE: &str = "SourceUnreadable";
pub(super) const UPLOAD_UNREADABLE: &str = "UploadUnreadable";

pub(super) const FORBIDDEN: &str = "TenantForbids";
const MAX_WARNINGS: usize = 5;

/// What a look has found.
#[derive(Clone)]
pub(super) struct Found {
    /// A digest of all that the content follows from.
    pub(super) inputs: Digest,
    pub(super) content: Digest,
    pub(super) provenance: Vec<Provenance>,
    /// `None` where a Revision has it already.
    pub(super) built: Option<Arc<Built>>,
}

pub(super) struct Built {
    pub(super) bundle: Bundle,
    pub(super) varies: bool,
    pub(super) objects: usize,
    pub(super) outline: Outline,
    pub(super) warnings: Vec<String>,
    pub(super) releases: Vec<String>,
}

/// A digest of all that [`look`] reads of an Application's spec.
pub(super) fn asked(app: &Application) -> Digest {
    let spec = &app.spec;
    let (conduct, needs) = (conduct::of(app), atoll_render::Use::all_of(app));
    let parts =
        json!([spec.sources, spec.allow_empty, app.target_namespace(), conduct, spec.overrides, spec.secrets, needs]);
    Digest::of(parts.to_string().as_bytes())
}

/// Gives `known` back if nothing has moved since it was found.
pub(super) async fn look(
    hub: &Hub,
    app: &Application,
    asked: Digest,
    known: Option<Found>,
    store: &impl Store,
    edits: &Edits,
) -> Result<Found, Setback> {
    let tenant = tenant::of(hub, &app.namespace().unwrap_or_default()).map_err(Setback::Verdict)?;
    tenant.admit(app).map_err(|flaw| stall(FORBIDDEN, flaw.to_string()))?;
    let programs = &hub.renderings.driver.programs;
    let inputs = Inputs { tenant: Some(tenant.clone()), ..gather(hub, app).await? };
    let digest = |marks: &[String]| match app.spec.sources.iter().any(Source::is_fetched) {
        true => {
            let versions = app.spec.sources.iter().flat_map(Source::values_from).map(|from| match from.kind {
                ValuesKind::ConfigMap => inputs.config_maps.get(&from.name).and_then(ResourceExt::resource_version),
                ValuesKind::Secret => inputs.secrets.get(&from.name).and_then(ResourceExt::resource_version),
            });
            let refresh = app.annotations().get(Application::REFRESH_ANNOTATION);
            Digest::of(
                json!([asked, marks, versions.collect::<Vec<_>>(), refresh, tenant.spec.sources])
                    .to_string()
                    .as_bytes(),
            )
        }
        false => asked,
    };
    if let Some(known) = &known
        && known.inputs == digest(&atoll_source::probe(programs, app, &inputs).await.map_err(refused)?)
    {
        return Ok(known.clone());
    }
    let read = atoll_source::read(programs, app, &inputs, uploads(hub, app).await?).await.map_err(refused)?;
    let (recipe, inputs) = (Recipe { conduct: conduct::of(app), ..read.recipe }, digest(&read.marks));
    let bundle = block_in_place(|| {
        conduct::check(&app.spec).map_err(|flaw| stall(INVALID, flaw.to_string()))?;
        pack(&recipe).map_err(|error| stall(INVALID, format!("spec.sources: {error}")))
    })?;
    if let Some(known) = known.filter(|known| known.content == bundle.digest()) {
        return Ok(Found { inputs, provenance: read.provenance, ..known });
    }
    let samples = match recipe.varies() {
        true => trial::run(hub, placement::candidates(hub, app, &tenant, edits), &recipe, store).await?,
        false => Vec::new(),
    };
    let idle = conduct::idle_rules(app, |target| recipe.find(target, &samples));
    let built = Built {
        varies: recipe.varies(),
        objects: recipe.objects.len() + samples.iter().map(|objects| objects.len()).sum::<usize>(),
        outline: block_in_place(|| recipe.outline(&samples)).map_err(|error| stall(INVALID, error.to_string()))?,
        warnings: idle.iter().chain(&read.warnings).take(MAX_WARNINGS).map(|warning| clip(warning, 800)).collect(),
        releases: recipe
            .releases
            .iter()
            .filter(|release| release.may_generate)
            .map(|release| release.id.clone())
            .collect(),
        bundle,
    };
    Ok(Found { inputs, content: built.bundle.digest(), provenance: read.provenance, built: Some(Arc::new(built)) })
}

fn refused(error: SourceError) -> Setback {
    match error {
        SourceError::Unreadable(why) => stall(UNREADABLE, why),
        SourceError::Invalid(why) => stall(INVALID, why),
        SourceError::Empty(why) => stall(EMPTY, why),
    }
}

fn pack(recipe: &Recipe) -> Result<Bundle, BundleError> {
    if recipe.varies() {
        return Bundle::pack_recipe(recipe);
    }
    Draft::new(&recipe.objects, (!recipe.conduct.is_empty()).then(|| recipe.conduct.clone().into()))?.pack()
}

/// Reads the Secrets and ConfigMaps that the sources name.
async fn gather(hub: &Hub, app: &Application) -> kube::Result<Inputs> {
    let (namespace, mut inputs) = (app.namespace().unwrap_or_default(), Inputs::default());
    let logins =
        app.spec.sources.iter().filter_map(Source::secret_ref).map(|secret| (ValuesKind::Secret, secret.name.clone()));
    let values = app.spec.sources.iter().flat_map(Source::values_from).map(|from| (from.kind, from.name.clone()));
    for (kind, name) in logins.chain(values).collect::<Vec<_>>() {
        if !controller::is_name(&name) {
            continue;
        }
        match kind {
            ValuesKind::Secret => {
                let found = Api::namespaced(hub.client.clone(), &namespace).get_opt(&name).await?;
                inputs.secrets.extend(found.map(|secret| (name, secret)));
            }
            ValuesKind::ConfigMap => {
                let found = Api::namespaced(hub.client.clone(), &namespace).get_opt(&name).await?;
                inputs.config_maps.extend(found.map(|map| (name, map)));
            }
        }
    }
    Ok(inputs)
}

async fn uploads(hub: &Hub, app: &Application) -> Result<BTreeMap<usize, Content>, Setback> {
    let mut uploads = BTreeMap::new();
    for (index, source) in app.spec.sources.iter().enumerate() {
        let Some(upload) = &source.upload else { continue };
        let unusable = |why: String| {
            stall(UPLOAD_UNREADABLE, format!("spec.sources[{index}].upload: {why}; run `atoll deploy` again"))
        };
        let digest = upload.digest.parse::<Digest>().map_err(|error| unusable(error.to_string()))?;
        let bundle = match Shelf::new(hub.client.clone(), &app.namespace().unwrap_or_default(), Shelf::UPLOADS)
            .get(digest)
            .await
        {
            Ok(bundle) => bundle,
            Err(ShelfError::Api(error)) => return Err(error.into()),
            Err(lost) => return Err(unusable(lost.to_string())),
        };
        let unpack = move || match bundle.recipe::<Chart>()? {
            Some(chart) => Ok(Content::Chart(chart)),
            None => bundle.objects::<Value>().map(|values| {
                let origin = |position| format!("spec.sources[{index}].upload[{position}]");
                let manifests = values
                    .into_iter()
                    .enumerate()
                    .map(|(position, value)| Manifest { origin: origin(position), value });
                Content::Manifests(Vec::from_iter(manifests).into())
            }),
        };
        uploads.insert(index, tokio::task::spawn_blocking(unpack).await?.map_err(|error| unusable(error.to_string()))?);
    }
    Ok(uploads)
}

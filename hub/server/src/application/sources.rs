//! From an Application's sources to one bundle.

use atoll_api::{Application, Outline};
use atoll_proto::{Bundle, Digest, Shelf, ShelfError};
use atoll_render::Manifest;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Setback, conduct, stall};
use crate::hub::Hub;

/// The reason for sources that give the same error for as long as the Application stays as it is.
pub(super) const INVALID: &str = "InvalidSource";
pub(super) const EMPTY: &str = "NoObjects";

/// A digest of all that [`build`] reads of an Application.
pub(super) fn inputs(app: &Application) -> Digest {
    let mut inputs = vec![json!(app.spec.sources), app.spec.allow_empty.into(), app.target_namespace().into()];
    inputs.extend(conduct::of(app));
    Digest::of(Value::from(inputs).to_string().as_bytes())
}

pub(super) struct Built {
    pub(super) bundle: Bundle,
    pub(super) objects: usize,
    pub(super) outline: Outline,
}

pub(super) async fn build(hub: &Hub, app: &Application) -> Result<Built, Setback> {
    let mut manifests = Vec::new();
    for (index, source) in app.spec.sources.iter().enumerate() {
        let (field, values) = match (&source.manifests, &source.upload) {
            (Some(written), None) => ("manifests", written.iter().cloned().map(Value::Object).collect()),
            (None, Some(upload)) => ("upload", uploaded(hub, app, index, &upload.digest).await?),
            _ => {
                return Err(stall(
                    INVALID,
                    format!("spec.sources[{index}]: this hub knows only `manifests` and `upload`"),
                ));
            }
        };
        let origin = |position| format!("spec.sources[{index}].{field}[{position}]");
        manifests.extend(
            values.into_iter().enumerate().map(|(position, value)| Manifest { origin: origin(position), value }),
        );
    }
    let (namespace, allow_empty) = (app.target_namespace().to_owned(), app.spec.allow_empty);
    let (terms, checks) = (conduct::of(app), app.spec.health_checks.clone());
    let packing = tokio::task::spawn_blocking(move || {
        conduct::check_expressions(&checks).map_err(|flaw| stall(INVALID, flaw))?;
        let objects =
            atoll_render::assemble(manifests, &namespace).map_err(|error| stall(INVALID, error.to_string()))?;
        if objects.is_empty() && !allow_empty {
            return Err(stall(
                EMPTY,
                "the sources give no objects; to remove all that the application has, set spec.allowEmpty",
            ));
        }
        let outline = atoll_render::outline(&objects, &namespace).map_err(|error| stall(INVALID, error.to_string()))?;
        let count = objects.len();
        let bundle =
            Bundle::pack_with(objects, terms).map_err(|error| stall(INVALID, format!("spec.sources: {error}")))?;
        Ok(Built { bundle, objects: count, outline })
    });
    packing.await?
}

async fn uploaded(hub: &Hub, app: &Application, index: usize, digest: &str) -> Result<Vec<Value>, Setback> {
    let unusable = |why: String| {
        stall("UploadUnreadable", format!("spec.sources[{index}].upload: {why}; run `atoll deploy` again"))
    };
    let digest = digest.parse::<Digest>().map_err(|error| unusable(error.to_string()))?;
    let shelf = Shelf::new(hub.client.clone(), &app.namespace().unwrap_or_default(), Shelf::UPLOADS);
    match shelf.get(digest).await {
        Ok(bundle) => {
            tokio::task::spawn_blocking(move || bundle.objects()).await?.map_err(|error| unusable(error.to_string()))
        }
        Err(ShelfError::Api(error)) => Err(error.into()),
        Err(lost) => Err(unusable(lost.to_string())),
    }
}

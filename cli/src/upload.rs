//! What `atoll deploy` stores of local files.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};
use atoll_api::{Helm, Source, Upload};
use atoll_proto::{Bundle, Shelf};
use atoll_render::{Chart, Manifest};
use atoll_source::Content;
use kube::Client;
use serde_json::{Map, Value};

use crate::files;

#[derive(Default)]
pub(crate) struct Files {
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) chart: Option<Chart>,
    /// The chart's, if any were given.
    pub(crate) values: Option<Map<String, Value>>,
    pub(crate) release_name: Option<String>,
}

impl Files {
    pub(crate) async fn read(
        paths: &[PathBuf],
        values: &[PathBuf],
        release_name: Option<String>,
    ) -> anyhow::Result<Self> {
        let mut files = Self { release_name, ..Self::default() };
        for path in paths {
            match files::content(path).await? {
                Content::Manifests(reading) => files.manifests.extend(files::warned(reading)),
                Content::Chart(chart) => ensure!(
                    files.chart.replace(chart).is_none(),
                    "{} is a second chart; deploy it as an application of its own",
                    path.display()
                ),
            }
        }
        let has_settings = !values.is_empty() || files.release_name.is_some();
        ensure!(
            files.chart.is_some() || !has_settings,
            "--values and --release-name are for a chart, and -f names none"
        );
        for path in values {
            let name = path.display().to_string();
            let layer =
                atoll_source::read_values(&name, &fs::read(path).with_context(|| format!("cannot read {name}"))?)?;
            overlay(files.values.get_or_insert_default(), layer);
        }
        Ok(files)
    }

    /// Uploads the objects and the chart, and gives them as sources. `before` are those that the Application has.
    pub(crate) async fn store(
        &self,
        client: &Client,
        objects: Vec<Value>,
        before: &[Source],
    ) -> anyhow::Result<Vec<Source>> {
        let bundle = (!objects.is_empty() || self.chart.is_none()).then(|| Bundle::pack(objects)).transpose()?;
        let uploads: Vec<_> =
            bundle.map(|bundle| (source(&bundle), bundle)).into_iter().chain(self.chart_source(before)?).collect();
        let shelf = Shelf::new(client.clone(), client.default_namespace(), Shelf::UPLOADS);
        for (_, bundle) in &uploads {
            shelf.put(bundle).await.context("cannot store the files")?;
        }
        Ok(uploads.into_iter().map(|(source, _)| source).collect())
    }

    /// The chart as a source. It keeps the settings that the Application has for its chart, unless they are given anew.
    fn chart_source(&self, before: &[Source]) -> anyhow::Result<Option<(Source, Bundle)>> {
        let Some(chart) = &self.chart else { return Ok(None) };
        let earlier = before.iter().find(|source| source.helm.is_some());
        let Helm { release_name, values_files, values_from, values, .. } =
            earlier.and_then(|source| source.helm.clone()).unwrap_or_default();
        let helm = Helm {
            release_name: self.release_name.clone().or(release_name),
            values_files,
            values_from,
            values: self.values.clone().or(values),
            ..Helm::default()
        };
        let name =
            earlier.and_then(|source| source.name.clone()).unwrap_or_else(|| atoll_service::clip(&chart.name, 63));
        let bundle = Bundle::pack_recipe(chart)?;
        Ok(Some((Source { name: Some(name), helm: Some(helm), ..source(&bundle) }, bundle)))
    }
}

fn source(bundle: &Bundle) -> Source {
    Source { upload: Some(Upload { digest: bundle.digest().to_string() }), ..Source::default() }
}

/// As Helm joins files of values. A null stays, since it removes one of the chart's own.
fn overlay(below: &mut Map<String, Value>, above: Value) {
    let Value::Object(above) = above else { return };
    for (key, value) in above {
        match below.get_mut(&key) {
            Some(Value::Object(inner)) if value.is_object() => overlay(inner, value),
            _ => drop(below.insert(key, value)),
        }
    }
}

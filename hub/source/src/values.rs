//! A chart's values, from each place that its source names.

use anyhow::{Context, anyhow, bail};
use atoll_api::{DELIVER_LABEL, Helm, ValuesFrom, ValuesKind};
use atoll_render::{Chart, undeliverable};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::Inputs;

/// Shorter texts would be found all over a message.
const MIN_HIDDEN_BYTES: usize = 4;

/// Gives the layers, of which later ones win, and the texts in them that came from Secrets.
pub(crate) fn gather(helm: &Helm, chart: &Chart, inputs: &Inputs) -> anyhow::Result<(Vec<Value>, Vec<String>)> {
    let (mut layers, mut hidden) = (Vec::new(), Vec::new());
    for (index, path) in helm.values_files.iter().enumerate() {
        let file = chart.file(path.trim_start_matches("./"));
        let file = file.with_context(|| {
            format!("valuesFiles[{index}]: the chart has no file {path:?}, or its .helmignore leaves that out; for a file outside the chart, use valuesFrom")
        })?;
        layers.push(mapping(path, &file)?);
    }
    for (index, from) in helm.values_from.iter().enumerate() {
        let layer = layer(from, inputs).with_context(|| format!("valuesFrom[{index}]"))?;
        if from.kind == ValuesKind::Secret {
            texts(&layer, &mut hidden);
        }
        layers.push(layer);
    }
    layers.extend(helm.values.clone().map(Value::Object));
    Ok((layers, hidden))
}

fn layer(ValuesFrom { kind, name, values_key, target_path }: &ValuesFrom, inputs: &Inputs) -> anyhow::Result<Value> {
    let key = values_key.as_deref().unwrap_or("values.yaml");
    let bytes = match kind {
        ValuesKind::ConfigMap => {
            let map = inputs
                .config_maps
                .get(name)
                .with_context(|| format!("the application's namespace has no ConfigMap {name:?}"))?;
            map.data.as_ref().and_then(|data| data.get(key)).map(String::as_bytes)
        }
        ValuesKind::Secret => {
            let secret = inputs.secrets.get(name).filter(|secret| is_deliverable(secret));
            secret
                .with_context(|| undeliverable(name))?
                .data
                .as_ref()
                .and_then(|data| data.get(key))
                .map(|bytes| &bytes.0[..])
        }
    };
    let place = format!("{kind:?} {name}, key {key}");
    let bytes =
        bytes.with_context(|| format!("the {kind:?} {name} has no key {key:?}; name another with valuesKey"))?;
    match target_path {
        Some(path) => {
            let text = str::from_utf8(bytes).ok().with_context(|| format!("{place}: it is not text"))?;
            Ok(path.rsplit('.').fold(json!(text), |inner, key| json!({key: inner})))
        }
        // The reader's own words could quote the file.
        None if *kind == ValuesKind::Secret => mapping(&place, bytes)
            .map_err(|_| anyhow!("{place}: it is not a YAML mapping; for a single value, give targetPath")),
        None => mapping(&place, bytes),
    }
}

/// Whether its values may reach clusters.
pub fn is_deliverable(secret: &Secret) -> bool {
    secret.labels().get(DELIVER_LABEL).is_some_and(|value| value == "true")
}

/// Reads a file of values.
pub fn mapping(name: &str, bytes: &[u8]) -> anyhow::Result<Value> {
    let documents: Vec<_> =
        atoll_render::read(name, bytes)?.manifests.into_iter().map(|document| document.value).collect();
    match &documents[..] {
        [] => Ok(json!({})),
        [only @ Value::Object(_)] => Ok(only.clone()),
        _ => bail!("{name}: values must be one YAML mapping"),
    }
}

fn texts(value: &Value, into: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| texts(item, into)),
        Value::Object(fields) => fields.values().for_each(|field| texts(field, into)),
        Value::Null | Value::Bool(_) => {}
        scalar => {
            // Word by word, since a message is put on one line, and may quote only a part.
            let text = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
            let words = text.split(|c: char| c.is_whitespace() || "\"'\\".contains(c)).chain([text.as_str()]);
            into.extend(words.filter(|word| word.len() >= MIN_HIDDEN_BYTES).map(str::to_owned));
        }
    }
}

//! From a chart's folder or archive to its files, and back to an archive for Helm.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use atoll_render::Chart;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use crate::{
    archive::{self, Budget},
    blocking,
    program::{Refusal, Scratch, Work},
    tree::Tree,
};

/// As a chart is stored in base64 at worst, this keeps it within a bundle.
const MAX_BYTES: u64 = 64 << 20;
const LOCKS: [&str; 2] = ["Chart.lock", "requirements.lock"];

pub(crate) fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

/// In a `tree`, which is Atoll's own copy, dependencies that are missing are fetched first.
pub(crate) async fn package(scratch: &Scratch<'_>, folder: &Path, tree: Option<&Tree>) -> anyhow::Result<Chart> {
    let out = scratch.path("package");
    let packaging = ["package", "--destination=package", "--", &folder.to_string_lossy()].map(str::to_owned);
    if let Err(error) = scratch.run("helm", Work::Computing, &packaging).await {
        let is_incomplete =
            error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.message.contains("missing in charts/"));
        match tree {
            _ if !is_incomplete => return Err(error),
            None => return Err(error.context("run `helm dependency build` first")),
            Some(tree) => fetch_dependencies(scratch, folder, tree).await?,
        }
        scratch.run("helm", Work::Computing, &packaging).await?;
    }
    blocking(move || unpack(&only_file(&out)?)).await
}

async fn fetch_dependencies(scratch: &Scratch<'_>, folder: &Path, tree: &Tree) -> anyhow::Result<()> {
    let mut repositories = std::collections::BTreeSet::new();
    for file in ["Chart.yaml", "requirements.yaml"]
        .iter()
        .chain(&LOCKS)
        .map(|name| folder.join(name))
        .filter(|file| file.is_file())
    {
        for (key, text) in tree.texts(&file)? {
            if let Some(path) = text.trim().strip_prefix("file://") {
                tree.join(folder, path).with_context(|| tree.name(&file))?;
            } else if (key.eq_ignore_ascii_case("repository") || !key.is_ascii()) && text.contains("://") {
                tree.may_fetch(&format!("{}/", text.trim_end_matches('/')), &file)?;
                repositories.extend(text.starts_with("http").then_some(text));
            }
        }
    }
    // With a lock file, Helm takes only repositories that it has been told of.
    let known =
        repositories.iter().enumerate().map(|(index, url)| json!({"name": format!("dependency-{index}"), "url": url}));
    scratch.write("repositories.yaml", json!({"repositories": known.collect::<Vec<_>>()}).to_string())?;
    let building =
        ["dependency", "build", "--repository-config=home/repositories.yaml", "--", &folder.to_string_lossy()];
    scratch.run("helm", Work::Fetching, &building).await?;
    Ok(())
}

/// The archive that Helm has just put in a folder.
pub(crate) fn only_file(folder: &Path) -> anyhow::Result<PathBuf> {
    Ok(fs::read_dir(folder)?.next().context("helm wrote no archive")??.path())
}

/// Lock files are left out: no template sees one, and one that was just made has the time in it. So is Git's folder.
pub(crate) fn unpack(archive: &Path) -> anyhow::Result<Chart> {
    let mut files = Vec::new();
    archive::walk(GzDecoder::new(File::open(archive)?), &mut Budget::new(MAX_BYTES), |path, content| {
        let (path, mut bytes) = (path.iter().skip(1).collect::<PathBuf>().to_string_lossy().into_owned(), Vec::new());
        content.read_to_end(&mut bytes)?;
        files.extend((!LOCKS.contains(&&*path) && !path.starts_with(".git/")).then_some((path, bytes)));
        Ok(())
    })?;
    let mut chart = Chart::new(String::new(), files);
    chart.name = fact(&chart, "name")?;
    Ok(chart)
}

/// A field of its Chart.yaml.
pub(crate) fn fact(chart: &Chart, field: &str) -> anyhow::Result<String> {
    let file = chart.file("Chart.yaml").context("the chart has no Chart.yaml")?;
    let value = atoll_render::read("Chart.yaml", &file)?
        .manifests
        .pop()
        .map(|mut all| all.value.get_mut(field).map(Value::take));
    let value = value.flatten().unwrap_or_default();
    ensure!(!value.is_null(), "Chart.yaml has no {field}");
    Ok(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// From a folder, Helm would apply `.helmignore` a second time.
pub(crate) fn pack(chart: &Chart, to: impl Write) -> anyhow::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(to, Compression::none()));
    for (path, bytes) in chart.files() {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("chart/{path}"), &bytes[..])?;
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

/// A schema that would have Helm read a file on this machine, since that is what a relative reference means to it.
pub(crate) fn prying_schema(chart: &Chart) -> Option<&str> {
    fn pries(value: &Value) -> bool {
        let leads_out =
            |target: &str| !["#", "http://", "https://", "urn:"].iter().any(|start| target.starts_with(start));
        let is_reference = |key: &str| ["$ref", "$dynamicRef", "$recursiveRef", "$schema"].contains(&key);
        match value {
            Value::Array(items) => items.iter().any(pries),
            Value::Object(fields) => fields
                .iter()
                .any(|(key, field)| pries(field) || (is_reference(key) && field.as_str().is_some_and(leads_out))),
            _ => false,
        }
    }
    let mut schemas = chart.texts().filter(|(path, _)| path.ends_with("values.schema.json"));
    let is_prying = |text: &str| {
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_or(text.contains('$'), |schema| pries(&schema))
    };
    schemas.find(|(_, text)| is_prying(text)).map(|(path, _)| path)
}

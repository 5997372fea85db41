//! What `-f` names: files, folders, and `-` for standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::Context;
use atoll_render::{MAX_FILE_BYTES, Manifest};
use walkdir::{DirEntry, WalkDir};

/// All the objects, or none. A folder gives its YAML and JSON files at any depth, by name, leaving out hidden ones.
pub(crate) fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            manifests.extend(parse("standard input", io::stdin())?);
            continue;
        }
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|error| {
                let place = error.path().unwrap_or(path).display().to_string();
                anyhow::anyhow!(
                    "cannot read {place}: {}",
                    error.io_error().map_or_else(|| error.to_string(), io::Error::to_string)
                )
            })?;
            let extension = entry.path().extension().unwrap_or_default();
            let is_manifest =
                entry.depth() == 0 || ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
            if is_manifest && !entry.file_type().is_dir() {
                let name = entry.path().display().to_string();
                manifests
                    .extend(parse(&name, File::open(entry.path()).with_context(|| format!("cannot read {name}"))?)?);
            }
        }
    }
    Ok(manifests)
}

fn parse(name: &str, source: impl Read) -> anyhow::Result<Vec<Manifest>> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    let reading = atoll_render::read(name, &bytes)?;
    reading.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(reading.manifests)
}

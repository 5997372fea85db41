//! Files of manifests, and folders of them.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, anyhow, bail, ensure};
use atoll_render::{InputError, MAX_FILE_BYTES, Reading};
use walkdir::{DirEntry, WalkDir};

use crate::{MAX_TREE_FILES, chart};

/// What to do on meeting a chart's folder, whose files are not manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charts {
    Refuse,
    PassOver,
}

/// All the objects, or none. A folder gives its YAML and JSON files at any depth, by name, leaving out hidden ones.
/// Messages name each file by its path below `base`.
pub fn read(path: &Path, base: &Path, charts: Charts) -> anyhow::Result<Reading> {
    let name = |path: &Path| path.strip_prefix(base).unwrap_or(path).display().to_string();
    let is_chart = |entry: &DirEntry| entry.file_type().is_dir() && chart::is_chart(entry.path());
    let is_wanted = |entry: &DirEntry| {
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b".")
                || (charts == Charts::PassOver && is_chart(entry)))
    };
    let (mut all, mut bytes) = (Reading::default(), 0);
    for (count, entry) in
        WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted).enumerate()
    {
        let entry = entry.map_err(|error| {
            let why = error
                .io_error()
                .map_or_else(|| "it is a link to a folder that it is in".to_owned(), io::Error::to_string);
            anyhow!("cannot read {}: {why}", name(error.path().unwrap_or(path)))
        })?;
        ensure!(count < MAX_TREE_FILES, "{} has more than {MAX_TREE_FILES} files", name(path));
        let (name, extension) = (name(entry.path()), entry.path().extension().unwrap_or_default());
        if is_chart(&entry) {
            bail!("{name} is a chart, and its files are not manifests; make it a source of its own");
        }
        let is_manifest =
            entry.depth() == 0 || ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        if is_manifest && !entry.file_type().is_dir() {
            bytes += entry.metadata()?.len();
            ensure!(bytes <= MAX_FILE_BYTES as u64, "{name}: the files come to more than {} MiB", MAX_FILE_BYTES >> 20);
            let before = all.manifests.len();
            all = parse_more(all, &name, File::open(entry.path()).with_context(|| format!("cannot read {name}"))?)?;
            if all.manifests.len() == before {
                all.warnings.push(InputError::new(name, "it has no objects"));
            }
        }
    }
    Ok(all)
}

/// `name` is for messages.
pub fn parse(name: &str, file: impl Read) -> anyhow::Result<Reading> {
    parse_more(Reading::default(), name, file)
}

fn parse_more(before: Reading, name: &str, file: impl Read) -> anyhow::Result<Reading> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    Ok(atoll_render::read_more(before, name, &bytes)?)
}

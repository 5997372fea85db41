//! What `-f` names: files, folders, and `-` for standard input.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use atoll_render::{Manifest, Reading};
use atoll_sandbox::Tools;
use atoll_source::{
    Content, Programs,
    files::{self, Charts},
};

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// All the objects, or none. Folders of charts are passed over, so that a whole repository can be given.
pub(crate) fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        let reading = if is_input(path) { input() } else { files::read(path, Path::new(""), Charts::PassOver) };
        manifests.extend(warned(reading?));
    }
    Ok(manifests)
}

/// What a path holds as a source: a kustomization is built, and a chart is packaged.
pub(crate) async fn content(path: &Path) -> anyhow::Result<Content> {
    if is_input(path) { input().map(Content::Manifests) } else { atoll_source::read_local(&programs(), path).await }
}

pub(crate) fn programs() -> Programs {
    Programs::new(TIME_LIMIT, Tools::locate)
}

pub(crate) fn warned(reading: Reading) -> Vec<Manifest> {
    reading.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    reading.manifests
}

fn is_input(path: &Path) -> bool {
    path == Path::new("-")
}

fn input() -> anyhow::Result<Reading> {
    files::parse("standard input", io::stdin())
}

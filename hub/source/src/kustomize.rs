//! Kustomizations.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Context;
use atoll_render::Reading;

use crate::{
    blocking,
    program::{Scratch, Work},
    tree::Tree,
};

fn file_in(folder: &Path) -> Option<PathBuf> {
    ["kustomization.yaml", "kustomization.yml", "Kustomization"]
        .iter()
        .map(|name| folder.join(name))
        .find(|file| file.is_file())
}

pub(crate) fn is_kustomization(folder: &Path) -> bool {
    file_in(folder).is_some()
}

/// Plugins and Helm are off unless a flag turns them on.
pub(crate) async fn build(scratch: &Scratch<'_>, folder: &Path) -> anyhow::Result<Reading> {
    let printed = scratch.run("kustomize", Work::Fetching, &["build", "--", &folder.to_string_lossy()]).await?;
    blocking(move || Ok(atoll_render::read("what kustomize printed", &printed)?)).await
}

/// kustomize keeps each kustomization to the files in its own folder, and takes no absolute path to another folder. But
/// it follows a relative one anywhere.
pub(crate) fn confine(tree: &Tree, start: &Path) -> anyhow::Result<()> {
    let (mut seen, mut waiting) = (BTreeSet::new(), vec![start.to_owned()]);
    while let Some(folder) = waiting.pop() {
        let Some(file) = file_in(&folder).filter(|_| seen.insert(folder.clone())) else { continue };
        for (key, text) in tree.texts(&file)?.into_iter().filter(|(_, text)| !text.starts_with('/')) {
            if let Some(address) = remote(&key, &text) {
                tree.may_fetch(address, &file)?;
            }
            let reached = tree.join(&folder, &text).with_context(|| tree.name(&file))?;
            waiting.extend(reached.canonicalize().ok().filter(|reached| reached.is_dir()));
        }
    }
    Ok(())
}

/// The address in a text, if kustomize would fetch what it names.
fn remote<'a>(key: &str, text: &'a str) -> Option<&'a str> {
    const LOADED: &str = "resources bases components crds generators transformers validators configurations path files \
        env envs patchesstrategicmerge";
    // Go folds some letters from outside ASCII into those within.
    let is_loaded = !key.is_ascii() || LOADED.split(' ').any(|loaded| loaded.eq_ignore_ascii_case(key));
    let named = text.split_once('=').filter(|_| key.eq_ignore_ascii_case("files")).map_or(text, |(_, file)| file);
    let (address, lower) = (named.trim_start_matches("git::"), named.to_ascii_lowercase());
    let is_short =
        lower.starts_with("git::") || lower.starts_with("github.com") || lower.split('/').next()?.contains('@');
    (is_loaded && !text.contains('\n') && (lower.contains("://") || is_short)).then_some(address)
}

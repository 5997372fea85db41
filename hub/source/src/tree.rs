//! Fetched files, from which no path or link leads out.

use std::{
    fs,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use atoll_api::Tenant;
use atoll_service::sample;
use serde_json::Value;
use walkdir::WalkDir;

#[derive(Clone)]
pub(crate) struct Tree {
    root: PathBuf,
    tenant: Option<Arc<Tenant>>,
}

impl Tree {
    /// Takes a folder with no link in its own path, and gives the place in it that a source's `path` names.
    ///
    /// A link that leads out is an error below that place. Elsewhere it is deleted, so that nothing can reach it.
    pub(crate) fn seal(root: PathBuf, path: &str, tenant: Option<Arc<Tenant>>) -> anyhow::Result<(Self, PathBuf)> {
        let tree = Self { root, tenant };
        let named = tree.join(&tree.root, path.trim_start_matches('/'))?;
        let start = named.canonicalize().ok().filter(|start| start.starts_with(&tree.root));
        let links = WalkDir::new(&tree.root).sort_by_file_name().into_iter().collect::<Result<Vec<_>, _>>()?;
        let is_stray = |link: &Path| !link.canonicalize().is_ok_and(|target| target.starts_with(&tree.root));
        let strays: Vec<_> = links.iter().filter(|entry| entry.path_is_symlink() && is_stray(entry.path())).collect();
        for link in strays.iter().map(|entry| entry.path()) {
            if named.starts_with(link) || start.as_ref().is_some_and(|start| link.starts_with(start)) {
                bail!("{} is a link that leads outside the source, or to nothing", tree.name(link));
            }
            fs::remove_file(link)?;
        }
        let start = start.with_context(|| {
            let near = named.ancestors().find(|folder| folder.is_dir()).unwrap_or(&tree.root);
            let entries = links.iter().map(|entry| entry.path()).filter(|entry| entry.parent() == Some(near));
            format!("there is no {path:?}; there is {}", sample(entries.map(|entry| tree.name(entry)), ", "))
        })?;
        Ok((tree, start))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Follows a path from a folder by its text alone, as the programs do before they look at the disk.
    pub(crate) fn join(&self, from: &Path, path: &str) -> anyhow::Result<PathBuf> {
        let mut reached = from.to_owned();
        for part in Path::new(path).components() {
            match part {
                Component::ParentDir => drop(reached.pop()),
                Component::CurDir => {}
                part => reached.push(part),
            }
            ensure!(reached.starts_with(&self.root), "the path {path:?} leads outside the source");
        }
        Ok(reached)
    }

    /// Refuses an address, in one of its files, that the Tenant may not use.
    pub(crate) fn may_fetch(&self, address: &str, file: &Path) -> anyhow::Result<()> {
        let allowed = self.tenant.as_ref().map_or(Ok(()), |tenant| tenant.may_read(address));
        allowed.map_err(anyhow::Error::msg).with_context(|| self.name(file))
    }

    pub(crate) fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// Every text in a YAML file, with its key. Go matches keys loosely, so a check on paths takes no key on trust.
    pub(crate) fn texts(&self, file: &Path) -> anyhow::Result<Vec<(String, String)>> {
        fn gather(key: &str, value: &Value, into: &mut Vec<(String, String)>) {
            match value {
                Value::String(text) => into.push((key.to_owned(), text.clone())),
                Value::Array(items) => items.iter().for_each(|item| gather(key, item, into)),
                Value::Object(fields) => fields.iter().for_each(|(key, field)| gather(key, field, into)),
                _ => {}
            }
        }
        let mut texts = Vec::new();
        for document in crate::files::parse(&self.name(file), fs::File::open(file)?)?.manifests {
            gather("", &document.value, &mut texts);
        }
        Ok(texts)
    }
}

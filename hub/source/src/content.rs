//! What a file or a folder holds: a chart, a kustomization or manifests.

use std::{path::Path, sync::Arc};

use anyhow::Context;
use atoll_api::Tenant;
use atoll_render::{Chart, Reading};

use crate::{
    Programs, blocking, chart,
    files::{self, Charts},
    kustomize,
    program::Scratch,
    tree::Tree,
};

pub enum Content {
    Manifests(Reading),
    Chart(Chart),
}

/// For the user's own files, which may refer to any others.
pub async fn read_local(programs: &Programs, path: &Path) -> anyhow::Result<Content> {
    if !chart::is_chart(path) && !kustomize::is_kustomization(path) && !is_archive(path) {
        return files::read(path, Path::new(""), Charts::Refuse).map(Content::Manifests);
    }
    let reading = async { read(&programs.scratch()?, &path.canonicalize()?, None).await };
    reading.await.with_context(|| path.display().to_string())
}

/// For what has been fetched into the scratch folder's `tree`.
pub(crate) async fn read_fetched(
    scratch: &Scratch<'_>,
    path: Option<&str>,
    tenant: Option<Arc<Tenant>>,
) -> anyhow::Result<Content> {
    let (root, path) = (scratch.path("tree"), path.unwrap_or_default().to_owned());
    let (tree, start) = blocking(move || {
        let (tree, start) = Tree::seal(root, &path, tenant)?;
        kustomize::confine(&tree, &start).map(|()| (tree, start))
    })
    .await?;
    read(scratch, &start, Some(tree)).await
}

async fn read(scratch: &Scratch<'_>, path: &Path, tree: Option<Tree>) -> anyhow::Result<Content> {
    if kustomize::is_kustomization(path) {
        kustomize::build(scratch, path).await.map(Content::Manifests)
    } else if chart::is_chart(path) {
        chart::package(scratch, path, tree.as_ref()).await.map(Content::Chart)
    } else {
        let path = path.to_owned();
        blocking(move || match is_archive(&path) {
            true => chart::unpack(&path).map(Content::Chart),
            false => files::read(&path, tree.as_ref().map_or(Path::new(""), Tree::root), Charts::Refuse)
                .map(Content::Manifests),
        })
        .await
    }
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tgz") && path.is_file()
}

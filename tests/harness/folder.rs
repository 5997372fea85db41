//! Folders of files that tests write.

use std::{fs, path::Path};

use tempfile::TempDir;

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub(crate) fn copy_of(original: &str) -> Self {
        let folder = Self::with(&[]);
        for entry in
            walkdir::WalkDir::new(original).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file())
        {
            let name = entry.path().strip_prefix(original).unwrap().to_str().unwrap();
            folder.write(name, &fs::read_to_string(entry.path()).unwrap());
        }
        folder
    }

    /// A chart with one file of templates.
    pub(crate) fn chart(name: &str, version: &str, templates: &str) -> Self {
        let about = format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
        Self::with(&[("Chart.yaml", &about), ("templates/all.yaml", templates)])
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.root().join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }
}

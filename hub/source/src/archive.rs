//! Tar archives that are not trusted. Only plain files come out of one, and only so many.

use std::{
    fs,
    io::{self, Read},
    path::{Component, Path},
};

use anyhow::{Context, bail, ensure};

use crate::MAX_TREE_FILES;

/// What may yet be unpacked.
pub(crate) struct Budget {
    most: u64,
    bytes: u64,
    files: usize,
}

impl Budget {
    pub(crate) fn new(most: u64) -> Self {
        Self { most, bytes: most, files: MAX_TREE_FILES }
    }

    fn spend(&mut self, bytes: u64) -> anyhow::Result<()> {
        let left = self.bytes.checked_sub(bytes).zip(self.files.checked_sub(1));
        (self.bytes, self.files) =
            left.with_context(|| format!("it unpacks to more than {} MiB or {MAX_TREE_FILES} files", self.most >> 20))?;
        Ok(())
    }
}

/// Calls `each` for every file.
pub(crate) fn walk(
    tar: impl Read,
    budget: &mut Budget,
    mut each: impl FnMut(&Path, &mut dyn Read) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // Long names and other headers are read before any entry is seen, so the stream has a bound of its own.
    let bounded = tar.take(budget.bytes + 2048 * budget.files as u64);
    for entry in tar::Archive::new(bounded).entries()? {
        let mut entry = entry.context("it is not a whole tar archive")?;
        budget.spend(entry.size())?;
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if kind.is_file() {
            check(&path)?;
            each(&path, &mut entry)?;
        } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
            bail!("{} is a link or a device; pack the file itself", path.display());
        }
    }
    Ok(())
}

pub(crate) fn unpack(tar: impl Read, folder: &Path, budget: &mut Budget) -> anyhow::Result<()> {
    walk(tar, budget, |path, content| write(content, &folder.join(path)))
}

/// Puts one file in a folder, under a name that is not trusted.
pub(crate) fn place(mut file: fs::File, name: &Path, folder: &Path, budget: &mut Budget) -> anyhow::Result<()> {
    check(name).and(budget.spend(file.metadata()?.len()))?;
    write(&mut file, &folder.join(name))
}

fn write(content: &mut dyn Read, to: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    io::copy(content, &mut fs::File::create(to)?)?;
    Ok(())
}

fn check(path: &Path) -> anyhow::Result<()> {
    let stays = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(stays, "the path {} leads outside the source", path.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(name: &str, kind: tar::EntryType, size: u64) -> Result<usize, String> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        let folder = tempfile::tempdir().unwrap();
        let inner = folder.path().join("inner");
        let outcome = unpack(header.as_bytes().chain(io::repeat(0)), &inner, &mut Budget::new(1 << 20));
        assert!(fs::read_dir(folder.path()).unwrap().all(|entry| entry.unwrap().path() == inner));
        outcome.map(|()| fs::read(inner.join(name)).unwrap().len()).map_err(|error| error.to_string())
    }

    #[test]
    fn only_plain_files_within_the_folder_and_the_limit_come_out() {
        use tar::EntryType::{Regular, Symlink};
        assert_eq!(unpacked("./a/b.yaml", Regular, 7), Ok(7));
        assert!(unpacked("../b.yaml", Regular, 7).unwrap_err().contains("leads outside the source"));
        assert!(unpacked("b.yaml", Symlink, 0).unwrap_err().contains("is a link"));
        assert!(unpacked("b.yaml", Regular, 1 << 32).unwrap_err().contains("more than 1 MiB"));
    }
}

//! What is where, in a sandbox's folder and among its ports.

use std::{
    fs::{self, DirBuilder, File},
    io::Write,
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use atoll_api::ClusterName;
use serde::{Deserialize, Serialize};

use crate::{ClusterSpec, spec::HUB};

/// Each sandbox takes one block of ports, below the range from which the kernel gives outgoing connections theirs.
const PORTS: std::ops::Range<u16> = 10_048..32_000;
const BLOCK: u16 = 64;
/// Five ports are the hub's, and the last is for a [`Reservation`].
pub(crate) const MAX_CLUSTERS: usize = (BLOCK as usize - 6) / 2;

pub struct Sandbox {
    pub(crate) dir: PathBuf,
}

/// What `state/sandbox.json` holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Layout {
    pub(crate) first_port: u16,
    pub(crate) clusters: Vec<ClusterSpec>,
}

/// One control plane: the hub's or a cluster's.
#[derive(Clone, Debug)]
pub(crate) struct Plane {
    pub(crate) name: String,
    pub(crate) cluster: Option<ClusterSpec>,
    pub(crate) api_port: u16,
    /// For the probes and metrics of the hub or the agent that runs there.
    pub(crate) probe_port: u16,
}

impl Sandbox {
    /// With no folder, the user's default sandbox.
    pub fn at(dir: Option<&Path>) -> anyhow::Result<Self> {
        let dir = match dir {
            Some(dir) => std::path::absolute(dir)?,
            None => dirs::data_local_dir().context("there is no home folder; pass --dir")?.join("atoll/sandbox"),
        };
        ensure!(dir.to_str().is_some(), "{} is not valid UTF-8; choose another --dir", dir.display());
        Ok(Self { dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// An admin's kubeconfig, for `hub` or a cluster.
    pub fn kubeconfig(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.kubeconfig"))
    }

    pub(crate) fn state(&self, name: &str) -> PathBuf {
        self.dir.join("state").join(name)
    }

    pub(crate) fn log(&self, name: &str) -> PathBuf {
        self.dir.join("logs").join(format!("{name}.log"))
    }

    pub(crate) fn load(&self) -> anyhow::Result<Option<Layout>> {
        let path = self.state("sandbox.json");
        if !path.try_exists()? {
            return Ok(None);
        }
        Ok(Some(serde_json::from_slice(&fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))?))
    }

    pub(crate) fn expect(&self) -> anyhow::Result<Layout> {
        self.load()?.with_context(|| {
            format!("there is no sandbox in {}; start one with `atoll sandbox up`", self.dir.display())
        })
    }

    pub(crate) fn save(&self, layout: &Layout) -> anyhow::Result<()> {
        write_private(&self.state("sandbox.json"), &serde_json::to_string_pretty(layout)?)
    }

    /// Makes a new sandbox's folders. All that `down` will delete must be the sandbox's own.
    pub(crate) fn create(&self, ports: &Reservation) -> anyhow::Result<Layout> {
        let [state, logs] = ["state", "logs"].map(|name| self.dir.join(name));
        for path in [&state, &logs, &self.kubeconfig(HUB)] {
            self.claim(path)?;
        }
        let layout = Layout { first_port: ports.first, clusters: Vec::new() };
        fs::create_dir_all(&logs).with_context(|| format!("cannot make {}", logs.display()))?;
        DirBuilder::new().mode(0o700).create(state)?;
        self.save(&layout)?;
        Ok(layout)
    }

    pub(crate) fn claim(&self, path: &Path) -> anyhow::Result<()> {
        ensure!(!path.try_exists()?, "{} exists, and is not the sandbox's; choose another --dir", path.display());
        Ok(())
    }

    /// Deletes the sandbox's own files, and the folder if that leaves it empty.
    pub(crate) fn erase(&self, layout: &Layout) -> anyhow::Result<()> {
        for kubeconfig in layout.planes().iter().map(|plane| self.kubeconfig(&plane.name)).filter(|path| path.exists())
        {
            fs::remove_file(kubeconfig)?;
        }
        for folder in ["logs", "state"].map(|name| self.dir.join(name)).iter().filter(|path| path.exists()) {
            fs::remove_dir_all(folder).with_context(|| format!("cannot delete {}", folder.display()))?;
        }
        fs::remove_dir(&self.dir).ok();
        Ok(())
    }

    /// Keeps two commands from starting the same processes. It is released when dropped.
    pub(crate) fn lock(&self) -> anyhow::Result<File> {
        let file = File::create(self.state("lock"))?;
        ensure!(
            file.try_lock().is_ok(),
            "another command is changing the sandbox in {}; wait for it to end",
            self.dir.display()
        );
        Ok(file)
    }
}

impl Layout {
    pub(crate) fn etcd_ports(&self) -> (u16, u16) {
        (self.first_port, self.first_port + 1)
    }

    pub(crate) fn gateway_port(&self) -> u16 {
        self.first_port + 2
    }

    pub(crate) fn hub(&self) -> Plane {
        Plane { name: HUB.to_owned(), cluster: None, api_port: self.first_port + 3, probe_port: self.first_port + 4 }
    }

    /// The hub's first.
    pub(crate) fn planes(&self) -> Vec<Plane> {
        let clusters = self.clusters.iter().zip((self.first_port + 5..).step_by(2)).map(|(cluster, api_port)| Plane {
            name: cluster.name.to_string(),
            cluster: Some(cluster.clone()),
            api_port,
            probe_port: api_port + 1,
        });
        [self.hub()].into_iter().chain(clusters).collect()
    }

    pub(crate) fn cluster(&self, name: &ClusterName) -> anyhow::Result<Plane> {
        self.planes().into_iter().skip(1).find(|plane| plane.name == name.as_str()).with_context(|| {
            let names: Vec<_> = self.clusters.iter().map(|cluster| cluster.name.as_str()).collect();
            format!("the sandbox has no cluster {name}; it has {}", names.join(", "))
        })
    }
}

/// A free block of ports, which no other new sandbox takes while this lives. From its start, the sandbox's etcd holds the
/// first port, and so keeps the block while other parts are stopped.
pub(crate) struct Reservation {
    first: u16,
    _last: TcpListener,
}

impl Reservation {
    pub(crate) fn make() -> anyhow::Result<Self> {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        for _ in 0..200 {
            let first = PORTS.start + BLOCK * rand::random_range(0..(PORTS.end - PORTS.start) / BLOCK);
            let last = first + BLOCK - 1;
            if let Ok(held) = listen(last)
                && (first..last).all(|port| listen(port).is_ok())
            {
                return Ok(Self { first, _last: held });
            }
        }
        bail!("found no {BLOCK} free ports in a row between {} and {}", PORTS.start, PORTS.end)
    }
}

/// Replaces a file at one stroke, readable by its owner alone.
pub(crate) fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("a file needs a folder")?)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sandboxes_that_start_together_get_different_ports() {
        let held = Vec::from_iter((0..80).map(|_| Reservation::make().unwrap()));
        assert_eq!(BTreeSet::from_iter(held.iter().map(|ports| ports.first)).len(), held.len());
    }
}

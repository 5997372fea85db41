//! How clusters and parts of a sandbox are named on the command line.

use std::{collections::BTreeSet, fmt, str::FromStr};

use anyhow::{Context, ensure};
use atoll_api::ClusterName;
use serde::{Deserialize, Serialize};

pub(crate) const HUB: &str = "hub";

/// `NAME=REGION/ZONE[,ZONE]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterSpec {
    pub name: ClusterName,
    pub region: String,
    pub zones: Vec<String>,
}

impl FromStr for ClusterSpec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let shape = "expected NAME=REGION/ZONE[,ZONE], such as fra-1=eu-central-1/eu-central-1a";
        let (name, place) = text.split_once('=').context(shape)?;
        let (region, zones) = place.split_once('/').context(shape)?;
        ensure!(name != HUB, "the name {HUB:?} is the management cluster's; choose another");
        let zones: BTreeSet<_> = zones.split(',').collect();
        for label in zones.iter().chain([&region]) {
            // The zones become nodes' names.
            let valid = label.parse::<ClusterName>().is_ok();
            ensure!(valid, "{label:?} cannot name a region or a zone here; use lower-case letters, digits and '-'");
        }
        Ok(Self {
            name: name.parse()?,
            region: region.to_owned(),
            zones: zones.into_iter().map(str::to_owned).collect(),
        })
    }
}

impl fmt::Display for ClusterSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}/{}", self.name, self.region, self.zones.join(","))
    }
}

/// What can be stopped and started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// The hub's process. Its API server stays up.
    Hub,
    /// A cluster's control plane, nodes and agent.
    Cluster(ClusterName),
    Agent(ClusterName),
}

impl FromStr for Part {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let part = match text.strip_suffix("/agent") {
            Some(name) => name.parse().map(Self::Agent),
            None if text == HUB => Ok(Self::Hub),
            None => text.parse().map(Self::Cluster),
        };
        part.ok().context("expected hub, NAME or NAME/agent")
    }
}

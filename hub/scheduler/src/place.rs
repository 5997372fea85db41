//! Choosing clusters.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{Cluster, ClusterName, Flaw, Mismatch, PlacementPolicySpec};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub chosen: BTreeSet<ClusterName>,
    pub rejected: BTreeMap<ClusterName, Rejection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejection {
    Mismatch(Mismatch),
    NotJoined,
}

/// Applies a policy to the fleet. `path` says where the policy is written, and `holds` which clusters have the
/// application already.
///
/// Whether a cluster can be reached plays no part: one that is away keeps its place, and catches up on its return.
pub fn place<'a>(
    policy: &PlacementPolicySpec,
    path: &str,
    fleet: impl IntoIterator<Item = (&'a ClusterName, &'a Cluster)>,
    holds: impl Fn(&ClusterName) -> bool,
) -> Result<Placement, Flaw> {
    let matcher = policy.match_.check(&format!("{path}.match"))?;
    let mut placement = Placement::default();
    for (name, cluster) in fleet {
        let rejection = match matcher.test(cluster) {
            Err(mismatch) => Rejection::Mismatch(mismatch),
            Ok(()) if cluster.agent_key().is_none() && !holds(name) => Rejection::NotJoined,
            Ok(()) => {
                placement.chosen.insert(name.clone());
                continue;
            }
        };
        placement.rejected.insert(name.clone(), rejection);
    }
    Ok(placement)
}

impl Placement {
    /// Why nothing was chosen, if nothing was.
    pub fn shortfall(&self) -> Option<String> {
        if !self.chosen.is_empty() {
            return None;
        }
        let mut counts = BTreeMap::<Rejection, usize>::new();
        self.rejected.values().for_each(|rejection| *counts.entry(*rejection).or_default() += 1);
        let reasons: Vec<_> = counts
            .iter()
            .map(|(rejection, count)| match rejection {
                Rejection::Mismatch(key) => format!("{count} outside match.{key}"),
                Rejection::NotJoined => format!("{count} not joined yet"),
            })
            .collect();
        Some(if reasons.is_empty() {
            "there are no clusters; add one with `atoll join`".to_owned()
        } else {
            format!("no cluster is eligible: {}", reasons.join(", "))
        })
    }
}

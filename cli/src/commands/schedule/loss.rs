//! `--lose`: a fleet with something gone.

use std::{fmt, str::FromStr};

use atoll_api::Cluster;
use atoll_expr::Resources;
use kube::ResourceExt;

#[derive(Clone, Debug)]
pub(super) struct Loss {
    key: &'static str,
    value: String,
}

/// What a loss leaves of one cluster.
pub(super) enum Fate {
    Spared,
    /// It lost a zone, and with it this much room.
    Diminished(Resources),
    Lost,
}

impl FromStr for Loss {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').unwrap_or_default();
        let key = ["region", "zone", "provider", "cluster"].into_iter().find(|known| *known == key);
        key.map(|key| Self { key, value: value.to_owned() })
            .ok_or("expected region=, zone=, provider= or cluster= and a name")
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

impl Loss {
    pub(super) fn touches(&self, cluster: &Cluster) -> bool {
        match self.key {
            "region" => cluster.spec.region.as_ref() == Some(&self.value),
            "provider" => cluster.spec.provider.as_ref() == Some(&self.value),
            "zone" => cluster.spec.zones.contains(&self.value),
            _ => cluster.name_any() == self.value,
        }
    }
}

/// A cluster outlives the loss of some of its zones. Its nodes are taken to be even across them, and the pods that were
/// in a lost zone need room in the others.
pub(super) fn befall(losses: &[Loss], cluster: &mut Cluster) -> Fate {
    let zones = cluster.spec.zones.len() as i64;
    let spared: Vec<_> = cluster
        .spec
        .zones
        .iter()
        .filter(|zone| !losses.iter().any(|loss| loss.key == "zone" && loss.value == **zone))
        .cloned()
        .collect();
    let lost = zones - spared.len() as i64;
    if losses.iter().any(|loss| loss.key != "zone" && loss.touches(cluster)) || (lost > 0 && spared.is_empty()) {
        return Fate::Lost;
    }
    if lost == 0 {
        return Fate::Spared;
    }
    cluster.spec.zones = spared;
    let allocatable = cluster.status.as_ref().and_then(|status| status.allocatable.as_ref());
    let whole = [allocatable, cluster.spec.capacity.as_ref()]
        .into_iter()
        .flatten()
        .fold(cluster.free(None), |whole, said| said.or(whole));
    Fate::Diminished(whole.combine(whole, |amount, _| if amount == i64::MAX { 0 } else { amount / zones * lost }))
}

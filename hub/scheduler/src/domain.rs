//! The groups of clusters that can fail together.

use std::fmt;

use ahash::AHashMap;
use atoll_api::{Cluster, Matcher};
use kube::ResourceExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key<'a> {
    Provider,
    Region,
    Zone,
    Label(&'a str),
}

/// Regions are told apart by provider, and zones by provider and region.
pub(crate) type Domain<'a> = [&'a str; 3];

impl<'a> Key<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        match text {
            "provider" => Some(Self::Provider),
            "region" => Some(Self::Region),
            "zone" => Some(Self::Zone),
            _ => text.strip_prefix("label:").filter(|key| !key.is_empty()).map(Self::Label),
        }
    }

    /// The domains that a cluster is in, counting only the zones that its match allows.
    pub(crate) fn domains<'c>(
        self,
        cluster: &'c Cluster,
        matcher: &'c Matcher<'c>,
    ) -> impl Iterator<Item = Domain<'c>> {
        let (provider, region) = (cluster.spec.provider.as_deref(), cluster.spec.region.as_deref());
        let one = match self {
            Self::Provider => provider.map(|provider| [provider, "", ""]),
            Self::Region => region.map(|region| [provider.unwrap_or_default(), region, ""]),
            Self::Label(key) => cluster.labels().get(key).map(|value| [value, "", ""]),
            Self::Zone => None,
        };
        let zones = matcher.zones_of(cluster).take_while(move |_| self == Self::Zone);
        one.into_iter().chain(zones.map(move |zone| [provider.unwrap_or_default(), region.unwrap_or_default(), zone]))
    }

    /// "3 regions".
    pub(crate) fn counted(self, count: usize) -> String {
        let plural = if count == 1 { "" } else { "s" };
        match self {
            Self::Label(key) => format!("{count} value{plural} of the label {key}"),
            _ => format!("{count} {self}{plural}"),
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Provider => f.write_str("provider"),
            Self::Region => f.write_str("region"),
            Self::Zone => f.write_str("zone"),
            Self::Label(key) => write!(f, "label {key}"),
        }
    }
}

/// For each of a list of clusters, the numbers of its domains under one key.
#[derive(Clone, Debug, Default)]
pub(crate) struct Membership {
    numbers: Vec<usize>,
    ends: Vec<usize>,
    pub(crate) domains: usize,
}

impl Membership {
    /// Domains are numbered as they first appear, so the numbers depend only on the order of the clusters.
    pub(crate) fn of<D: Eq + std::hash::Hash>(clusters: impl Iterator<Item = impl Iterator<Item = D>>) -> Self {
        let (mut membership, mut known) = (Self::default(), AHashMap::new());
        for domains in clusters {
            let start = membership.numbers.len();
            for domain in domains {
                let next = known.len();
                let number = *known.entry(domain).or_insert(next);
                if !membership.numbers[start..].contains(&number) {
                    membership.numbers.push(number);
                }
            }
            membership.ends.push(membership.numbers.len());
        }
        membership.domains = known.len();
        membership
    }

    pub(crate) fn get(&self, cluster: usize) -> &[usize] {
        &self.numbers[cluster.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[cluster]]
    }

    /// How many of the clusters each domain has.
    pub(crate) fn counts(&self, clusters: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut counts = vec![0; self.domains];
        clusters.into_iter().flat_map(|cluster| self.get(cluster)).for_each(|domain| counts[*domain] += 1);
        counts
    }

    pub(crate) fn covered(&self, clusters: impl IntoIterator<Item = usize>) -> usize {
        self.counts(clusters).iter().filter(|count| **count > 0).count()
    }
}

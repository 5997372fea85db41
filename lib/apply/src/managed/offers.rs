//! What an owner's objects offer: replicas that serve, replicas that have no node, and outputs.

use super::Managed;
use crate::{
    Health, Reading,
    pods::PodWatch,
    wanted::{Target, Wanted},
};

/// The one workload whose replicas are divided among clusters, and how many are this one's.
#[derive(Clone, Copy, Debug)]
pub struct Share<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub replicas: i32,
}

impl Managed {
    /// How many of a share are available; a workload that does not count them has all or none. With no share, the whole
    /// counts as one, which is available while each workload has a replica that is.
    pub fn ready_replicas(&self, share: Option<Share<'_>>) -> i32 {
        let seen = |Target { id, watch }: &Target| watch.get(id);
        let Some(share) = share else {
            let mut workloads = self.targets().filter(|target| target.id.is_workload()).map(seen);
            let serves = workloads
                .all(|seen| seen.is_some_and(|seen| seen.health == Health::Ready || seen.ready_replicas > Some(0)));
            return (serves && self.conduct.is_some()).into();
        };
        self.workload(share).and_then(|object| seen(object.target.as_ref()?)).map_or(0, |seen| {
            match seen.ready_replicas {
                Some(ready) => ready.try_into().unwrap_or(0),
                None => share.replicas * i32::from(seen.health == Health::Ready),
            }
        })
    }

    /// Whether that count is from after the share was applied. Until then it may have pods that an earlier share has ended.
    pub fn has_counted(&self, share: Share<'_>) -> bool {
        let seen = |object: &Wanted| object.target.as_ref().and_then(|Target { id, watch }| watch.get(id));
        self.workload(share).filter(|object| object.is_applied()).and_then(seen).is_some_and(|seen| !seen.is_lagging)
    }

    /// For how many of a share there is no node, as [`Self::health`] last found. With no share, the whole counts as one.
    pub fn unschedulable(&self, share: Option<Share<'_>>) -> i32 {
        // A pod that is only the surge of an update leaves no replica without a node.
        let short = |object: &Wanted, wanted: i32| {
            let placed = self.pod_watches.get(&object.suspects()?).and_then(PodWatch::stuck_at)?;
            Some(wanted.saturating_sub(placed.try_into().ok()?).max(0))
        };
        match share {
            Some(share) => self.workload(share).and_then(|object| short(object, share.replicas)).unwrap_or(0),
            None => {
                let is_short = |object: &Wanted| {
                    let declared = || object.target.as_ref().and_then(|own| own.watch.get(&own.id)?.replicas);
                    !self.pod_watches.is_empty() && declared().and_then(|all| short(object, all)) > Some(0)
                };
                self.objects.iter().any(is_short).into()
            }
        }
    }

    /// What each output comes to, by its name.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, Reading)> {
        self.conduct.iter().flat_map(|conduct| &conduct.outputs).map(|output| {
            let is_target = |object: &&Wanted| object.target.as_ref().is_some_and(|own| output.target.has(&own.id));
            let mut targets = self.objects.iter().filter(is_target);
            let reading = match (targets.next(), targets.next()) {
                (Some(only), None) => {
                    let found = only.readings(&self.owner).into_iter().find(|(name, _)| *name == output.name);
                    found.map_or_else(|| Reading::Awaited(format!("{} is not there", only.name())), |(_, found)| found)
                }
                (Some(one), Some(other)) => Reading::Failure(format!(
                    "its target is both {} and {}; give a name or a namespace",
                    one.name(),
                    other.name()
                )),
                _ if self.objects.iter().any(|object| object.target.is_none()) => {
                    Reading::Awaited("its target is not there".to_owned())
                }
                _ => Reading::Failure("its target is none of the application's objects".to_owned()),
            };
            (&*output.name, reading)
        })
    }

    pub(super) fn workload(&self, Share { kind, namespace, name, .. }: Share<'_>) -> Option<&Wanted> {
        let is_it = |Target { id, .. }: &Target| {
            id.kind == kind && id.name == name && id.namespace.as_deref().is_none_or(|own| own == namespace)
        };
        self.objects.iter().find(|object| object.target.as_ref().is_some_and(is_it))
    }
}

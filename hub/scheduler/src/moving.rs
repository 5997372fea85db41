//! A move that leaves data behind: in volumes, or in the instances that served the application.

use std::collections::BTreeSet;

use atoll_api::{ClusterName, ObjectRef};

use crate::{Gate, Placement, Request, Wants, brake, supply};

/// What an application keeps its data in.
#[derive(Clone, Copy)]
pub struct Anchors<'a> {
    /// A move would leave volumes behind, and has to be approved.
    pub has_volumes: bool,
    pub wants: &'a Wants,
    /// The instances that wait in the fallback's domains.
    pub standbys: &'a BTreeSet<ObjectRef>,
}

pub(crate) struct Move {
    pub(crate) from: Vec<ClusterName>,
    /// The instances that would serve it instead.
    pub(crate) instances: BTreeSet<ObjectRef>,
    /// `None` if it goes to standbys.
    pub(crate) gate: Option<Gate>,
}

impl Anchors<'_> {
    /// What a person would have to approve before the application could go where it is placed.
    pub fn gate(&self, request: &Request<'_>, placement: &Placement) -> Option<Gate> {
        self.departure(request, placement, &[])?.gate
    }

    pub(crate) fn departure(
        &self,
        request: &Request<'_>,
        placement: &Placement,
        granted: &[ObjectRef],
    ) -> Option<Move> {
        let volumes = self.has_volumes.then(|| between(request, placement)).flatten();
        let Some(supply::Migration { from, to, needs, instances }) =
            supply::migration(request, placement, self.wants, granted)
        else {
            let (from, to) = volumes?;
            return Some(Move { from: from.clone(), instances: BTreeSet::new(), gate: Some(Gate::Move { from, to }) });
        };
        // One standby has none of what was written to another.
        let mut left = from.iter().flat_map(|name| &request.standing[name].needs);
        let is_standby = |instance: &ObjectRef| self.standbys.iter().any(|standby| standby.is(instance));
        let is_prepared = instances.is_subset(self.standbys) && !left.any(|binding| is_standby(&binding.instance));
        let gate = match (is_prepared, volumes) {
            (true, volumes) => volumes.map(|(from, to)| Gate::Move { from, to }),
            (false, volumes) => Some(Gate::Migration { from: from.clone(), to, needs, has_volumes: volumes.is_some() }),
        };
        Some(Move { from, instances, gate })
    }
}

/// The clusters that it would leave and those that it would come to, if there are both.
fn between(request: &Request<'_>, placement: &Placement) -> Option<(Vec<ClusterName>, Vec<ClusterName>)> {
    let left = brake::departing(request, placement).filter(|decision| !decision.replaced);
    let from: Vec<_> = left.map(|decision| decision.name.clone()).collect();
    let is_new = |name: &&ClusterName| request.standing.get(*name).is_none_or(|decision| decision.removal.is_some());
    let to: Vec<_> = placement.targets.keys().filter(|name| !from.is_empty() && is_new(name)).cloned().collect();
    (!to.is_empty()).then_some((from, to))
}

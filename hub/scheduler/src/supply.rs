//! Which instances serve each cluster. A cluster gets a revision only once all its needs are bound, and is bound to another
//! instance only with consent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use atoll_api::{Binding, ClusterName, Decision, ObjectRef};

use crate::{Consent, Gate, Placement, Request};

/// What one need comes to on one cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Want {
    pub need: String,
    /// `None` while it cannot be named.
    pub instance: Option<ObjectRef>,
    pub is_ready: bool,
    /// A move to another instance has to be approved.
    pub is_guarded: bool,
}

/// For each chosen cluster, one for each need. It is empty for an application that has none.
pub type Wants = BTreeMap<ClusterName, Arc<[Want]>>;

/// Some clusters are left, and others come in that would be served by other instances.
pub(crate) struct Migration {
    pub(crate) from: Vec<ClusterName>,
    pub(crate) to: Vec<ClusterName>,
    pub(crate) needs: Vec<String>,
    pub(crate) instances: BTreeSet<ObjectRef>,
}

#[derive(Default)]
pub(crate) struct Served {
    pub(crate) bindings: BTreeMap<ClusterName, Vec<Binding>>,
    /// The clusters with a need that is not bound.
    pub(crate) lacking: BTreeSet<ClusterName>,
    /// The instances that are to exist. None is made for a move that has yet to be approved.
    pub(crate) due: BTreeSet<ObjectRef>,
}

/// One that is taken up again counts as well: what was written meanwhile is not in its instance.
pub(crate) fn is_newcomer(request: &Request<'_>, name: &ClusterName) -> bool {
    request.standing.get(name).is_none_or(|decision| decision.leaving)
}

fn bound<'a>(decision: &'a Decision, need: &str) -> Option<&'a Binding> {
    decision.needs.iter().find(|binding| binding.need == need)
}

fn is_successor(binding: &Binding, instance: &ObjectRef) -> bool {
    binding.successor.as_ref().is_some_and(|successor| successor.is(instance))
}

/// Whether a cluster has a need that is not bound, and cannot be yet.
pub(crate) fn is_lacking(request: &Request<'_>, wants: &Wants, name: &ClusterName) -> bool {
    let is_bound =
        |want: &Want| request.standing.get(name).is_some_and(|decision| bound(decision, &want.need).is_some());
    wants.get(name).is_some_and(|wants| wants.iter().any(|want| !want.is_ready && !is_bound(want)))
}

/// Until the instances that were `granted` serve, an approved move may go to no others.
pub(crate) fn migration(
    request: &Request<'_>,
    placement: &Placement,
    wants: &Wants,
    granted: &[ObjectRef],
) -> Option<Migration> {
    let is_left = |decision: &&Decision| {
        (!decision.replaced || !granted.is_empty())
            && !decision.needs.is_empty()
            && !placement.targets.contains_key(&decision.name)
    };
    let left: Vec<_> =
        request.standing.values().filter(|decision| decision.removal.is_none()).filter(is_left).collect();
    let mut instances = BTreeMap::<_, BTreeSet<_>>::new();
    for binding in left.iter().flat_map(|decision| &decision.needs) {
        instances.entry(&binding.need).or_default().insert(binding.instance.identity());
    }
    let (mut to, mut needs, mut others) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (name, wants) in wants.iter().filter(|(name, _)| !left.is_empty() && is_newcomer(request, name)) {
        for want in wants.iter().filter(|want| want.is_guarded) {
            if instances.get(&want.need).zip(want.instance.as_ref()).is_some_and(|(before, next)| {
                !before.contains(&next.identity()) && !granted.iter().any(|own| own.is(next))
            }) {
                others.extend(want.instance.clone());
                to.insert(name.clone());
                needs.insert(want.need.clone());
            }
        }
    }
    let from = left.iter().map(|decision| decision.name.clone()).collect();
    (!to.is_empty()).then(|| Migration {
        from,
        to: to.into_iter().collect(),
        needs: needs.into_iter().collect(),
        instances: others,
    })
}

/// The clusters that `waits` accepts are not to be served yet.
pub(crate) fn serve(
    request: &Request<'_>,
    wants: &Wants,
    waits: impl Fn(&ClusterName) -> bool,
    consent: Consent<'_>,
) -> Served {
    let is_open = |name: &ClusterName| !waits(name) && !request.bounds.is_frozen(name);
    let (mut clusters, mut instances) = (BTreeSet::new(), BTreeSet::new());
    for (decision, wants) in wants
        .iter()
        .filter(|(name, _)| is_open(name))
        .filter_map(|(name, wants)| Some((request.standing.get(name)?, wants)))
    {
        for (want, next) in
            wants.iter().filter(|want| want.is_guarded).filter_map(|want| Some((want, want.instance.as_ref()?)))
        {
            if bound(decision, &want.need).is_some_and(|old| !old.instance.is(next) && !is_successor(old, next)) {
                clusters.insert(&decision.name);
                instances.insert(next);
            }
        }
    }
    let is_approved = !clusters.is_empty()
        && consent(Gate::Rebind {
            clusters: clusters.into_iter().cloned().collect(),
            instances: instances.into_iter().cloned().collect(),
        });

    let mut served = Served::default();
    for (name, wants) in wants {
        let mut bindings = request.standing.get(name).map(|decision| decision.needs.clone()).unwrap_or_default();
        for (want, next) in
            wants.iter().filter(|_| is_open(name)).filter_map(|want| Some((want, want.instance.as_ref()?)))
        {
            match bindings.iter_mut().find(|binding| binding.need == want.need) {
                Some(old) if old.instance == *next || (old.instance.is(next) && !want.is_ready) => old.successor = None,
                Some(old) if want.is_guarded && !is_approved && !old.instance.is(next) && !is_successor(old, next) => {
                    continue;
                }
                Some(old) if want.is_ready => (old.instance, old.successor) = (next.clone(), None),
                Some(old) => old.successor = Some(next.clone()),
                None if want.is_ready => {
                    bindings.push(Binding { need: want.need.clone(), instance: next.clone(), successor: None })
                }
                None => {}
            }
            if !served.due.contains(next) {
                served.due.insert(next.clone());
            }
        }
        if wants.iter().any(|want| bindings.iter().all(|binding| binding.need != want.need)) {
            served.lacking.insert(name.clone());
        }
        served.bindings.insert(name.clone(), bindings);
    }
    served
}

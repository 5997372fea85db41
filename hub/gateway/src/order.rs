//! From a stored decision to what is sent.

use std::borrow::Cow;

use atoll_api::{Content, Decision, DeletionPolicy, Delivery};
use atoll_proto::{
    Digest,
    wire::{AppKey, Order, Removal, Run, Share, Tailoring, ZoneSpread, order::Action},
};

#[derive(Clone, PartialEq)]
pub(crate) struct Standing {
    pub(crate) action: Action,
    pub(crate) withheld: bool,
    /// The content that the action names, if that is not objects but a recipe for each cluster's.
    pub(crate) recipe: Option<Digest>,
}

/// What a recipe gives for one cluster. It follows from what is stored, so it is not stored itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Rendered {
    pub recipe: Digest,
    /// The digest of the objects, or why there are none.
    pub outcome: Result<Digest, String>,
    /// Where there are none: the revision that the cluster has, and the digest of its objects now. So a cluster that is
    /// stuck behind still gets a Secret's new value.
    pub standby: Option<(Content, Digest)>,
}

impl Standing {
    /// `None` for a decision that names a revision which its Delivery does not describe.
    pub(crate) fn of(delivery: &Delivery, decision: &Decision) -> Option<Self> {
        let mut recipe = None;
        let action = match &decision.removal {
            Some(removal) if removal.policy == DeletionPolicy::Delete => Action::Delete(Removal { id: removal.id() }),
            Some(removal) => Action::Orphan(Removal { id: removal.id() }),
            None => {
                let content =
                    delivery.spec.revisions.iter().find(|content| content.number == decision.revision)?.clone();
                if content.varies {
                    recipe = Some(content.digest.parse().ok()?);
                }
                let tailoring = tailoring(&decision.tailoring);
                Action::Run(Run {
                    revision: content.number,
                    digest: content.digest,
                    target_namespace: content.target_namespace,
                    tailoring,
                })
            }
        };
        Some(Self { action, withheld: delivery.spec.suspended, recipe })
    }

    /// The action as an agent is to have it. `None` while its recipe has given the cluster nothing.
    pub(crate) fn action_with(&self, rendered: Option<&Rendered>) -> Option<Cow<'_, Action>> {
        let (Some(recipe), Action::Run(run)) = (self.recipe, &self.action) else {
            return Some(Cow::Borrowed(&self.action));
        };
        let run = match rendered.filter(|rendered| rendered.recipe == recipe)? {
            Rendered { outcome: Ok(digest), .. } => Run { digest: digest.to_string(), ..run.clone() },
            Rendered { standby, .. } => {
                let (Content { number, target_namespace, .. }, digest) = standby.clone()?;
                Run { revision: number, digest: digest.to_string(), target_namespace, ..run.clone() }
            }
        };
        Some(Cow::Owned(Action::Run(run)))
    }
}

pub(crate) fn digest(action: &Action) -> Option<&str> {
    if let Action::Run(run) = action { Some(&run.digest) } else { None }
}

pub(crate) fn order(app: &AppKey, action: Action) -> Order {
    let is_tailored = matches!(&action, Action::Run(run) if run.tailoring.is_some());
    let requires = is_tailored.then(|| Tailoring::CAPABILITY.to_owned()).into_iter().collect();
    Order { app: Some(app.clone()), action: Some(action), requires, ..Order::default() }
}

/// A cluster's share and zones, in the form that can be applied to its objects.
pub fn tailoring(stored: &atoll_api::Tailoring) -> Option<Tailoring> {
    let id = stored.id()?;
    let share = stored.workload.as_deref().cloned().zip(stored.replicas).map(|(workload, replicas)| Share {
        kind: workload.kind,
        namespace: workload.namespace.unwrap_or_default(),
        name: workload.name,
        replicas,
        max_replicas: stored.max_replicas,
    });
    let zone_spread = match stored.zone_spread {
        None => ZoneSpread::Unspecified,
        Some(atoll_api::ZoneSpread::Required) => ZoneSpread::Required,
        Some(atoll_api::ZoneSpread::Preferred) => ZoneSpread::Preferred,
    };
    Some(Tailoring { id, share, zones: stored.zones.clone(), zone_spread: zone_spread.into() })
}

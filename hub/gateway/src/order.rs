//! From a stored decision to what is sent.

use atoll_api::{Decision, DeletionPolicy, Delivery};
use atoll_proto::wire::{AppKey, Order, Removal, Run, Share, Tailoring, ZoneSpread, order::Action};

#[derive(Clone, PartialEq)]
pub(crate) struct Standing {
    pub(crate) action: Action,
    pub(crate) withheld: bool,
}

impl Standing {
    /// `None` for a decision that names a revision which its Delivery does not describe.
    pub(crate) fn of(delivery: &Delivery, decision: &Decision) -> Option<Self> {
        let action = match &decision.removal {
            Some(removal) if removal.policy == DeletionPolicy::Delete => Action::Delete(Removal { id: removal.id() }),
            Some(removal) => Action::Orphan(Removal { id: removal.id() }),
            None => {
                let content =
                    delivery.spec.revisions.iter().find(|content| content.number == decision.revision)?.clone();
                let tailoring = tailoring(&decision.tailoring);
                Action::Run(Run {
                    revision: content.number,
                    digest: content.digest,
                    target_namespace: content.target_namespace,
                    tailoring,
                })
            }
        };
        Some(Self { action, withheld: delivery.spec.suspended })
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        if let Action::Run(run) = &self.action { Some(&run.digest) } else { None }
    }

    pub(crate) fn order(&self, app: &AppKey) -> Option<Order> {
        let is_tailored = matches!(&self.action, Action::Run(run) if run.tailoring.is_some());
        let requires = is_tailored.then(|| Tailoring::CAPABILITY.to_owned()).into_iter().collect();
        (!self.withheld).then(|| Order {
            app: Some(app.clone()),
            action: Some(self.action.clone()),
            requires,
            ..Order::default()
        })
    }
}

fn tailoring(stored: &atoll_api::Tailoring) -> Option<Tailoring> {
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

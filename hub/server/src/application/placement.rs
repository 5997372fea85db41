//! Finding an Application's policy, and applying it to the fleet as it is.

use std::collections::BTreeMap;

use atoll_api::{Application, ClusterName, PlacementPolicy};
use atoll_scheduler::Placement;
use kube::{Api, ResourceExt, core::DeserializeGuard};

use super::{Setback, ledger::Ledger, stall};
use crate::{cache::Entry, hub::Hub};

pub(super) async fn choose(hub: &Hub, app: &Application, ledger: &Ledger) -> Result<Placement, Setback> {
    let named;
    let (policy, path) = match (&app.spec.placement, &app.spec.placement_policy) {
        (Some(inline), _) => (inline, "spec.placement".to_owned()),
        (None, name) => {
            let name = name.as_deref().unwrap_or_default();
            let missing = || {
                stall(
                    "PolicyMissing",
                    format!("there is no PlacementPolicy {name:?} in the namespace {}", ledger.key.namespace),
                )
            };
            let unreadable =
                |why: &str| stall("InvalidPolicy", format!("the hub cannot read the PlacementPolicy {name}: {why}"));
            named =
                find(hub, ledger, name).await?.ok_or_else(missing)?.map_err(|invalid| unreadable(&invalid.error))?;
            (&named.spec, format!("PlacementPolicy {name}: spec"))
        }
    };
    let clusters = hub.clusters.all();
    let fleet: BTreeMap<ClusterName, _> =
        clusters.iter().flatten().filter_map(|cluster| Some((cluster.name_any().parse().ok()?, &**cluster))).collect();
    let fleet = fleet.iter().map(|(name, cluster)| (name, *cluster));
    let holds = |name: &ClusterName| ledger.decisions.contains_key(name);
    atoll_scheduler::place(policy, &path, fleet, holds).map_err(|flaw| stall("InvalidPolicy", flaw.to_string()))
}

/// A policy that was applied together with its Application may reach the cache after it, so a miss is checked.
async fn find(hub: &Hub, ledger: &Ledger, name: &str) -> kube::Result<Option<Entry<PlacementPolicy>>> {
    let known = hub.policies.get(&ledger.key.sibling(name));
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    if known.is_some() || !is_name(name) {
        return Ok(known);
    }
    let policies = Api::<DeserializeGuard<PlacementPolicy>>::namespaced(hub.client.clone(), &ledger.key.namespace);
    Ok(policies.get_opt(name).await?.map(|found| found.0.map(|policy| hub.policies.note(policy)).map_err(Into::into)))
}

//! What a cluster gets of the instances that its stored decision binds it to, and of no other.

use std::collections::BTreeSet;

use atoll_api::{Binding, ClusterName, ObjectRef};
use atoll_render::{InputError, Recipe, Supplies, Supply};
use atoll_stacks::Lookup;

use crate::{cache::Key, hub::Hub, tenant};

pub(super) fn bindings(hub: &Hub, app: &Key, cluster: &ClusterName) -> Vec<Binding> {
    let of_cluster = |slice: &atoll_api::Delivery| {
        let decisions = &slice.spec.clusters;
        Some(decisions[decisions.binary_search_by(|decision| decision.name.cmp(cluster)).ok()?].needs.clone())
    };
    hub.deliveries.numbered::<u32>(app).values().flatten().find_map(|slice| of_cluster(slice)).unwrap_or_default()
}

/// By their identities.
pub(super) fn instances(hub: &Hub, app: &Key) -> BTreeSet<String> {
    let slices: Vec<_> = hub.deliveries.numbered::<u32>(app).into_values().flatten().collect();
    let bindings = slices.iter().flat_map(|slice| &slice.spec.clusters).flat_map(|decision| &decision.needs);
    BTreeSet::from_iter(bindings.map(|binding| &binding.instance)).into_iter().map(ObjectRef::identity).collect()
}

/// `None` while too little is known of an instance.
pub(super) fn of(
    hub: &Hub,
    namespace: &str,
    recipe: &Recipe,
    bindings: &[Binding],
) -> Option<Result<Supplies, InputError>> {
    let mut supplies = Supplies::new();
    for (index, used) in recipe.needs.iter().enumerate() {
        let failure = |problem: String| Some(Err(InputError::new(format!("spec.needs[{index}]"), problem)));
        let Some(Binding { instance: named, .. }) = bindings.iter().find(|binding| binding.need == used.name) else {
            return failure(format!(
                "this revision has the need {}, which the Application no longer has; add it again",
                used.name
            ));
        };
        if let Err(why) = tenant::of(hub, namespace).ok()?.may_need(named, false) {
            return failure(why);
        }
        match hub.stacks.look_up(named) {
            // It has no status after a restore, until the hub has looked at it.
            Lookup::Found { instance, .. } if instance["status"]["stack"].is_null() => return None,
            Lookup::Found { instance, connection } => {
                drop(supplies.insert(used.name.clone(), Supply { instance, connection }))
            }
            Lookup::Unknown => return None,
            Lookup::Absent | Lookup::Unserved => return failure(format!("there is no {named}")),
        }
    }
    Some(Ok(supplies))
}

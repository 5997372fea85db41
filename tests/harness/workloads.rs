//! What the tests of counts and the benchmark both put a fleet through.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

use super::{Fleet, Plane, Profile, SimulatedAgent};

/// A ConfigMap with 1,000 bytes that depend on the seed, and do not compress below half.
pub(crate) fn settings(name: &str, seed: &str) -> Value {
    let mut bytes = [0; 500];
    SmallRng::seed_from_u64(atoll_api::stable_hash(&[seed])).fill_bytes(&mut bytes);
    let filler: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": seed, "filler": filler}})
}

/// A Namespace, such a ConfigMap, and a Deployment each of whose pods requests a tenth of a CPU.
pub(crate) fn small_service(namespace: &str, seed: &str, replicas: u32) -> Value {
    let container = json!({"name": "main", "image": "web:1", "resources": {"requests": {"cpu": "100m"}}});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    json!([
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        settings("settings", seed),
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec},
    ])
}

/// Replaces an Application's objects with one write, and gives its generation.
pub(crate) fn edit_on(hub: &Plane, app: &str, manifests: Value) -> i64 {
    let patch = json!({"spec": {"sources": [{"manifests": manifests}]}});
    hub.merge("applications", &format!("default/{app}"), &patch)["metadata"]["generation"].as_i64().unwrap()
}

/// One cluster, `home-0`, that holds every application; and spares to fail over to, with a fifth more room than is needed.
pub(crate) struct Eggs {
    pub(crate) home: SimulatedAgent,
    pub(crate) spares: Vec<SimulatedAgent>,
    applications: usize,
    room_of_spare: i64,
}

impl Eggs {
    pub(crate) fn in_one_basket(fleet: &Fleet, applications: usize, spares: usize) -> Self {
        let room_of_spare = (applications / spares * 120) as i64;
        let home = fleet.crowd("home", 1, &Profile::default()).remove(0);
        let spares = fleet.crowd("spare", spares, &Profile { cpu_millis: room_of_spare, ..Profile::default() });
        // Were it not for the room, all would go to the same one.
        let policy = json!({
            "match": {"names": ["home-0"]},
            "fallback": [{"match": {"labels": {"matchLabels": {"crowd": "spare"}}}}],
            "prefer": [{"weight": 1, "match": {"names": ["spare-0"]}}],
            "clusters": 1,
            "failover": {"after": "1s"},
        });
        fleet.applications("egg", applications, policy, |name| small_service(name, name, 1));
        assert_eq!(home.load().0, applications);
        Self { home, spares, applications, room_of_spare }
    }

    /// How many applications the spares run.
    pub(crate) fn moved(&self) -> usize {
        self.spares.iter().map(|spare| spare.load().0).sum()
    }

    #[track_caller]
    pub(crate) fn assert_each_moved_once_and_within_capacity(&self) {
        let loads: Vec<_> = self.spares.iter().map(|spare| spare.load().1).collect();
        assert!(loads.iter().all(|load| *load <= self.room_of_spare), "{loads:?}, in {} each", self.room_of_spare);
        assert_eq!(self.spares.iter().map(|spare| spare.assigned().len()).sum::<usize>(), self.applications);
    }
}

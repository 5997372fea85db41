//! Room in a cluster, and what a pod takes of it.

use std::ops::{Add, Mul, Sub};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Quantity, QuantityError};

/// Sums saturate, and differences stop at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub pods: i64,
}

impl Resources {
    pub const UNLIMITED: Self = Self { cpu_millis: i64::MAX, memory_bytes: i64::MAX, pods: i64::MAX };

    /// From a map such as a node's `allocatable`.
    pub fn read(written: &Map<String, Value>) -> Result<Self, QuantityError> {
        let amount = |key| {
            written.get(key).filter(|value| !value.is_null()).map_or(Ok(Quantity::default()), Quantity::from_json)
        };
        Ok(Self {
            cpu_millis: amount("cpu")?.millis(),
            memory_bytes: amount("memory")?.units(),
            pods: amount("pods")?.units(),
        })
    }

    /// How many times `each` fits.
    pub fn times(self, each: Self) -> i64 {
        let fits =
            |have: i64, need: i64| if have == i64::MAX { have } else { have.checked_div(need).unwrap_or(i64::MAX) };
        let Self { cpu_millis, memory_bytes, pods } = self.combine(each, fits);
        cpu_millis.min(memory_bytes).min(pods)
    }

    pub fn combine(self, other: Self, each: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            cpu_millis: each(self.cpu_millis, other.cpu_millis),
            memory_bytes: each(self.memory_bytes, other.memory_bytes),
            pods: each(self.pods, other.pods),
        }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i64::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Self;

    /// What is unlimited stays so.
    fn sub(self, other: Self) -> Self {
        self.combine(other, |have, taken| if have == i64::MAX { have } else { have.saturating_sub(taken).max(0) })
    }
}

impl Mul<i64> for Resources {
    type Output = Self;

    fn mul(self, count: i64) -> Self {
        self.combine(self, |amount, _| amount.saturating_mul(count))
    }
}

impl std::iter::Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// The parts of a pod's spec that say how much room it takes, and where.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodNeeds {
    pub node_name: Option<String>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    resources: Option<Requirements>,
    overhead: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    resources: Option<Requirements>,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Requirements {
    requests: Option<Map<String, Value>>,
    limits: Option<Map<String, Value>>,
}

impl PodNeeds {
    /// What the scheduler sets aside: the containers and sidecars together, or the largest init step if that is more.
    pub fn requests(&self) -> Result<Resources, QuantityError> {
        let (mut running, mut peak) = (Resources::default(), asked(self.resources.as_ref())?);
        for container in self.init_containers.iter().flatten() {
            let during = running + asked(container.resources.as_ref())?;
            peak = peak.combine(during, i64::max);
            if container.restart_policy.as_deref() == Some("Always") {
                running = during;
            }
        }
        for container in self.containers.iter().flatten() {
            running = running + asked(container.resources.as_ref())?;
        }
        let overhead = self.overhead.as_ref().map(Resources::read).transpose()?.unwrap_or_default();
        Ok(Resources { pods: 1, ..peak.combine(running, i64::max) + overhead })
    }
}

/// A limit with no request is the request too.
fn asked(requirements: Option<&Requirements>) -> Result<Resources, QuantityError> {
    let written = requirements.into_iter().flat_map(|given| given.limits.iter().chain(&given.requests)).flatten();
    Resources::read(&written.map(|(key, amount)| (key.clone(), amount.clone())).collect())
}

/// Where an object has the spec of its pods, as a JSON pointer.
pub fn pod_spec_path(object: &Value) -> Option<&'static str> {
    let path = match (object["apiVersion"].as_str()?, object["kind"].as_str()?) {
        ("v1", "Pod") => "/spec",
        ("batch/v1", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    };
    object.pointer(path)?["containers"].is_array().then_some(path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_asks_for_its_containers_and_sidecars_or_its_largest_init_step() {
        let pod = json!({
            "initContainers": [
                {"restartPolicy": "Always", "resources": {"requests": {"cpu": "100m", "memory": "1Ki"}}},
                {"resources": {"requests": {"cpu": 2, "memory": "1Ki"}}},
            ],
            "containers": [{"resources": {"requests": {"cpu": 0.5}, "limits": {"cpu": 9, "memory": "4Ki"}}}, {"resources": null}],
            "overhead": {"cpu": "10m"},
        });
        let requests = serde_json::from_value::<PodNeeds>(pod).unwrap().requests();
        assert_eq!(requests, Ok(Resources { cpu_millis: 2110, memory_bytes: 5 << 10, pods: 1 }));
    }

    #[test]
    fn the_scarcest_resource_decides_how_many_fit() {
        let each = Resources { cpu_millis: 500, memory_bytes: 0, pods: 1 };
        assert_eq!(Resources { cpu_millis: 1999, memory_bytes: 0, pods: 10 }.times(each), 3);
        assert_eq!((Resources::UNLIMITED - each * 9).times(each), i64::MAX);
    }
}

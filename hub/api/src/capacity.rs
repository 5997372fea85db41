//! Amounts of CPU, memory and pods, as objects write them.

use std::borrow::Cow;

use atoll_expr::{Quantity, Resources};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::Value;

/// Amounts, as Kubernetes quantities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    /// Processor cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Amount>,
    /// Bytes of memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Amount>,
    /// A number of pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Amount>,
}

/// A quantity, read once and written back as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Amount {
    written: Box<Value>,
    value: Quantity,
}

impl Capacity {
    /// With what it leaves out taken from `otherwise`.
    pub fn or(&self, otherwise: Resources) -> Resources {
        Resources {
            cpu_millis: self.cpu.as_ref().map_or(otherwise.cpu_millis, |amount| amount.value.millis()),
            memory_bytes: self.memory.as_ref().map_or(otherwise.memory_bytes, |amount| amount.value.units()),
            pods: self.pods.as_ref().map_or(otherwise.pods, |amount| amount.value.units()),
        }
    }
}

impl From<Resources> for Capacity {
    fn from(amounts: Resources) -> Self {
        let amount = |value: Quantity, write: fn(Quantity) -> String| {
            Some(Amount { written: Box::new(write(value).into()), value })
        };
        Self {
            cpu: amount(Quantity::from_millis(amounts.cpu_millis), Quantity::decimal),
            memory: amount(Quantity::from_units(amounts.memory_bytes), Quantity::binary),
            pods: amount(Quantity::from_units(amounts.pods), Quantity::decimal),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Box::<Value>::deserialize(deserializer)?;
        Ok(Self { value: Quantity::from_json(&written).map_err(D::Error::custom)?, written })
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 40})
    }
}

//! Taints, which keep applications off a cluster, and the tolerations that let them on.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// What it is about, such as gpu.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// A value for tolerations to compare with.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub value: String,
    /// NoSchedule keeps new applications and replicas away. NoExecute also moves those that are there.
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Toleration {
    /// The taint's key. Left out, with Exists, it is every key.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 317))]
    pub key: String,
    /// Equal, the default, compares the value. Exists takes any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<TolerationOperator>,
    /// The taint's value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub value: String,
    /// The taint's effect. Left out, it is either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    Equal,
    Exists,
}

impl Taint {
    /// The one that `atoll cordon` sets.
    pub fn cordoned() -> Self {
        Self { key: "atoll.dev/cordoned".to_owned(), value: String::new(), effect: Effect::NoSchedule }
    }

    /// The one that `atoll drain` sets.
    pub fn drained() -> Self {
        Self { key: "atoll.dev/drained".to_owned(), value: String::new(), effect: Effect::NoExecute }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}:{:?}", self.key, if self.value.is_empty() { "" } else { "=" }, self.value, self.effect)
    }
}

impl Toleration {
    pub fn check(&self) -> Result<(), &'static str> {
        match self.takes_any_value() {
            true if !self.value.is_empty() => Err("Exists takes no value"),
            false if self.key.is_empty() => Err("give a key; or, to tolerate every taint, `operator: Exists`"),
            _ => Ok(()),
        }
    }

    pub fn covers(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.takes_any_value() || self.value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }

    fn takes_any_value(&self) -> bool {
        self.operator == Some(TolerationOperator::Exists)
    }
}

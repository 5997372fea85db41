//! A plugin's values. They are JSON, as in a state file: with the plugin's own names, every field present, and a value of
//! no fixed type as `{"type", "value"}`. Sets are in a fixed order, so values compare with `==`.

mod difference;
#[cfg(test)]
mod fuzz;
mod input;
pub(crate) mod msgpack;
mod output;
pub(crate) mod path;
mod proposal;
mod shape;

pub(crate) use difference::{differences, part_at};
pub(crate) use input::{Reader, SECRET_SUFFIX, SecretData, secret_names};
pub(crate) use output::{Redactor, sensitive_values};
pub(crate) use proposal::propose;
use serde_json::Value;
pub(crate) use shape::{Field, Form, Shape, camel};

/// Stands for a value that only applying a plan will give. A config that has it is never applied.
const UNKNOWN: &str = "\0unknown";

pub(crate) fn unknown() -> Value {
    UNKNOWN.into()
}

pub(crate) fn is_unknown(value: &Value) -> bool {
    value == UNKNOWN
}

pub(crate) fn has_unknown(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_unknown),
        Value::Object(fields) => fields.values().any(has_unknown),
        _ => is_unknown(value),
    }
}

/// With null for whatever is unknown, which an apply that fails halfway may leave.
pub(crate) fn known_part(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(known_part).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, known_part(field))).collect(),
        _ if is_unknown(&value) => Value::Null,
        _ => value,
    }
}

fn is_deeper_than(depth: usize, value: &Value) -> bool {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    value.as_array().into_iter().flatten().chain(fields).any(|inner| depth == 0 || is_deeper_than(depth - 1, inner))
}

/// Items that are not known yet may turn out to differ, so only known ones count as the same.
fn set_of(mut items: Vec<Value>) -> Value {
    items.sort_by_cached_key(Value::to_string);
    items.dedup_by(|a, b| a == b && !has_unknown(a));
    items.into()
}

/// One form for each number, so that 3 and 3.0 are the same. One that is too large for JSON's stays text.
fn number(text: &str) -> Option<Value> {
    let real = text.parse::<f64>().ok().filter(|real| real.is_finite())?;
    if real.fract() != 0.0 {
        return Some(real.into());
    }
    let digits = text.trim_start_matches(['+', '-', '0']);
    let whole = match !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        true => format!("{}{digits}", if real < 0.0 { "-" } else { "" }),
        false => real.to_string(),
    };
    let fitting = whole.parse::<i64>().map(Value::from).or_else(|_| whole.parse::<u64>().map(Value::from));
    Some(fitting.unwrap_or_else(|_| whole.into()))
}

/// The SHA-256 of JSON, whose keys are in order.
pub(crate) fn digest(value: &Value) -> String {
    atoll_service::sha256(value.to_string())
}

/// One that fits a name or a label.
pub(crate) fn short_digest(value: &Value) -> String {
    digest(value)[..40].to_owned()
}

//! An instance's defaults and validity, as the API server would have them. That is needed where there is none, and for a
//! schema that it is yet to be given.

use atoll_api::{Flaw, unknown_field};
use atoll_expr::{Expression, Variable};
use serde_json::{Value, json};

use super::{Blueprint, Program};

impl Blueprint {
    /// Refuses an instance's spec that the kind would not take whole. A field that the kind lacks loses nothing if it has
    /// the default that `other` gives it.
    pub fn admit(&self, spec: &Value, other: Option<&Self>) -> Result<(), Flaw> {
        let mut spec = if spec.is_null() { json!({}) } else { spec.clone() };
        other.iter().for_each(|other| drop_foreign_defaults(&self.schema, &other.schema, &mut spec));
        complete(&self.schema, &mut spec);
        check(&self.schema, &spec, "spec")
    }

    /// An instance's spec with its defaults.
    pub fn completed(&self, spec: &Value) -> Value {
        let mut spec = if spec.is_null() { json!({}) } else { spec.clone() };
        fill_in(&self.schema, &mut spec, matches!(self.program, Program::Graph { .. }));
        spec
    }

    pub fn has_schema_of(&self, other: &Self) -> bool {
        self.schema == other.schema
    }
}

fn member<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties"))
}

/// Fills in defaults; and makes the number in a `float` a double, so that expressions can rely on its type.
pub(super) fn complete(schema: &Value, value: &mut Value) {
    fill_in(schema, value, true);
}

fn fill_in(schema: &Value, value: &mut Value, makes_doubles: bool) {
    match value {
        Value::Number(number) if makes_doubles && schema["type"] == "number" => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(&schema["items"], item, makes_doubles)),
        Value::Object(fields) => {
            fields
                .retain(|key, field| !field.is_null() || member(schema, key).is_none_or(|own| own["nullable"] == true));
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default").filter(|_| !fields.contains_key(key)) {
                    fields.insert(key.clone(), default.clone());
                }
            }
            for (key, field) in fields {
                member(schema, key).into_iter().for_each(|schema| fill_in(schema, field, makes_doubles));
            }
        }
        _ => {}
    }
}

fn drop_foreign_defaults(schema: &Value, other: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| drop_foreign_defaults(&schema["items"], &other["items"], item))
        }
        Value::Object(fields) => fields.retain(|key, field| match (member(schema, key), member(other, key)) {
            (Some(schema), Some(other)) => {
                drop_foreign_defaults(schema, other, field);
                true
            }
            (None, Some(other)) => other.get("default").cloned().is_none_or(|mut default| {
                [&mut default, &mut *field].into_iter().for_each(|value| complete(other, value));
                default != *field
            }),
            _ => true,
        }),
        _ => {}
    }
}

pub(super) fn noun(type_: &str) -> &'static str {
    match type_ {
        "string" => "text",
        "integer" => "a whole number",
        "number" => "a number",
        "boolean" => "true or false",
        "array" => "a list",
        _ => "a mapping",
    }
}

pub(super) fn check(schema: &Value, value: &Value, path: &str) -> Result<(), Flaw> {
    let (type_, wrong) = (schema["type"].as_str().unwrap_or_default(), |problem: String| Err(Flaw::new(path, problem)));
    let (size, limits, unit) = match (type_, value) {
        ("string", Value::String(text)) => (text.chars().count() as f64, ["minLength", "maxLength"], " characters"),
        ("integer" | "number", Value::Number(number)) if type_ == "number" || number.is_i64() => {
            (number.as_f64().unwrap_or_default(), ["minimum", "maximum"], "")
        }
        ("array", Value::Array(items)) => (items.len() as f64, ["minItems", "maxItems"], " items"),
        (_, Value::Null) if schema["nullable"] == true => return Ok(()),
        ("boolean", Value::Bool(_)) | ("object", Value::Object(_)) | ("", _) => (0.0, ["", ""], ""),
        _ => return wrong(format!("it must be {}", noun(type_))),
    };
    match limits.map(|limit| schema[limit].as_f64()) {
        [Some(least), _] if size < least => return wrong(format!("it must be at least {least}{unit}")),
        [_, Some(most)] if size > most => return wrong(format!("it must be at most {most}{unit}")),
        _ => {}
    }
    let is_it = |choice: &Value| choice == value || (value.is_number() && choice.as_f64() == value.as_f64());
    if schema["enum"].as_array().is_some_and(|choices| !choices.iter().any(is_it)) {
        return wrong(format!("it must be one of {}", schema["enum"]));
    }
    if let Some((pattern, text)) = schema["pattern"].as_str().zip(value.as_str())
        && regex::Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text))
    {
        return wrong(format!("it must match {pattern}"));
    }
    check_members(schema, value, path)?;
    // A rule with a function that only the API server has, or that compares with the value before, is for it alone to judge.
    let mut rules = schema["x-kubernetes-validations"].as_array().into_iter().flatten();
    let is_broken = |rule: &&Value| {
        Expression::compile(rule["rule"].as_str().unwrap_or_default(), &[Variable::open("self")])
            .is_ok_and(|rule| rule.holds(&[("self", value)]) == Ok(false))
    };
    rules.find(is_broken).map_or(Ok(()), |rule| {
        let usual = || format!("it fails the rule {}", rule["rule"].as_str().unwrap_or_default());
        wrong(rule["message"].as_str().map_or_else(usual, str::to_owned))
    })
}

fn check_members(schema: &Value, value: &Value, path: &str) -> Result<(), Flaw> {
    let mut seen = std::collections::HashSet::new();
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        let path = format!("{path}[{index}]");
        check(&schema["items"], item, &path)?;
        let keys = schema["x-kubernetes-list-map-keys"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let identity = match schema["x-kubernetes-list-type"].as_str() {
            Some("set") => item.clone(),
            Some("map") => keys.map(|key| item[key].clone()).collect(),
            _ => continue,
        };
        if !seen.insert(identity.to_string()) {
            return Err(Flaw::new(path, "it repeats an earlier item"));
        }
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let path = format!("{path}.{key}");
        match (member(schema, key), schema["properties"].as_object()) {
            (Some(schema), _) => check(schema, field, &path)?,
            (None, Some(known)) if schema["x-kubernetes-preserve-unknown-fields"] != true => {
                return Err(unknown_field(&path, key, &Vec::from_iter(known.keys().map(String::as_str))));
            }
            (None, _) => {}
        }
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required
        .find(|key| value.get(key).is_none())
        .map_or(Ok(()), |key| Err(Flaw::new(format!("{path}.{key}"), "it is required")))
}

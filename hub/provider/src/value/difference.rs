//! What differs between two values, for a plan.

use std::collections::BTreeSet;

use atoll_api::FieldChange;
use json_patch::jsonptr::Token;
use serde_json::Value;

use super::{Redactor, Shape, has_unknown, is_unknown};

struct Comparison<'a> {
    forced: &'a [String],
    redactor: &'a Redactor,
    found: Vec<FieldChange>,
}

/// A place, as JSON pointers: with the plugin's names, and with those that are shown.
#[derive(Default)]
struct Place(String, String);

/// `forced` are the places, with the plugin's names, whose change takes a replacement.
pub(crate) fn differences(
    shape: &Shape,
    [before, after]: [&Value; 2],
    forced: &[String],
    redactor: &Redactor,
) -> Vec<FieldChange> {
    let mut comparison = Comparison { forced, redactor, found: Vec::new() };
    comparison.fields(shape, before, after, &Place::default());
    comparison.found
}

/// What a plugin's path leads to. It takes no step for the wrapper of a value that says its own type. What is unknown
/// is so in all its parts.
pub(crate) fn part_at<'v>(shape: &Shape, value: &'v Value, pointer: &str) -> &'v Value {
    let Some(steps) = pointer.strip_prefix('/').filter(|_| !is_unknown(value)) else { return value };
    let (step, rest) = steps.split_at(steps.find('/').unwrap_or(steps.len()));
    let inner = match shape {
        Shape::Any => {
            return Shape::of_type(&value["type"]).map_or(&Value::Null, |own| part_at(&own, &value["value"], pointer));
        }
        Shape::List(item) | Shape::Set(item) | Shape::Map(item) => Some(&**item),
        Shape::Tuple(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
        Shape::Object(fields) => {
            Token::from_encoded(step).ok().and_then(|name| fields.get(&*name.decoded())).map(|field| &field.shape)
        }
        Shape::String | Shape::Number | Shape::Bool => None,
    };
    inner.zip(value.pointer(&format!("/{step}"))).map_or(&Value::Null, |(shape, value)| part_at(shape, value, rest))
}

impl Place {
    fn then(&self, own: &str, shown: &str) -> Self {
        let [own, shown] = [own, shown].map(Token::new);
        Self(format!("{}/{}", self.0, own.encoded()), format!("{}/{}", self.1, shown.encoded()))
    }

    fn overlaps(&self, other: &str) -> bool {
        let is_within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
        is_within(&self.0, other) || is_within(other, &self.0)
    }
}

impl Comparison<'_> {
    fn fields(&mut self, shape: &Shape, before: &Value, after: &Value, place: &Place) {
        for (name, field) in shape.fields() {
            let [old, new] = [before, after].map(|side| side.get(name).cloned().unwrap_or_else(|| field.absent()));
            self.compare(&field.shape, field.is_secret, &old, &new, &place.then(name, &field.name));
        }
    }

    fn compare(&mut self, shape: &Shape, is_secret: bool, before: &Value, after: &Value, place: &Place) {
        match (shape, before, after) {
            _ if before == after => {}
            (Shape::Object(_), Value::Object(_), Value::Object(_)) if !is_secret => {
                self.fields(shape, before, after, place)
            }
            (Shape::Map(item), Value::Object(old), Value::Object(new)) if !is_secret => {
                for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                    self.compare(item, false, &before[key], &after[key], &place.then(key, key));
                }
            }
            (Shape::List(item), Value::Array(old), Value::Array(new)) if !is_secret && old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.compare(item, false, old, new, &place.then(&index.to_string(), &index.to_string()));
                }
            }
            _ => self.found.push(FieldChange {
                path: place.1.clone(),
                from: self.redactor.marked(shape, is_secret, before),
                to: self.redactor.marked(shape, is_secret, after),
                unknown: has_unknown(after),
                forces_replacement: self.forced.iter().any(|forced| place.overlaps(forced)),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::value::unknown;

    #[test]
    fn a_path_goes_into_a_value_of_no_fixed_type_and_stops_at_what_is_unknown() {
        let shape = Shape::of_type(&json!(["object", {"manifest": "dynamic", "tags": ["map", "string"]}])).unwrap();
        let type_ = json!(["object", {"names": ["tuple", ["string"]]}]);
        let value = json!({"manifest": {"type": type_, "value": {"names": ["a"]}}, "tags": {"a/b": "c"}});
        assert_eq!(part_at(&shape, &value, "/manifest/names/0"), "a");
        assert_eq!(part_at(&shape, &value, "/tags/a~1b"), "c");
        assert_eq!(*part_at(&shape, &value, "/manifest/names/1"), Value::Null);
        assert_eq!(*part_at(&shape, &json!({"manifest": unknown()}), "/manifest/names/0"), unknown());
    }
}

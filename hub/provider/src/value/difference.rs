//! What differs between two values, for a plan.

use std::collections::BTreeSet;

use atoll_api::FieldChange;
use json_patch::jsonptr::Token;
use serde_json::Value;

use super::{Redactor, Shape, has_unknown};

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

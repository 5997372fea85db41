//! Fields as JSON pointers: who owns which, and where two objects differ.

#[cfg(test)]
mod fuzz;

use std::collections::HashMap;

use json_patch::jsonptr::Token;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::Value;

/// No object that was read from JSON is deeper.
const MAX_DEPTH: usize = 127;

/// The fields of an object that one entry of its `managedFields` owns. An atomic list or map is one field.
pub(crate) fn owned(entry: &ManagedFieldsEntry, object: &Value) -> Vec<String> {
    let mut found = Vec::new();
    entry.fields_v1.iter().for_each(|set| collect(&set.0, object, String::new(), &mut found));
    found
}

fn collect(set: &Value, value: &Value, path: String, found: &mut Vec<String>) {
    let mut members = set.as_object().into_iter().flatten().filter(|(key, _)| *key != ".").peekable();
    if members.peek().is_none() {
        found.extend(Some(path).filter(|path| !path.is_empty()));
        return;
    }
    let mut items = Items { all: value.as_array().map_or(&[], Vec::as_slice), places: HashMap::new() };
    for (key, inner) in members {
        let step = match key.split_once(':') {
            Some(("f", name)) => Some((escape(name), &value[name])),
            Some((sort, json)) => serde_json::from_str(json).ok().and_then(|wanted: Value| {
                let keys = wanted.as_object().filter(|_| sort == "k").map(|keys| keys.keys().cloned().collect());
                items.find(keys, &wanted).map(|index| (index.to_string(), &value[index]))
            }),
            None => None,
        };
        if let Some((step, value)) = step {
            collect(inner, value, format!("{path}/{step}"), found);
        }
    }
}

/// The fields that tell an item of a list from the others. With `None`, it is its whole value that does.
type Keys = Option<Vec<String>>;

/// A list, with an index for each set of keys. A search for each item would take minutes in a long one.
struct Items<'a> {
    all: &'a [Value],
    places: HashMap<Keys, HashMap<Value, usize>>,
}

impl Items<'_> {
    /// The first that is like `wanted`.
    fn find(&mut self, keys: Keys, wanted: &Value) -> Option<usize> {
        let identity = |keys: &Keys, item: &Value| match keys {
            Some(keys) => keys.iter().map(|key| item[key].clone()).collect(),
            None => item.clone(),
        };
        let wanted = identity(&keys, wanted);
        let places = self.places.entry(keys).or_insert_with_key(|keys| {
            self.all.iter().enumerate().rev().map(|(index, item)| (identity(keys, item), index)).collect()
        });
        places.get(&wanted).copied()
    }
}

/// Whether a field is that one, or is inside it.
pub(crate) fn is_within(field: &str, outer: &str) -> bool {
    field.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Where the two differ. What is null, empty or absent is all alike.
pub(crate) fn differences(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(old, new, String::new(), &mut |path, _, _| found.push(path));
    found
}

/// The same, with both values. Those may be secret.
pub(crate) fn changes(old: &Value, new: &Value) -> Vec<(String, Value, Value)> {
    let mut found = Vec::new();
    compare(old, new, String::new(), &mut |path, old, new| found.push((path, old.clone(), new.clone())));
    found
}

/// What the old one has and the new one lacks.
pub(crate) fn dropped(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(old, new, String::new(), &mut |path, _, new| found.extend(is_blank(new).then_some(path)));
    found
}

fn compare(old: &Value, new: &Value, path: String, differs: &mut impl FnMut(String, &Value, &Value)) {
    match (old, new) {
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                compare(&old[key], &new[key], format!("{path}/{}", escape(key)), differs);
            }
        }
        (Value::Array(a), Value::Array(b)) => (0..a.len().max(b.len()))
            .for_each(|index| compare(&old[index], &new[index], format!("{path}/{index}"), differs)),
        _ if old == new || (is_blank(old) && is_blank(new)) => {}
        _ => differs(path, old, new),
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

/// Sets a field, making the mappings that lead to it; but no item of a list.
pub(crate) fn set(object: &mut Value, field: &str, value: Value) {
    let Some((parent, key)) = field.rsplit_once('/').filter(|_| field.matches('/').nth(MAX_DEPTH).is_none()) else {
        return;
    };
    if object.pointer(parent).is_none() {
        set(object, parent, serde_json::json!({}));
    }
    match object.pointer_mut(parent) {
        Some(Value::Object(parent)) => drop(parent.insert(unescape(key), value)),
        _ => object.pointer_mut(field).into_iter().for_each(|item| item.clone_from(&value)),
    }
}

/// As [`Value::pointer`] reads a key, which takes a stray `~` as it is.
fn unescape(key: &str) -> String {
    key.replace("~1", "/").replace("~0", "~")
}

/// Takes a field out of a mapping. An item of a list stays, since the others would move.
pub(crate) fn remove(object: &mut Value, field: &str) {
    if let Some((parent, key)) = field.rsplit_once('/')
        && let Some(Value::Object(parent)) = object.pointer_mut(parent)
    {
        parent.remove(&unescape(key));
    }
}

pub(crate) fn escape(key: &str) -> String {
    Token::new(key).encoded().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn owned_fields_are_found_by_key_and_by_value() {
        let object =
            json!({"a/b": 1, "tags": ["x", "y"], "ports": [{"port": 80}, {"port": 443, "name": "tls"}], "args": ["z"]});
        let set = json!({"f:a/b": {}, "f:args": {}, "f:tags": {".": {}, "v:\"y\"": {}}, "f:ports": {"k:{\"port\":443}": {".": {}, "f:name": {}}, "k:{\"port\":1}": {}}});
        let mut fields = owned(&serde_json::from_value(json!({"fieldsV1": set})).unwrap(), &object);
        fields.sort();
        assert_eq!(fields, ["/args", "/a~1b", "/ports/1/name", "/tags/1"]);
        assert!(is_within("/ports/1/name", "/ports") && !is_within("/ports2", "/ports"));
    }

    #[test]
    fn only_real_differences_count() {
        let old = json!({"same": 1, "blank": {}, "changed": "a", "env": [{"name": "A"}, {"name": "B"}]});
        let new = json!({"same": 1, "changed": "b", "env": [{"name": "A"}], "added": 0, "none": []});
        assert_eq!(differences(&old, &new), ["/changed", "/env/1", "/added"]);
        assert_eq!(dropped(&old, &new), ["/env/1"]);
    }
}

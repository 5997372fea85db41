//! Keeping what a chart has generated when it has to be run again for a cluster whose version or APIs have changed.
//!
//! Whatever differs between two runs with the same inputs is generated. All of that is taken from the earlier run, so a
//! certificate, its key, the CA in a webhook and a checksum over them still agree.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{InputError, Manifest, Object, manifest::Identity};

/// `fresh` and `again` are two runs with the new inputs. It says whether `earlier` had all that is generated.
pub fn keep_generated(earlier: &[Object], fresh: &mut [Object], again: &[Object]) -> Result<bool, InputError> {
    let (in_earlier, in_again) = (by_name(earlier), by_name(again));
    // Those whose very names are generated, as those of hooks often are.
    let mut unnamed: Vec<_> = earlier.iter().filter(|old| !in_again.contains_key(&name(old))).collect();
    let mut is_whole = true;
    for object in fresh {
        let (old, twin) = (in_earlier.get(&name(object)), in_again.get(&name(object)));
        match twin {
            Some(twin) if twin.json().get() != object.json().get() => {
                let mut value = object.value();
                is_whole &= restore(&mut value, &twin.value(), &old.map(|old| old.value()).unwrap_or_default());
                *object = Object::new(Manifest { origin: object.identity.to_string(), value })?;
            }
            None if old.is_none() => {
                let past = unnamed
                    .iter()
                    .position(|old| (&old.identity.kind, &old.hook) == (&object.identity.kind, &object.hook));
                is_whole &= past.map(|index| *object = unnamed.remove(index).clone()).is_some();
            }
            _ => {}
        }
    }
    Ok(is_whole)
}

fn name(object: &Object) -> (Identity, Option<String>) {
    (object.identity.clone(), object.hook.clone())
}

fn by_name(objects: &[Object]) -> BTreeMap<(Identity, Option<String>), &Object> {
    objects.iter().map(|object| (name(object), object)).collect()
}

fn restore(fresh: &mut Value, again: &Value, earlier: &Value) -> bool {
    let mut is_whole = true;
    match fresh {
        _ if fresh == again => {}
        _ if earlier.is_null() => is_whole = false,
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| is_whole &= restore(field, &again[key], &earlier[key]))
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                // The cluster's APIs may have added an item, such as a variable, before this one.
                let namesake = earlier.as_array().and_then(|all| all.iter().find(|old| old["name"] == item["name"]));
                let old = if item["name"].is_string() && item["name"] == again[index]["name"] {
                    namesake
                } else {
                    earlier.get(index)
                };
                is_whole &= restore(item, &again[index], old.unwrap_or(&Value::Null));
            }
        }
        _ => *fresh = earlier.clone(),
    }
    is_whole
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(version: &str, random: &str) -> Vec<Object> {
        let mut env = vec![json!({"name": "TOKEN", "value": random})];
        env.splice(..0, (version == "new").then(|| json!({"name": "NEW", "value": "1"})));
        let values = [
            json!({"kind": "Secret", "metadata": {"name": "db"}, "data": {"password": random, "version": version}}),
            json!({"kind": "Pod", "metadata": {"name": "db"}, "env": env}),
            json!({"kind": "Job", "metadata": {"name": format!("first-{random}")}}),
            json!({"kind": "Job", "metadata": {"name": format!("second-{random}")}}),
        ];
        let object = |mut value: Value| {
            value["apiVersion"] = "v1".into();
            Object::new(Manifest { origin: String::new(), value }).unwrap()
        };
        values.map(object).into()
    }

    #[test]
    fn what_was_generated_stays_and_what_follows_from_the_cluster_changes() {
        let (earlier, mut kept, again) = (run("old", "a"), run("new", "b"), run("new", "c"));
        // The first had no Secret.
        assert_eq!(
            [&earlier[1..], &earlier].map(|earlier| keep_generated(earlier, &mut kept, &again)),
            [Ok(false), Ok(true)]
        );
        assert_eq!(json!(kept), json!(run("new", "a")));
    }
}

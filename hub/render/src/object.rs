//! An object in the form that rendering keeps it in: as text, with the little that overrides ask about. Most objects
//! are the same on every cluster, and are never parsed again.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Value, value::RawValue};

use crate::{InputError, Manifest, hooks, images, manifest::Identity};

#[derive(Clone, Debug)]
pub struct Object {
    pub(crate) identity: Identity,
    /// The events that it is a hook for, if it is a chart's.
    pub(crate) hook: Option<String>,
    /// Of its containers.
    pub(crate) images: Vec<String>,
    /// With sorted keys.
    json: Box<RawValue>,
}

impl Object {
    pub fn new(mut manifest: Manifest) -> Result<Self, InputError> {
        manifest.value.sort_all_objects();
        let (identity, json) = manifest.check()?;
        let json = RawValue::from_string(json).map_err(|error| InputError::new(&manifest.origin, error.to_string()))?;
        let mut found = Vec::new();
        images::visit(&mut manifest.value, &mut |image| found.push(image.clone()));
        Ok(Self { identity, hook: hooks::events(&manifest.value).map(str::to_owned), images: found, json })
    }

    pub fn json(&self) -> &RawValue {
        &self.json
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Self::new(Manifest { origin: "a stored object".to_owned(), value }).map_err(D::Error::custom)
    }
}

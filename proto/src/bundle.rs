//! The objects of one revision, packed: `{"format": 1, "objects": [...]}` with sorted keys, compressed with zstd.
//! Format 2 also has `conduct`, which says how they are to be treated, and which no agent may overlook.
//! Format 3 has a `recipe` instead: not objects, but what the hub works each cluster's out from. No agent is sent one.
//!
//! The digest is that of the JSON, so that a new zstd cannot make the same objects look like a new revision.

use std::io::Read;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::Digest;

const RECIPE_FORMAT: u32 = 3;
/// The most that serde_json reads.
const MAX_DEPTH: usize = 127;
/// This bounds memory, which the size does not: `{"":0},` is seven bytes, and takes 700 once it is read.
const MAX_VALUES: usize = 10_000_000;
const VALUES_PER_MAPPING: usize = 10;

/// Packed objects that are known to match their digest. Cloning is cheap.
#[derive(Clone)]
pub struct Bundle {
    digest: Digest,
    packed: Bytes,
}

/// A bundle that is not compressed yet. Its digest is known, and may show that nobody needs it.
pub struct Draft {
    digest: Digest,
    json: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("the objects come to more than {} MiB as JSON; split them over several applications", Bundle::MAX_BYTES >> 20)]
    TooLarge,
    #[error(
        "the objects have more than {MAX_VALUES} values, where a mapping counts as {VALUES_PER_MAPPING}; split them over \
         several applications"
    )]
    TooManyValues,
    #[error("the content is nested more than {MAX_DEPTH} deep; flatten it")]
    TooDeep,
    #[error("the content does not match its digest")]
    WrongDigest,
    #[error("the content has format {0}, which this version of Atoll cannot read as objects; upgrade it")]
    UnknownFormat(u32),
    #[error("the content is damaged: {0}")]
    Compression(#[from] std::io::Error),
    #[error("the content is damaged: {0}")]
    Json(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    conduct: Option<Value>,
    objects: T,
}

#[derive(Serialize, Deserialize)]
struct RecipeDocument<T> {
    format: u32,
    recipe: T,
}

impl Bundle {
    /// The most that the objects may come to, as JSON.
    pub const MAX_BYTES: usize = 128 << 20;

    pub fn pack(mut objects: Vec<Value>) -> Result<Self, BundleError> {
        objects.iter_mut().for_each(Value::sort_all_objects);
        Draft::new(&objects, None)?.pack()
    }

    pub fn pack_recipe(recipe: &impl Serialize) -> Result<Self, BundleError> {
        Draft::of(&RecipeDocument { format: RECIPE_FORMAT, recipe })?.pack()
    }

    /// Takes bytes that were stored or sent, if they are what the digest names.
    pub fn verify(digest: Digest, packed: Bytes) -> Result<Self, BundleError> {
        let bundle = Self { digest, packed };
        if Digest::of(&bundle.json()?) == digest { Ok(bundle) } else { Err(BundleError::WrongDigest) }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn packed(&self) -> &Bytes {
        &self.packed
    }

    pub fn objects<T: DeserializeOwned>(&self) -> Result<Vec<T>, BundleError> {
        self.unpack().map(|(objects, _)| objects)
    }

    /// The objects, and the conduct if there is one.
    pub fn unpack<T: DeserializeOwned>(&self) -> Result<(Vec<T>, Option<Value>), BundleError> {
        let json = self.json()?;
        match format(&json)? {
            1..RECIPE_FORMAT => {
                check_extent(&json)?;
                Ok(serde_json::from_slice(&json).map(|Document { objects, conduct, .. }| (objects, conduct))?)
            }
            other => Err(BundleError::UnknownFormat(other)),
        }
    }

    /// `None` if it has objects instead.
    pub fn recipe<T: DeserializeOwned>(&self) -> Result<Option<T>, BundleError> {
        let json = self.json()?;
        if format(&json)? != RECIPE_FORMAT {
            return Ok(None);
        }
        check_extent(&json)?;
        Ok(Some(serde_json::from_slice(&json).map(|RecipeDocument { recipe, .. }| recipe)?))
    }

    fn json(&self) -> Result<Vec<u8>, BundleError> {
        let mut json = Vec::new();
        zstd::Decoder::with_buffer(&self.packed[..])?.take(Self::MAX_BYTES as u64 + 1).read_to_end(&mut json)?;
        if json.len() > Self::MAX_BYTES { Err(BundleError::TooLarge) } else { Ok(json) }
    }
}

impl Draft {
    /// The objects must be written with their keys sorted.
    pub fn new(objects: &[impl Serialize], mut conduct: Option<Value>) -> Result<Self, BundleError> {
        conduct.iter_mut().for_each(Value::sort_all_objects);
        Self::of(&Document { format: if conduct.is_some() { 2 } else { 1 }, conduct, objects })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn pack(&self) -> Result<Bundle, BundleError> {
        // The compressor leaves room for the worst case, which a bundle would keep for as long as it lives.
        let packed = zstd::bulk::compress(&self.json, 3)?.into_boxed_slice();
        Ok(Bundle { digest: self.digest, packed: packed.into() })
    }

    fn of(document: &impl Serialize) -> Result<Self, BundleError> {
        let json = serde_json::to_vec(document)?;
        if json.len() > Bundle::MAX_BYTES {
            return Err(BundleError::TooLarge);
        }
        check_extent(&json)?;
        Ok(Self { digest: Digest::of(&json), json })
    }
}

/// Refuses JSON that would take too much memory or stack to read, without reading it.
fn check_extent(mut json: &[u8]) -> Result<(), BundleError> {
    let (mut values, mut depth) = (0, 0usize);
    while let [byte, rest @ ..] = json {
        json = rest;
        match byte {
            b'"' => json = after_text(json),
            b',' => values += 1,
            b'[' => (values, depth) = (values + 1, depth + 1),
            b'{' => (values, depth) = (values + VALUES_PER_MAPPING, depth + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(BundleError::TooDeep);
        }
    }
    if values > MAX_VALUES { Err(BundleError::TooManyValues) } else { Ok(()) }
}

fn after_text(mut json: &[u8]) -> &[u8] {
    loop {
        match json {
            [] => return json,
            [b'"', rest @ ..] => return rest,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => json = rest,
        }
    }
}

fn format(json: &[u8]) -> serde_json::Result<u32> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    serde_json::from_slice(json).map(|Header { format }| format)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn from_json(json: &[u8]) -> Result<Bundle, BundleError> {
        Bundle::verify(Digest::of(json), zstd::bulk::compress(json, 1).unwrap().into())
    }

    #[test]
    fn the_digest_is_that_of_the_json_with_sorted_keys() {
        let objects = vec![json!({"kind": "A", "data": {"z": 1, "a": 0.1}})];
        let bundle = Bundle::pack(objects.clone()).unwrap();
        assert_eq!(bundle.digest(), Digest::of(br#"{"format":1,"objects":[{"data":{"a":0.1,"z":1},"kind":"A"}]}"#));
        let received = Bundle::verify(bundle.digest(), bundle.packed().clone()).unwrap();
        assert_eq!(received.objects::<Value>().unwrap(), objects);
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let number = any::<f64>().prop_map(Value::from);
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            number,
            any::<String>().prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 24, 4, |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Value::from),
                vec((any::<String>(), inner), 0..4).prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_packed_comes_back_whole_or_is_refused(
            objects in vec(any_json(), 0..4), terms in any::<Option<bool>>(), place in any::<Index>(), bit in 0..8
        ) {
            let conduct = terms.map(|observe| json!({"observeOnly": observe}));
            let bundle = Draft::new(&objects, conduct.clone()).unwrap().pack().unwrap();
            let unpacked = bundle.unpack::<Value>().unwrap();
            prop_assert_eq!(&unpacked, &(objects, conduct));
            prop_assert_eq!(Draft::new(&unpacked.0, unpacked.1.clone()).unwrap().digest(), bundle.digest());

            let mut damaged = bundle.packed().to_vec();
            *place.get_mut(&mut damaged) ^= 1u8 << bit;
            // A few bits of zstd's header say nothing of the content.
            if let Ok(taken) = Bundle::verify(bundle.digest(), damaged.into()) {
                prop_assert_eq!(taken.unpack::<Value>().unwrap(), unpacked);
            }
        }
    }

    #[test]
    fn cut_empty_or_swapped_content_is_refused() {
        let bundle = Bundle::pack(vec![json!({"kind": "A"})]).unwrap();
        let other = Bundle::pack(vec![]).unwrap();
        for bytes in [bundle.packed().slice(..bundle.packed().len() - 1), Bytes::new(), other.packed().clone()] {
            assert!(Bundle::verify(bundle.digest(), bytes).is_err());
        }
    }

    #[test]
    fn a_later_format_is_not_read_as_no_objects() {
        let bundle = from_json(br#"{"format":3,"objects":[],"layers":[1]}"#).unwrap();
        assert!(matches!(bundle.objects::<Value>(), Err(BundleError::UnknownFormat(3))));
        let recipe = Bundle::pack_recipe(&[1]).unwrap();
        assert!(recipe.objects::<Value>().is_err());
        assert_eq!(recipe.recipe().unwrap(), Some([1]));
        assert_eq!(Bundle::pack(Vec::new()).unwrap().recipe::<Value>().unwrap(), None);
    }

    #[test]
    fn content_that_unpacks_past_the_limit_is_refused() {
        assert!(matches!(from_json(&vec![b' '; Bundle::MAX_BYTES + 1]), Err(BundleError::TooLarge)));
    }
}

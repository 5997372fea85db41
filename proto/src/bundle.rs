//! The objects of one revision, packed: `{"format": 1, "objects": [...]}` with sorted keys, compressed with zstd.
//!
//! The digest is that of the JSON, so that a new zstd cannot make the same objects look like a new revision.

use std::io::Read;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::Digest;

const FORMAT: u32 = 1;

/// Packed objects that are known to match their digest. Cloning is cheap.
#[derive(Clone)]
pub struct Bundle {
    digest: Digest,
    packed: Bytes,
}

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("the objects come to more than {} MiB as JSON; split them over several applications", Bundle::MAX_BYTES >> 20)]
    TooLarge,
    #[error("the content does not match its digest")]
    WrongDigest,
    #[error("the content has format {0}, and this version of Atoll reads only format {FORMAT}; upgrade it")]
    UnknownFormat(u32),
    #[error("the content is damaged: {0}")]
    Compression(#[from] std::io::Error),
    #[error("the content is damaged: {0}")]
    Json(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    objects: T,
}

impl Bundle {
    /// The most that the objects may come to, as JSON.
    pub const MAX_BYTES: usize = 128 << 20;

    pub fn pack(mut objects: Vec<Value>) -> Result<Self, BundleError> {
        objects.iter_mut().for_each(Value::sort_all_objects);
        let json = serde_json::to_vec(&Document { format: FORMAT, objects })?;
        if json.len() > Self::MAX_BYTES {
            return Err(BundleError::TooLarge);
        }
        Ok(Self { digest: Digest::of(&json), packed: zstd::bulk::compress(&json, 3)?.into() })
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
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let json = self.json()?;
        match serde_json::from_slice::<Header>(&json)?.format {
            FORMAT => Ok(serde_json::from_slice::<Document<Vec<T>>>(&json)?.objects),
            other => Err(BundleError::UnknownFormat(other)),
        }
    }

    fn json(&self) -> Result<Vec<u8>, BundleError> {
        let mut json = Vec::new();
        zstd::Decoder::with_buffer(&self.packed[..])?.take(Self::MAX_BYTES as u64 + 1).read_to_end(&mut json)?;
        if json.len() > Self::MAX_BYTES { Err(BundleError::TooLarge) } else { Ok(json) }
    }
}

#[cfg(test)]
mod tests {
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
        let bundle = from_json(br#"{"format":2,"objects":[],"layers":[1]}"#).unwrap();
        assert!(matches!(bundle.objects::<Value>(), Err(BundleError::UnknownFormat(2))));
    }

    #[test]
    fn content_that_unpacks_past_the_limit_is_refused() {
        assert!(matches!(from_json(&vec![b' '; Bundle::MAX_BYTES + 1]), Err(BundleError::TooLarge)));
    }
}

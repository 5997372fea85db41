//! A bundle that goes with a Plan: in the object itself while it is small, and otherwise as an upload.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Bundle, BundleError, Digest, Shelf, ShelfError};

const MAX_INLINE_BYTES: usize = 256 << 10;

impl Shelf {
    /// Gives the bundle as text; or stores it, and gives `None`.
    pub async fn enclose(&self, bundle: &Bundle) -> kube::Result<Option<String>> {
        if bundle.packed().len() <= MAX_INLINE_BYTES {
            return Ok(Some(BASE64_STANDARD.encode(bundle.packed())));
        }
        self.put(bundle).await.map(|_| None)
    }

    /// Takes what [`Self::enclose`] gave.
    pub async fn open(&self, digest: &str, enclosed: Option<&str>) -> Result<Bundle, ShelfError> {
        let digest: Digest = digest.parse().map_err(|_| BundleError::WrongDigest)?;
        match enclosed.map(|text| BASE64_STANDARD.decode(text)) {
            Some(packed) => Ok(Bundle::verify(digest, packed.map_err(|_| BundleError::WrongDigest)?.into())?),
            None => self.get(digest).await,
        }
    }
}

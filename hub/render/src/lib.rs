//! From what users write to the objects of a revision, with no I/O.
//!
//! [`read`] turns a file into [`Manifest`]s, each of which knows where it came from. [`assemble`] joins manifests
//! into one application, or says which of them cannot be part of it. [`outline`] sums up what they ask of a cluster.

mod manifest;
mod outline;
mod scalar;
mod yaml;

pub use manifest::{Manifest, assemble};
pub use outline::outline;
pub use yaml::{MAX_FILE_BYTES, Reading, read};

/// What is wrong with the input, and where: `shop.yaml:14`, or `spec.sources[0].manifests[2]`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct InputError {
    pub origin: String,
    pub problem: String,
}

impl InputError {
    fn new(origin: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { origin: origin.into(), problem: problem.into() }
    }
}

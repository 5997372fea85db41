//! What the controller remembers of an application between passes. Losing it costs only time.

use std::collections::HashMap;

use atoll_api::Verdict;
use atoll_proto::Digest;
use parking_lot::Mutex;

use super::pacing::Pacing;
use crate::cache::Key;

#[derive(Default)]
pub(crate) struct Memos(Mutex<HashMap<Key, Memo>>);

#[derive(Default)]
pub(super) struct Memo {
    /// What the sources gave at one generation, where reading them again would give the same.
    pub(super) built: Option<(Generation, Result<Digest, Verdict>)>,
    /// The highest revision that a chosen cluster held at the last pass.
    pub(super) highest_held: i64,
    pub(super) pacing: Pacing,
}

/// With the UID, since generations start again when an object is deleted and made anew.
pub(super) type Generation = (Option<String>, Option<i64>);

impl Memos {
    pub(super) fn with<T>(&self, app: &Key, read: impl FnOnce(&mut Memo) -> T) -> T {
        read(self.0.lock().entry(app.clone()).or_default())
    }

    pub(crate) fn forget(&self, app: &Key) {
        self.0.lock().remove(app);
    }
}

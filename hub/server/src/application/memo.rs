//! What the controller remembers of an application between passes. Losing it costs only time.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{pacing::Pacing, polling::Polling};
use crate::cache::Key;

#[derive(Default)]
pub(crate) struct Memos(Mutex<HashMap<Key, Memo>>);

#[derive(Default)]
pub(super) struct Memo {
    pub(super) polling: Polling,
    /// The highest revision that a chosen cluster held at the last pass.
    pub(super) highest_held: i64,
    pub(super) pacing: Pacing,
}

impl Memos {
    pub(super) fn with<T>(&self, app: &Key, read: impl FnOnce(&mut Memo) -> T) -> T {
        read(self.0.lock().entry(app.clone()).or_default())
    }

    pub(crate) fn forget(&self, app: &Key) {
        self.0.lock().remove(app);
    }
}

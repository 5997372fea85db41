//! A queue of things that need another look.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Holds each key once, however often it is posted, so it is bounded by the number of things that there are.
/// It has one reader.
pub struct Inbox<K> {
    keys: Mutex<BTreeSet<K>>,
    posted: Notify,
}

impl<K> Default for Inbox<K> {
    fn default() -> Self {
        Self { keys: Mutex::new(BTreeSet::new()), posted: Notify::new() }
    }
}

impl<K: Ord> Inbox<K> {
    pub fn post(&self, key: K) {
        self.keys.lock().insert(key);
        self.posted.notify_one();
    }

    pub fn post_all(&self, keys: impl IntoIterator<Item = K>) {
        keys.into_iter().for_each(|key| self.post(key));
    }

    /// Waits for a key and takes all that there are. Cancelling it loses none.
    pub async fn take(&self) -> BTreeSet<K> {
        loop {
            let keys = std::mem::take(&mut *self.keys.lock());
            if !keys.is_empty() {
                return keys;
            }
            self.posted.notified().await;
        }
    }
}

//! Times that a user's durations lead to.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// One that is too far off never comes.
pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

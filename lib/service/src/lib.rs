//! What every long-running Atoll program needs: logs, metrics, probes, shutdown, TLS, watches that recover, caches and queues.

mod backoff;
mod cache;
mod client;
#[cfg(feature = "download")]
pub mod download;
mod events;
mod hash;
mod inbox;
mod message;
pub mod metrics;
mod passes;
mod probes;
mod process;
mod queue;
mod throttle;
pub mod tls;
mod watch;

pub use atoll_expr::{clip, counted, escape_for_yaml, sample};
pub use backoff::{Backoff, next_beat};
pub use cache::{Cache, Cached, Edit, Entry, Key, Unreadable};
pub use client::{connect, is_going, tolerate};
pub use events::Events;
pub use hash::sha256;
pub use inbox::Inbox;
pub use message::describe;
pub use passes::{Outcome, is_stale};
pub use probes::Readiness;
pub use process::{ServiceOptions, interrupted, positive_duration};
pub use queue::{Lane, Queue};
pub use throttle::Throttle;
pub use watch::{Change, Watermark, follow};

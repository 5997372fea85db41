//! What every long-running Atoll program needs: logs, metrics, probes, shutdown, TLS, and watches that recover.

mod backoff;
mod client;
mod inbox;
mod message;
pub mod metrics;
mod probes;
mod process;
mod throttle;
pub mod tls;
mod watch;
mod yaml;

pub use backoff::{Backoff, next_beat};
pub use client::{connect, tolerate};
pub use inbox::Inbox;
pub use message::{clip, counted, describe, sample};
pub use probes::Readiness;
pub use process::{ServiceOptions, interrupted, positive_duration};
pub use throttle::Throttle;
pub use watch::{Change, Watermark, follow};
pub use yaml::escape_for_yaml;

//! Atoll from the outside: the `atoll` binary and `kubectl`, against sandboxes of real API servers.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod applying;
mod bad_input;
mod epochs;
mod failover;
mod harness;
mod joining;
mod main_job;
mod offline;
mod outages;
mod placing;
mod sandbox;
mod scheduling;
mod uninstalling;

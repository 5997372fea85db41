//! A provider plugin: finding its program, running it, and calling it.

mod calls;
mod failure;
mod process;
mod source;
pub(crate) mod wire;

pub(crate) use calls::{Planned, Snapshot, Type};
pub(crate) use failure::Failure;
pub(crate) use process::Plugin;
pub(crate) use source::{Sources, is_allowed, locate};

//! Where applications run, as pure functions: values and a time go in, and values with reasons come out.
//!
//! [`place`] says which clusters an application belongs on. [`step`] says which decisions take it there from where it
//! is, without a gap in service. [`slice`] deals those decisions into Deliveries.

mod place;
mod slice;
mod step;

pub use place::{Placement, Rejection, place};
pub use slice::slice;
pub use step::{Goal, Sighting, step};

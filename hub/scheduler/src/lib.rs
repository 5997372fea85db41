//! Where applications run, as pure functions: values and a time go in, and values with reasons come out.
//!
//! [`place`] says which clusters an application belongs on, and with how many replicas. It screens each [`Member`] of the
//! fleet against a policy's [`Rules`], chooses among those that are eligible, and divides the replicas among those
//! chosen. [`step`] says which decisions lead there from the present ones without a gap in service, and [`slice`] deals
//! those into Deliveries.

mod choose;
mod demand;
mod divide;
mod domain;
mod explain;
mod failover;
mod place;
mod request;
mod rules;
mod screen;
mod search;
mod slice;
mod step;
mod webster;

pub use demand::{Demand, Divided};
pub use explain::Ruling;
pub use place::{Placement, place};
pub use request::{Member, Presence, Request};
pub use rules::Rules;
pub use slice::slice;
pub use step::{Goal, Sighting, step};

//! Where applications run, as pure functions: values and a time go in, and values with reasons come out.
//!
//! [`place`] says which clusters an application belongs on, and with how many replicas. It screens each [`Member`] of the
//! fleet against a policy's [`Rules`], chooses among those that are eligible, and divides the replicas among those
//! chosen. [`advance`] says which decisions lead there from the present ones: at the [`Pace`] of a rollout, past no
//! [`Gate`] that is shut, and by a [`step`] that leaves no gap in service. [`slice`] deals those into Deliveries.

mod advance;
mod bounds;
mod brake;
mod ceiling;
mod choose;
mod demand;
mod divide;
mod domain;
mod drain;
mod explain;
mod failover;
mod gate;
mod moving;
mod place;
mod request;
mod rollout;
mod rules;
mod screen;
mod search;
mod slice;
mod step;
mod supply;
mod time;
mod webster;

pub use advance::{Advance, Change, advance};
pub use bounds::Bounds;
pub use ceiling::Stranded;
pub use demand::{Demand, Divided};
pub use drain::Drain;
pub use explain::Ruling;
pub use gate::{Consent, Gate};
pub use moving::Anchors;
pub use place::{Placement, place};
pub use request::{Member, Presence, Request};
pub use rollout::{Pace, Vitals};
pub use rules::Rules;
pub use slice::slice;
pub use step::{Goal, Sighting, Terms, step};
pub use supply::{Want, Wants};

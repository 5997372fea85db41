//! Pure values that both hub and agents compute with.

mod quantity;

pub use quantity::{Quantity, QuantityError};

//! Pure values that both hub and agents compute with: CEL [`Expression`]s and [`Template`]s, [`Quantity`]s, what pods ask for,
//! the wording of messages, and JSON that YAML reads alike.

mod expression;
mod library;
mod meter;
mod quantity;
mod resources;
mod rewrite;
mod template;
mod wording;
mod yaml;

pub use expression::{CompileError, EvalError, Expression, Path, Variable};
pub use quantity::{Quantity, QuantityError};
pub use resources::{PodNeeds, Resources, pod_spec_path};
pub use template::{Template, TemplateError};
pub use wording::{clip, counted, printable, sample};
pub use yaml::escape_for_yaml;

//! What passes and generators need to know about a program.

mod divergence;
mod liveness;
mod shape;

pub use divergence::Divergence;
pub(crate) use divergence::check_barriers;
pub(crate) use liveness::live_values;
pub use shape::Shape;

//! The parts of the examples that their programs, tests and benchmark share.

#[doc(hidden)]
pub mod gpt2;

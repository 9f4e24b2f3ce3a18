//! Seeded programs, a sequential model of them, and the means to run and shrink them.

mod generate;
mod machine;
mod model;
mod names;
mod op;
mod program;
mod shrink;
mod threads;
mod tour;

pub(crate) use generate::{Scale, generate};
pub(crate) use machine::{KERNELS, Machine};
pub(crate) use model::Model;
pub(crate) use program::Program;
pub(crate) use shrink::Failing;
pub(crate) use threads::check;
pub(crate) use tour::tour;

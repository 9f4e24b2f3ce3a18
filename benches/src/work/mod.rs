//! The work that is timed and the checks of its results, written once for every side.

pub mod allocation;
pub mod growth;
pub mod launch;
pub mod lifetimes;
pub mod shader;
pub mod step;
pub mod transfer;

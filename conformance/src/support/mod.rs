//! What cases are written with.

mod arena;
mod brake;
mod code_paths;
mod context;
mod counting;
mod expect;
mod faults;
mod gate;
mod path_kernels;
mod record;
mod rust_kernel;
mod stall;
mod tap;
mod threads;
mod waits;
mod workload;

pub(crate) use arena::{Arena, KINDS, expect_usable, noise, seeded_noise};
pub(crate) use brake::Brake;
pub(crate) use context::Context;
pub(crate) use counting::Counting;
pub(crate) use expect::{
    Skip, eventually, expect_eq, expect_error, expect_same, is_shortage, skip,
};
pub(crate) use faults::{CAUSE, expect_cause, fail, launch_faulty, planted};
pub(crate) use gate::Gate;
pub(crate) use record::record;
pub(crate) use rust_kernel::rust_kernel;
pub(crate) use tap::Tap;
pub(crate) use threads::on_threads;
pub(crate) use waits::{block_on, poll_for, poll_until};
pub(crate) use workload::{Workload, least_time};

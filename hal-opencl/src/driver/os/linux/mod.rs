//! The Linux versions of the functions that `os` offers.

mod actions;
mod division;
mod libraries;
mod signals;
mod threads;

pub(crate) use division::{survive_division_by_zero, unblock_division_faults};
pub(crate) use libraries::loaded_library;
pub(crate) use signals::keep_signal_handlers;
pub(crate) use threads::{
    address_space, default_stack, processors, this_thread, with_default_stack,
};

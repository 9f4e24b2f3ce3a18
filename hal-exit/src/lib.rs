//! Lets a process exit safely while its threads use a device driver. It is for backends, and a
//! program that uses the layer never needs it.
//!
//! `exit` runs a driver's static destructors while other threads go on. A thread that is in the
//! driver then crashes the process, and so does a kernel that the driver is still compiling. A
//! backend prevents both with one static [`Gate`], which every call into its driver enters. When
//! the process exits, the gate closes, waits for the calls that are inside, and then waits for the
//! queues that it watches. All of that waiting has one time limit.
//!
//! The gate must close before the driver's destructors run, and there are two ways to arrange that:
//! [`Gate::close_at_exit`] and [`Gate::close_before_exit_handlers`].
//!
//! A driver does not survive a fork either. In a forked child, a gate that the parent had entered is
//! [inherited](Gate::is_inherited): it refuses [`Gate::try_enter`], and an exit does not wait for it.

mod gate;
mod hooks;

pub use gate::{Gate, Pass};
pub use hooks::mark_thread;

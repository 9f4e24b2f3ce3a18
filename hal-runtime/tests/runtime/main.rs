//! What concerns a whole process: selectors, traces, forks and exit, on every backend that is
//! compiled in, drivers that stall or panic, and the choice of a kernel's code.

mod child;
mod exit;
#[cfg(target_os = "linux")]
mod few_threads;
#[cfg(unix)]
mod fork;
mod futures;
#[cfg(feature = "wgsl")]
mod kernels;
mod panics;
mod selectors;
mod stalls;
#[path = "../support/mod.rs"]
mod support;
mod trace;
mod trap;

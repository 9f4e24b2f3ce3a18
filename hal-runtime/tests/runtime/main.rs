//! What concerns a whole process: selectors, traces, forks and exit, on every backend that is
//! compiled in, and drivers that stall or panic.

mod child;
mod exit;
#[cfg(target_os = "linux")]
mod few_threads;
#[cfg(unix)]
mod fork;
mod futures;
mod panics;
mod selectors;
mod stalls;
#[path = "../support/mod.rs"]
mod support;
mod trace;
mod trap;

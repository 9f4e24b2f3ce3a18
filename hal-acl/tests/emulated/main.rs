//! The backend against the emulator, through the safe handles.

#[macro_use]
mod harness;

mod caches;
mod copies;
#[cfg(unix)]
mod exit;
mod faults;
#[cfg(unix)]
mod forks;
mod graph_lifetimes;
mod graphs;
mod host_work;
mod kernels;
mod loading;
mod memory;
mod neighbours;
mod peers;
mod stalls;
mod stopping;
mod streams;
mod threads;

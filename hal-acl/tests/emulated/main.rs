//! The backend against the emulator, through the safe handles.

#[macro_use]
mod harness;

mod copies;
mod faults;
#[cfg(unix)]
mod forks;
mod kernels;
mod loading;
mod memory;
mod neighbours;
mod stalls;
mod stopping;
mod streams;
mod threads;

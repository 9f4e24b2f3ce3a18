//! Drives the shared library through its C interface, with codes written as ACL documents them.

#![cfg(target_os = "linux")]

#[macro_use]
mod harness;

mod abi;
mod caches;
mod captures;
mod copies;
mod graphs;
mod hccl;
mod kernels;
mod memory;
mod operators;
mod peers;
mod process;
mod products;
mod streams;

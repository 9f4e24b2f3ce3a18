//! A strict emulator of Ascend's ACL library, for testing without an NPU.
//!
//! The product is the shared library `libacl_emulator.so`, which a program loads in place of
//! CANN's. Work runs late and on other threads, the host cannot read device memory, and whatever
//! real hardware would get silently wrong is a *violation* that fails the process.
//! `docs/acl-emulator.md` is the manual.
//!
//! As a dev-dependency, this crate makes Cargo build the library, and [`library_path`] finds it.

#[macro_use]
mod failure;

mod abi;
mod access;
mod api;
mod config;
mod entry;
mod exports;
mod graph;
mod kernel;
mod locks;
mod machine;
mod memory;
mod platform;
mod pointers;
mod stall;
mod task;
mod worker;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;

/// The shared library that Cargo built along with the running test, example or binary.
pub fn library_path() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let file = format!("{DLL_PREFIX}acl_emulator{DLL_SUFFIX}");
    let folders = program.ancestors().skip(1).take(2);
    folders
        .flat_map(|folder| [folder.join("deps").join(&file), folder.join(&file)])
        .find(|path| path.is_file())
}

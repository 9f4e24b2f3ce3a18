//! The examples on every backend that is there, with no download.

mod command;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "hub")]
mod hub;
mod manual;
mod model;
mod plain;
mod programs;
mod share;
mod tiny;

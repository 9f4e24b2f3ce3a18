//! The symbols of the shared library.

#![allow(non_snake_case)]

#[macro_use]
mod table;

mod acl;
mod control;
mod hccl;

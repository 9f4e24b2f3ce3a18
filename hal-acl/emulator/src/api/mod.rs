//! The behaviour of each exported function, by subject.

pub(crate) mod aclnn;
pub(crate) mod alloc;
pub(crate) mod allocator;
pub(crate) mod batch;
pub(crate) mod binary;
pub(crate) mod callback;
pub(crate) mod capture;
pub(crate) mod context;
pub(crate) mod control;
pub(crate) mod copy;
pub(crate) mod event;
pub(crate) mod graph;
pub(crate) mod hccl;
pub(crate) mod launch;
mod objects;
pub(crate) mod registration;
pub(crate) mod runtime;
pub(crate) mod stream;
pub(crate) mod virtual_memory;

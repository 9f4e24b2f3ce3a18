//! Allocations and registrations. ACL releases them at once, so they are dropped only when idle.

use std::sync::Arc;

use hal_core::Result;

use super::Context;
use crate::call::{Api, Raw};
use crate::sys::aclrtMemMallocPolicy;

pub(crate) struct Allocation {
    context: Arc<Context>,
    start: Raw,
    size: usize,
    free: unsafe fn(&Api, Raw) -> Result<()>,
}

impl Allocation {
    pub(crate) fn device(
        context: &Arc<Context>,
        size: usize,
        pages: aclrtMemMallocPolicy,
        bandwidth: Option<aclrtMemMallocPolicy>,
    ) -> Result<Self> {
        let start = context.run(|api| api.malloc(size, pages, bandwidth))?;
        Ok(Self { context: Arc::clone(context), start, size, free: Api::free })
    }

    pub(crate) fn pinned(context: &Arc<Context>, size: usize) -> Result<Self> {
        let start = context.run(|api| api.malloc_host(size))?;
        Ok(Self { context: Arc::clone(context), start, size, free: Api::free_host })
    }

    pub(crate) fn managed(context: &Arc<Context>, size: usize) -> Result<Self> {
        let start = context.run(|api| api.malloc_managed(size))?;
        Ok(Self { context: Arc::clone(context), start, size, free: Api::free })
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(crate) fn address(&self) -> u64 {
        self.start.address()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the function matches the allocation, whose segment outlived all work on it.
        unsafe {
            self.context.release_range((self.start, self.size), |api| (self.free)(api, self.start));
        }
    }
}

/// The user's host memory, pinned.
pub(crate) struct Registration {
    context: Arc<Context>,
    start: Raw,
    mapped: Option<Raw>,
}

impl Registration {
    /// # Safety
    /// The bytes outlive the result.
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        start: Raw,
        size: usize,
        map: bool,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the bytes.
        let mapped = context.run(|api| unsafe { api.register(start, size, map) })?;
        Ok(Self { context: Arc::clone(context), start, mapped })
    }

    /// The address for kernels. Copies and queries must use the host's.
    pub(crate) fn mapped_address(&self) -> Option<u64> {
        self.mapped.map(Raw::address)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the registration is ours, and its segment outlived all work on it.
        self.context.release_memory(|api| unsafe { api.unregister(self.start) });
    }
}

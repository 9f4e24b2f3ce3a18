//! A user's allocator that a case can watch.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use hal_core::{Allocator, Block, DeviceHandle, MemoryKind, Pool, Request};

use super::expect::expect_eq;

/// Counts the blocks that are out.
pub(crate) struct Counting {
    below: Pool,
    out: AtomicUsize,
}

impl Counting {
    pub(crate) fn over(device: &DeviceHandle) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            below: Pool::new(device.driver_allocator(MemoryKind::Device)?),
            out: AtomicUsize::new(0),
        }))
    }

    pub(crate) fn expect_out(&self, when: &str, count: usize) -> Result<()> {
        expect_eq(
            format_args!("the allocator's blocks {when}"),
            count,
            self.out.load(Ordering::SeqCst),
        )
    }
}

impl Allocator for Counting {
    fn allocate(&self, request: &Request) -> hal_core::Result<Block> {
        let block = self.below.allocate(request)?;
        self.out.fetch_add(1, Ordering::SeqCst);
        Ok(block)
    }

    fn free(&self, block: Block) {
        self.out.fetch_sub(1, Ordering::SeqCst);
        self.below.free(block);
    }
}

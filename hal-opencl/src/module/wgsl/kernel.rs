//! One kernel, and the variants of it that have been built.

use std::collections::VecDeque;
use std::sync::Arc;

use hal_core::backend::{AccessSite, Accounts, Kernel, LaunchShape, ViewShape};
use hal_core::{Result, SlowPath};
use hal_wgsl::front::{Entry, Variant};
use parking_lot::Mutex;

use super::build::{Batch, Built};
use crate::context::Context;

/// The variants that a kernel keeps beside its usual one. The oldest makes way for a new one.
const MAX_VARIANTS: usize = 64;
/// The least `SHARED_BYTES`, since WGSL has no empty array.
pub(super) const MIN_SHARED_BYTES: u32 = 16;

/// One kernel of a module in WGSL.
#[derive(Clone)]
pub(in crate::module) struct WgslKernel(pub(super) Arc<Variants>);

pub(super) struct Variants {
    pub(super) name: String,
    pub(super) entry: Entry,
    pub(super) has_sized_shared_memory: bool,
    pub(super) usual: Built,
    pub(super) others: Mutex<VecDeque<Arc<Built>>>,
    pub(super) accounts: Accounts,
    pub(super) context: Arc<Context>,
}

impl Variants {
    /// The `SHARED_BYTES` for a launch. Rounding up spares a build for every size.
    #[inline]
    pub(super) fn shared_bytes_for(&self, asked: usize) -> u32 {
        if !self.has_sized_shared_memory {
            return MIN_SHARED_BYTES;
        }
        let rounded = asked.next_power_of_two().min(self.usual.max_shared_bytes).max(asked);
        u32::try_from(rounded).unwrap_or(u32::MAX).max(MIN_SHARED_BYTES)
    }

    /// A variant other than the usual one.
    pub(super) fn other(&self, variant: Variant) -> Result<Arc<Built>> {
        if let Some(built) = self.known(variant) {
            return Ok(built);
        }
        let (name, Variant { group_size, shared_bytes }) = (&self.name, variant);
        let what = format_args!(
            "kernel `{name}` for groups of {group_size:?} and {shared_bytes} shared bytes"
        );
        self.accounts.report_slow_path(SlowPath::LateCompilation, what)?;
        self.add(variant)
    }

    fn known(&self, variant: Variant) -> Option<Arc<Built>> {
        self.others.lock().iter().find(|built| built.variant == variant).cloned()
    }

    /// Two streams may build the same variant, but neither waits for the other's compiler.
    fn add(&self, variant: Variant) -> Result<Arc<Built>> {
        let mut batch = Batch::new(&self.context, self.entry.is_trusted());
        batch.add(&self.name, &self.entry, variant)?;
        let built = Arc::new(batch.build()?.remove(0));
        let mut others = self.others.lock();
        let oldest = if others.len() == MAX_VARIANTS { others.pop_front() } else { None };
        others.push_back(Arc::clone(&built));
        // Releasing it calls the driver.
        drop((others, oldest));
        Ok(built)
    }
}

impl Kernel for WgslKernel {
    fn max_group_items(&self) -> Option<u32> {
        Some(self.0.usual.max_group_items)
    }

    fn max_shared_bytes(&self) -> Option<usize> {
        self.0.has_sized_shared_memory.then_some(self.0.usual.max_shared_bytes)
    }

    fn fixed_group_size(&self) -> Option<[u32; 3]> {
        self.0.entry.fixed_group_size()
    }

    fn max_items(&self) -> Option<u64> {
        Some(u32::MAX.into())
    }

    fn max_binding(&self) -> Option<usize> {
        Some(u32::MAX as usize)
    }

    fn view_shape(&self, buffer: usize) -> Option<ViewShape> {
        self.0.entry.view_shape(buffer)
    }

    fn access_site(&self, site: u32) -> Option<AccessSite> {
        self.0.entry.access_site(site)
    }

    fn prepare(&self, shape: &LaunchShape) -> Result<()> {
        let shared_bytes = self.0.shared_bytes_for(shape.shared_bytes);
        let variant = Variant { group_size: shape.group_size, shared_bytes };
        if variant != self.0.usual.variant && self.0.known(variant).is_none() {
            self.0.add(variant)?;
        }
        Ok(())
    }
}

//! The kernels and buffers that a device's streams use for their own ends, made on first use.

use std::sync::{Arc, OnceLock};

use hal_core::{Result, Signature};

use crate::context::Context;
use crate::memory::Memory;
use crate::module::WgpuKernel;
use crate::wgsl::{BufferBinding, ParsedModule};

/// Small enough to stay in a processor's cache.
const RELAY_SIZE: u64 = 256 << 10;

pub(crate) struct Toolkit {
    fill: OnceLock<WgpuKernel>,
    copy: OnceLock<WgpuKernel>,
    blanks: [OnceLock<Memory>; 3],
    relay: OnceLock<Memory>,
    context: Arc<Context>,
}

impl Toolkit {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self {
            fill: OnceLock::new(),
            copy: OnceLock::new(),
            blanks: Default::default(),
            relay: OnceLock::new(),
            context,
        }
    }

    pub(crate) fn fill(&self) -> Result<&WgpuKernel> {
        get_or_make(&self.fill, || {
            let signature = Signature::new("fill").read_write::<u32>("dst");
            let signature = signature.value::<u32>("start").value::<u32>("size");
            self.build(&signature.value::<[u32; 4]>("pattern"))
        })
    }

    pub(crate) fn copy(&self) -> Result<&WgpuKernel> {
        get_or_make(&self.copy, || {
            let buffers = Signature::new("copy").read::<u32>("src").read_write::<u32>("dst");
            let values = [
                "src_start",
                "dst_start",
                "src_pitch",
                "dst_pitch",
                "width",
                "height",
                "row_words",
            ];
            self.build(&values.into_iter().fold(buffers, Signature::value::<u32>))
        })
    }

    /// What stands in for an absent buffer. Those of inputs stay zero, also the one that atomics
    /// bind as writable.
    pub(crate) fn blank(&self, slot: &BufferBinding) -> Result<&Memory> {
        get_or_make(&self.blanks[usize::from(slot.writable) + usize::from(slot.written)], || {
            Memory::owned(&self.context, "hal blank", BufferBinding::MAX_STRIDE.into())
        })
    }

    /// A stop on the way for copies. All streams use it, so its contents last for one submission.
    pub(crate) fn relay(&self) -> Result<&Memory> {
        get_or_make(&self.relay, || Memory::owned(&self.context, "hal relay", RELAY_SIZE))
    }

    fn build(&self, signature: &Signature) -> Result<WgpuKernel> {
        let source = ParsedModule::parse("bytes.wgsl", include_str!("bytes.wgsl"), [])?;
        WgpuKernel::new(&self.context, &source, signature)
    }
}

/// Keeps only success, so that running out of memory once does no lasting harm.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

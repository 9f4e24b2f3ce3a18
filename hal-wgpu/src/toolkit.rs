//! The kernels and buffers that a device's streams use for their own ends.

use std::sync::{Arc, OnceLock};

use hal_core::{Format, ModuleSource, Result, Signature};

use crate::context::Context;
use crate::kernel::WgpuKernel;
use crate::memory::Memory;
use crate::module::WgpuModule;
use crate::wgsl::BufferBinding;

/// Small enough to stay in a processor's cache.
pub(crate) const RELAY_SIZE: u64 = 256 << 10;
/// Enough for an element of the dialect.
pub(crate) const BLANK_SIZE: u32 = 16 << 10;

pub(crate) struct Toolkit {
    fill: OnceLock<WgpuKernel>,
    copy: OnceLock<WgpuKernel>,
    copy_words: OnceLock<WgpuKernel>,
    exchange: OnceLock<WgpuKernel>,
    check_counts: OnceLock<WgpuKernel>,
    blank: OnceLock<Memory>,
    stash: OnceLock<Memory>,
    relay: OnceLock<Memory>,
    source: OnceLock<WgpuModule>,
    context: Arc<Context>,
}

impl Toolkit {
    /// The kernels are built now, so that no command waits for a compiler. After a failure the
    /// first use tries again, and reports the error.
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let toolkit = Self {
            fill: OnceLock::new(),
            copy: OnceLock::new(),
            copy_words: OnceLock::new(),
            exchange: OnceLock::new(),
            check_counts: OnceLock::new(),
            blank: OnceLock::new(),
            stash: OnceLock::new(),
            relay: OnceLock::new(),
            source: OnceLock::new(),
            context,
        };
        let kernels =
            [Self::fill, Self::copy, Self::copy_words, Self::exchange, Self::check_counts];
        if let Some(error) = kernels.into_iter().find_map(|build| build(&toolkit).err()) {
            tracing::debug!(%error, "the built-in kernels are left for later");
        }
        toolkit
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

    /// Its parameter block is no larger than that of [`Self::copy`].
    pub(crate) fn copy_words(&self) -> Result<&WgpuKernel> {
        get_or_make(&self.copy_words, || {
            let buffers = Signature::new("copy_words").read::<u32>("src").read_write::<u32>("dst");
            let values = ["src_pitch", "dst_pitch", "width", "height", "row_items"];
            self.build(&values.into_iter().fold(buffers, Signature::value::<u32>))
        })
    }

    pub(crate) fn exchange(&self) -> Result<&WgpuKernel> {
        get_or_make(&self.exchange, || {
            let buffers = Signature::new("exchange").read_write::<u32>("dst");
            let buffers = buffers.read_write::<u32>("stash");
            self.build(&buffers.value::<u32>("start").value::<u32>("restores"))
        })
    }

    pub(crate) fn check_counts(&self) -> Result<&WgpuKernel> {
        get_or_make(&self.check_counts, || {
            let buffers = Signature::new("check_counts").read::<u32>("counts");
            let buffers = buffers.read_write::<u32>("grid").read_write::<u32>("refusal");
            self.build(&buffers.value::<[u32; 4]>("most"))
        })
    }

    /// Room for the padding of all views of a launch. Its contents last for one submission.
    pub(crate) fn stash(&self) -> Result<&Memory> {
        let size = BufferBinding::MAX_COUNT as u64 * u64::from(BufferBinding::MAX_PADDED_STRIDE);
        get_or_make(&self.stash, || Memory::owned(&self.context, "hal stash", size))
    }

    /// What is bound for an absent buffer. Nothing writes it.
    pub(crate) fn blank(&self) -> Result<&Memory> {
        get_or_make(&self.blank, || Memory::owned(&self.context, "hal blank", BLANK_SIZE.into()))
    }

    /// A stop on the way for copies. All streams use it, so its contents last for one submission.
    pub(crate) fn relay(&self) -> Result<&Memory> {
        get_or_make(&self.relay, || Memory::owned(&self.context, "hal relay", RELAY_SIZE))
    }

    fn build(&self, signature: &Signature) -> Result<WgpuKernel> {
        let load = || {
            let text = concat!(include_str!("bytes.wgsl"), include_str!("counts.wgsl"));
            let source = ModuleSource::new("toolkit", []).wgsl(text);
            let code = source.code_in(Format::WGSL).expect("the code was just added");
            WgpuModule::new(&self.context, &source, code)
        };
        get_or_make(&self.source, load)?.build(signature)
    }
}

/// Keeps only success, so that running out of memory once does no lasting harm.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

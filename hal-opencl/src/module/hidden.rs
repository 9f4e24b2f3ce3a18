//! The hidden last argument of a kernel: `hal_launch_t` in `prelude.cl`.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::Arc;

use hal_core::Result;
use hal_core::backend::Launch;
use ocl::ffi;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::context::Context;
use crate::driver::object::{ClMem, Owned};

/// How the kernels of a module get the argument.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The entries of its table of views: enough for the kernel with the most buffers.
    pub(super) views: usize,
    /// It lies in a small buffer rather than being passed by value.
    ///
    /// A GPU takes values for free and makes buffers slowly. On a CPU it is the reverse: PoCL
    /// copies a large value to aligned heap memory at each launch, which adds a fifth to its cost.
    pub(super) in_buffer: bool,
}

/// The argument's contents.
pub(super) struct Words(SmallVec<[u64; 32]>);

impl Words {
    const HEADER: usize = 5;

    #[inline]
    pub(super) fn new(launch: &Launch, layout: Layout) -> Self {
        let [x, y, z] = launch.items;
        let header = [x, y, z, launch.first_group, launch.shared_bytes as u64];
        let mut words = SmallVec::from_elem(0, Self::HEADER + 2 * layout.views);
        words[..Self::HEADER].copy_from_slice(&header);
        Self(words)
    }

    /// Says how many bytes into its window a view starts, and how many elements it has.
    #[inline]
    pub(super) fn set_view(&mut self, slot: usize, offset: usize, length: usize) {
        self.0[Self::HEADER + 2 * slot..][..2].copy_from_slice(&[offset as u64, length as u64]);
    }

    pub(super) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// A buffer that holds one value of the argument. It is never written, so launches can share it.
pub(super) type Table = Arc<Owned<ClMem>>;

/// The tables that one stream has used lately, for any kernel.
#[derive(Default)]
pub(super) struct Tables(HashMap<Box<[u8]>, Table, FxBuildHasher>);

impl Tables {
    const CAPACITY: usize = 1024;

    /// A table with these bytes.
    pub(super) fn holding(&mut self, context: &Context, bytes: &[u8]) -> Result<Table> {
        if let Some(table) = self.0.get(bytes) {
            return Ok(Arc::clone(table));
        }
        let flags = ffi::CL_MEM_READ_ONLY | ffi::CL_MEM_COPY_HOST_PTR;
        let contents = bytes.as_ptr().cast::<c_void>().cast_mut();
        // SAFETY: the driver only reads the bytes, during the call.
        let table = unsafe {
            Owned::<ClMem>::create("clCreateBuffer", |code| {
                ffi::clCreateBuffer(context.raw(), flags, bytes.len(), contents, code)
            })
        }?;
        if self.0.len() == Self::CAPACITY {
            self.0.clear();
        }
        Ok(Arc::clone(self.0.entry(bytes.into()).or_insert(Arc::new(table))))
    }
}

//! A kernel with its grid and arguments.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;

use super::module::Kernel;
use super::prepared::IfRecorded;
use super::span::Span;
use crate::error::Result;
use crate::source::{BufferParam, Param, ParamKind, Signature};

/// A backend's kernel beside the signature that it was checked against.
pub(crate) struct CompiledKernel {
    /// Its module's name, since many shaders call their kernel `main`.
    pub(crate) module: Arc<str>,
    pub(crate) signature: Signature,
    pub(crate) native: Box<dyn Kernel>,
}

/// One run of a kernel. The grid and the arguments are within the device's limits and match the
/// signature.
///
/// An item's index on the first axis is `(first_group + its group) * group_size[0] + its place`.
#[derive(Clone, Debug)]
#[non_exhaustive]
// With `prepared` next to the empty `values`, the compiler copies all their room at each launch.
#[repr(C)]
pub struct Launch {
    kernel: NonNull<CompiledKernel>,
    prepared: IfRecorded,
    /// The items on each axis of the user's whole grid.
    pub items: [u64; 3],
    /// The groups to run now, on each axis.
    pub groups: [u64; 3],
    /// The items on each axis of a group.
    pub group_size: [u32; 3],
    /// How many groups of a split 1-D grid come before these.
    pub first_group: u64,
    /// The size of a group's shared memory.
    pub shared_bytes: usize,
    pub(crate) buffers: SmallVec<[Option<Span>; 8]>,
    pub(crate) values: SmallVec<[u8; 256]>,
}

// SAFETY: the pointer is a shared reference to a `CompiledKernel`, which is `Sync`.
unsafe impl Send for Launch {}
// SAFETY: as for `Send`.
unsafe impl Sync for Launch {}

/// What a launch passes for one parameter.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A buffer or a variable, or `None` if it is absent or empty.
    Buffer(Option<Span>, &'a BufferParam),
    /// A value's bytes.
    Value(&'a [u8]),
}

impl Launch {
    /// A launch with no grid and no arguments yet.
    #[inline]
    pub(crate) fn of(kernel: NonNull<CompiledKernel>) -> Self {
        Self {
            kernel,
            items: [0; 3],
            groups: [0; 3],
            group_size: [0; 3],
            first_group: 0,
            shared_bytes: 0,
            buffers: SmallVec::new(),
            values: SmallVec::new(),
            prepared: IfRecorded::default(),
        }
    }

    /// Makes room for a [prepared](Self::prepared) value. The launch must not change afterwards.
    pub(crate) fn set_recorded(&mut self) {
        self.prepared = IfRecorded(Some(Box::default()));
    }

    /// For a launch that a [`Graph`](crate::Graph) replays: what `make` gave the first time, such
    /// as a kernel object with its arguments set. For any other launch, and for a clone, `None`.
    ///
    /// Any stream of the device may use the value. It is dropped once the launch is rebound or its
    /// graph is gone: on any thread, perhaps while the work still runs, and perhaps after the
    /// launch's module and memory. So it must keep alive the driver state that its drop needs.
    #[inline]
    pub fn prepared<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Option<&T>> {
        self.prepared.0.as_ref().map_or(Ok(None), |prepared| prepared.get_or_make(make))
    }

    pub(crate) fn compiled(&self) -> &CompiledKernel {
        // SAFETY: a module is released only after the work queued before its drop has ended, and
        // streams promise not to use a command after that.
        unsafe { self.kernel.as_ref() }
    }

    /// The backend's kernel, if it is a `T`.
    pub fn kernel<T: Kernel>(&self) -> Option<&T> {
        (&*self.compiled().native as &dyn Any).downcast_ref()
    }

    /// The kernel's signature.
    pub fn signature(&self) -> &Signature {
        &self.compiled().signature
    }

    /// One entry for each buffer or variable of the signature: `None` if absent or empty. Each
    /// span holds whole elements and is aligned for them, and no more than that, unless the kernel
    /// asks for a [shape](Kernel::view_shape).
    #[inline]
    pub fn buffers(&self) -> &[Option<Span>] {
        &self.buffers
    }

    /// The by-value arguments, at the offsets that the signature gives.
    #[inline]
    pub fn values(&self) -> &[u8] {
        &self.values
    }

    /// [`Self::buffers`], for a device around another that passes on a changed launch.
    #[doc(hidden)]
    pub fn buffers_mut(&mut self) -> &mut [Option<Span>] {
        &mut self.buffers
    }

    /// [`Self::values`], for a device around another that passes on a changed launch.
    #[doc(hidden)]
    pub fn values_mut(&mut self) -> &mut [u8] {
        &mut self.values
    }

    /// Each parameter with what is passed for it, in the signature's order.
    pub fn arguments(&self) -> impl Iterator<Item = (&Param, Argument<'_>)> {
        let mut buffers = self.buffers.iter();
        self.signature().params().iter().map(move |param| {
            let argument = match &param.kind {
                ParamKind::Buffer(buffer) => {
                    Argument::Buffer(*buffers.next().unwrap_or(&None), buffer)
                }
                ParamKind::Value { offset } => {
                    let bytes = self.values.get(*offset..offset + param.element.size());
                    Argument::Value(bytes.unwrap_or_default())
                }
            };
            (param, argument)
        })
    }
}

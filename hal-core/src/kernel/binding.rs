//! The views of a launch, each with its parameter.

use smallvec::SmallVec;

use crate::resource::View;
use crate::source::BufferParam;

/// A non-empty view bound to a parameter.
#[derive(Clone, Copy)]
pub(super) struct Binding<'a> {
    pub(super) view: &'a View,
    pub(super) buffer: &'a BufferParam,
    /// The position among all parameters.
    pub(super) param: usize,
    /// The position among the buffers.
    pub(super) slot: usize,
}

pub(super) type Bindings<'a> = SmallVec<[Binding<'a>; 8]>;

/// The views among `bindings` that the kernel writes.
pub(super) fn outputs<'a>(bindings: &[Binding<'a>]) -> impl Iterator<Item = &'a View> {
    bindings.iter().filter(|binding| binding.buffer.access.writes()).map(|binding| binding.view)
}

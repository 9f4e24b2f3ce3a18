//! What a launch supplies for a kernel's variables, in the same terms for both forms of WGSL.

use std::ops::Range;

use hal_core::backend::{BufferParam, ViewShape};
use hal_core::{Result, Signature};
use naga::valid::GlobalUse;
use naga::{GlobalVariable, Handle};

use super::layout::{Layout, Scalar};
use super::problem::mismatch;

/// Each variable that a launch supplies, with what it supplies.
pub(super) type Supplies = Vec<(Handle<GlobalVariable>, Supply)>;

/// Where the contents of a variable come from, whatever its address space.
#[derive(Clone, Debug)]
pub enum Supply {
    /// A view.
    Buffer(BufferSupply),
    /// These bytes of the launch's values. Zeros follow, if the variable is larger.
    Value(Range<usize>),
    /// The items of the grid, as a `vec3u`.
    ItemCount,
}

/// A buffer of the signature, and the shape of the variable that shows it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BufferSupply {
    /// Its position among the signature's buffers.
    pub buffer: usize,
    /// The signature lets the kernel write it.
    pub is_written: bool,
    /// The position among the buffers of the input that this output may be.
    pub in_place_of: Option<usize>,
    /// The bytes before the run-time array, or all of them if there is none.
    pub fixed_size: u32,
    /// The bytes of one element of the run-time array.
    pub stride: Option<u32>,
    /// A view may end within an element, which then counts as whole, with zeros for the rest.
    pub is_padded: bool,
    /// A launch may give it no bytes at all.
    pub may_be_absent: bool,
    /// An output may be the very same view as this input.
    pub(super) is_in_place: bool,
    /// What our own compilers need of a view, unless the signature already ensures it.
    pub(super) view_shape: Option<ViewShape>,
}

impl BufferSupply {
    /// For the buffer at `position` among the parameters. `pads` says whether a partial element
    /// counts.
    pub(super) fn new(
        signature: &Signature,
        (position, declared): (usize, &BufferParam),
        layout: &Layout,
        pads: bool,
    ) -> Self {
        let buffer_at = |position| signature.buffers().take_while(|it| it.0 < position).count();
        let param = &signature.params()[position];
        let stride = layout.tail().map(|(_, stride)| stride);
        let multiple = stride.filter(|_| pads).unwrap_or(1) as usize;
        let align = layout.scalars().map(Scalar::size).max().unwrap_or(1) as usize;
        let is_padded = !param.element.size().is_multiple_of(multiple);
        let may_misfit = is_padded || !param.element.align().is_multiple_of(align);
        Self {
            buffer: buffer_at(position),
            is_written: declared.access.writes(),
            in_place_of: declared.in_place_of.map(buffer_at),
            fixed_size: layout.fixed_size(),
            stride,
            is_padded,
            may_be_absent: declared.optional || declared.min_size == 0,
            is_in_place: signature.buffers().any(|(.., it)| it.in_place_of == Some(position)),
            view_shape: may_misfit.then(|| ViewShape::new(align, multiple)),
        }
    }

    /// Refuses a kernel that writes a buffer which its signature only reads.
    pub(super) fn check_use(&self, name: &str, usage: GlobalUse) -> Result<()> {
        if !self.is_written && is_written(usage) {
            return Err(mismatch(format!("`{name}` is written, but the signature only reads it")));
        }
        Ok(())
    }
}

pub(super) fn is_written(usage: GlobalUse) -> bool {
    usage.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC)
}

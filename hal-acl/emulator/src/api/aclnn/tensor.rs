//! The descriptors of tensors and scalars.

use std::ops::Range;

use crate::abi::*;
use crate::access::Engine;
use crate::api::objects::Objects;
use crate::failure::Result;
use crate::memory::Span;
use crate::pointers::In;
use crate::task::Use;

pub(super) const ELEMENT: usize = size_of::<f32>();

#[derive(Clone)]
pub(in crate::api) struct Tensor {
    data_type: u32,
    /// The length and stride of each axis, in elements.
    axes: Vec<(usize, usize)>,
    /// The bytes from the first element to the last, if each has four.
    pub(super) span: Span,
}

pub(in crate::api) static TENSORS: Objects<Tensor> = Objects::new("tensor");
/// `None` for a type other than `f32`.
pub(in crate::api) static SCALARS: Objects<Option<f32>> = Objects::new("scalar");

/// The parameters of `aclCreateTensor`.
pub(crate) struct Description<'a> {
    pub(crate) view: &'a [i64],
    pub(crate) data_type: u32,
    pub(crate) strides: In<i64>,
    pub(crate) offset: i64,
    pub(crate) format: u32,
    pub(crate) storage: &'a [i64],
    pub(crate) data: Address,
}

impl Description<'_> {
    fn tensor(&self, strides: Option<&[i64]>) -> Option<Tensor> {
        let natural = |value: i64| usize::try_from(value).ok();
        let (mut axes, mut elements, mut reach) = (Vec::new(), 1_usize, 1_usize);
        for (axis, &length) in self.view.iter().enumerate().rev() {
            let length = natural(length)?;
            let stride = strides.map_or(Some(elements), |strides| natural(strides[axis]))?;
            reach = reach.checked_add(length.saturating_sub(1).checked_mul(stride)?)?;
            elements = elements.checked_mul(length)?;
            axes.insert(0, (length, stride));
        }
        let stored = self.storage.iter().try_fold(1_usize, |n, &d| n.checked_mul(natural(d)?))?;
        let (offset, reach) = (natural(self.offset)?, if elements == 0 { 0 } else { reach });
        let start = self.data.checked_add(offset.checked_mul(ELEMENT)?)?;
        let span = Span::new(start, reach.checked_mul(ELEMENT)?);
        let fits = offset.checked_add(reach)? <= stored && elements < 1 << 40;
        fits.then_some(Tensor { data_type: self.data_type, axes, span })
    }
}

pub(crate) fn create_tensor(description: Description<'_>) -> Result<Handle> {
    let Description { view, format, data, ref strides, .. } = description;
    ensure!(format == FORMAT_ND, ACLNN_ERR_PARAM_INVALID, "format {format} is not ACL_FORMAT_ND");
    ensure!(data.is_multiple_of(32), ACLNN_ERR_PARAM_INVALID, "{data:#x} is not 32-byte aligned");
    let strides = (!strides.is_null()).then(|| strides.slice(view.len())).transpose()?;
    let tensor = description.tensor(strides).ok_or_else(|| {
        failure!(ACLNN_ERR_PARAM_INVALID, "the view is negative or leaves its storage")
    })?;
    Ok(TENSORS.add(tensor))
}

pub(crate) fn create_scalar(value: In<f32>, data_type: u32) -> Result<Handle> {
    ensure!(!value.is_null(), ACLNN_ERR_PARAM_NULLPTR, "the value is NULL");
    Ok(SCALARS.add((data_type == FLOAT).then(|| value.get().copied()).transpose()?))
}

pub(crate) fn destroy_tensor(handle: Handle) -> Result {
    if handle == 0 { Ok(()) } else { TENSORS.remove(handle).map(drop) }
}

pub(crate) fn destroy_scalar(handle: Handle) -> Result {
    if handle == 0 { Ok(()) } else { SCALARS.remove(handle).map(drop) }
}

pub(super) fn scalar(handle: Handle) -> Result<f32> {
    SCALARS.get(handle)?.ok_or_else(|| failure!(ACLNN_ERR_PARAM_INVALID, "only f32 is emulated"))
}

impl Tensor {
    pub(super) fn get(handle: Handle) -> Result<Self> {
        Self::of_type(handle, FLOAT)
    }

    pub(super) fn of_type(handle: Handle, data_type: u32) -> Result<Self> {
        let tensor = TENSORS.get(handle)?;
        let fits = tensor.data_type == data_type;
        ensure!(fits, ACLNN_ERR_PARAM_INVALID, "only f32, with i32 for indices, is emulated");
        Ok(tensor)
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    pub(super) fn elements(&self) -> usize {
        self.axes.iter().rev().map(|axis| axis.0).product()
    }

    pub(super) fn is_contiguous(&self) -> bool {
        let mut long_axes = self.axes.iter().rev().filter(|axis| axis.0 != 1);
        let follow = |next: usize, &(length, stride)| (stride == next).then(|| next * length);
        self.elements() == 0 || long_axes.try_fold(1, follow).is_some()
    }

    pub(super) fn transposed(mut self) -> Self {
        self.axes.reverse();
        self
    }

    /// A part of the first axis, with at least one element.
    pub(super) fn rows(&self, rows: Range<usize>) -> Self {
        let (mut part, (length, stride)) = (self.clone(), self.axes[0]);
        part.axes[0].0 = rows.len();
        part.span.start += rows.start * stride * ELEMENT;
        part.span.size -= (length - rows.len()) * stride * ELEMENT;
        part
    }

    pub(super) fn broadcast_to(mut self, out: &Self) -> Result<Self> {
        let missing = out.axes.len().saturating_sub(self.axes.len());
        self.axes.splice(..0, vec![(1, 0); missing]);
        for (axis, &(length, _)) in self.axes.iter_mut().zip(&out.axes) {
            if axis.0 == 1 {
                *axis = (length, 0);
            }
        }
        let same = self.shape() == out.shape();
        ensure!(same, ACLNN_ERR_PARAM_INVALID, "an input does not broadcast to the output");
        Ok(self)
    }

    /// Where the element with this row-major index lies in `span`, in elements.
    pub(super) fn position(&self, index: usize) -> usize {
        let step = |(rest, at), &(length, stride)| (rest / length, at + rest % length * stride);
        self.axes.iter().rev().fold((index, 0), step).1
    }

    /// The elements in row-major order.
    pub(super) fn read(&self, engine: Engine<'_>) -> Result<Vec<f32>> {
        let stored = load(engine, self.span)?;
        if self.is_contiguous() {
            return Ok(stored);
        }
        Ok((0..self.elements()).map(|index| stored[self.position(index)]).collect())
    }
}

pub(super) fn load(engine: Engine<'_>, span: Span) -> Result<Vec<f32>> {
    engine.check(span, Use::Read)?;
    let mut values = vec![0.0; span.size / ELEMENT];
    engine.read(span.start, bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

//! Shapes and strides, and the bytes that they cover.

use hal_core::{Error, ErrorKind, Result};

use crate::abi::DLTensor;
use crate::data_type::DataType;

/// NumPy's limit, which is the highest among the frameworks.
const MAX_RANK: usize = 64;

/// Where a tensor's elements lie, relative to its *origin*: the element whose indices are all 0.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) dtype: DataType,
    pub(crate) shape: Vec<i64>,
    pub(crate) strides: Vec<i64>,
    /// The bytes from the lowest element to the origin. Only negative strides give any.
    pub(crate) lead: usize,
    /// The bytes from the lowest element to the end of the highest, or 0 if there are none.
    pub(crate) size: usize,
}

impl Layout {
    /// Without strides, the tensor is compact and in row-major order.
    pub(crate) fn new(dtype: DataType, shape: &[i64], strides: Option<&[i64]>) -> Result<Self> {
        check_rank(shape.len())?;
        if shape.iter().any(|extent| *extent < 0) {
            return Err(Error::invalid(format!("the shape {shape:?} has a negative extent")));
        }
        let overflow = |what: String| Error::new(ErrorKind::TooLarge, format!("{what} overflows"));
        let compact = row_major(shape).ok_or_else(|| overflow(format!("the shape {shape:?}")))?;
        let strides = strides.map_or(compact, <[i64]>::to_vec);
        if strides.len() != shape.len() {
            return Err(Error::invalid(format!("the strides {strides:?} do not fit {shape:?}")));
        }
        let (lead, size) = covered_bytes(dtype, shape, &strides)
            .ok_or_else(|| overflow(format!("the size of {shape:?} with strides {strides:?}")))?;
        Ok(Self { dtype, shape: shape.to_vec(), strides, lead, size })
    }

    /// # Safety
    /// The tensor's shape and strides are each null or point to `ndim` numbers.
    pub(crate) unsafe fn read(tensor: &DLTensor, is_padded: bool) -> Result<Self> {
        let DLTensor { ndim, dtype, shape, strides, .. } = *tensor;
        let negative = |_| Error::invalid(format!("the tensor has {ndim} dimensions"));
        let rank = usize::try_from(ndim).map_err(negative)?;
        check_rank(rank)?;
        let read = |list: *mut i64| -> Option<Vec<i64>> {
            // SAFETY: the caller vouches for the list, which is not read if it is null.
            let entry = |index| unsafe { list.add(index).read_unaligned() };
            (rank == 0 || !list.is_null()).then(|| (0..rank).map(entry).collect())
        };
        let shape = read(shape).ok_or_else(|| Error::invalid("the tensor's shape is null"))?;
        let dtype = DataType::new(dtype)?;
        Self::new(if is_padded { dtype.padded() } else { dtype }, &shape, read(strides).as_deref())
    }

    /// Where the lowest element is if the origin is at `origin`, in memory of `capacity` bytes.
    pub(crate) fn start_within(&self, origin: u64, capacity: usize) -> Result<usize> {
        let start = i128::from(origin) - self.lead as i128;
        let end = start + self.size as i128;
        if start < 0 || end > capacity as i128 {
            let message = format!("the tensor covers bytes {start}..{end} of {capacity}");
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
        Ok(start as usize)
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        let compact = row_major(&self.shape).unwrap_or_default();
        let mut dimensions = self.shape.iter().zip(&self.strides).zip(compact);
        self.size == 0
            || dimensions.all(|((extent, stride), compact)| *extent == 1 || *stride == compact)
    }
}

fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        return Err(Error::too_large("the number of dimensions", rank as u64, MAX_RANK as u64));
    }
    Ok(())
}

/// The strides of a compact tensor, or `None` if its elements cannot be counted in an `i64`.
fn row_major(shape: &[i64]) -> Option<Vec<i64>> {
    let (mut strides, mut count) = (vec![0; shape.len()], 1i64);
    for (stride, extent) in strides.iter_mut().zip(shape).rev() {
        *stride = count;
        count = count.checked_mul(*extent.max(&1))?;
    }
    Some(strides)
}

/// The lead and the size of a layout, or `None` if no memory could hold it.
fn covered_bytes(dtype: DataType, shape: &[i64], strides: &[i64]) -> Option<(usize, usize)> {
    if shape.contains(&0) {
        return Some((0, 0));
    }
    let (mut below, mut above) = (0u128, 1u128);
    for (extent, stride) in shape.iter().zip(strides) {
        let side = if *stride < 0 { &mut below } else { &mut above };
        let reach = u128::from((extent - 1).unsigned_abs()) * u128::from(stride.unsigned_abs());
        *side = side.checked_add(reach)?;
    }
    let bytes = |elements: u128| {
        isize::try_from(elements.checked_mul(dtype.bits().into())?.div_ceil(8)).ok()
    };
    let lead = bytes(below)?;
    Some((lead.cast_unsigned(), lead.checked_add(bytes(above)?)?.cast_unsigned()))
}

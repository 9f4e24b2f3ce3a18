//! The arithmetic of reductions on the host.
//!
//! Elements are always combined in the order of the ranks. So a result depends neither on the rank
//! that computes it, nor on the provider or the size of a chunk.

use hal_core::Pod;
use hal_core::bytemuck::{cast_slice, cast_slice_mut};
use half::{bf16, f16};

use crate::{DataType, Reduction};

/// So many partial results stay in the first-level cache.
const BLOCK: usize = 512;

/// Sets `out` to the reduction of `parts`, of which there is one for each rank. A part of `None`
/// stands for what `out` holds now. All have one length, and are aligned for the type.
pub(crate) fn reduce(
    data_type: DataType,
    reduction: Reduction,
    out: &mut [u8],
    parts: &[Option<&[u8]>],
) {
    if out.is_empty() {
        return;
    }
    let ranks = parts.len();
    macro_rules! integers {
        ($number:ty, $wide:ty) => {{
            let (same, mean) = (|x: $number| x, |sum: $wide| (sum / ranks as $wide) as $number);
            match reduction {
                Reduction::Sum => fold(out, parts, same, <$number>::wrapping_add, same),
                Reduction::Product => fold(out, parts, same, <$number>::wrapping_mul, same),
                Reduction::Min => fold(out, parts, same, Ord::min, same),
                Reduction::Max => fold(out, parts, same, Ord::max, same),
                Reduction::Average => fold(out, parts, <$wide>::from, |a, b| a + b, mean),
            }
        }};
    }
    macro_rules! floats {
        ($number:ty, $wide:ty, $narrow:expr) => {{
            let (widen, narrow) = (<$wide as From<$number>>::from, $narrow);
            // A NaN wins, where the standard library's functions would hide it.
            let min = |a: $wide, b: $wide| if b < a || b.is_nan() { b } else { a };
            let max = |a: $wide, b: $wide| if b > a || b.is_nan() { b } else { a };
            let mean = |sum: $wide| narrow(sum / ranks as $wide);
            match reduction {
                Reduction::Sum => fold(out, parts, widen, |a, b| a + b, narrow),
                Reduction::Product => fold(out, parts, widen, |a, b| a * b, narrow),
                Reduction::Min => fold(out, parts, widen, min, narrow),
                Reduction::Max => fold(out, parts, widen, max, narrow),
                Reduction::Average => fold(out, parts, widen, |a, b| a + b, mean),
            }
        }};
    }
    match data_type {
        DataType::I8 => integers!(i8, i64),
        DataType::I16 => integers!(i16, i64),
        DataType::I32 => integers!(i32, i64),
        DataType::I64 => integers!(i64, i128),
        DataType::U8 => integers!(u8, u64),
        DataType::U16 => integers!(u16, u64),
        DataType::U32 => integers!(u32, u64),
        DataType::U64 => integers!(u64, u128),
        DataType::F16 => floats!(f16, f32, f16::from_f32),
        DataType::Bf16 => floats!(bf16, f32, bf16::from_f32),
        DataType::F32 => floats!(f32, f32, std::convert::identity::<f32>),
        DataType::F64 => floats!(f64, f64, std::convert::identity::<f64>),
    }
}

/// Combines the parts as `Wide`, so that a narrow type is rounded only once.
fn fold<T: Pod, Wide: Copy + Default>(
    out: &mut [u8],
    parts: &[Option<&[u8]>],
    widen: impl Fn(T) -> Wide,
    combine: impl Fn(Wide, Wide) -> Wide,
    narrow: impl Fn(Wide) -> T,
) {
    let mut results = [Wide::default(); BLOCK];
    for (block, out) in cast_slice_mut::<u8, T>(out).chunks_mut(BLOCK).enumerate() {
        let results = &mut results[..out.len()];
        for (rank, part) in parts.iter().enumerate() {
            let part: &[T] = part.map_or(out, |part| &cast_slice(part)[block * BLOCK..]);
            let pairs = results.iter_mut().zip(part);
            if rank == 0 {
                pairs.for_each(|(result, x)| *result = widen(*x));
            } else {
                pairs.for_each(|(result, x)| *result = combine(*result, widen(*x)));
            }
        }
        out.iter_mut().zip(results).for_each(|(out, result)| *out = narrow(*result));
    }
}

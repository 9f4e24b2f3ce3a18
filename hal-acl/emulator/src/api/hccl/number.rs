//! HCCL's types of elements, and their arithmetic.

use std::convert::identity;
use std::ops::{Add, Mul};

use bytemuck::Pod;
use half::{bf16, f16};

use super::*;
use crate::config::is_310p;

const DATA_TYPE_INT8: u32 = 0;
const DATA_TYPE_INT16: u32 = 1;
const DATA_TYPE_INT32: u32 = 2;
const DATA_TYPE_FP16: u32 = 3;
const DATA_TYPE_FP32: u32 = 4;
const DATA_TYPE_INT64: u32 = 5;
const DATA_TYPE_BFP16: u32 = 11;
const REDUCE_SUM: u32 = 0;
const REDUCE_PROD: u32 = 1;
const REDUCE_MAX: u32 = 2;
const REDUCE_MIN: u32 = 3;

/// The size of an element, for a call that only moves it.
pub(super) fn element_size(data_type: u32) -> Result<usize> {
    const SIZES: [usize; 12] = [1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2];
    let size = SIZES.get(data_type as usize).filter(|_| !is_310p() || data_type != DATA_TYPE_BFP16);
    size.copied().ok_or_else(|| failure!(E_NOT_SUPPORT, "there is no type {data_type} here"))
}

/// Combines each element of the second list into the first.
pub(super) type Combine = Box<dyn Fn(&mut [u8], &[u8]) + Send + Sync>;

/// Each step rounds to the type itself.
pub(super) fn combiner(data_type: u32, reduction: u32) -> Result<Combine> {
    ensure!(reduction <= REDUCE_MIN, E_PARA, "there is no reduction {reduction}");
    let is_lacking = match data_type {
        DATA_TYPE_INT16 if is_310p() => reduction != REDUCE_SUM,
        DATA_TYPE_INT64 | DATA_TYPE_BFP16 if is_310p() => true,
        DATA_TYPE_INT16 | DATA_TYPE_BFP16 => reduction == REDUCE_PROD,
        _ => false,
    };
    macro_rules! of {
        ($word:ty, $add:expr, $multiply:expr) => {
            of!($word, identity, identity, $add, $multiply)
        };
        ($word:ty, $decode:expr, $encode:expr, $add:expr, $multiply:expr) => {
            elementwise::<$word>(move |a, b| {
                let [a, b] = [a, b].map($decode);
                $encode(match reduction {
                    REDUCE_SUM => $add(a, b),
                    REDUCE_PROD => $multiply(a, b),
                    REDUCE_MAX if b > a => b,
                    REDUCE_MIN if b < a => b,
                    _ => a,
                })
            })
        };
    }
    Ok(match Some(data_type).filter(|_| !is_lacking) {
        Some(DATA_TYPE_INT8) => of!(i8, i8::wrapping_add, i8::wrapping_mul),
        Some(DATA_TYPE_INT16) => of!(i16, i16::wrapping_add, i16::wrapping_mul),
        Some(DATA_TYPE_INT32) => of!(i32, i32::wrapping_add, i32::wrapping_mul),
        Some(DATA_TYPE_INT64) => of!(i64, i64::wrapping_add, i64::wrapping_mul),
        Some(DATA_TYPE_FP32) => of!(f32, f32::add, f32::mul),
        Some(DATA_TYPE_FP16) => of!(u16, f16::from_bits, f16::to_bits, f16::add, f16::mul),
        Some(DATA_TYPE_BFP16) => of!(u16, bf16::from_bits, bf16::to_bits, bf16::add, bf16::mul),
        _ => {
            return Err(failure!(
                E_NOT_SUPPORT,
                "no reduction {reduction} of type {data_type} here"
            ));
        }
    })
}

fn elementwise<T: Pod>(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Combine {
    Box::new(move |results, others| {
        let size = size_of::<T>();
        for (result, other) in results.chunks_exact_mut(size).zip(others.chunks_exact(size)) {
            let [a, b] = [&*result, other].map(bytemuck::pod_read_unaligned);
            result.copy_from_slice(bytemuck::bytes_of(&combine(a, b)));
        }
    })
}

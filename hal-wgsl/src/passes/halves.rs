//! Conversions between `f32` and `f16`, as integer and `f32` arithmetic. None of them meets a
//! subnormal `f32`, which processors handle slowly.

use crate::ir::{Binary, Builder, Compare, Type, Unary, Value};

/// The difference between the exponents' biases, in an `f32`'s exponent field.
const REBIAS: u32 = (127 - 15) << 23;
/// The bits of 2⁻¹⁴, the least normal `f16`.
const LEAST_NORMAL: u32 = REBIAS + (1 << 23);
const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0xff << 23;
const HALF_INFINITY: u32 = 0x7c00;

pub(super) fn from_half(b: &mut Builder, half: Value) -> Value {
    let size = b.with(Binary::And, half, 0x7fff);
    let shifted = b.with(Binary::Shl, size, 13);
    let normal = b.with(Binary::Add, shifted, REBIAS);
    let special = b.with(Binary::Or, shifted, EXPONENT);
    let count = b.convert(Type::F32, Unary::FromSigned, size);
    let subnormal = b.with(Binary::Mul, count, 2f64.powi(-24));
    let subnormal = b.bitcast(subnormal);

    let is_finite = b.test(Compare::SLt, size, HALF_INFINITY);
    let is_subnormal = b.test(Compare::SLt, size, 0x400);
    let bits = b.select(is_finite, normal, special);
    let bits = b.select(is_subnormal, subnormal, bits);
    let at_top = b.with(Binary::Shl, half, 16);
    with_sign(b, bits, at_top)
}

pub(super) fn to_half(b: &mut Builder, x: Value) -> Value {
    let bits = b.bitcast(x);
    let size = b.with(Binary::And, bits, !SIGN);
    // Adding just under a half rounds, and the last bit that is kept breaks a tie.
    let last = b.with(Binary::UShr, size, 13);
    let last = b.with(Binary::And, last, 1);
    let normal = b.with(Binary::Sub, size, REBIAS - 0xfff);
    let normal = b.add(normal, last);
    let normal = b.with(Binary::UShr, normal, 13);
    let normal = b.with(Binary::UMin, normal, HALF_INFINITY);
    // A float near a half counts in steps of 2⁻²⁴, as a subnormal `f16` does.
    let subnormal = b.bitcast(size);
    let subnormal = b.with(Binary::Add, subnormal, 0.5);
    let subnormal = b.bitcast(subnormal);
    let subnormal = b.with(Binary::Sub, subnormal, 0.5f32.to_bits());

    let is_subnormal = b.test(Compare::SLt, size, LEAST_NORMAL);
    let is_nan = b.compare(Compare::Ne, x, x);
    let half = b.select(is_subnormal, subnormal, normal);
    let half = b.replace_if(is_nan, 0x7e00.into(), half);
    let sign = b.with(Binary::UShr, bits, 16);
    let sign = b.with(Binary::And, sign, 0x8000);
    b.binary(Binary::Or, half, sign)
}

/// Adds and subtracts a number so large that the sum keeps only an `f16`'s digits.
pub(super) fn round_to_half(b: &mut Builder, x: Value) -> Value {
    let (bits, size) = (b.bitcast(x), b.unary(Unary::Abs, x));
    let power = b.with(Binary::And, bits, EXPONENT);
    let power = b.with(Binary::UMax, power, LEAST_NORMAL);
    let power = b.with(Binary::UMin, power, 65_536f32.to_bits());
    let large = b.with(Binary::Add, power, 13 << 23);
    let large = b.bitcast(large);
    let sum = b.add(size, large);
    let rounded = b.sub(sum, large);
    // What is too large for an `f16` overflows here, and the rest comes back unchanged.
    let raised = b.with(Binary::Mul, rounded, 2f64.powi(112));
    let rounded = b.with(Binary::Mul, raised, 2f64.powi(-112));
    let rounded = b.bitcast(rounded);
    with_sign(b, rounded, bits)
}

/// The float with the bits of `size` and the highest bit of `signed`.
fn with_sign(b: &mut Builder, size: Value, signed: Value) -> Value {
    let sign = b.with(Binary::And, signed, SIGN);
    let bits = b.binary(Binary::Or, size, sign);
    b.bitcast(bits)
}

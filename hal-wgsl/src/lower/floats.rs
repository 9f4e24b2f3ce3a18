//! The built-in functions of one component of a float.

use std::f64::consts::PI;

use naga::MathFunction as F;

use super::convert::resize;
use crate::ir::{Binary, Builder, Compare, Function, Op, Type, Unary, Value};

pub(super) fn function(b: &mut Builder, fun: F, arguments: &[Value]) -> Option<Value> {
    if let ([x], Some(op)) = (arguments, operation(fun)) {
        return Some(b.unary(op, *x));
    }
    Some(match (fun, arguments) {
        (F::Min, &[x, y]) => b.binary(Binary::Min, x, y),
        (F::Max, &[x, y]) => b.binary(Binary::Max, x, y),
        (F::Pow, &[x, y]) => b.binary(Binary::Pow, x, y),
        (F::Atan2, &[y, x]) => b.binary(Binary::Atan2, y, x),
        (F::Clamp, &[x, low, high]) => {
            let raised = b.binary(Binary::Max, x, low);
            b.binary(Binary::Min, raised, high)
        }
        (F::Saturate, &[x]) => clamp(b, x, 0.0, 1.0),
        (F::Radians, &[x]) => b.with(Binary::Mul, x, PI / 180.0),
        (F::Degrees, &[x]) => b.with(Binary::Mul, x, 180.0 / PI),
        (F::Fract, &[x]) => {
            let floor = b.unary(Unary::Floor, x);
            b.sub(x, floor)
        }
        (F::InverseSqrt, &[x]) => {
            let root = b.unary(Unary::Sqrt, x);
            b.div_into(1.0, root)
        }
        (F::Sign, &[x]) => {
            let zero = b.number(x, 0.0);
            let (is_above, is_below) = (b.compare(Compare::Lt, zero, x), b.test(Compare::Lt, x, 0));
            let sign = b.replace_if(is_above, 1.0, zero);
            b.replace_if(is_below, -1.0, sign)
        }
        (F::Step, &[edge, x]) => {
            let (is_past, zero) = (b.compare(Compare::Le, edge, x), b.number(x, 0.0));
            b.replace_if(is_past, 1.0, zero)
        }
        (F::Fma, &[x, y, z]) => b.define(b.ty(x), Op::MulAdd(x, y, z)),
        (F::Mix, &[x, y, share]) => {
            let rest = b.sub_from(1, share);
            let (x, y) = (b.mul(x, rest), b.mul(y, share));
            b.add(x, y)
        }
        (F::SmoothStep, &[low, high, x]) => {
            let (distance, range) = (b.sub(x, low), b.sub(high, low));
            let t = b.binary(Binary::Div, distance, range);
            let t = clamp(b, t, 0.0, 1.0);
            let (square, twice) = (b.mul(t, t), b.with(Binary::Mul, t, 2));
            let factor = b.sub_from(3, twice);
            b.mul(square, factor)
        }
        (F::Ldexp, &[x, exponent]) => ldexp(b, x, exponent),
        _ => return None,
    })
}

/// The functions that the IR has as they are.
fn operation(fun: F) -> Option<Unary> {
    Some(Unary::Math(match fun {
        F::Abs => return Some(Unary::Abs),
        F::Sqrt => return Some(Unary::Sqrt),
        F::Floor => return Some(Unary::Floor),
        F::Ceil => return Some(Unary::Ceil),
        F::Trunc => return Some(Unary::Trunc),
        F::Round => return Some(Unary::Round),
        F::QuantizeToF16 => return Some(Unary::RoundToHalf),
        F::Exp => Function::Exp,
        F::Exp2 => Function::Exp2,
        F::Log => Function::Log,
        F::Log2 => Function::Log2,
        F::Sin => Function::Sin,
        F::Cos => Function::Cos,
        F::Tan => Function::Tan,
        F::Asin => Function::Asin,
        F::Acos => Function::Acos,
        F::Atan => Function::Atan,
        F::Sinh => Function::Sinh,
        F::Cosh => Function::Cosh,
        F::Tanh => Function::Tanh,
        F::Asinh => Function::Asinh,
        F::Acosh => Function::Acosh,
        F::Atanh => Function::Atanh,
        _ => return None,
    }))
}

pub(super) fn clamp(b: &mut Builder, x: Value, low: f64, high: f64) -> Value {
    let raised = b.with(Binary::Max, x, low);
    b.with(Binary::Min, raised, high)
}

/// The fraction and the whole part.
pub(super) fn modf(b: &mut Builder, x: Value) -> (Value, Value) {
    let whole = b.unary(Unary::Trunc, x);
    (b.sub(x, whole), whole)
}

/// How a float's bits are laid out: the integer of its size, the bits of its fraction, and its bias.
fn format(ty: Type) -> (Type, i32, i32) {
    if ty == Type::F32 { (Type::I32, 23, 127) } else { (Type::I64, 52, 1023) }
}

/// The fraction, from a half up to 1, and the exponent.
pub(super) fn frexp(b: &mut Builder, x: Value) -> (Value, Value) {
    let (integer, digits, bias) = format(b.ty(x));
    let size = b.unary(Unary::Abs, x);
    let is_subnormal = b.test(Compare::Lt, size, 2f64.powi(1 - bias));
    let scaled = b.with(Binary::Mul, x, 2f64.powi(64));
    let normal = b.select(is_subnormal, scaled, x);
    let bits = b.bitcast(normal);

    let field = b.with(Binary::UShr, bits, digits);
    let field = resize(b, field, Type::I32, Unary::ZeroExtend);
    let field = b.with(Binary::And, field, 2 * bias + 1);
    let offset = b.word(bias as u32 - 1);
    let offset = b.replace_if(is_subnormal, f64::from(bias + 63), offset);
    let exponent = b.sub(field, offset);

    let others = b.constant(integer, !((2 * bias as u64 + 1) << digits));
    let half = b.constant(integer, (bias as u64 - 1) << digits);
    let fraction = b.binary(Binary::And, bits, others);
    let fraction = b.binary(Binary::Or, fraction, half);
    let fraction = b.bitcast(fraction);
    let is_zero = b.test(Compare::Eq, field, 0);
    (b.select(is_zero, x, fraction), b.replace_if(is_zero, 0.0, exponent))
}

/// Multiplies by three powers of two, since one cannot lead from the least float to the greatest.
fn ldexp(b: &mut Builder, mut x: Value, exponent: Value) -> Value {
    let (integer, digits, bias) = format(b.ty(x));
    let mut left = resize(b, exponent, Type::I32, Unary::SignExtend);
    for _ in 0..3 {
        let step = b.with(Binary::SMax, left, 1 - bias);
        let step = b.with(Binary::SMin, step, bias);
        left = b.sub(left, step);
        let field = b.with(Binary::Add, step, bias);
        let field = resize(b, field, integer, Unary::ZeroExtend);
        let power = b.with(Binary::Shl, field, digits);
        let power = b.bitcast(power);
        x = b.mul(x, power);
    }
    x
}

//! Writes out the common `f32` functions as arithmetic, for a generator that has no vector library.
//!
//! Each reduces its argument to a small interval, and sums a Taylor series there. Arguments that the
//! reduction cannot take, such as the logarithm of 0, jump to the library's function instead. The
//! formulas keep a NaN only if `Min` and `Max` give their first operand when it is one.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use smallvec::smallvec;

use super::copy::{Copier, Pass};
use super::halves;
use crate::ir::{
    Binary, Builder, Compare, Function, Input, Op, Program, Site, Statement, Type, Unary, Value,
};
use crate::refusal::Refusal;

/// Adding this to a float of less than 2²² rounds it, and leaves the integer in the low bits.
const ROUNDER: f64 = 12_582_912.0;
/// The high bits of ln 2, few enough that a product with an exponent is exact.
const LN_2_HIGH: f64 = 355.0 / 512.0;
/// π in three parts, likewise.
const PI_PARTS: [f64; 3] = [201.0 / 64.0, 2029.0 / 2_097_152.0, PI - 6_588_397.0 / 2_097_152.0];
/// The greatest angle that those reduce well.
const MAX_ANGLE: f64 = 65_536.0;

/// The program with no conversion of `f16` and no remainder, with the usual cases of `exp`, `log`, `pow`, `tanh`,
/// `sin` and `cos` of `f32` as arithmetic, and with a known size of subgroups.
///
/// It recurses as deep as the program nests, so it belongs in [`compiling`](crate::front::compiling).
pub fn without_library_calls(program: &Program, subgroup_size: u32) -> hal_core::Result<Program> {
    Approximate { subgroup_size }.run(program).map_err(Refusal::into_error)
}

/// An index is often taken apart by both `/` and `%`, which can then share one division.
fn remainder(b: &mut Builder, division: Binary, x: Value, y: Value) -> Value {
    let quotient = b.binary(division, x, y);
    let covered = b.mul(quotient, y);
    b.sub(x, covered)
}

struct Approximate {
    subgroup_size: u32,
}

impl Pass for Approximate {
    fn program(&mut self, copier: &mut Copier) {
        let size = copier.b.word(self.subgroup_size);
        for value in copier.old.values() {
            if copier.old.op(value) == Op::Input(Input::SubgroupSize) {
                copier.set(value, size);
            }
        }
        copier.body(self, &copier.old.body);
    }

    fn statement(&mut self, copier: &mut Copier, statement: &Statement) {
        let &Statement::Define(value) = statement else { return copier.statement(self, statement) };
        let (ty, op) = (copier.old.ty(value), copier.op(value));
        let b = &mut copier.b;
        let new = match op {
            Op::Unary(Unary::FromHalf, x) => halves::from_half(b, x),
            Op::Unary(Unary::ToHalf, x) => halves::to_half(b, x),
            Op::Unary(Unary::RoundToHalf, x) => halves::round_to_half(b, x),
            Op::Binary(Binary::URem, x, y) => remainder(b, Binary::UDiv, x, y),
            Op::Binary(Binary::SRem, x, y) => remainder(b, Binary::SDiv, x, y),
            _ if ty != Type::F32 => b.define(ty, op),
            Op::Unary(Unary::Math(Function::Exp), x) => exp(b, x),
            Op::Unary(Unary::Math(Function::Exp2), x) => exp2(b, x),
            Op::Unary(Unary::Math(Function::Tanh), x) => tanh(b, x),
            Op::Unary(Unary::Math(function @ (Function::Log | Function::Log2)), x) => {
                let (is_usual, result) = (is_positive_normal(b, x), log(b, x, function));
                or_library(b, is_usual, result, op)
            }
            Op::Unary(Unary::Math(function @ (Function::Sin | Function::Cos)), x) => {
                let size = b.unary(Unary::Abs, x);
                let (is_usual, result) =
                    (b.test(Compare::Le, size, MAX_ANGLE), wave(b, x, function));
                or_library(b, is_usual, result, op)
            }
            Op::Binary(Binary::Pow, x, y) => {
                let log = log(b, x, Function::Log2);
                let exponent = b.mul(y, log);
                let (is_usual, result) = (is_positive_normal(b, x), exp2(b, exponent));
                or_library(b, is_usual, result, op)
            }
            _ => b.define(ty, op),
        };
        copier.set(value, new);
    }
}

fn or_library(b: &mut Builder, is_usual: Value, result: Value, op: Op) -> Value {
    let done = b.begin_block();
    b.jump_if(Some(is_usual), done, smallvec![result], Site::default());
    let exact = b.define(Type::F32, op);
    b.jump(done, smallvec![exact]);
    b.end_block(done, &[Type::F32])[0]
}

fn mul_add(b: &mut Builder, x: Value, y: Value, z: Value) -> Value {
    b.define(Type::F32, Op::MulAdd(x, y, z))
}

/// `x * factor + z`.
fn scale_add(b: &mut Builder, x: Value, factor: f64, z: Value) -> Value {
    let factor = b.number(x, factor);
    mul_add(b, x, factor, z)
}

/// The polynomial with these coefficients, lowest first.
fn polynomial(b: &mut Builder, x: Value, coefficients: &[f64]) -> Value {
    let coefficients: Vec<_> = coefficients.iter().rev().map(|&it| b.number(x, it)).collect();
    coefficients[1..].iter().fold(coefficients[0], |sum, &next| mul_add(b, sum, x, next))
}

fn clamp(b: &mut Builder, x: Value, low: f64, high: f64) -> Value {
    let raised = b.with(Binary::Max, x, low);
    b.with(Binary::Min, raised, high)
}

/// The whole number nearest to `x * factor`, and an integer that has it in its low bits.
fn nearest(b: &mut Builder, x: Value, factor: f64) -> (Value, Value) {
    let rounder = b.number(x, ROUNDER);
    let shifted = scale_add(b, x, factor, rounder);
    (b.sub(shifted, rounder), b.bitcast(shifted))
}

/// Writes `x` as `n ln 2 + r`. Gives `n` as [`nearest`] does, and `exp(r) - 1`.
fn reduce_exponent(b: &mut Builder, x: Value) -> (Value, Value) {
    let (whole, n) = nearest(b, x, LOG2_E);
    let r = scale_add(b, whole, -LN_2_HIGH, x);
    let r = scale_add(b, whole, LN_2_HIGH - LN_2, r);
    (n, small_exp_minus_one(b, r))
}

fn small_exp_minus_one(b: &mut Builder, r: Value) -> Value {
    let higher = polynomial(b, r, &[2.0, 6.0, 24.0, 120.0, 720.0, 5040.0].map(f64::recip));
    let square = b.mul(r, r);
    mul_add(b, square, higher, r)
}

/// The power of two whose exponent is in the low nine bits of `n`.
fn power_of_two(b: &mut Builder, n: Value) -> Value {
    let field = b.with(Binary::Shl, n, 23);
    let bits = b.with(Binary::Add, field, 1f32.to_bits());
    b.bitcast(bits)
}

/// `(1 + fraction) * 2ⁿ`, in two steps so that it can overflow or become subnormal.
fn scaled(b: &mut Builder, n: Value, fraction: Value) -> Value {
    let half = b.with(Binary::UShr, n, 1);
    let rest = b.sub(n, half);
    let (first, second) = (power_of_two(b, half), power_of_two(b, rest));
    let partly = mul_add(b, fraction, first, first);
    b.mul(partly, second)
}

/// Makes the result 0 where it would be anyway. Reaching 0 by underflow is many times as slow, and
/// softmax does it for every masked score.
fn exp_from(
    b: &mut Builder,
    x: Value,
    least: f64,
    of: impl Fn(&mut Builder, Value) -> Value,
) -> Value {
    let is_zero = b.test(Compare::Lt, x, least);
    let x = b.replace_if(is_zero, 0.0, x);
    let x = b.with(Binary::Min, x, -least);
    let result = of(b, x);
    b.replace_if(is_zero, 0.0, result)
}

fn exp(b: &mut Builder, x: Value) -> Value {
    exp_from(b, x, -104.0, |b, x| {
        let (n, fraction) = reduce_exponent(b, x);
        scaled(b, n, fraction)
    })
}

fn exp2(b: &mut Builder, x: Value) -> Value {
    exp_from(b, x, -150.0, |b, x| {
        let (whole, n) = nearest(b, x, 1.0);
        let r = b.sub(x, whole);
        let r = b.with(Binary::Mul, r, LN_2);
        let fraction = small_exp_minus_one(b, r);
        scaled(b, n, fraction)
    })
}

/// `m / (m + 2)`, where `m = exp(2x) - 1` keeps its precision near 0.
fn tanh(b: &mut Builder, x: Value) -> Value {
    let twice = b.add(x, x);
    let twice = clamp(b, twice, -20.0, 20.0);
    let (n, fraction) = reduce_exponent(b, twice);
    let power = power_of_two(b, n);
    let below = b.with(Binary::Sub, power, 1);
    let m = mul_add(b, fraction, power, below);
    let divisor = b.with(Binary::Add, m, 2);
    b.binary(Binary::Div, m, divisor)
}

fn is_positive_normal(b: &mut Builder, x: Value) -> Value {
    let (bits, least) = (b.bitcast(x), f32::MIN_POSITIVE.to_bits());
    let above = b.with(Binary::Sub, bits, least);
    b.test(Compare::ULt, above, f32::INFINITY.to_bits() - least)
}

/// Writes `x` as `2ⁿ m` with `m` near 1, and takes `ln m` as `2 atanh((m - 1) / (m + 1))`.
fn log(b: &mut Builder, x: Value, function: Function) -> Value {
    let bits = b.bitcast(x);
    let centred = b.with(Binary::Sub, bits, std::f32::consts::FRAC_1_SQRT_2.to_bits());
    let n = b.with(Binary::SShr, centred, 23);
    let field = b.with(Binary::Shl, n, 23);
    let m = b.sub(bits, field);
    let (m, n) = (b.bitcast(m), b.convert(Type::F32, Unary::FromSigned, n));
    let (below, above) = (b.with(Binary::Sub, m, 1), b.with(Binary::Add, m, 1));
    let s = b.binary(Binary::Div, below, above);
    let square = b.mul(s, s);
    // With `2s = below - s * below`, the first term has no rounding error.
    let higher = polynomial(b, square, &[3.0, 5.0, 7.0, 9.0].map(|it| 2.0 / it));
    let opposite = b.sub_from(1, m);
    let correction = mul_add(b, square, higher, opposite);
    let small = mul_add(b, s, correction, below);
    if function == Function::Log2 {
        return scale_add(b, small, LOG2_E, n);
    }
    let low = scale_add(b, n, LN_2 - LN_2_HIGH, small);
    scale_add(b, n, LN_2_HIGH, low)
}

/// The sine or the cosine, from the distance to its nearest zero.
fn wave(b: &mut Builder, x: Value, function: Function) -> Value {
    let is_cosine = function == Function::Cos;
    let ahead = if is_cosine { b.with(Binary::Add, x, PI / 2.0) } else { x };
    let (whole, n) = nearest(b, ahead, FRAC_1_PI);
    let turns = if is_cosine { b.with(Binary::Sub, whole, 0.5) } else { whole };
    let r = PI_PARTS.iter().fold(x, |r, part| scale_add(b, turns, -part, r));
    let square = b.mul(r, r);
    let factorials = [-6.0, 120.0, -5040.0, 362_880.0, -39_916_800.0, 6_227_020_800.0];
    let higher = polynomial(b, square, &factorials.map(f64::recip));
    let cube = b.mul(r, square);
    let sine = mul_add(b, cube, higher, r);
    let sine = clamp(b, sine, -1.0, 1.0);
    let (bits, sign) = (b.bitcast(sine), b.with(Binary::Shl, n, 31));
    let signed = b.binary(Binary::Xor, bits, sign);
    b.bitcast(signed)
}

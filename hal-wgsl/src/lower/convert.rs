//! Conversions between numbers, by value and by bits.

use naga::{Scalar, ScalarKind};

use super::expression::Operand;
use super::layout::{Ty, type_of, unavailable};
use super::term::Term;
use super::{Lowering, Result};
use crate::ir::{Binary, Builder, Compare, Type, Unary, Value, Values};

impl Lowering<'_> {
    pub(super) fn conversion(&mut self, operand: Operand, to: Scalar) -> Result<Term> {
        if to.width == 2 && to != Scalar::F16 {
            return Err(unavailable("16-bit integers"));
        }
        let (scalars, ty) = (self.term(operand)?.scalars(), self.ty(operand)?);
        let from = ty.scalar()?;
        let scalars: Values =
            scalars.into_iter().map(|a| convert(&mut self.b, from, to, a)).collect();
        Ok(Term::shaped(ty, &scalars))
    }

    /// Cuts the operand into pieces of the narrower scalar's width, and joins those again.
    pub(super) fn bitcast(&mut self, operand: Operand, to: Ty) -> Result<Term> {
        let (from, to) = (self.ty(operand)?.scalar()?, to.scalar()?);
        let (scalars, b) = (self.term(operand)?.scalars(), &mut self.b);
        let narrow = from.width.min(to.width);
        let (step, integer) =
            (8 * u32::from(narrow), |width| type_of(Scalar { width, ..Scalar::U32 }));
        let mut pieces = Values::new();
        for value in scalars {
            let bits = match from.kind {
                _ if from == Scalar::F16 => b.convert(Type::I32, Unary::ToHalf, value),
                ScalarKind::Float => b.bitcast(value),
                _ => value,
            };
            for piece in 0..u32::from(from.width / narrow) {
                let shifted = b.with(Binary::UShr, bits, piece * step);
                pieces.push(resize(b, shifted, integer(narrow), Unary::ZeroExtend));
            }
        }
        let mut results = Values::new();
        for pieces in pieces.chunks(usize::from(to.width / narrow)) {
            let mut bits = b.constant(integer(to.width), 0);
            for (position, &piece) in (0..).zip(pieces) {
                let piece = resize(b, piece, integer(to.width), Unary::ZeroExtend);
                let shifted = b.with(Binary::Shl, piece, position * step);
                bits = b.binary(Binary::Or, bits, shifted);
            }
            results.push(match to.kind {
                _ if to == Scalar::F16 => b.convert(Type::F32, Unary::FromHalf, bits),
                ScalarKind::Float => b.bitcast(bits),
                _ => bits,
            });
        }
        Ok(Term::of(results))
    }
}

/// An integer with another width.
pub(super) fn resize(b: &mut Builder, value: Value, to: Type, extend: Unary) -> Value {
    match (b.ty(value), to) {
        (Type::I32, Type::I64) => b.convert(to, extend, value),
        (Type::I64, Type::I32) => b.convert(to, Unary::Truncate, value),
        _ => value,
    }
}

pub(super) fn convert(b: &mut Builder, from: Scalar, to: Scalar, value: Value) -> Value {
    use ScalarKind::{Bool, Float, Sint};
    let ty = type_of(to);
    let converted = match (from.kind, to.kind) {
        _ if from == to => return value,
        (Bool, _) => {
            let zero = b.constant(ty, 0);
            return b.replace_if(value, 1.0, zero);
        }
        (_, Bool) => b.test(Compare::Ne, value, 0),
        (Float, Float) if b.ty(value) == ty => value,
        (Float, Float) => b.convert(ty, Unary::ConvertFloat, value),
        (Float, _) => to_integer(b, value, to),
        (Sint, Float) => b.convert(ty, Unary::FromSigned, value),
        (_, Float) => b.convert(ty, Unary::FromUnsigned, value),
        (Sint, _) => resize(b, value, ty, Unary::SignExtend),
        _ => resize(b, value, ty, Unary::ZeroExtend),
    };
    if to == Scalar::F16 { b.unary(Unary::RoundToHalf, converted) } else { converted }
}

/// WGSL saturates at the greatest integer that the float can hold too, such as 2147483520.
fn to_integer(b: &mut Builder, mut value: Value, to: Scalar) -> Value {
    let is_signed = to.kind == ScalarKind::Sint;
    let bits = 8 * i32::from(to.width) - i32::from(is_signed);
    let digits = if b.ty(value) == Type::F32 { 24 } else { 53 };
    if bits > digits {
        let greatest = b.number(value, 2f64.powi(bits) - 2f64.powi(bits - digits));
        let is_above = b.compare(Compare::Lt, greatest, value);
        value = b.select(is_above, greatest, value);
    }
    b.convert(type_of(to), if is_signed { Unary::ToSigned } else { Unary::ToUnsigned }, value)
}

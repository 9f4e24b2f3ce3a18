//! What an operation gives for constants.

use half::f16;

use super::{Binary, Compare, Function, Op, Program, Type, Unary, Value};

/// The bits of the result, if `known` has those of every operand.
pub(crate) fn evaluate(
    program: &Program,
    ty: Type,
    op: Op,
    known: impl Fn(Value) -> Option<u64>,
) -> Option<u64> {
    let number = |value| Some(Number { ty: program.ty(value), bits: known(value)? });
    let bits = match op {
        Op::Constant(bits) => bits,
        Op::Input(_) | Op::Result => return None,
        _ if program.is_loose(ty, op) => return None,
        Op::Unary(op, a) => unary(ty, op, number(a)?),
        Op::Binary(op, a, b) if ty.is_float() => {
            float_bits(ty, op.of_floats(number(a)?.float(), number(b)?.float()))
        }
        Op::Binary(op, a, b) => op.of_integers(ty, known(a)?, known(b)?)?,
        Op::Compare(op, a, b) => compare(op, number(a)?, number(b)?).into(),
        Op::Select(condition, yes, no) => known(if known(condition)? == 1 { yes } else { no })?,
        Op::MulAdd(a, b, c) => {
            float_bits(ty, number(a)?.float() * number(b)?.float() + number(c)?.float())
        }
    };
    Some(bits & ty.all_ones())
}

#[derive(Clone, Copy)]
struct Number {
    ty: Type,
    bits: u64,
}

impl Number {
    fn signed(self) -> i64 {
        if self.ty == Type::I32 { (self.bits as i32).into() } else { self.bits.cast_signed() }
    }

    fn float(self) -> f64 {
        match self.ty {
            Type::F32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        }
    }
}

fn float_bits(ty: Type, number: f64) -> u64 {
    if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
}

fn unary(to: Type, op: Unary, a: Number) -> u64 {
    let (width, float) = (8 * a.ty.size(), |number| float_bits(to, number));
    let sign = 1 << (width - 1);
    let half = || f16::from_f32(f32::from_bits(a.bits as u32));
    match op {
        Unary::Not => !a.bits,
        Unary::Negate => a.bits ^ sign,
        Unary::Abs => a.bits & !sign,
        Unary::Sqrt => float(a.float().sqrt()),
        Unary::Floor => float(a.float().floor()),
        Unary::Ceil => float(a.float().ceil()),
        Unary::Trunc => float(a.float().trunc()),
        Unary::Round => float(a.float().round_ties_even()),
        Unary::CountOnes => a.bits.count_ones().into(),
        Unary::LeadingZeros => (a.bits.leading_zeros() - (64 - width)).into(),
        Unary::TrailingZeros => a.bits.trailing_zeros().min(width).into(),
        Unary::ReverseBits => a.bits.reverse_bits() >> (64 - width),
        Unary::Bitcast | Unary::ZeroExtend | Unary::Truncate => a.bits,
        Unary::SignExtend => a.signed().cast_unsigned(),
        Unary::ConvertFloat => float(a.float()),
        // Going through an `f64` would round twice.
        Unary::FromSigned if to == Type::F32 => (a.signed() as f32).to_bits().into(),
        Unary::FromUnsigned if to == Type::F32 => (a.bits as f32).to_bits().into(),
        Unary::FromSigned => float(a.signed() as f64),
        Unary::FromUnsigned => float(a.bits as f64),
        Unary::ToSigned if to == Type::I32 => (a.float() as i32).cast_unsigned().into(),
        Unary::ToUnsigned if to == Type::I32 => (a.float() as u32).into(),
        Unary::ToSigned => (a.float() as i64).cast_unsigned(),
        Unary::ToUnsigned => a.float() as u64,
        Unary::FromHalf => f16::from_bits(a.bits as u16).to_f32().to_bits().into(),
        Unary::ToHalf => half().to_bits().into(),
        Unary::RoundToHalf => half().to_f32().to_bits().into(),
        Unary::Math(function) => float(function.of(a.float())),
    }
}

fn compare(op: Compare, a: Number, b: Number) -> bool {
    match op {
        Compare::Eq if a.ty.is_float() => a.float() == b.float(),
        Compare::Ne if a.ty.is_float() => a.float() != b.float(),
        Compare::Eq => a.bits == b.bits,
        Compare::Ne => a.bits != b.bits,
        Compare::ULt => a.bits < b.bits,
        Compare::ULe => a.bits <= b.bits,
        Compare::SLt => a.signed() < b.signed(),
        Compare::SLe => a.signed() <= b.signed(),
        Compare::Lt => a.float() < b.float(),
        Compare::Le => a.float() <= b.float(),
    }
}

impl Binary {
    /// The result for two floats. It is NaN for an operation on integers.
    pub fn of_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Pow => a.powf(b),
            Self::Atan2 => a.atan2(b),
            _ => f64::NAN,
        }
    }

    /// The result for two integers or `Bool`s, unless it has none.
    pub fn of_integers(self, ty: Type, a: u64, b: u64) -> Option<u64> {
        let (x, y) = (Number { ty, bits: a }.signed(), Number { ty, bits: b }.signed());
        let count = b % u64::from(8 * ty.size());
        let bits = match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::MulHigh => a.wrapping_mul(b) >> 32,
            Self::UDiv => a.checked_div(b)?,
            Self::URem => a.checked_rem(b)?,
            Self::SDiv => x.checked_div(y)?.cast_unsigned(),
            Self::SRem => x.checked_rem(y)?.cast_unsigned(),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << count,
            Self::UShr => a >> count,
            Self::SShr => (x >> count).cast_unsigned(),
            Self::UMin => a.min(b),
            Self::UMax => a.max(b),
            Self::SMin => x.min(y).cast_unsigned(),
            Self::SMax => x.max(y).cast_unsigned(),
            Self::Div | Self::Min | Self::Max | Self::Pow | Self::Atan2 => return None,
        };
        Some(bits & ty.all_ones())
    }
}

impl Function {
    /// The function's value.
    pub fn of(self, x: f64) -> f64 {
        match self {
            Self::Exp => x.exp(),
            Self::Exp2 => x.exp2(),
            Self::Log => x.ln(),
            Self::Log2 => x.log2(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            Self::Asinh => x.asinh(),
            Self::Acosh => x.acosh(),
            Self::Atanh => x.atanh(),
        }
    }
}

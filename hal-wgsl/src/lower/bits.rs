//! The built-in functions of integers, and those that pack vectors into words.

use naga::MathFunction as F;

use super::floats::clamp;
use super::operators::dot;
use crate::ir::{Binary, Builder, Compare, Type, Unary, Value, Values};

/// A function of one component.
pub(super) fn function(b: &mut Builder, fun: F, is_signed: bool, x: &[Value]) -> Option<Value> {
    let (min, max) =
        if is_signed { (Binary::SMin, Binary::SMax) } else { (Binary::UMin, Binary::UMax) };
    let width = 8 * b.ty(x[0]).size();
    Some(match (fun, x) {
        (F::Abs, &[x]) if is_signed => {
            let opposite = b.sub_from(0, x);
            b.binary(max, x, opposite)
        }
        (F::Abs, &[x]) => x,
        (F::Min, &[x, y]) => b.binary(min, x, y),
        (F::Max, &[x, y]) => b.binary(max, x, y),
        (F::Clamp, &[x, low, high]) => {
            let raised = b.binary(max, x, low);
            b.binary(min, raised, high)
        }
        (F::Sign, &[x]) => {
            let raised = b.with(max, x, -1);
            b.with(min, raised, 1)
        }
        (F::CountOneBits, &[x]) => b.unary(Unary::CountOnes, x),
        (F::CountLeadingZeros, &[x]) => b.unary(Unary::LeadingZeros, x),
        (F::CountTrailingZeros, &[x]) => b.unary(Unary::TrailingZeros, x),
        (F::ReverseBits, &[x]) => b.unary(Unary::ReverseBits, x),
        (F::FirstTrailingBit, &[x]) => first_trailing_bit(b, x),
        (F::FirstLeadingBit, &[x]) => {
            let sign =
                if is_signed { b.with(Binary::SShr, x, width - 1) } else { b.number(x, 0.0) };
            let unlike_sign = b.binary(Binary::Xor, x, sign);
            let zeros = b.unary(Unary::LeadingZeros, unlike_sign);
            b.sub_from(width - 1, zeros)
        }
        (F::ExtractBits, &[x, offset, count]) => {
            let (offset, spare, is_empty) = field(b, width, offset, count);
            let above = b.sub(spare, offset);
            let at_top = b.binary(Binary::Shl, x, above);
            let bits = b.binary(if is_signed { Binary::SShr } else { Binary::UShr }, at_top, spare);
            b.replace_if(is_empty, 0.0, bits)
        }
        (F::InsertBits, &[x, new, offset, count]) => {
            let (offset, spare, is_empty) = field(b, width, offset, count);
            let ones = b.number(x, -1.0);
            let mask = b.binary(Binary::UShr, ones, spare);
            let mask = b.binary(Binary::Shl, mask, offset);
            let mask = b.replace_if(is_empty, 0.0, mask);
            let new = b.binary(Binary::Shl, new, offset);
            let changes = b.binary(Binary::Xor, x, new);
            let changes = b.binary(Binary::And, changes, mask);
            b.binary(Binary::Xor, x, changes)
        }
        _ => return None,
    })
}

fn first_trailing_bit(b: &mut Builder, x: Value) -> Value {
    let (zeros, is_zero) = (b.unary(Unary::TrailingZeros, x), b.test(Compare::Eq, x, 0));
    b.replace_if(is_zero, -1.0, zeros)
}

/// Cuts a bit field to the width. Gives its offset, the bits outside it, and whether it is empty.
fn field(b: &mut Builder, width: u32, offset: Value, count: Value) -> (Value, Value, Value) {
    let offset = b.with(Binary::UMin, offset, width);
    let room = b.sub_from(width, offset);
    let count = b.binary(Binary::UMin, count, room);
    (offset, b.sub_from(width, count), b.test(Compare::Eq, count, 0))
}

/// A function that packs or unpacks a word.
pub(super) fn packing(b: &mut Builder, fun: F, arguments: &[Values]) -> Option<Values> {
    let (x, word) = (&arguments[0], arguments[0][0]);
    let packed = match fun {
        F::Pack4x8snorm => pack(b, x, |b, x| normalized(b, x, -1.0, 127.0)),
        F::Pack4x8unorm => pack(b, x, |b, x| normalized(b, x, 0.0, 255.0)),
        F::Pack2x16snorm => pack(b, x, |b, x| normalized(b, x, -1.0, 32767.0)),
        F::Pack2x16unorm => pack(b, x, |b, x| normalized(b, x, 0.0, 65535.0)),
        F::Pack2x16float => pack(b, x, |b, x| b.convert(Type::I32, Unary::ToHalf, x)),
        F::Pack4xI8 | F::Pack4xU8 => pack(b, x, |_, x| x),
        F::Pack4xU8Clamp => pack(b, x, |b, x| b.with(Binary::UMin, x, 255)),
        F::Pack4xI8Clamp => pack(b, x, |b, x| {
            let raised = b.with(Binary::SMax, x, -128);
            b.with(Binary::SMin, raised, 127)
        }),
        F::Dot4I8Packed | F::Dot4U8Packed => {
            let is_signed = fun == F::Dot4I8Packed;
            let (x, y) = (unpack(b, word, 4, is_signed), unpack(b, arguments[1][0], 4, is_signed));
            dot(b, &x, &y)
        }
        F::Unpack4xI8 => return Some(unpack(b, word, 4, true)),
        F::Unpack4xU8 => return Some(unpack(b, word, 4, false)),
        F::Unpack4x8snorm => return Some(unpack_normalized(b, word, 4, true)),
        F::Unpack4x8unorm => return Some(unpack_normalized(b, word, 4, false)),
        F::Unpack2x16snorm => return Some(unpack_normalized(b, word, 2, true)),
        F::Unpack2x16unorm => return Some(unpack_normalized(b, word, 2, false)),
        F::Unpack2x16float => {
            let halves = [word, b.with(Binary::UShr, word, 16)].into_iter();
            return Some(halves.map(|half| b.convert(Type::F32, Unary::FromHalf, half)).collect());
        }
        _ => return None,
    };
    Some(Values::from_slice(&[packed]))
}

fn pack(b: &mut Builder, all: &[Value], field: impl Fn(&mut Builder, Value) -> Value) -> Value {
    let width = 32 / all.len() as u32;
    (0..).zip(all).fold(b.word(0), |word, (position, &component)| {
        let bits = field(b, component);
        let bits = b.with(Binary::And, bits, (1u32 << width) - 1);
        let bits = b.with(Binary::Shl, bits, position * width);
        b.binary(Binary::Or, word, bits)
    })
}

fn normalized(b: &mut Builder, x: Value, low: f64, scale: f64) -> Value {
    let x = clamp(b, x, low, 1.0);
    let scaled = b.with(Binary::Mul, x, scale);
    let raised = b.with(Binary::Add, scaled, 0.5);
    let rounded = b.unary(Unary::Floor, raised);
    b.convert(Type::I32, Unary::ToSigned, rounded)
}

fn unpack(b: &mut Builder, word: Value, count: u32, is_signed: bool) -> Values {
    let width = 32 / count;
    let field = |position: u32| {
        let at_top = b.with(Binary::Shl, word, 32 - width * (position + 1));
        b.with(if is_signed { Binary::SShr } else { Binary::UShr }, at_top, 32 - width)
    };
    (0..count).map(field).collect()
}

fn unpack_normalized(b: &mut Builder, word: Value, count: u32, is_signed: bool) -> Values {
    let greatest = (1u32 << (32 / count - u32::from(is_signed))) - 1;
    let fields = unpack(b, word, count, is_signed);
    let each = |field| {
        let number = b.convert(Type::F32, Unary::FromSigned, field);
        let share = b.with(Binary::Div, number, greatest);
        if is_signed { b.with(Binary::Max, share, -1) } else { share }
    };
    fields.into_iter().map(each).collect()
}

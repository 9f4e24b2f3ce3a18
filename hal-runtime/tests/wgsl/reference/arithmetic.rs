//! Operators and built-in functions, as the WGSL specification defines them.

use super::Value;
use crate::ast::Op;
use crate::types::{Number, ONE, Scalar, Type};

/// `None` stands for a float that a backend might round.
pub(super) type Exact<T> = Option<T>;

pub(super) fn apply(op: &Op, ty: &Type, types: &[&Type], args: &[Value]) -> Exact<Value> {
    match op {
        Op::Construct if args.len() == 1 && args[0].len() == 1 => {
            return Some(vec![args[0][0]; ty.count()]);
        }
        Op::Construct => return Some(args.concat()),
        Op::Swizzle(picks) => return Some(picks.iter().map(|&pick| args[0][pick]).collect()),
        _ => {}
    }
    let (from, to) = (types[0].scalar(), ty.scalar());
    match (op, types) {
        (Op::Binary("*"), [Type::Matrix(_, inner, _), Type::Matrix(..) | Type::Vector(..)])
        | (Op::Binary("*"), [Type::Vector(_, inner), Type::Matrix(..)])
        | (Op::Builtin("dot"), [Type::Vector(_, inner), _]) => product(to, *inner, args),
        (Op::Builtin("transpose"), [Type::Matrix(_, columns, rows)]) => {
            Some((0..columns * rows).map(|i| args[0][i % columns * rows + i / columns]).collect())
        }
        (Op::Builtin("all"), _) => Some(vec![args[0].iter().all(|&n| n != 0).into()]),
        (Op::Builtin("any"), _) => Some(vec![args[0].iter().any(|&n| n != 0).into()]),
        _ => (0..ty.count())
            .map(|i| {
                // A scalar beside a vector counts for each component.
                let arg = |k: usize| args.get(k).map_or(0, |arg| arg[i % arg.len()]);
                let result = match *op {
                    Op::Convert => convert(from, to, arg(0)),
                    Op::Unary("-") => -arg(0),
                    Op::Unary("!") => 1 - arg(0),
                    Op::Unary(_) => !arg(0),
                    Op::Binary(op) => binary(op, from, arg(0), arg(1))?,
                    Op::Builtin(name) => builtin(name, from, [arg(0), arg(1), arg(2), arg(3)])?,
                    _ => arg(0),
                };
                fit(to, result)
            })
            .collect(),
    }
}

/// Wraps an integer. A float must stay so small that the order of a sum cannot matter.
fn fit(scalar: Scalar, number: Number) -> Exact<Number> {
    match scalar {
        Scalar::F16 => (number.abs() <= 128 * ONE).then_some(number),
        Scalar::F32 | Scalar::F64 => (number.abs() <= 32_768 * ONE).then_some(number),
        _ => Some(scalar.wrap(number)),
    }
}

/// The product of two matrices that are stored by columns. A vector is one row or one column.
fn product(scalar: Scalar, inner: usize, args: &[Value]) -> Exact<Value> {
    let (rows, columns) = (args[0].len() / inner, args[1].len() / inner);
    let cell = |row: usize, column: usize| {
        let (mut sum, mut magnitude) = (0, 0);
        for k in 0..inner {
            let term = binary("*", scalar, args[0][k * rows + row], args[1][column * inner + k])?;
            sum += term;
            magnitude += term.abs();
        }
        fit(scalar, magnitude).and(fit(scalar, sum))
    };
    (0..rows * columns).map(|i| cell(i % rows, i / rows)).collect()
}

fn convert(from: Scalar, to: Scalar, number: Number) -> Number {
    match (from.is_float(), to.is_float()) {
        _ if to == Scalar::Bool => (number != 0).into(),
        (true, false) if to.is_unsigned() => (number / ONE).max(0),
        (true, false) => number / ONE,
        (false, true) => number * ONE,
        _ => number,
    }
}

fn binary(op: &str, scalar: Scalar, a: Number, b: Number) -> Exact<Number> {
    Some(match op {
        "+" => a + b,
        "-" => a - b,
        "*" if scalar.is_float() => fit(scalar, (a * b % ONE == 0).then_some(a * b / ONE)?)?,
        "*" => scalar.wrap(a.wrapping_mul(b)),
        // The least integer divided by -1 wraps to itself, which is what WGSL wants.
        "/" => a.checked_div(b).unwrap_or(a),
        "%" => a.checked_rem(b).unwrap_or(0),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" => a << (b % Number::from(scalar.bits())),
        ">>" => a >> (b % Number::from(scalar.bits())),
        "<" => (a < b).into(),
        "<=" => (a <= b).into(),
        ">" => (a > b).into(),
        ">=" => (a >= b).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        _ => panic!("the reference lacks the operator {op}"),
    })
}

fn builtin(name: &str, scalar: Scalar, [a, b, c, d]: [Number; 4]) -> Exact<Number> {
    let field = |offset: Number, count: Number| (offset.min(32), count.min(32 - offset.min(32)));
    Some(match name {
        "abs" => a.abs(),
        "sign" => a.signum() * scalar.one(),
        "min" => a.min(b),
        "max" => a.max(b),
        "clamp" => a.max(b).min(c),
        "select" => [a, b][c as usize],
        "floor" => a.div_euclid(ONE) * ONE,
        "ceil" => -(-a).div_euclid(ONE) * ONE,
        "trunc" => a / ONE * ONE,
        "round" => (a as f64 / ONE as f64).round_ties_even() as Number * ONE,
        "fract" => a.rem_euclid(ONE),
        "step" => Number::from(a <= b) * ONE,
        "fma" => binary("*", scalar, a, b)? + c,
        "countOneBits" => (a as u32).count_ones().into(),
        "countLeadingZeros" => (a as u32).leading_zeros().into(),
        "countTrailingZeros" => (a as u32).trailing_zeros().into(),
        "reverseBits" => (a as u32).reverse_bits().into(),
        "firstLeadingBit" => a.max(!a).checked_ilog2().map_or(-1, Number::from),
        "firstTrailingBit" if a == 0 => -1,
        "firstTrailingBit" => a.trailing_zeros().into(),
        "extractBits" => match field(b, c) {
            (_, 0) => 0,
            (offset, count) => scalar.wrap(a << (32 - offset - count)) >> (32 - count),
        },
        "insertBits" => {
            let (offset, count) = field(c, d);
            let mask = ((1 << count) - 1) << offset;
            (a & !mask) | ((b << offset) & mask)
        }
        _ => panic!("the reference lacks the function {name}"),
    })
}

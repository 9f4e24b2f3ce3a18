//! Values and the operations on them. An operand is always a name or a literal.

use std::fmt;

use super::printer::Printer;
use super::types::{signed_name, type_name};
use crate::ir::{Binary, Compare, Function, Op, Type, Unary, Value};

/// A value as it is written in an expression.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Variable(Value),
    Literal(Type, u64),
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Variable(value) => write!(f, "v{}", value.index()),
            Self::Literal(Type::Bool, bits) => write!(f, "{}", bits != 0),
            Self::Literal(Type::I32, bits) => write!(f, "{}u", bits as u32),
            Self::Literal(Type::I64, bits) => write!(f, "{bits}ul"),
            // Rust prints the digits that read back as the same bits. Without `f` it is a double.
            Self::Literal(Type::F32, bits) => match f32::from_bits(bits as u32) {
                number if !number.is_finite() => write!(f, "as_float({:#x}u)", bits as u32),
                number if number.is_sign_negative() => write!(f, "({number:?}f)"),
                number => write!(f, "{number:?}f"),
            },
            Self::Literal(Type::F64, bits) => match f64::from_bits(bits) {
                number if !number.is_finite() => write!(f, "as_double({bits:#x}ul)"),
                number if number.is_sign_negative() => write!(f, "({number:?})"),
                number => write!(f, "{number:?}"),
            },
        }
    }
}

impl Printer<'_> {
    pub(super) fn operand(&self, value: Value) -> Operand {
        match self.program.constant(value) {
            Some(bits) => Operand::Literal(self.program.ty(value), bits),
            None => Operand::Variable(value),
        }
    }

    /// Declares a value's variable, with `text` as its contents.
    pub(super) fn define(&mut self, value: Value, text: &dyn fmt::Display) {
        let ty = type_name(self.program.ty(value));
        self.line(format_args!("{ty} {} = {text};", Operand::Variable(value)));
    }

    /// What a `Define` evaluates, or `None` if the value needs no statement of that kind.
    pub(super) fn expression(&self, value: Value) -> Option<String> {
        let (program, ty) = (self.program, self.program.ty(value));
        let of = |value| self.operand(value);
        Some(match program.op(value) {
            Op::Unary(op, a) => unary(op, of(a), program.ty(a), ty),
            Op::Binary(op, a, b) => binary(op, of(a), of(b), ty),
            Op::Compare(op, a, b) => compare(op, of(a), of(b), program.ty(a)),
            Op::Select(condition, a, b) => format!("{} ? {} : {}", of(condition), of(a), of(b)),
            Op::MulAdd(a, b, c) => format!("{} * {} + {}", of(a), of(b), of(c)),
            Op::Constant(_) | Op::Input(_) | Op::Result => return None,
        })
    }
}

fn unary(op: Unary, a: Operand, from: Type, to: Type) -> String {
    let call = |function: &str| format!("{function}({a})");
    let target = type_name(to);
    match op {
        Unary::Not if to == Type::Bool => format!("!{a}"),
        Unary::Not => format!("~{a}"),
        Unary::Negate => format!("-{a}"),
        Unary::Abs => call("fabs"),
        Unary::Sqrt => call("sqrt"),
        Unary::Floor => call("floor"),
        Unary::Ceil => call("ceil"),
        Unary::Trunc => call("trunc"),
        Unary::Round => call("rint"),
        Unary::CountOnes => call("popcount"),
        Unary::LeadingZeros => call("clz"),
        // `ctz` came with OpenCL 2.0.
        Unary::TrailingZeros => format!("popcount(~{a} & ({a} - 1u))"),
        Unary::ReverseBits if to == Type::I64 => {
            format!("(ulong)hal_reverse((uint){a}) << 32 | hal_reverse((uint)({a} >> 32))")
        }
        Unary::ReverseBits => call("hal_reverse"),
        Unary::Bitcast => format!("as_{target}({a})"),
        Unary::ZeroExtend | Unary::Truncate | Unary::ConvertFloat | Unary::FromUnsigned => {
            format!("({target}){a}")
        }
        Unary::SignExtend | Unary::FromSigned => format!("({target})({}){a}", signed_name(from)),
        Unary::ToSigned | Unary::ToUnsigned => saturate(a, from, to, op == Unary::ToSigned),
        Unary::FromHalf => call("hal_from_half"),
        Unary::ToHalf => call("hal_to_half"),
        Unary::RoundToHalf => format!("hal_from_half(hal_to_half({a}))"),
        Unary::Math(function) => call(function_name(function)),
    }
}

/// Casts only a float that is in range. A driver's `convert_int_sat` may cast first and repair the
/// result, which leaves that of a NaN undefined, and with it the test of any index that it feeds.
fn saturate(a: Operand, from: Type, to: Type, is_signed: bool) -> String {
    let float = |number: f64| match from {
        Type::F64 => Operand::Literal(from, number.to_bits()),
        _ => Operand::Literal(from, (number as f32).to_bits().into()),
    };
    let (target, bits) = (type_name(to), 8 * to.size() - u32::from(is_signed));
    let end = (1u128 << bits) as f64;
    let most = to.all_ones() >> u32::from(is_signed);
    let above = format!("{a} >= {} ? {}", float(end), Operand::Literal(to, most));
    if !is_signed {
        return format!("{above} : {a} > {} ? ({target}){a} : 0u", float(0.0));
    }
    let (start, least, signed) = (float(-end), Operand::Literal(to, most + 1), signed_name(to));
    format!("{above} : {a} > {start} ? ({target})({signed}){a} : {a} <= {start} ? {least} : 0u")
}

fn function_name(function: Function) -> &'static str {
    match function {
        Function::Exp => "exp",
        Function::Exp2 => "exp2",
        Function::Log => "log",
        Function::Log2 => "log2",
        Function::Sin => "sin",
        Function::Cos => "cos",
        Function::Tan => "tan",
        Function::Asin => "asin",
        Function::Acos => "acos",
        Function::Atan => "atan",
        Function::Sinh => "sinh",
        Function::Cosh => "cosh",
        Function::Tanh => "tanh",
        Function::Asinh => "asinh",
        Function::Acosh => "acosh",
        Function::Atanh => "atanh",
    }
}

fn binary(op: Binary, a: Operand, b: Operand, ty: Type) -> String {
    let (unsigned, signed) = (type_name(ty), signed_name(ty));
    let infix = |symbol: &str| format!("{a} {symbol} {b}");
    let with_sign = |symbol: &str| format!("({unsigned})(({signed}){a} {symbol} ({signed}){b})");
    let call = |function: &str| format!("{function}({a}, {b})");
    match op {
        Binary::Add => infix("+"),
        Binary::Sub => infix("-"),
        Binary::Mul => infix("*"),
        Binary::MulHigh => format!("mul_hi((uint){a}, (uint){b})"),
        Binary::Div | Binary::UDiv => infix("/"),
        Binary::URem => infix("%"),
        Binary::SDiv => with_sign("/"),
        Binary::SRem => with_sign("%"),
        Binary::And => infix("&"),
        Binary::Or => infix("|"),
        Binary::Xor => infix("^"),
        // Unlike C, OpenCL takes a count modulo the width.
        Binary::Shl => infix("<<"),
        Binary::UShr => infix(">>"),
        Binary::SShr => with_sign(">>"),
        Binary::UMin => format!("{a} < {b} ? {a} : {b}"),
        Binary::UMax => format!("{a} < {b} ? {b} : {a}"),
        Binary::SMin => format!("({signed}){a} < ({signed}){b} ? {a} : {b}"),
        Binary::SMax => format!("({signed}){a} < ({signed}){b} ? {b} : {a}"),
        Binary::Min => call("fmin"),
        Binary::Max => call("fmax"),
        Binary::Pow => call("pow"),
        Binary::Atan2 => call("atan2"),
    }
}

fn compare(op: Compare, a: Operand, b: Operand, ty: Type) -> String {
    let signed = signed_name(ty);
    match op {
        Compare::Eq => format!("{a} == {b}"),
        Compare::Ne => format!("{a} != {b}"),
        Compare::ULt | Compare::Lt => format!("{a} < {b}"),
        Compare::ULe | Compare::Le => format!("{a} <= {b}"),
        Compare::SLt => format!("({signed}){a} < ({signed}){b}"),
        Compare::SLe => format!("({signed}){a} <= ({signed}){b}"),
    }
}

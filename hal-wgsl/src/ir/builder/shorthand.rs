//! Short ways to write operations, so that formulas read as formulas.

use crate::ir::{Binary, Builder, Compare, Input, Op, Type, Unary, Value};

impl Builder {
    pub(crate) fn ty(&self, value: Value) -> Type {
        self.program.ty(value)
    }

    /// The constant with these bits, cut to the type's width.
    pub(crate) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.define(ty, Op::Constant(bits & ty.all_ones()))
    }

    pub(crate) fn word(&mut self, number: u32) -> Value {
        self.constant(Type::I32, number.into())
    }

    /// A constant of the same type as `like`.
    pub(crate) fn number(&mut self, like: Value, number: f64) -> Value {
        let ty = self.ty(like);
        self.number_of(ty, number)
    }

    pub(crate) fn number_of(&mut self, ty: Type, number: f64) -> Value {
        let bits = match ty {
            Type::F32 => (number as f32).to_bits().into(),
            Type::F64 => number.to_bits(),
            Type::Bool | Type::I32 | Type::I64 => (number as i64).cast_unsigned(),
        };
        self.constant(ty, bits)
    }

    pub(crate) fn input(&mut self, input: Input) -> Value {
        self.define(Type::I32, Op::Input(input))
    }

    /// An operation that keeps the type.
    pub(crate) fn unary(&mut self, op: Unary, a: Value) -> Value {
        self.convert(self.ty(a), op, a)
    }

    pub(crate) fn convert(&mut self, to: Type, op: Unary, a: Value) -> Value {
        self.define(to, Op::Unary(op, a))
    }

    /// A float's bits as an integer, or the reverse.
    pub(crate) fn bitcast(&mut self, a: Value) -> Value {
        let to = match self.ty(a) {
            Type::I32 => Type::F32,
            Type::F32 => Type::I32,
            Type::I64 => Type::F64,
            Type::F64 => Type::I64,
            Type::Bool => return a,
        };
        self.convert(to, Unary::Bitcast, a)
    }

    pub(crate) fn not(&mut self, a: Value) -> Value {
        self.unary(Unary::Not, a)
    }

    pub(crate) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.define(self.ty(a), Op::Binary(op, a, b))
    }

    /// An operation whose second operand is a constant.
    pub(crate) fn with(&mut self, op: Binary, a: Value, number: impl Into<f64>) -> Value {
        let is_shift = matches!(op, Binary::Shl | Binary::UShr | Binary::SShr);
        let b = self.number_of(if is_shift { Type::I32 } else { self.ty(a) }, number.into());
        self.binary(op, a, b)
    }

    pub(crate) fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Add, a, b)
    }

    pub(crate) fn sub(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Sub, a, b)
    }

    pub(crate) fn mul(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Mul, a, b)
    }

    /// `number - a`.
    pub(crate) fn sub_from(&mut self, number: impl Into<f64>, a: Value) -> Value {
        let number = self.number(a, number.into());
        self.sub(number, a)
    }

    /// `number / a`.
    pub(crate) fn div_into(&mut self, number: f64, a: Value) -> Value {
        let number = self.number(a, number);
        self.binary(Binary::Div, number, a)
    }

    pub(crate) fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.define(Type::Bool, Op::Compare(op, a, b))
    }

    /// A comparison whose second operand is a constant.
    pub(crate) fn test(&mut self, op: Compare, a: Value, number: impl Into<f64>) -> Value {
        let b = self.number(a, number.into());
        self.compare(op, a, b)
    }

    pub(crate) fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        self.define(self.ty(yes), Op::Select(condition, yes, no))
    }

    /// A select whose first choice is a constant.
    pub(crate) fn replace_if(&mut self, condition: Value, yes: f64, no: Value) -> Value {
        let yes = self.number(no, yes);
        self.select(condition, yes, no)
    }
}

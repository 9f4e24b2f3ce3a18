//! Expressions of any constructible type.

use super::{Generator, Want};
use crate::ast::{Expr, Kind, Op};
use crate::types::{BOOL, ONE, Scalar, Type};

impl Generator<'_> {
    /// Any expression of the type, perhaps a constant one.
    pub(super) fn value(&mut self, ty: &Type, want: Want) -> Expr {
        if self.chance(25) { self.literal(ty) } else { self.computed(ty, want) }
    }

    pub(super) fn literal(&mut self, ty: &Type) -> Expr {
        let mut numbers = Vec::new();
        ty.lay_out(0, 0, &mut |scalar, _| numbers.push(self.number(scalar)));
        Expr::new(Op::Literal(numbers), ty, [])
    }

    /// An expression that is not constant.
    pub(super) fn computed(&mut self, ty: &Type, want: Want) -> Expr {
        let has_effects = want.depth > 0 && !want.uniform;
        let is_plain = matches!(ty, Type::Scalar(_) | Type::Vector(..));
        let special = match self.rng.u32(..100) {
            0..6 if has_effects => self.call(Some(ty), false),
            6..14 if has_effects => self.atomic(Some(ty), want),
            14..17 if want.depth > 0 && is_plain => Some(self.part_of_value(ty, want)),
            roll if roll < 40 || roll < 85 && (want.depth == 0 || !is_plain) => self.load(ty, want),
            _ => None,
        };
        if let Some(expr) = special.filter(|expr| !expr.is_const()) {
            return expr;
        }
        match *ty {
            Type::Scalar(_) if want.depth == 0 => self.leaf(ty.scalar(), want),
            Type::Vector(..) if want.depth == 0 || self.chance(25) => self.construct(ty, want),
            Type::Scalar(Scalar::Bool) | Type::Vector(Scalar::Bool, _) => self.boolean(ty, want),
            Type::Scalar(s) | Type::Vector(s, _) if s.is_float() => self.float(ty, want),
            Type::Scalar(_) | Type::Vector(..) => self.integer(ty, want),
            Type::Matrix(s, columns, rows) if want.depth > 0 => self.matrix(s, columns, rows, want),
            _ => self.construct(ty, want),
        }
    }

    fn leaf(&mut self, scalar: Scalar, want: Want) -> Expr {
        let index = self.index(Scalar::U32, want);
        match scalar {
            Scalar::Bool => index.with("&", 1 << self.rng.u32(..3)).with("==", 0),
            _ if scalar.is_float() => index.with("%", 5).convert(scalar),
            _ => index.convert(scalar),
        }
    }

    /// Indexes a value that is in no variable.
    fn part_of_value(&mut self, ty: &Type, want: Want) -> Expr {
        let whole = match *ty {
            Type::Vector(s, rows) if s.is_float() => Type::Matrix(s, self.rng.usize(2..=4), rows),
            Type::Scalar(s) if self.rng.bool() => Type::Vector(s, self.rng.usize(2..=4)),
            _ => ty.clone().array(Some(self.rng.usize(1..5))),
        };
        let whole = self.computed(&whole, want.deeper());
        let index = self.subscript(&whole, want.deeper());
        whole.index(index)
    }

    fn construct(&mut self, ty: &Type, want: Want) -> Expr {
        if let Type::Vector(scalar, width) = *ty {
            match self.rng.u32(..4) {
                0 => {
                    let part = self.computed(&Type::Scalar(scalar), want.deeper());
                    return Expr::new(Op::Construct, ty, [part]);
                }
                1 if want.depth > 0 => {
                    let from = self.rng.usize(2..=4);
                    let picks = (0..width).map(|_| self.rng.usize(..from)).collect();
                    let whole = self.computed(&Type::Vector(scalar, from), want.deeper());
                    return Expr::new(Op::Swizzle(picks), ty, [whole]);
                }
                _ => {}
            }
        }
        let len = ty.len().expect("the type is constructible");
        let chosen = self.rng.usize(..len);
        let parts = (0..len).map(|index| match index == chosen {
            true => self.computed(&ty.part(index), want.deeper()),
            false if ty.count() <= 4 => self.value(&ty.part(index), want.deeper()),
            false => self.literal(&ty.part(index)),
        });
        Expr::new(Op::Construct, ty, parts.collect::<Vec<_>>())
    }

    /// Two operands in either order, of which one at least is not constant.
    fn pair(&mut self, ty: &Type, want: Want) -> [Expr; 2] {
        let [a, b] = [self.computed(ty, want.deeper()), self.value(ty, want.deeper())];
        if self.chance(70) { [a, b] } else { [b, a] }
    }

    /// The right side of an operator, which WGSL would refuse as a zero divisor or a long shift.
    pub(super) fn operand(&mut self, op: &str, ty: &Type, want: Want) -> Expr {
        let counts = Type::of(Scalar::U32, ty.count());
        match (op, self.rng.bool()) {
            ("<<" | ">>", true) => {
                Expr::literal(&counts, self.rng.u32(..ty.scalar().bits()).into())
            }
            ("<<" | ">>", false) => self.computed(&counts, want),
            ("/" | "%", true) => match self.number(ty.scalar()) {
                0 => Expr::literal(ty, 3),
                divisor => Expr::literal(ty, divisor),
            },
            ("/" | "%", false) => self.computed(ty, want),
            _ => self.value(ty, want),
        }
    }

    fn select(&mut self, ty: &Type, want: Want) -> Expr {
        let [a, b] = [(); 2].map(|()| self.value(ty, want.deeper()));
        let condition = match self.rng.bool() {
            true => self.condition(want.deeper()),
            false => self.computed(&Type::of(Scalar::Bool, ty.count()), want.deeper()),
        };
        Expr::builtin("select", [a, b, condition])
    }

    fn converted(&mut self, ty: &Type, want: Want) -> Expr {
        let (to, from) = (ty.scalar(), if self.chance(10) { Scalar::Bool } else { self.scalar() });
        let value = self.computed(&Type::of(from, ty.count()), want.deeper());
        let is_integer = |scalar: Scalar| scalar != Scalar::Bool && !scalar.is_float();
        match is_integer(from) {
            true if to.is_float() => value.with("%", 9).convert(to),
            true if is_integer(to) && from != to && from.size() == to.size() && self.rng.bool() => {
                Expr::new(Op::Bitcast, ty, [value])
            }
            _ => value.convert(to),
        }
    }

    fn dot(&mut self, ty: &Type, want: Want) -> Expr {
        let vector = Type::Vector(ty.scalar(), self.rng.usize(2..=4));
        Expr::new(Op::Builtin("dot"), ty, self.pair(&vector, want))
    }

    fn boolean(&mut self, ty: &Type, want: Want) -> Expr {
        match self.rng.u32(..10) {
            0 => Expr::new(Op::Unary("!"), ty, [self.computed(ty, want.deeper())]),
            1 => {
                let [a, b] = self.pair(ty, want);
                a.binary(self.pick(&["&", "|", "==", "!="]), b)
            }
            2 => self.converted(ty, want),
            3 => self.select(ty, want),
            4 if *ty == BOOL => {
                let vector = Type::Vector(Scalar::Bool, self.rng.usize(2..=4));
                let name = self.pick(&["all", "any"]);
                Expr::new(Op::Builtin(name), ty, [self.computed(&vector, want.deeper())])
            }
            5 | 6 if *ty == BOOL => self.condition(want),
            _ => {
                let compared = Type::of(self.scalar(), ty.count());
                let [a, b] = self.pair(&compared, want);
                a.binary(self.pick(&["<", "<=", ">", ">=", "==", "!="]), b)
            }
        }
    }

    fn integer(&mut self, ty: &Type, want: Want) -> Expr {
        const OPERATORS: [&str; 12] =
            ["+", "+", "-", "*", "*", "/", "%", "&", "|", "^", "<<", ">>"];
        const BITS: [&str; 6] = [
            "countOneBits",
            "countLeadingZeros",
            "countTrailingZeros",
            "reverseBits",
            "firstLeadingBit",
            "firstTrailingBit",
        ];
        let (scalar, inner) = (ty.scalar(), want.deeper());
        let (is_word, is_scalar) = (scalar.size() == 4, ty.count() == 1);
        match self.rng.u32(..24) {
            0..4 if is_scalar => {
                let narrow = if scalar.is_unsigned() { Scalar::U32 } else { Scalar::I32 };
                self.index(narrow, want).convert(scalar)
            }
            4..7 => self.converted(ty, want),
            7 | 8 => self.select(ty, want),
            9 | 10 => Expr::builtin(self.pick(&["min", "max"]), self.pair(ty, want)),
            11 => {
                let op = if scalar.is_unsigned() { "~" } else { self.pick(&["-", "~"]) };
                Expr::new(Op::Unary(op), ty, [self.computed(ty, inner)])
            }
            12 if is_word => Expr::builtin(self.pick(&BITS), [self.computed(ty, inner)]),
            13 if is_word && self.rng.bool() => {
                let (name, mut args) = match self.rng.bool() {
                    true => ("extractBits", vec![self.computed(ty, inner)]),
                    false => ("insertBits", self.pair(ty, want).into()),
                };
                args.extend([(); 2].map(|()| self.index(Scalar::U32, inner)));
                Expr::builtin(name, args)
            }
            13 => {
                let name = if scalar == Scalar::I32 { self.pick(&["abs", "sign"]) } else { "abs" };
                Expr::builtin(name, [self.computed(ty, inner)])
            }
            14 if is_scalar => self.dot(ty, want),
            15 => {
                let [a, b] = self.pair(ty, want);
                Expr::builtin("clamp", [a, b, self.computed(ty, inner)])
            }
            _ => {
                let (left, op) = (self.computed(ty, inner), self.pick(&OPERATORS));
                left.binary(op, self.operand(op, ty, inner))
            }
        }
    }

    fn float(&mut self, ty: &Type, want: Want) -> Expr {
        let (scalar, width, inner) = (ty.scalar(), ty.count(), want.deeper());
        match self.rng.u32(..16) {
            0 | 1 => self.converted(ty, want),
            2 => self.select(ty, want),
            3 => Expr::builtin(self.pick(&["min", "max", "step"]), self.pair(ty, want)),
            4 => Expr::new(Op::Unary("-"), ty, [self.computed(ty, inner)]),
            5 => Expr::builtin(self.pick(&["abs", "sign"]), [self.computed(ty, inner)]),
            6 => {
                let name = self.pick(&["floor", "ceil", "trunc", "round", "fract"]);
                Expr::builtin(name, [self.computed(ty, inner).with("*", ONE / 2)])
            }
            7 => {
                let [low, high] = [-3 * ONE, 4 * ONE].map(|limit| Expr::literal(ty, limit));
                Expr::builtin("clamp", [self.computed(ty, inner), low, high])
            }
            8 => {
                let [a, b] = self.pair(ty, want);
                Expr::builtin("fma", [a, b, self.value(ty, inner)])
            }
            9 if width == 1 => self.dot(ty, want),
            9 | 10 if width > 1 => {
                let other = self.rng.usize(2..=4);
                let vector = self.computed(&Type::Vector(scalar, other), inner);
                let args = match self.rng.bool() {
                    true => [self.value(&Type::Matrix(scalar, other, width), inner), vector],
                    false => [vector, self.value(&Type::Matrix(scalar, width, other), inner)],
                };
                Expr::new(Op::Binary("*"), ty, args)
            }
            11 => self.computed(ty, inner).binary("*", self.value(&Type::Scalar(scalar), inner)),
            _ => {
                let [a, b] = self.pair(ty, want);
                a.binary(self.pick(&["+", "+", "-", "*"]), b)
            }
        }
    }

    fn matrix(&mut self, scalar: Scalar, columns: usize, rows: usize, want: Want) -> Expr {
        let (ty, inner) = (Type::Matrix(scalar, columns, rows), want.deeper());
        match self.rng.u32(..5) {
            0 => {
                let flipped = self.computed(&Type::Matrix(scalar, rows, columns), inner);
                Expr::new(Op::Builtin("transpose"), &ty, [flipped])
            }
            1 => {
                let shared = self.rng.usize(2..=4);
                let left = self.computed(&Type::Matrix(scalar, shared, rows), inner);
                let right = self.value(&Type::Matrix(scalar, columns, shared), inner);
                Expr::new(Op::Binary("*"), &ty, [left, right])
            }
            2 => self.computed(&ty, inner).binary("*", self.value(&Type::Scalar(scalar), inner)),
            3 => {
                let [a, b] = self.pair(&ty, want);
                a.binary(self.pick(&["+", "-"]), b)
            }
            _ => self.construct(&ty, want),
        }
    }

    /// A type for a new variable: often one that is in use, so that whole values get copied.
    pub(super) fn local_type(&mut self) -> Type {
        let mut ty = self.pick_recent(&self.scope.clone()).unwrap().var.ty.clone();
        while !ty.is_constructible() || ty.count() > 100 {
            ty = ty.part(0);
        }
        if self.chance(30) { ty } else { self.random_type(Kind::Var, 2, 90) }
    }
}

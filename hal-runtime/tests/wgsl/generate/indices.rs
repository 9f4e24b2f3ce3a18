//! Arithmetic on ids, and comparisons with bounds. Compilers reason about both, to use vector
//! loads and to drop bounds checks, so these stay close to what such reasoning gets wrong.

use super::sharing::slots;
use super::{Generator, Want};
use crate::ast::{Expr, Op};
use crate::types::{BOOL, Number, Scalar, Type, U32};

impl Generator<'_> {
    /// Whether the next index may be out of bounds.
    pub(super) fn strays(&mut self) -> bool {
        self.chance(self.stray_percent)
    }

    pub(super) fn subscript(&mut self, base: &Expr, want: Want) -> Expr {
        let len = base.ty.len();
        if self.chance(if len.is_some() { 25 } else { 8 }) {
            let limit = len.unwrap_or_else(|| if self.strays() { 40 } else { 1 });
            return Expr::u32(self.rng.usize(..limit));
        }
        let scalar = if self.chance(20) { Scalar::I32 } else { Scalar::U32 };
        let index = self.index(scalar, want);
        let mut len = length_of(base);
        if self.strays() {
            if self.chance(65) {
                return index;
            }
            // All but in bounds, or negative.
            let slack = self.rng.i128(0..2);
            len = len.with("+", slack).convert(scalar);
            return self.confine(index, len);
        }
        self.confine(index.convert(Scalar::U32), len).convert(scalar)
    }

    fn confine(&mut self, index: Expr, len: Expr) -> Expr {
        let zero = Expr::literal(&index.ty, 0);
        match self.rng.u32(..8) {
            0 | 1 => Expr::builtin("min", [index, len.with("-", 1)]),
            2 => Expr::builtin("clamp", [index, zero, len.with("-", 1)]),
            3 => index.binary("&", len.with("-", 1)),
            _ => index.binary("%", len),
        }
    }

    /// A `u32` or an `i32` that is never constant, and mostly small.
    pub(super) fn index(&mut self, scalar: Scalar, want: Want) -> Expr {
        if want.depth == 0 {
            let leaf = self.index_leaf(want).convert(scalar);
            return if self.chance(20) { leaf.with("+", self.rng.i128(-2..=2)) } else { leaf };
        }
        let (left, ty) = (self.index(scalar, want.deeper()), Type::Scalar(scalar));
        let uniform = Want { uniform: true, depth: 0 };
        let factors = [1, 2, 2, 3, 4, 8, 16, self.length() as Number, self.group_size[0] as Number];
        let factor = self.pick(&factors);
        match self.rng.u32(..21) {
            0 | 1 => left.with("+", self.number(scalar)),
            2 => left.binary("+", self.index(scalar, uniform)),
            3 => left.with("*", factor),
            4 => left.with("*", self.number(scalar)),
            5 | 6 => left.with("/", factor),
            7 | 8 => left.with("%", factor),
            9 => left.with(">>", self.pick(&[1, 2, 3, 4, 5, 28, 31])),
            10 => left.with("<<", self.pick(&[1, 2, 3, 4, 28, 30, 31])),
            11 => left.with("&", self.pick(&[1, 3, 7, 15, 31, 12, !1, !3, !15, factor])),
            12 => left.with(self.pick(&["|", "^"]), self.pick(&[1, 2, 4, 16, 32, factor])),
            13 => self.bound(scalar, want).binary("-", left),
            14 | 15 => {
                left.binary(self.pick(&["+", "+", "-", "*"]), self.index(scalar, want.deeper()))
            }
            16 => Expr::builtin(self.pick(&["min", "max"]), [left, self.bound(scalar, want)]),
            17 => {
                let (other, condition) = (self.bound(scalar, want), self.condition(want.deeper()));
                Expr::builtin("select", [other, left, condition])
            }
            18 => left.binary(self.pick(&["/", "%", "*", "&"]), self.index(scalar, uniform)),
            19 => {
                let other = if scalar == Scalar::U32 { Scalar::I32 } else { Scalar::U32 };
                self.index(other, want).convert(scalar)
            }
            _ => self.computed(&ty, want.deeper()),
        }
    }

    fn index_leaf(&mut self, want: Want) -> Expr {
        let usable = (self.scope[self.module_scope..].iter())
            .filter(|visible| visible.is_uniform || !want.uniform)
            .filter(|visible| matches!(visible.var.ty, Type::Scalar(Scalar::U32 | Scalar::I32)));
        let usable: Vec<_> = usable.cloned().collect();
        let chosen = match usable.iter().rfind(|visible| visible.is_focus) {
            Some(focus) if self.chance(60) => Some(focus.clone()),
            _ if self.chance(40) => self.pick_recent(&usable),
            _ => None,
        };
        chosen.map_or_else(|| self.id(want.uniform), |visible| Expr::name(&visible.var))
    }

    /// What an index is compared with: about the length of some array.
    pub(super) fn bound(&mut self, scalar: Scalar, want: Want) -> Expr {
        let arrays = self.scope.iter().filter(|visible| visible.is_uniform || !want.uniform);
        let arrays: Vec<_> = arrays.filter_map(|visible| slots(&visible.var)).collect();
        let slack = self.pick(&[0, 0, 0, 1, -1]);
        let len = match (self.rng.u32(..10), self.rng.choice(arrays)) {
            (0..5, Some(array)) => match array.ty.len() {
                Some(len) => len,
                None if slack == 0 => return length_of(&array).convert(scalar),
                None => return length_of(&array).with("+", slack).convert(scalar),
            },
            (5, _) => return self.index(scalar, Want { uniform: true, depth: 0 }),
            (6, _) => return Expr::literal(&Type::Scalar(scalar), self.number(scalar)),
            (7, _) => self.rng.usize(1..=self.members()),
            _ => self.length(),
        };
        Expr::literal(&Type::Scalar(scalar), len as Number + slack)
    }

    pub(super) fn compare(&mut self, index: Expr, want: Want) -> Expr {
        let bound = self.bound(index.ty.scalar(), want);
        self.compare_with(index, bound)
    }

    pub(super) fn compare_with(&mut self, index: Expr, bound: Expr) -> Expr {
        let op = self.pick(&["<", "<", "<", "<=", "<=", ">", ">=", ">=", "==", "!="]);
        if self.chance(80) { index.binary(op, bound) } else { bound.binary(op, index) }
    }

    /// A `bool` that is never constant, and is often true for only some invocations.
    pub(super) fn condition(&mut self, want: Want) -> Expr {
        let scalar = if self.chance(20) { Scalar::I32 } else { Scalar::U32 };
        match self.rng.u32(..10) {
            0..3 => {
                let index = self.index(scalar, want.deeper());
                self.compare(index, want)
            }
            3 | 4 if want.depth > 0 => {
                let left = self.condition(want.deeper());
                let has_effect = !want.uniform && self.chance(30);
                let effect = has_effect.then(|| self.call(Some(&BOOL), false)).flatten();
                let right = effect.unwrap_or_else(|| self.condition(want.deeper()));
                left.binary(self.pick(&["&&", "||"]), right)
            }
            5 | 6 if want.depth > 0 => self.computed(&BOOL, want.deeper()),
            _ => {
                let rest = self.index(scalar, want.deeper()).with("%", self.rng.i128(2..6));
                rest.with(self.pick(&["==", "!="]), self.rng.i128(0..2))
            }
        }
    }
}

pub(super) fn length_of(array: &Expr) -> Expr {
    array.ty.len().map_or_else(|| Expr::new(Op::ArrayLength, &U32, [array.clone()]), Expr::u32)
}

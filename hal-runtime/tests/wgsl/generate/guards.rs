//! An index that is tested and then used. The test often just fails to keep it in bounds, which is
//! where a compiler that drops bounds checks goes wrong.

use super::control::Context;
use super::indices::length_of;
use super::sharing::{Right, slots};
use super::{Generator, Want};
use crate::ast::{Block, Expr, Kind, Stmt, Var};
use crate::types::{Number, Scalar};

impl Generator<'_> {
    /// The use comes in either branch or after a jump, and the index may change before it.
    pub(super) fn guard(&mut self, context: &Context, block: &mut Block) {
        let (want, inner) = self.enter(context);
        let scalar = if self.chance(25) { Scalar::I32 } else { Scalar::U32 };
        let (array, is_var) = (self.guarded_array(want), self.chance(20));
        let value = self.index(scalar, want);
        let value = match (&array, self.rng.u32(..5)) {
            (Some(array), 0..3) => {
                // Some invocation gets the very length, and others lie on both sides of it.
                let (ids, count) = match want.uniform {
                    true => (value.with("&", 1), 2),
                    false => (self.lookup("item"), self.items()),
                };
                let near_end = ids.convert(scalar).binary("+", length_of(array).convert(scalar));
                near_end.with("-", self.rng.usize(..count) as Number)
            }
            (_, 3) => value.with("-", self.rng.i128(1..4)),
            _ => value,
        };
        let var = self.variable(if is_var { Kind::Var } else { Kind::Let }, &value.ty);
        block.push(Stmt::Declare(var.clone(), Some(value)));
        self.focus(&var, inner.is_uniform, is_var);

        let mut condition = match &array {
            Some(array) => {
                let bound = length_of(array).with("+", self.pick(&[0, 0, 0, 0, 1, -1]));
                self.compare_with(Expr::name(&var), bound.convert(scalar))
            }
            None => self.compare(Expr::name(&var), want),
        };
        if self.chance(25) {
            let more = match self.rng.bool() {
                true => self.compare(Expr::name(&var), want),
                false => Expr::name(&var).with(">=", 0),
            };
            condition = condition.binary(self.pick(&["&&", "&&", "||", "&", "|"]), more);
        }
        let [mut taken, mut otherwise] = [Vec::new(), Vec::new()];
        let may_jump = inner.is_uniform || !context.is_uniform;
        if may_jump && self.chance(30) && self.jump(&inner, &mut taken) {
            block.push(Stmt::when(condition, taken));
            return self.use_index(&var, &array, block);
        }
        if is_var {
            taken.push(self.assign(Expr::name(&var), inner.is_uniform));
        }
        self.use_index(&var, &array, &mut taken);
        if self.chance(40) {
            self.use_index(&var, &array, &mut otherwise);
        }
        block.push(Stmt::If(vec![(condition, self.arm(&inner, taken))], otherwise));
    }

    /// An array that the running invocation may read anywhere.
    fn guarded_array(&mut self, want: Want) -> Option<Expr> {
        let holders = self.holders(&|_| true, |_, right| right != Right::Slots);
        let arrays = holders.iter().filter_map(|holder| Some((holder, slots(&holder.var)?)));
        let arrays = arrays.filter(|(holder, array)| {
            let has_uniform_length = holder.is_uniform || array.ty.len().is_some();
            array.ty.part(0).is_constructible() && (has_uniform_length || !want.uniform)
        });
        let arrays: Vec<Expr> = arrays.map(|(_, array)| array).collect();
        self.rng.choice(arrays).filter(|_| self.chance(80))
    }

    fn use_index(&mut self, var: &Var, array: &Option<Expr>, block: &mut Block) {
        let Some(array) = array else { return self.observe_any(block) };
        let index = Expr::name(var).with("+", self.pick(&[0, 0, 0, 0, 1, -1]));
        self.observe(array.clone().index(index), block);
    }
}

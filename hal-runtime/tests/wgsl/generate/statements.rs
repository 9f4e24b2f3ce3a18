//! Statements with no control flow of their own, and the choice among all statements.

use super::control::Context;
use super::sharing::Right;
use super::{Generator, Want};
use crate::ast::{Block, Expr, Kind, Op, Stmt};
use crate::types::{BOOL, Scalar, Type, U32};

impl Generator<'_> {
    pub(super) fn statement(&mut self, context: &Context, block: &mut Block) {
        self.budget = self.budget.saturating_sub(1);
        if self.options.plants_barrier
            && !self.has_planted
            && !context.is_uniform
            && self.chance(30)
        {
            self.has_planted = true;
            // The roles stay, since this barrier orders nothing.
            let phase = self.phase.clone();
            self.barrier(block);
            self.phase = phase;
        }
        if context.is_uniform && self.chance(self.barrier_percent) {
            return match self.rng.u32(..5) {
                0 | 1 => self.exchange(block),
                2 => self.call_statement(true, block),
                _ => self.barrier(block),
            };
        }
        let may_nest = context.depth < 4 && self.budget > 0;
        match self.rng.u32(..100) {
            0..9 if may_nest => self.branch(context, block),
            9..15 | 58..63 if may_nest => self.guard(context, block),
            15..19 if may_nest => self.switch(context, block),
            19..31 if may_nest && self.loop_depth < 2 => self.repeat(context, block),
            31..39 if may_nest && self.alone(context, block) => {}
            39..48 if self.conditional_jump(context, block) => {}
            52..58 if self.loop_depth > 0 => self.call_statement(false, block),
            48..52 => self.call_statement(false, block),
            _ => self.simple_statement(context, block),
        }
    }

    pub(super) fn simple_statement(&mut self, context: &Context, block: &mut Block) {
        let want = self.want(2);
        let stmt = match self.rng.u32(..20) {
            0..10 => self.assignment(context),
            10 => self.alias(context),
            11..14 => self.atomic(None, want).map(Stmt::Eval).or_else(|| self.assignment(context)),
            17 | 18 if self.loop_depth > 0 => return self.accumulate_from_zero(block),
            16 if self.chance(30) => return self.take_ticket(block),
            14 | 15 => return self.observe_any(block),
            _ => None,
        };
        let stmt = stmt.unwrap_or_else(|| self.declaration(context));
        block.push(stmt);
    }

    fn declaration(&mut self, context: &Context) -> Stmt {
        let (ty, want) = (self.local_type(), self.want(2));
        let value = self.chance(85).then(|| self.value(&ty, want));
        let is_var = value.is_none() || self.rng.bool();
        let var = self.variable(if is_var { Kind::Var } else { Kind::Let }, &ty);
        self.show(&var, want.uniform && context.is_uniform && !(is_var && ty.count() > 4), is_var);
        Stmt::Declare(var, value)
    }

    /// A variable with no first value is zero again in each round of a loop, also in a helper.
    fn accumulate_from_zero(&mut self, block: &mut Block) {
        let (ty, want) = (self.local_type(), self.want(1));
        let var = self.variable(Kind::Var, &ty);
        let place = self.descend(Expr::name(&var), &|ty| matches!(ty, Type::Scalar(_)), want);
        let op = if place.ty == BOOL { "|" } else { "+" };
        let value = self.value(&place.ty, want);
        block.extend([
            Stmt::Declare(var.clone(), None),
            Stmt::Assign(place.clone(), Some(op), value),
        ]);
        self.observe(place, block);
        self.show(&var, false, true);
    }

    fn assignment(&mut self, context: &Context) -> Option<Stmt> {
        let (place, is_uniform) = self.target(context.is_uniform)?;
        Some(self.assign(place, is_uniform))
    }

    pub(super) fn assign(&mut self, place: Expr, is_uniform: bool) -> Stmt {
        let mut want = self.want(2);
        want.uniform |= is_uniform;
        let operators: &[_] = match place.ty {
            _ if self.chance(60) => &[],
            Type::Scalar(Scalar::Bool) | Type::Vector(Scalar::Bool, _) => &["&", "|"],
            Type::Scalar(s) | Type::Vector(s, _) if !s.is_float() => {
                &["+", "+", "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"]
            }
            Type::Scalar(_) | Type::Vector(..) | Type::Matrix(..) => &["+", "-"],
            _ => &[],
        };
        let op = self.rng.choice(operators).copied();
        let mut value = self.operand(op.unwrap_or(""), &place.ty, want);
        if value == place {
            value = self.operand(op.unwrap_or(""), &place.ty, want);
        }
        Stmt::Assign(place, op, value)
    }

    /// Checks the results of a contended atomic, by a sum of their squares that ignores the order.
    fn take_ticket(&mut self, block: &mut Block) {
        let (want, tickets) = (self.want(1), self.lookup("tickets"));
        let [row, ticket] = [(); 2].map(|()| self.variable(Kind::Let, &U32));
        let index = self.subscript(&tickets, want).convert(Scalar::U32);
        let [counter, total] =
            [0, 1].map(|column| tickets.clone().index(Expr::name(&row)).index(Expr::u32(column)));
        let square = Expr::name(&ticket).binary("*", Expr::name(&ticket));
        block.extend([
            Stmt::Declare(row, Some(index)),
            Stmt::Declare(ticket, Some(Expr::new(Op::Ticket, &U32, [counter]))),
            Stmt::Eval(Expr::new(Op::Atomic("atomicAdd"), &U32, [total, square])),
        ]);
    }

    /// A `let` that holds a pointer.
    fn alias(&mut self, context: &Context) -> Option<Stmt> {
        let holders = self.holders(&Type::is_constructible, |visible, right| {
            // A barrier could take the right away while the pointer lives.
            let is_shared = matches!(visible.var.kind, Kind::Workgroup | Kind::Output);
            let lasts = !is_shared || !context.is_uniform && !matches!(right, Right::Common(_));
            lasts && !visible.is_uniform && visible.is_writable
        });
        let (holder, want) = (self.pick_recent(&holders)?, self.want(2));
        let place = self.place(&holder, &Type::is_constructible, want).addressable();
        let var = self.variable(Kind::Alias, &place.ty);
        self.show(&var, false, true);
        Some(Stmt::Declare(var, Some(place)))
    }

    pub(super) fn observe_any(&mut self, block: &mut Block) {
        let test = |ty: &Type| matches!(ty, Type::Scalar(_));
        let arrays = self.holders(&test, |visible, _| visible.var.ty.count() != 1);
        let arrays: Vec<_> =
            arrays.into_iter().filter(|held| !matches!(held.var.kind, Kind::Builtin(_))).collect();
        let want = self.want(2);
        let value = match self.rng.choice(arrays) {
            Some(holder) => self.place(&holder, &test, want),
            None => self.index(Scalar::U32, want),
        };
        self.observe(value, block);
    }

    /// Makes most of the variables that are about to go out of scope count for the result.
    pub(super) fn observe_since(&mut self, start: usize, block: &mut Block) {
        let ending = self.scope[start..].to_vec();
        for visible in ending {
            if !matches!(visible.var.kind, Kind::Builtin(_)) && self.chance(75) {
                self.observe(Expr::name(&visible.var), block);
            }
        }
    }

    /// Folds one scalar of a value into the invocation's sum.
    pub(super) fn observe(&mut self, value: Expr, block: &mut Block) {
        let want = Want { uniform: false, depth: self.rng.usize(1..=2) };
        let value = self.descend(value, &|ty| matches!(ty, Type::Scalar(_)), want);
        let word = match value.ty.scalar() {
            Scalar::U64 | Scalar::I64 => {
                let halves = Type::Vector(Scalar::U32, 2);
                let shifts = Expr::new(Op::Literal(vec![0, 32]), &halves, []);
                let twice = Expr::new(Op::Construct, &Type::of(value.ty.scalar(), 2), [value]);
                let weights = Expr::new(Op::Literal(vec![1, 3]), &halves, []);
                let args = [twice.binary(">>", shifts).convert(Scalar::U32), weights];
                Expr::new(Op::Builtin("dot"), &halves.part(0), args)
            }
            scalar if scalar.is_float() => {
                value.with("*", 2 * scalar.one()).convert(Scalar::I32).convert(Scalar::U32)
            }
            _ => value.convert(Scalar::U32),
        };
        let sum = self.lookup("sum");
        block.push(Stmt::Assign(sum.clone(), None, sum.with("*", 33).binary("+", word)));
    }
}

//! Expressions, from left to right. A load out of bounds gives zero, and a store there is dropped.

use super::arithmetic::{self, Exact};
use super::memory::{Address, Use};
use super::{Flow, Invalid, Machine, Result, Value};
use crate::ast::{Expr, Kind, Op, TICKET_STEP};
use crate::types::{BOOL, Number, Type};

impl Machine<'_> {
    /// Evaluates for several invocations. Only here can a call's barriers order anything.
    pub(super) fn together(&mut self, expr: &Expr, active: &[usize]) -> Result<Vec<Value>> {
        match expr.op {
            Op::Call(helper) => self.call(helper, &expr.args, active),
            Op::UniformLoad => {
                self.barrier(Kind::Workgroup, active);
                let values = self.together(&expr.args[0], active);
                self.barrier(Kind::Workgroup, active);
                values
            }
            _ => active.iter().map(|&who| self.eval(who, expr)).collect(),
        }
    }

    fn call(&mut self, helper: usize, args: &[Expr], active: &[usize]) -> Result<Vec<Value>> {
        let helper = &self.program.helpers[helper];
        for &who in active {
            // An argument can call the same helper, so no parameter is set before all are known.
            let (mut values, mut pointers) = (Vec::new(), Vec::new());
            for (param, arg) in helper.params.iter().zip(args) {
                match param.kind {
                    Kind::Let => values.push((param, self.eval(who, arg)?)),
                    _ => pointers.push((param, self.locate(who, arg)?)),
                }
            }
            values.iter().for_each(|(param, value)| self.define(who, param, value));
            for (param, address) in pointers {
                self.group[who].variables[param.id] = Some(address);
            }
        }
        self.block(&helper.body, active)?;
        let results = active.iter().map(|&who| {
            let flow = std::mem::replace(&mut self.group[who].flow, Flow::Next);
            let is_complete = flow == Flow::Return || helper.result.is_none();
            is_complete.then(|| self.group[who].returned.clone()).ok_or(Invalid::Malformed)
        });
        results.collect()
    }

    pub(super) fn eval(&mut self, who: usize, expr: &Expr) -> Result<Value> {
        self.burn(1)?;
        let Expr { op, ty, args } = expr;
        Ok(match op {
            Op::Literal(numbers) => numbers.clone(),
            Op::Name(_) | Op::Index | Op::Member(_) => {
                let address = self.locate(who, expr)?;
                self.burn(address.len / 4)?;
                self.load(who, address, Use::Read)
            }
            Op::Binary(op @ ("&&" | "||")) => match self.eval(who, &args[0])? {
                left if (left[0] != 0) == (*op == "||") => left,
                _ => self.eval(who, &args[1])?,
            },
            Op::Atomic(name) => {
                self.atomic(who, expr, if *name == "atomicLoad" { Use::Read } else { Use::Write })?
            }
            Op::Ticket => {
                let (address, how) = (self.locate(who, &args[0])?, Use::Accumulate("atomicAdd"));
                let old = self.load(who, address, how);
                self.store(who, address, how, &[ty.scalar().wrap(old[0] + TICKET_STEP)]);
                old
            }
            Op::ArrayLength => {
                vec![(self.locate(who, &args[0])?.len / args[0].ty.part(0).count()) as Number]
            }
            Op::Call(_) | Op::UniformLoad => self.together(expr, &[who])?.remove(0),
            _ => {
                let values = args.iter().map(|arg| self.eval(who, arg));
                let values = values.collect::<Result<Vec<_>>>()?;
                let types: Vec<&Type> = args.iter().map(|arg| &arg.ty).collect();
                let result = arithmetic::apply(op, ty, &types, &values);
                self.accept(result, ty)
            }
        })
    }

    fn accept(&mut self, result: Exact<Value>, ty: &Type) -> Value {
        self.outcome.is_ambiguous |= result.is_none();
        result.unwrap_or_else(|| vec![0; ty.count()])
    }

    /// Where an expression's value is. One that names no variable is put into a temporary.
    pub(super) fn locate(&mut self, who: usize, expr: &Expr) -> Result<Address> {
        match &expr.op {
            Op::Name(var) => self.group[who].variables[var.id].ok_or(Invalid::Malformed),
            Op::Member(index) => {
                let base = self.locate(who, &expr.args[0])?;
                let skip: usize = (0..*index).map(|i| expr.args[0].ty.part(i).count()).sum();
                let len = expr.ty.len().map_or(base.len - skip, |_| expr.ty.count());
                Ok(Address { start: base.start + skip, len, ..base })
            }
            Op::Index => {
                let base = self.locate(who, &expr.args[0])?;
                let (index, len) = (self.eval(who, &expr.args[1])?[0], expr.ty.count());
                if (0..(base.len / len) as Number).contains(&index) {
                    return Ok(Address { start: base.start + index as usize * len, len, ..base });
                }
                self.outcome.has_stray_index = true;
                Ok(Address { len, is_stray: true, ..base })
            }
            _ => {
                let value = self.eval(who, expr)?;
                Ok(self.memory.allocate(Kind::Let, &value))
            }
        }
    }

    fn reaches(&mut self, who: usize, address: Address, how: Use) -> bool {
        self.outcome.has_stray_access |= address.is_stray;
        if !address.is_stray {
            self.memory.note(address, who, how);
        }
        !address.is_stray
    }

    fn load(&mut self, who: usize, address: Address, how: Use) -> Value {
        let is_there = self.reaches(who, address, how);
        if is_there { self.memory.peek(address) } else { vec![0; address.len] }
    }

    fn store(&mut self, who: usize, address: Address, how: Use, value: &[Number]) {
        if self.reaches(who, address, how) {
            self.memory.poke(address, value);
        }
    }

    pub(super) fn assign(
        &mut self,
        who: usize,
        place: &Expr,
        op: Option<&'static str>,
        operand: &Expr,
    ) -> Result<()> {
        let address = self.locate(who, place)?;
        let value = match op {
            None => self.eval(who, operand)?,
            Some(op) => {
                let values = [self.load(who, address, Use::Read), self.eval(who, operand)?];
                let types = [&place.ty, &operand.ty];
                let result = arithmetic::apply(&Op::Binary(op), &place.ty, &types, &values);
                self.accept(result, &place.ty)
            }
        };
        self.store(who, address, Use::Write, &value);
        Ok(())
    }

    pub(super) fn atomic(&mut self, who: usize, expr: &Expr, how: Use) -> Result<Value> {
        let Op::Atomic(name) = expr.op else { return Err(Invalid::Malformed) };
        let (address, ty) = (self.locate(who, &expr.args[0])?, expr.args[0].ty.part(0));
        let operands = expr.args[1..].iter().map(|arg| self.eval(who, arg));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let old = self.load(who, address, how);
        let combine =
            |op| arithmetic::apply(&op, &ty, &[&ty, &ty], &[old.clone(), operands[0].clone()]);
        let new = match name {
            "atomicLoad" => return Ok(old),
            "atomicAdd" => combine(Op::Binary("+")),
            "atomicSub" => combine(Op::Binary("-")),
            "atomicAnd" => combine(Op::Binary("&")),
            "atomicOr" => combine(Op::Binary("|")),
            "atomicXor" => combine(Op::Binary("^")),
            "atomicMin" => combine(Op::Builtin("min")),
            "atomicMax" => combine(Op::Builtin("max")),
            "atomicCompareExchangeWeak" if old != operands[0] => Some(old.clone()),
            _ => operands.last().cloned(),
        };
        let new = self.accept(new, &ty);
        self.store(who, address, how, &new);
        if expr.ty != BOOL {
            return Ok(old);
        }
        // Nothing says whether a dropped exchange of zero counts as done.
        self.outcome.is_ambiguous |= address.is_stray && old == operands[0];
        Ok(vec![(old == operands[0]).into()])
    }
}

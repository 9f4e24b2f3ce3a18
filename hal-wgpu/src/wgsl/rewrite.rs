//! Rewrites one function, statement by statement, so that it reaches memory only through
//! [guards](super::guard).
//!
//! In a buffer `x[i]` becomes `x[first + i]`, since the binding may start before the view. Values
//! become members of the parameter block. No guard crosses a call, since the front end leaves only
//! pointers to whole variables among the arguments.

use std::mem::{replace, take};

use hal_core::Result;
use hal_wgsl::front::for_naga::{Copier, Operand, Writer, statement_parts, unbuildable};
use naga::BinaryOperator::{ShiftLeft, ShiftRight};
use naga::ScalarKind::{Sint, Uint};
use naga::proc::{IndexableLength, TypeResolution};
use naga::valid::FunctionInfo;
use naga::{
    BinaryOperator, Block, Expression, Function, GlobalVariable, Handle, MathFunction, Scalar,
    Span, Statement, Type, TypeInner, UniqueArena,
};

use super::built_ins::for_launch;
use super::guard::{Guard, result_for_zero};
use super::loop_bound::bound_loop;
use super::plan::{Member, Plan, add_type};

/// `types` are those of the new module.
pub(super) fn rewrite(
    plan: &Plan,
    types: &mut UniqueArena<Type>,
    old: &Function,
    info: &FunctionInfo,
    is_entry: bool,
) -> Result<Function> {
    let mut new = Function::default();
    let mut code = Writer::new(&mut new);
    let copier = Copier::new(old, &mut code)?;
    let traces = vec![Trace::default(); old.expressions.len()];
    let views = vec![None; plan.interface.slots.len()];
    let mut rewriter = Rewriter { plan, types, old, info, code, copier, traces, views };
    for (handle, expression) in old.expressions.iter().filter(|(_, it)| it.needs_pre_emit()) {
        rewriter.expression(handle)?;
        if is_entry && let Expression::FunctionArgument(position) = *expression {
            let (given, argument) = (rewriter.operand(handle)?, &old.arguments[position as usize]);
            let seen = for_launch(plan, &mut rewriter.code, argument, given);
            rewriter.copier.set(handle, seen);
        }
    }
    rewriter.block(old.body.clone())?;
    new.body = rewriter.code.take();
    Ok(new)
}

/// What is known of where a pointer leads.
#[derive(Clone, Copy, Default)]
struct Trace {
    slot: Option<usize>,
    guard: Option<Guard>,
}

struct Rewriter<'a> {
    plan: &'a Plan<'a>,
    types: &'a mut UniqueArena<Type>,
    old: &'a Function,
    info: &'a FunctionInfo,
    code: Writer<'a>,
    copier: Copier<'a>,
    /// One for each old expression.
    traces: Vec<Trace>,
    /// The [two words](super::BufferBinding::bounds) of each slot that the function uses. They are
    /// read at its start, since lavapipe would read them again in every round of a loop.
    views: Vec<Option<[Operand; 2]>>,
}

impl<'a> Rewriter<'a> {
    fn operand(&mut self, old: Operand) -> Result<Operand> {
        self.copier.operand(old, &mut self.code)
    }

    fn type_of(&self, old: Operand) -> &'a TypeInner {
        self.info[old].ty.inner_with(&self.plan.kernel.module.types)
    }

    fn block(&mut self, old: Block) -> Result<()> {
        old.span_into_iter().try_for_each(|(statement, span)| self.statement(statement, span))
    }

    fn statement(&mut self, mut statement: Statement, span: Span) -> Result<()> {
        let (guard, result) = match statement {
            Statement::Emit(range) => {
                return range.into_iter().try_for_each(|it| self.expression(it));
            }
            Statement::DebugPrintf { .. } => return Ok(()),
            Statement::Store { pointer, .. } => (self.use_pointer(pointer), None),
            Statement::Atomic { pointer, result, .. } => (self.use_pointer(pointer), result),
            Statement::WorkGroupUniformLoad { pointer, result } => {
                (self.use_pointer(pointer), Some(result))
            }
            _ => (None, None),
        };
        // A loop's condition is evaluated within its blocks, so they come first.
        let (operands, blocks) = statement_parts(&mut statement)?;
        for block in blocks {
            let before = self.code.take();
            self.block(take(block))?;
            *block = replace(&mut self.code.block, before);
        }
        for operand in operands {
            *operand = self.operand(*operand)?;
        }
        if let Statement::Loop { body, .. } = &mut statement
            && self.plan.checks.for_loop(span)
        {
            bound_loop(&mut self.code, self.plan.types.word, body);
        }
        match guard {
            Some(guard) => self.guarded(statement, guard, result)?,
            None => self.code.push(statement),
        }
        Ok(())
    }

    fn guarded(
        &mut self,
        statement: Statement,
        guard: Guard,
        result: Option<Operand>,
    ) -> Result<()> {
        let Some(old) = result else {
            self.code.when(guard.holds, |code| code.push(statement));
            return Ok(());
        };
        let result = self.operand(old)?;
        let result = if matches!(statement, Statement::WorkGroupUniformLoad { .. }) {
            // It is also a barrier.
            self.code.push(statement);
            self.or_zero(guard, result, old)
        } else {
            let ty = self.type_handle(old);
            let otherwise = result_for_zero(&mut self.code, &statement, ty);
            guard.result_or(&mut self.code, ty, otherwise, |code| {
                code.push(statement);
                result
            })
        };
        self.copier.set(old, result);
        Ok(())
    }

    fn use_pointer(&mut self, pointer: Operand) -> Option<Guard> {
        self.traces[pointer.index()]
            .guard
            .inspect(|guard| guard.note_use(self.plan, &mut self.code))
    }

    fn type_handle(&mut self, old: Operand) -> Handle<Type> {
        match &self.info[old].ty {
            TypeResolution::Handle(ty) => *ty,
            TypeResolution::Value(inner) => add_type(self.types, inner.clone()),
        }
    }

    /// `value`, which has the type of `old`, or else zero. A clamped load keeps what it found.
    fn or_zero(&mut self, guard: Guard, value: Operand, old: Operand) -> Operand {
        if self.plan.interface.clamps_loads {
            return value;
        }
        let ty = (self.type_handle(old), self.type_of(old));
        guard.or_zero(&mut self.code, value, ty)
    }

    fn expression(&mut self, old: Operand) -> Result<()> {
        self.code.span = self.old.expressions.get_span(old);
        let new = match self.old.expressions[old] {
            Expression::GlobalVariable(global) => self.variable(old, global),
            Expression::ArrayLength(array) => {
                let (_, [_, length]) = self.view_at(array)?;
                length
            }
            Expression::Access { base, index } => {
                let scalar = self.type_of(index).scalar().unwrap_or(Scalar::U32);
                let index = self.operand(index)?;
                self.access(old, base, (index, scalar))?
            }
            Expression::AccessIndex { base, index } if !self.surely_has(base, index) => {
                let index = self.code.word(index);
                self.access(old, base, (index, Scalar::U32))?
            }
            Expression::AccessIndex { base, .. } => {
                self.traces[old.index()] = self.traces[base.index()];
                self.copy(old)?
            }
            Expression::Load { pointer } => {
                let value = self.copy(old)?;
                self.use_pointer(pointer).map_or(value, |guard| self.or_zero(guard, value, old))
            }
            Expression::As { expr, target } => self.convert(expr, target)?,
            Expression::Binary { op: op @ (ShiftLeft | ShiftRight), left, right } => {
                self.shift(op, left, right)?
            }
            // Mesa remembers what a matrix is the transpose of, and crashes on some products of two.
            Expression::Math { fun: MathFunction::Transpose, .. } => {
                let (value, ty) = (self.copy(old)?, self.type_handle(old));
                let pointer = self.code.variable(ty);
                self.code.push(Statement::Store { pointer, value });
                self.code.load(pointer)
            }
            _ => self.copy(old)?,
        };
        self.copier.set(old, new);
        Ok(())
    }

    fn copy(&mut self, old: Operand) -> Result<Operand> {
        let new = self.copier.with_new_operands(old, &mut self.code)?;
        Ok(self.code.value(new))
    }

    /// WGSL takes the count modulo the width. naga's SPIR-V leaves a larger one to the driver.
    fn shift(&mut self, op: BinaryOperator, value: Operand, count: Operand) -> Result<Operand> {
        let width = self.type_of(value).scalar_width().unwrap_or(4);
        let mut mask = self.code.word(8 * u32::from(width) - 1);
        if let TypeInner::Vector { size, .. } = *self.type_of(count) {
            mask = self.code.value(Expression::Splat { size, value: mask });
        }
        let (value, count) = (self.operand(value)?, self.operand(count)?);
        let count = self.code.binary(BinaryOperator::And, count, mask);
        Ok(self.code.binary(op, value, count))
    }

    /// naga's SPIR-V writer extends an integer by the target's sign, and not by its own.
    fn convert(&mut self, old: Operand, target: Scalar) -> Result<Operand> {
        let mut expr = self.operand(old)?;
        if let Some(Scalar { kind, width }) = self.type_of(old).scalar()
            && matches!((kind, target.kind), (Sint, Uint) | (Uint, Sint))
            && width != target.width
        {
            expr = self.code.value(Expression::As { expr, target: Scalar { kind, ..target } });
        }
        Ok(self.code.value(Expression::As { expr, target }))
    }

    fn variable(&mut self, old: Operand, global: Handle<GlobalVariable>) -> Operand {
        let Self { plan, code, .. } = self;
        let Some(slot) = plan.slot_of(global) else {
            return match plan.member_for(global) {
                Some(member) => plan.pointer_to(member, code),
                None => code.value(Expression::GlobalVariable(global)),
            };
        };
        let binding = &plan.interface.slots[slot];
        let [first, _] = *self.views[slot].get_or_insert_with(|| {
            [Member::First(slot), Member::Length(slot)].map(|member| plan.load(member, code))
        });
        // The fixed part counts as an array of one element, or of none if the view is absent.
        let guard = (binding.fixed_size > 0 && binding.may_be_absent).then(|| {
            let index = code.word(0);
            Guard::for_index(plan, code, (index, Scalar::U32), first).0
        });
        self.traces[old.index()] = Trace { slot: Some(slot), guard };
        code.value(Expression::GlobalVariable(binding.global.unwrap_or(global)))
    }

    fn length_of(&self, base: Operand) -> Option<IndexableLength> {
        self.type_of(base).indexable_length_resolved(&self.plan.kernel.module).ok()
    }

    fn surely_has(&self, base: Operand, index: u32) -> bool {
        match self.length_of(base) {
            Some(IndexableLength::Known(length)) => index < length,
            Some(IndexableLength::Dynamic) => false,
            // A structure.
            None => true,
        }
    }

    /// The slot that a pointer leads into, with its two words.
    fn view_at(&self, pointer: Operand) -> Result<(usize, [Operand; 2])> {
        let view = self.traces[pointer.index()].slot.and_then(|it| Some((it, self.views[it]?)));
        view.ok_or_else(|| unbuildable("an array has no known length"))
    }

    fn access(&mut self, old: Operand, base: Operand, index: (Operand, Scalar)) -> Result<Operand> {
        let (plan, outer, space) =
            (self.plan, self.traces[base.index()], self.type_of(base).pointer_space());
        let (length, first) = match self.length_of(base) {
            Some(IndexableLength::Known(length)) => (self.code.word(length), None),
            _ => {
                let (slot, [first, length]) = self.view_at(base)?;
                (length, (plan.interface.slots[slot].fixed_size == 0).then_some(first))
            }
        };
        let (base, code) = (self.operand(base)?, &mut self.code);
        let is_literal = matches!(code.function.expressions[index.0], Expression::Literal(_));
        // naga refuses a literal that is out of range, even where it is never reached.
        let is_refused = is_literal && first.is_none();
        if !plan.checks.for_index(self.old.expressions.get_span(old)) && !is_refused {
            let word = code.value(Expression::As { expr: index.0, target: Scalar::U32 });
            let index = first.map_or(word, |first| code.binary(BinaryOperator::Add, first, word));
            self.traces[old.index()] = outer;
            return Ok(code.value(Expression::Access { base, index }));
        }
        let (guard, word) = Guard::for_index(plan, code, index, length);
        let shifted = |code: &mut Writer, word| {
            first.map_or(word, |first| code.binary(BinaryOperator::Add, first, word))
        };
        let reject = if plan.interface.clamps_loads {
            let last = last_index(code, length);
            shifted(code, last)
        } else {
            code.word(0)
        };
        let accept = shifted(code, word);
        let index = code.value(Expression::Select { condition: guard.holds, accept, reject });
        let element = code.value(Expression::Access { base, index });
        if space.is_none() {
            guard.note_use(plan, code);
            return Ok(self.or_zero(guard, element, old));
        }
        self.traces[old.index()] = Trace { guard: Some(guard.within(outer.guard, code)), ..outer };
        Ok(element)
    }
}

/// An absent buffer has a length of 0, and a blank buffer of one element behind it.
fn last_index(code: &mut Writer, length: Operand) -> Operand {
    let one = code.word(1);
    let fun = MathFunction::Max;
    let length =
        code.value(Expression::Math { fun, arg: length, arg1: Some(one), arg2: None, arg3: None });
    code.binary(BinaryOperator::Subtract, length, one)
}

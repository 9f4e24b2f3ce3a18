//! Rewrites one function, statement by statement, so that it reaches memory only through
//! [guards](super::guard).
//!
//! In a buffer `x[i]` becomes `x[first + i]`, since the binding may start before the view. Values
//! become members of the parameter block. A pointer parameter gets its guard as further parameters.

use std::mem::{replace, take};

use hal_core::Result;
use hal_wgsl::for_naga::{
    Copier, Operand, Writer, expression_operands, statement_parts, unbuildable,
};
use naga::proc::{IndexableLength, TypeResolution};
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, BinaryOperator, Block, Expression, Function, FunctionArgument, GlobalVariable,
    Handle, Scalar, Statement, Type, TypeInner, UniqueArena,
};

use super::built_ins::for_whole_grid;
use super::guard::Guard;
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
    let mut rewriter = Rewriter { plan, types, old, info, code, copier, traces };
    let guards = rewriter.parameter_guards();
    for (handle, expression) in old.expressions.iter().filter(|(_, it)| it.needs_pre_emit()) {
        rewriter.expression(handle)?;
        if let Expression::FunctionArgument(position) = *expression {
            rewriter.traces[handle.index()].guard = guards[position as usize];
            if is_entry {
                let (given, argument) =
                    (rewriter.operand(handle)?, &old.arguments[position as usize]);
                let seen = for_whole_grid(plan, &mut rewriter.code, argument, given);
                rewriter.copier.set(handle, seen);
            }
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
}

impl<'a> Rewriter<'a> {
    fn operand(&mut self, old: Operand) -> Result<Operand> {
        self.copier.operand(old, &mut self.code)
    }

    fn type_of(&self, old: Operand) -> &'a TypeInner {
        self.info[old].ty.inner_with(&self.plan.kernel.module.types)
    }

    /// Adds the parameters for guards, and gives the guard of each old parameter.
    fn parameter_guards(&mut self) -> Vec<Option<Guard>> {
        let Self { plan, code, old, .. } = self;
        let mut add = |ty| {
            let position = code.function.arguments.len() as u32;
            code.function.arguments.push(FunctionArgument { name: None, ty, binding: None });
            code.value(Expression::FunctionArgument(position))
        };
        let guard = |argument: &FunctionArgument| {
            plan.kernel.module.types[argument.ty].inner.pointer_space().map(|_| Guard {
                holds: add(plan.types.boolean),
                fault: plan.first_fault.map(|_| add(plan.types.fault)),
            })
        };
        old.arguments.iter().map(guard).collect()
    }

    fn block(&mut self, old: Block) -> Result<()> {
        old.span_into_iter().try_for_each(|(statement, _)| self.statement(statement))
    }

    fn statement(&mut self, mut statement: Statement) -> Result<()> {
        let mut guards = Vec::new();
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
            Statement::Call { ref arguments, .. } => {
                guards = self.argument_guards(arguments);
                (None, None)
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
        if let Statement::Call { arguments, .. } = &mut statement {
            arguments.extend(guards);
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
            guard.result_or_zero(&mut self.code, ty, |code| {
                code.push(statement);
                result
            })
        };
        self.copier.set(old, result);
        Ok(())
    }

    fn argument_guards(&mut self, arguments: &[Operand]) -> Vec<Operand> {
        let mut operands = Vec::new();
        for &argument in arguments {
            if self.type_of(argument).pointer_space().is_some() {
                let guard = self.traces[argument.index()].guard;
                let guard = guard.unwrap_or_else(|| Guard::always(self.plan, &mut self.code));
                operands.extend([guard.holds].into_iter().chain(guard.fault));
            }
        }
        operands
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

    /// `value`, which has the type of `old`, or else zero.
    fn or_zero(&mut self, guard: Guard, value: Operand, old: Operand) -> Operand {
        let ty = (self.type_handle(old), self.type_of(old));
        guard.or_zero(&mut self.code, value, ty)
    }

    fn expression(&mut self, old: Operand) -> Result<()> {
        self.code.span = self.old.expressions.get_span(old);
        let new = match self.old.expressions[old] {
            Expression::GlobalVariable(global) => self.variable(old, global),
            Expression::ArrayLength(array) => {
                let slot = self.slot_at(array)?;
                self.plan.load(Member::Length(slot), &mut self.code)
            }
            Expression::Access { base, index } => {
                let scalar = self.type_of(index).scalar().unwrap_or(Scalar::U32);
                let index = self.operand(index)?;
                self.access(old, base, (index, scalar))?
            }
            Expression::AccessIndex { base, index } if self.is_run_time_array(base) => {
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
            _ => self.copy(old)?,
        };
        self.copier.set(old, new);
        Ok(())
    }

    fn copy(&mut self, old: Operand) -> Result<Operand> {
        let mut new = self.old.expressions[old].clone();
        for operand in expression_operands(&mut new)? {
            *operand = self.operand(*operand)?;
        }
        Ok(self.code.value(new))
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
        // The fixed part counts as an array of one element, or of none if the view is absent.
        let guard = (binding.fixed_size > 0 && binding.may_be_absent).then(|| {
            let (index, length) = (code.word(0), plan.load(Member::First(slot), code));
            Guard::for_index(plan, code, (index, Scalar::U32), length).0
        });
        self.traces[old.index()] = Trace { slot: Some(slot), guard };
        code.value(Expression::GlobalVariable(binding.global.unwrap_or(global)))
    }

    fn length_of(&self, base: Operand) -> Option<IndexableLength> {
        self.type_of(base).indexable_length_resolved(&self.plan.kernel.module).ok()
    }

    fn is_run_time_array(&self, base: Operand) -> bool {
        matches!(self.length_of(base), Some(IndexableLength::Dynamic))
    }

    fn slot_at(&self, pointer: Operand) -> Result<usize> {
        self.traces[pointer.index()].slot.ok_or_else(|| unbuildable("an array has no known length"))
    }

    fn access(&mut self, old: Operand, base: Operand, index: (Operand, Scalar)) -> Result<Operand> {
        let (plan, outer, space) =
            (self.plan, self.traces[base.index()], self.type_of(base).pointer_space());
        let (length, first) = match self.length_of(base) {
            Some(IndexableLength::Known(length)) => (self.code.word(length), None),
            _ => {
                let slot = self.slot_at(base)?;
                let is_shifted = plan.interface.slots[slot].fixed_size == 0;
                let first = is_shifted.then(|| plan.load(Member::First(slot), &mut self.code));
                (plan.load(Member::Length(slot), &mut self.code), first)
            }
        };
        let (base, code) = (self.operand(base)?, &mut self.code);
        let (guard, word) = Guard::for_index(plan, code, index, length);
        let index = match space {
            // Here wgpu's own checks keep the index within the variable.
            None
            | Some(AddressSpace::Function | AddressSpace::Private | AddressSpace::WorkGroup) => {
                index.0
            }
            _ => {
                let accept =
                    first.map_or(word, |first| code.binary(BinaryOperator::Add, first, word));
                let reject = code.word(0);
                code.value(Expression::Select { condition: guard.holds, accept, reject })
            }
        };
        let element = code.value(Expression::Access { base, index });
        if space.is_none() {
            guard.note_use(plan, code);
            return Ok(self.or_zero(guard, element, old));
        }
        self.traces[old.index()] = Trace { guard: Some(guard.within(outer.guard, code)), ..outer };
        Ok(element)
    }
}

//! Rewrites a kernel so that it sees only its views.
//!
//! A binding also covers other buffers' bytes, so wgpu's own bounds checks are not enough. Here
//! `x[i]` becomes `x[first + min(i, length - 1)]`, and indices inside an element are clamped too.

use std::mem::take;

use hal_core::Result;
use naga::proc::IndexableLength;
use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, Arena, BinaryOperator, Binding, BuiltIn, Expression, Function, GlobalVariable,
    Handle, Literal, MathFunction, MemoryDecorations, Module, Range, ResourceBinding, Scalar, Span,
    Statement, StorageAccess, StructMember, Type, TypeInner, VectorSize,
};

use super::interface::{KernelInterface, ParamLayout};
use super::loop_check::add_loop_check;
use super::remap::{Operand, expression_operands, statement_parts};
use super::source::{ITEMS, mismatch};

/// What a launch decides that a pipeline fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub(crate) group_size: [u32; 3],
    pub(crate) shared_bytes: u32,
    /// A bit for each output that is also its input. The shader then uses one variable for both,
    /// since compilers may assume that two do not alias.
    pub(crate) in_place: u32,
}

/// How a kernel gets its parameter block, and whether it reports back.
#[derive(Clone, Copy)]
pub(crate) struct Passing {
    /// The block is immediate data. Otherwise it is the only binding of group 1.
    pub(crate) is_immediate: bool,
    /// Group 1 is writable, and ends with the status word of a [loop check](super::loop_check).
    pub(crate) checks_loops: bool,
}

impl Passing {
    pub(crate) fn has_group(self) -> bool {
        !self.is_immediate || self.checks_loops
    }
}

/// The members of the parameter block.
#[derive(Clone, Copy)]
enum ParamMember {
    Items,
    FirstGroup,
    First(usize),
    Length(usize),
    Value(usize),
}

/// The module to compile, whose slots are group 0.
///
/// All slots are bound writable. The pool may put an input in an output's segment, which wgpu would
/// refuse to see as read-only, and where a buffer happens to lie must not call for a new pipeline.
pub(crate) fn confine(
    entry: &KernelInterface,
    variant: &Variant,
    passing: Passing,
) -> Result<Module> {
    let mut module = entry.module.clone();
    for (index, slot) in entry.slots.iter().enumerate() {
        let global = &mut module.global_variables[slot.global];
        global.space = AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE };
        global.binding = Some(ResourceBinding { group: 0, binding: index as u32 });
    }
    let word = add_type(&mut module, TypeInner::Scalar(Scalar::U32));
    let triple = add_type(&mut module, Scalar::U32.to_inner_vector(VectorSize::Tri));
    let words = (12..ParamLayout::view_offset(entry.slots.len())).step_by(4).map(|at| (word, at));
    let values = entry.block.values.iter().map(|value| (value.ty, value.offset));
    let mut members: Vec<_> = [(triple, 0)].into_iter().chain(words).chain(values).collect();
    let mut size = entry.block.size;
    let mut immediates = None;
    if passing.is_immediate {
        let (members, size) = (take(&mut members), take(&mut size));
        immediates = Some(add_block(&mut module, &members, size, AddressSpace::Immediate));
    }
    let mut access = StorageAccess::LOAD;
    if passing.checks_loops {
        members.push((word, size));
        size += ParamLayout::STATUS_SIZE;
        access |= StorageAccess::STORE;
    }
    let space = AddressSpace::Storage { access };
    let bound = passing.has_group().then(|| add_block(&mut module, &members, size, space));
    let block = immediates.or(bound).expect("a block is either immediate or bound");
    let plan = RewritePlan { entry, variant, block, triple };
    for (handle, function) in entry.module.functions.iter() {
        module.functions[handle] = plan.rewrite(function, &entry.info[handle], false)?;
    }
    let point = &mut module.entry_points[0];
    point.function = plan.rewrite(&point.function, entry.info.get_entry_point(0), true)?;
    point.function.arguments.retain(|argument| argument.binding.is_some());
    point.workgroup_size = variant.group_size;
    point.workgroup_size_overrides = None;
    // The author's name may be longer than an instruction of SPIR-V can be.
    point.name = "hal_kernel".into();
    if let Some(bound) = bound.filter(|_| passing.checks_loops) {
        add_loop_check(&mut module, bound, members.len(), word);
    }
    Ok(module)
}

fn add_type(module: &mut Module, inner: TypeInner) -> Handle<Type> {
    module.types.insert(Type { name: None, inner }, Span::UNDEFINED)
}

/// Declares a structure of `size` bytes, from the type and the offset of each member.
fn add_block(
    module: &mut Module,
    members: &[(Handle<Type>, usize)],
    size: usize,
    space: AddressSpace,
) -> Handle<GlobalVariable> {
    let members = (members.iter())
        .map(|&(ty, offset)| StructMember { name: None, ty, binding: None, offset: offset as u32 })
        .collect();
    let is_bound = space != AddressSpace::Immediate;
    let block = GlobalVariable {
        name: Some("hal_block".into()),
        space,
        binding: is_bound.then_some(ResourceBinding { group: 1, binding: 0 }),
        ty: add_type(module, TypeInner::Struct { members, span: size as u32 }),
        init: None,
        memory_decorations: MemoryDecorations::empty(),
    };
    module.global_variables.append(block, Span::UNDEFINED)
}

struct RewritePlan<'a> {
    entry: &'a KernelInterface,
    variant: &'a Variant,
    block: Handle<GlobalVariable>,
    triple: Handle<Type>,
}

impl RewritePlan<'_> {
    fn rewrite(&self, old: &Function, info: &FunctionInfo, is_entry: bool) -> Result<Function> {
        let mut rewriter = Rewriter {
            plan: self,
            old,
            info,
            is_entry,
            expressions: Arena::new(),
            replacements: Vec::new(),
        };
        let mut body = naga::Block::new();
        for (handle, expression) in old.expressions.iter() {
            let start = rewriter.expressions.len();
            let result = rewriter.expression(expression)?;
            let steps = rewriter.expressions.range_from(start);
            rewriter.replacements.push(Replacement { result, steps });
            // No statement evaluates these, so what replaces them runs as the function starts.
            if expression.needs_pre_emit() {
                rewriter.emit(handle, &mut body);
            }
        }
        body.extend_block(rewriter.block(old.body.clone())?);
        let mut local_variables = old.local_variables.clone();
        for (_, local) in local_variables.iter_mut() {
            local.init = local.init.map(|init| rewriter.replaced(init));
        }
        Ok(Function {
            expressions: rewriter.expressions,
            named_expressions: Default::default(),
            local_variables,
            body,
            ..old.clone()
        })
    }

    /// The slot through which a storage array is reached.
    fn slot_of(&self, global: Handle<GlobalVariable>) -> Option<usize> {
        let slots = &self.entry.slots;
        let own = slots.iter().position(|slot| slot.global == global)?;
        let is_output_for_it = |&output: &usize| {
            self.variant.in_place >> output & 1 == 1 && slots[output].in_place_of == Some(own)
        };
        Some((0..slots.len()).find(is_output_for_it).unwrap_or(own))
    }
}

/// What one old expression has become.
struct Replacement {
    result: Operand,
    steps: Range<Expression>,
}

struct Rewriter<'a> {
    plan: &'a RewritePlan<'a>,
    old: &'a Function,
    info: &'a FunctionInfo,
    is_entry: bool,
    expressions: Arena<Expression>,
    replacements: Vec<Replacement>,
}

impl Rewriter<'_> {
    fn replaced(&self, old: Operand) -> Operand {
        self.replacements[old.index()].result
    }

    fn emit(&self, old: Operand, block: &mut naga::Block) {
        for step in self.replacements[old.index()].steps.clone() {
            if !self.expressions[step].needs_pre_emit() {
                block.push(Statement::Emit(Range::new_from_bounds(step, step)), Span::UNDEFINED);
            }
        }
    }

    fn block(&self, old: naga::Block) -> Result<naga::Block> {
        let mut new = naga::Block::new();
        for (mut statement, span) in old.span_into_iter() {
            if let Statement::Emit(range) = statement {
                range.for_each(|handle| self.emit(handle, &mut new));
                continue;
            }
            let (operands, blocks) = statement_parts(&mut statement)?;
            operands.into_iter().for_each(|operand| *operand = self.replaced(*operand));
            for block in blocks {
                *block = self.block(take(block))?;
            }
            new.push(statement, span);
        }
        Ok(new)
    }

    fn expression(&mut self, old: &Expression) -> Result<Operand> {
        let module = &self.plan.entry.module;
        match *old {
            Expression::FunctionArgument(position) if self.is_entry => {
                return Ok(self.argument(position as usize));
            }
            Expression::GlobalVariable(global) => {
                if let Some(slot) = self.plan.slot_of(global) {
                    let global = self.plan.entry.slots[slot].global;
                    return Ok(self.add(Expression::GlobalVariable(global)));
                }
                if module.global_variables[global].name.as_deref() == Some(ITEMS) {
                    return Ok(self.member_pointer(ParamMember::Items));
                }
            }
            Expression::ArrayLength(array) => {
                if let Some(slot) = self.slot_at(array) {
                    return Ok(self.member(ParamMember::Length(slot)));
                }
            }
            Expression::AccessIndex { base, index } if self.slot_at(base).is_some() => {
                let index = self.word(index);
                return self.clamped_access(base, index);
            }
            Expression::Access { base, index } if self.is_in_storage(base) => {
                let expr = self.replaced(index);
                let index = self.add(Expression::As { expr, target: Scalar::U32 });
                return self.clamped_access(base, index);
            }
            _ => {}
        }
        let mut new = old.clone();
        for operand in expression_operands(&mut new)? {
            *operand = self.replaced(*operand);
        }
        Ok(self.add(new))
    }

    fn type_of(&self, old: Operand) -> &TypeInner {
        self.info[old].ty.inner_with(&self.plan.entry.module.types)
    }

    fn is_in_storage(&self, old: Operand) -> bool {
        matches!(self.type_of(old).pointer_space(), Some(AddressSpace::Storage { .. }))
    }

    fn slot_at(&self, old: Operand) -> Option<usize> {
        match self.old.expressions[old] {
            Expression::GlobalVariable(global) => self.plan.slot_of(global),
            _ => None,
        }
    }

    fn clamped_access(&mut self, old_base: Operand, index: Operand) -> Result<Operand> {
        let index = if let Some(slot) = self.slot_at(old_base) {
            // An absent buffer has length 0, and a blank buffer of one element behind it.
            let (length, one) = (self.member(ParamMember::Length(slot)), self.word(1));
            let length = self.math(MathFunction::Max, length, one);
            let last = self.binary(BinaryOperator::Subtract, length, one);
            let index = self.math(MathFunction::Min, index, last);
            let first = self.member(ParamMember::First(slot));
            self.binary(BinaryOperator::Add, first, index)
        } else {
            let length = self.type_of(old_base).indexable_length_resolved(&self.plan.entry.module);
            let Ok(IndexableLength::Known(length @ 1..)) = length else {
                return Err(mismatch("an index into a buffer has no known bound"));
            };
            let last = self.word(length - 1);
            self.math(MathFunction::Min, index, last)
        };
        Ok(self.add(Expression::Access { base: self.replaced(old_base), index }))
    }

    /// A value from the block, or a built-in that describes the whole of a split grid.
    fn argument(&mut self, position: usize) -> Operand {
        let earlier = &self.old.arguments[..position];
        let built_ins = earlier.iter().filter(|argument| argument.binding.is_some()).count();
        let Some(binding) = &self.old.arguments[position].binding else {
            return self.member(ParamMember::Value(position - built_ins));
        };
        let given = self.add(Expression::FunctionArgument(built_ins as u32));
        let group_size = self.plan.variant.group_size;
        let per_group = match binding {
            Binding::BuiltIn(BuiltIn::GlobalInvocationId) => group_size[0],
            Binding::BuiltIn(BuiltIn::WorkGroupId) => 1,
            Binding::BuiltIn(BuiltIn::NumWorkGroups) => {
                let (items, ones) = (self.member(ParamMember::Items), self.triple([1; 3]));
                let last_item = self.binary(BinaryOperator::Subtract, items, ones);
                let group_size = self.triple(group_size);
                let last_group = self.binary(BinaryOperator::Divide, last_item, group_size);
                return self.binary(BinaryOperator::Add, last_group, ones);
            }
            _ => return given,
        };
        let (step, first_group) =
            (self.triple([per_group, 0, 0]), self.member(ParamMember::FirstGroup));
        let skipped = self.binary(BinaryOperator::Multiply, step, first_group);
        self.binary(BinaryOperator::Add, given, skipped)
    }

    fn member_pointer(&mut self, member: ParamMember) -> Operand {
        let index = match member {
            ParamMember::Items => 0,
            ParamMember::FirstGroup => 1,
            ParamMember::First(slot) => 2 + 2 * slot,
            ParamMember::Length(slot) => 3 + 2 * slot,
            ParamMember::Value(value) => 2 + 2 * self.plan.entry.slots.len() + value,
        };
        let base = self.add(Expression::GlobalVariable(self.plan.block));
        self.add(Expression::AccessIndex { base, index: index as u32 })
    }

    fn member(&mut self, member: ParamMember) -> Operand {
        let pointer = self.member_pointer(member);
        self.add(Expression::Load { pointer })
    }

    fn add(&mut self, expression: Expression) -> Operand {
        self.expressions.append(expression, Span::UNDEFINED)
    }

    fn word(&mut self, value: u32) -> Operand {
        self.add(Expression::Literal(Literal::U32(value)))
    }

    fn triple(&mut self, values: [u32; 3]) -> Operand {
        let components = values.map(|value| self.word(value)).into();
        self.add(Expression::Compose { ty: self.plan.triple, components })
    }

    fn binary(&mut self, op: BinaryOperator, left: Operand, right: Operand) -> Operand {
        self.add(Expression::Binary { op, left, right })
    }

    fn math(&mut self, fun: MathFunction, arg: Operand, other: Operand) -> Operand {
        self.add(Expression::Math { fun, arg, arg1: Some(other), arg2: None, arg3: None })
    }
}

//! What the rewriting of all functions of a kernel shares.

use hal_wgsl::analysis::NeededChecks;
use hal_wgsl::front::for_naga::{Operand, Resolved, Writer};
use naga::{
    Expression, GlobalVariable, Handle, Scalar, Span, Type, TypeInner, UniqueArena, VectorSize,
};

use super::interface::KernelInterface;

/// What a launch decides that a pipeline fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub(crate) group_size: [u32; 3],
    pub(crate) shared_bytes: u32,
    /// A bit for each output that is also its input. The shader then uses one variable for both,
    /// since compilers may assume that two do not alias.
    pub(crate) in_place: u32,
}

/// The members of the parameter block.
#[derive(Clone, Copy)]
pub(super) enum Member {
    Items,
    FirstGroup,
    /// The first of a slot's [two words](super::BufferBinding::bounds).
    First(usize),
    Length(usize),
    Value(usize),
}

/// The types that new code uses.
#[derive(Clone, Copy)]
pub(super) struct Types {
    pub(super) word: Handle<Type>,
    pub(super) triple: Handle<Type>,
    /// The four words of a [report](super::report).
    pub(super) fault: Handle<Type>,
}

impl Types {
    pub(super) fn new(types: &mut UniqueArena<Type>) -> Self {
        Self {
            word: add_type(types, TypeInner::Scalar(Scalar::U32)),
            triple: add_type(types, Scalar::U32.to_inner_vector(VectorSize::Tri)),
            fault: add_type(types, Scalar::U32.to_inner_vector(VectorSize::Quad)),
        }
    }
}

pub(super) fn add_type(types: &mut UniqueArena<Type>, inner: TypeInner) -> Handle<Type> {
    types.insert(Type { name: None, inner }, Span::UNDEFINED)
}

pub(super) struct Plan<'a> {
    /// The kernel before any change.
    pub(super) kernel: &'a Resolved,
    pub(super) checks: &'a NeededChecks,
    pub(super) interface: &'a KernelInterface,
    pub(super) variant: &'a Variant,
    pub(super) types: Types,
    /// The parameter block.
    pub(super) block: Handle<GlobalVariable>,
    /// In checked mode, the private variable that holds an item's first access out of bounds.
    pub(super) first_fault: Option<Handle<GlobalVariable>>,
}

impl Plan<'_> {
    /// The slot through which a buffer's variable is reached.
    pub(super) fn slot_of(&self, global: Handle<GlobalVariable>) -> Option<usize> {
        let slots = &self.interface.slots;
        let own = slots.iter().position(|slot| slot.global == Some(global))?;
        let is_output_for_it = |&output: &usize| {
            self.variant.in_place >> output & 1 == 1 && slots[output].in_place_of == Some(own)
        };
        Some((0..slots.len()).find(is_output_for_it).unwrap_or(own))
    }

    /// The member of the block that stands for a variable.
    pub(super) fn member_for(&self, global: Handle<GlobalVariable>) -> Option<Member> {
        let values = &self.interface.block.values;
        values.iter().position(|value| value.global == global).map(Member::Value)
    }

    pub(super) fn pointer_to(&self, member: Member, code: &mut Writer) -> Operand {
        let index = match member {
            Member::Items => 0,
            Member::FirstGroup => 1,
            Member::First(slot) => 2 + 2 * slot,
            Member::Length(slot) => 3 + 2 * slot,
            Member::Value(value) => 2 + 2 * self.interface.slots.len() + value,
        };
        let base = code.value(Expression::GlobalVariable(self.block));
        code.value(Expression::AccessIndex { base, index: index as u32 })
    }

    pub(super) fn load(&self, member: Member, code: &mut Writer) -> Operand {
        let pointer = self.pointer_to(member, code);
        code.load(pointer)
    }
}

//! Makes of a kernel the module that wgpu compiles, which sees only its views.

use std::mem::take;

use hal_core::Result;
use hal_wgsl::analysis::NeededChecks;
use hal_wgsl::front::for_naga::{Resolved, Supply};
use naga::compact::{KeepUnused, compact};
use naga::{
    AddressSpace, GlobalVariable, Handle, MemoryDecorations, Module, ResourceBinding, Span,
    StorageAccess, StructMember, Type, TypeInner,
};

use super::built_ins::{add_item_count, native_group_size};
use super::interface::{KernelInterface, ParamLayout};
use super::loop_check::add_loop_check;
use super::plan::{Plan, Types, Variant, add_type};
use super::report::{add_report, report_type};
use super::rewrite::rewrite;
use super::zeroing::add_zeroing;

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

/// A module that checks its own indices and loops, and zeroes its own workgroup memory.
pub(crate) struct Confined {
    module: Module,
    is_unanalysed: bool,
}

impl Confined {
    /// The module, and whether wgpu must keep its indices in bounds as well.
    pub(crate) fn into_parts(self) -> (Module, bool) {
        (self.module, self.is_unanalysed)
    }
}

const WRITABLE: AddressSpace =
    AddressSpace::Storage { access: StorageAccess::LOAD.union(StorageAccess::STORE) };

/// The module to compile, whose slots are group 0.
///
/// All slots are bound as writable storage, uniforms too. The pool may put an input in an output's
/// segment, which wgpu would refuse to see as read-only, and where a buffer happens to lie must not
/// call for a new pipeline.
pub(crate) fn confine(
    kernel: &Resolved,
    checks: &NeededChecks,
    interface: &KernelInterface,
    variant: &Variant,
    passing: Passing,
) -> Result<Confined> {
    let mut module = kernel.module.clone();
    let types = Types::new(&mut module.types);
    let report = bind_slots(&mut module, interface);
    let (block, status) = add_blocks(&mut module, interface, types, passing);
    let first_fault = report.map(|_| add_variable(&mut module, types.fault, AddressSpace::Private));
    let plan = Plan { kernel, checks, interface, variant, types, block, first_fault };
    for (handle, function) in kernel.module.functions.iter() {
        let info = &kernel.info[handle];
        module.functions[handle] = rewrite(&plan, &mut module.types, function, info, false)?;
    }
    let (entry, info) = (&kernel.module.entry_points[0].function, kernel.info.get_entry_point(0));
    module.entry_points[0].function = rewrite(&plan, &mut module.types, entry, info, true)?;
    // The author's name may be longer than an instruction of SPIR-V can be.
    module.entry_points[0].name = "hal_kernel".into();
    module.entry_points[0].workgroup_size = native_group_size(&kernel.module);
    add_item_count(&mut module, &plan);
    add_zeroing(&mut module, types)?;
    if let Some(report) = report {
        add_report(&mut module, &plan, report);
    }
    if let Some((bound, member)) = status {
        add_loop_check(&mut module, &plan, bound, member);
    }
    // The block has replaced the variables of values, whose bindings could clash with ours.
    if kernel.supplies.iter().any(|(_, supply)| matches!(supply, Supply::Value(_))) {
        compact(&mut module, KeepUnused::No);
    }
    Ok(Confined { module, is_unanalysed: checks.is_unanalysed() })
}

/// The bytes of shared memory that a group takes.
pub(crate) fn shared_memory_of(module: &Module) -> u64 {
    let globals = module.global_variables.iter().map(|(_, global)| global);
    let shared = globals.filter(|global| global.space == AddressSpace::WorkGroup);
    let sizes = shared.map(|global| module.types[global.ty].inner.try_size(module.to_ctx()));
    sizes.map(|size| u64::from(size.unwrap_or(u32::MAX)).next_multiple_of(16)).sum()
}

/// Gives each slot's variable its binding, and returns the one that it adds for a report.
fn bind_slots(module: &mut Module, interface: &KernelInterface) -> Option<Handle<GlobalVariable>> {
    let mut report = None;
    for (binding, slot) in (0..).zip(&interface.slots) {
        let global = slot.global.unwrap_or_else(|| {
            let ty = report_type(&mut module.types);
            *report.insert(add_variable(module, ty, WRITABLE))
        });
        let global = &mut module.global_variables[global];
        (global.space, global.binding) = (WRITABLE, Some(ResourceBinding { group: 0, binding }));
    }
    report
}

/// Declares the parameter block. With a loop check, it also gives the structure that holds the
/// status word, and the word's position there.
fn add_blocks(
    module: &mut Module,
    interface: &KernelInterface,
    types: Types,
    passing: Passing,
) -> (Handle<GlobalVariable>, Option<(Handle<GlobalVariable>, u32)>) {
    let words = (12..ParamLayout::view_offset(interface.slots.len())).step_by(4);
    let words = words.map(|offset| (types.word, offset));
    let values = interface.block.values.iter();
    let values = values.map(|value| (module.global_variables[value.global].ty, value.offset));
    let mut members: Vec<_> = [(types.triple, 0)].into_iter().chain(words).chain(values).collect();
    let mut size = interface.block.size;
    let immediates = (passing.is_immediate)
        .then(|| add_block(module, &take(&mut members), take(&mut size), AddressSpace::Immediate));
    let mut space = AddressSpace::Storage { access: StorageAccess::LOAD };
    let status = members.len() as u32;
    if passing.checks_loops {
        members.push((types.word, size));
        size += ParamLayout::STATUS_SIZE;
        space = WRITABLE;
    }
    let bound = passing.has_group().then(|| add_block(module, &members, size, space));
    let block = immediates.or(bound).expect("a block is either immediate or bound");
    (block, bound.filter(|_| passing.checks_loops).map(|bound| (bound, status)))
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
    let ty = add_type(&mut module.types, TypeInner::Struct { members, span: size as u32 });
    let block = add_variable(module, ty, space);
    if space != AddressSpace::Immediate {
        module.global_variables[block].binding = Some(ResourceBinding { group: 1, binding: 0 });
    }
    block
}

fn add_variable(
    module: &mut Module,
    ty: Handle<Type>,
    space: AddressSpace,
) -> Handle<GlobalVariable> {
    let memory_decorations = MemoryDecorations::empty();
    let variable =
        GlobalVariable { name: None, space, binding: None, ty, init: None, memory_decorations };
    module.global_variables.append(variable, Span::UNDEFINED)
}

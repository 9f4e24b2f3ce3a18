//! Makes the built-ins describe the launch, where wgpu's dispatch differs from it.
//!
//! A long grid is split into several dispatches. And wgpu allows an item to ask for its place in a
//! subgroup only if the group has one axis, so such a kernel runs with its items in one row.
//!
//! The size of the grid therefore comes from the parameter block. The host does not know that of an
//! indirect launch, which is never split. Its block has zeros there, and wgpu's own counts apply.

use hal_wgsl::front::for_naga::{Operand, Writer};
use naga::BinaryOperator::{Add, Divide, Equal, Modulo, Multiply, Subtract};
use naga::{Binding, BuiltIn, Expression, FunctionArgument, Module, Statement, TypeInner};

use super::arguments::BuiltInArgument;
use super::plan::{Member, Plan};
use super::wrap::before_kernel;

/// The group size to declare to wgpu.
pub(super) fn native_group_size(module: &Module) -> [u32; 3] {
    let entry = &module.entry_points[0];
    let asks = |built_in| BuiltInArgument::find(module, built_in).is_declared();
    if asks(BuiltIn::SubgroupId) || asks(BuiltIn::SubgroupInvocationId) {
        return [entry.workgroup_size.into_iter().fold(1, u32::saturating_mul), 1, 1];
    }
    entry.workgroup_size
}

/// What the kernel sees for a parameter of its entry point, which wgpu gives the value `given`.
pub(super) fn for_launch(
    plan: &Plan,
    code: &mut Writer,
    argument: &FunctionArgument,
    given: Operand,
) -> Operand {
    let TypeInner::Struct { members, .. } = &plan.kernel.module.types[argument.ty].inner else {
        return built_in(plan, code, &argument.binding, given);
    };
    let components = (0..).zip(members).map(|(index, member)| {
        let given = code.value(Expression::AccessIndex { base: given, index });
        built_in(plan, code, &member.binding, given)
    });
    let components = components.collect();
    code.value(Expression::Compose { ty: argument.ty, components })
}

fn built_in(plan: &Plan, code: &mut Writer, binding: &Option<Binding>, given: Operand) -> Operand {
    let (size, native_size) = (plan.variant.group_size, native_group_size(&plan.kernel.module));
    let Some(Binding::BuiltIn(built_in)) = binding else { return given };
    match built_in {
        BuiltIn::LocalInvocationId if size != native_size => local_id(plan, code, given),
        BuiltIn::GlobalInvocationId if size != native_size => {
            let (row, size) = (triple(plan, code, native_size), triple(plan, code, size));
            let group = code.binary(Divide, given, row);
            let group = after_earlier_parts(plan, code, group, 1);
            let start = code.binary(Multiply, group, size);
            let in_row = code.binary(Modulo, given, row);
            let local = local_id(plan, code, in_row);
            code.binary(Add, start, local)
        }
        BuiltIn::GlobalInvocationId => after_earlier_parts(plan, code, given, size[0]),
        BuiltIn::WorkGroupId => after_earlier_parts(plan, code, given, 1),
        BuiltIn::NumWorkGroups => {
            let (items, ones) = (plan.load(Member::Items, code), triple(plan, code, [1; 3]));
            let (last_item, size) = (code.binary(Subtract, items, ones), triple(plan, code, size));
            let last_group = code.binary(Divide, last_item, size);
            let direct = code.binary(Add, last_group, ones);
            choose(code, items, [direct, given])
        }
        _ => given,
    }
}

/// Wraps the module's entry point, if it uses the dialect's count of items.
pub(super) fn add_item_count(module: &mut Module, plan: &Plan) {
    let Some(variable) = plan.interface.item_count else { return };
    let groups = BuiltInArgument::find(module, BuiltIn::NumWorkGroups);
    before_kernel(module, |code| {
        let groups = groups.read(code, plan.types.triple);
        let size = triple(plan, code, plan.variant.group_size);
        let (items, indirect) =
            (plan.load(Member::Items, code), code.binary(Multiply, groups, size));
        let value = choose(code, items, [items, indirect]);
        let pointer = code.value(Expression::GlobalVariable(variable));
        code.push(Statement::Store { pointer, value });
    });
}

/// The value for this kind of launch, whose block has those `items`.
fn choose(code: &mut Writer, items: Operand, [direct, indirect]: [Operand; 2]) -> Operand {
    let (x, zero) = (code.value(Expression::AccessIndex { base: items, index: 0 }), code.word(0));
    let condition = code.binary(Equal, x, zero);
    code.value(Expression::Select { condition, accept: indirect, reject: direct })
}

/// Adds `per_group` to `id.x` for each group of the grid's earlier dispatches.
fn after_earlier_parts(plan: &Plan, code: &mut Writer, id: Operand, per_group: u32) -> Operand {
    let step = triple(plan, code, [per_group, 0, 0]);
    let first_group = plan.load(Member::FirstGroup, code);
    let skipped = code.binary(Multiply, step, first_group);
    code.binary(Add, id, skipped)
}

/// An item's place in its group, from its place in the row.
fn local_id(plan: &Plan, code: &mut Writer, in_row: Operand) -> Operand {
    let size @ [x, y, _] = plan.variant.group_size;
    let index = code.value(Expression::AccessIndex { base: in_row, index: 0 });
    let (steps, size) = (triple(plan, code, [1, x, x.saturating_mul(y)]), triple(plan, code, size));
    let index =
        code.value(Expression::Compose { ty: plan.types.triple, components: vec![index; 3] });
    let passed = code.binary(Divide, index, steps);
    code.binary(Modulo, passed, size)
}

fn triple(plan: &Plan, code: &mut Writer, values: [u32; 3]) -> Operand {
    let components = values.map(|value| code.word(value)).into();
    code.value(Expression::Compose { ty: plan.types.triple, components })
}

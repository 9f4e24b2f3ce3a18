//! Makes the built-ins describe the whole of a grid that is split into several dispatches.

use hal_wgsl::for_naga::{Operand, Writer};
use naga::{BinaryOperator, Binding, BuiltIn, Expression, FunctionArgument, TypeInner};

use super::plan::{Member, Plan};

/// What the kernel sees for a parameter of its entry point, which wgpu gives the value `given`.
pub(super) fn for_whole_grid(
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
    let group_size = plan.variant.group_size;
    let per_group = match binding {
        Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)) => group_size[0],
        Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => 1,
        Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)) => {
            let (items, ones) = (plan.load(Member::Items, code), triple(plan, code, [1; 3]));
            let last_item = code.binary(BinaryOperator::Subtract, items, ones);
            let group_size = triple(plan, code, group_size);
            let last_group = code.binary(BinaryOperator::Divide, last_item, group_size);
            return code.binary(BinaryOperator::Add, last_group, ones);
        }
        _ => return given,
    };
    let step = triple(plan, code, [per_group, 0, 0]);
    let first_group = plan.load(Member::FirstGroup, code);
    let skipped = code.binary(BinaryOperator::Multiply, step, first_group);
    code.binary(BinaryOperator::Add, given, skipped)
}

fn triple(plan: &Plan, code: &mut Writer, values: [u32; 3]) -> Operand {
    let components = values.map(|value| code.word(value)).into();
    code.value(Expression::Compose { ty: plan.types.triple, components })
}

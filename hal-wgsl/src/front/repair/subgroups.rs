//! Lets the subgroup functions and built-ins be used as freely as WGSL allows.

use naga::front::Typifier;
use naga::proc::ResolveContext;
use naga::{EntryPoint, Expression, Function, GatherMode, Literal, Module, Scalar, Statement};

use crate::front::copier::{Edit, copy_function};
use crate::front::problem::{Checked, Problem, invalid};
use crate::front::remap::Operand;
use crate::front::writer::Writer;

/// naga wants a `u32` for the lane in `subgroupBroadcast(x, 0)`, and takes a bare number for an `i32`.
pub(super) fn make_lanes_unsigned(module: &mut Module) {
    let repaired = |module: &Module, old: &Function| {
        let mut expressions = old.expressions.iter().map(|(_, expression)| expression);
        if !expressions.any(|it| matches!(it, Expression::SubgroupOperationResult { .. })) {
            return None;
        }
        // A function that cannot be copied is of no use to a kernel.
        copy_function(old, &mut UnsignedLanes { module, typifier: Typifier::new() }).ok()
    };
    let handles: Vec<_> = module.functions.iter().map(|(handle, _)| handle).collect();
    for handle in handles {
        if let Some(new) = repaired(module, &module.functions[handle]) {
            module.functions[handle] = new;
        }
    }
    for index in 0..module.entry_points.len() {
        if let Some(new) = repaired(module, &module.entry_points[index].function) {
            module.entry_points[index].function = new;
        }
    }
}

struct UnsignedLanes<'a> {
    module: &'a Module,
    /// The types of the new function's expressions.
    typifier: Typifier,
}

impl Edit for UnsignedLanes<'_> {
    fn expression(&mut self, _: Operand, copy: Expression, code: &mut Writer) -> Checked<Operand> {
        Ok(code.value(copy))
    }

    fn statement(&mut self, statement: &mut Statement, code: &mut Writer) -> Checked<()> {
        use GatherMode::{Broadcast, QuadBroadcast, Shuffle, ShuffleDown, ShuffleUp, ShuffleXor};
        let Statement::SubgroupGather { mode, .. } = statement else { return Ok(()) };
        let (Broadcast(lane) | QuadBroadcast(lane) | Shuffle(lane) | ShuffleDown(lane)
        | ShuffleUp(lane) | ShuffleXor(lane)) = mode
        else {
            return Ok(());
        };
        let (module, function) = (self.module, &*code.function);
        let context =
            ResolveContext::with_locals(module, &function.local_variables, &function.arguments);
        (self.typifier.grow(*lane, &function.expressions, &context))
            .map_err(|error| Problem::at(invalid(error), code.span))?;
        if self.typifier.get(*lane, &module.types).scalar() != Some(Scalar::I32) {
            return Ok(());
        }
        let value = match &function.expressions[*lane] {
            Expression::Constant(it) => &module.global_expressions[module.constants[*it].init],
            other => other,
        };
        // A broadcast needs its lane to stay a constant.
        *lane = match *value {
            Expression::Literal(Literal::I32(lane @ 0..)) => code.word(lane.cast_unsigned()),
            Expression::ZeroValue(_) => code.word(0),
            _ => code.value(Expression::As { expr: *lane, target: Scalar::U32 }),
        };
        Ok(())
    }
}

/// Calls `check` while every group has one axis. naga refuses `subgroup_id` and
/// `subgroup_invocation_id` in any other group.
pub(in crate::front) fn with_flat_groups<T>(
    module: &mut Module,
    check: impl FnOnce(&Module) -> T,
) -> T {
    let sizes: Vec<_> = module.entry_points.iter().map(|entry| entry.workgroup_size).collect();
    for entry in &mut module.entry_points {
        // A size that naga would refuse anyway stays as it is.
        let axes = entry.workgroup_size[1..].iter_mut();
        axes.filter(|items| (1..=1 << 14).contains(&**items)).for_each(|items| *items = 1);
    }
    let outcome = check(module);
    module.entry_points.iter_mut().zip(sizes).for_each(|(entry, size)| entry.workgroup_size = size);
    outcome
}

/// Moves the group size of the only entry point to a new, empty one. That serves the same end where
/// naga evaluates overrides, since it then validates the size at once.
pub(in crate::front) fn set_group_size_aside(module: &mut Module) {
    let entry = &mut module.entry_points[0];
    let function = std::mem::take(&mut entry.function);
    let holder = EntryPoint { name: "group size".into(), ..entry.clone() };
    (entry.workgroup_size, entry.workgroup_size_overrides) = ([1; 3], None);
    entry.function = function;
    module.entry_points.push(holder);
}

/// Undoes [`set_group_size_aside`], once the size has no overrides.
pub(in crate::front) fn restore_group_size(module: &mut Module) {
    if let Some(holder) = module.entry_points.pop() {
        module.entry_points[0].workgroup_size = holder.workgroup_size;
    }
}

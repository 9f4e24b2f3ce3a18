//! Runs new code before or after a kernel's own.

use hal_wgsl::front::for_naga::{Operand, Writer, demote_entry_point};
use naga::{Expression, Module, Statement};

/// Makes each item run what `write` writes before the entry point's first statement.
pub(super) fn before_kernel(module: &mut Module, write: impl FnOnce(&mut Writer)) {
    wrap(module, write, |_| {});
}

/// Makes each item run what `write` writes when it has returned from the entry point.
pub(super) fn after_kernel(module: &mut Module, write: impl FnOnce(&mut Writer)) {
    wrap(module, |_| {}, write);
}

fn wrap(module: &mut Module, before: impl FnOnce(&mut Writer), after: impl FnOnce(&mut Writer)) {
    let function = demote_entry_point(module);
    let mut code = Writer::new(&mut module.entry_points[0].function);
    let positions = 0..code.function.arguments.len() as u32;
    let arguments: Vec<Operand> =
        positions.map(|at| code.value(Expression::FunctionArgument(at))).collect();
    before(&mut code);
    code.push(Statement::Call { function, arguments, result: None });
    after(&mut code);
    code.push(Statement::Return { value: None });
    code.function.body = code.take();
}

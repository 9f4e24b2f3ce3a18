//! Makes a kernel notice that lavapipe has cut one of its loops short.
//!
//! Lavapipe gives each batch of items that run in lockstep 65,535 turns for all of their loops
//! together. Once those are spent, every loop ends after one turn, and the kernel goes on as if
//! nothing had happened. The turns never come back, so one short loop after the kernel's last
//! statement shows whether they ran out, and the kernel's own loops need no change:
//!
//! ```wgsl
//! kernel();
//! var left = status;
//! loop { left -= 1; continuing { break if left == 0; } }
//! if left != 0 { status = 1; }
//! ```
//!
//! The number of turns comes from the status word, so that no compiler can fold the loop.

use hal_wgsl::for_naga::{Operand, Writer, demote_entry_point};
use naga::{BinaryOperator, Expression, GlobalVariable, Handle, Module, Statement, Type};

/// The status word before a launch, and after one whose loops all ran to their ends. It is one more
/// than the check needs, in case a compiler peels a turn off.
pub(crate) const LOOPS_RAN: u32 = 3;
const LOOP_WAS_CUT: u32 = 1;

/// Wraps the module's entry point. The status is that `member` of the structure `block`, and has
/// the type `word`.
pub(super) fn add_loop_check(
    module: &mut Module,
    block: Handle<GlobalVariable>,
    member: u32,
    word: Handle<Type>,
) {
    after_kernel(module, |code| {
        let left = code.variable(word);
        let base = code.value(Expression::GlobalVariable(block));
        let status = code.value(Expression::AccessIndex { base, index: member });
        let turns = code.load(status);
        code.push(Statement::Store { pointer: left, value: turns });
        let before = code.take();

        let fewer = combine(code, left, BinaryOperator::Subtract, 1);
        code.push(Statement::Store { pointer: left, value: fewer });
        let body = code.take();
        let break_if = Some(combine(code, left, BinaryOperator::Equal, 0));
        let continuing = std::mem::replace(&mut code.block, before);
        code.push(Statement::Loop { body, continuing, break_if });

        let was_cut = combine(code, left, BinaryOperator::NotEqual, 0);
        let value = code.word(LOOP_WAS_CUT);
        code.when(was_cut, |code| code.push(Statement::Store { pointer: status, value }));
    });
}

/// Makes each item run what `write` writes when it has returned from the entry point.
pub(super) fn after_kernel(module: &mut Module, write: impl FnOnce(&mut Writer)) {
    let function = demote_entry_point(module);
    let mut code = Writer::new(&mut module.entry_points[0].function);
    let positions = 0..code.function.arguments.len() as u32;
    let arguments = positions.map(|at| code.value(Expression::FunctionArgument(at))).collect();
    code.push(Statement::Call { function, arguments, result: None });
    write(&mut code);
    code.push(Statement::Return { value: None });
    code.function.body = code.take();
}

/// `*pointer op number`
fn combine(code: &mut Writer, pointer: Operand, op: BinaryOperator, number: u32) -> Operand {
    let (left, right) = (code.load(pointer), code.word(number));
    code.binary(op, left, right)
}

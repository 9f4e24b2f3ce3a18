//! Makes a kernel notice that lavapipe has cut one of its loops short.
//!
//! Lavapipe gives each batch of items that run in lockstep 65,535 turns for all of their loops
//! together. Once those are spent, every loop ends after one turn, and the kernel goes on as if
//! nothing had happened. The turns never come back, so one short loop after the kernel's last
//! statement shows whether they ran out, and the kernel's own loops need no change:
//!
//! ```wgsl
//! kernel();
//! var left = 3 + (first_group >> 31);
//! loop { left -= 1; continuing { break if left == 0; } }
//! if left != 0 { status = 1; }
//! ```
//!
//! The number of turns depends on the launch, so that no compiler can fold the loop.

use hal_wgsl::front::for_naga::{Operand, Writer};
use naga::{BinaryOperator, Expression, GlobalVariable, Handle, Module, Statement};

use super::plan::{Member, Plan};
use super::wrap::after_kernel;

/// One more than the check needs, in case a compiler peels a turn off.
const TURNS: u32 = 3;
/// The status word before a launch, and after one whose loops all ran to their ends.
pub(crate) const LOOPS_RAN: u32 = 0;
const LOOP_WAS_CUT: u32 = 1;

/// Wraps the module's entry point. The status is that `member` of the structure `block`.
pub(super) fn add_loop_check(
    module: &mut Module,
    plan: &Plan,
    block: Handle<GlobalVariable>,
    member: u32,
) {
    after_kernel(module, |code| {
        let left = code.variable(plan.types.word);
        let base = code.value(Expression::GlobalVariable(block));
        let status = code.value(Expression::AccessIndex { base, index: member });
        let (first_group, top_bit) = (plan.load(Member::FirstGroup, code), code.word(31));
        let (more, least) =
            (code.binary(BinaryOperator::ShiftRight, first_group, top_bit), code.word(TURNS));
        let turns = code.binary(BinaryOperator::Add, least, more);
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

/// `*pointer op number`
fn combine(code: &mut Writer, pointer: Operand, op: BinaryOperator, number: u32) -> Operand {
    let (left, right) = (code.load(pointer), code.word(number));
    code.binary(op, left, right)
}

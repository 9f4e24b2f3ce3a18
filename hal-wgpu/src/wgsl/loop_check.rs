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

use naga::{
    BinaryOperator, Block, Expression, Function, GlobalVariable, Handle, Literal, LocalVariable,
    Module, Range, Span, Statement, Type,
};

use super::remap::Operand;

/// The status word before a launch, and after one whose loops all ran to their ends. It is one more
/// than the check needs, in case a compiler peels a turn off.
pub(crate) const LOOPS_RAN: u32 = 3;
const LOOP_WAS_CUT: u32 = 1;

/// Wraps the module's entry point. The status is the last of the `members` of the structure `block`,
/// and has the type `word`.
pub(super) fn add_loop_check(
    module: &mut Module,
    block: Handle<GlobalVariable>,
    members: usize,
    word: Handle<Type>,
) {
    let entry = &mut module.entry_points[0].function;
    let wrapper = Function { arguments: entry.arguments.clone(), ..Function::default() };
    let mut kernel = std::mem::replace(entry, wrapper);
    kernel.arguments.iter_mut().for_each(|argument| argument.binding = None);
    let function = module.functions.append(kernel, Span::UNDEFINED);

    let left = LocalVariable { name: None, ty: word, init: None };
    let left = entry.local_variables.append(left, Span::UNDEFINED);
    let positions = 0..entry.arguments.len() as u32;
    let mut code = Code { function: entry, block: Block::new() };
    let arguments = positions.map(|at| code.value(Expression::FunctionArgument(at))).collect();
    let left = code.value(Expression::LocalVariable(left));
    let base = code.value(Expression::GlobalVariable(block));

    code.push(Statement::Call { function, arguments, result: None });
    let status = code.value(Expression::AccessIndex { base, index: members as u32 - 1 });
    let turns = code.value(Expression::Load { pointer: status });
    code.push(Statement::Store { pointer: left, value: turns });
    let before = code.take();

    let fewer = code.combine(left, BinaryOperator::Subtract, 1);
    code.push(Statement::Store { pointer: left, value: fewer });
    let body = code.take();
    let break_if = Some(code.combine(left, BinaryOperator::Equal, 0));
    let continuing = code.take();

    code.block = before;
    code.push(Statement::Loop { body, continuing, break_if });
    let condition = code.combine(left, BinaryOperator::NotEqual, 0);
    let value = code.value(Expression::Literal(Literal::U32(LOOP_WAS_CUT)));
    let accept = Block::from_vec(vec![Statement::Store { pointer: status, value }]);
    code.push(Statement::If { condition, accept, reject: Block::new() });
    code.push(Statement::Return { value: None });
    code.function.body = code.take();
}

struct Code<'a> {
    function: &'a mut Function,
    block: Block,
}

impl Code<'_> {
    fn push(&mut self, statement: Statement) {
        self.block.push(statement, Span::UNDEFINED);
    }

    fn take(&mut self) -> Block {
        std::mem::take(&mut self.block)
    }

    fn value(&mut self, expression: Expression) -> Operand {
        let is_emitted = !expression.needs_pre_emit();
        let value = self.function.expressions.append(expression, Span::UNDEFINED);
        if is_emitted {
            self.push(Statement::Emit(Range::new_from_bounds(value, value)));
        }
        value
    }

    /// `*pointer op number`
    fn combine(&mut self, pointer: Operand, op: BinaryOperator, number: u32) -> Operand {
        let left = self.value(Expression::Load { pointer });
        let right = self.value(Expression::Literal(Literal::U32(number)));
        self.value(Expression::Binary { op, left, right })
    }
}

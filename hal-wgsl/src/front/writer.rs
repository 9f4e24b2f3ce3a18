//! Writes new code in naga's IR.

use naga::{
    BinaryOperator, Block, Expression, Function, Handle, Literal, LocalVariable, Module, Range,
    Span, Statement, Type,
};

use super::remap::Operand;

/// Appends expressions to a function, and the statements that evaluate them to a block.
pub struct Writer<'a> {
    /// The function that gets the expressions and variables.
    pub function: &'a mut Function,
    /// The statements so far.
    pub block: Block,
    /// The place in the source that new code stands for.
    pub span: Span,
}

impl<'a> Writer<'a> {
    /// A writer with an empty block.
    pub fn new(function: &'a mut Function) -> Self {
        Self { function, block: Block::new(), span: Span::UNDEFINED }
    }

    /// Appends a statement.
    pub fn push(&mut self, statement: Statement) {
        self.block.push(statement, self.span);
    }

    /// Gives the statements so far, and starts a new block.
    pub fn take(&mut self) -> Block {
        std::mem::take(&mut self.block)
    }

    /// Adds an expression that no statement has to evaluate, or that the caller's statement gives.
    pub fn declare(&mut self, expression: Expression) -> Operand {
        self.function.expressions.append(expression, self.span)
    }

    /// Evaluates an expression here.
    pub fn value(&mut self, expression: Expression) -> Operand {
        let is_emitted = !expression.needs_pre_emit();
        let value = self.declare(expression);
        if is_emitted {
            self.push(Statement::Emit(Range::new_from_bounds(value, value)));
        }
        value
    }

    /// A constant of type `u32`.
    pub fn word(&mut self, value: u32) -> Operand {
        self.value(Expression::Literal(Literal::U32(value)))
    }

    /// `left op right`
    pub fn binary(&mut self, op: BinaryOperator, left: Operand, right: Operand) -> Operand {
        self.value(Expression::Binary { op, left, right })
    }

    /// `*pointer`
    pub fn load(&mut self, pointer: Operand) -> Operand {
        self.value(Expression::Load { pointer })
    }

    /// A pointer to a new local variable.
    pub fn variable(&mut self, ty: Handle<Type>) -> Operand {
        let local = LocalVariable { name: None, ty, init: None };
        let local = self.function.local_variables.append(local, self.span);
        self.value(Expression::LocalVariable(local))
    }

    /// `if condition { .. }`, around what `write` writes.
    pub fn when(&mut self, condition: Operand, write: impl FnOnce(&mut Self)) {
        let before = self.take();
        write(self);
        let accept = std::mem::replace(&mut self.block, before);
        self.push(Statement::If { condition, accept, reject: Block::new() });
    }
}

/// Makes an ordinary function of the module's first entry point, so that new code can run before
/// and after it. The entry point keeps its parameters, and is left with no body.
pub fn demote_entry_point(module: &mut Module) -> Handle<Function> {
    let entry = &mut module.entry_points[0].function;
    let wrapper = Function { arguments: entry.arguments.clone(), ..Function::default() };
    let mut kernel = std::mem::replace(entry, wrapper);
    kernel.arguments.iter_mut().for_each(|argument| argument.binding = None);
    module.functions.append(kernel, Span::UNDEFINED)
}

//! Keeps track of expressions while a function is written anew, statement by statement.

use std::mem::{replace, take};

use hal_core::Result;
use naga::{Block, Expression, Function, Statement};

use super::problem::Checked;
use super::remap::{Operand, expression_operands, statement_parts};
use super::writer::Writer;

/// What each expression of an old function has become in a new one.
pub struct Copier<'a> {
    old: &'a Function,
    replacements: Vec<Option<Operand>>,
}

impl<'a> Copier<'a> {
    /// Gives the writer's empty function the name, parameters, result and variables of `old`.
    pub fn new(old: &'a Function, code: &mut Writer) -> Result<Self> {
        let mut copier = Self { old, replacements: vec![None; old.expressions.len()] };
        let mut local_variables = old.local_variables.clone();
        for (_, local) in local_variables.iter_mut() {
            local.init = local.init.map(|init| copier.operand(init, code)).transpose()?;
        }
        let new = &mut *code.function;
        (new.name, new.arguments) = (old.name.clone(), old.arguments.clone());
        (new.result, new.local_variables) = (old.result.clone(), local_variables);
        new.diagnostic_filter_leaf = old.diagnostic_filter_leaf;
        Ok(copier)
    }

    /// From now on, `new` stands for `old`.
    pub fn set(&mut self, old: Operand, new: Operand) {
        self.replacements[old.index()] = Some(new);
    }

    /// What stands for `old`. If nothing does yet, no `Emit` has evaluated it. It is then a constant
    /// or the result of a statement, and is copied as it is.
    pub fn operand(&mut self, old: Operand, code: &mut Writer) -> Result<Operand> {
        if let Some(new) = self.replacements[old.index()] {
            return Ok(new);
        }
        let expression = self.with_new_operands(old, code)?;
        let new = code.function.expressions.append(expression, self.old.expressions.get_span(old));
        self.set(old, new);
        Ok(new)
    }

    /// The expression `old`, with what stands for each of its operands.
    pub fn with_new_operands(&mut self, old: Operand, code: &mut Writer) -> Result<Expression> {
        let mut expression = self.old.expressions[old].clone();
        for operand in expression_operands(&mut expression)? {
            *operand = self.operand(*operand, code)?;
        }
        Ok(expression)
    }

    fn expression(&mut self, old: Operand, code: &mut Writer, edit: &mut impl Edit) -> Checked<()> {
        code.span = self.old.expressions.get_span(old);
        let copy = self.with_new_operands(old, code)?;
        let new = edit.expression(old, copy, code)?;
        self.set(old, new);
        Ok(())
    }

    fn block(&mut self, old: Block, code: &mut Writer, edit: &mut impl Edit) -> Checked<()> {
        for (mut statement, span) in old.span_into_iter() {
            if let Statement::Emit(mut range) = statement {
                range.try_for_each(|old| self.expression(old, code, edit))?;
                continue;
            }
            // A loop's condition is evaluated within its blocks, so they come first.
            let (operands, blocks) = statement_parts(&mut statement)?;
            for block in blocks {
                let before = code.take();
                self.block(take(block), code, edit)?;
                *block = replace(&mut code.block, before);
            }
            for operand in operands {
                *operand = self.operand(*operand, code)?;
            }
            code.span = span;
            edit.statement(&mut statement, code)?;
            code.push(statement);
        }
        Ok(())
    }
}

/// What [`copy_function`] changes. All operands that it is shown are already the new function's.
pub(super) trait Edit {
    /// Comes before the first statement.
    fn begin(&mut self, _: &mut Writer) {}

    /// Writes what stands for the expression `old`.
    fn expression(&mut self, old: Operand, copy: Expression, code: &mut Writer)
    -> Checked<Operand>;

    /// Comes before a statement is written.
    fn statement(&mut self, _: &mut Statement, _: &mut Writer) -> Checked<()> {
        Ok(())
    }
}

/// A copy that keeps the names and the places in the source.
pub(super) fn copy_function(old: &Function, edit: &mut impl Edit) -> Checked<Function> {
    let mut new = Function::default();
    let mut code = Writer::new(&mut new);
    let mut copier = Copier::new(old, &mut code)?;
    edit.begin(&mut code);
    for (handle, _) in old.expressions.iter().filter(|(_, it)| it.needs_pre_emit()) {
        copier.expression(handle, &mut code, edit)?;
    }
    copier.block(old.body.clone(), &mut code, edit)?;
    for (handle, name) in &old.named_expressions {
        let handle = copier.operand(*handle, &mut code)?;
        code.function.named_expressions.insert(handle, name.clone());
    }
    new.body = code.take();
    Ok(new)
}

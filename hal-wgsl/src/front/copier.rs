//! Keeps track of expressions while a function is written anew, statement by statement.

use hal_core::Result;
use naga::Function;

use super::remap::{Operand, expression_operands};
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
        let mut expression = self.old.expressions[old].clone();
        for operand in expression_operands(&mut expression)? {
            *operand = self.operand(*operand, code)?;
        }
        let new = code.function.expressions.append(expression, self.old.expressions.get_span(old));
        self.set(old, new);
        Ok(new)
    }
}

//! Which values an effect or a jump depends on.

use crate::ir::{Program, Statement, Value, for_each_statement};

/// For each value, whether anything needs it.
pub(crate) fn live_values(program: &Program) -> Vec<bool> {
    let mut needed: Vec<Value> = Vec::new();
    // Pairs of a statement's result and a value that it comes from.
    let mut sources: Vec<(Value, Value)> = Vec::new();
    let mut results_of: Vec<&[Value]> = vec![&[]; program.label_count()];
    for_each_statement(&program.body, &mut |statement| match statement {
        Statement::Define(_) => {}
        Statement::Load { results, .. } => program.for_each_operand(statement, |operand| {
            sources.extend(results.iter().map(|&result| (result, operand)));
        }),
        Statement::Subgroup { result, operands, .. } => {
            sources.extend(operands.iter().map(|&operand| (*result, operand)));
        }
        Statement::Block { label, results, .. } => results_of[label.index()] = results,
        Statement::Jump { label, condition, values, .. } => {
            needed.extend(condition);
            sources.extend(results_of[label.index()].iter().copied().zip(values.iter().copied()));
        }
        Statement::Loop { params, initial, next, .. } => {
            sources.extend(params.iter().cycle().copied().zip(initial.iter().chain(next).copied()));
        }
        _ => program.for_each_operand(statement, |operand| needed.push(operand)),
    });
    sources.sort_unstable();

    let mut is_live = vec![false; program.values().len()];
    while let Some(value) = needed.pop() {
        if !std::mem::replace(&mut is_live[value.index()], true) {
            needed.extend(program.op(value).operands());
            let own = sources[sources.partition_point(|pair| pair.0 < value)..].iter();
            needed.extend(own.take_while(|pair| pair.0 == value).map(|pair| pair.1));
        }
    }
    is_live
}

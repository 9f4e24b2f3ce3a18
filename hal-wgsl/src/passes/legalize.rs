//! The last changes before a generator: products join their sums, and memory holds no `Bool`.

use super::copy::{Copier, Pass};
use crate::ir::{
    Binary, Compare, Op, Program, Statement, Type, Unary, Value, Values, for_each_statement,
};
use crate::refusal::Refusal;

pub(super) fn legalize(program: &Program) -> Result<Program, Refusal> {
    let mut uses = vec![0; program.values().len()];
    for_each_statement(&program.body, &mut |statement| {
        program.for_each_operand(statement, |value| uses[value.index()] += 1);
    });
    Legalize { uses }.run(program)
}

struct Legalize {
    uses: Vec<u32>,
}

impl Legalize {
    /// The factors of a product that only one operation uses.
    fn factors(&self, old: &Program, value: Value) -> Option<(Value, Value)> {
        match old.op(value) {
            Op::Binary(Binary::Mul, a, b) if self.uses[value.index()] == 1 => Some((a, b)),
            _ => None,
        }
    }

    fn fused(&self, copier: &mut Copier, value: Value) -> Option<Value> {
        let (old, ty) = (copier.old, copier.old.ty(value));
        let Op::Binary(op @ (Binary::Add | Binary::Sub), left, right) = old.op(value) else {
            return None;
        };
        let on_right = self.factors(old, right).map(|factors| (factors, left, true));
        let on_left = self.factors(old, left).map(|factors| (factors, right, false));
        let ((a, b), term, is_on_right) = on_right.or(on_left).filter(|_| ty.is_float())?;
        let [a, mut b, mut term] = [a, b, term].map(|value| copier.get(value));
        if op == Binary::Sub {
            let negated = if is_on_right { &mut b } else { &mut term };
            *negated = copier.b.unary(Unary::Negate, *negated);
        }
        Some(copier.b.define(ty, Op::MulAdd(a, b, term)))
    }
}

impl Pass for Legalize {
    fn statement(&mut self, copier: &mut Copier, statement: &Statement) {
        match statement {
            Statement::Define(value) if let Some(fused) = self.fused(copier, *value) => {
                copier.set(*value, fused);
            }
            Statement::Load { results, access } if copier.old.ty(results[0]) == Type::Bool => {
                let access = copier.access(access);
                let words = copier.b.load(Type::I32, results.len(), access).into_iter();
                let truths: Values =
                    words.map(|word| copier.b.test(Compare::Ne, word, 0)).collect();
                copier.set_all(results, &truths);
            }
            Statement::Store { values, access } if copier.old.ty(values[0]) == Type::Bool => {
                let (access, zero) = (copier.access(access), copier.b.word(0));
                let truths = copier.get_all(values).into_iter();
                let words = truths.map(|truth| copier.b.replace_if(truth, 1.0, zero)).collect();
                copier.b.store(words, access);
            }
            _ => copier.statement(self, statement),
        }
    }
}

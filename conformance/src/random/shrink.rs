//! Cutting a failing program down to the steps that matter.

use super::op::Op;
use super::program::{Program, Step};

/// A program and how it fails.
pub(crate) struct Failing<E> {
    pub(crate) program: Program,
    pub(crate) failure: E,
}

impl<E> Failing<E> {
    /// Keeps each simplification for which `fails` has an answer, until none is left.
    pub(crate) fn shrink(mut self, mut fails: impl FnMut(&Program) -> Option<E>) -> Self {
        let mut attempt = |best: &mut Self, edit: &dyn Fn(&mut Vec<Step>)| {
            let mut steps = best.program.0.clone();
            edit(&mut steps);
            let program = Program::new(steps);
            let failure = (program != best.program).then(|| fails(&program)).flatten();
            failure.map(|failure| *best = Self { program, failure }).is_some()
        };
        loop {
            let before = self.program.clone();
            attempt(&mut self, &|steps| steps.iter_mut().for_each(|step| step.thread = 0));
            attempt(&mut self, &|steps| steps.iter_mut().for_each(|step| step.stream = Some(0)));
            for run in [16, 4, 1] {
                // From the end, so that a removal moves no step that is still to be tried.
                for start in (0..self.program.0.len()).step_by(run).rev() {
                    attempt(&mut self, &|steps| {
                        drop(steps.drain(start..steps.len().min(start + run)))
                    });
                }
            }
            for index in (0..self.program.0.len()).rev() {
                // Each success leaves a simpler step, whose own simplifications come next.
                while let Some(step) = self.program.0.get(index)
                    && (simpler(&step.op).iter())
                        .any(|op| attempt(&mut self, &|steps| steps[index].op = op.clone()))
                {
                }
            }
            if self.program == before {
                return self;
            }
        }
    }
}

/// What is left of `op` without its range or its repetition, or without one of its calls.
fn simpler(op: &Op) -> Vec<Op> {
    match op {
        Op::InRange(op) | Op::Repeat { op, .. } => vec![(**op).clone()],
        Op::Graph { name, calls } => {
            let without = |index: usize| {
                let mut calls = calls.clone();
                // A temporary goes as a whole, with every call that uses it.
                if let Some(gone) = calls.remove(index).changes() {
                    calls.retain(|call| {
                        call.changes() != Some(gone) && !call.needs().contains(&gone)
                    });
                }
                Op::Graph { name: *name, calls }
            };
            (0..calls.len()).rev().map(without).collect()
        }
        _ => Vec::new(),
    }
}

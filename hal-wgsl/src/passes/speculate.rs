//! Adds a version of the kernel for gangs whose lanes all lie in one row of a tensor.
//!
//! Many kernels begin by taking a flat index apart, as in `row = id / width`. In nearly every gang
//! the quotient is the same for all lanes, which makes the remainder linear, and the gathers that
//! follow become plain loads. The new version divides once, and tests that its last lane has not
//! reached the next row. If it has, the gang starts again in the old version, so only divisions ahead
//! of the first effect qualify.

use super::copy::{Copier, Pass, clean};
use crate::analysis::{Divergence, GrowingShapes, Shape};
use crate::ir::{
    Binary, Compare, Label, Op, Program, Site, Statement, Subgroup, Type, Value, Values,
    for_each_statement,
};

/// The most statements of a kernel that is worth compiling twice.
const MAX_SIZE: usize = 2048;
/// Rows of a known length must have room for so many gangs, or too many would cross their ends.
const MIN_GANGS_IN_ROW: u64 = 3;

/// The program for a generator that runs `lanes` invocations together, if it has such a division.
///
/// It recurses as deep as the program nests, so it belongs in [`compiling`](crate::front::compiling).
pub fn with_shared_quotients(program: &Program, lanes: u32) -> Option<Program> {
    let (mut size, mut divides, mut cooperates) = (0, false, false);
    for_each_statement(&program.body, &mut |statement| {
        size += 1;
        divides |= matches!(statement, Statement::Define(it) if division(program, *it).is_some());
        cooperates |= matches!(statement, Statement::Barrier { .. } | Statement::Subgroup { .. });
    });
    if !divides || cooperates || size > MAX_SIZE {
        return None;
    }
    let mut pass = Speculate {
        divergence: Divergence::in_lanes(program, lanes),
        shapes: GrowingShapes::new(lanes),
        lanes,
        retry: None,
        is_changed: false,
    };
    let both = pass.run(program).ok().filter(|_| pass.is_changed)?;
    clean(&both).ok()
}

fn division(program: &Program, value: Value) -> Option<Binary> {
    match program.op(value) {
        Op::Binary(op @ (Binary::UDiv | Binary::SDiv), ..) if program.ty(value) == Type::I32 => {
            Some(op)
        }
        _ => None,
    }
}

struct Speculate {
    /// Of the old program.
    divergence: Divergence,
    shapes: GrowingShapes,
    lanes: u32,
    /// The block after which the old version begins, while a gang may still go there.
    retry: Option<Label>,
    is_changed: bool,
}

impl Speculate {
    /// The quotient as a uniform value, behind a jump for the gangs in which it is not.
    fn quotient(&mut self, copier: &mut Copier, value: Value) -> Option<Value> {
        let (retry, op) = (self.retry?, division(copier.old, value)?);
        let (Op::Binary(_, dividend, divisor), b) = (copier.op(value), &mut copier.b) else {
            return None;
        };
        let (Shape::Linear(stride @ ..=4), Shape::Uniform) =
            (self.shapes.of(&b.program, dividend), self.shapes.of(&b.program, divisor))
        else {
            return None;
        };
        let span = stride * (self.lanes - 1);
        if b.program.constant(divisor).is_some_and(|it| it < MIN_GANGS_IN_ROW * u64::from(span)) {
            return None;
        }
        let first = b.subgroup(Type::I32, Subgroup::First, [dividend].into_iter().collect());
        self.shapes.set_uniform(&b.program, first);
        let quotient = b.binary(Binary::UDiv, first, divisor);
        let (covered, last) = (b.mul(quotient, divisor), b.with(Binary::Add, first, span));
        let column = b.sub(last, covered);
        // Numbers from 2³¹ on may wrap around, or be negative.
        let operands =
            if op == Binary::SDiv { b.binary(Binary::Or, first, divisor) } else { first };
        let all = b.binary(Binary::Or, operands, last);
        for fails in [b.test(Compare::SLt, all, 0), b.compare(Compare::ULe, divisor, column)] {
            b.jump_if(Some(fails), retry, Values::new(), Site::default());
        }
        self.is_changed = true;
        Some(quotient)
    }
}

impl Pass for Speculate {
    fn program(&mut self, copier: &mut Copier) {
        let (done, retry) = (copier.b.begin_block(), copier.b.begin_block());
        self.retry = Some(retry);
        copier.body(self, &copier.old.body);
        copier.b.jump(done, Values::new());
        copier.b.end_block(retry, &[]);
        self.retry = None;
        copier.body(self, &copier.old.body);
        copier.b.end_block(done, &[]);
    }

    fn statement(&mut self, copier: &mut Copier, statement: &Statement) {
        match statement {
            Statement::Define(value) if let Some(quotient) = self.quotient(copier, *value) => {
                copier.set(*value, quotient);
            }
            Statement::Load { results, .. } => {
                copier.statement(self, statement);
                if self.divergence.shape(results[0]) == Shape::Uniform {
                    for result in copier.get_all(results) {
                        self.shapes.set_uniform(&copier.b.program, result);
                    }
                }
            }
            Statement::Define(_) | Statement::Jump { .. } | Statement::Block { .. } => {
                copier.statement(self, statement);
            }
            _ => {
                self.retry = None;
                copier.statement(self, statement);
            }
        }
    }
}

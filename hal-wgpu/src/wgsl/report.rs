//! Makes a kernel in checked mode report an access out of bounds.
//!
//! Each item keeps its first fault in a private variable, and hands it in when it has ended:
//!
//! ```wgsl
//! kernel();
//! if fault[0] != 0 {
//!     loop {
//!         let claim = atomicCompareExchangeWeak(&report[0], 0, fault[0]);
//!         if claim.exchanged { /* store the other three words */ }
//!         continuing { break if claim.exchanged | claim.old_value != 0; }
//!     }
//! }
//! ```
//!
//! [`Signature::report_buffer`](hal_core::Signature::report_buffer) says what the words mean.

use hal_wgsl::front::for_naga::{Operand, Writer};
use naga::{
    ArraySize, AtomicFunction, BinaryOperator, Block, Expression, GlobalVariable, Handle, Module,
    PredeclaredType, Scalar, Statement, Type, TypeInner, UniqueArena,
};

use super::plan::{Member, Plan, add_type};
use super::wrap::after_kernel;

pub(super) fn report_type(types: &mut UniqueArena<Type>) -> Handle<Type> {
    let base = add_type(types, TypeInner::Atomic(Scalar::U32));
    add_type(types, TypeInner::Array { base, size: ArraySize::Dynamic, stride: 4 })
}

/// Wraps the module's entry point. `report` is the variable of the report's slot.
pub(super) fn add_report(module: &mut Module, plan: &Plan, report: Handle<GlobalVariable>) {
    let Some((fault, slot)) = plan.first_fault.zip(plan.interface.report_slot()) else { return };
    let claim_type = PredeclaredType::AtomicCompareExchangeWeakResult(Scalar::U32);
    let claim_type = module.generate_predeclared_type(claim_type);
    after_kernel(module, |code| {
        let fault = code.value(Expression::GlobalVariable(fault));
        let (fault, zero) = (code.load(fault), code.word(0));
        let base = code.value(Expression::GlobalVariable(report));
        let first = plan.load(Member::First(slot), code);
        let [site, rest @ ..] = [0, 1, 2, 3].map(|word| {
            let offset = code.word(word);
            let index = code.binary(BinaryOperator::Add, first, offset);
            let pointer = code.value(Expression::Access { base, index });
            (pointer, code.value(Expression::AccessIndex { base: fault, index: word }))
        });
        let has_fault = code.binary(BinaryOperator::NotEqual, site.1, zero);
        code.when(has_fault, |code| hand_in(code, claim_type, site, rest));
    });
}

/// Each word is a pointer into the report, and the value for it.
fn hand_in(
    code: &mut Writer,
    claim_type: Handle<Type>,
    (pointer, value): (Operand, Operand),
    rest: [(Operand, Operand); 3],
) {
    let zero = code.word(0);
    let claim = code.declare(Expression::AtomicResult { ty: claim_type, comparison: true });
    let fun = AtomicFunction::Exchange { compare: Some(zero) };
    code.push(Statement::Atomic { pointer, fun, value, result: Some(claim) });
    let [old, has_won] =
        [0, 1].map(|index| code.value(Expression::AccessIndex { base: claim, index }));
    code.when(has_won, |code| {
        rest.into_iter()
            .for_each(|(pointer, value)| code.push(Statement::Store { pointer, value }));
    });
    let has_lost = code.binary(BinaryOperator::NotEqual, old, zero);
    let is_settled = code.binary(BinaryOperator::LogicalOr, has_won, has_lost);
    let body = code.take();
    code.push(Statement::Loop { body, continuing: Block::new(), break_if: Some(is_settled) });
}

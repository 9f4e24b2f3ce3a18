//! Guards, which say at run time whether an access is within bounds.
//!
//! wgpu's own checks would keep an index inside its binding, but a binding also covers other buffers'
//! bytes, and a stray store would land on some element. So they are off, and each pointer with an
//! index that is not proved carries a guard. A store or an atomic happens only if the guard holds. A
//! load always happens, from the first element if need be, and its result is then replaced by zero,
//! which takes no branch. In the dialect it reaches the last element, and the result is kept.

use hal_wgsl::front::for_naga::{Operand, Writer};
use naga::{
    AtomicFunction, BinaryOperator, Expression, Handle, Scalar, ScalarKind, Statement, Type,
    TypeInner,
};

use super::plan::Plan;

#[derive(Clone, Copy)]
pub(super) struct Guard {
    /// Every index on the way is within its bounds.
    pub(super) holds: Operand,
    /// In checked mode, the four words of the [report](super::report), which are zero if it holds.
    pub(super) fault: Option<Operand>,
}

impl Guard {
    /// Tests an index of the type `scalar`, at the writer's place in the source. It also gives the
    /// index as a `u32`.
    pub(super) fn for_index(
        plan: &Plan,
        code: &mut Writer,
        (index, scalar): (Operand, Scalar),
        length: Operand,
    ) -> (Self, Operand) {
        let mut convert = |expr, target| code.value(Expression::As { expr, target });
        let word = if scalar == Scalar::U32 { index } else { convert(index, Scalar::U32) };
        let (left, right) = match scalar.width {
            8 => (convert(index, Scalar::U64), convert(length, Scalar::U64)),
            _ => (word, length),
        };
        let holds = code.binary(BinaryOperator::Less, left, right);
        let fault = plan.first_fault.map(|_| {
            let site = code.span.to_range().map_or(0, |bytes| bytes.start as u32);
            let is_signed = u32::from(scalar.kind == ScalarKind::Sint);
            let components = vec![code.word(site + 1), word, length, code.word(is_signed)];
            let ty = plan.types.fault;
            let reject = code.value(Expression::Compose { ty, components });
            let accept = code.value(Expression::ZeroValue(ty));
            code.value(Expression::Select { condition: holds, accept, reject })
        });
        (Self { holds, fault }, word)
    }

    /// The guard of an access that goes through `outer` first.
    pub(super) fn within(self, outer: Option<Self>, code: &mut Writer) -> Self {
        let Some(outer) = outer else { return self };
        let fault = self.fault.zip(outer.fault).map(|(accept, reject)| {
            code.value(Expression::Select { condition: outer.holds, accept, reject })
        });
        Self { holds: code.binary(BinaryOperator::LogicalAnd, outer.holds, self.holds), fault }
    }

    /// In checked mode, keeps the fault if it is the item's first. Forming a pointer is no fault, so
    /// this belongs where one is used.
    pub(super) fn note_use(self, plan: &Plan, code: &mut Writer) {
        let Some((variable, accept)) = plan.first_fault.zip(self.fault) else { return };
        let pointer = code.value(Expression::GlobalVariable(variable));
        let (reject, zero) = (code.load(pointer), code.word(0));
        let site = code.value(Expression::AccessIndex { base: reject, index: 0 });
        let condition = code.binary(BinaryOperator::Equal, site, zero);
        let value = code.value(Expression::Select { condition, accept, reject });
        code.push(Statement::Store { pointer, value });
    }

    /// `value` if the guard holds, and otherwise the zero of its type.
    pub(super) fn or_zero(
        self,
        code: &mut Writer,
        value: Operand,
        (ty, inner): (Handle<Type>, &TypeInner),
    ) -> Operand {
        let reject = code.value(Expression::ZeroValue(ty));
        if !matches!(inner, TypeInner::Scalar(_) | TypeInner::Vector { .. }) {
            return self.result_or(code, ty, reject, |_| value);
        }
        code.value(Expression::Select { condition: self.holds, accept: value, reject })
    }

    /// Runs what `write` writes only if the guard holds, and gives its result or else `otherwise`.
    pub(super) fn result_or(
        self,
        code: &mut Writer,
        ty: Handle<Type>,
        otherwise: Operand,
        write: impl FnOnce(&mut Writer) -> Operand,
    ) -> Operand {
        let pointer = code.variable(ty);
        code.push(Statement::Store { pointer, value: otherwise });
        code.when(self.holds, |code| {
            let value = write(code);
            code.push(Statement::Store { pointer, value });
        });
        code.load(pointer)
    }
}

/// The result, of type `ty`, that an atomic has if it finds zero. A compare-exchange must be able to
/// succeed out of bounds, or a loop that retries it would never end.
pub(super) fn result_for_zero(code: &mut Writer, atomic: &Statement, ty: Handle<Type>) -> Operand {
    let zeros = code.value(Expression::ZeroValue(ty));
    let Statement::Atomic { fun: AtomicFunction::Exchange { compare: Some(expected) }, .. } =
        *atomic
    else {
        return zeros;
    };
    let found = code.value(Expression::AccessIndex { base: zeros, index: 0 });
    let components = vec![found, code.binary(BinaryOperator::Equal, found, expected)];
    code.value(Expression::Compose { ty, components })
}

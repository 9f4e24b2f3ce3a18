//! Which lanes a condition holds in.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as cl, InstBuilder, types};
use hal_wgsl::analysis::Shape;
use hal_wgsl::ir::{Binary, Compare, Op, Unary, Value};

use super::Emitter;

impl Emitter<'_> {
    /// A bit for each lane in which a `Bool` is true.
    pub(super) fn truths(&mut self, condition: Value) -> cl::Value {
        let mut parts = self.parts(condition);
        let is_half = parts.len() == 2;
        while parts.len() > 1 {
            parts = parts.chunks(2).map(|pair| self.b.ins().snarrow(pair[0], pair[1])).collect();
        }
        if is_half {
            let zeros = self.vector(types::I16X8, [0; 4]);
            parts[0] = self.b.ins().snarrow(parts[0], zeros);
        }
        self.b.ins().vhigh_bits(types::I32, parts[0])
    }

    /// For a uniform or [lazy](crate::wgsl::usage::Usage::is_lazy) condition, a scalar test that passes
    /// only if it has this value in all lanes.
    pub(super) fn surely(&mut self, condition: Value, truth: bool) -> Option<cl::Value> {
        if self.shape(condition) == Shape::Uniform {
            let scalar = self.scalar(condition);
            return Some(if truth { scalar } else { self.b.ins().bxor_imm_u(scalar, 1) });
        }
        match self.program.op(condition) {
            _ if !self.usage[condition.index()].is_lazy => None,
            Op::Unary(Unary::Not, inner) => self.surely(inner, !truth),
            Op::Binary(op, a, b) => match (self.surely(a, truth), self.surely(b, truth)) {
                (a, b) if (op == Binary::And) == truth => Some(self.b.ins().band(a?, b?)),
                (Some(a), Some(b)) => Some(self.b.ins().bor(a, b)),
                (a, b) => a.or(b),
            },
            Op::Compare(op, a, b) => self.surely_compares(op, a, b, truth),
            _ => None,
        }
    }

    fn surely_compares(
        &mut self,
        op: Compare,
        a: Value,
        b: Value,
        truth: bool,
    ) -> Option<cl::Value> {
        if let Compare::Eq | Compare::Ne = op {
            if (op == Compare::Eq) == truth {
                return None;
            }
            let (own, other) = if self.shape(b) == Shape::Uniform { (a, b) } else { (b, a) };
            let (span, 0) = (self.span(own)?, self.span(other)?) else { return None };
            let (first, other) = (self.scalar(own), self.scalar(other));
            let distance = self.b.ins().isub(other, first);
            return Some(self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, distance, span));
        }
        let is_signed = matches!(op, Compare::SLt | Compare::SLe);
        let is_strict = matches!(op, Compare::ULt | Compare::SLt) == truth;
        let (less, greater) = if truth { (a, b) } else { (b, a) };
        let (own_span, other_span) = (self.span(less)?, self.span(greater)?);
        // In 64 bits, where no lane wraps around.
        let [less, greater] = [less, greater].map(|value| {
            let first = self.scalar(value);
            if is_signed { self.b.ins().sextend(types::I64, first) } else { self.widened(first) }
        });
        let last = if own_span == 0 { less } else { self.b.ins().iadd_imm_u(less, own_span) };
        let order = if is_strict { IntCC::SignedLessThan } else { IntCC::SignedLessThanOrEqual };
        let is_ordered = self.b.ins().icmp(order, last, greater);
        if other_span == 0 {
            return Some(is_ordered);
        }
        let most = if is_signed { i64::from(i32::MAX) } else { u32::MAX.into() } - other_span;
        let stays = self.b.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, greater, most);
        Some(self.b.ins().band(is_ordered, stays))
    }

    /// How much greater a value is in the last lane than in the first, if it grows slowly.
    fn span(&self, value: Value) -> Option<i64> {
        match self.shape(value) {
            Shape::Uniform => Some(0),
            Shape::Linear(stride @ ..0x10_0000) => Some((stride * (self.lanes - 1)).into()),
            _ => None,
        }
    }
}

//! Operations, on scalars and on vectors alike where Cranelift has both.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as cl, InstBuilder, types};
use hal_wgsl::analysis::Shape;
use hal_wgsl::ir::{Binary, Compare, Op, Unary, Value};
use smallvec::{SmallVec, smallvec};

use super::Emitter;
use super::values::{Parts, part_type, scalar_type};
use crate::wgsl::library::Task;

type Operands = SmallVec<[cl::Value; 3]>;

impl Emitter<'_> {
    /// Whether the value is varying, and comes from instructions on vectors.
    pub(super) fn is_vector_operation(&self, value: Value) -> bool {
        use Unary::{LeadingZeros, Math, ReverseBits, TrailingZeros};
        let op = self.program.op(value);
        let has_vector_form = !matches!(
            op,
            Op::Unary(LeadingZeros | TrailingZeros | ReverseBits | Math(_), _)
                | Op::Binary(Binary::Pow | Binary::Atan2, ..)
        );
        let is_narrow = |value: Value| self.program.ty(value).size() == 4;
        self.is_varying(value)
            && has_vector_form
            && is_narrow(value)
            && op.operands().into_iter().all(is_narrow)
    }

    /// Computes some of the registers of such a value.
    pub(super) fn vector_operation(&mut self, value: Value, parts: Range<u32>) -> Parts {
        let (op, ty) = (self.program.op(value), part_type(self.program.ty(value)));
        if let Op::Binary(Binary::UDiv, dividend, divisor) = op
            && self.shape(divisor) == Shape::Uniform
        {
            let (dividends, reciprocal) =
                (self.parts_in(dividend, parts), self.reciprocal(divisor));
            return dividends.into_iter().map(|it| self.divide_with(it, reciprocal)).collect();
        }
        let is_shift = matches!(op, Op::Binary(Binary::Shl | Binary::UShr | Binary::SShr, ..));
        let operand = |(position, operand)| match self.shape(operand) {
            // A shift takes a uniform count as a scalar.
            Shape::Uniform if is_shift && position == 1 => {
                smallvec![self.scalar(operand); parts.len()]
            }
            _ => self.parts_in(operand, parts.clone()),
        };
        let all: SmallVec<[Parts; 3]> =
            op.operands().into_iter().enumerate().map(operand).collect();
        let part = |part: usize| {
            let vectors: Operands = all.iter().map(|parts| parts[part]).collect();
            self.instruction(op, ty, &vectors)
        };
        (0..parts.len()).map(part).collect()
    }

    /// Defines a value by a call, as a scalar, or one lane at a time.
    pub(super) fn other_operation(&mut self, value: Value) {
        let (op, ty) = (self.program.op(value), self.program.ty(value));
        let operands = op.operands();
        let registers: Parts = match op {
            Op::Unary(Unary::Math(function), _) => {
                return self.request(Task::Function(function), &operands, Some(value));
            }
            Op::Binary(op @ (Binary::Pow | Binary::Atan2), ..) => {
                return self.request(Task::Binary(op), &operands, Some(value));
            }
            _ if self.is_varying(value) => {
                let lanes: Vec<_> = operands.iter().map(|&operand| self.split(operand)).collect();
                self.join(ty, |this, lane| {
                    let scalars: Operands = lanes.iter().map(|all| all[lane as usize]).collect();
                    this.instruction(op, scalar_type(ty), &scalars)
                })
            }
            _ => {
                let scalars: Operands = operands.iter().map(|&it| self.scalar(it)).collect();
                smallvec![self.instruction(op, scalar_type(ty), &scalars)]
            }
        };
        self.define(value, registers);
    }

    /// The operation on these registers, with a result of type `to`.
    fn instruction(&mut self, op: Op, to: cl::Type, operands: &[cl::Value]) -> cl::Value {
        match (op, operands) {
            (Op::Unary(op, _), &[a]) => self.unary(op, to, a),
            (Op::Binary(op, ..), &[a, b]) => self.binary(op, a, b),
            (Op::Compare(op, ..), &[a, b]) => self.compare(op, a, b),
            (Op::Select(..), &[condition, yes, no]) => self.select(condition, yes, no),
            (Op::MulAdd(..), &[a, b, c]) => self.mul_add(a, b, c),
            _ => unreachable!("{op:?} has no statement"),
        }
    }

    pub(super) fn mul_add(&mut self, a: cl::Value, b: cl::Value, c: cl::Value) -> cl::Value {
        if self.isa.has_native_fma() {
            return self.b.ins().fma(a, b, c);
        }
        let product = self.b.ins().fmul(a, b);
        self.b.ins().fadd(product, c)
    }

    fn unary(&mut self, op: Unary, to: cl::Type, a: cl::Value) -> cl::Value {
        let ins = self.b.ins();
        match op {
            Unary::Not if to == types::I8 => ins.bxor_imm_u(a, 1),
            Unary::Not => ins.bnot(a),
            Unary::Negate => ins.fneg(a),
            Unary::Abs => ins.fabs(a),
            Unary::Sqrt => ins.sqrt(a),
            Unary::Floor => ins.floor(a),
            Unary::Ceil => ins.ceil(a),
            Unary::Trunc => ins.trunc(a),
            Unary::Round => ins.nearest(a),
            Unary::CountOnes if to.is_vector() => self.count_ones(a),
            Unary::CountOnes => ins.popcnt(a),
            Unary::LeadingZeros => ins.clz(a),
            Unary::TrailingZeros => ins.ctz(a),
            Unary::ReverseBits => ins.bitrev(a),
            Unary::Bitcast => self.cast(to, a),
            Unary::ZeroExtend => ins.uextend(to, a),
            Unary::SignExtend => ins.sextend(to, a),
            Unary::Truncate => ins.ireduce(to, a),
            Unary::ConvertFloat if to == types::F64 => ins.fpromote(to, a),
            Unary::ConvertFloat => ins.fdemote(to, a),
            Unary::FromSigned => ins.fcvt_from_sint(to, a),
            Unary::FromUnsigned => ins.fcvt_from_uint(to, a),
            Unary::ToSigned => ins.fcvt_to_sint_sat(to, a),
            Unary::ToUnsigned => ins.fcvt_to_uint_sat(to, a),
            Unary::FromHalf | Unary::ToHalf | Unary::RoundToHalf | Unary::Math(_) => {
                unreachable!("{op:?} is written out or called")
            }
        }
    }

    pub(super) fn binary(&mut self, op: Binary, a: cl::Value, b: cl::Value) -> cl::Value {
        let (is_float, is_vector) =
            (self.type_of(a).lane_type().is_float(), self.type_of(b).is_vector());
        let ins = self.b.ins();
        match op {
            Binary::Add if is_float => ins.fadd(a, b),
            Binary::Sub if is_float => ins.fsub(a, b),
            Binary::Mul if is_float => ins.fmul(a, b),
            Binary::Div => ins.fdiv(a, b),
            Binary::Add => ins.iadd(a, b),
            Binary::Sub => ins.isub(a, b),
            Binary::Mul => ins.imul(a, b),
            Binary::MulHigh if is_vector => self.high_halves(a, b),
            Binary::MulHigh => ins.umulhi(a, b),
            Binary::UDiv | Binary::SDiv if is_vector => self.divide(op, a, b),
            Binary::UDiv => ins.udiv(a, b),
            Binary::SDiv => ins.sdiv(a, b),
            Binary::And => ins.band(a, b),
            Binary::Or => ins.bor(a, b),
            Binary::Xor => ins.bxor(a, b),
            Binary::Shl | Binary::UShr | Binary::SShr if is_vector => self.shift_each(op, a, b),
            Binary::Shl => ins.ishl(a, b),
            Binary::UShr => ins.ushr(a, b),
            Binary::SShr => ins.sshr(a, b),
            Binary::UMin => ins.umin(a, b),
            Binary::UMax => ins.umax(a, b),
            Binary::SMin => ins.smin(a, b),
            Binary::SMax => ins.smax(a, b),
            Binary::Min => self.second_if_less(a, b, (b, a)),
            Binary::Max => self.second_if_less(a, b, (a, b)),
            Binary::URem | Binary::SRem | Binary::Pow | Binary::Atan2 => {
                unreachable!("{op:?} is written out or called")
            }
        }
    }

    /// Cranelift's own minimum and maximum take several instructions to treat NaN. This form takes
    /// one, and keeps a NaN in the first operand.
    fn second_if_less(
        &mut self,
        a: cl::Value,
        b: cl::Value,
        order: (cl::Value, cl::Value),
    ) -> cl::Value {
        let (ty, is_less) =
            (self.type_of(a), self.b.ins().fcmp(FloatCC::LessThan, order.0, order.1));
        if !ty.is_vector() {
            return self.b.ins().select(is_less, b, a);
        }
        let is_less = self.cast(ty, is_less);
        self.b.ins().bitselect(is_less, b, a)
    }

    fn compare(&mut self, op: Compare, a: cl::Value, b: cl::Value) -> cl::Value {
        let is_float = self.type_of(a).lane_type().is_float();
        let ins = self.b.ins();
        match op {
            Compare::Eq if is_float => ins.fcmp(FloatCC::Equal, a, b),
            Compare::Ne if is_float => ins.fcmp(FloatCC::NotEqual, a, b),
            Compare::Lt => ins.fcmp(FloatCC::LessThan, a, b),
            Compare::Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            Compare::Eq => ins.icmp(IntCC::Equal, a, b),
            Compare::Ne => ins.icmp(IntCC::NotEqual, a, b),
            Compare::ULt => ins.icmp(IntCC::UnsignedLessThan, a, b),
            Compare::ULe => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            Compare::SLt => ins.icmp(IntCC::SignedLessThan, a, b),
            Compare::SLe => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
        }
    }

    pub(super) fn select(
        &mut self,
        condition: cl::Value,
        yes: cl::Value,
        no: cl::Value,
    ) -> cl::Value {
        let ty = self.type_of(yes);
        if !ty.is_vector() {
            return self.b.ins().select(condition, yes, no);
        }
        let (yes, no) = (self.cast(types::I32X4, yes), self.cast(types::I32X4, no));
        let chosen = match self.isa.has_blendv_lowering(types::I32X4) {
            true => self.b.ins().blendv(condition, yes, no),
            false => self.b.ins().bitselect(condition, yes, no),
        };
        self.cast(ty, chosen)
    }
}

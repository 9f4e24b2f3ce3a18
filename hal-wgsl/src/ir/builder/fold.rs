//! Identities that make an operation or an access simpler.

use crate::ir::{
    Access, Binary, Builder, Compare, Input, Op, Space, Type, Unary, Value, Values, evaluate,
};

impl Builder {
    /// One spelling for equal operations, with a constant on the right.
    pub(super) fn canonical(&self, op: Op) -> Op {
        use Binary::{Add, And, Mul, Or, SMax, SMin, UMax, UMin, Xor};
        let rank = |value: Value| (self.program.constant(value).is_some(), value);
        match op {
            Op::Binary(op @ (Add | Mul | And | Or | Xor | UMin | UMax | SMin | SMax), a, b)
                if rank(a) > rank(b) =>
            {
                Op::Binary(op, b, a)
            }
            Op::Compare(op @ (Compare::Eq | Compare::Ne), a, b) if rank(a) > rank(b) => {
                Op::Compare(op, b, a)
            }
            _ => op,
        }
    }

    /// A simpler value that equals the operation.
    pub(super) fn fold(&mut self, ty: Type, op: Op) -> Option<Value> {
        if let Op::Constant(_) = op {
            return None;
        }
        if let Some(bits) = evaluate(&self.program, ty, op, |value| self.program.constant(value)) {
            return Some(self.constant(ty, bits));
        }
        match op {
            Op::Input(input) => self.fold_input(input),
            Op::Unary(op, a) => self.fold_unary(op, a),
            Op::Binary(op, a, b) if ty.is_float() => self.fold_floats(op, a, b),
            Op::Binary(op, a, b) => self.fold_integers(ty, op, a, b),
            Op::Compare(op, a, b) if !self.ty(a).is_float() => self.fold_compare(op, a, b),
            Op::Select(condition, yes, no) => self.fold_select(condition, yes, no),
            _ => None,
        }
    }

    fn fold_input(&mut self, input: Input) -> Option<Value> {
        let (size, items) = (self.program.group_size, self.program.group_items());
        match input {
            Input::LocalId(axis) if size[usize::from(axis)] == 1 => Some(self.word(0)),
            Input::LocalId(axis) if size[usize::from(axis)] == items => {
                Some(self.input(Input::LocalIndex))
            }
            Input::LocalIndex if items == 1 => Some(self.word(0)),
            _ => None,
        }
    }

    fn fold_unary(&mut self, op: Unary, a: Value) -> Option<Value> {
        use Unary::{
            Bitcast, FromHalf, Negate, Not, RoundToHalf, SignExtend, ToHalf, Truncate, ZeroExtend,
        };
        match (op, self.program.op(a)) {
            (Not, Op::Unary(Not, inner))
            | (Negate, Op::Unary(Negate, inner))
            | (Bitcast, Op::Unary(Bitcast, inner))
            | (Truncate, Op::Unary(ZeroExtend | SignExtend, inner)) => Some(inner),
            (Truncate, Op::Binary(Binary::UShr, product, count)) => self.high_half(product, count),
            (RoundToHalf, Op::Unary(RoundToHalf | FromHalf, _)) => Some(a),
            (FromHalf, Op::Unary(ToHalf, inner)) => Some(self.unary(RoundToHalf, inner)),
            (ToHalf, Op::Unary(RoundToHalf, inner)) => Some(self.convert(Type::I32, ToHalf, inner)),
            (ToHalf, Op::Unary(FromHalf, bits)) => Some(self.with(Binary::And, bits, 0xffff)),
            (Not, Op::Compare(op, a, b)) => {
                let opposite = match op {
                    Compare::Eq => Compare::Ne,
                    Compare::Ne => Compare::Eq,
                    Compare::ULt => Compare::ULe,
                    Compare::ULe => Compare::ULt,
                    Compare::SLt => Compare::SLe,
                    Compare::SLe => Compare::SLt,
                    Compare::Lt | Compare::Le => return None,
                };
                Some(self.compare(opposite, b, a))
            }
            _ => None,
        }
    }

    /// WGSL has no operator for the high half of a product, so generated code that divides by
    /// multiplying goes through 64 bits. Those have no vectors on the host.
    fn high_half(&mut self, product: Value, count: Value) -> Option<Value> {
        let (Op::Binary(Binary::Mul, a, b), Some(32)) =
            (self.program.op(product), self.program.constant(count))
        else {
            return None;
        };
        let [a, b] = [a, b].map(|factor| match self.program.op(factor) {
            Op::Unary(Unary::ZeroExtend, narrow) => Some(narrow),
            Op::Constant(bits) => u32::try_from(bits).ok().map(|bits| self.word(bits)),
            _ => None,
        });
        Some(self.binary(Binary::MulHigh, a?, b?))
    }

    fn fold_floats(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let bits = self.program.constant(b)?;
        let number = match self.ty(b) {
            Type::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        };
        let is_power_of_two = number.to_bits() << 12 == 0 && (1e-30..1e30).contains(&number.abs());
        match op {
            Binary::Mul | Binary::Pow if number == 1.0 => Some(a),
            Binary::Div if is_power_of_two => Some(self.with(Binary::Mul, a, 1.0 / number)),
            Binary::Pow if [2.0, 3.0, 4.0].contains(&number) => {
                Some((1..number as u32).fold(a, |power, _| self.mul(power, a)))
            }
            _ => None,
        }
    }

    fn fold_integers(&mut self, ty: Type, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::{
            Add, And, Mul, Or, SDiv, SMax, SMin, SRem, SShr, Shl, Sub, UDiv, UMax, UMin, URem,
            UShr, Xor,
        };
        let Some(bits) = self.program.constant(b) else {
            return match op {
                And | Or | UMin | UMax | SMin | SMax if a == b => Some(a),
                Sub | Xor if a == b => Some(self.constant(ty, 0)),
                Mul => self.times_truth(a, b).or_else(|| self.times_truth(b, a)),
                _ => None,
            };
        };
        let width = u64::from(8 * ty.size());
        let inner = match self.program.op(a) {
            Op::Binary(same, x, y) if same == op => self.program.constant(y).map(|y| (x, y)),
            _ => None,
        };
        let (op, a, bits) = match (op, bits, inner) {
            (Add | Or | Xor | Shl | UShr | SShr | UMax, 0, _) | (Mul | UDiv | SDiv, 1, _) => {
                return Some(a);
            }
            (Mul | And | UMin, 0, _) | (SRem, 1, _) => return Some(self.constant(ty, 0)),
            (And | UMin, ..) if bits == ty.all_ones() => return Some(a),
            (Or, ..) if bits == ty.all_ones() => return Some(b),
            (Xor, ..) if bits == ty.all_ones() => return Some(self.not(a)),
            (Shl | UShr | SShr, ..) if bits >= width => {
                return Some(self.with(op, a, (bits % width) as u32));
            }
            (Mul, ..) if bits.is_power_of_two() => return Some(self.with(Shl, a, bits.ilog2())),
            (UDiv, ..) if bits.is_power_of_two() => return Some(self.with(UShr, a, bits.ilog2())),
            (Shl | UShr, _, Some((x, first))) if first + bits < width => {
                return Some(self.with(op, x, (first + bits) as u32));
            }
            (URem, ..) if bits.is_power_of_two() => (And, a, bits - 1),
            (Sub, ..) => (Add, a, bits.wrapping_neg()),
            (Add | Mul | And | Or | Xor, _, Some((x, first))) => {
                (op, x, op.of_integers(ty, first, bits)?)
            }
            _ => return None,
        };
        let b = self.constant(ty, bits);
        Some(self.binary(op, a, b))
    }

    /// A product with `u32(condition)`, by which generated code masks an index, as a select.
    fn times_truth(&mut self, number: Value, truth: Value) -> Option<Value> {
        let Op::Select(condition, one, zero) = self.program.op(truth) else { return None };
        let is_truth = [one, zero].map(|it| self.program.constant(it)) == [Some(1), Some(0)];
        is_truth.then(|| self.select(condition, number, zero))
    }

    fn fold_compare(&mut self, op: Compare, a: Value, b: Value) -> Option<Value> {
        let constant = |value| self.program.constant(value);
        let answer = match (op, constant(a), constant(b), self.program.op(a)) {
            _ if a == b => matches!(op, Compare::Eq | Compare::ULe | Compare::SLe),
            (Compare::ULt, _, Some(0), _) => false,
            (Compare::ULe, Some(0), ..) => true,
            // A barrier behind such a test is then seen to be reached by the whole group.
            (Compare::ULt, _, Some(limit), _) if self.is_local_below(a, limit) => true,
            (Compare::ULe, _, Some(most), _) if self.is_local_below(a, most.saturating_add(1)) => {
                true
            }
            (Compare::ULe, Some(limit), ..) if self.is_local_below(b, limit) => false,
            (Compare::ULt, Some(most), ..) if self.is_local_below(b, most.saturating_add(1)) => {
                false
            }
            (_, _, Some(_), Op::Select(condition, yes, no))
                if constant(yes).and(constant(no)).is_some() =>
            {
                let (yes, no) = (self.compare(op, yes, b), self.compare(op, no, b));
                return Some(self.select(condition, yes, no));
            }
            _ => return None,
        };
        Some(self.constant(Type::Bool, answer.into()))
    }

    /// Whether the value is a place in the group, and the group's size keeps it below `limit`.
    fn is_local_below(&self, value: Value, limit: u64) -> bool {
        let count = match self.program.op(value) {
            Op::Input(Input::LocalIndex) => self.program.group_items(),
            Op::Input(Input::LocalId(axis)) => self.program.group_size[usize::from(axis)],
            _ => return false,
        };
        u64::from(count) <= limit
    }

    fn fold_select(&mut self, condition: Value, yes: Value, no: Value) -> Option<Value> {
        if yes == no {
            return Some(yes);
        }
        match self.program.op(condition) {
            Op::Constant(bits) => return Some(if bits == 1 { yes } else { no }),
            Op::Unary(Unary::Not, opposite) => return Some(self.select(opposite, no, yes)),
            _ if self.ty(yes) != Type::Bool => return None,
            _ => {}
        }
        let (op, is_inverted, other) = match (self.program.constant(yes), self.program.constant(no))
        {
            (Some(1), _) => (Binary::Or, false, no),
            (Some(_), _) => (Binary::And, true, no),
            (_, Some(1)) => (Binary::Or, true, yes),
            (_, Some(_)) => (Binary::And, false, yes),
            _ => return None,
        };
        let condition = if is_inverted { self.not(condition) } else { condition };
        Some(self.binary(op, condition, other))
    }

    /// The access with its constant indices in its offset, or `None` if one is out of bounds.
    pub(super) fn fold_access(&self, mut access: Access) -> Option<Access> {
        for index in std::mem::take(&mut access.indices) {
            match (self.program.constant(index.value), self.program.constant(index.bound)) {
                _ if index.is_run => access.indices.push(index),
                (Some(value), Some(bound)) if value >= bound => return None,
                (Some(value), Some(_)) => access.offset += value as u32 * index.stride,
                _ => access.indices.push(index),
            }
        }
        Some(access)
    }

    /// The constants at a fixed place of a table.
    pub(super) fn fold_load(&mut self, ty: Type, count: usize, at: &Access) -> Option<Values> {
        let Space::Constant(table) = self.program.memory(at.memory).space.clone() else {
            return None;
        };
        let scalars = table[at.offset as usize..].chunks(ty.size() as usize).take(count);
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        at.indices.is_empty().then(|| scalars.map(|bytes| self.constant(ty, bits(bytes))).collect())
    }
}

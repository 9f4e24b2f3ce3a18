//! WGSL's unary and binary operators.

use naga::{BinaryOperator, Scalar, ScalarKind, UnaryOperator};

use super::expression::Operand;
use super::layout::Ty;
use super::term::Term;
use super::{Lowering, Result};
use crate::ir::{Binary, Builder, Compare, Type, Unary, Value, Values};

impl Lowering<'_> {
    pub(super) fn unary(&mut self, op: UnaryOperator, operand: Operand) -> Result<Term> {
        let (scalars, ty) = (self.term(operand)?.scalars(), self.ty(operand)?);
        let each = |a| match op {
            UnaryOperator::Negate if self.b.ty(a).is_float() => self.b.unary(Unary::Negate, a),
            UnaryOperator::Negate => self.b.sub_from(0, a),
            UnaryOperator::LogicalNot | UnaryOperator::BitwiseNot => self.b.not(a),
        };
        Ok(Term::shaped(ty, &scalars.into_iter().map(each).collect::<Values>()))
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOperator,
        left: Operand,
        right: Operand,
        result: Operand,
    ) -> Result<Term> {
        let (a, b) = (self.term(left)?.scalars(), self.term(right)?.scalars());
        let scalar = self.ty(left)?.scalar()?;
        let scalars = match (op, self.ty(left)?, self.ty(right)?) {
            (
                BinaryOperator::Multiply,
                Ty::Matrix { rows, .. },
                Ty::Matrix { .. } | Ty::Vector(..),
            ) => product(&mut self.b, &a, rows as usize, &b),
            (BinaryOperator::Multiply, Ty::Vector(..), Ty::Matrix { .. }) => {
                product(&mut self.b, &a, 1, &b)
            }
            _ => {
                let pairs = a.iter().cycle().zip(b.iter().cycle()).take(a.len().max(b.len()));
                pairs.map(|(&a, &b)| operate(&mut self.b, op, scalar, a, b)).collect()
            }
        };
        self.rounded(result, scalars)
    }

    /// The value of an expression from its scalars. An `f16` was computed as an `f32`, and is
    /// rounded here, once for each of WGSL's operations.
    pub(super) fn rounded(&mut self, result: Operand, mut scalars: Values) -> Result<Term> {
        let ty = self.ty(result)?;
        if ty.scalar()? == Scalar::F16 {
            for value in &mut scalars {
                *value = self.b.unary(Unary::RoundToHalf, *value);
            }
        }
        Ok(Term::shaped(ty, &scalars))
    }
}

/// The product of two matrices, of which the left one has so many rows. All go column by column.
fn product(b: &mut Builder, left: &[Value], rows: usize, right: &[Value]) -> Values {
    let mut scalars = Values::new();
    for column in right.chunks(left.len() / rows) {
        for row in 0..rows {
            let row: Values = left[row..].iter().step_by(rows).copied().collect();
            scalars.push(dot(b, &row, column));
        }
    }
    scalars
}

pub(super) fn dot(b: &mut Builder, left: &[Value], right: &[Value]) -> Value {
    let first = b.mul(left[0], right[0]);
    left.iter().zip(right).skip(1).fold(first, |sum, (&x, &y)| {
        let term = b.mul(x, y);
        b.add(sum, term)
    })
}

fn operate(b: &mut Builder, op: BinaryOperator, scalar: Scalar, x: Value, y: Value) -> Value {
    use BinaryOperator as O;
    let (less, at_most) = match scalar.kind {
        ScalarKind::Float => (Compare::Lt, Compare::Le),
        ScalarKind::Sint => (Compare::SLt, Compare::SLe),
        _ => (Compare::ULt, Compare::ULe),
    };
    let op = match (op, scalar.kind) {
        (O::Equal, ScalarKind::Bool) => {
            let differs = b.binary(Binary::Xor, x, y);
            return b.not(differs);
        }
        (O::NotEqual, ScalarKind::Bool) | (O::ExclusiveOr, _) => Binary::Xor,
        (O::Equal, _) => return b.compare(Compare::Eq, x, y),
        (O::NotEqual, _) => return b.compare(Compare::Ne, x, y),
        (O::Less | O::LessEqual | O::Greater | O::GreaterEqual, ScalarKind::Bool) => {
            let [x, y] = [x, y].map(|value| {
                let zero = b.word(0);
                b.replace_if(value, 1.0, zero)
            });
            return operate(b, op, Scalar::U32, x, y);
        }
        (O::Less, _) => return b.compare(less, x, y),
        (O::LessEqual, _) => return b.compare(at_most, x, y),
        (O::Greater, _) => return b.compare(less, y, x),
        (O::GreaterEqual, _) => return b.compare(at_most, y, x),
        (O::Add, _) => Binary::Add,
        (O::Subtract, _) => Binary::Sub,
        (O::Multiply, _) => Binary::Mul,
        (O::Divide, ScalarKind::Float) => Binary::Div,
        (O::Modulo, ScalarKind::Float) => {
            let quotient = b.binary(Binary::Div, x, y);
            let whole = b.unary(Unary::Trunc, quotient);
            let covered = b.mul(y, whole);
            return b.sub(x, covered);
        }
        (O::Divide, ScalarKind::Sint) => return signed_division(b, Binary::SDiv, x, y),
        (O::Modulo, ScalarKind::Sint) => return signed_division(b, Binary::SRem, x, y),
        (O::Divide | O::Modulo, _) => {
            // Dividing by 1 gives what WGSL wants of a division by 0.
            let divisor = b.with(Binary::UMax, y, 1);
            return b.binary(if op == O::Divide { Binary::UDiv } else { Binary::URem }, x, divisor);
        }
        (O::And | O::LogicalAnd, _) => Binary::And,
        (O::InclusiveOr | O::LogicalOr, _) => Binary::Or,
        (O::ShiftLeft, _) => Binary::Shl,
        (O::ShiftRight, ScalarKind::Sint) => Binary::SShr,
        (O::ShiftRight, _) => Binary::UShr,
    };
    b.binary(op, x, y)
}

/// Divides by 1 where the divisor is 0 or the quotient would overflow, as WGSL's results require.
fn signed_division(b: &mut Builder, op: Binary, x: Value, y: Value) -> Value {
    let least = if b.ty(x) == Type::I32 { i32::MIN.into() } else { i64::MIN as f64 };
    let (is_least, is_minus_one) = (b.test(Compare::Eq, x, least), b.test(Compare::Eq, y, -1));
    let overflows = b.binary(Binary::And, is_least, is_minus_one);
    let is_zero = b.test(Compare::Eq, y, 0);
    let is_undefined = b.binary(Binary::Or, overflows, is_zero);
    let divisor = b.replace_if(is_undefined, 1.0, y);
    b.binary(op, x, divisor)
}

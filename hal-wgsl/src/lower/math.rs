//! WGSL's built-in functions: which formula each one takes, and those of geometry.

use naga::{MathFunction as F, Scalar, ScalarKind};

use super::expression::Operand;
use super::layout::{Ty, unavailable};
use super::operators::dot;
use super::term::Term;
use super::{Lowering, Result, bits, floats};
use crate::ir::{Binary, Builder, Compare, Unary, Value, Values};

impl Lowering<'_> {
    pub(super) fn math(&mut self, fun: F, operands: &[Operand], result: Operand) -> Result<Term> {
        let mut arguments = Vec::new();
        for &operand in operands {
            arguments.push(self.term(operand)?.scalars());
        }
        let (ty, b) = (self.ty(operands[0])?, &mut self.b);
        let (scalar, first) = (ty.scalar()?, &arguments[0]);
        if let F::Modf | F::Frexp = fun {
            let split = if fun == F::Modf { floats::modf } else { floats::frexp };
            let (first, second): (Values, Values) = first.iter().map(|&x| split(b, x)).unzip();
            return Ok(Term::Parts([Term::of(first), Term::of(second)].into()));
        }
        let scalars = match (fun, ty) {
            (F::Transpose, Ty::Matrix { rows, .. }) => {
                let row = |row| first[row..].iter().step_by(rows as usize).copied();
                (0..rows as usize).flat_map(row).collect()
            }
            (F::Determinant, _) => Values::from_slice(&[determinant(b, first)]),
            _ => match geometry(b, fun, &arguments).or_else(|| bits::packing(b, fun, &arguments)) {
                Some(scalars) => scalars,
                None => componentwise(b, fun, scalar, &arguments)?,
            },
        };
        self.rounded(result, scalars)
    }
}

/// Applies a function to each component. A scalar argument goes with all of them.
fn componentwise(b: &mut Builder, fun: F, scalar: Scalar, arguments: &[Values]) -> Result<Values> {
    let each = |component| {
        let x: Values = arguments.iter().map(|all| all[component % all.len()]).collect();
        let result = match scalar.kind {
            ScalarKind::Float => floats::function(b, fun, &x),
            kind => bits::function(b, fun, kind == ScalarKind::Sint, &x),
        };
        result.ok_or_else(|| unavailable("functions that WGSL does not have"))
    };
    (0..arguments[0].len()).map(each).collect()
}

fn geometry(b: &mut Builder, fun: F, arguments: &[Values]) -> Option<Values> {
    let one = |value| Values::from_slice(&[value]);
    Some(match (fun, arguments) {
        (F::Dot, [x, y]) => one(dot(b, x, y)),
        (F::Length, [x]) => one(length(b, x)),
        (F::Distance, [x, y]) => {
            let difference = zip(b, Binary::Sub, x, y);
            one(length(b, &difference))
        }
        (F::Normalize, [x]) => {
            let length = length(b, x);
            zip(b, Binary::Div, x, &[length])
        }
        (F::Cross, [x, y]) => {
            let component = |(i, j): (usize, usize)| {
                let (plus, minus) = (b.mul(x[i], y[j]), b.mul(x[j], y[i]));
                b.sub(plus, minus)
            };
            [(1, 2), (2, 0), (0, 1)].into_iter().map(component).collect()
        }
        (F::FaceForward, [normal, incident, reference]) => {
            let facing = dot(b, incident, reference);
            let is_against = b.test(Compare::Lt, facing, 0);
            let each = |&component| {
                let opposite = b.unary(Unary::Negate, component);
                b.select(is_against, component, opposite)
            };
            normal.iter().map(each).collect()
        }
        (F::Reflect, [incident, normal]) => {
            let cosine = dot(b, normal, incident);
            let twice = b.with(Binary::Mul, cosine, 2);
            let along = zip(b, Binary::Mul, normal, &[twice]);
            zip(b, Binary::Sub, incident, &along)
        }
        (F::Refract, [incident, normal, ratio]) => refract(b, incident, normal, ratio[0]),
        _ => return None,
    })
}

/// Applies an operation to each component of `x`, and to `y` or its matching component.
fn zip(b: &mut Builder, op: Binary, x: &[Value], y: &[Value]) -> Values {
    x.iter().zip(y.iter().cycle()).map(|(&x, &y)| b.binary(op, x, y)).collect()
}

fn length(b: &mut Builder, x: &[Value]) -> Value {
    if let [only] = *x {
        return b.unary(Unary::Abs, only);
    }
    let square = dot(b, x, x);
    b.unary(Unary::Sqrt, square)
}

fn refract(b: &mut Builder, incident: &[Value], normal: &[Value], ratio: Value) -> Values {
    let cosine = dot(b, normal, incident);
    let (cosine_squared, ratio_squared) = (b.mul(cosine, cosine), b.mul(ratio, ratio));
    let sine_squared = b.sub_from(1, cosine_squared);
    let bent = b.mul(ratio_squared, sine_squared);
    let k = b.sub_from(1, bent);
    let (scaled, root) = (b.mul(ratio, cosine), b.unary(Unary::Sqrt, k));
    let factor = b.add(scaled, root);
    let (x, y) = (zip(b, Binary::Mul, incident, &[ratio]), zip(b, Binary::Mul, normal, &[factor]));
    let is_reflected = b.test(Compare::Lt, k, 0);
    let refracted = zip(b, Binary::Sub, &x, &y);
    refracted.into_iter().map(|value| b.replace_if(is_reflected, 0.0, value)).collect()
}

/// Expands a square matrix along its first column.
fn determinant(b: &mut Builder, matrix: &[Value]) -> Value {
    let side = matrix.len().isqrt();
    let (column, rest) = matrix.split_at(side);
    let mut sum = column[0];
    for (row, &entry) in column.iter().enumerate().filter(|_| side > 1) {
        let minor = rest.iter().enumerate().filter(|(at, _)| at % side != row);
        let minor = determinant(b, &minor.map(|(_, &value)| value).collect::<Values>());
        let term = b.mul(entry, minor);
        sum = match row {
            0 => term,
            2 => b.add(sum, term),
            _ => b.sub(sum, term),
        };
    }
    sum
}

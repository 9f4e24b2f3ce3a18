//! The matrix products `aclnnMatmul` and `aclnnAddmm`.

use half::f16;

use super::tensor::{ELEMENT, Tensor, load, scalar};
use super::{Operator, Plan};
use crate::abi::*;
use crate::access::Engine;
use crate::config::{CONFIG, is_310p};
use crate::failure::{Result, Violation};
use crate::memory::Span;

/// The elements of the right matrix that are read under one hold of the machine's lock.
const BAND: usize = 16 << 10;

/// What the cube unit rounds both matrices to. It always sums in `f32`.
#[derive(Clone, Copy)]
enum Precision {
    F32,
    Hf32,
    F16,
}

impl Precision {
    fn of(cube_math_type: i8) -> Result<Self> {
        match (cube_math_type, is_310p()) {
            (0, false) => Ok(Self::F32),
            (1 | 3, false) => Ok(Self::Hf32),
            (1, true) | (2, _) => Ok(Self::F16),
            (0 | 3, true) => Err(failure!(
                ACLNN_ERR_PARAM_INVALID,
                "a 310P cannot multiply f32 with cubeMathType {cube_math_type}"
            )),
            // Later values differ between CANN's releases.
            _ => Err(failure!(
                ACLNN_ERR_PARAM_INVALID,
                "cubeMathType is {cube_math_type}, and only 0 to 3 are emulated"
            )),
        }
    }

    fn read(self, engine: Engine<'_>, matrix: &Tensor) -> Result<Vec<f32>> {
        let values = matrix.read(engine)?;
        let round: fn(f32) -> f32 = match self {
            Self::F32 => return Ok(values),
            // HF32 keeps 11 bits of the fraction, and rounds a tie away from zero.
            Self::Hf32 => |x| match x.is_finite() {
                true => f32::from_bits((x.to_bits() + 0x800) & !0xfff),
                false => x,
            },
            Self::F16 => |x| f16::from_f32(x).to_f32(),
        };
        Ok(values.into_iter().map(round).collect())
    }
}

/// `alpha * left · right + beta * bias`.
struct Product {
    name: &'static str,
    left: Tensor,
    /// The transpose of the right matrix.
    columns: Tensor,
    precision: Precision,
    alpha: f32,
    /// With its factor, and broadcast to the shape of `out`.
    bias: Option<(f32, Tensor)>,
    out: Tensor,
}

pub(crate) fn plan_matmul(operands: [Handle; 3], cube_math_type: i8, plan: Plan) -> Result {
    plan.check_not_null(&operands)?;
    plan.set(Product::new("aclnnMatmul", operands, cube_math_type)?)
}

pub(crate) fn plan_addmm(operands: [Handle; 6], cube_math_type: i8, plan: Plan) -> Result {
    plan.check_not_null(&operands)?;
    let [bias, left, right, beta, alpha, out] = operands;
    let product = Product::new("aclnnAddmm", [left, right, out], cube_math_type)?;
    let (beta, bias) = (scalar(beta)?, Tensor::get(bias)?.broadcast_to(&product.out)?);
    // With a factor of zero the bias is not read, so it may hold anything.
    let bias = (beta != 0.0).then_some((beta, bias));
    plan.set(Product { alpha: scalar(alpha)?, bias, ..product })
}

impl Product {
    fn new(name: &'static str, operands: [Handle; 3], cube_math_type: i8) -> Result<Self> {
        let [left, right, out] = operands;
        let (left, right, out) = (Tensor::get(left)?, Tensor::get(right)?, Tensor::get(out)?);
        let precision = Precision::of(cube_math_type)?;
        let shapes = [&left, &right, &out].map(Tensor::shape);
        let [&[m, k], &[other_k, n], &[_, _]] = shapes.each_ref().map(Vec::as_slice) else {
            return Err(failure!(
                ACLNN_ERR_PARAM_INVALID,
                "only matrices are emulated: {shapes:?}"
            ));
        };
        ensure!(k == other_k, ACLNN_ERR_PARAM_INVALID, "the k-axes differ: {k} and {other_k}");
        ensure!(shapes[2] == [m, n], ACLNN_ERR_PARAM_INVALID, "the output is not {m} by {n}");
        ensure!(out.is_contiguous(), ACLNN_ERR_PARAM_INVALID, "the output is not contiguous");
        // CANN makes a contiguous copy of an input that repeats its elements.
        let fits = left.elements().max(right.elements()) <= CONFIG.memory / ELEMENT;
        ensure!(fits, ACLNN_ERR_PARAM_INVALID, "an input has more elements than the device holds");
        let overlaps = |input: &Tensor| input.span.size > 0 && input.span.overlaps(out.span);
        if out.span.size > 0 && (overlaps(&left) || overlaps(&right)) {
            let text = format!("the output, {}, overlaps a matrix that it is made from", out.span);
            return Err(Violation::KernelArguments.refuse(ACLNN_ERR_PARAM_INVALID, text));
        }
        Ok(Self { name, left, columns: right.transposed(), precision, alpha: 1.0, bias: None, out })
    }
}

impl Operator for Product {
    fn name(&self) -> &'static str {
        self.name
    }

    fn fault_code(&self) -> i32 {
        AICORE_EXCEPTION
    }

    fn spans(&self) -> Vec<Span> {
        let bias = self.bias.iter().map(|(_, bias)| bias.span);
        bias.chain([self.left.span, self.columns.span, self.out.span]).collect()
    }

    fn workspace_size(&self) -> usize {
        self.out.elements() * ELEMENT
    }

    fn fill_workspace(&self, engine: Engine<'_>, workspace: Span) -> Result {
        let (n, k) = (self.out.shape()[1], self.left.shape()[1]);
        let mut product = vec![0.0; self.out.elements()];
        if k > 0 {
            let left = self.precision.read(engine, &self.left)?;
            // A band of columns that are not contiguous could span the whole matrix.
            let band = if self.columns.is_contiguous() { BAND.div_ceil(k) } else { n };
            for first in (0..n).step_by(band) {
                let columns = self.columns.rows(first..n.min(first + band));
                let columns = self.precision.read(engine, &columns)?;
                for (sums, row) in product.chunks_mut(n).zip(left.chunks(k)) {
                    for (sum, column) in sums[first..].iter_mut().zip(columns.chunks(k)) {
                        *sum = self.alpha * dot(row, column);
                    }
                }
            }
        }
        engine.write(workspace.start, bytemuck::cast_slice(&product))
    }

    fn fill_output(&self, engine: Engine<'_>, workspace: Span) -> Result {
        let mut out = load(engine, workspace)?;
        if let Some((beta, bias)) = &self.bias {
            out.iter_mut().zip(bias.read(engine)?).for_each(|(out, bias)| *out += beta * bias);
        }
        engine.write(self.out.span.start, bytemuck::cast_slice(&out))
    }
}

/// Keeps four sums, so that it is quick even in a build that does not vectorise.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        sums[0] += a[0] * b[0];
        sums[1] += a[1] * b[1];
        sums[2] += a[2] * b[2];
        sums[3] += a[3] * b[3];
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}

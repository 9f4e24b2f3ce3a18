//! `aclnnEmbedding`.

use super::tensor::{ELEMENT, Tensor};
use super::{Operator, Plan};
use crate::abi::*;
use crate::access::Engine;
use crate::failure::Result;
use crate::memory::Span;

/// The rows of `weight` that `indices` names.
struct Embedding {
    weight: Tensor,
    indices: Tensor,
    out: Tensor,
}

pub(crate) fn plan(operands: [Handle; 3], plan: Plan) -> Result {
    plan.check_not_null(&operands)?;
    let [weight, indices, out] = operands;
    let (weight, out) = (Tensor::get(weight)?, Tensor::get(out)?);
    let indices = Tensor::of_type(indices, INT32)?;
    let [_, width] = weight.shape()[..] else {
        return Err(failure!(ACLNN_ERR_PARAM_INVALID, "the weight is not a matrix"));
    };
    let fits = out.shape() == [indices.shape(), vec![width]].concat() && out.is_contiguous();
    ensure!(fits, ACLNN_ERR_PARAM_INVALID, "the output is not one contiguous row for each index");
    plan.set(Embedding { weight, indices, out })
}

impl Operator for Embedding {
    fn name(&self) -> &'static str {
        "aclnnEmbedding"
    }

    fn fault_code(&self) -> i32 {
        VECTOR_CORE_EXCEPTION
    }

    fn spans(&self) -> Vec<Span> {
        vec![self.weight.span, self.indices.span, self.out.span]
    }

    fn workspace_size(&self) -> usize {
        self.out.elements() * ELEMENT
    }

    fn fill_workspace(&self, engine: Engine<'_>, workspace: Span) -> Result {
        let (rows, mut gathered) = (self.weight.shape()[0], Vec::new());
        for word in self.indices.read(engine)? {
            let index = word.to_bits().cast_signed();
            let row = usize::try_from(index).ok().filter(|row| *row < rows).ok_or_else(|| {
                failure!(self.fault_code(), "index {index} is not among the {rows} rows")
            })?;
            gathered.extend(self.weight.rows(row..row + 1).read(engine)?);
        }
        engine.write(workspace.start, bytemuck::cast_slice(&gathered))
    }

    fn fill_output(&self, engine: Engine<'_>, workspace: Span) -> Result {
        engine.copy(self.out.span.start, workspace.start, workspace.size)
    }
}

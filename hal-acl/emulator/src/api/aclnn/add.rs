//! `aclnnAdd`.

use super::tensor::{ELEMENT, Tensor, load, scalar};
use super::{Operator, Plan};
use crate::abi::*;
use crate::access::Engine;
use crate::failure::Result;
use crate::memory::Span;

/// `left + alpha * right`, with both inputs broadcast to the shape of `out`.
struct Add {
    left: Tensor,
    right: Tensor,
    alpha: f32,
    out: Tensor,
}

pub(crate) fn plan(operands: [Handle; 4], plan: Plan) -> Result {
    plan.check_not_null(&operands)?;
    let [left, right, alpha, out] = operands;
    let (left, right, out) = (Tensor::get(left)?, Tensor::get(right)?, Tensor::get(out)?);
    let alpha = scalar(alpha)?;
    plan.set(Add { left: left.broadcast_to(&out)?, right: right.broadcast_to(&out)?, alpha, out })
}

impl Operator for Add {
    fn name(&self) -> &'static str {
        "aclnnAdd"
    }

    fn fault_code(&self) -> i32 {
        VECTOR_CORE_EXCEPTION
    }

    fn spans(&self) -> Vec<Span> {
        vec![self.left.span, self.right.span, self.out.span]
    }

    fn workspace_size(&self) -> usize {
        self.out.elements() * ELEMENT
    }

    fn fill_workspace(&self, engine: Engine<'_>, workspace: Span) -> Result {
        let mut scaled = self.right.read(engine)?;
        scaled.iter_mut().for_each(|value| *value *= self.alpha);
        engine.write(workspace.start, bytemuck::cast_slice(&scaled))
    }

    fn fill_output(&self, engine: Engine<'_>, workspace: Span) -> Result {
        let (left, mut out) = (self.left.read(engine)?, load(engine, self.out.span)?);
        for (at, scaled) in load(engine, workspace)?.into_iter().enumerate() {
            out[self.out.position(at)] = left[at] + scaled;
        }
        engine.write(self.out.span.start, bytemuck::cast_slice(&out))
    }
}

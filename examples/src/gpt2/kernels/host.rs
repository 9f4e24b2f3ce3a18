//! The host's own matrix product. It is called once for a whole launch, with its buffers as slices.

use std::iter;

use hal_runtime::Result;
use hal_runtime::host::{Call, Kernels, for_each_job};

use super::simd::dot_rows;

/// The elements that one job should read: enough to stream, yet so few that threads end together.
const JOB_ELEMENTS: usize = 32 << 10;

pub(super) fn kernels() -> Kernels {
    Kernels::new().with("matvec", product).with("matmul", product)
}

fn product(mut call: Call) -> Result<()> {
    let (out, x, weight) = (call.output::<f32>()?, call.input::<f32>()?, call.input::<f32>()?);
    let (bias, residual) = (call.input::<f32>()?, call.input::<f32>()?);
    let inputs = call.value::<u32>()? as usize;
    let (outputs, band) = (weight.len() / inputs, JOB_ELEMENTS.div_ceil(inputs));

    // A job is a band of the weight's rows, with the part of each token's output that it gives.
    // So memory is read once and in order, however many tokens there are.
    let mut tokens: Vec<_> = out.chunks_mut(outputs).map(|row| row.chunks_mut(band)).collect();
    let threads_worth_waking = weight.len() * tokens.len() / (2 * JOB_ELEMENTS);
    let parts = iter::from_fn(|| tokens.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>());
    let jobs = weight.chunks(band * inputs).zip(parts).enumerate();
    for_each_job(jobs, threads_worth_waking, |(job, (rows, parts))| {
        for (token, (out, x)) in parts.into_iter().zip(x.chunks(inputs)).enumerate() {
            dot_rows(out, rows, x);
            for (column, out) in (job * band..).zip(out) {
                *out += bias.get(column).unwrap_or(&0.0);
                *out += residual.get(token * outputs + column).unwrap_or(&0.0);
            }
        }
    });
    Ok(())
}

//! Closures that call aclnn in place of the kernels that read a matrix, so that none is staged.

mod aclnn;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hal_runtime::{LibraryCall, ModuleSource, Result};

use aclnn::{Aclnn, KEEP_DTYPE, Operator, PARAM_INVALID, USE_FP16};

pub(super) fn add_to(source: ModuleSource) -> ModuleSource {
    source
        .library("acl", "matvec", |call| product(call, "x_by_four", "weight_by_four"))
        .library("acl", "matmul", |call| product(call, "x", "weight"))
        .library("acl", "look_up", look_up)
}

/// A library has no limit on a view's size, so it gets the table in one part.
fn look_up(call: &LibraryCall) -> Result<()> {
    let (aclnn, out) = (Aclnn::get()?, call.buffer::<f32>("out")?);
    let table = aclnn.matrix(&call.buffer("weight")?, out.len())?;
    let (row, out) = (aclnn.indices(&call.buffer("chosen")?)?, aclnn.matrix(&out, out.len())?);
    // SAFETY: the operator writes the launch's `out`. It reads its inputs, and `choose` only ever
    // gives a row of the table.
    unsafe { aclnn.plan_embedding(call.stream(), [&out, &table, &row])?.run(call) }
}

/// `x` and `weight` are the names that the kernel has for those arguments.
fn product(call: &LibraryCall, x: &str, weight: &str) -> Result<()> {
    let aclnn = Aclnn::get()?;
    let (x, weight) = (call.buffer::<f32>(x)?, call.buffer::<f32>(weight)?);
    let (bias, residual) = (call.buffer::<f32>("bias")?, call.buffer::<f32>("residual")?);
    let inputs = call.value::<u32>("inputs")? as usize;
    let outputs = weight.len() / inputs;

    let (left, right) = (aclnn.matrix(&x, inputs)?, aclnn.transposed_matrix(&weight, inputs)?);
    let out = aclnn.matrix(&call.buffer("out")?, outputs)?;
    let bias = (!bias.is_empty()).then(|| aclnn.matrix(&bias, outputs)).transpose()?;
    let one = aclnn.scalar(1.0)?;
    let plan =
        |math| aclnn.plan_product(call.stream(), [&out, &left, &right], bias.as_ref(), &one, math);
    // SAFETY: the operator reads the launch's inputs, and writes its `out`.
    unsafe { plan_most_precise(plan)?.run(call) }?;

    if !residual.is_empty() {
        let residual = aclnn.matrix(&residual, outputs)?;
        // SAFETY: as above.
        unsafe { aclnn.plan_add(call.stream(), [&out, &residual], &one)?.run(call) }?;
    }
    Ok(())
}

/// Plans a product in `f32`. A 310P refuses that, since its cube unit multiplies only `f16`.
fn plan_most_precise(plan: impl Fn(i8) -> Result<Operator>) -> Result<Operator> {
    static NEEDS_F16: AtomicBool = AtomicBool::new(false);
    if !NEEDS_F16.load(Relaxed) {
        match plan(KEEP_DTYPE) {
            Err(error) if error.driver_code() == Some(PARAM_INVALID.into()) => {}
            planned => return planned,
        }
    }
    plan(USE_FP16).inspect(|_| NEEDS_F16.store(true, Relaxed))
}

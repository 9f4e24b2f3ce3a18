//! Ready-made operators, for `f32`.
//!
//! An operator has two phases. The first checks the operands, and gives an executor and the size of
//! a workspace. The second consumes the executor and queues two tasks: one fills the workspace, and
//! the other makes the output from it. So a workspace that is reused too early gives wrong data.

pub(crate) mod add;
pub(crate) mod embedding;
pub(crate) mod product;
pub(crate) mod tensor;

use std::sync::Arc;

use super::objects::Objects;
use crate::abi::*;
use crate::access::Engine;
use crate::failure::{Result, Violation};
use crate::machine::lock;
use crate::memory::Span;
use crate::pointers::Out;
use crate::task::{Request, Ticket, Use};
use crate::worker::submit;

/// A checked call of an operator.
pub(super) trait Operator: Send + Sync {
    /// The function of its second phase.
    fn name(&self) -> &'static str;

    /// The code by which the core that runs it reports a fault.
    fn fault_code(&self) -> i32;

    /// The memory of its tensors.
    fn spans(&self) -> Vec<Span>;

    /// Zero only if the output is empty.
    fn workspace_size(&self) -> usize;

    fn fill_workspace(&self, engine: Engine<'_>, workspace: Span) -> Result;

    fn fill_output(&self, engine: Engine<'_>, workspace: Span) -> Result;
}

pub(super) static EXECUTORS: Objects<Arc<dyn Operator>> = Objects::new("executor");

/// Where a first phase leaves its results.
pub(crate) struct Plan {
    pub(crate) size: Out<u64>,
    pub(crate) executor: Out<Handle>,
}

impl Plan {
    fn check_not_null(&self, operands: &[Handle]) -> Result {
        let given = !operands.contains(&0) && !self.size.is_null() && !self.executor.is_null();
        ensure!(given, ACLNN_ERR_PARAM_NULLPTR, "a parameter is NULL");
        Ok(())
    }

    fn set(self, operator: impl Operator + 'static) -> Result {
        self.size.set(operator.workspace_size() as u64)?;
        self.executor.set(EXECUTORS.add(Arc::new(operator)))
    }
}

pub(crate) fn destroy_executor(handle: Handle) -> Result {
    EXECUTORS.remove(handle).map(drop)
}

/// The second phase of the operator `name`.
pub(crate) fn run(name: &'static str, workspace: Span, executor: Handle, stream: Handle) -> Result {
    ensure!(executor != 0, ACLNN_ERR_PARAM_NULLPTR, "the executor is NULL");
    let operator = EXECUTORS.remove(executor)?;
    let (planned, needed) = (operator.name(), operator.workspace_size());
    ensure!(planned == name, ACLNN_ERR_PARAM_INVALID, "the executor is one of {planned}");
    if needed == 0 {
        return Ok(());
    }
    ensure!(workspace.start != 0, ACLNN_ERR_PARAM_NULLPTR, "the workspace is NULL");
    ensure!(
        workspace.size >= needed,
        ACLNN_ERR_PARAM_INVALID,
        "the workspace needs {needed} bytes"
    );
    let (workspace, mut spans) = (Span::new(workspace.start, needed), operator.spans());
    spans.retain(|span| span.size > 0);
    if spans.iter().any(|span| span.overlaps(workspace)) {
        let text = format!("the workspace, {workspace}, overlaps a tensor");
        return Err(Violation::KernelArguments.refuse(ACLNN_ERR_PARAM_INVALID, text));
    }
    spans.push(workspace);
    let mut machine = lock();
    let queued = machine.own_stream(stream).and_then(|stream| {
        [Operator::fill_workspace, Operator::fill_output].into_iter().try_for_each(|step| {
            let operator = Arc::clone(&operator);
            let job = move |ticket: &Ticket| {
                let engine = Engine::Core(ticket, operator.fault_code());
                // Checked first, so that a wild shape is a fault and not a huge allocation.
                engine.check(workspace, Use::Write)?;
                step(&*operator, engine, workspace)
            };
            let uses = spans.iter().map(|&span| (span, Use::Hold)).collect();
            submit(&mut machine, stream, Request::run(name, uses, job)).map(drop)
        })
    });
    queued.map_err(|cause| failure!(ACLNN_ERR_RUNTIME_ERROR, "{} ({})", cause.message, cause.code))
}

//! HCCL, among the devices of this process.
//!
//! A communicator is one rank of a [`Group`](group::Group). An operation is a task on the caller's
//! stream, which holds that stream until the other ranks' tasks have run.

pub(crate) mod collective;
pub(crate) mod communicator;
mod group;
pub(crate) mod message;
mod number;

use std::ffi::c_char;

use crate::failure::{Failure, Result, Violation};

// These are HCCL's names, less `HCCL_`.
const E_PARA: i32 = 1;
const E_PTR: i32 = 2;
const E_MEMORY: i32 = 3;
const E_NOT_SUPPORT: i32 = 5;
const E_TIMEOUT: i32 = 9;
const E_RUNTIME: i32 = 15;
const E_OOM: i32 = 24;
const ROOT_INFO_BYTES: usize = 4108;

/// HCCL has one code for whatever ACL refuses.
pub(crate) fn answer(result: Result) -> Result {
    result.map_err(|failure| match failure.code {
        ..=E_OOM => failure,
        code => failure!(E_RUNTIME, "{} ({code})", failure.message),
    })
}

pub(crate) fn error_string(code: i32) -> Result<*const c_char> {
    let text = match code {
        0 => c"no error",
        E_PARA => c"parameter error",
        E_PTR => c"empty pointer",
        E_MEMORY | E_OOM => c"memory error",
        E_NOT_SUPPORT => c"not supported",
        E_TIMEOUT => c"timeout",
        E_RUNTIME => c"the runtime failed",
        _ => c"another error",
    };
    Ok(text.as_ptr())
}

fn misuse(text: String) -> Failure {
    Violation::CollectiveMisuse.refuse(E_PARA, text)
}

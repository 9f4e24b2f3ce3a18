//! ACL's codes as our errors.

use std::ffi::CStr;

use hal_core::{Error, ErrorKind, Result};

use super::Api;
use crate::product::Product;
use crate::sys::*;

impl Api {
    #[inline]
    pub(super) fn check(&self, function: &str, code: aclError) -> Result<()> {
        if code == ACL_SUCCESS { Ok(()) } else { Err(self.error(function, code)) }
    }

    /// Also clears the thread's text, which would otherwise show up in the next error.
    #[cold]
    pub(super) fn error(&self, function: &str, code: aclError) -> Error {
        let (kind, cause) = classify(code);
        // To give the text, an older product runs a task and waits for it with no limit.
        let would_overshoot = kind == ErrorKind::Timeout
            && !Product::of(&self.soc_name().unwrap_or_default()).is_recent();
        let text = if would_overshoot { None } else { self.take_message() };
        Error::new(kind, format!("{function}: {cause}"))
            .with_driver(code.into(), text.unwrap_or_else(|| "ACL left no message".into()))
    }

    fn take_message(&self) -> Option<String> {
        // SAFETY: the result is NULL or a string that lasts until this thread's next call.
        unsafe {
            let text = (self.functions.aclGetRecentErrMsg)();
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().trim().to_owned())
        }
    }
}

#[cold]
pub(super) fn absent(function: &str) -> Error {
    Error::unsupported(format!("this release of CANN has no {function}"))
}

pub(crate) fn is_unsupported(error: &Error) -> bool {
    error.kind() == ErrorKind::Unsupported
}

/// Whether the error is about queued work or the device, and not about the call that returned it.
pub(crate) fn is_fault(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Execution | ErrorKind::Expired | ErrorKind::DeviceLost)
}

fn classify(code: aclError) -> (ErrorKind, &'static str) {
    use ErrorKind::*;
    match code {
        ACL_ERROR_INVALID_PARAM | ACL_ERROR_RT_PARAM_INVALID => {
            (InvalidArgument, "ACL refused an argument")
        }
        ACL_ERROR_RT_STREAM_CONTEXT => (InvalidArgument, "the stream belongs to another context"),
        ACL_ERROR_RT_ADDR_UNALIGNED => (Misaligned, "an address is not aligned"),
        ACL_ERROR_RT_MEMORY_ALLOCATION | ACL_ERROR_RT_DEVICE_OOM | ACL_ERROR_BAD_ALLOC => {
            (OutOfMemory, "no memory is left")
        }
        ACL_ERROR_RT_FEATURE_NOT_SUPPORT
        | ACL_ERROR_FEATURE_UNSUPPORTED
        | ACL_ERROR_API_NOT_SUPPORT => (Unsupported, "this product or driver cannot do it"),
        ACL_ERROR_RT_INVALID_DEVICEID | ACL_ERROR_INVALID_DEVICE => (NotFound, "no such device"),
        ACL_ERROR_RT_SYMBOL_NOT_FOUND => (NotFound, "the binary has no such symbol"),
        ACL_ERROR_RT_NO_DEVICE => (Unavailable, "no NPU is visible"),
        ACL_ERROR_RT_NO_PERMISSION => (Unavailable, "this user may not use the NPU"),
        ACL_ERROR_COMPILING_STUB_MODE => (Unavailable, "the library is a link-time stub"),
        ACL_ERROR_RT_NO_STREAM_RESOURCE => (Exhausted, "no stream is left"),
        ACL_ERROR_RT_NO_EVENT_RESOURCE => (Exhausted, "no event is left"),
        ACL_ERROR_RT_RESOURCE_ALLOC_FAIL
        | ACL_ERROR_RT_NO_NOTIFY_RESOURCE
        | ACL_ERROR_RT_NO_MODEL_RESOURCE => (Exhausted, "a resource of the driver ran out"),
        ACL_ERROR_RT_STREAM_SYNC_TIMEOUT | ACL_ERROR_RT_EVENT_SYNC_TIMEOUT => {
            (Timeout, "the wait ran out")
        }
        ACL_ERROR_RT_AICORE_EXCEPTION
        | ACL_ERROR_RT_AICORE_TRAP_EXCEPTION
        | ACL_ERROR_RT_VECTOR_CORE_EXCEPTION
        | ACL_ERROR_RT_VECTOR_CORE_TRAP_EXCEPTION
        | ACL_ERROR_RT_AICPU_EXCEPTION
        | ACL_ERROR_RT_FFTS_PLUS_EXCEPTION
        | ACL_ERROR_RT_AICORE_TRAP_READ_OVERFLOW
        | ACL_ERROR_RT_AICORE_TRAP_WRITE_OVERFLOW
        | ACL_ERROR_RT_VECTOR_CORE_TRAP_READ_OVERFLOW
        | ACL_ERROR_RT_VECTOR_CORE_TRAP_WRITE_OVERFLOW
        | ACL_ERROR_RT_FFTS_PLUS_TRAP_EXCEPTION
        | ACL_ERROR_RT_CCU_EXCEPTION => (Execution, "a kernel faulted"),
        ACL_ERROR_RT_MODEL_EXECUTE => (Execution, "a task of a graph faulted"),
        ACL_ERROR_RT_SYS_DMA => (Execution, "the copy engine faulted"),
        ACL_ERROR_RT_TS_ERROR => (Execution, "the NPU's scheduler failed a task"),
        ACL_ERROR_RT_STREAM_ABORT | ACL_ERROR_RT_DEVICE_TASK_ABORT => {
            (Execution, "the work was aborted")
        }
        ACL_ERROR_RT_AICORE_TIMEOUT
        | ACL_ERROR_RT_VECTOR_CORE_TIMEOUT
        | ACL_ERROR_RT_AICPU_TIMEOUT
        | ACL_ERROR_RT_FFTS_PLUS_TIMEOUT
        | ACL_ERROR_RT_CCU_TIMEOUT
        | ACL_ERROR_RT_TASK_TIMEOUT => (Expired, "a kernel ran past its time limit"),
        ACL_ERROR_RT_LOST_HEARTBEAT
        | ACL_ERROR_RT_LINK_ERROR
        | ACL_ERROR_RT_SUSPECT_REMOTE_ERROR
        | ACL_ERROR_RT_L3_PORT_ERROR => (DeviceLost, "the NPU stopped answering"),
        ACL_ERROR_RT_DEVICE_MEM_ERROR
        | ACL_ERROR_RT_HBM_MULTI_BIT_ECC_ERROR
        | ACL_ERROR_RT_SUSPECT_DEVICE_MEM_ERROR => (DeviceLost, "the NPU's memory is faulty"),
        _ => (Driver, "the call failed"),
    }
}

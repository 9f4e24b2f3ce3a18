//! The program's functions in stream order.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::mpsc;

use hal_runtime::{Access, BufferUse, Error, HostBuffers, Result};

use crate::boundary::{array, call, convert_all, decode, with_release};
use crate::buffer::hal_buffer_t;
use crate::host_memory::hal_access_t;
use crate::library::hal_release_fn_t;
use crate::status::{hal_status_t, report, run_callback};
use crate::stream::hal_stream_t;

/// A callback in a stream. `outcome` is that of the earlier work, whose message is then the thread's
/// last error. Any result but `HAL_SUCCESS` fails the stream.
pub type hal_callback_fn_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        outcome: hal_status_t,
    ) -> MaybeUninit<hal_status_t>,
>;

/// A buffer, and what a host task or native work does with it.
#[repr(C)]
pub struct hal_buffer_use_t<'a> {
    /// The buffer.
    pub buffer: Option<&'a hal_buffer_t>,
    /// What is done with it.
    pub access: MaybeUninit<hal_access_t>,
}

/// The uses, each with its access.
///
/// # Safety
/// `uses` is null or has `count` valid entries.
pub(crate) unsafe fn read_uses<'a>(
    uses: *const hal_buffer_use_t<'a>,
    count: usize,
) -> Result<(Vec<BufferUse<'a>>, Vec<Access>)> {
    // SAFETY: the caller's promise.
    let uses = unsafe {
        convert_all(array(uses, count, "uses")?, |&hal_buffer_use_t { buffer, access }| {
            let access = decode(access)?;
            Ok((need!(buffer).0.used_as(access), access))
        })
    };
    Ok(uses?.into_iter().unzip())
}

/// The bytes of one of a host task's buffers.
#[repr(C)]
#[derive(Debug)]
pub struct hal_host_span_t {
    /// The first byte.
    pub data: *mut c_void,
    /// The number of bytes.
    pub size: usize,
}

/// A host task, which gets the bytes of each buffer that it uses. Any result but `HAL_SUCCESS`
/// fails the stream.
pub type hal_host_task_fn_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        buffers: *const hal_host_span_t,
        count: usize,
    ) -> MaybeUninit<hal_status_t>,
>;

/// Runs `callback` once, on another thread, when the stream's earlier work has ended or failed.
/// Later work waits until it returns. It may block and queue work, but waiting for work that it
/// holds back itself gives `HAL_ERROR_WOULD_DEADLOCK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_add_callback(
    stream: Option<&hal_stream_t>,
    callback: hal_callback_fn_t,
    user_data: *mut c_void,
) -> hal_status_t {
    // SAFETY: any thread may call the callback with its data.
    call(|| unsafe {
        let (stream, callback) = (&need!(stream).0, need!(callback));
        with_release(None, user_data, |user_data| {
            stream.callback(move |earlier| {
                run_callback("a callback", || {
                    callback(
                        user_data.pointer(),
                        earlier.map_or_else(report, |()| hal_status_t::HAL_SUCCESS),
                    )
                })
            })
        })
    })
}

/// Runs `task` on another thread with the bytes of `count` buffers, ordered like a kernel that uses
/// them so. Device memory is copied there and back, and a written buffer may overlap no other.
///
/// The task is skipped if earlier work or one of its inputs has failed. `release` may be NULL, and
/// runs afterwards in either case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_add_host_task(
    stream: Option<&hal_stream_t>,
    uses: *const hal_buffer_use_t,
    count: usize,
    task: hal_host_task_fn_t,
    release: hal_release_fn_t,
    user_data: *mut c_void,
) -> hal_status_t {
    // SAFETY: the array has `count` entries, and any thread may call the functions with their data.
    // The task touches its spans only as declared, while it runs.
    call(|| unsafe {
        let (stream, task, (uses, accesses)) =
            (&need!(stream).0, need!(task), read_uses(uses, count)?);
        with_release(release, user_data, |user_data| {
            // A call can fail after its task is queued, and the data is then not ours to use.
            let (accept, accepted) = mpsc::channel();
            stream.host_task(&uses, move |buffers| {
                accepted.recv().map_err(|_| Error::invalid("the call that queued it failed"))?;
                let spans = host_spans(buffers, &accesses)?;
                run_callback("a host task", || {
                    task(user_data.pointer(), spans.as_ptr(), spans.len())
                })
            })?;
            // A task that has been skipped no longer listens.
            let _ = accept.send(());
            Ok(())
        })
    })
}

fn host_spans(buffers: &mut HostBuffers<'_>, accesses: &[Access]) -> Result<Vec<hal_host_span_t>> {
    let span = |(index, access): (usize, &Access)| {
        let bytes: *mut [u8] = if access.writes() {
            buffers.output(index)?
        } else {
            std::ptr::from_ref(buffers.input(index)?).cast_mut()
        };
        Ok(hal_host_span_t { data: bytes.cast(), size: bytes.len() })
    };
    accesses.iter().enumerate().map(span).collect()
}

//! Events.

use hal_runtime::{Error, EventHandle, Timing};

use crate::boundary::{
    self, answer, array, call, check_flags, convert_all, create, nanoseconds, timeout,
};
use crate::status::hal_status_t;
use crate::stream::hal_stream_t;

/// A point in a stream, which succeeds or fails with the work before it.
///
/// It can be recorded again, on any stream. A wait is for the recording that was the latest when
/// the wait began, and an event that was never recorded counts as done.
pub struct hal_event_t(EventHandle);

/// A flag of an event: it notes when it is reached, for `hal_event_get_elapsed`.
pub const HAL_EVENT_TIMING: u32 = 1;

/// Makes an event, which belongs to no device. `flags` is 0 or `HAL_EVENT_TIMING`.
#[unsafe(no_mangle)]
pub extern "C" fn hal_event_create(
    flags: u32,
    event: Option<&mut *mut hal_event_t>,
) -> hal_status_t {
    create(event, || {
        check_flags(flags, HAL_EVENT_TIMING)?;
        let timing = if flags & HAL_EVENT_TIMING == 0 { Timing::Off } else { Timing::On };
        Ok(hal_event_t(EventHandle::new(timing)))
    })
}

/// Adds a reference to an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_event_retain(event: *const hal_event_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(event) }
}

/// Gives up a reference to an event. Streams that wait for it still do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_event_release(event: *mut hal_event_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(event) }
}

/// Makes the event stand for everything that is queued on the stream so far.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_record_event(
    stream: Option<&hal_stream_t>,
    event: Option<&hal_event_t>,
) -> hal_status_t {
    call(|| need!(stream).0.record_into(&need!(event).0))
}

/// Makes the stream's later work wait for the event, which may be another device's, and fail if it
/// fails. The calling thread does not wait. If the stream has to wait for longer than the timeout,
/// it fails with `HAL_ERROR_EXPIRED`. The timeout is usually `HAL_WAIT_FOREVER`, and never 0.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_wait_event(
    stream: Option<&hal_stream_t>,
    event: Option<&hal_event_t>,
    timeout_ns: u64,
) -> hal_status_t {
    call(|| match (&need!(stream).0, &need!(event).0, timeout(timeout_ns)) {
        // CUDA has flags in this place, and with its usual 0 the stream would fail now and then.
        _ if timeout_ns == 0 => Err(Error::invalid("the timeout is 0; pass HAL_WAIT_FOREVER")),
        (stream, event, Some(timeout)) => stream.wait_event_timeout(event, timeout),
        (stream, event, None) => stream.wait_event(event),
    })
}

/// Says without blocking whether the work before the event has succeeded, or gives its failure.
#[unsafe(no_mangle)]
pub extern "C" fn hal_event_query(
    event: Option<&hal_event_t>,
    is_done: Option<&mut bool>,
) -> hal_status_t {
    answer(is_done, || need!(event).0.is_done())
}

/// Waits for the work before the event, and gives its failure if it has one.
#[unsafe(no_mangle)]
pub extern "C" fn hal_event_synchronize(
    event: Option<&hal_event_t>,
    timeout_ns: u64,
) -> hal_status_t {
    call(|| match (&need!(event).0, timeout(timeout_ns)) {
        (event, Some(timeout)) => event.wait_timeout(timeout),
        (event, None) => event.wait(),
    })
}

/// Waits until one of `count` events is done, and gives its index. If that one has failed, the call
/// gives its failure, and `hal_last_error_info` has the index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_event_synchronize_any(
    events: *const *mut hal_event_t,
    count: usize,
    timeout_ns: u64,
    index: Option<&mut usize>,
) -> hal_status_t {
    answer(index, || {
        // SAFETY: the array has `count` entries, each null or a handle.
        let events = convert_all(unsafe { array(events, count, "events") }?, |event| {
            // SAFETY: as above.
            let event = unsafe { event.as_ref() };
            Ok(need!(event).0.clone())
        })?;
        match timeout(timeout_ns) {
            Some(timeout) => EventHandle::wait_any_timeout(&events, timeout),
            None => EventHandle::wait_any(&events),
        }
    })
}

/// Waits for `end`, and gives the device's time since `start`. Both have `HAL_EVENT_TIMING`, and
/// were recorded in that order on one stream.
#[unsafe(no_mangle)]
pub extern "C" fn hal_event_get_elapsed(
    start: Option<&hal_event_t>,
    end: Option<&hal_event_t>,
    elapsed_ns: Option<&mut u64>,
) -> hal_status_t {
    answer(elapsed_ns, || need!(end).0.elapsed_since(&need!(start).0).map(nanoseconds))
}

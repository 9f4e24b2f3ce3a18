//! Streams and events.

use std::time::Duration;

use hal_core::{ErrorKind, Result};

use super::{Api, Raw, output};
use crate::sys::*;

impl Api {
    /// The numbers of the lowest and the highest priority.
    pub(crate) fn priority_range(&self) -> Result<(i32, i32)> {
        let (mut lowest, mut highest) = (0, 0);
        // SAFETY: the outputs are valid.
        unsafe { call!(self.aclrtDeviceGetStreamPriorityRange?(&mut lowest, &mut highest)) }?;
        Ok((lowest, highest))
    }

    pub(crate) fn create_stream(&self, priority: u32, flags: u32) -> Result<Raw> {
        // SAFETY: the output is valid.
        output(|stream| unsafe { call!(self.aclrtCreateStreamWithConfig(stream, priority, flags)) })
            .map(Raw)
    }

    /// Puts the stream's whole context in stop mode, for good.
    ///
    /// # Safety
    /// The stream is alive.
    pub(crate) unsafe fn stop_on_failure(&self, stream: Raw) -> Result<()> {
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(self.aclrtSetStreamFailureMode(stream.0, ACL_STOP_ON_FAILURE)) }
    }

    /// Waits for the stream, and says whether its work ended in time. A fault on any stream of the
    /// context ends the wait early, with an error.
    ///
    /// # Safety
    /// The stream is alive.
    pub(crate) unsafe fn synchronize_stream(
        &self,
        stream: Raw,
        timeout: Option<Duration>,
    ) -> Result<bool> {
        // SAFETY: the caller vouches for the stream.
        in_time(unsafe {
            match timeout.map(whole_millis) {
                None => call!(self.aclrtSynchronizeStream(stream.0)),
                Some(millis) => call!(self.aclrtSynchronizeStreamWithTimeout(stream.0, millis)),
            }
        })
    }

    /// Stops the running task and discards the others.
    ///
    /// # Safety
    /// The stream is alive.
    pub(crate) unsafe fn abort_stream(&self, stream: Raw) -> Result<()> {
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(self.aclrtStreamAbort?(stream.0)) }
    }

    /// Returns once the stream's work has ended. In a context that has failed, ACL cuts it short.
    ///
    /// # Safety
    /// The stream is alive and is not used again.
    pub(crate) unsafe fn destroy_stream(&self, stream: Raw) -> Result<()> {
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(self.aclrtDestroyStream(stream.0)) }
    }

    /// An Ex event, the only sort whose waits bind to the record that came before them.
    pub(crate) fn create_event(&self, is_timed: bool) -> Result<Raw> {
        let flags = ACL_EVENT_SYNC | if is_timed { ACL_EVENT_TIME_LINE } else { 0 };
        // SAFETY: the output is valid.
        output(|event| unsafe { call!(self.aclrtCreateEventExWithFlag(event, flags)) }).map(Raw)
    }

    /// # Safety
    /// The event and the stream are alive.
    pub(crate) unsafe fn record_event(&self, event: Raw, stream: Raw) -> Result<()> {
        // SAFETY: the caller vouches for both.
        unsafe { call!(self.aclrtRecordEvent(event.0, stream.0)) }
    }

    /// # Safety
    /// The stream and the event are alive.
    pub(crate) unsafe fn stream_wait_event(&self, stream: Raw, event: Raw) -> Result<()> {
        // SAFETY: the caller vouches for both.
        unsafe { call!(self.aclrtStreamWaitEvent(stream.0, event.0)) }
    }

    /// # Safety
    /// The event is alive.
    pub(crate) unsafe fn is_event_complete(&self, event: Raw) -> Result<bool> {
        // SAFETY: the caller vouches for the event, and the output is valid.
        let status =
            output(|status| unsafe { call!(self.aclrtQueryEventStatus(event.0, status)) })?;
        Ok(status == ACL_EVENT_RECORDED_STATUS_COMPLETE)
    }

    /// Waits for the event, and says whether it came in time.
    ///
    /// # Safety
    /// The event is alive.
    pub(crate) unsafe fn synchronize_event(
        &self,
        event: Raw,
        timeout: Option<Duration>,
    ) -> Result<bool> {
        // SAFETY: the caller vouches for the event.
        in_time(unsafe {
            match timeout.map(whole_millis) {
                None => call!(self.aclrtSynchronizeEvent(event.0)),
                Some(millis) => call!(self.aclrtSynchronizeEventWithTimeout(event.0, millis)),
            }
        })
    }

    /// # Safety
    /// Both events are alive.
    pub(crate) unsafe fn elapsed(&self, start: Raw, end: Raw) -> Result<Duration> {
        // SAFETY: the caller vouches for the events, and the output is valid.
        let millis = output(|ms| unsafe { call!(self.aclrtEventElapsedTime(ms, start.0, end.0)) })?;
        Ok(Duration::try_from_secs_f64(f64::from(millis) / 1e3).unwrap_or_default())
    }

    /// The event may still be pending.
    ///
    /// # Safety
    /// The event is alive and is not used again.
    pub(crate) unsafe fn destroy_event(&self, event: Raw) -> Result<()> {
        // SAFETY: the caller vouches for the event.
        unsafe { call!(self.aclrtDestroyEvent(event.0)) }
    }
}

fn in_time(waited: Result<()>) -> Result<bool> {
    match waited {
        Err(error) if error.kind() == ErrorKind::Timeout => Ok(false),
        waited => waited.map(|()| true),
    }
}

/// ACL refuses 0, and reads -1 as forever.
fn whole_millis(timeout: Duration) -> i32 {
    timeout.as_nanos().div_ceil(1_000_000).max(1).try_into().unwrap_or(i32::MAX)
}

#[test]
fn a_timeout_rounds_up_and_never_wraps_to_forever() {
    let timeouts = [Duration::ZERO, Duration::from_nanos(1), Duration::from_secs(2), Duration::MAX];
    assert_eq!(timeouts.map(whole_millis), [1, 1, 2000, i32::MAX]);
}

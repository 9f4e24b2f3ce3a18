//! The host's waits for whole streams and devices.

use std::time::Duration;

use crate::backend::{GrantedTimeout, TimeoutScope};
use crate::error::{Error, ErrorKind, Result};
use crate::resource::{DeviceHandle, StreamHandle};
use crate::schedule::Deadline;

pub(crate) fn stream(stream: &StreamHandle, deadline: Deadline) -> Result<()> {
    let timeline = stream.timeline();
    timeline.tail().wait(deadline)?;
    timeline.finish_due_jobs(deadline);
    stream.device().state().check()
}

pub(crate) fn is_done(stream: &StreamHandle) -> Result<bool> {
    let is_done = stream.timeline().tail().poll().transpose()?.is_some();
    stream.device().state().check().map(|()| is_done)
}

pub(crate) fn device(device: &DeviceHandle, deadline: Deadline) -> Result<()> {
    let state = device.state();
    let mut outcome = Ok(());
    for tail in state.tails() {
        tail.wait_decided(deadline)?;
        if !tail.is_hidden() {
            outcome = outcome.and(tail.wait(deadline));
        }
    }
    state.finish_releases(deadline);
    outcome.and(state.check())
}

/// Runs `work` on a stream of its own, and waits for that stream.
pub(crate) fn blocking<R>(
    device: &DeviceHandle,
    work: impl FnOnce(&StreamHandle) -> Result<R>,
) -> Result<R> {
    let own = StreamHandle::borrow_idle(device)?;
    let result = work(&own)?;
    stream(&own, Deadline::Never).map(|()| result)
}

/// Asks the driver for the limit, and has the timelines enforce it if the driver cannot.
pub(crate) fn limit_launches(
    device: &DeviceHandle,
    limit: Option<Duration>,
) -> Result<GrantedTimeout> {
    if limit == Some(Duration::ZERO) {
        return Err(Error::invalid("a time limit of zero would fail every launch"));
    }
    let state = device.state();
    state.check()?;
    let granted = match device.0.native.set_operation_timeout(limit) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            state.set_launch_limit(limit);
            GrantedTimeout::new(state.launch_limit(), TimeoutScope::Device)
        }
        granted => granted?,
    };
    device.0.fallback_hosts.set_launch_limit(granted.limit);
    Ok(granted)
}

//! Streams, and waiting for them.

use std::time::Duration;

use super::allocator;
use crate::abi::*;
use crate::config::{Release, release};
use crate::failure::Result;
use crate::machine::{Callbacks, Locked, Machine, Stream, lock, new_handle};
use crate::pointers::Out;
use crate::task::Outcome;

const NEVER_WAITED_FOR: u32 = STREAM_PERSISTENT | STREAM_CPU_SCHEDULE | STREAM_DEVICE_USE_ONLY;

/// The timeout of a host wait, from ACL's milliseconds.
pub(super) fn host_timeout(milliseconds: i32) -> Result<Option<Duration>> {
    match milliseconds {
        -1 => Ok(None),
        1.. => Ok(Some(Duration::from_millis(milliseconds as u64))),
        _ => Err(failure!(PARAM_INVALID, "a timeout is -1 or positive, not {milliseconds}")),
    }
}

pub(super) fn open(
    machine: &mut Machine,
    context: Handle,
    device: usize,
    flags: u32,
) -> Result<Handle> {
    machine.take_stream(device)?;
    let handle = new_handle();
    machine.streams.insert(handle, Stream { context, device, flags, ..Stream::default() });
    Ok(handle)
}

fn close(machine: &mut Machine, handle: Handle) -> Option<Stream> {
    let stream = machine.streams.remove(&handle)?;
    machine.busy_streams.remove(&handle);
    machine.devices[stream.device].streams -= 1;
    stream.wake.raise();
    machine.announce();
    if matches!(stream.callbacks, Some(Callbacks::Subscribed(_))) {
        violation!(CallbackMisuse, "stream {handle:#x} was destroyed while subscribed");
    }
    if allocator::is_registered(handle) {
        violation!(
            AllocatorMisuse,
            "stream {handle:#x} was destroyed with its allocator registered"
        );
    }
    Some(stream)
}

/// Waits for the stream's work, or drops it if the context has failed, and destroys the stream.
pub(super) fn drain_and_close(machine: &mut Locked, handle: Handle) {
    machine.wait_until(None, |machine| {
        if machine.streams.get(&handle).is_some_and(|stream| machine.has_failed(stream.context)) {
            machine.discard(handle, Outcome::Dropped);
        }
        machine.demand(handle, u64::MAX)
    });
    if let Some(worker) = close(machine, handle).and_then(|stream| stream.worker) {
        // Joined so that a leak checker finds no thread left. A panic has been printed already.
        let _ = machine.unlocked(|| worker.join());
    }
}

pub(crate) fn create(out: Out<Handle>, priority: u32, flags: u32) -> Result {
    let out = out.required()?;
    // CANN 8's manuals demand 0 on an A2. Later ones take any priority, to no effect.
    let accepted = priority == 0 || release() >= Release::V9_1;
    ensure!(accepted, PARAM_INVALID, "this release demands priority 0, not {priority}");
    let mut machine = lock();
    let (context, device) = (machine.current_context()?.0, machine.current_device()?);
    out.set(open(&mut machine, context, device, flags)?)
}

pub(crate) fn priority_range(least: Out<i32>, greatest: Out<i32>) -> Result {
    least.set_optional(7);
    greatest.set_optional(0);
    Ok(())
}

pub(crate) fn destroy(handle: Handle, force: bool) -> Result {
    ensure!(handle != 0, INVALID_PARAM, "the stream is NULL");
    let mut machine = lock();
    machine.own_stream(handle)?;
    machine.check_not_captured(handle)?;
    if force {
        machine.discard(handle, Outcome::Aborted);
        close(&mut machine, handle);
        return Ok(());
    }
    let context = machine.stream(handle)?.context;
    if !machine.stream(handle)?.queue.is_empty() && !machine.has_failed(context) {
        violation!(StreamMisuse, "stream {handle:#x} was destroyed without being synchronised");
    }
    drain_and_close(&mut machine, handle);
    Ok(())
}

pub(crate) fn query(handle: Handle, out: Out<u32>) -> Result {
    let mut machine = lock();
    let handle = machine.any_stream(handle)?;
    machine.check_not_captured(handle)?;
    let &mut Stream { context, submitted, .. } = machine.stream(handle)?;
    machine.check_context(context)?;
    let complete = machine.demand(handle, submitted);
    out.set(if complete { STREAM_STATUS_COMPLETE } else { STREAM_STATUS_NOT_READY })
}

/// Waits for what the streams of one context hold now, and reports a failure once. A failure of
/// the context ends the wait, whatever still runs.
fn wait_for(
    machine: &mut Locked,
    context: Handle,
    streams: &[Handle],
    milliseconds: i32,
) -> Result {
    let timeout = host_timeout(milliseconds)?;
    let mut goals = Vec::new();
    for &handle in streams {
        machine.check_not_captured(handle)?;
        let stream = machine.stream(handle)?;
        if stream.flags & NEVER_WAITED_FOR == 0 {
            goals.push((handle, stream.submitted, stream.aborts));
        }
    }
    let in_time = machine.wait_until(timeout, |machine| {
        machine.has_failed(context)
            || goals.iter().filter(|(stream, end, _)| !machine.demand(*stream, *end)).count() == 0
    });
    ensure!(in_time, STREAM_SYNC_TIMEOUT, "the work did not end within {milliseconds} ms");
    let mut result = machine.check_context(context);
    for (handle, _, aborts) in goals {
        let Some(stream) = machine.streams.get_mut(&handle) else { continue };
        ensure!(stream.aborts == aborts, STREAM_ABORT, "stream {handle:#x} was aborted");
        result = result.and(stream.failure.take().map_or(Ok(()), Err));
    }
    result
}

pub(crate) fn synchronize(handle: Handle, milliseconds: i32) -> Result {
    let mut machine = lock();
    let handle = machine.any_stream(handle)?;
    let stream = machine.stream(handle)?;
    if stream.flags & NEVER_WAITED_FOR != 0 && !stream.queue.is_empty() {
        violation!(StreamMisuse, "the flags of stream {handle:#x} make synchronisation not wait");
    }
    let context = stream.context;
    wait_for(&mut machine, context, &[handle], milliseconds)
}

pub(crate) fn synchronize_context(milliseconds: i32) -> Result {
    let mut machine = lock();
    let context = machine.current_context()?.0;
    let streams = machine.streams_of(context);
    wait_for(&mut machine, context, &streams, milliseconds)
}

pub(crate) fn abort(handle: Handle) -> Result {
    let mut machine = lock();
    let handle = machine.own_stream(handle)?;
    machine.stream(handle)?.aborts += 1;
    machine.discard(handle, Outcome::Aborted);
    Ok(())
}

pub(crate) fn set_failure_mode(handle: Handle, mode: u64) -> Result {
    let known = matches!(mode, CONTINUE_ON_FAILURE | STOP_ON_FAILURE);
    ensure!(known, PARAM_INVALID, "{mode} is no failure mode");
    let mut machine = lock();
    let handle = machine.own_stream(handle)?;
    let context = machine.stream(handle)?.context;
    if let Some(context) = machine.contexts.get_mut(&context) {
        let stop = mode == STOP_ON_FAILURE;
        ensure!(stop || !context.stops_on_failure, FEATURE_NOT_SUPPORT, "stop mode is for good");
        context.stops_on_failure = stop;
    }
    Ok(())
}

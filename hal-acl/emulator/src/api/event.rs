//! Events of the three kinds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::capture;
use super::stream::host_timeout;
use crate::abi::*;
use crate::config::{CONFIG, is_310p};
use crate::failure::{Result, Violation};
use crate::machine::{Event, EventKind, Locked, Machine, lock, new_handle, stale};
use crate::pointers::Out;
use crate::task::{Outcome, Record, Request, Source, Work};
use crate::worker::submit;

fn find(machine: &mut Machine, handle: Handle) -> Result<&mut Event> {
    machine.events.get_mut(&handle).ok_or_else(|| stale("event", handle))
}

/// An event that the host may ask about.
fn find_for_host(machine: &mut Machine, handle: Handle) -> Result<Event> {
    let event = find(machine, handle)?.clone();
    capture::check_not_captured(machine, &event).map(|()| event)
}

/// The latest record that has been queued.
fn recorded(event: &Event) -> Option<(Arc<Record>, Source)> {
    let record = event.latest.clone()?;
    let source = *record.source.get()?;
    Some((record, source))
}

fn take_slot(machine: &mut Machine, device: usize) -> Result {
    let taken = &mut machine.devices[device].event_slots;
    ensure!(*taken < CONFIG.events, NO_EVENT_RESOURCE, "all {taken} hardware events are in use");
    *taken += 1;
    Ok(())
}

/// CANN tries a thousand times to reclaim a slot, and then goes on without one.
fn await_slot(machine: &mut Locked, context: Handle, device: usize) -> Result {
    machine.wait_until(Some(Duration::from_millis(250)), |machine| {
        if machine.devices[device].event_slots < CONFIG.events || machine.has_failed(context) {
            return true;
        }
        let ends: Vec<_> = machine.streams.iter().map(|(key, s)| (*key, s.submitted)).collect();
        for (stream, end) in ends {
            machine.demand(stream, end);
        }
        false
    });
    machine.check_context(context)
}

pub(crate) fn create(out: Out<Handle>, kind: EventKind, flags: u32) -> Result {
    let out = out.required()?;
    ensure!(flags != 0, PARAM_INVALID, "an event needs a flag");
    let emulated = EVENT_SYNC | EVENT_TIME_LINE | EVENT_CAPTURE_STREAM_PROGRESS;
    ensure!(flags & !emulated == 0, FEATURE_NOT_SUPPORT, "flags {flags:#x} are not supported");
    let mut machine = lock();
    let device = machine.current_device()?;
    let resettable = kind == EventKind::Flagged && flags & EVENT_SYNC != 0;
    if resettable {
        take_slot(&mut machine, device)?;
    }
    let (handle, kind) = (new_handle(), if resettable { EventKind::Resettable } else { kind });
    machine.events.insert(handle, Event { kind, flags, device, latest: None, captured: None });
    out.set(handle)
}

pub(crate) fn destroy(handle: Handle) -> Result {
    let mut machine = lock();
    let event = machine.events.remove(&handle).ok_or_else(|| stale("event", handle))?;
    if event.kind == EventKind::Resettable {
        machine.devices[event.device].event_slots -= 1;
        machine.announce();
    }
    Ok(())
}

pub(crate) fn record(handle: Handle, stream: Handle) -> Result {
    let mut machine = lock();
    let stream = machine.own_stream(stream)?;
    let (context, device) = machine.stream(stream).map(|found| (found.context, found.device))?;
    let event = find(&mut machine, handle)?.clone();
    if event.device != device {
        let text = format!("an event of device {} was recorded on device {device}", event.device);
        return Err(Violation::WrongDevice.refuse(PARAM_INVALID, text));
    }
    let captured = capture::record(&mut machine, stream, &event)?;
    find(&mut machine, handle)?.captured = captured;
    if captured.is_some() {
        return Ok(());
    }
    let holds_slot = event.kind != EventKind::Resettable;
    if event.kind == EventKind::Ex {
        await_slot(&mut machine, context, device)?;
    }
    if holds_slot {
        take_slot(&mut machine, device)?;
    } else if recorded(&event).is_some() {
        violation!(EventMisuse, "event {handle:#x} was recorded again without a reset");
    }
    let record = event.latest.filter(|early| early.source.get().is_none()).unwrap_or_default();
    let work = Work::Record { record: Arc::clone(&record), holds_slot };
    let position = submit(&mut machine, stream, Request::new("record", work))
        .inspect_err(|_| machine.devices[device].event_slots -= usize::from(holds_slot))?;
    record.source.get_or_init(|| Source { context, stream, position });
    find(&mut machine, handle)?.latest = Some(record);
    if !holds_slot {
        // A wait that came first can now hurry this stream.
        machine.announce();
    }
    Ok(())
}

pub(crate) fn reset(handle: Handle, stream: Handle) -> Result {
    let mut machine = lock();
    let stream = machine.own_stream(stream)?;
    let kind = find(&mut machine, handle)?.kind;
    let is_captured = machine.graph_of(stream).is_some();
    ensure!(!is_captured, FEATURE_NOT_SUPPORT, "a reset cannot be captured");
    if kind == EventKind::Plain {
        violation!(EventMisuse, "resetting an event from aclrtCreateEvent is undefined");
    }
    ensure!(kind == EventKind::Resettable, FEATURE_NOT_SUPPORT, "this event cannot be reset");
    submit(&mut machine, stream, Request::new("reset", Work::Nothing))?;
    find(&mut machine, handle)?.latest.take_if(|record| record.source.get().is_some());
    Ok(())
}

pub(crate) fn stream_wait(stream: Handle, handle: Handle, seconds: i32) -> Result {
    ensure!(seconds >= 0, PARAM_INVALID, "the timeout {seconds} is negative");
    let mut machine = lock();
    let stream = machine.own_stream(stream)?;
    let (context, device) = machine.stream(stream).map(|found| (found.context, found.device))?;
    machine.check_context(context)?;
    let own_timeout = (seconds > 0).then(|| Duration::from_secs(seconds as u64));
    let timeout = own_timeout.or(machine.wait_timeout).filter(|_| !is_310p());
    let event = find(&mut machine, handle)?.clone();
    ensure!(event.flags & EVENT_SYNC != 0, FEATURE_NOT_SUPPORT, "the event lacks ACL_EVENT_SYNC");
    if capture::wait(&mut machine, stream, &event)? {
        return Ok(());
    }
    let event = find(&mut machine, handle)?;
    if event.device != device && is_310p() {
        violation!(CrossDeviceWait, "a 310P does not wait for another device's event");
        return Ok(());
    }
    let record = match (&event.latest, event.kind) {
        (Some(record), _) => Arc::clone(record),
        (None, EventKind::Resettable) => Arc::clone(event.latest.insert(Arc::default())),
        (None, EventKind::Ex) => return Ok(()),
        (None, _) => return Err(failure!(PARAM_INVALID, "the event was never recorded")),
    };
    submit(&mut machine, stream, Request::new("wait", Work::Wait { record, timeout })).map(drop)
}

pub(crate) fn query(handle: Handle, out: Out<u32>) -> Result {
    let mut machine = lock();
    let event = find_for_host(&mut machine, handle)?;
    let complete = match recorded(&event) {
        None => event.kind == EventKind::Ex,
        Some((record, source)) => {
            machine.check_context(source.context)?;
            machine.demand_record(&record)
        }
    };
    out.set(if complete { EVENT_RECORDED_STATUS_COMPLETE } else { EVENT_RECORDED_STATUS_NOT_READY })
}

pub(crate) fn synchronize(handle: Handle, milliseconds: i32) -> Result {
    let timeout = host_timeout(milliseconds)?;
    let mut machine = lock();
    let Some((record, source)) = recorded(&find_for_host(&mut machine, handle)?) else {
        return Ok(());
    };
    let in_time = machine.wait_until(timeout, |machine| {
        machine.has_failed(source.context) || machine.demand_record(&record)
    });
    ensure!(in_time, EVENT_SYNC_TIMEOUT, "the event did not come within {milliseconds} ms");
    machine.check_context(source.context)?;
    let aborted = record.outcome.get() == Some(&Outcome::Aborted);
    ensure!(!aborted, STREAM_ABORT, "the event's stream was aborted");
    Ok(())
}

fn timestamp(event: &Event) -> Result<Instant> {
    let (record, _) = recorded(event).ok_or_else(|| failure!(INTERNAL_ERROR, "never recorded"))?;
    match record.outcome.get() {
        Some(Outcome::Reached(time)) if event.flags & EVENT_TIME_LINE != 0 => Ok(*time),
        _ => Err(failure!(EVENT_TIMESTAMP_INVALID, "the event is unfinished or has no time line")),
    }
}

pub(crate) fn elapsed(out: Out<f32>, start: Handle, end: Handle) -> Result {
    let mut machine = lock();
    let (start, end) = (find_for_host(&mut machine, start)?, find_for_host(&mut machine, end)?);
    if start.device != end.device {
        violation!(WrongDevice, "the clocks of two devices cannot be compared");
    }
    let (start, end) = (timestamp(&start)?, timestamp(&end)?);
    let span = |from, to: Instant| to.saturating_duration_since(from).as_secs_f32() * 1e3;
    out.set(span(start, end) - span(end, start))
}

//! Adding a step to a timeline, behind the work that it conflicts with.
//!
//! The timeline is locked first, and then the trackers of all the step's buffers together. Were
//! they taken one by one, two steps could each end up behind the other. With all of them held, the
//! step's hazards become waits and its uses are noted. The trackers are released before the backend
//! is called, so a slow driver keeps nobody else from those buffers.

use std::borrow::Borrow;
use std::sync::Arc;

use super::deadline::Stall;
use super::hazards::Hazards;
use super::locked_uses::{Locked, LockedGroups, LockedUses, Use};
use super::timeline::{Origin, Producer, Step, Timeline};
use crate::error::Result;
use crate::native::{Command, CommandList, Stream};
use crate::source::Access;

/// Queues a command, and returns its count.
///
/// # Safety
/// The command suits the backend, and `uses` covers all that it touches. The exception is memory
/// that the caller keeps alive and free of conflicts until the command has ended.
#[inline]
pub(crate) unsafe fn command(to: &Arc<Timeline>, uses: &[Use], command: &Command) -> Result<u64> {
    let mut producer = Producer::new(to)?;
    to.check()?;
    if to.time_limit(command).is_some() {
        producer.ensure_worker()?;
    }
    let mut hazards = None;
    order(&mut producer, uses, Refusal::Allowed, &mut hazards)?;
    if !producer.can_submit(command) {
        return Ok(push(producer, Step::Command(command.clone()), uses, hazards.as_ref()));
    }
    let dependencies = hazards.as_ref().map(|hazards| (&hazards.sources, &hazards.overwritten));
    // SAFETY: the caller vouches for the command. It has nothing to wait for, and the trackers now
    // keep its memory alive and order other work behind it.
    unsafe { producer.submit(command, || describe(uses), dependencies) }
}

/// Queues a graph's commands as one step. `uses` has a group for each tracker, in order of their
/// addresses, and no group is empty.
///
/// # Safety
/// As for [`command`], for each command of the list.
pub(crate) unsafe fn graph<'a>(
    to: &Arc<Timeline>,
    uses: impl Iterator<Item: Iterator<Item = Use<'a>>> + Clone,
    list: &CommandList,
    origin: &Arc<Origin>,
) -> Result<()> {
    let mut producer = Producer::new(to)?;
    to.check()?;
    let mut hazards = None;
    order_locked(&mut producer, &mut LockedGroups::lock(uses), Refusal::Allowed, &mut hazards)?;
    producer.set_origin_of_next(origin);
    push(producer, Step::Graph(list.clone()), &[], hazards.as_ref());
    Ok(())
}

/// Queues any other step that uses memory, such as a task on the host, and returns its count.
///
/// # Safety
/// As for [`command`].
pub(crate) unsafe fn step(to: &Arc<Timeline>, uses: &[Use], step: Step) -> Result<u64> {
    let mut producer = Producer::new(to)?;
    to.check()?;
    if step.needs_worker() {
        producer.ensure_worker()?;
    }
    let mut hazards = None;
    order(&mut producer, uses, Refusal::Allowed, &mut hazards)?;
    Ok(push(producer, step, uses, hazards.as_ref()))
}

/// Notes a use by work that is already on the native stream, and returns its count. Only a host
/// guard can refuse it.
pub(crate) fn untracked(to: &Arc<Timeline>, used: Use) -> Result<u64> {
    let (mut producer, uses, mut hazards) = (Producer::new(to)?, [used], None);
    order(&mut producer, &uses, Refusal::TooLate, &mut hazards)?;
    Ok(push(producer, Step::Untracked, &uses, hazards.as_ref()))
}

/// Lets `work` use the native stream as one step, on this thread, once its turn has come.
///
/// # Safety
/// As for [`command`], for whatever `work` queues.
pub(crate) unsafe fn native_work<R>(
    to: &Arc<Timeline>,
    uses: &[Use],
    work: impl FnOnce(&mut dyn Stream) -> Result<R>,
) -> Result<R> {
    if to.is_blocked_by_caller() {
        return Err(Stall::WouldDeadlock.into());
    }
    let mut producer = Producer::new(to)?;
    to.check()?;
    let mut hazards = None;
    order(&mut producer, uses, Refusal::Allowed, &mut hazards)?;
    to.take_turn(push(producer, Step::Turn, uses, hazards.as_ref()), work)
}

/// Whether a shortage of threads may refuse a step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Refusal {
    Allowed,
    TooLate,
}

/// Pushes the waits that `uses` need, and notes the uses as those of the producer's next step,
/// which the caller must then add. After an error nothing has changed. `hazards` stays `None` in
/// the common case that there are plainly none.
#[inline(always)]
fn order(
    producer: &mut Producer,
    uses: &[Use],
    refusal: Refusal,
    hazards: &mut Option<Hazards>,
) -> Result<()> {
    let mut locked = LockedUses::default();
    locked.lock(uses);
    order_locked(producer, &mut locked, refusal, hazards)
}

#[inline(always)]
fn order_locked<'a>(
    producer: &mut Producer,
    locked: &mut impl Locked<'a>,
    refusal: Refusal,
    hazards: &mut Option<Hazards>,
) -> Result<()> {
    let timeline = producer.timeline();
    if !is_clear(locked, timeline) {
        push_waits(producer, locked, refusal, hazards.insert(Hazards::default()))?;
    }
    locked.note(timeline, producer.next_count());
    Ok(())
}

/// Whether the uses plainly have no hazards. `Iterator::all` would not be inlined.
#[inline(always)]
fn is_clear<'a>(locked: &impl Locked<'a>, timeline: &Timeline) -> bool {
    for (used, tracker) in locked.iter() {
        if used.borrow().is_eager || !tracker.is_clear(used.borrow().access, timeline) {
            return false;
        }
    }
    true
}

fn push_waits<'a>(
    producer: &mut Producer,
    locked: &impl Locked<'a>,
    refusal: Refusal,
    hazards: &mut Hazards,
) -> Result<()> {
    let [mut order_only, mut eager] = <[Hazards; 2]>::default();
    for (used, tracker) in locked.iter() {
        let used = used.borrow();
        let into = if used.ignores_failure { &mut order_only } else { &mut *hazards };
        let found = tracker.find_hazards(&used.range, used.access, Some(producer.timeline()), into);
        found.map_err(|error| error.context(used.buffer))?;
        if used.is_eager {
            tracker.find_hazards(&used.range, used.access, None, &mut eager)?;
        }
    }
    hazards.order.append(&mut order_only.order);

    let needs_worker = !eager.order.is_empty()
        || hazards.order.iter().any(|point| producer.must_wait_on_host(point));
    if needs_worker && refusal == Refusal::Allowed {
        producer.ensure_worker()?;
    }
    for point in eager.order.iter() {
        producer.push(Step::WaitOnHost(point.clone(), None), String::new);
    }
    hazards.order.iter().for_each(|point| producer.push_wait(point));
    Ok(())
}

fn push(mut producer: Producer, step: Step, uses: &[Use], hazards: Option<&Hazards>) -> u64 {
    let count = producer.push(step, || describe(uses));
    if let Some(hazards) = hazards {
        producer.depend_on(count, &hazards.sources);
    }
    producer.finish();
    count
}

/// The uses as a trace shows them.
#[cold]
fn describe(uses: &[Use]) -> String {
    let verb = |access| match access {
        Access::Read => "reads",
        Access::Write => "writes",
        Access::ReadWrite => "updates",
    };
    let parts = uses.iter().map(|used| format!("{} {}", verb(used.access), used.buffer));
    parts.collect::<Vec<_>>().join("; ")
}

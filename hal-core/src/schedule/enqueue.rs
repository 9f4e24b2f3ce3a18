//! Adding a step to a timeline, behind the work that it conflicts with.
//!
//! The timeline is locked first, and then the trackers of all the step's buffers together. Were
//! they taken one by one, two steps could each end up behind the other. With all of them held, the
//! step's hazards become waits and its uses are noted. The trackers are released before the backend
//! is called, so a slow driver keeps nobody else from those buffers.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::deadline::Stall;
use super::hazards::{HazardTracker, Hazards};
use super::timeline::{Producer, Step, Timeline};
use crate::error::Result;
use crate::native::{Command, Stream};
use crate::source::Access;
use crate::sync::{SpinGuard, SpinMutex, rank};

/// A non-empty range that a step touches.
pub(crate) struct Use<'a> {
    pub(crate) tracker: &'a SpinMutex<HazardTracker, rank::Hazards>,
    pub(crate) range: Range<usize>,
    pub(crate) access: Access,
    /// The backend touches it as soon as it gets the command, so waiting there would be too late.
    pub(crate) is_eager: bool,
    /// No result depends on what is read, so a failure to write it does not spread.
    pub(crate) ignores_failure: bool,
    /// What errors and traces call the buffer.
    pub(crate) name: &'a dyn Display,
}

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

/// Queues a step that a worker does, a blocking copy or a task on the host, and returns its count.
///
/// # Safety
/// As for [`command`].
pub(crate) unsafe fn step(to: &Arc<Timeline>, uses: &[Use], step: Step) -> Result<u64> {
    let mut producer = Producer::new(to)?;
    to.check()?;
    producer.ensure_worker()?;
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
fn order<'a>(
    producer: &mut Producer,
    uses: &[Use<'a>],
    refusal: Refusal,
    hazards: &mut Option<Hazards>,
) -> Result<()> {
    let timeline = producer.timeline();
    let mut trackers = Trackers::default();
    trackers.lock(uses);
    let is_clear =
        |used: &Use<'a>| !used.is_eager && trackers.of(used).is_clear(used.access, timeline);
    if !uses.iter().all(is_clear) {
        push_waits(producer, &mut trackers, uses, refusal, hazards.insert(Hazards::default()))?;
    }
    let count = producer.next_count();
    for used in uses {
        trackers.of(used).note(&used.range, used.access, timeline, count);
    }
    Ok(())
}

fn push_waits<'a>(
    producer: &mut Producer,
    trackers: &mut Trackers<'a>,
    uses: &[Use<'a>],
    refusal: Refusal,
    hazards: &mut Hazards,
) -> Result<()> {
    let [mut order_only, mut eager] = <[Hazards; 2]>::default();
    for used in uses {
        let tracker = trackers.of(used);
        let into = if used.ignores_failure { &mut order_only } else { &mut *hazards };
        let found = tracker.find_hazards(&used.range, used.access, Some(producer.timeline()), into);
        found.map_err(|error| error.context(used.name))?;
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
    let parts = uses.iter().map(|used| format!("{} {}", verb(used.access), used.name));
    parts.collect::<Vec<_>>().join("; ")
}

/// The trackers of one step, each with its address.
#[derive(Default)]
struct Trackers<'a>(SmallVec<[(usize, SpinGuard<'a, HazardTracker>); 8]>);

impl Use<'_> {
    #[inline]
    fn address(&self) -> usize {
        std::ptr::from_ref(self.tracker).addr()
    }
}

impl<'a> Trackers<'a> {
    /// In order of address. A step has so few that selecting beats sorting.
    #[inline]
    fn lock(&mut self, uses: &[Use<'a>]) {
        let mut locked = 0;
        while let Some(next) =
            uses.iter().filter(|used| used.address() > locked).min_by_key(|used| used.address())
        {
            locked = next.address();
            self.0.push((locked, next.tracker.lock()));
        }
    }

    #[inline]
    fn of(&mut self, used: &Use<'a>) -> &mut HazardTracker {
        let found = self.0.iter_mut().find(|(address, _)| *address == used.address());
        &mut found.expect("the tracker of every use is locked").1
    }
}

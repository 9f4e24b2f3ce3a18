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
fn order(
    producer: &mut Producer,
    uses: &[Use],
    refusal: Refusal,
    hazards: &mut Option<Hazards>,
) -> Result<()> {
    let timeline = producer.timeline();
    let mut locked = LockedUses::default();
    locked.lock(uses);
    if locked
        .iter()
        .any(|(used, tracker)| used.is_eager || !tracker.is_clear(used.access, timeline))
    {
        push_waits(producer, &locked, refusal, hazards.insert(Hazards::default()))?;
    }
    locked.note(timeline, producer.next_count());
    Ok(())
}

fn push_waits(
    producer: &mut Producer,
    locked: &LockedUses,
    refusal: Refusal,
    hazards: &mut Hazards,
) -> Result<()> {
    let [mut order_only, mut eager] = <[Hazards; 2]>::default();
    for (used, tracker) in locked.iter() {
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

/// A step's uses, each with its allocation's tracker locked.
#[derive(Default)]
struct LockedUses<'a, 'u> {
    /// In order of their trackers' addresses, each with the place of its guard.
    uses: SmallVec<[(&'u Use<'a>, usize); 8]>,
    guards: SmallVec<[SpinGuard<'a, HazardTracker>; 8]>,
}

impl<'a, 'u> LockedUses<'a, 'u> {
    #[inline(always)]
    fn lock(&mut self, uses: &'u [Use<'a>]) {
        for used in uses {
            self.uses.push((used, std::ptr::from_ref(used.tracker).addr()));
        }
        self.uses.sort_unstable_by_key(|&(_, address)| address);
        let mut last_address = 0;
        for (used, place) in self.uses.iter_mut() {
            if std::mem::replace(&mut last_address, *place) != *place {
                self.guards.push(used.tracker.lock());
            }
            *place = self.guards.len() - 1;
        }
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (&Use<'a>, &HazardTracker)> {
        let guards = self.guards.as_slice();
        self.uses.iter().map(move |&(used, place)| (used, &*guards[place]))
    }

    /// Notes every use as one by step `count` of `timeline`.
    #[inline(always)]
    fn note(&mut self, timeline: &Arc<Timeline>, count: u64) {
        let guards = self.guards.as_mut_slice();
        for &(used, place) in self.uses.iter() {
            guards[place].note(&used.range, used.access, timeline, count);
        }
    }
}

//! Bugs in queues.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use hal_core::backend::{Command, Direction, Fault, Status, Ticket};
use hal_core::{Error, ErrorKind, Event, Result, Stream, Timing};

use crate::bugs::Bug;
use crate::commands::mistranslate;
use crate::event::{BrokenEvent, Shared, Slot};
use crate::graph::Instance;

/// A command that the host has not been given yet.
pub(crate) struct Batched {
    pub(crate) ticket: Ticket,
    pub(crate) command: Command,
    /// The graph that it came from.
    pub(crate) graph: Option<Weak<Instance>>,
}

pub(crate) struct BrokenStream {
    pub(crate) bug: Bug,
    pub(crate) inner: Box<dyn Stream>,
    /// A second queue, as for a copy engine.
    side: Box<dyn Stream>,
    shared: Arc<Shared>,
    pub(crate) number: usize,
    pub(crate) batch: Vec<Batched>,
    /// Waits that the host has not been given yet.
    waits: Vec<Arc<dyn Event>>,
    pub(crate) last_graph: Vec<(usize, Command)>,
    /// A fault that the host's stream knows nothing of.
    pub(crate) fault: Option<Fault>,
    pub(crate) before_last_command: Option<Arc<dyn Event>>,
    last_ticket: Option<Ticket>,
    last_values: Vec<u8>,
    has_reported: Arc<AtomicBool>,
    /// The commands ever submitted.
    position: usize,
    /// Events behind the commands that the bug keeps track of.
    recent: VecDeque<Arc<dyn Event>>,
    /// The slots of the latest events, oldest first.
    ring: VecDeque<Slot>,
}

impl BrokenStream {
    pub(crate) fn new(bug: Bug, [inner, side]: [Box<dyn Stream>; 2], shared: Arc<Shared>) -> Self {
        Self {
            bug,
            inner,
            side,
            number: shared.streams.fetch_add(1, Ordering::Relaxed),
            // As with a pool of queues that takes a failed one back as it is.
            fault: shared.fault.get().filter(|_| bug == Bug::NewStreamsInheritAFault).cloned(),
            shared,
            batch: Vec::new(),
            waits: Vec::new(),
            last_graph: Vec::new(),
            before_last_command: None,
            last_ticket: None,
            last_values: Vec::new(),
            has_reported: Arc::default(),
            position: 0,
            recent: VecDeque::new(),
            ring: VecDeque::new(),
        }
    }

    /// A slot that holds `event`. Where slots come from a ring, it may be an older event's too.
    fn slot_for(&mut self, event: Arc<dyn Event>, timing: Timing) -> Slot {
        let mut shared_ring = self.shared.ring.lock().unwrap();
        let (ring, size) = match (self.bug, timing) {
            (Bug::EventsComeFromARing, _) => (&mut self.ring, 4096),
            (Bug::TimestampsComeFromARing, Timing::On) => (&mut self.ring, 1024),
            (Bug::StreamsShareARingOfEvents, _) => (&mut *shared_ring, 2048),
            _ => return Arc::new(Mutex::new(event)),
        };
        let is_full = ring.len() == size;
        let slot = match ring.pop_front_if(|_| is_full) {
            Some(oldest) => {
                *oldest.lock().unwrap() = event;
                oldest
            }
            None => Arc::new(Mutex::new(event)),
        };
        ring.push_back(Arc::clone(&slot));
        slot
    }

    fn send_waits(&mut self) -> Result<()> {
        self.waits.drain(..).try_for_each(|event| self.inner.wait_event(&event))
    }

    fn send_batch(&mut self) -> Result<()> {
        self.send_waits()?;
        if self.bug == Bug::DroppedGraphCancelsReplays {
            self.batch.retain(|it| it.graph.as_ref().is_none_or(|graph| graph.strong_count() > 0));
        }
        // SAFETY: each command was submitted, and has not been reported as ended.
        self.batch.drain(..).try_for_each(|it| unsafe { self.inner.submit(it.ticket, &it.command) })
    }

    /// Runs a command at once, on the second queue.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    pub(crate) unsafe fn overtake(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        // SAFETY: the caller's promise, and the command has ended on return.
        unsafe { self.side.submit(ticket, command)? };
        self.side.finish().map_err(|fault| fault.error)
    }

    /// Queues a command that is neither a graph nor an indirect launch.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    pub(crate) unsafe fn submit_one(&mut self, ticket: Ticket, mut command: Command) -> Result<()> {
        mistranslate(self.bug, &mut command);
        self.last_ticket = Some(ticket);
        self.position += 1;
        match (self.bug, &mut command) {
            (bug, Command::Copy(copy))
                if matches!(
                    (bug, copy.direction),
                    (Bug::UploadOvertakes, Direction::HostToDevice)
                        | (Bug::DownloadOvertakes, Direction::DeviceToHost)
                ) =>
            {
                // SAFETY: the caller's promise.
                return unsafe { self.overtake(ticket, &command) };
            }
            (bug, _) if bug.batches() => {
                self.batch.push(Batched { ticket, command, graph: None });
                return Ok(());
            }
            (Bug::EventMissesLastCommand, _) => {
                self.before_last_command = Some(self.inner.record(Timing::Off)?);
            }
            // A full queue loses the command without a word.
            (Bug::QueueHolds1000Commands, _) => {
                let has_ended =
                    |event: &mut Arc<dyn Event>| !matches!(event.query(), Status::Pending);
                while self.recent.pop_front_if(has_ended).is_some() {}
                if self.recent.len() < 1000 {
                    // SAFETY: the caller's promise.
                    unsafe { self.inner.submit(ticket, &command)? };
                    self.recent.push_back(self.inner.record(Timing::Off)?);
                }
                return Ok(());
            }
            (Bug::PositionHas16Bits, _) if self.position.is_multiple_of(1 << 16) => {
                self.recent = [self.inner.record(Timing::Off)?].into();
            }
            (Bug::ValuesAreStale, Command::Launch(launch)) => {
                if self.last_values.len() == launch.values().len() {
                    launch.values_mut().swap_with_slice(&mut self.last_values);
                } else {
                    self.last_values = launch.values().to_vec();
                }
            }
            (Bug::GroupLimitIsOverstated, Command::Launch(launch))
                if launch.group_size.iter().product::<u32>() > 256 =>
            {
                return Err(Error::new(ErrorKind::Driver, "invalid work-group size"));
            }
            (Bug::PitchedCopyIsOnlyClaimed, Command::PitchedCopy(_)) => {
                return Err(Error::unsupported("no 2-D copies"));
            }
            _ => {}
        }
        // SAFETY: the caller's promise.
        unsafe { self.inner.submit(ticket, &command) }
    }
}

// SAFETY: with no bug, each call goes to the host's stream unchanged. A bug breaks the contract on
// purpose, in a process that exists to show it.
unsafe impl Stream for BrokenStream {
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        if !matches!(command, Command::Graph(_)) {
            self.send_waits()?;
        }
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::Graph(list) => self.replay(ticket, list),
                Command::IndirectLaunch(indirect) => self.launch_indirect(ticket, indirect),
                _ => self.submit_one(ticket, command.clone()),
            }
        }
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        if (self.bug, timing) == (Bug::TimestampLosesTheBatch, Timing::On) {
            self.batch.clear();
        }
        self.send_batch()?;
        let early = self.before_last_command.take().filter(|_| timing == Timing::Off);
        let mut event = early.map_or_else(|| self.inner.record(timing), Ok)?;
        // Until the device's position has wrapped too, it seems to be far ahead of this event's.
        let is_wrapping = |last: &Arc<dyn Event>| matches!(last.query(), Status::Pending);
        if self.bug == Bug::PositionHas16Bits && self.recent.back().is_some_and(is_wrapping) {
            event = self.side.record(timing)?;
        }
        Ok(Arc::new(BrokenEvent {
            bug: self.bug,
            slot: self.slot_for(event, timing),
            shared: Arc::clone(&self.shared),
            stream: self.number,
            last_ticket: self.last_ticket,
            fault: self.fault.clone(),
            recorded_at: Instant::now(),
            was_waited_for: AtomicBool::new(false),
            has_reported: Arc::clone(&self.has_reported),
        }))
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        self.send_batch()?;
        let event = BrokenEvent::of(&**event)?;
        match self.bug {
            Bug::StreamWaitDoesNothing => Ok(()),
            // A wait is passed on with the next command, which the path for graphs forgets.
            Bug::GraphOvertakesWaits => {
                self.waits.push(event.inner());
                Ok(())
            }
            // A stream need not wait for itself.
            Bug::StreamNumberHas8Bits if event.stream % 256 == self.number % 256 => Ok(()),
            _ => self.inner.wait_event(&event.inner()),
        }
    }

    fn finish(&mut self) -> Result<(), Fault> {
        self.send_batch()?;
        let outcome = self.inner.finish();
        self.fault.clone().map_or(outcome, Err).or_else(|fault| match self.bug {
            Bug::FinishHidesFaults => Ok(()),
            _ => Err(fault),
        })
    }

    fn flush(&mut self) {
        match self.bug {
            // The next event reports a fault.
            Bug::FlushWaits => drop(self.finish()),
            Bug::FlushLosesTheBatch => self.batch.clear(),
            _ => {}
        }
    }
}

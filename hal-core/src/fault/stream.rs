//! A stream whose commands can fail or be late, and the events that say so.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::injector::{Call, Injection, Injector, Member};
use crate::error::{Error, ErrorKind, Result};
use crate::native::{Command, Event, Fault, Lender, Status, Stream, Ticket, Timing, Transfer};

/// What has been injected into a stream so far.
#[derive(Clone, Default)]
struct Injected {
    fault: Option<Fault>,
    /// No work is seen to end before then.
    late_until: Option<Instant>,
    total_delay: Duration,
}

impl Injected {
    fn add_delay(&mut self, delay: Duration) {
        // Far enough to mean never, and near enough for an `Instant` to hold.
        const LONGEST: Duration = Duration::from_secs(1 << 30);
        let delay = delay.min(LONGEST);
        self.late_until = Some(Instant::now() + (self.time_left() + delay).min(LONGEST));
        self.total_delay = self.total_delay.saturating_add(delay);
    }

    fn time_left(&self) -> Duration {
        self.late_until.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))
    }

    /// The first failure of work that has really ended with `outcome`.
    fn outcome(&self, outcome: Result<(), Fault>) -> Result<(), Fault> {
        let faults = outcome.err().into_iter().chain(self.fault.clone());
        faults.min_by_key(|fault| fault.command).map_or(Ok(()), Err)
    }

    fn outcome_when_due(&self, outcome: Result<(), Fault>) -> Result<(), Fault> {
        std::thread::sleep(self.time_left());
        self.outcome(outcome)
    }

    fn status(&self, real: Status) -> Status {
        let outcome = match real {
            Status::Succeeded if self.time_left().is_zero() => Ok(()),
            Status::Failed(fault) if self.time_left().is_zero() => Err(fault),
            _ => return Status::Pending,
        };
        self.outcome(outcome).map_or_else(Status::Failed, |()| Status::Succeeded)
    }
}

pub(super) struct FaultyStream {
    inner: Box<dyn Stream>,
    injected: Injected,
    injector: Injector,
    _counted: Member,
}

impl FaultyStream {
    pub(super) fn new(inner: Box<dyn Stream>, injector: &Injector) -> Self {
        let (injector, _counted) = (injector.clone(), injector.streams.member());
        Self { inner, injected: Injected::default(), injector, _counted }
    }

    /// Counts a command. The inner error is a failure while it runs, the outer one a refusal.
    fn admit_command(&mut self) -> Result<Result<()>> {
        let error = |kind, what| Error::new(kind, format!("injected: the command {what}"));
        match self.injector.count(Call::Submit)? {
            Some(Injection::RefusedCommand) => return Err(error(ErrorKind::Driver, "was refused")),
            Some(Injection::FailedCommand) => {
                return Ok(Err(error(ErrorKind::Execution, "failed")));
            }
            Some(Injection::Delay(delay)) => self.injected.add_delay(delay),
            _ => {}
        }
        Ok(Ok(()))
    }
}

// SAFETY: the inner stream does all the work, in order. A command that is struck never reaches it,
// and nothing is reported as ended before the inner stream has said so.
unsafe impl Stream for FaultyStream {
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        if let Err(error) = self.admit_command()? {
            self.injected.fault.get_or_insert(Fault::at(ticket, error));
            return Ok(());
        }
        // Its counts may never have been written.
        if self.injected.fault.is_some() && matches!(command, Command::IndirectLaunch(_)) {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.inner.submit(ticket, command) }
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        self.injector.admit_handle()?;
        Ok(Arc::new(FaultyEvent {
            inner: self.inner.record(timing)?,
            injected: self.injected.clone(),
            _counted: self.injector.events.member(),
        }))
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        self.injector.count(Call::Other)?;
        match FaultyEvent::of(&**event) {
            // The driver knows of no delay, so the layer must hold this stream back instead.
            Some(event) if !event.injected.time_left().is_zero() => {
                Err(Error::unsupported("the event is delayed"))
            }
            Some(event) => self.inner.wait_event(&event.inner),
            None => self.inner.wait_event(event),
        }
    }

    fn finish(&mut self) -> Result<(), Fault> {
        let outcome = self.inner.finish();
        self.injected.outcome_when_due(outcome)?;
        Ok(self.injector.check()?)
    }

    fn flush(&mut self) {
        self.inner.flush();
    }

    unsafe fn copy_now(&mut self, copy: &Transfer) -> Result<()> {
        self.admit_command()??;
        std::thread::sleep(self.injected.time_left());
        // SAFETY: the caller's promise.
        unsafe { self.inner.copy_now(copy) }
    }

    fn set_lender(&mut self, lender: Option<Arc<dyn Lender>>) -> Result<()> {
        self.injector.count(Call::Other)?;
        self.inner.set_lender(lender)
    }

    fn wrapped(&mut self) -> Option<&mut dyn Stream> {
        Some(&mut *self.inner)
    }
}

struct FaultyEvent {
    inner: Arc<dyn Event>,
    injected: Injected,
    _counted: Member,
}

impl FaultyEvent {
    fn of(event: &dyn Event) -> Option<&Self> {
        (event as &dyn Any).downcast_ref()
    }
}

// SAFETY: it is pending whenever the inner event is, and a stream never forgets an injected fault.
unsafe impl Event for FaultyEvent {
    fn query(&self) -> Status {
        self.injected.status(self.inner.query())
    }

    fn wait(&self) -> Result<(), Fault> {
        self.injected.outcome_when_due(self.inner.wait())
    }

    fn wait_timeout(&self, timeout: Duration) -> Status {
        let pause = self.injected.time_left().min(timeout);
        std::thread::sleep(pause);
        self.injected.status(self.inner.wait_timeout(timeout - pause))
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let Some(start) = Self::of(start) else { return self.inner.elapsed_since(start) };
        let delay = self.injected.total_delay.saturating_sub(start.injected.total_delay);
        Ok(self.inner.elapsed_since(&*start.inner)?.saturating_add(delay))
    }
}

//! The host device, with a trap that stalls or panics in one kind of call on one stream.

use std::any::Any;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use hal_runtime::backend::{Command, Fault, Lender, Module, Properties, Status, Ticket, Transfer};
use hal_runtime::{
    Allocator, Backend, Code, Device, DeviceHandle, Error, ErrorKind, Event, MemoryKind,
    ModuleSource, Result, Stream, StreamHandle, StreamOptions, Timing,
};

/// Only a test that has failed waits this long.
pub(crate) const WATCHDOG: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Submit,
    Record,
    WaitEvent,
    Finish,
    Flush,
    CopyNow,
    SetLender,
    DropStream,
    Query,
    Wait,
    WaitTimeout,
    DropEvent,
}

#[derive(Default)]
struct State {
    stalls: Option<Call>,
    panics_once: Option<Call>,
    refuses: Option<Call>,
    caught: usize,
    has_timed_out: bool,
}

#[derive(Default)]
pub(crate) struct Trap {
    state: Mutex<State>,
    changed: Condvar,
}

impl Trap {
    /// Keeps every such call from returning, until [`Self::release`].
    pub(crate) fn stall(&self, call: Call) {
        self.state.lock().unwrap().stalls = Some(call);
    }

    pub(crate) fn panic_once(&self, call: Call) {
        self.state.lock().unwrap().panics_once = Some(call);
    }

    pub(crate) fn refuse(&self, call: Option<Call>) {
        self.state.lock().unwrap().refuses = call;
    }

    /// Waits until the trap has caught a call, and says how many it has.
    pub(crate) fn caught(&self) -> usize {
        let state = self.state.lock().unwrap();
        let waited = self.changed.wait_timeout_while(state, WATCHDOG, |state| state.caught == 0);
        let caught = waited.unwrap().0.caught;
        assert!(caught > 0, "the call was never made");
        caught
    }

    /// Fails the test if something had to wait for the stalled call.
    pub(crate) fn release(&self) {
        let mut state = self.state.lock().unwrap();
        let call = state.stalls.take();
        self.changed.notify_all();
        let has_timed_out = state.has_timed_out;
        drop(state);
        assert!(!has_timed_out, "a stall in {call:?} held the test up");
    }

    fn enter(&self, call: Call) -> Result<()> {
        let mut state = self.state.lock().unwrap();
        let panics = state.panics_once.take_if(|armed| *armed == call).is_some();
        state.caught += usize::from(panics || state.stalls == Some(call));
        self.changed.notify_all();
        let is_stalled = |state: &mut State| state.stalls == Some(call) && !state.has_timed_out;
        let (mut state, wait) =
            self.changed.wait_timeout_while(state, WATCHDOG, is_stalled).unwrap();
        state.has_timed_out |= wait.timed_out();
        let refuses = state.refuses == Some(call);
        drop(state);
        assert!(!panics, "trapped in {call:?}");
        if refuses { Err(Error::new(ErrorKind::Exhausted, "trapped")) } else { Ok(()) }
    }
}

/// A device that needs flushes and aligned copies, its one stream that has the trap, and the trap.
pub(crate) fn open() -> (DeviceHandle, StreamHandle, Arc<Trap>) {
    let inner = hal_runtime::host::Host.open(0).unwrap();
    let (mut properties, trap) = (inner.properties().clone(), Arc::<Trap>::default());
    (properties.constraints.needs_flush, properties.constraints.copy_alignment) = (true, 4);
    let device = TrappedDevice { inner, properties, trap: Arc::clone(&trap) };
    let device = DeviceHandle::new(Arc::new(device)).unwrap();
    let stream = device.stream_with(&StreamOptions::new().label("trapped")).unwrap();
    (device, stream, trap)
}

struct TrappedDevice {
    inner: Arc<dyn Device>,
    properties: Properties,
    trap: Arc<Trap>,
}

// SAFETY: the host does all the work, and the added constraints only narrow what it is given.
unsafe impl Device for TrappedDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        self.inner.allocator(kind)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        let is_trapped = options.label.as_deref() == Some("trapped");
        let trap = if is_trapped { Arc::clone(&self.trap) } else { Arc::default() };
        Ok(Box::new(Trapped(self.inner.create_stream(options)?, trap, Call::DropStream)))
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        self.inner.load(source, code)
    }
}

/// A stream or an event, with the call that its drop counts as.
struct Trapped<T>(T, Arc<Trap>, Call);

impl<T> Drop for Trapped<T> {
    fn drop(&mut self) {
        let _ = self.1.enter(self.2);
    }
}

// SAFETY: the host's stream does all the work, and a call that is refused never reaches it.
unsafe impl Stream for Trapped<Box<dyn Stream>> {
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        self.1.enter(Call::Submit)?;
        // SAFETY: the caller's promise.
        unsafe { self.0.submit(ticket, command) }
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        self.1.enter(Call::Record)?;
        Ok(Arc::new(Trapped(self.0.record(timing)?, Arc::clone(&self.1), Call::DropEvent)))
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        self.1.enter(Call::WaitEvent)?;
        let event: &Trapped<Arc<dyn Event>> = (&**event as &dyn Any).downcast_ref().unwrap();
        self.0.wait_event(&event.0)
    }

    fn finish(&mut self) -> Result<(), Fault> {
        self.0.finish().and(self.1.enter(Call::Finish).map_err(Fault::from))
    }

    fn flush(&mut self) {
        let _ = self.1.enter(Call::Flush);
    }

    unsafe fn copy_now(&mut self, copy: &Transfer) -> Result<()> {
        self.1.enter(Call::CopyNow)?;
        let (src, dst) = (copy.src.host_ptr().unwrap(), copy.dst.host_ptr().unwrap());
        // SAFETY: the spans are host memory of one size, and the copy has them to itself.
        unsafe { dst.copy_from(src, copy.src.size()) };
        Ok(())
    }

    fn set_lender(&mut self, _: Option<Arc<dyn Lender>>) -> Result<()> {
        self.1.enter(Call::SetLender)
    }
}

// SAFETY: every answer is that of the host's event.
unsafe impl Event for Trapped<Arc<dyn Event>> {
    fn query(&self) -> Status {
        let _ = self.1.enter(Call::Query);
        self.0.query()
    }

    fn wait(&self) -> Result<(), Fault> {
        let _ = self.1.enter(Call::Wait);
        self.0.wait()
    }

    fn wait_timeout(&self, timeout: Duration) -> Status {
        let _ = self.1.enter(Call::WaitTimeout);
        self.0.wait_timeout(timeout)
    }
}

/// Does what leads to `call` on `stream`, and leaves `data` holding ones.
pub(crate) fn provoke(
    call: Call,
    stream: &StreamHandle,
    trap: &Trap,
    data: &hal_runtime::Buffer,
) -> Result<()> {
    let device = stream.device();
    match call {
        Call::WaitEvent => {
            let other = device.stream()?;
            other.fill(data, 2)?;
            stream.fill(data, 1)
        }
        Call::CopyNow => stream.copy(&data.slice(1..3)?, &data.slice(5..7)?),
        Call::SetLender => stream.set_allocator(None),
        _ => {
            trap.refuse((call == Call::Finish).then_some(Call::Record));
            stream.fill(data, 1)?;
            match call {
                Call::Query => stream.is_done().map(drop),
                Call::WaitTimeout => stream.synchronize_timeout(WATCHDOG),
                Call::Flush | Call::Submit | Call::DropStream => Ok(()),
                _ => stream.synchronize(),
            }
        }
    }
}

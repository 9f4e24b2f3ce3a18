//! A wrapper around a backend's device, through which a case reaches the native streams.

use std::sync::{Arc, mpsc};

use hal_core::backend::{Command, Fault, Lender, Module, Properties, Ticket, Transfer};
use hal_core::{
    Allocator, Code, Device, DeviceHandle, DeviceMemory, Error, Event, Feature, MemoryKind,
    ModuleSource, Result, Stream, StreamHandle, StreamOptions, Support, Timing,
};

/// The backend's device, unchanged but for what the function that opens it says.
pub(crate) struct Tap {
    inner: Arc<dyn Device>,
    properties: Properties,
    starts: Option<mpsc::Sender<usize>>,
    new_streams: Option<mpsc::Sender<StreamOptions>>,
    refusals: Option<mpsc::Sender<()>>,
}

impl Tap {
    fn around(inner: Arc<dyn Device>) -> Self {
        let properties = inner.properties().clone();
        Self { inner, properties, starts: None, new_streams: None, refusals: None }
    }

    pub(crate) fn open(inner: Arc<dyn Device>) -> Result<DeviceHandle> {
        DeviceHandle::new(Arc::new(Self::around(inner)))
    }

    /// The receiver gets the options of each native stream that is made.
    pub(crate) fn watching_streams(
        inner: Arc<dyn Device>,
    ) -> Result<(DeviceHandle, mpsc::Receiver<StreamOptions>)> {
        let (new_streams, made) = mpsc::channel();
        let tap = Self { new_streams: Some(new_streams), ..Self::around(inner) };
        Ok((DeviceHandle::new(Arc::new(tap))?, made))
    }

    /// A wrapper from before there were graphs and indirect launches, around a backend that claims
    /// both. It passes the claims on and refuses the commands. The receiver hears of each refusal.
    pub(crate) fn outdated(inner: Arc<dyn Device>) -> Result<(DeviceHandle, mpsc::Receiver<()>)> {
        let (refusals, refused) = mpsc::channel();
        let mut tap = Self { refusals: Some(refusals), ..Self::around(inner) };
        for feature in [Feature::Graphs, Feature::IndirectLaunch] {
            tap.properties.capabilities.set(feature, Support::Native);
        }
        Ok((DeviceHandle::new(Arc::new(tap))?, refused))
    }

    /// A device that asks to be flushed, as one that batches its commands does. At each flush or
    /// event, the receiver gets the number of commands that such a device would start then.
    pub(crate) fn batching(
        inner: Arc<dyn Device>,
    ) -> Result<(DeviceHandle, mpsc::Receiver<usize>)> {
        let (starts, started) = mpsc::channel();
        let mut tap = Self { starts: Some(starts), ..Self::around(inner) };
        tap.properties.constraints.needs_flush = true;
        Ok((DeviceHandle::new(Arc::new(tap))?, started))
    }

    /// Records `count` native events behind the work of a stream of such a device. It stops early
    /// at the first one that the driver has no room for.
    pub(crate) fn record(stream: &StreamHandle, count: usize) -> Result<Vec<Arc<dyn Event>>> {
        Self::with_native(stream, |native| {
            let events = (0..count).map(|_| native.record(Timing::Off));
            let has_room = |event: &Result<_>| !event.as_ref().is_err_and(super::is_shortage);
            events.take_while(has_room).collect()
        })?
    }

    /// Waits for the work of a stream of such a device with the backend's [`Stream::finish`].
    pub(crate) fn finish(stream: &StreamHandle) -> Result<Result<(), Fault>> {
        Self::with_native(stream, |native| native.finish())
    }

    fn with_native<R>(stream: &StreamHandle, work: impl FnOnce(&mut dyn Stream) -> R) -> Result<R> {
        // SAFETY: both callers only record or wait, which touches no memory.
        unsafe {
            stream.foreign(&[], |foreign| Ok(work(&mut *foreign.stream::<TapStream>()?.inner)))
        }
    }
}

// SAFETY: the segments, modules and events are the inner device's own, and each stream passes its
// work to one of that device. Any stream may be flushed.
unsafe impl Device for Tap {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        self.inner.allocator(kind)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        let inner = self.inner.create_stream(options)?;
        report(&self.new_streams, options.clone());
        let (starts, refusals) = (self.starts.clone(), self.refusals.clone());
        Ok(Box::new(TapStream { inner, unstarted: 0, starts, refusals }))
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        self.inner.load(source, code)
    }

    fn memory(&self) -> DeviceMemory {
        self.inner.memory()
    }

    fn wrapped(&self) -> Option<&dyn Device> {
        Some(&*self.inner)
    }
}

struct TapStream {
    inner: Box<dyn Stream>,
    /// The commands since the last flush or event.
    unstarted: usize,
    starts: Option<mpsc::Sender<usize>>,
    refusals: Option<mpsc::Sender<()>>,
}

fn report<T>(listener: &Option<mpsc::Sender<T>>, news: T) {
    if let Some(listener) = listener {
        // The case may be over.
        let _ = listener.send(news);
    }
}

impl TapStream {
    fn report_start(&mut self) {
        report(&self.starts, std::mem::take(&mut self.unstarted));
    }
}

// SAFETY: each call goes to the inner stream unchanged, or is refused before it gets there.
unsafe impl Stream for TapStream {
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        let is_new = matches!(command, Command::Graph(_) | Command::IndirectLaunch(_));
        if is_new && self.refusals.is_some() {
            report(&self.refusals, ());
            return Err(Error::unsupported("the wrapper does not know this command"));
        }
        // SAFETY: the caller's promise.
        unsafe { self.inner.submit(ticket, command)? };
        self.unstarted += match command {
            Command::Graph(list) => list.commands().count(),
            _ => 1,
        };
        Ok(())
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        self.report_start();
        self.inner.record(timing)
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        self.inner.wait_event(event)
    }

    fn finish(&mut self) -> Result<(), Fault> {
        self.report_start();
        self.inner.finish()
    }

    fn flush(&mut self) {
        self.report_start();
        self.inner.flush();
    }

    unsafe fn copy_now(&mut self, copy: &Transfer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.inner.copy_now(copy) }
    }

    fn set_lender(&mut self, lender: Option<Arc<dyn Lender>>) -> Result<()> {
        self.inner.set_lender(lender)
    }

    fn wrapped(&mut self) -> Option<&mut dyn Stream> {
        Some(&mut *self.inner)
    }
}

//! A stream of ACL.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use hal_core::{Error, ErrorKind, Result};
use parking_lot::RwLock;

use super::replays::Replays;
use super::{Context, Ownership};
use crate::call::{Api, Raw};
use crate::fork;

/// A stream in a context that is in stop mode. Only there do events report faults.
pub(crate) struct Queue {
    context: Arc<Context>,
    owner: Ownership,
    /// `None` once closed. Events keep the queue alive, but must not keep ACL's stream. A read lock
    /// holds the stream open, and the write lock is held while ACL destroys it.
    raw: RwLock<Option<Raw>>,
    /// Foreign work has the stream, for as long as it likes.
    is_lent: AtomicBool,
    /// Another stream has been made to wait for this one.
    is_awaited: AtomicBool,
    has_refused_abort: AtomicBool,
    replays: Replays,
}

impl Queue {
    pub(crate) fn create(context: &Arc<Context>, priority: u32, flags: u32) -> Result<Arc<Self>> {
        let create =
            || context.run(|api| context.check().and_then(|()| api.create_stream(priority, flags)));
        let has_graphs = !fork::is_child() && context.graphs.is_in_use();
        let raw = create().or_else(|error| {
            if error.kind() != ErrorKind::Exhausted || !has_graphs {
                return Err(error);
            }
            // Graphs only save time, so the program's streams come first.
            context.give_up_graphs();
            create()
        })?;
        Self::in_stop_mode(context, raw, Ownership::Backend)
    }

    /// # Safety
    /// The stream stays alive until the result is closed.
    pub(crate) unsafe fn borrow(context: &Arc<Context>, raw: Raw) -> Result<Arc<Self>> {
        Self::in_stop_mode(context, raw, Ownership::Application)
    }

    fn in_stop_mode(context: &Arc<Context>, raw: Raw, owner: Ownership) -> Result<Arc<Self>> {
        let (is_lent, is_awaited, has_refused_abort, replays) = Default::default();
        let (context, raw) = (Arc::clone(context), RwLock::new(Some(raw)));
        let queue =
            Arc::new(Self { context, owner, raw, is_lent, is_awaited, has_refused_abort, replays });
        // SAFETY: `run` holds the stream open.
        queue.run(|api, stream| unsafe { api.stop_on_failure(stream) })?;
        queue.context.running.add(&queue);
        Ok(queue)
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(crate) fn replays(&self) -> &Replays {
        &self.replays
    }

    /// The stream, if it is the application's and so lives on after [`Self::close`].
    pub(crate) fn borrowed(&self) -> Option<Raw> {
        self.raw.read_recursive().filter(|_| self.owner == Ownership::Application)
    }

    /// Makes calls on the stream, which stays open meanwhile, unless the context has failed. A
    /// fault is returned once the streams have stopped.
    #[inline]
    pub(crate) fn run<T>(
        self: &Arc<Self>,
        calls: impl FnOnce(&'static Api, Raw) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.context.check().and_then(|()| {
            let _submission = Submission(self);
            let raw = self.raw.read_recursive();
            let raw = raw.ok_or_else(|| Error::new(ErrorKind::Driver, "the stream is closed"))?;
            self.context.call(|api| calls(api, raw))
        });
        outcome.map_err(|error| self.failure_or(error))
    }

    #[cold]
    fn failure_or(&self, error: Error) -> Error {
        let fault = self.context.check().inspect_err(|_| self.context.stop_if_failed());
        fault.err().unwrap_or(error)
    }

    /// As [`Self::run`], for code that is not the backend's.
    pub(crate) fn lend<T>(self: &Arc<Self>, work: impl FnOnce(Raw) -> T) -> Result<T> {
        let outcome = self.run(|_, stream| {
            let _loan = Loan::new(self);
            Ok(work(stream))
        });
        // A fault that was reported meanwhile may have had to pass this stream over.
        self.context.stop_if_failed();
        outcome
    }

    /// Keeps the stream from being destroyed during `call`, if it still exists. Gives `None` while
    /// it is being destroyed, which can take long.
    pub(crate) fn try_holding<T>(&self, call: impl FnOnce(Option<Raw>) -> T) -> Option<T> {
        self.raw.try_read_recursive().map(|raw| call(*raw))
    }

    /// Works after a fault too.
    pub(crate) fn unregister_allocator(&self) -> Result<()> {
        let raw = self.raw.read_recursive();
        raw.map_or(Ok(()), |raw| self.context.call(|api| api.unregister_allocator(raw)))
    }

    pub(crate) fn note_awaited(&self) {
        self.is_awaited.store(true, SeqCst);
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited.load(SeqCst)
    }

    /// Whether all of the stream's work has succeeded within `timeout`. An error fails the context,
    /// and leaves the work running.
    pub(crate) fn drain(&self, timeout: Option<Duration>) -> Result<bool> {
        self.context.check()?;
        let replays = self.replays.count();
        let synchronize = |raw: Option<Raw>| {
            let Some(raw) = raw else { return Ok(true) };
            // SAFETY: `try_holding` holds the stream open.
            self.context.call(|api| unsafe { api.synchronize_stream(raw, timeout) })
        };
        let drained = self.try_holding(synchronize).unwrap_or(Ok(false));
        let is_drained = drained.map_err(|error| self.context.latch(error))?;
        // A stream that was stopped meanwhile is empty too.
        self.context.check()?;
        if is_drained {
            self.replays.note_ended(replays);
        }
        Ok(is_drained)
    }

    /// Blocks until the stream's work can no longer touch memory, and says how it ended.
    pub(crate) fn settle(&self) -> Result<()> {
        while !self.drain(None).inspect_err(|_| _ = self.stop_context(None))? {
            std::thread::yield_now();
        }
        Ok(())
    }

    /// After the context has failed: stops its streams, so that this one's failure can be reported.
    /// Says whether that was done by the deadline.
    pub(crate) fn stop_context(&self, deadline: Option<Instant>) -> bool {
        self.context.running.stop(Some(self), deadline)
    }

    /// Whether [`Self::stop`] is worth a try.
    pub(super) fn can_stop_now(&self) -> bool {
        !(self.has_refused_abort.load(SeqCst) && self.is_lent.load(SeqCst))
    }

    /// Ends the stream's work, and says whether it could. The context has failed.
    pub(super) fn stop(&self) -> bool {
        if !self.has_refused_abort.load(SeqCst) && self.replays.abort(|| self.abort()).is_ok() {
            return true;
        }
        self.has_refused_abort.store(true, SeqCst);
        if self.owner == Ownership::Application {
            self.context.keep_memory();
            return true;
        }
        // The 310P cannot abort. Destroying a stream is the one other call that ends its work.
        while !self.is_lent.load(SeqCst) {
            if let Some(mut raw) = self.raw.try_write_for(Duration::from_millis(1)) {
                // SAFETY: the lock holds the stream open.
                unsafe { self.synchronize_for_destruction(*raw) };
                self.destroy(raw.take());
                return true;
            }
        }
        false
    }

    fn abort(&self) -> Result<()> {
        let raw = self.raw.read_recursive();
        // SAFETY: the lock holds the stream open.
        raw.map_or(Ok(()), |raw| self.context.call(|api| unsafe { api.abort_stream(raw) }))
    }

    /// Gives the stream up. Later calls on it fail.
    pub(crate) fn close(&self) {
        if fork::is_child() {
            return;
        }
        if self.owner == Ownership::Backend {
            let raw = self.raw.read_recursive();
            // SAFETY: the lock holds the stream open.
            unsafe { self.synchronize_for_destruction(*raw) };
        }
        // Locked throughout, so that nobody finds it closed before its work has ended.
        self.destroy(self.raw.write().take());
        self.replays.clear();
        self.context.running.remove(self);
    }

    /// ACL's manual demands this wait. A fault is latched, for the next report.
    ///
    /// # Safety
    /// The caller holds the stream open.
    unsafe fn synchronize_for_destruction(&self, raw: Option<Raw>) {
        if let Some(raw) = raw {
            // SAFETY: the caller vouches for the stream.
            let _ = self.context.call(|api| unsafe { api.synchronize_stream(raw, None) });
        }
    }

    fn destroy(&self, raw: Option<Raw>) {
        let Some(raw) = raw.filter(|_| self.owner == Ownership::Backend) else { return };
        self.context.release(|api| {
            // ACL would leave the entry behind for the next stream at this address.
            let _ = api.unregister_allocator(raw);
            // SAFETY: the stream is ours and out of everyone's reach.
            let destroyed = unsafe { api.destroy_stream(raw) };
            match (&destroyed, self.context.check()) {
                (_, Ok(())) => {}
                // SAFETY: the stream is gone.
                (Ok(()), Err(_)) => unsafe { self.replays.stop() },
                (Err(_), Err(_)) => {
                    self.context.keep_memory();
                    self.replays.abandon();
                }
            }
            destroyed
        });
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.close();
    }
}

/// Calls that may queue work. If the context failed during them, the work may have reached ACL
/// after the stream was aborted, so the stream has to be stopped again.
struct Submission<'a>(&'a Arc<Queue>);

impl Drop for Submission<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.0.context.check().is_err() && !fork::is_child() {
            self.0.context.running.add(self.0);
        }
    }
}

/// Marks a queue as lent until it is dropped.
struct Loan<'a>(&'a Queue);

impl<'a> Loan<'a> {
    fn new(queue: &'a Queue) -> Self {
        queue.is_lent.store(true, SeqCst);
        Self(queue)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.is_lent.store(false, SeqCst);
    }
}

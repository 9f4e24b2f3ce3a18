//! A stream of ACL.

use std::sync::Arc;

use hal_core::{Error, ErrorKind, Result};
use parking_lot::RwLock;

use super::{Context, Ownership};
use crate::call::{Api, Raw};

/// A stream in a context that is in stop mode. Only there do events report faults.
pub(crate) struct Queue {
    context: Arc<Context>,
    owner: Ownership,
    /// `None` once closed. Events keep the queue alive, but must not keep ACL's stream.
    raw: RwLock<Option<Raw>>,
}

impl Queue {
    pub(crate) fn create(context: &Arc<Context>, priority: u32, flags: u32) -> Result<Arc<Self>> {
        context.check()?;
        let raw = context.run(|api| api.create_stream(priority, flags))?;
        Self::in_stop_mode(context, raw, Ownership::Backend)
    }

    /// # Safety
    /// The stream stays alive until the result is closed.
    pub(crate) unsafe fn borrow(context: &Arc<Context>, raw: Raw) -> Result<Arc<Self>> {
        Self::in_stop_mode(context, raw, Ownership::Application)
    }

    fn in_stop_mode(context: &Arc<Context>, raw: Raw, owner: Ownership) -> Result<Arc<Self>> {
        let queue = Self { context: Arc::clone(context), owner, raw: RwLock::new(Some(raw)) };
        // SAFETY: `run` holds the stream open.
        queue.run(|api, stream| unsafe { api.stop_on_failure(stream) })?;
        Ok(Arc::new(queue))
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Whether the stream lives on after [`Self::close`].
    pub(crate) fn is_borrowed(&self) -> bool {
        self.owner == Ownership::Application
    }

    /// Makes calls on the stream, which stays open meanwhile, unless the context has failed.
    #[inline]
    pub(crate) fn run<T>(&self, calls: impl FnOnce(&'static Api, Raw) -> Result<T>) -> Result<T> {
        let raw = self.raw.read_recursive();
        self.context.check()?;
        let raw = raw.ok_or_else(|| Error::new(ErrorKind::Driver, "the stream is closed"))?;
        self.context.run(|api| calls(api, raw))
    }

    /// Keeps the stream from being destroyed during `call`, if it still exists.
    pub(crate) fn holding<T>(&self, call: impl FnOnce() -> T) -> T {
        let _open = self.raw.read_recursive();
        call()
    }

    /// Works after a fault too.
    pub(crate) fn unregister_allocator(&self) -> Result<()> {
        let raw = self.raw.read_recursive();
        raw.map_or(Ok(()), |raw| self.context.run(|api| api.unregister_allocator(raw)))
    }

    /// Blocks until the stream's work can no longer touch memory, and says how it ended.
    pub(crate) fn settle(&self) -> Result<()> {
        if !self.drain_or_abort() {
            // The 310P cannot abort. Destroying a stream is the one other call that outwaits it.
            self.close();
        }
        self.context.check()
    }

    /// As [`Self::settle`], but answers `None` rather than wait for a user of the stream to leave,
    /// since the caller may be that user.
    pub(crate) fn try_settle(&self) -> Option<Result<()>> {
        if !self.drain_or_abort() {
            self.destroy(self.raw.try_write()?.take());
        }
        Some(self.context.check())
    }

    /// Whether the work is known to be over.
    fn drain_or_abort(&self) -> bool {
        let raw = self.raw.read_recursive();
        let Some(raw) = *raw else { return true };
        // SAFETY: the lock holds the stream open.
        let Err(error) = self.context.run(|api| unsafe { api.synchronize_stream(raw) }) else {
            return true;
        };
        // A fault on any stream ends that wait early, while a task of this one may still run.
        self.context.latch(error);
        // SAFETY: as above.
        self.context.run(|api| unsafe { api.abort_stream(raw) }).is_ok()
    }

    /// Gives the stream up. Later calls on it fail.
    pub(crate) fn close(&self) {
        // Locked throughout, so that nobody finds it closed before its work has ended.
        self.destroy(self.raw.write().take());
    }

    fn destroy(&self, raw: Option<Raw>) {
        let Some(raw) = raw.filter(|_| self.owner == Ownership::Backend) else { return };
        self.context.release(|api| {
            // ACL would leave the entry behind for the next stream at this address.
            let _ = api.unregister_allocator(raw);
            // SAFETY: the stream is ours and out of everyone's reach. The manual wants the wait,
            // whose error is the context's fault again.
            unsafe {
                let _ = api.synchronize_stream(raw);
                api.destroy_stream(raw)
            }
        });
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.close();
    }
}

//! A context, and the first fault in it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once, OnceLock};

use hal_core::{Error, Result};

use super::current::{self, Restore};
use super::graph_stock::GraphStock;
use super::stopping::Running;
use super::{Ownership, report};
use crate::call::{Api, Raw, is_fault};
use crate::exit::EXIT;
use crate::fork;

pub(crate) struct Context {
    api: &'static Api,
    raw: Raw,
    device: i32,
    owner: Ownership,
    fault: OnceLock<Error>,
    pub(super) running: Arc<Running>,
    pub(super) graphs: Arc<GraphStock>,
    keeps_memory: AtomicBool,
}

impl Context {
    fn new(api: &'static Api, raw: Raw, device: i32, owner: Ownership) -> Arc<Self> {
        let (fault, running, graphs, keeps_memory) = Default::default();
        Arc::new(Self { api, raw, device, owner, fault, running, graphs, keeps_memory })
    }

    /// A private context, whose failure mode and faults are nobody else's.
    pub(crate) fn create(api: &'static Api, device: i32) -> Result<Arc<Self>> {
        let _restore = Restore::capture(api);
        let context = Self::new(api, api.create_context(device)?, device, Ownership::Backend);
        current::add_private(&context);
        // The first context may load more libraries, with destructors of their own.
        static FIRST: Once = Once::new();
        FIRST.call_once(|| EXIT.close_at_exit());
        // So may any later call.
        EXIT.close_before_exit_handlers();
        Ok(context)
    }

    /// # Safety
    /// The context outlives the result.
    pub(crate) unsafe fn borrow(api: &'static Api, raw: Raw) -> Result<Arc<Self>> {
        // SAFETY: the caller vouches for the context.
        let _restore = unsafe { Restore::after_switching(api, raw) }?;
        Ok(Self::new(api, raw, api.current_device()?, Ownership::Application))
    }

    /// The library, for calls that need no context.
    pub(crate) fn api(&self) -> &'static Api {
        self.api
    }

    pub(crate) fn raw(&self) -> Raw {
        self.raw
    }

    pub(crate) fn device(&self) -> i32 {
        self.device
    }

    /// Whether the backend made the context, and so shares it with no application.
    pub(crate) fn is_private(&self) -> bool {
        self.owner == Ownership::Backend
    }

    /// Gives up every graph, and waits until ACL has the streams of the idle ones back.
    pub(super) fn give_up_graphs(&self) {
        self.running.queues().iter().for_each(|queue| queue.replays().give_up());
        self.graphs.wait_for_destructions();
    }

    /// Leaves no thread that destroys a graph, so that the context goes with its last user.
    pub(crate) fn close_graphs(&self) {
        if !fork::is_child() {
            self.graphs.close();
        }
    }

    /// Makes calls with this context current. A fault is returned once the streams have stopped.
    #[inline]
    pub(crate) fn run<T>(&self, calls: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        self.call(calls).inspect_err(|_| self.stop_if_failed())
    }

    /// As [`Self::run`], for a caller that stops the streams itself. ACL may report a fault only
    /// once, to whichever call comes next, so every one is latched here.
    #[inline]
    pub(crate) fn call<T>(&self, calls: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        fork::check()?;
        // SAFETY: the context lives as long as `self`.
        let restore = unsafe { Restore::after_switching(self.api, self.raw) };
        let outcome = restore.and_then(|_restore| calls(self.api));
        outcome.map_err(|error| if is_fault(&error) { self.latch(error) } else { error })
    }

    /// As [`Self::call`], for a `Drop`, which has nobody to tell of a failure.
    pub(crate) fn release(&self, calls: impl FnOnce(&'static Api) -> Result<()>) {
        if fork::is_child() {
            return;
        }
        // SAFETY: the context lives as long as `self`. Most releases work without it.
        let _restore = unsafe { Restore::after_switching(self.api, self.raw) };
        report(calls(self.api));
    }

    /// As [`Self::release`], for memory or code that queued work may have used.
    pub(super) fn release_memory(&self, calls: impl FnOnce(&'static Api) -> Result<()>) {
        if !self.keeps_memory.load(SeqCst) {
            self.release(calls);
        }
    }

    /// As [`Self::release_memory`], for addresses that a graph may name.
    ///
    /// # Safety
    /// All work on them has ended, and none will be queued.
    pub(super) unsafe fn release_range(
        &self,
        (start, size): (Raw, usize),
        calls: impl FnOnce(&'static Api) -> Result<()>,
    ) {
        if !fork::is_child() && !self.keeps_memory.load(SeqCst) {
            let start = start.address();
            // SAFETY: the caller makes the same promise.
            unsafe { self.graphs.destroy_users_of(&(start..start + size as u64)) };
            self.release_memory(calls);
        }
    }

    /// Releases no memory from now on, because a stream that cannot be stopped may still use it.
    pub(super) fn keep_memory(&self) {
        self.keeps_memory.store(true, SeqCst);
    }

    /// Fails the context for good, and returns the first error that did.
    #[cold]
    pub(super) fn latch(&self, error: Error) -> Error {
        self.fault.get_or_init(|| error).clone()
    }

    pub(super) fn stop_if_failed(&self) {
        if self.fault.get().is_some() {
            self.running.stop(None, None);
        }
    }

    /// Fails once the context has. Its streams may still be running.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        fork::check()?;
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.owner == Ownership::Backend && !fork::is_child() {
            let _restore = Restore::capture(self.api);
            // SAFETY: the context is ours, and everything made in it holds a reference to it.
            let destroyed = unsafe { self.api.destroy_context(self.raw) };
            current::remove_private(self);
            report(destroyed);
        }
    }
}

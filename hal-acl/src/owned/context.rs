//! A context, and the first fault in it.

use std::sync::{Arc, OnceLock, Weak};

use hal_core::{Error, Result};
use parking_lot::RwLock;

use super::Ownership;
use crate::call::{Api, Raw, is_fault};

pub(crate) struct Context {
    api: &'static Api,
    raw: Raw,
    device: i32,
    owner: Ownership,
    fault: OnceLock<Error>,
}

/// The contexts that the backend made and has not yet destroyed.
static PRIVATE: RwLock<Vec<(Raw, Weak<Context>)>> = RwLock::new(Vec::new());

/// Gives the thread its previous context back. ACL cannot go back to having none, so a thread
/// that had none keeps ours.
struct Restore {
    api: &'static Api,
    previous: Raw,
    /// A context that was left on this thread in that way could be closed by another meanwhile.
    _kept: Option<Arc<Context>>,
}

impl Restore {
    fn capture(api: &'static Api) -> Option<Self> {
        let private = PRIVATE.read();
        let previous = api.current_context()?;
        let kept = match private.iter().find(|(raw, _)| *raw == previous) {
            Some((_, context)) => Some(context.upgrade()?),
            None => None,
        };
        Some(Self { api, previous, _kept: kept })
    }

    /// # Safety
    /// The context is alive.
    #[inline]
    unsafe fn after_switching(api: &'static Api, context: Raw) -> Result<Option<Self>> {
        if api.current_context() == Some(context) {
            return Ok(None);
        }
        let restore = Self::capture(api);
        // SAFETY: the caller vouches for the context.
        unsafe { api.set_current_context(context) }.map(|()| restore)
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        // SAFETY: ours is kept alive, and the application's is in use by the thread that called us.
        report(unsafe { self.api.set_current_context(self.previous) });
    }
}

impl Context {
    /// A private context, whose failure mode and faults are nobody else's.
    pub(crate) fn create(api: &'static Api, device: i32) -> Result<Arc<Self>> {
        let _restore = Restore::capture(api);
        let raw = api.create_context(device)?;
        let context =
            Arc::new(Self { api, raw, device, owner: Ownership::Backend, fault: OnceLock::new() });
        PRIVATE.write().push((raw, Arc::downgrade(&context)));
        Ok(context)
    }

    /// # Safety
    /// The context outlives the result.
    pub(crate) unsafe fn borrow(api: &'static Api, raw: Raw) -> Result<Arc<Self>> {
        // SAFETY: the caller vouches for the context.
        let _restore = unsafe { Restore::after_switching(api, raw) }?;
        let device = api.current_device()?;
        Ok(Arc::new(Self {
            api,
            raw,
            device,
            owner: Ownership::Application,
            fault: OnceLock::new(),
        }))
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

    /// Makes calls with this context current. ACL may report a fault only once, to whichever call
    /// comes next, so every one is latched here.
    #[inline]
    pub(crate) fn run<T>(&self, calls: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        // SAFETY: the context lives as long as `self`.
        let restore = unsafe { Restore::after_switching(self.api, self.raw) };
        let outcome = restore.and_then(|_restore| calls(self.api));
        outcome.map_err(|error| if is_fault(&error) { self.latch(error) } else { error })
    }

    /// As [`Self::run`], for a `Drop`, which has nobody to tell of a failure.
    pub(crate) fn release(&self, calls: impl FnOnce(&'static Api) -> Result<()>) {
        // SAFETY: the context lives as long as `self`. Most releases work without it.
        let _restore = unsafe { Restore::after_switching(self.api, self.raw) };
        report(calls(self.api));
    }

    /// Fails the context for good, and returns the first error that did.
    #[cold]
    pub(super) fn latch(&self, error: Error) -> Error {
        self.fault.get_or_init(|| error).clone()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.owner == Ownership::Backend {
            let _restore = Restore::capture(self.api);
            let mut private = PRIVATE.write();
            private.retain(|(raw, _)| *raw != self.raw);
            // SAFETY: the context is ours, and everything made in it holds a reference to it.
            report(unsafe { self.api.destroy_context(self.raw) });
        }
    }
}

fn report(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "ACL failed to clean up");
    }
}

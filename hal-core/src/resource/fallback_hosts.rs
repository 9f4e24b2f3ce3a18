//! The hosts that run kernels in a device's place.
//!
//! Each device opens its own, so that its time limit and its strict mode apply to them, and the
//! program's settings on another handle of the host do not.

use std::any::{Any, TypeId};
use std::time::Duration;

use super::device::DeviceHandle;
use crate::backend::Backend;
use crate::error::Result;
use crate::sync::{Mutex, rank};

/// The backend that a module names as its fallback.
pub(crate) struct Fallback {
    backend: Box<dyn Backend>,
    backend_type: TypeId,
}

impl Fallback {
    pub(crate) fn new(backend: impl Backend + 'static) -> Self {
        Self { backend_type: backend.type_id(), backend: Box::new(backend) }
    }
}

#[derive(Default)]
pub(crate) struct FallbackHosts(Mutex<State, rank::Handle>);

#[derive(Default)]
struct State {
    /// By the type and the name of their backends.
    hosts: Vec<((TypeId, String), DeviceHandle)>,
    launch_limit: Option<Duration>,
}

impl FallbackHosts {
    /// The host of `fallback`, which is opened for `owner` if this is its first use.
    pub(crate) fn get(&self, owner: &DeviceHandle, fallback: &Fallback) -> Result<DeviceHandle> {
        owner.state().check_process()?;
        let key = (fallback.backend_type, fallback.backend.name().to_owned());
        let find = |state: &State| {
            let mut usable = state.hosts.iter().filter(|(_, host)| !host.is_lost());
            usable.find(|(known, _)| *known == key).map(|(_, host)| host.clone())
        };
        if let Some(host) = find(&self.0.lock()) {
            return Ok(host);
        }
        let opened = DeviceHandle::open(fallback.backend.open(0)?, Some(owner))?;
        let mut state = self.0.lock();
        // Another thread may have opened one meanwhile. Ours is then dropped after the lock.
        Ok(find(&state).unwrap_or_else(|| {
            opened.state().set_launch_limit(state.launch_limit);
            state.hosts.push((key, opened.clone()));
            opened.clone()
        }))
    }

    pub(crate) fn set_launch_limit(&self, limit: Option<Duration>) {
        let mut state = self.0.lock();
        state.launch_limit = limit;
        state.hosts.iter().for_each(|(_, host)| host.state().set_launch_limit(limit));
    }

    pub(crate) fn all(&self) -> Vec<DeviceHandle> {
        self.0.lock().hosts.iter().map(|(_, host)| host.clone()).collect()
    }
}

//! The modules that a device has built, by their source.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::native::{CompiledKernel, Module};
use crate::schedule::DeviceState;
use crate::source::ModuleSource;
use crate::sync::{Mutex, rank, unranked};

/// A backend's module and its kernels.
pub(crate) struct BuiltModule {
    pub(crate) kernels: Vec<Arc<CompiledKernel>>,
    pub(crate) native: Arc<dyn Module>,
    pub(crate) device_state: Arc<DeviceState>,
}

impl Drop for BuiltModule {
    fn drop(&mut self) {
        // A launch holds no reference to its kernel, because threads would contend for the count.
        // So the kernels have to outlive all work that is queued now.
        let remains = (std::mem::take(&mut self.kernels), Arc::clone(&self.native));
        self.device_state.after_queued_work(move || drop(remains));
    }
}

/// It is locked during a build. Threads that load the same source then build it only once, and
/// loads of other sources go on.
type BuildSlot = Arc<Mutex<Option<Arc<BuiltModule>>, rank::ModuleBuild>>;

#[derive(Default)]
pub(crate) struct ModuleCache(Mutex<HashMap<ModuleSource, BuildSlot>, rank::ModuleCache>);

impl ModuleCache {
    /// Beyond this many, builds that no handle uses are dropped.
    const CAPACITY: usize = 1024;

    pub(crate) fn get_or_build(
        &self,
        key: ModuleSource,
        build: impl FnOnce() -> Result<Arc<BuiltModule>>,
    ) -> Result<Arc<BuiltModule>> {
        if self.0.lock().len() >= Self::CAPACITY {
            self.evict_unused();
        }
        let slot = Arc::clone(self.0.lock().entry(key).or_default());
        let mut slot = slot.lock();
        match &*slot {
            Some(built) => Ok(Arc::clone(built)),
            None => Ok(Arc::clone(slot.insert(unranked(build)?))),
        }
    }

    pub(crate) fn evict_unused(&self) {
        let is_unused = |slot: &BuildSlot| {
            Arc::strong_count(slot) == 1
                && slot.lock().as_ref().is_none_or(|built| Arc::strong_count(built) == 1)
        };
        // Collected, because host kernels are user code and must not be dropped under the lock.
        let evicted: Vec<_> = self.0.lock().extract_if(|_, slot| is_unused(slot)).collect();
        drop(evicted);
    }
}

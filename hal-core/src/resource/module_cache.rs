//! The modules that a device has built, by their source.
//!
//! Each loaded module holds a lease on its entry. An entry whose last lease ends joins a queue of
//! unused builds, and the oldest of those is dropped when there are too many. No call goes through
//! the entries, so none gets slower as more modules are loaded.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Deref;
use std::sync::Arc;

use crate::error::Result;
use crate::native::{CompiledKernel, Module};
use crate::properties::Feature;
use crate::schedule::DeviceState;
use crate::source::{ModuleSource, Signature};
use crate::sync::{Mutex, ProcessLocal, rank, unranked};

/// The most builds that are kept while no handle uses them.
const MAX_UNUSED: usize = 1024;

/// A backend's module and its kernels.
pub(crate) struct BuiltModule {
    name: Arc<str>,
    pub(crate) signatures: Arc<[Signature]>,
    /// One for each signature.
    kernels: Vec<KernelSlot>,
    pub(crate) native: Arc<dyn Module>,
    device_state: Arc<DeviceState>,
}

/// It is locked while its kernel is built, so that happens once and holds up no other kernel.
type KernelSlot = Mutex<Option<Answer>, rank::ModuleBuild>;

/// A kernel, or the backend's refusal of it for want of 16-bit floats.
type Answer = Result<Arc<CompiledKernel>>;

impl BuiltModule {
    /// Builds all the kernels now, unless that `is_deferred` to [`Self::kernel`].
    pub(crate) fn new(
        native: Arc<dyn Module>,
        source: &ModuleSource,
        is_deferred: bool,
        device_state: &Arc<DeviceState>,
    ) -> Result<Self> {
        let (name, signatures) = (Arc::from(source.name()), source.signatures());
        let answer =
            |signature| (!is_deferred).then(|| ask(&*native, &name, signature)).transpose();
        let kernels = signatures.iter().map(|signature| answer(signature).map(Mutex::new));
        let (kernels, device_state) = (kernels.collect::<Result<_>>()?, Arc::clone(device_state));
        Ok(Self { name, signatures: signatures.into(), kernels, native, device_state })
    }

    /// The kernel at that position, which is built if this is its first use.
    pub(crate) fn kernel(&self, index: usize) -> Result<Arc<CompiledKernel>> {
        let mut slot = self.kernels[index].lock();
        match &mut *slot {
            Some(answer) => answer.clone(),
            empty => empty
                .insert(unranked(|| ask(&*self.native, &self.name, &self.signatures[index]))?)
                .clone(),
        }
    }
}

/// Fails with the errors that are not kept, since another try may go better.
fn ask(module: &dyn Module, name: &Arc<str>, signature: &Signature) -> Result<Answer> {
    match module.kernel(signature) {
        Ok(native) => Ok(Ok(Arc::new(CompiledKernel {
            module: Arc::clone(name),
            native,
            signature: signature.clone(),
        }))),
        Err(error) if error.feature() == Some(Feature::F16) => Ok(Err(error)),
        Err(error) => Err(error),
    }
}

impl Drop for BuiltModule {
    fn drop(&mut self) {
        // A launch holds no reference to its kernel, because threads would contend for the count.
        // So the kernels have to outlive all work that is queued now.
        let remains = (std::mem::take(&mut self.kernels), Arc::clone(&self.native));
        self.device_state.after_queued_work(move || drop(remains));
    }
}

/// A loaded module's share of a build. The cache keeps the build at least as long as this lives.
pub(crate) struct SharedBuild {
    built: Arc<BuiltModule>,
    _lease: Option<ProcessLocal<Lease>>,
}

/// For a build that is not in the cache.
impl From<Arc<BuiltModule>> for SharedBuild {
    fn from(built: Arc<BuiltModule>) -> Self {
        Self { built, _lease: None }
    }
}

impl Deref for SharedBuild {
    type Target = BuiltModule;

    fn deref(&self) -> &BuiltModule {
        &self.built
    }
}

/// A source with its hash, so that a long source is hashed once for each load, outside the lock.
#[derive(PartialEq, Eq)]
struct Key {
    hash: u64,
    source: ModuleSource,
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

/// It is locked during a build. Threads that load the same source then build it only once, and
/// loads of other sources go on.
type BuildSlot = Arc<Mutex<Option<Arc<BuiltModule>>, rank::ModuleBuild>>;

#[derive(Default)]
struct Entry {
    slot: BuildSlot,
    leases: usize,
    /// Its place in [`Entries::unused`], while it has no lease.
    unused_since: Option<u64>,
}

/// Whatever is removed from here is dropped after the lock is released, because host kernels are
/// the user's code.
#[derive(Default)]
struct Entries {
    by_source: HashMap<Arc<Key>, Entry>,
    /// The entries without a lease, in the order in which they lost their last one.
    unused: BTreeMap<u64, Arc<Key>>,
    clock: u64,
}

impl Entries {
    fn remove_oldest_unused(&mut self) -> Option<(Arc<Key>, Entry)> {
        let (_, key) = self.unused.pop_first()?;
        self.by_source.remove_entry(&key)
    }

    /// Ends one lease, and returns the entry that this evicts.
    fn release(&mut self, key: &Arc<Key>) -> Option<(Arc<Key>, Entry)> {
        let entry = self.by_source.get_mut(key)?;
        entry.leases -= 1;
        if entry.leases > 0 {
            return None;
        }
        // Only a thread with a lease builds, so this lock is free. An empty slot's build failed.
        if entry.slot.lock().is_none() {
            return self.by_source.remove_entry(key);
        }
        self.clock += 1;
        entry.unused_since = Some(self.clock);
        self.unused.insert(self.clock, Arc::clone(key));
        if self.unused.len() > MAX_UNUSED { self.remove_oldest_unused() } else { None }
    }
}

/// Counts as one use of an entry, from before its build until the loaded module is dropped.
struct Lease {
    entries: Arc<Mutex<Entries, rank::ModuleCache>>,
    key: Arc<Key>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let evicted = self.entries.lock().release(&self.key);
        drop(evicted);
    }
}

#[derive(Default)]
pub(crate) struct ModuleCache {
    entries: Arc<Mutex<Entries, rank::ModuleCache>>,
    hasher: RandomState,
}

impl ModuleCache {
    /// Builds the source, unless the cache has a build that missed no change to an included file.
    pub(crate) fn get_or_build(
        &self,
        source: ModuleSource,
        build: impl FnOnce() -> Result<Arc<BuiltModule>>,
    ) -> Result<SharedBuild> {
        // The slot is unlocked before the lease ends, also when the build fails or panics.
        let (lease, slot) = self.lease(source);
        let mut slot = slot.lock();
        let built = match &*slot {
            Some(built) if unranked(|| built.native.is_current()) => Arc::clone(built),
            _ => unranked(build)?,
        };
        let outdated = slot.replace(Arc::clone(&built));
        drop(slot);
        drop(outdated);
        Ok(SharedBuild { built, _lease: Some(ProcessLocal::new(lease)) })
    }

    fn lease(&self, source: ModuleSource) -> (Lease, BuildSlot) {
        let key = Arc::new(Key { hash: self.hasher.hash_one(&source), source });
        let Entries { by_source, unused, .. } = &mut *self.entries.lock();
        let entry = by_source.entry(key);
        // The lease gets the map's own key, which compares equal by its address alone.
        let key = Arc::clone(entry.key());
        let entry = entry.or_default();
        entry.leases += 1;
        if let Some(since) = entry.unused_since.take() {
            unused.remove(&since);
        }
        (Lease { entries: Arc::clone(&self.entries), key }, Arc::clone(&entry.slot))
    }

    pub(crate) fn evict_unused(&self) {
        let mut entries = self.entries.lock();
        let evicted: Vec<_> = std::iter::from_fn(|| entries.remove_oldest_unused()).collect();
        drop(entries);
        drop(evicted);
    }
}

//! The profiles that are being taken on a device.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::profile::{Profile, ProfileEntry};
use super::slice::{Category, Slice};
use crate::sync::{Mutex, rank};

/// The times that one profile has so far, by name and module. A range has no module.
#[derive(Default)]
pub(crate) struct Samples(Mutex<BTreeMap<Key, Vec<Duration>>, rank::Leaf>);

type Key = (String, Option<Arc<str>>);

impl Samples {
    pub(super) fn add(&self, slice: &Slice, duration: Duration) {
        let module = match slice {
            Slice { kernel: Some(kernel), .. } => Some(Arc::clone(&kernel.module)),
            Slice { category: Category::Range, .. } => None,
            _ => return,
        };
        self.0.lock().entry((slice.name.clone(), module)).or_default().push(duration);
    }

    pub(crate) fn take_profile(&self) -> Profile {
        let samples = std::mem::take(&mut *self.0.lock()).into_iter();
        let entries = samples
            .map(|((name, module), times)| ProfileEntry::new(&name, module.as_deref(), times));
        let (kernels, ranges) = entries.partition(|entry| entry.module.is_some());
        Profile::new(kernels, ranges)
    }
}

/// A device shares this with its fallback hosts, so that their kernels count as its own.
#[derive(Default)]
pub(crate) struct OpenProfiles {
    has_any: AtomicBool,
    all: Mutex<Vec<Arc<Samples>>, rank::Leaf>,
}

impl OpenProfiles {
    #[inline]
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Ordering::Relaxed)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Samples>> {
        self.all.lock().clone()
    }

    pub(crate) fn open(&self) -> Arc<Samples> {
        let (samples, mut all) = (Arc::default(), self.all.lock());
        all.push(Arc::clone(&samples));
        self.has_any.store(true, Ordering::Relaxed);
        samples
    }

    /// Steps that were accepted meanwhile still count when they end.
    pub(crate) fn close(&self, samples: &Arc<Samples>) {
        let mut all = self.all.lock();
        all.retain(|open| !Arc::ptr_eq(open, samples));
        self.has_any.store(!all.is_empty(), Ordering::Relaxed);
    }
}

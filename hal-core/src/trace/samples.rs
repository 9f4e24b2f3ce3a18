//! The profiles that are being taken on a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::profile::{Durations, Profile};
use super::slice::{Category, Slice};
use crate::sync::{Mutex, rank};

/// The times that one profile has so far: those of kernels, then those of ranges.
#[derive(Default)]
pub(crate) struct Samples(Mutex<[Durations; 2], rank::Leaf>);

impl Samples {
    pub(super) fn add(&self, slice: &Slice, duration: Duration) {
        let table = match slice {
            Slice { grid: Some(_), .. } => 0,
            Slice { category: Category::Range, .. } => 1,
            _ => return,
        };
        self.0.lock()[table].entry(slice.name.clone()).or_default().push(duration);
    }

    pub(crate) fn take_profile(&self) -> Profile {
        let [kernels, ranges] = std::mem::take(&mut *self.0.lock());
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

//! A stream's timeline, which a renewal replaces.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use crate::schedule::Timeline;
use crate::sync::{Mutex, rank};

/// Most streams are never renewed, and reach their timeline with no lock and no reference count.
#[derive(Clone)]
pub(crate) struct CurrentTimeline {
    first: Arc<Timeline>,
    renewed: Arc<OnceLock<Mutex<Arc<Timeline>, rank::Leaf>>>,
}

impl CurrentTimeline {
    pub(super) fn new(first: Arc<Timeline>) -> Self {
        Self { first, renewed: Arc::default() }
    }

    #[inline]
    pub(crate) fn get(&self) -> Cow<'_, Arc<Timeline>> {
        match self.renewed.get() {
            // In a forked child the lock may be held for good, and any timeline refuses all calls.
            Some(latest) if !self.first.is_inherited() => Cow::Owned(Arc::clone(&latest.lock())),
            _ => Cow::Borrowed(&self.first),
        }
    }

    /// Whether it has a clone, which only lenders and their loans hold.
    pub(crate) fn has_borrowers(&self) -> bool {
        Arc::strong_count(&self.renewed) > 1
    }

    /// The caller still holds the old one, so that it is not dropped under the lock.
    pub(crate) fn replace(&self, new: Arc<Timeline>) {
        let latest = self.renewed.get_or_init(|| Mutex::new(Arc::clone(&new)));
        *latest.lock() = new;
    }
}

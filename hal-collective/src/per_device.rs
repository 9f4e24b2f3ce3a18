//! State that all communicators of one device share.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// It goes by the device's id, since a device can be open through several handles.
pub(crate) struct PerDevice<T>(Mutex<BTreeMap<String, Arc<T>>>);

impl<T: Default> PerDevice<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn get(&self, id: String) -> Arc<T> {
        Arc::clone(self.0.lock().entry(id).or_default())
    }
}

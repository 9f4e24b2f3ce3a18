//! A list that keeps none of its members alive.

use std::sync::{Arc, Weak};

use super::{Mutex, rank};

pub(crate) struct WeakList<T: ?Sized>(Mutex<Vec<Weak<T>>, rank::Leaf>);

impl<T: ?Sized> Default for WeakList<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: ?Sized> WeakList<T> {
    pub(crate) fn add(&self, member: Weak<T>) {
        let mut members = self.0.lock();
        // Sweeping only instead of growing keeps this cheap however many come and go.
        if members.len() == members.capacity() {
            members.retain(|member| member.strong_count() > 0);
        }
        members.push(member);
    }

    /// The members that are alive, which the caller uses with the list unlocked.
    pub(crate) fn alive(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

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
        if members.len() == members.capacity() {
            members.retain(|member| member.strong_count() > 0);
            // Leaving room for as many again spreads the cost of a sweep over that many additions.
            let alive = members.len();
            members.reserve(alive);
        }
        members.push(member);
    }

    /// The members that are alive, which the caller uses with the list unlocked.
    pub(crate) fn alive(&self) -> Vec<Arc<T>> {
        let (mut members, mut alive) = (self.0.lock(), Vec::new());
        members.retain(|member| member.upgrade().map(|member| alive.push(member)).is_some());
        alive
    }

    /// As [`Self::alive`], and empties the list.
    pub(crate) fn take(&self) -> Vec<Arc<T>> {
        self.0.lock().drain(..).filter_map(|member| member.upgrade()).collect()
    }
}

#[cfg(all(test, not(hal_shuttle)))]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_leaves_room_for_many_additions_and_a_walk_forgets_the_dead() {
        let list = WeakList::default();
        let kept: Vec<_> = (0..1023).map(Arc::new).collect();
        kept.iter().for_each(|member| list.add(Arc::downgrade(member)));
        (0..500).for_each(|number| list.add(Arc::downgrade(&Arc::new(number))));
        assert!(list.0.lock().len() > 1500, "the list was swept again and again");
        assert_eq!(list.alive(), kept);
        assert_eq!(list.0.lock().len(), kept.len());
    }
}

//! A set of slab keys that is cheap enough to update on every allocation.

use std::collections::VecDeque;

/// A queue without duplicates. Its owner notes here which slots have changed, and looks at them
/// only when it must. Adding a key that is already there costs one load.
#[derive(Default)]
pub(super) struct KeySet {
    queue: VecDeque<usize>,
    is_member: Vec<bool>,
}

impl KeySet {
    /// Says whether the key is new.
    #[inline]
    pub(super) fn insert(&mut self, key: usize) -> bool {
        let is_new = self.is_member.get(key) != Some(&true);
        if is_new {
            self.push(key);
        }
        is_new
    }

    #[cold]
    fn push(&mut self, key: usize) {
        if key >= self.is_member.len() {
            self.is_member.resize(key + 1, false);
        }
        self.is_member[key] = true;
        self.queue.push_back(key);
    }

    /// Removes the key that has been there longest.
    pub(super) fn pop(&mut self) -> Option<usize> {
        self.queue.pop_front().inspect(|&key| self.is_member[key] = false)
    }
}

//! Finds one shard's live buffers by address, size or age.
//!
//! Ordered sets would double the cost of an allocation. So an allocation or a drop only notes
//! which slot has changed, and the next query brings the sets up to date.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::alloc::key_set::KeySet;
use crate::visits;

/// After this many new slots the sets are updated without a query, so that the first query of a
/// large program does not have to sort all of its buffers.
const BATCH: usize = 64;

/// What the sets know of one buffer.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Indexed {
    pub(super) address: u64,
    pub(super) size: usize,
    pub(super) epoch: u64,
}

impl Indexed {
    /// The number of bits in the size.
    fn width(&self) -> u32 {
        usize::BITS - self.size.leading_zeros()
    }
}

/// The last part of each set's items is the buffer's slot.
#[derive(Default)]
pub(super) struct Index {
    changed: KeySet,
    slots: Vec<Option<Indexed>>,
    /// External buffers may overlap, so the nearest one below an address need not be the one that
    /// holds it. Among buffers of one width, however, only a few can start near enough.
    by_width_and_address: BTreeSet<(u32, u64, usize)>,
    by_size: BTreeSet<(Reverse<usize>, u64, usize)>,
    by_epoch: BTreeSet<(u64, usize)>,
}

impl Index {
    /// Notes that a slot was filled or emptied. Says whether it is time for an update.
    #[inline]
    pub(super) fn note_change(&mut self, slot: usize) -> bool {
        self.changed.insert(slot) && slot >= self.slots.len() + BATCH
    }

    /// Takes in the changed slots, whose contents `current` gives.
    pub(super) fn update(&mut self, current: impl Fn(usize) -> Option<Indexed>) {
        while let Some(slot) = self.changed.pop() {
            visits::count(1);
            if slot >= self.slots.len() {
                self.slots.resize(slot + 1, None);
            }
            let new = current(slot);
            let old = std::mem::replace(&mut self.slots[slot], new);
            if old == new {
                continue;
            }
            if let Some(old) = old {
                self.by_width_and_address.remove(&(old.width(), old.address, slot));
                self.by_size.remove(&(Reverse(old.size), old.address, slot));
                self.by_epoch.remove(&(old.epoch, slot));
            }
            if let Some(new) = new {
                self.by_width_and_address.insert((new.width(), new.address, slot));
                self.by_size.insert((Reverse(new.size), new.address, slot));
                self.by_epoch.insert((new.epoch, slot));
            }
        }
    }

    /// The slot of a buffer that holds `address`.
    pub(super) fn holding(&self, address: u64) -> Option<usize> {
        let set = &self.by_width_and_address;
        let wider = |width: &u32| set.range((width + 1, 0, 0)..).next().map(|item| item.0);
        std::iter::successors(wider(&0), wider).find_map(|width| {
            let lowest = address.saturating_sub(u64::MAX >> (u64::BITS - width));
            let near = set.range((width, lowest, 0)..=(width, address, usize::MAX));
            near.rev().map(|&(.., slot)| slot).find(|&slot| {
                visits::count(1);
                self.slots[slot].is_some_and(|buffer| address - buffer.address < buffer.size as u64)
            })
        })
    }

    pub(super) fn largest_first(&self) -> impl Iterator<Item = usize> {
        self.by_size.iter().map(|&(.., slot)| slot)
    }

    /// The slots that were filled in `epoch` or later.
    pub(super) fn since(&self, epoch: u64) -> impl Iterator<Item = usize> {
        self.by_epoch.range((epoch, 0)..).map(|&(_, slot)| slot)
    }
}

//! The parts of an arena that have no memory behind them.

use std::collections::{BTreeMap, BTreeSet};

use crate::alloc::block::Block;

#[derive(Default)]
pub(super) struct Holes {
    by_offset: BTreeMap<usize, Block>,
    /// Each hole's size and offset.
    by_size: BTreeSet<(usize, usize)>,
}

impl Holes {
    /// Adds a hole, and merges it with its neighbours.
    pub(super) fn insert(&mut self, mut hole: Block) {
        let below = self.by_offset.range(..hole.offset()).next_back();
        let before = below.filter(|(_, below)| below.precedes(&hole)).map(|(&offset, _)| offset);
        if let Some(before) = before.and_then(|offset| self.remove(offset)) {
            hole = before.joined(hole);
        }
        if let Some(after) = self.remove(hole.offset() + hole.size()) {
            hole = hole.joined(after);
        }
        self.by_size.insert((hole.size(), hole.offset()));
        self.by_offset.insert(hole.offset(), hole);
    }

    pub(super) fn remove(&mut self, offset: usize) -> Option<Block> {
        let hole = self.by_offset.remove(&offset)?;
        self.by_size.remove(&(hole.size(), offset));
        Some(hole)
    }

    /// The holes to try for `size` bytes: the lowest few, which may do with less because they
    /// extend a free block, and then the smallest that is large enough by itself.
    pub(super) fn candidates(&self, size: usize) -> impl Iterator<Item = &Block> {
        const LOWEST: usize = 8;
        let large_enough = self.by_size.range((size, 0)..).take(1);
        let others = large_enough.chain(self.by_size.last()).map(|(_, at)| &self.by_offset[at]);
        self.by_offset.values().take(LOWEST).chain(others)
    }
}

//! The ranges of one allocation that the host holds guards on.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use smallvec::SmallVec;

use super::history::overlap;
use crate::source::Access;
use crate::visits;

/// Every operation takes time in proportion to the logarithm of the number of guards at most.
#[derive(Default)]
pub(super) struct Guards {
    /// The first few guards, which are usually all.
    few: SmallVec<[(Range<usize>, Access); Self::FEW]>,
    more_readers: RangeSet,
    more_writers: RangeSet,
}

impl Guards {
    const FEW: usize = 4;

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.few.is_empty() && self.more_readers.0.is_empty() && self.more_writers.0.is_empty()
    }

    /// The bytes of a guard that excludes this use, if there is one.
    pub(super) fn find_conflict(
        &self,
        range: &Range<usize>,
        access: Access,
    ) -> Option<Range<usize>> {
        visits::count(self.few.len());
        let mut few = self.few.iter().filter(|(_, held)| held.writes() || access.writes());
        few.find_map(|(guarded, _)| overlap(guarded, range).then(|| guarded.clone()))
            .or_else(|| self.more_writers.find_overlap(range))
            .or_else(|| access.writes().then(|| self.more_readers.find_overlap(range))?)
    }

    pub(super) fn add(&mut self, range: Range<usize>, access: Access) {
        if self.few.len() < Self::FEW {
            self.few.push((range, access));
        } else {
            self.more(access).insert(&range);
        }
    }

    pub(super) fn remove(&mut self, range: Range<usize>, access: Access) {
        match self.few.iter().position(|(guarded, held)| (guarded, *held) == (&range, access)) {
            Some(index) => _ = self.few.swap_remove(index),
            None => self.more(access).remove(&range),
        }
    }

    fn more(&mut self, access: Access) -> &mut RangeSet {
        if access.writes() { &mut self.more_writers } else { &mut self.more_readers }
    }
}

/// Non-empty ranges that may overlap or repeat.
///
/// Among ranges of one length, those that overlap a given range start within a known interval, so a
/// sorted map finds one in a single search. Each range is therefore stored as two *tiles* that
/// together cover it, one at each end, whose length is a power of two. A query makes one search for
/// each such length that occurs. The map's values count the repeats.
#[derive(Default)]
struct RangeSet(BTreeMap<Tile, usize>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tile {
    len: usize,
    start: usize,
    /// The start and end of the range that it is a part of.
    range: (usize, usize),
}

impl Tile {
    fn both_of(range: &Range<usize>) -> [Self; 2] {
        let len = 1 << range.len().ilog2();
        let tile = |start| Self { len, start, range: (range.start, range.end) };
        [tile(range.start), tile(range.end - len)]
    }
}

impl RangeSet {
    fn insert(&mut self, range: &Range<usize>) {
        for tile in Tile::both_of(range) {
            *self.0.entry(tile).or_default() += 1;
        }
    }

    fn remove(&mut self, range: &Range<usize>) {
        for tile in Tile::both_of(range) {
            match self.0.entry(tile) {
                Entry::Occupied(repeats) if *repeats.get() == 1 => _ = repeats.remove(),
                entry => _ = entry.and_modify(|repeats| *repeats -= 1),
            }
        }
    }

    /// The first tile of that length from `start` on, or else the first longer one.
    fn first_from(&self, len: usize, start: usize) -> Option<Tile> {
        visits::count(1);
        self.0.range(Tile { len, start, range: (0, 0) }..).next().map(|(tile, _)| *tile)
    }

    fn find_overlap(&self, range: &Range<usize>) -> Option<Range<usize>> {
        let mut len = self.0.first_key_value()?.0.len;
        loop {
            let tile = self.first_from(len, range.start.saturating_sub(len - 1))?;
            if tile.len > len {
                len = tile.len;
            } else if tile.start < range.end {
                return Some(tile.range.0..tile.range.1);
            } else {
                len = self.first_from(len + 1, 0)?.len;
            }
        }
    }
}

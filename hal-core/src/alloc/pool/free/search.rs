//! Choosing the free memory that serves a request.

use super::{Edge, FreeList, Lane, end_of, fits, padding, start_of};
use crate::alloc::allocator::Request;
use crate::alloc::block::Block;

/// How many blocks a search rejects or compares before it stops.
const CANDIDATES: usize = 64;

impl FreeList {
    /// Orders the blocks that fit, by size. The one at the frontier comes last, so that placement
    /// does not depend on how far the pool has grown, and a loop's second round repeats its first.
    fn cost(&self, key: usize) -> usize {
        let block = &self.entries[key].block;
        if Some(end_of(block)) == self.frontier { usize::MAX } else { block.size() }
    }

    fn best_in(&self, lane: Lane, request: &Request) -> Option<usize> {
        let mut frontier = None;
        for key in self.at_least(lane, request.size).take(CANDIDATES) {
            if fits(&self.entries[key].block, request) {
                if self.cost(key) < usize::MAX {
                    return Some(key);
                }
                frontier = Some(key);
            }
        }
        frontier.or_else(|| self.at_least(lane, request.size.checked_add(request.align)?).next())
    }

    fn own_lane(&self, request: &Request) -> Option<Lane> {
        request.stream.filter(|_| request.stream != self.favoured).map(Lane::of)
    }

    /// The best fit that needs no wait for another stream.
    pub(in crate::alloc::pool) fn take_best(&mut self, request: &Request) -> Option<Block> {
        let own = self.own_lane(request).and_then(|lane| self.best_in(lane, request));
        let key = match (own, self.best_in(Lane::READY, request)) {
            (Some(own), Some(ready)) if self.cost(ready) < self.cost(own) => ready,
            (own, ready) => own.or(ready)?,
        };
        let block = self.unlink(key);
        Some(self.cut_for(block, request))
    }

    /// As [`Self::take_best`], for the place closest to `near`.
    pub(in crate::alloc::pool) fn take_near(
        &mut self,
        request: &Request,
        near: u64,
    ) -> Option<Block> {
        let lanes = self.own_lane(request).into_iter().chain([Lane::READY]);
        let keys = lanes.flat_map(|lane| self.at_least(lane, request.size).take(CANDIDATES));
        let places = keys.filter_map(|key| {
            let block = &self.entries[key].block;
            let start = block.address();
            let first = start + padding(start, request.align) as u64;
            let last = start + block.size().checked_sub(request.size)? as u64;
            (first <= last).then(|| (key, near.clamp(first, last) & !(request.align as u64 - 1)))
        });
        let Some((key, address)) = places.min_by_key(|(_, address)| address.abs_diff(near)) else {
            // All candidates may have been misaligned, while a larger block fits.
            return self.take_best(request);
        };
        let block = self.unlink(key);
        let skip = (address - block.address()) as usize;
        Some(self.cut(block, skip, request.size))
    }

    /// Whether so many bytes in a row would be free if all work had ended, and are not yet.
    pub(in crate::alloc::pool) fn has_run(&self, size: usize) -> bool {
        self.runs.at_least(size, true).chain(self.runs.at_least(size, false)).next().is_some()
    }

    /// Serves `request` from several `usable` neighbours, whatever their lanes.
    pub(in crate::alloc::pool) fn take_run(
        &mut self,
        request: &Request,
        usable: impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        self.take_from_runs(request, false, &usable)
    }

    /// Serves `request` from `usable` blocks, of which at least one may be another stream's.
    pub(in crate::alloc::pool) fn take_unfinished(
        &mut self,
        request: &Request,
        usable: impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        self.take_from_runs(request, true, &usable).or_else(|| self.take_run(request, usable))
    }

    fn take_from_runs(
        &mut self,
        request: &Request,
        is_one_block: bool,
        usable: &impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        let runs = self.runs.at_least(request.size, is_one_block);
        let first = self.find_in_runs(runs, request, usable)?;
        let start = first.offset() + padding(first.address(), request.align);
        Some(self.take_range(start_of(first), start..start + request.size))
    }

    /// The first of some `usable` neighbours that together fit `request`.
    fn find_in_runs(
        &self,
        runs: impl Iterator<Item = Edge>,
        request: &Request,
        usable: &impl Fn(&Block) -> bool,
    ) -> Option<&Block> {
        let mut attempts = CANDIDATES;
        for start in runs {
            let (mut first, mut length) = (None, 0);
            for block in self.blocks_from(start) {
                length += 1;
                if !usable(block) {
                    attempts = attempts.checked_sub(length)?;
                    (first, length) = (None, 0);
                    continue;
                }
                let first = *first.get_or_insert(block);
                let size = end_of(block).1 - first.offset();
                if size.saturating_sub(padding(first.address(), request.align)) >= request.size {
                    return Some(first);
                }
            }
            attempts = attempts.checked_sub(length)?;
        }
        None
    }
}

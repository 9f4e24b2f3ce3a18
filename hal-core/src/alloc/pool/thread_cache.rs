//! One thread's recently freed blocks, which it takes again without the pool's lock.
//!
//! Small blocks lie in a set-associative cache, by their exact size. Of the large blocks it keeps
//! only one, and only when that changes no placement.

use crate::alloc::allocator::Request;
use crate::alloc::block::Block;
use crate::schedule::StreamId;

const SETS: usize = 64;
const WAYS: usize = 8;

#[derive(Default)]
pub(super) struct ThreadCache {
    /// Small blocks by a hash of their size, oldest first.
    sets: Vec<Vec<Block>>,
    /// The address of the large block that was handed out last, until another large one is freed.
    newest_large: Option<u64>,
    /// The stream that it went to.
    newest_stream: Option<StreamId>,
    /// That block, if it was freed before anything else happened. The pool would choose it again,
    /// so keeping it here changes no placement.
    large: Option<Block>,
}

/// Maps a size to an index below `slots`, which is a power of two.
#[inline]
pub(crate) fn size_hash(size: usize, slots: usize) -> usize {
    ((size as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - slots.ilog2())) as usize
}

#[inline]
fn serves(block: &Block, request: &Request) -> bool {
    block.size() == request.size
        && block.address() & (request.align as u64 - 1) == 0
        && block.is_ready_for(request.stream)
}

impl ThreadCache {
    #[inline]
    pub(super) fn take_small(&mut self, request: &Request) -> Option<Block> {
        let set = self.sets.get_mut(size_hash(request.size, SETS))?;
        let mut serving = (0..set.len()).rev().filter(|&way| serves(&set[way], request));
        let newest = serving.next()?;
        // A stream that took idle blocks while it has busy ones would leave none for the others.
        let is_busy = |way: &usize| !set[*way].is_ready_for(None);
        let way = if is_busy(&newest) { newest } else { serving.find(is_busy).unwrap_or(newest) };
        if way + 1 == set.len() { set.pop() } else { Some(set.remove(way)) }
    }

    /// Keeps the block, and returns the one that it evicts.
    #[inline]
    pub(super) fn put_small(&mut self, block: Block) -> Option<Block> {
        if self.sets.is_empty() {
            self.sets.resize_with(SETS, || Vec::with_capacity(WAYS));
        }
        let set = &mut self.sets[size_hash(block.size(), SETS)];
        let evicted = (set.len() == WAYS).then(|| set.remove(0));
        set.push(block);
        evicted
    }

    /// On a miss, the error holds the cached block, which must now go back to the free lists.
    #[inline]
    pub(super) fn take_large(&mut self, request: &Request) -> Result<Block, Option<Block>> {
        match self.large.take() {
            Some(block) if request.stream == self.newest_stream && serves(&block, request) => {
                Ok(block)
            }
            other => Err(other),
        }
    }

    pub(super) fn note_large(&mut self, block: &Block, request: &Request) {
        (self.newest_large, self.newest_stream) = (Some(block.address()), request.stream);
    }

    /// Returns the blocks that must go back to the pool.
    #[inline]
    pub(super) fn put_large(&mut self, block: Block) -> Option<(Block, Option<Block>)> {
        if self.newest_large == Some(block.address()) && self.large.is_none() {
            self.large = Some(block);
            return None;
        }
        self.newest_large = None;
        Some((block, self.large.take()))
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Block> {
        self.sets.iter_mut().flat_map(|set| set.drain(..)).chain(self.large.take())
    }
}

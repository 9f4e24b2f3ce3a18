//! A range of addresses in which a pool grows in place. All of the pool's unsafe code is here.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::free::{FreeList, padding, start_of};
use super::holes::Holes;
use crate::alloc::allocator::{AddressSpace, Request, Reservation};
use crate::alloc::block::{Block, DroppedBlocks, Owner, SegmentRef};
use crate::alloc::driver::{DriverAllocator, ReservedBytes};
use crate::error::Result;
use crate::sync::{Mutex, rank};

/// The least that is committed at once, which keeps calls to the driver rare.
const STEP: usize = 2 << 20;
/// The most that is committed at once, since a commit can only be returned whole.
const LARGEST_COMMIT: usize = 32 << 20;

/// Each commit's size and its entry in the statistics, by its offset.
type Commits = BTreeMap<usize, (usize, ReservedBytes)>;

/// A reserved range of addresses. Its uncommitted parts are *holes*. Blocks with no memory behind
/// them exist only as holes and in a [`Growth`], so none can reach a user.
pub(super) struct Arena {
    space: Box<dyn AddressSpace>,
    origin: SegmentRef,
    driver: Arc<DriverAllocator>,
    step: usize,
    /// The owner of committed blocks.
    owner: Owner,
    holes: Mutex<Holes, rank::ArenaHoles>,
    /// Shared with the segment, whose release ends the commits that are left.
    commits: Arc<Mutex<Commits, rank::ArenaCommits>>,
}

/// Addresses that one thread has set aside, and is about to commit.
pub(super) struct Growth {
    arena: Arc<Arena>,
    hole: Block,
}

/// The owner of a hole. It names no pool, so that none collects the hole if it is dropped.
fn without_pool(owner: Owner) -> Owner {
    Owner { pool: 0, ..owner }
}

impl Arena {
    pub(super) fn new(
        reservation: Reservation,
        driver: Arc<DriverAllocator>,
        owner: Owner,
        dropped: &Arc<DroppedBlocks>,
    ) -> Self {
        let Reservation { segment, space } = reservation;
        let commits = Arc::<Mutex<Commits, rank::ArenaCommits>>::default();
        let mut whole = Block::new(segment);
        whole.set_provenance(driver.device_state.id, || Arc::clone(&commits));
        whole.register_pool(owner.pool, dropped);
        whole.owner = without_pool(owner);
        let (origin, mut holes) = (whole.origin(), Holes::default());
        holes.insert(whole);
        Self {
            step: space.granularity().max(STEP),
            space,
            origin,
            driver,
            owner,
            holes: Mutex::new(holes),
            commits,
        }
    }

    /// Sets aside at most `room` bytes of a hole that can serve `request`, together with the
    /// free block before it, if that is of use.
    pub(super) fn plan_growth(
        self: &Arc<Self>,
        free: &mut FreeList,
        request: &Request,
        room: usize,
    ) -> Option<(Option<Block>, Growth)> {
        let mut holes = self.holes.lock();
        let enough = request.size.checked_add(request.align.saturating_sub(self.step))?;
        let (offset, size, extends) = holes.candidates(enough).find_map(|hole| {
            let before = free.before(hole).filter(|block| block.is_ready_for(request.stream));
            let skip = padding(before.unwrap_or(hole).address(), request.align);
            let missing =
                request.size.checked_add(skip)?.saturating_sub(before.map_or(0, Block::size));
            let size = missing.max(1).checked_next_multiple_of(self.step)?;
            (size <= hole.size().min(room)).then_some((hole.offset(), size, before.is_some()))
        })?;
        let mut hole = holes.remove(offset)?;
        if let Some(rest) = hole.try_split_off(size) {
            holes.insert(rest);
        }
        let before = if extends { free.take_before(&hole) } else { None };
        Some((before, Growth { arena: Arc::clone(self), hole }))
    }

    /// Takes the commits that are wholly free and `usable` out of the list, until `attempts` blocks
    /// have proved not to be. A commit only becomes free through a change to one of its blocks, so
    /// the blocks that have not changed since the last call are not looked at.
    pub(super) fn take_free_commits(
        &self,
        free: &mut FreeList,
        usable: impl Fn(&Block) -> bool,
        attempts: usize,
    ) -> Vec<Block> {
        let commits = self.commits.lock();
        let (mut taken, mut busy) = (Vec::new(), Vec::new());
        while busy.len() < attempts
            && let Some(start) = free.next_unswept()
        {
            let Some(block) = free.at(start).filter(|_| start.0 == self.owner.chunk) else {
                continue;
            };
            if !usable(block) {
                busy.push(start);
                continue;
            }
            let below = commits.range(..block.offset() + block.size()).rev();
            let ranges = below.map(|(&offset, &(size, _))| offset..offset + size);
            let found = ranges.take_while(|range| range.end > block.offset()).find_map(|range| {
                let mut blocks = free.covering(&range, block)?.peekable();
                let first = start_of(blocks.peek()?);
                if !blocks.all(&usable) {
                    busy.push(start);
                    return None;
                }
                Some((first, range))
            });
            // What is left of the block has changed, and so comes up again.
            taken.extend(found.map(|(first, range)| free.take_range(first, range)));
        }
        busy.into_iter().for_each(|start| free.sweep_again(start));
        taken
    }

    /// Returns a block from [`Self::take_free_commits`] to the driver, once its work has ended.
    pub(super) fn release(self: &Arc<Self>, block: Block) {
        let arena = Arc::clone(self);
        self.driver.returns.track(block, |mut block| {
            block.owner = without_pool(block.owner);
            std::mem::take(&mut block.pending).then(move || {
                arena.decommit(&block);
                arena.holes.lock().insert(block);
            });
        });
    }

    /// Ends the commits that lie within the idle block `within`, which starts with one.
    fn decommit(&self, within: &Block) {
        let (mut offset, end) = (within.offset(), within.offset() + within.size());
        while self.origin.holds(within) && offset < end {
            let inside = |_: &usize, (size, _): &mut (usize, ReservedBytes)| offset + *size <= end;
            let commit = self.commits.lock().extract_if(offset..=offset, inside).next();
            let Some((_, (size, _held))) = commit else { return };
            // SAFETY: the range is that of one commit. The block owns it alone, has no work left
            // and keeps the segment alive.
            unsafe { self.space.decommit(offset, size) };
            offset += size;
        }
    }

    fn commit(&self, offset: usize, size: usize) -> Result<()> {
        // SAFETY: the caller's `Growth` owns the range, which was a hole, and keeps the segment
        // alive. Holes and steps are multiples of the granularity.
        self.driver.call_with_retry(|| unsafe { self.space.commit(offset, size) })?;
        let held = self.driver.reserved.add(size);
        self.commits.lock().insert(offset, (size, held));
        Ok(())
    }
}

impl Growth {
    pub(super) fn size(&self) -> usize {
        self.hole.size()
    }

    /// Puts memory behind the addresses, or leaves everything as it was.
    pub(super) fn commit(self) -> Result<Block> {
        let Self { arena, mut hole } = self;
        let (start, end) = (hole.offset(), hole.offset() + hole.size());
        let piece = LARGEST_COMMIT.max(arena.step);
        for offset in (start..end).step_by(piece) {
            if let Err(error) = arena.commit(offset, piece.min(end - offset)) {
                arena.decommit(&hole);
                arena.holes.lock().insert(hole);
                return Err(error);
            }
        }
        hole.owner = arena.owner;
        Ok(hole)
    }
}

//! A range of addresses in which a pool grows in place. All of the pool's unsafe code is here.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::free::{FreeList, padding};
use crate::alloc::allocator::{AddressSpace, Request, Reservation};
use crate::alloc::block::{Block, Owner, SegmentRef};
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
    pub(super) chunk: u32,
    /// The holes by their offsets.
    holes: Mutex<BTreeMap<usize, Block>, rank::ArenaHoles>,
    /// Shared with the segment, whose release ends the commits that are left.
    commits: Arc<Mutex<Commits, rank::ArenaCommits>>,
}

/// Addresses that one thread has set aside, and is about to commit.
pub(super) struct Growth {
    arena: Arc<Arena>,
    hole: Block,
}

impl Arena {
    pub(super) fn new(
        reservation: Reservation,
        driver: Arc<DriverAllocator>,
        owner: Owner,
    ) -> Self {
        let Reservation { segment, space } = reservation;
        let commits = Arc::<Mutex<Commits, rank::ArenaCommits>>::default();
        let mut whole = Block::new(segment);
        whole.set_provenance(driver.device_state.id, || Arc::clone(&commits));
        whole.owner = owner;
        Self {
            step: space.granularity().max(STEP),
            space,
            origin: whole.origin(),
            driver,
            chunk: owner.chunk,
            holes: Mutex::new(BTreeMap::from([(0, whole)])),
            commits,
        }
    }

    pub(super) fn origin(&self) -> &SegmentRef {
        &self.origin
    }

    /// Sets aside at most `room` bytes of the lowest hole that can serve `request`, together with the
    /// free block before it, if that is of use.
    pub(super) fn plan_growth(
        self: &Arc<Self>,
        free: &mut FreeList,
        request: &Request,
        room: usize,
    ) -> Option<(Option<Block>, Growth)> {
        let mut holes = self.holes.lock();
        let (offset, size, extends) = holes.iter().find_map(|(&offset, hole)| {
            let before = free.before(hole).filter(|block| block.is_ready_for(request.stream));
            let skip = padding(before.unwrap_or(hole).address(), request.align);
            let missing =
                request.size.checked_add(skip)?.saturating_sub(before.map_or(0, Block::size));
            let size = missing.max(1).checked_next_multiple_of(self.step)?;
            (size <= hole.size().min(room)).then_some((offset, size, before.is_some()))
        })?;
        let mut hole = holes.remove(&offset)?;
        if let Some(rest) = hole.try_split_off(size) {
            holes.insert(rest.offset(), rest);
        }
        let before = if extends { free.take_before(&hole) } else { None };
        Some((before, Growth { arena: Arc::clone(self), hole }))
    }

    fn add_hole(&self, mut hole: Block) {
        let mut holes = self.holes.lock();
        if let Some(after) = holes.remove(&(hole.offset() + hole.size()))
            && let Err(apart) = hole.merge(after)
        {
            holes.insert(apart.offset(), apart);
        }
        let apart = match holes.range_mut(..hole.offset()).next_back() {
            Some((_, before)) => before.merge(hole).err(),
            None => Some(hole),
        };
        holes.extend(apart.map(|hole| (hole.offset(), hole)));
    }

    /// Takes every commit that is wholly free and `usable` out of the list.
    pub(super) fn take_free_commits(
        &self,
        free: &mut FreeList,
        usable: impl Fn(&Block) -> bool,
    ) -> Vec<Block> {
        let commits = self.commits.lock();
        free.split_at_edges(self.chunk, |offset| {
            commits.range(offset + 1..).next().map_or(usize::MAX, |(&next, _)| next)
        });
        let ranges = commits.iter().map(|(&offset, &(size, _))| ((self.chunk, offset), size));
        let taken =
            ranges.filter_map(|(start, size)| free.take_range(start, size, &usable)).collect();
        free.rebuild();
        taken
    }

    /// Returns a block from [`Self::take_free_commits`] to the driver, once its work has ended.
    pub(super) fn release(self: &Arc<Self>, mut block: Block) {
        self.driver.expect_return(&block);
        let arena = Arc::clone(self);
        block.pending.clone().then(move || {
            block.pending.clear();
            arena.decommit(&block);
            arena.add_hole(block);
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
        let Self { arena, hole } = self;
        let (start, end) = (hole.offset(), hole.offset() + hole.size());
        let piece = LARGEST_COMMIT.max(arena.step);
        for offset in (start..end).step_by(piece) {
            if let Err(error) = arena.commit(offset, piece.min(end - offset)) {
                arena.decommit(&hole);
                arena.add_hole(hole);
                return Err(error);
            }
        }
        Ok(hole)
    }
}

//! What a pool does after a miss: it searches more widely, then grows, and then makes room.

use std::sync::Arc;

use smallvec::SmallVec;

use super::arena::Arena;
use super::free::fits;
use super::inner::{BUSY_ATTEMPTS, PoolInner};
use super::state::{ARENA_CHUNK, Class, PoolState, Selection};
use crate::alloc::allocator::Request;
use crate::alloc::block::{Block, Owner};
use crate::alloc::waiting::wait_for_frees;
use crate::error::{Error, ErrorKind, Result};
use crate::schedule::{StreamId, Timepoint};
use crate::sync::unranked;

/// Segments are multiples of this, which is also what drivers round to.
const SEGMENT_STEP: usize = 2 << 20;
/// Large requests below this size share a segment.
const SHARED_SEGMENT: usize = 32 << 20;
/// After a miss the driver is asked about at most this many points, since each costs a call.
const POLLS: usize = 32;
/// It is not asked further once this many streams have proved to be still at work.
const BUSY_STREAMS: usize = 4;
/// How often a refused request starts again because other threads grew the pool meanwhile.
const RESTARTS: usize = 4;

impl PoolInner {
    #[cold]
    pub(super) fn allocate_after_miss(&self, request: &Request) -> Result<Block> {
        let mut restarts = 0;
        loop {
            if let Some(block) = self.search(request) {
                return Ok(block);
            }
            let seen = self.reservations.filled();
            let result = match self.grow(request) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => self.make_room(request),
                result => return result,
            };
            let is_refused = result.as_ref().is_err_and(|it| it.kind() == ErrorKind::OutOfMemory);
            if !is_refused || restarts == RESTARTS || !self.reservations.await_others(seen) {
                return result;
            }
            restarts += 1;
        }
    }

    /// Looks for a fit among all free blocks, as other streams' work on them proves to have ended.
    fn search(&self, request: &Request) -> Option<Block> {
        self.reclaim_blocks();
        let class = Class::for_size(request.size);
        let mut state = self.state.lock();
        if let Some(block) = state.take_settled(request) {
            return Some(block);
        }
        let mut busy = SmallVec::<[StreamId; BUSY_STREAMS]>::new();
        for _ in 0..POLLS {
            // In an arena, a block that is too small is still of use, since it can be extended.
            let may_fit = state.list(class).has_run(request.size);
            if !may_fit && (class == Class::Small || state.arena.is_none()) {
                break;
            }
            let point = state.list(class).next_to_poll(request.stream);
            let Some(point) = point.filter(|point| !busy.contains(&point.stream())) else { break };
            let should_wait = may_fit && class == Class::Large && state.is_outgrown(request);
            drop(state);
            let has_ended = self.has_ended(&point, should_wait);
            state = self.state.lock();
            if has_ended {
                state.list(class).settle_stream(point.stream());
                if let Some(block) = state.take_settled(request) {
                    return Some(block);
                }
            } else {
                busy.push(point.stream());
                if busy.len() == BUSY_STREAMS {
                    break;
                }
            }
        }
        state.is_far_ahead(request).then(|| state.take_unfinished(request))?
    }

    /// Asks the driver about a point, after a bounded wait for it if `should_wait`.
    fn has_ended(&self, point: &Timepoint, should_wait: bool) -> bool {
        if should_wait { self.throttle.wait(point) } else { point.poll_ended() }
    }

    /// Tries ever more costly ways to serve a request for which the pool could not grow.
    fn make_room(&self, request: &Request) -> Result<Block> {
        let state = self.state.lock();
        if state.cap.is_some_and(|cap| request.size > cap.saturating_sub(state.in_use())) {
            return Err(state.over_cap(request.size));
        }
        drop(state);
        self.release_idle(BUSY_ATTEMPTS);
        match self.grow(request) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {}
            result => return result,
        }
        if let Some(block) = self.state.lock().take_unfinished(request) {
            return Ok(block);
        }
        let work = self.state.lock().work();
        wait_for_frees(work.iter());
        let mut state = self.state.lock();
        for class in [Class::Small, Class::Large] {
            state.list(class).settle_all();
        }
        drop(state);
        if let Some(block) = self.search(request) {
            return Ok(block);
        }
        self.release_idle(usize::MAX);
        self.upstream.trim();
        self.grow(request)
    }

    fn grow(&self, request: &Request) -> Result<Block> {
        if Class::for_size(request.size) == Class::Large {
            match self.grow_in_place(request) {
                // A driver that will not commit may still give a segment.
                Some(Err(error)) if error.kind() != ErrorKind::DeviceLost => {}
                Some(result) => return result,
                None => {}
            }
        }
        let size = segment_size(&self.state.lock(), request);
        self.release_small_segments(request, size);
        match self.grow_by(size, request) {
            Err(error) if size > request.size && error.kind() == ErrorKind::TooLarge => {
                let limit = error.limit().and_then(|limit| usize::try_from(limit).ok());
                self.state.lock().largest_segment =
                    limit.filter(|&limit| limit < size).unwrap_or(0);
                self.grow(request)
            }
            Err(error) if size > request.size && error.kind() == ErrorKind::OutOfMemory => {
                self.grow_by(request.size, request)
            }
            result => result,
        }
    }

    /// Commits more of the arena. Returns `None` if there is no arena, no hole in it is large
    /// enough, or the cap leaves too little.
    fn grow_in_place(&self, request: &Request) -> Option<Result<Block>> {
        let arena = self.arena()?;
        let mut state = self.state.lock();
        let room = state.room();
        let (before, growth) = arena.plan_growth(state.list(Class::Large), request, room)?;
        let size = growth.size();
        let reservation = self.hold_room(&mut state, size);
        drop(state);

        let committed = growth.commit();
        let mut state = self.state.lock();
        let fresh = match committed {
            Ok(fresh) => fresh,
            Err(error) => {
                before.into_iter().for_each(|block| state.put(block));
                drop(state);
                return Some(Err(error));
            }
        };
        reservation.fill(&mut state);
        state.reserved += size;
        let served = state.serve(request, |list| {
            list.set_frontier(&fresh);
            let block = match before {
                Some(before) => before.joined(fresh),
                None => fresh,
            };
            Some(list.cut_for(block, request))
        });
        served.map(Ok)
    }

    /// The arena, which is reserved on first use.
    fn arena(&self) -> Option<Arc<Arena>> {
        // Threads that arrive during the reservation wait for it, with the pool itself unlocked.
        let mut arena_driver = self.arena_driver.lock();
        if let Some(driver) = arena_driver.take() {
            match unranked(|| driver.reserve()) {
                Ok(reservation) => {
                    let owner = Owner { pool: self.id, chunk: ARENA_CHUNK };
                    self.state.lock().arena =
                        Some(Arc::new(Arena::new(reservation, driver, owner, &self.dropped)));
                }
                Err(error) => tracing::debug!(%error, "the pool grows by segments"),
            }
        }
        self.state.lock().arena.clone()
    }

    /// Returns free segments that were too small for the request, if the pool would otherwise grow
    /// to more than an eighth above the most that it ever needed. If their work has not ended,
    /// it waits for that only to stay under its ceiling.
    ///
    /// Each is replaced by a larger one, so a loop of fixed shapes stops asking the driver.
    fn release_small_segments(&self, request: &Request, growth: usize) {
        if Class::for_size(request.size) == Class::Small {
            return;
        }
        loop {
            let mut state = self.state.lock();
            let needed = state.needed(request);
            let keep = needed.saturating_add(needed / 8).saturating_sub(growth);
            let selection =
                Selection { class: Class::Large, below: growth, keep, attempts: BUSY_ATTEMPTS };
            let (idle, work) = state.take_free_chunks(selection, |block| block.is_ready_for(None));
            let is_tight = state.reserved <= keep;
            let should_wait = state.reserved.saturating_add(growth) > state.ceiling(request);
            drop(state);
            idle.into_iter().for_each(|block| self.upstream.free(block));
            let Some(point) = work.filter(|_| !is_tight) else { return };
            if !self.has_ended(&point, should_wait) {
                return;
            }
        }
    }

    fn grow_by(&self, size: usize, request: &Request) -> Result<Block> {
        let mut state = self.state.lock();
        if size > state.room() {
            return Err(state.over_cap(request.size));
        }
        let reservation = self.hold_room(&mut state, size);
        drop(state);

        let mut block = self.upstream.allocate(&request.with_size(size))?;
        if !fits(&block, request) {
            let message = format!("the allocator under the pool gave {block:?} for {request:?}");
            self.upstream.free(block);
            return Err(Error::new(ErrorKind::Driver, message));
        }
        let mut state = self.state.lock();
        reservation.fill(&mut state);
        state.adopt(&mut block, self.id, &self.dropped, Class::for_size(request.size));
        let served = state.serve(request, |list| Some(list.cut_for(block, request)));
        served.ok_or_else(|| Error::out_of_memory(request.size))
    }
}

/// The size of a new segment for `request`. Programs repeat their sizes, so a shared segment holds
/// a whole number of such requests.
fn segment_size(state: &PoolState, request: &Request) -> usize {
    let size = request.size;
    let usual = match Class::for_size(size) {
        Class::Small => SEGMENT_STEP,
        Class::Large if state.would_double(request, SHARED_SEGMENT) => {
            state.ceiling(request).saturating_sub(state.reserved).min(SHARED_SEGMENT)
        }
        Class::Large => SHARED_SEGMENT,
    };
    let share_of_cap = state.cap.map_or(usize::MAX, |cap| cap / 8);
    let wanted = (usual.min(share_of_cap) / size).max(1) * size;
    let rounded = wanted.checked_next_multiple_of(SEGMENT_STEP).filter(|&all| all <= share_of_cap);
    let allowed = state.largest_segment.min(state.room()) & !(request.align - 1);
    rounded.unwrap_or(wanted).min(allowed).max(size)
}

//! Moving free blocks between lanes, as their work ends or the favoured stream changes.

use std::ops::Bound;

use smallvec::SmallVec;

use super::{FreeBlock, FreeList, Lane};
use crate::schedule::{StreamId, Timepoint};

/// How many streams without progress [`FreeList::settle`] looks at before it stops.
const STALLED_STREAMS: usize = 8;

impl FreeList {
    /// The stream after `last` that has work on an unfinished block, going round in a circle.
    fn stream_after(&self, last: Option<StreamId>) -> Option<StreamId> {
        let from = last.map_or(Bound::Unbounded, |last| Bound::Excluded((last, u64::MAX, 0)));
        let next = self.by_work.range((from, Bound::Unbounded)).next();
        next.or(self.by_work.first()).map(|work| work.0)
    }

    /// The stream's oldest work on an unfinished block, and that block's key.
    fn oldest_work(&self, stream: StreamId) -> Option<(&Timepoint, usize)> {
        let &(.., key) = self.by_work.range((stream, 0, 0)..).next().filter(|w| w.0 == stream)?;
        let point = self.entries[key].block.pending.iter().find(|point| point.stream() == stream);
        Some((point?, key))
    }

    /// Moves the blocks on which the stream's work is known to have ended. Says whether there
    /// were any.
    pub(in crate::alloc::pool) fn settle_stream(&mut self, stream: StreamId) -> bool {
        let mut has_moved = false;
        while let Some((point, key)) = self.oldest_work(stream)
            && point.has_ended()
        {
            let block = self.unlink(key);
            self.insert(block);
            has_moved = true;
        }
        has_moved
    }

    /// Settles the streams in turn, from where the last call stopped.
    pub(in crate::alloc::pool) fn settle(&mut self) {
        let mut stalled = SmallVec::<[StreamId; STALLED_STREAMS]>::new();
        while stalled.len() < STALLED_STREAMS
            && let Some(stream) = self.stream_after(self.settled_last)
            && !stalled.contains(&stream)
        {
            self.settled_last = Some(stream);
            if !self.settle_stream(stream) {
                stalled.push(stream);
            }
        }
    }

    /// Settles every stream, however many are stalled.
    pub(in crate::alloc::pool) fn settle_all(&mut self) {
        let mut last = None;
        while let Some(stream) = self.stream_after(last).filter(|&next| Some(next) > last) {
            self.settle_stream(stream);
            last = Some(stream);
        }
    }

    /// The oldest work of the next stream in turn, other than `own`.
    pub(in crate::alloc::pool) fn next_to_poll(
        &mut self,
        own: Option<StreamId>,
    ) -> Option<Timepoint> {
        let next = self.stream_after(self.polled_last);
        let next = if next == own { self.stream_after(own) } else { next };
        let stream = next.filter(|_| next != own)?;
        self.polled_last = Some(stream);
        self.oldest_work(stream).map(|(point, _)| point.clone())
    }

    /// Empties `favoured_keys`, and returns those of them that still belong there.
    fn take_favoured_keys(&mut self) -> Vec<usize> {
        let is_busy =
            |entry: &FreeBlock| entry.lane == Lane::READY && !entry.block.is_ready_for(None);
        let keys = std::iter::from_fn(|| self.favoured_keys.pop());
        keys.filter(|&key| self.entries.get(key).is_some_and(is_busy)).collect()
    }

    /// All work on free blocks that is not known to have ended.
    pub(in crate::alloc::pool) fn work(&mut self) -> Vec<Timepoint> {
        let mut keys = self.take_favoured_keys();
        keys.iter().for_each(|&key| _ = self.favoured_keys.insert(key));
        keys.extend(self.by_size.range((Lane(1), 0, 0, 0)..).map(|(_, &key)| key));
        let points = keys.into_iter().flat_map(|key| self.entries[key].block.pending.iter());
        points.filter(|point| !point.has_ended()).cloned().collect()
    }

    /// Changes the favoured stream, and returns the number of blocks that changed lanes.
    pub(in crate::alloc::pool) fn favour(&mut self, stream: Option<StreamId>) -> usize {
        if std::mem::replace(&mut self.favoured, stream) == stream {
            return 0;
        }
        let mut keys = self.take_favoured_keys();
        keys.extend(stream.into_iter().flat_map(|stream| self.at_least(Lane::of(stream), 0)));
        let blocks: Vec<_> = keys.iter().map(|&key| self.unlink(key)).collect();
        blocks.into_iter().for_each(|block| self.insert(block));
        keys.len()
    }
}

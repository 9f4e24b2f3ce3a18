//! Reads a launch's arguments by the calling convention of `docs/native-kernels.md`.
//!
//! Kernels that use this module keep the rule for cache lines. On an A2 they write exactly their
//! bytes with the copy engine. A 310P cannot, so there they store through the data cache, and the
//! first block runs every group and so owns every line.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use super::Block;
use crate::abi::Address;
use crate::config::is_310p;
use crate::failure::Result;

/// The items that a kernel holds in host memory at a time.
const CHUNK: usize = 1 << 16;

/// The argument slots, taken in order.
pub(super) struct Slots<'a> {
    block: &'a Block<'a>,
    next: usize,
}

impl<'a> Slots<'a> {
    pub(super) fn of(block: &'a Block<'a>) -> Self {
        Self { block, next: 0 }
    }

    pub(super) fn value<T: Pod>(&mut self) -> Result<T> {
        let value = self.block.argument(self.next);
        self.next += size_of::<T>().div_ceil(8);
        value
    }

    pub(super) fn buffer<T: Pod>(&mut self) -> Result<Buffer<'a, T>> {
        let [address, len] = self.value()?;
        Ok(Buffer { block: self.block, address, len, element: PhantomData })
    }

    pub(super) fn grid(&mut self) -> Result<Grid<'a>> {
        let (items, group_size) = (self.value()?, self.value()?);
        let [first_group, groups, shared_bytes] = self.value::<[usize; 3]>()?;
        let share = match self.block.index {
            _ if !is_310p() => self.block.share(groups),
            0 => 0..groups,
            _ => 0..0,
        };
        let groups = first_group + share.start..first_group + share.end;
        Ok(Grid { block: self.block, items, group_size, groups, shared_bytes })
    }
}

pub(super) struct Buffer<'a, T> {
    block: &'a Block<'a>,
    address: Address,
    pub(super) len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<'_, T> {
    /// The elements of `range` that the buffer has.
    pub(super) fn load(&self, range: Range<usize>) -> Result<Vec<T>> {
        let load = if is_310p() { Block::load_cached } else { Block::load };
        load(self.block, self.address, range.start..range.end.min(self.len))
    }

    /// Writes those of `values` that fit, from the element `first` on.
    pub(super) fn store(&self, first: usize, values: &[T]) -> Result {
        let fitting = values.len().min(self.len.saturating_sub(first));
        let store = if is_310p() { Block::store_cached } else { Block::store };
        store(self.block, self.address, first, &values[..fitting])
    }
}

/// A launch's grid, as one block sees it.
pub(super) struct Grid<'a> {
    block: &'a Block<'a>,
    pub(super) items: [usize; 3],
    pub(super) group_size: [usize; 3],
    /// The groups that this block runs.
    pub(super) groups: Range<usize>,
    pub(super) shared_bytes: usize,
}

impl Grid<'_> {
    pub(super) fn has_first_item(&self) -> bool {
        self.groups.contains(&0)
    }

    /// The items of a group on each axis, without those past the grid.
    pub(super) fn items_of(&self, mut group: usize) -> [Range<usize>; 3] {
        [0, 1, 2].map(|axis| {
            let (items, size) = (self.items[axis], self.group_size[axis]);
            let count = items.div_ceil(size);
            let start = group % count * size;
            group /= count;
            start..items.min(start + size)
        })
    }

    /// Calls `run` with pieces of this block's items below `end`, in a 1-D grid.
    pub(super) fn for_items(
        &self,
        end: usize,
        mut run: impl FnMut(Range<usize>) -> Result,
    ) -> Result {
        let [start, stop] = [self.groups.start, self.groups.end]
            .map(|group| group.saturating_mul(self.group_size[0]).min(self.items[0]).min(end));
        (start..stop).step_by(CHUNK).try_for_each(|first| {
            self.block.keep_running()?;
            run(first..stop.min(first + CHUNK))
        })
    }

    /// Replaces the element of each of this block's items.
    pub(super) fn update<T: Pod>(&self, data: &Buffer<'_, T>, change: impl Fn(T) -> T) -> Result {
        self.for_items(data.len, |items| {
            let mut values = data.load(items.clone())?;
            values.iter_mut().for_each(|value| *value = change(*value));
            data.store(items.start, &values)
        })
    }
}

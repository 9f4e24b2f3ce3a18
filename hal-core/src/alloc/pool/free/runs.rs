//! The stretches of free memory in which some block is unfinished.

use std::collections::{BTreeMap, BTreeSet};

/// A place between two bytes: the chunk, and the offset in its segment.
pub(in crate::alloc::pool) type Edge = (u32, usize);

/// A longest stretch of neighbouring free blocks, whatever their lanes.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) start: Edge,
    pub(super) size: usize,
    pub(super) is_one_block: bool,
}

#[derive(Default)]
pub(super) struct Runs {
    by_start: BTreeMap<Edge, Run>,
    by_size: BTreeSet<(bool, usize, Edge)>,
}

impl Runs {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    pub(super) fn insert(&mut self, run: Run) {
        self.by_start.insert(run.start, run);
        self.by_size.insert((run.is_one_block, run.size, run.start));
    }

    /// Removes the run that holds the byte after `edge`.
    pub(super) fn take_around(&mut self, edge: Edge) -> Option<Run> {
        let (_, &run) = self.by_start.range((edge.0, 0)..=edge).next_back()?;
        (edge.1 < run.start.1 + run.size).then(|| {
            self.by_start.remove(&run.start);
            self.by_size.remove(&(run.is_one_block, run.size, run.start));
            run
        })
    }

    /// The starts of the runs of at least `size` bytes, shortest first.
    pub(super) fn at_least(&self, size: usize, is_one_block: bool) -> impl Iterator<Item = Edge> {
        let runs = self.by_size.range((is_one_block, size, (0, 0))..);
        runs.take_while(move |run| run.0 == is_one_block).map(|run| run.2)
    }
}

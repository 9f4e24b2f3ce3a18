//! Merging the uses of many commands into those of one step.
//!
//! The step has to follow whatever any of its commands would. But it depends only on the bytes that
//! are read before it has overwritten them, so that a failed result which it replaces is no more
//! its concern than it would be for the commands one by one.

use std::ops::Range;

use rangemap::RangeSet;

use crate::resource::View;
use crate::schedule::Use;
use crate::source::Access;

/// A [`Use`] that keeps its memory alive.
#[derive(Clone)]
pub(super) struct KeptUse {
    pub(super) view: View,
    pub(super) access: Access,
    pub(super) is_eager: bool,
}

impl KeptUse {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.view.is_same(&other.view) && self.access == other.access
    }

    #[inline]
    fn as_use(&self) -> Use<'_> {
        Use { is_eager: self.is_eager, ..self.view.used(self.access) }
    }
}

/// The uses of a step, in the order in which their trackers are locked.
pub(super) struct MergedUses {
    uses: Vec<KeptUse>,
    /// Where each allocation's uses are.
    allocations: Vec<Range<usize>>,
}

impl MergedUses {
    /// `uses` come in the order of their commands, and within a command the reads come first.
    pub(super) fn new(mut uses: Vec<&KeptUse>) -> Self {
        uses.sort_by_key(|used| used.view.allocation.id());
        let mut merged = Self { uses: Vec::new(), allocations: Vec::new() };
        for uses in uses.chunk_by(|a, b| a.view.allocation.id() == b.view.allocation.id()) {
            let start = merged.uses.len();
            match uses {
                [only] => merged.uses.push(KeptUse::clone(only)),
                _ => merge_one_allocation(uses, &mut merged.uses),
            }
            merged.allocations.push(start..merged.uses.len());
        }
        merged
    }

    #[inline]
    pub(super) fn by_allocation(
        &self,
    ) -> impl Iterator<Item = impl Iterator<Item = Use<'_>>> + Clone {
        self.allocations.iter().map(|uses| self.uses[uses.clone()].iter().map(KeptUse::as_use))
    }
}

fn merge_one_allocation(uses: &[&KeptUse], merged: &mut Vec<KeptUse>) {
    let [mut needed, mut followed, mut written] = <[RangeSet<usize>; 3]>::default();
    for KeptUse { view, access, .. } in uses {
        let range = view.range();
        if access.reads() {
            let read = if view.ignores_failure { &mut followed } else { &mut needed };
            read.extend(written.gaps(&range));
        }
        if access.writes() {
            written.insert(range);
        }
    }
    let is_eager = uses.iter().any(|used| used.is_eager);
    let sets = [
        (needed, Access::Read, false),
        (followed, Access::Read, true),
        (written, Access::Write, false),
    ];
    // Among aliases such a view may leave its own allocation, so it serves only as a use.
    for (ranges, access, ignores_failure) in sets {
        merged.extend(ranges.into_iter().map(|range| KeptUse {
            view: View {
                offset: range.start,
                size: range.len(),
                ignores_failure,
                ..uses[0].view.clone()
            },
            access,
            is_eager: is_eager && access.reads(),
        }));
    }
}

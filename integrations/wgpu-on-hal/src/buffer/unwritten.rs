//! The parts of a buffer that nothing has written yet.
//!
//! wgpu's buffers start as zeros. Frameworks allocate pages of hundreds of megabytes and use a
//! little of each, so a part is zeroed only when it is first read.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

/// Separate ranges, as the start of each by its end.
pub(super) struct Unwritten(BTreeMap<u64, u64>);

impl Unwritten {
    pub(super) fn all(size: u64) -> Self {
        Self((size > 0).then_some((size, 0)).into_iter().collect())
    }

    /// The first unwritten part of `range`.
    pub(super) fn first_in(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let gap = self.first_reaching(range)?;
        Some(gap.start.max(range.start)..gap.end.min(range.end))
    }

    pub(super) fn remove(&mut self, range: &Range<u64>) {
        while let Some(gap) = self.first_reaching(range) {
            self.0.remove(&gap.end);
            let rests = [gap.start..range.start, range.end..gap.end];
            self.0.extend(rests.iter().filter(|it| !it.is_empty()).map(|it| (it.end, it.start)));
        }
    }

    fn first_reaching(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let (&end, &start) =
            self.0.range((Bound::Excluded(range.start), Bound::Unbounded)).next()?;
        (start < range.end && !range.is_empty()).then_some(start..end)
    }
}

//! Fills, copies and launches.

use super::{Generator, Scale};
use crate::random::op::{Op, Part};

impl Generator {
    /// Any call that can be recorded.
    pub(super) fn command(&mut self) -> Option<Op> {
        match self.rng.u32(..12) {
            0 => {
                let view = self.view();
                Some(Op::Write { dst: self.part(view), noise: self.rng.u16(..), by_host: false })
            }
            1..3 => Some(self.fill()),
            3 => self.copy_rows(),
            4 => Some(self.copy_batch()),
            5..10 if self.has_kernels => self.launch(),
            _ => self.pair(usize::MAX).map(|(src, dst)| Op::Copy { src, dst }),
        }
    }

    pub(super) fn fill(&mut self) -> Op {
        let period = [1, 1, 2, 4, 4, 8, 16, 3, 18][self.rng.usize(..9)];
        let period = if self.goes_large(8) { self.around(8) } else { period };
        let pattern = (0..period).map(|_| self.rng.u8(..)).collect();
        let view = self.view();
        let mut dst = self.part(view);
        if self.rng.bool() {
            (dst.start, dst.size) = (dst.start / period * period, dst.size / period * period);
        }
        Op::Fill { dst, pattern }
    }

    /// Two parts of one size, at most `most`. They may overlap.
    pub(super) fn pair(&mut self, most: usize) -> Option<(Part, Part)> {
        let (src, dst) = (self.view(), self.view());
        let size = self.up_to(src.size.min(dst.size).min(most));
        (size > 0 || self.one_in(4)).then(|| (self.place(src, size), self.place(dst, size)))
    }

    pub(super) fn copy_rows(&mut self) -> Option<Op> {
        let (views, height) = ([self.view(), self.view()], self.rng.usize(1..7));
        let height = if self.goes_large(6) { self.around(8) } else { height };
        let widest = views.map(|view| view.size / height);
        let width = self.up_to(widest[0].min(widest[1]));
        let pitches = widest.map(|widest| self.up_to(widest).max(width));
        let [src, dst] =
            [0, 1].map(|side| self.place(views[side], pitches[side] * (height - 1) + width));
        (width > 0).then_some(Op::CopyRows { src, dst, width, height, pitches })
    }

    pub(super) fn copy_batch(&mut self) -> Op {
        // A long batch is more than one command can hold.
        let (entries, most) = match self.rng.u32(..40) {
            0 => (80, 8),
            1..6 if self.scale == Scale::Large => (self.around(8), 64),
            _ if self.scale == Scale::Large => (self.rng.usize(..6), usize::MAX),
            _ => (self.rng.usize(..6), 256),
        };
        Op::CopyBatch((0..entries).filter_map(|_| self.pair(most)).collect())
    }

    /// Aligned words in any view: so many, or else any number.
    pub(super) fn words(&mut self, count: Option<usize>) -> Option<Part> {
        let view = self.view();
        let skipped = view.offset.wrapping_neg() % 4;
        let available = view.size.checked_sub(skipped)? / 4;
        // Kernels and their model go word by word, which is slow in a debug build.
        let is_short = self.scale == Scale::Large && !self.one_in(6);
        let most = available.min(if is_short { 1100 } else { 66_000 });
        let count = count.unwrap_or_else(|| self.up_to(most));
        let start = skipped + 4 * self.up_to(available.checked_sub(count)?);
        Some(view.part(start, 4 * count))
    }

    /// As [`Self::words`], unless they happen to overlap `other`.
    pub(super) fn words_beside(&mut self, other: Part, count: Option<usize>) -> Option<Part> {
        let part = self.words(count)?;
        (!self.names.locate(part).overlaps(&self.names.locate(other))).then_some(part)
    }

    pub(super) fn launch(&mut self) -> Option<Op> {
        let data = self.words(None)?;
        let count = data.size / 4;
        Some(match self.rng.u32(..6) {
            0 => Op::AddOne { data, items: self.up_to(count + 70) },
            1 => Op::Churn { data, rounds: self.rng.u32(..=20_000 / (count as u32 + 8)) },
            2 => {
                let (counts, size) =
                    (self.words_beside(data, Some(3))?, [2, 64][self.rng.usize(..2)]);
                let groups = self.up_to(count / size as usize + 2) as u32;
                Op::Indirect { counts, groups, size, data }
            }
            _ => {
                let a = self.words_beside(data, Some(count)).unwrap_or(data);
                let b = self.words_beside(data, None);
                Op::Combine { out: data, a, b, k: self.rng.u32(..100) | 1 }
            }
        })
    }

    /// More commands than a short queue or a small ring holds.
    pub(super) fn repeat(&mut self) -> Option<Op> {
        let op = match self.has_kernels && self.rng.bool() {
            true => Op::AddOne { data: self.words(Some(2))?, items: 2 },
            false => self.pair(64).map(|(src, dst)| Op::Copy { src, dst })?,
        };
        let bits = if self.one_in(4) { 10 } else { 8 };
        Some(Op::Repeat { op: Box::new(op), times: self.around(bits), records: self.one_in(4) })
    }
}

//! The height to which memory is taken at each moment.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// A *line* is a longest range of moments that have one height.
pub(super) struct Skyline {
    /// Each line, at the index of its first moment.
    lines: Vec<Option<Line>>,
    /// For the last moment of each line, its first. The other entries mean nothing.
    starts: Vec<usize>,
    /// The height and the start of each line, and of lines that have changed since.
    by_height: BinaryHeap<Reverse<(u64, usize)>>,
}

#[derive(Clone, Copy)]
struct Line {
    end: usize,
    height: u64,
}

impl Skyline {
    pub(super) fn new(moments: usize) -> Self {
        let (lines, starts) = (vec![None; moments], vec![0; moments]);
        let mut skyline = Self { lines, starts, by_height: BinaryHeap::new() };
        skyline.set(0..moments, 0);
        skyline
    }

    /// The first of the lowest lines, and its height. There is at least one moment.
    pub(super) fn lowest(&mut self) -> (Range<usize>, u64) {
        loop {
            let &Reverse((height, start)) = self.by_height.peek().expect("every line is listed");
            match self.lines[start] {
                Some(line) if line.height == height => return (start..line.end, height),
                _ => self.by_height.pop(),
            };
        }
    }

    /// Raises a part of a line, which may join it to its neighbours.
    pub(super) fn raise(&mut self, line: Range<usize>, mut part: Range<usize>, height: u64) {
        if let Some(old) = self.lines[line.start].take() {
            self.set(line.start..part.start, old.height);
            self.set(part.end..line.end, old.height);
        }
        if let Some((start, _)) = self.before(part.start).filter(|(_, it)| it.height == height) {
            part.start = start;
        }
        if let Some(next) = self.lines.get_mut(part.end)
            && let Some(next) = next.take_if(|next| next.height == height)
        {
            part.end = next.end;
        }
        self.set(part, height);
    }

    /// Joins the lowest line, which is not the only one, to its lower neighbour.
    pub(super) fn raise_to_neighbour(&mut self, line: Range<usize>) {
        let before = self.before(line.start).map(|(_, before)| before);
        let neighbours = before.into_iter().chain(self.lines.get(line.end).copied().flatten());
        let height = neighbours.map(|neighbour| neighbour.height).min();
        self.raise(line.clone(), line, height.expect("every life lies within an only line"));
    }

    /// The line that ends where another starts, with its own start.
    fn before(&self, moment: usize) -> Option<(usize, Line)> {
        let start = self.starts[moment.checked_sub(1)?];
        Some((start, self.lines[start]?))
    }

    fn set(&mut self, moments: Range<usize>, height: u64) {
        if !moments.is_empty() {
            self.lines[moments.start] = Some(Line { end: moments.end, height });
            self.starts[moments.end - 1] = moments.start;
            self.by_height.push(Reverse((height, moments.start)));
        }
    }
}

//! Buffers that are each used when they are allocated and when they are freed, so that a graph
//! which records the uses sees exactly their lifetimes.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::allocation::{Script, Step, TRACES, mixed_size};
use crate::measure::Plan;

/// The rows of each of the [`TRACES`] that are its second step: from one token's logits to the
/// next's, and from one batch's input to the next's. The first steps also set the programs up.
const SECOND_STEPS: [Range<usize>; TRACES.len()] = [1000..1498, 423..735, 2544..4844];

#[derive(Clone, Copy)]
pub enum Use {
    /// Right after the allocation of the buffer with this index.
    First(usize),
    /// Right before its drop. A buffer with no such use outlives the step.
    Last(usize),
}

#[derive(Default)]
pub struct Lifetimes {
    pub sizes: Vec<usize>,
    pub uses: Vec<Use>,
}

impl Lifetimes {
    fn allocate(&mut self, size: usize) -> usize {
        self.uses.push(Use::First(self.sizes.len()));
        self.sizes.push(size);
        self.sizes.len() - 1
    }

    /// One step of the trace with this index.
    pub fn of_trace(trace: usize) -> Result<Self> {
        let script = Script::trace(Plan::FULL, TRACES[trace], usize::MAX)?;
        let steps = script.steps.get(SECOND_STEPS[trace].clone());
        let (mut lifetimes, mut slots) = (Self::default(), HashMap::new());
        for step in steps.context("the trace is too short")? {
            match *step {
                Step::Allocate { slot, size } => drop(slots.insert(slot, lifetimes.allocate(size))),
                // What an earlier step has allocated is none of this one's temporaries.
                Step::Free { slot } => lifetimes.uses.extend(slots.remove(&slot).map(Use::Last)),
            }
        }
        Ok(lifetimes)
    }

    /// So many buffers of mixed sizes. Once `live` are alive, each new one replaces a random one.
    pub fn random(buffers: usize, live: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut lifetimes, mut alive) = (Self::default(), Vec::new());
        for _ in 0..buffers {
            if alive.len() == live {
                lifetimes.uses.push(Use::Last(alive.swap_remove(random.usize(..live))));
            }
            alive.push(lifetimes.allocate(mixed_size(&mut random)));
        }
        lifetimes.uses.extend(alive.into_iter().map(Use::Last));
        lifetimes
    }

    /// The most bytes that are alive at once, of the buffers that do not outlive the step.
    pub fn peak(&self) -> usize {
        let (mut is_temporary, mut live, mut peak) = (vec![false; self.sizes.len()], 0, 0);
        // Backwards, a buffer's drop is seen before its allocation.
        for &used in self.uses.iter().rev() {
            match used {
                Use::Last(buffer) => {
                    (is_temporary[buffer], live) = (true, live + self.sizes[buffer])
                }
                Use::First(buffer) if is_temporary[buffer] => live -= self.sizes[buffer],
                Use::First(_) => {}
            }
            peak = peak.max(live);
        }
        peak
    }

    /// Checks the addresses that the uses got: each buffer has one place, which is its own for as
    /// long as it lives.
    pub fn check(&self, places: &[Range<u64>]) -> Result<()> {
        let (found, expected) = (places.len(), self.uses.len());
        ensure!(found == expected, "the backend got {found} uses of {expected}");
        let mut live = BTreeMap::new();
        for (&used, &Range { start, end }) in self.uses.iter().zip(places) {
            match used {
                Use::First(buffer) => {
                    ensure!(
                        end - start == self.sizes[buffer] as u64,
                        "buffer {buffer} has a wrong size"
                    );
                    if let Some((_, &(other_end, other))) = live.range(..end).next_back() {
                        ensure!(other_end <= start, "buffer {buffer} overlaps buffer {other}");
                    }
                    live.insert(start, (end, buffer));
                }
                Use::Last(buffer) => {
                    ensure!(
                        live.remove(&start) == Some((end, buffer)),
                        "buffer {buffer} has moved"
                    );
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Use::{First, Last};
    use super::*;

    #[test]
    fn live_buffers_may_neither_overlap_nor_move() {
        let uses = vec![First(0), First(1), Last(0), First(2), Last(2)];
        let lifetimes = Lifetimes { sizes: vec![4, 100, 6], uses };
        assert_eq!(lifetimes.peak(), 6);
        lifetimes.check(&[0..4, 6..106, 0..4, 0..6, 0..6]).unwrap();
        assert!(lifetimes.check(&[0..4, 5..105, 0..4, 0..6, 0..6]).is_err());
        assert!(lifetimes.check(&[0..4, 6..106, 1..5, 0..6, 0..6]).is_err());
        assert!(lifetimes.check(&[0..4, 6..106, 0..4, 0..6]).is_err());
    }

    #[test]
    fn a_step_of_a_trace_starts_at_the_logits_or_the_input() {
        let starts = [0, 1, 2].map(|trace| Lifetimes::of_trace(trace).unwrap().sizes[0]);
        assert_eq!(starts, [50_257 * 4, 7 * 67 * 8, 16 * 3 * 224 * 224 * 4]);
    }
}

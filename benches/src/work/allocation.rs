//! Allocating from a pool and dropping, without touching the memory.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;

use crate::measure::{Plan, Trial, time};

pub const TRACES: [&str; 3] = ["gpt2-decode", "bert-varlen", "resnet-train"];

/// From the repository's root.
const TRACE_FOLDER: &str = "hal-cli/tests/traces";

pub trait Pool: 'static {
    type Block;

    fn allocate(&self, size: usize) -> Result<Self::Block>;

    fn size_of(block: &Self::Block) -> usize;

    /// Waits for what the pool has left to another thread.
    fn settle(&self) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Drops what the slot holds, if anything, once the new block is there.
    Allocate {
        slot: usize,
        size: usize,
    },
    Free {
        slot: usize,
    },
}

/// Allocations and drops over numbered slots, so that playing it needs no look-up table.
#[derive(Clone, Default)]
pub struct Script {
    pub(super) steps: Vec<Step>,
    slots: usize,
}

impl Script {
    /// One size, each block dropped before the next is allocated.
    pub fn repeated(plan: Plan) -> Self {
        let pair = [Step::Allocate { slot: 0, size: 4096 }, Step::Free { slot: 0 }];
        Self { steps: pair.repeat(operations(plan)), slots: 1 }
    }

    /// Mixed sizes, each of which replaces one of a few recent blocks.
    pub fn mixed(plan: Plan) -> Self {
        let (slots, mut random) = (16, fastrand::Rng::with_seed(3));
        let mut step =
            || Step::Allocate { slot: random.usize(..slots), size: mixed_size(&mut random) };
        Self { steps: (0..operations(plan)).map(|_| step()).collect(), slots }
    }

    /// Forty sizes from `smallest` upwards in turn, each of which replaces the oldest of eight blocks.
    pub fn recurring(plan: Plan, smallest: usize) -> Self {
        let slots = 8;
        let step =
            |turn| Step::Allocate { slot: turn % slots, size: smallest + turn * 7 % 40 * 256 };
        Self { steps: (0..operations(plan)).map(step).collect(), slots }
    }

    /// One of the [`TRACES`], with no block above `largest` bytes.
    pub fn trace(plan: Plan, name: &str, largest: usize) -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let path = root.join(TRACE_FOLDER).join(name).with_extension("csv.gz");
        let read = || Self::parse(&read_to_string(GzDecoder::new(File::open(&path)?))?, largest);
        let mut script = read().with_context(|| path.display().to_string())?;
        script.steps.truncate(plan.scale(script.steps.len()));
        Ok(script)
    }

    fn parse(csv: &str, largest: usize) -> Result<Self> {
        let (mut script, mut live, mut vacant) = (Self::default(), HashMap::new(), Vec::new());
        for line in csv.lines().skip(1) {
            match line.split(',').collect::<Vec<_>>()[..] {
                ["alloc", id, bytes] => {
                    let slot = vacant.pop().unwrap_or(script.slots);
                    script.slots = script.slots.max(slot + 1);
                    live.insert(id, slot);
                    script.steps.push(Step::Allocate { slot, size: largest.min(bytes.parse()?) });
                }
                ["free", id, _] => {
                    let slot = live.remove(id).with_context(|| format!("{id} is not live"))?;
                    vacant.push(slot);
                    script.steps.push(Step::Free { slot });
                }
                _ => bail!("{line:?} is neither an allocation nor a free"),
            }
        }
        Ok(script)
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| match step {
            Step::Allocate { size, .. } => Some(*size),
            Step::Free { .. } => None,
        })
    }
}

fn operations(plan: Plan) -> usize {
    plan.scale(20_000)
}

pub(super) fn mixed_size(random: &mut fastrand::Rng) -> usize {
    random.usize(256..16 << 10)
}

/// Plays the script and drops what is left. An operation is one allocation with its drop.
pub fn play<P: Pool>(script: Script, pool: P) -> Trial {
    let (allocations, requested) = (script.sizes().count(), script.sizes().sum::<usize>());
    let mut slots: Vec<Option<P::Block>> = (0..script.slots).map(|_| None).collect();
    Box::new(move || {
        let mut granted = 0;
        let sample = time(allocations, || {
            for step in &script.steps {
                match *step {
                    Step::Allocate { slot, size } => {
                        granted += P::size_of(slots[slot].insert(pool.allocate(size)?));
                    }
                    Step::Free { slot } => slots[slot] = None,
                }
            }
            slots.fill_with(|| None);
            pool.settle()
        })?;
        ensure!(granted == requested, "{requested} bytes were requested, and {granted} granted");
        Ok(sample)
    })
}

/// Plays mixed sizes beside so many other blocks, with a hole between each two of them.
pub fn play_in_crowd<P: Pool>(plan: Plan, live: usize, pool: P) -> Result<Trial> {
    let mut random = fastrand::Rng::with_seed(4);
    let blocks = (0..2 * live).map(|_| pool.allocate(mixed_size(&mut random)));
    let crowd: Vec<_> = blocks.collect::<Result<Vec<_>>>()?.into_iter().step_by(2).collect();
    let mut trial = play(Script::mixed(plan), pool);
    Ok(Box::new(move || {
        let _live = &crowd;
        trial()
    }))
}

/// Replaces the oldest of so many blocks again and again, so that all of them turn over.
pub fn turn_over<P: Pool>(plan: Plan, live: usize, pool: P) -> Result<Trial> {
    let mut random = fastrand::Rng::with_seed(5);
    let blocks = (0..live).map(|_| pool.allocate(mixed_size(&mut random)));
    let mut blocks = blocks.collect::<Result<VecDeque<_>>>()?;
    Ok(Box::new(move || {
        let sizes: Vec<_> = (0..operations(plan)).map(|_| mixed_size(&mut random)).collect();
        let sample = time(sizes.len(), || {
            for &size in &sizes {
                blocks.pop_front();
                blocks.push_back(pool.allocate(size)?);
            }
            pool.settle()
        })?;
        let mut newest = blocks.iter().rev().zip(sizes.iter().rev());
        ensure!(newest.all(|(block, &size)| P::size_of(block) == size), "a block has a wrong size");
        Ok(sample)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_reuses_slots_and_limits_sizes() {
        let script = Script::parse("op,id,bytes\nalloc,7,8\nfree,7,8\nalloc,9,500\n", 100).unwrap();
        let allocate = |size| Step::Allocate { slot: 0, size };
        assert_eq!(script.steps, [allocate(8), Step::Free { slot: 0 }, allocate(100)]);
        assert!(Script::parse("op,id,bytes\nfree,7,8\n", 100).is_err());
    }

    #[test]
    fn the_traces_are_in_the_repository() {
        for name in TRACES {
            assert!(Script::trace(Plan::FULL, name, usize::MAX).unwrap().sizes().count() > 9000);
        }
    }
}

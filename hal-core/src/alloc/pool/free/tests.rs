//! The free lists alone: in chosen cases, and against a model that knows every unit of memory.

use super::{FreeList, Lane, fits};
use crate::alloc::allocator::Request;
use crate::alloc::block::Block;
use crate::alloc::testing::{TestStream, segment};
use crate::schedule::{StreamId, Timepoint};

const UNIT: usize = 64;

fn request(units: usize, stream: Option<StreamId>) -> Request {
    Request { stream, ..Request::new(units * UNIT) }
}

/// Neighbouring blocks of so many units each.
fn neighbours<const N: usize>(units: [usize; N]) -> [Block; N] {
    let mut rest = segment((units.iter().sum::<usize>() + 1) * UNIT);
    units.map(|units| {
        let after = rest.split_off(units * UNIT).unwrap();
        std::mem::replace(&mut rest, after)
    })
}

impl FreeList {
    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.entries.iter().map(|(_, entry)| &entry.block)
    }
}

fn list_of(blocks: impl IntoIterator<Item = Block>) -> FreeList {
    let mut list = FreeList::default();
    blocks.into_iter().for_each(|block| list.insert(block));
    list
}

/// The first unit and the length of each free block, by address.
fn layout(list: &FreeList) -> Vec<(usize, usize)> {
    let place = |block: &Block| (block.offset() / UNIT, block.size() / UNIT);
    let mut places: Vec<_> = list.blocks().map(place).collect();
    places.sort_unstable();
    places
}

fn first_unit(block: Option<Block>) -> Option<usize> {
    block.map(|block| block.offset() / UNIT)
}

#[test]
fn a_block_merges_with_both_neighbours() {
    let [low, middle, high] = neighbours([1, 2, 3]);
    let mut list = list_of([low, high]);
    assert_eq!(layout(&list), [(0, 1), (3, 3)]);
    list.insert(middle);
    assert_eq!(layout(&list), [(0, 6)]);
}

#[test]
fn the_smallest_block_that_fits_is_split() {
    let [large, _, best, _, small] = neighbours([9, 1, 5, 1, 3]);
    let mut list = list_of([large, best, small]);
    assert_eq!(first_unit(list.take_best(&request(4, None))), Some(10));
    assert_eq!(layout(&list), [(0, 9), (14, 1), (16, 3)]);
    assert!(list.take_best(&request(10, None)).is_none());
}

#[test]
fn the_padding_before_an_aligned_block_stays_free() {
    let [_, block] = neighbours([1, 7]);
    let mut list = list_of([block]);
    assert!(list.take_best(&request(5, None).with_align(4 * UNIT)).is_none());
    assert_eq!(first_unit(list.take_best(&request(3, None).with_align(4 * UNIT))), Some(4));
    assert_eq!(layout(&list), [(1, 3), (7, 1)]);
}

#[test]
fn the_block_at_the_frontier_is_used_last() {
    let [large, _, newest] = neighbours([8, 1, 2]);
    let mut list = list_of([large]);
    list.set_frontier(&newest);
    list.insert(newest);
    assert_eq!(first_unit(list.take_best(&request(2, None))), Some(0));
}

#[test]
fn an_unfinished_block_stays_apart_until_its_work_has_ended() {
    let (stream, [idle, mut busy]) = (TestStream::new(), neighbours([1, 2]));
    stream.work_on(&mut busy);
    let mut list = list_of([idle, busy]);
    list.settle();
    assert_eq!(layout(&list), [(0, 1), (1, 2)]);
    assert!(list.take_best(&request(2, Some(TestStream::new().id()))).is_none());
    stream.finish();
    list.settle();
    assert_eq!(layout(&list), [(0, 3)]);
}

#[test]
fn a_run_joins_idle_blocks_and_the_streams_own() {
    let (own, other) = (TestStream::new(), TestStream::new());
    let [mut others, idle, mut owns] = neighbours([4, 1, 2]);
    other.work_on(&mut others);
    own.work_on(&mut owns);
    let mut list = list_of([others, idle, owns]);
    let usable = |block: &Block| block.is_ready_for(Some(own.id()));
    assert!(list.take_run(&request(4, Some(own.id())), usable).is_none());
    let run = list.take_run(&request(3, Some(own.id())), usable).unwrap();
    assert_eq!((run.offset(), run.is_ready_for(None)), (4 * UNIT, false));
}

#[test]
fn the_favoured_streams_blocks_merge_and_are_withheld_again_afterwards() {
    let (stream, [idle, mut busy]) = (TestStream::new(), neighbours([1, 2]));
    stream.work_on(&mut busy);
    let mut list = list_of([idle, busy]);
    list.favour(Some(stream.id()));
    assert_eq!(layout(&list), [(0, 3)]);
    list.favour(None);
    assert!(list.take_best(&request(1, None)).is_none());
    assert!(list.take_best(&request(1, Some(stream.id()))).is_some());
}

/// What the model knows of one unit.
#[derive(Clone, Default)]
struct Unit {
    is_taken: bool,
    work: Vec<Timepoint>,
}

/// A list over one segment, checked against its units at every step.
struct Model {
    list: FreeList,
    units: Vec<Unit>,
    taken: Vec<Block>,
    streams: Vec<TestStream>,
    random: fastrand::Rng,
}

impl Model {
    const UNITS: usize = 256;

    fn new(seed: u64, streams: usize) -> Self {
        Self {
            list: list_of([segment(Self::UNITS * UNIT)]),
            units: vec![Unit::default(); Self::UNITS],
            taken: Vec::new(),
            streams: (0..streams).map(|_| TestStream::new()).collect(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn units_of(&mut self, block: &Block) -> &mut [Unit] {
        &mut self.units[block.offset() / UNIT..][..block.size() / UNIT]
    }

    /// The first unit and the length of each longest stretch of free units.
    fn gaps(&self) -> Vec<(usize, usize)> {
        let (mut gaps, mut start) = (Vec::new(), 0);
        for stretch in self.units.chunk_by(|a, b| a.is_taken == b.is_taken) {
            gaps.extend((!stretch[0].is_taken).then_some((start, stretch.len())));
            start += stretch.len();
        }
        gaps
    }

    fn allocate(&mut self) {
        let stream = self.streams.get(self.random.usize(..=self.streams.len())).map(TestStream::id);
        let request =
            request(self.random.usize(1..24), stream).with_align(UNIT << self.random.u8(..4));
        self.list.favour(stream.filter(|_| self.random.u8(..8) == 0));
        self.list.settle();
        let is_ready = |block: &Block| block.is_ready_for(stream);
        let fitting = self.list.blocks().filter(|block| is_ready(block) && fits(block, &request));
        let (best, before) = (fitting.map(Block::size).min(), layout(&self.list));
        let way = self.random.u8(..4);
        let block = match way {
            0 => self.list.take_near(&request, self.taken.last().map_or(0, Block::address)),
            1 => self.list.take_best(&request).or_else(|| self.list.take_run(&request, is_ready)),
            _ => self.list.take_best(&request),
        };
        let Some(block) = block else { return assert_eq!(best, None, "a fit was overlooked") };
        if way > 1 {
            let source = before.iter().rfind(|(start, _)| start * UNIT <= block.offset());
            assert_eq!(source.map(|(_, units)| units * UNIT), best, "it is not the best fit");
        }
        assert_eq!((block.size(), block.address() % request.align as u64), (request.size, 0));
        for unit in self.units_of(&block) {
            assert!(!std::mem::replace(&mut unit.is_taken, true), "two blocks overlap");
            unit.work.retain(|point| !point.has_ended());
            for point in &unit.work {
                assert_eq!(Some(point.stream()), stream, "another stream still uses the block");
                let covers =
                    |kept: &Timepoint| kept.stream() == point.stream() && kept.count >= point.count;
                assert!(block.pending.iter().any(covers), "the block has lost its work");
            }
        }
        self.taken.push(block);
    }

    fn free(&mut self) {
        let mut block = self.taken.swap_remove(self.random.usize(..self.taken.len()));
        let users = self.streams.iter().filter(|_| self.random.u8(..3) == 0);
        let work: Vec<_> = users.map(|stream| stream.work_on(&mut block)).collect();
        for unit in self.units_of(&block) {
            unit.is_taken = false;
            unit.work.extend_from_slice(&work);
        }
        self.list.insert(block);
    }

    fn step(&mut self) {
        match self.random.u8(..10) {
            0 => self.random.choice(&self.streams).map_or((), TestStream::finish),
            1..5 if !self.taken.is_empty() => self.free(),
            _ => self.allocate(),
        }
        let listed = layout(&self.list).into_iter().flat_map(|(start, len)| start..start + len);
        let free = (0..Self::UNITS).filter(|&unit| !self.units[unit].is_taken);
        assert_eq!(self.list.bytes(), free.clone().count() * UNIT);
        assert!(listed.eq(free), "the list does not hold exactly the free units");

        let is_ready = |start| self.list.entries[self.list.by_start[&start]].lane == Lane::READY;
        let gaps = self.gaps().into_iter().map(|(start, _)| (0, start * UNIT));
        let gaps =
            gaps.filter(|&start| self.list.blocks_from(start).count() > 1 || !is_ready(start));
        let mut runs: Vec<_> =
            self.list.runs.at_least(0, true).chain(self.list.runs.at_least(0, false)).collect();
        runs.sort_unstable();
        assert!(gaps.eq(runs), "the runs are not the gaps that hold an unfinished block");
    }
}

#[test]
fn without_work_the_blocks_are_exactly_the_gaps() {
    for seed in 0..20 {
        let mut model = Model::new(seed, 0);
        for _ in 0..300 {
            model.step();
            assert_eq!(layout(&model.list), model.gaps(), "seed {seed}");
        }
    }
}

#[test]
fn with_work_no_stream_gets_anothers_block_and_all_merge_in_the_end() {
    for seed in 0..40 {
        let mut model = Model::new(seed, 1 + seed as usize % 4);
        (0..300).for_each(|_| model.step());
        model.streams.iter().for_each(TestStream::finish);
        model.list.settle();
        assert_eq!(layout(&model.list), model.gaps(), "seed {seed}");
    }
}

//! Giving buffers with known lifetimes their offsets in one block.
//!
//! Two buffers may share bytes if their lifetimes do not meet. The best packing is NP-hard to find,
//! so this is greedy: in some order, each buffer takes the lowest offset that is free throughout its
//! life. Largest first nearly always reaches the floor, which is the most bytes alive at one time.
//! Where it does not, other orders are tried.
//!
//! Comparing each buffer with all those placed before would take quadratic time. Instead a binary
//! tree over time keeps the occupied bytes as merged ranges. Any lifetime is made of a few of its
//! nodes, so a search looks at a logarithmic number of sets.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use rangemap::RangeSet;

/// A search that has met so many obstacles puts its buffer above them all.
const MAX_OBSTACLES: usize = 256;

pub(super) struct Item {
    /// More than 0.
    pub(super) size: u64,
    pub(super) align: u64,
    /// The indices of the first and the last command that use it.
    pub(super) life: RangeInclusive<usize>,
}

/// Each item's offset. None lies across a multiple of `block_size`, which each fits in.
pub(super) fn pack(items: &[Item], block_size: u64) -> Vec<u64> {
    // Only moments at which a life begins can have a new pair alive.
    let mut moments: Vec<_> = items.iter().map(|item| *item.life.start()).collect();
    moments.sort_unstable();
    moments.dedup();
    let life = |item: &Item| {
        let start = moments.partition_point(|moment| moment < item.life.start());
        start..moments.partition_point(|moment| moment <= item.life.end())
    };
    let lives: Vec<_> = items.iter().map(life).collect();
    let good_enough = peak(items, &lives, moments.len()).saturating_mul(101) / 100;

    let priorities: [fn(u64, &Range<usize>) -> u128; 3] = [
        |size, _| size.into(),
        |size, life| u128::from(size) * life.len() as u128,
        |size, life| (life.len() as u128) << 64 | u128::from(size),
    ];
    let mut best: Option<(u64, Vec<u64>)> = None;
    for priority in priorities {
        let mut order: Vec<_> = (0..items.len()).collect();
        order.sort_by_key(|&index| Reverse(priority(items[index].size, &lives[index])));
        let (mut occupied, mut offsets) = (Occupancy::new(moments.len()), vec![0; items.len()]);
        for index in order {
            offsets[index] = occupied.place(&items[index], &lives[index], block_size);
        }
        let size = occupied.top();
        best = best.filter(|(least, _)| *least <= size).or(Some((size, offsets)));
        if size <= good_enough {
            break;
        }
    }
    best.map(|(_, offsets)| offsets).unwrap_or_default()
}

/// The most bytes that are alive at one moment.
fn peak(items: &[Item], lives: &[Range<usize>], moments: usize) -> u64 {
    let mut changes = vec![0i128; moments + 1];
    for (item, life) in items.iter().zip(lives) {
        changes[life.start] += i128::from(item.size);
        changes[life.end] -= i128::from(item.size);
    }
    let alive = changes.into_iter().scan(0, |alive, change| {
        *alive += change;
        Some(*alive)
    });
    u64::try_from(alive.max().unwrap_or(0)).unwrap_or(u64::MAX)
}

/// Node 1 stands for all moments, and node `n` has its halves at `2n` and `2n + 1`.
struct Occupancy {
    nodes: Vec<Period>,
}

#[derive(Clone, Default)]
struct Period {
    /// The bytes of the items whose lives have this node as one of their pieces.
    throughout: RangeSet<u64>,
    /// Those of this node and all below it.
    at_times: RangeSet<u64>,
}

impl Occupancy {
    fn new(moments: usize) -> Self {
        Self { nodes: vec![Period::default(); 2 * moments.next_power_of_two()] }
    }

    fn top(&self) -> u64 {
        self.nodes[1].at_times.last().map_or(0, |range| range.end)
    }

    /// The fewest nodes that make up `life`.
    fn pieces(&self, life: &Range<usize>) -> Vec<usize> {
        let leaves = self.nodes.len() / 2;
        let (mut pieces, mut low, mut high) = (Vec::new(), leaves + life.start, leaves + life.end);
        while low < high {
            pieces.extend((low % 2 == 1).then_some(low));
            pieces.extend((high % 2 == 1).then_some(high - 1));
            (low, high) = (low.div_ceil(2), high / 2);
        }
        pieces
    }

    fn place(&mut self, item: &Item, life: &Range<usize>, block_size: u64) -> u64 {
        let pieces = self.pieces(life);
        let offset = first_fit(&self.obstacles(life, &pieces), item, block_size);
        let bytes = offset..offset + item.size;
        for piece in pieces {
            self.nodes[piece].throughout.insert(bytes.clone());
            for node in upwards(piece) {
                // A node that has these bytes already has passed them up.
                if self.nodes[node].at_times.get(&offset).is_some_and(|it| it.end >= bytes.end) {
                    break;
                }
                self.nodes[node].at_times.insert(bytes.clone());
            }
        }
        offset
    }

    /// Sets that together hold the bytes which are occupied at any time in `life`.
    fn obstacles(&self, life: &Range<usize>, pieces: &[usize]) -> Vec<&RangeSet<u64>> {
        // Every node above a piece is above the first or the last moment.
        let leaves = self.nodes.len() / 2;
        let ends = upwards(leaves + life.start).zip(upwards(leaves + life.end - 1));
        let above = ends.flat_map(|(first, last)| [Some(first), (last != first).then_some(last)]);
        let above = above.flatten().map(|node| &self.nodes[node].throughout);
        let within = pieces.iter().map(|&piece| &self.nodes[piece].at_times);
        above.chain(within).filter(|set| !set.is_empty()).collect()
    }
}

fn upwards(node: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(node), |&node| (node > 1).then_some(node / 2))
}

fn first_fit(obstacles: &[&RangeSet<u64>], item: &Item, block_size: u64) -> u64 {
    let first_from = |offset: u64| {
        let (block, within) = (offset - offset % block_size, offset % block_size);
        let aligned = within.next_multiple_of(item.align);
        block + if aligned + item.size <= block_size { aligned } else { block_size }
    };
    let mut offset = 0;
    for _ in 0..MAX_OBSTACLES {
        let bytes = offset..offset + item.size;
        let ends = obstacles.iter().filter_map(|set| set.overlapping(&bytes).next_back());
        match ends.map(|range| range.end).max() {
            Some(end) => offset = first_from(end),
            None => return offset,
        }
    }
    let top = obstacles.iter().filter_map(|set| set.last()).map(|range| range.end).max();
    first_from(top.unwrap_or(0))
}

#[cfg(all(test, not(hal_shuttle)))]
mod tests {
    use super::{Item, pack};

    #[test]
    fn items_that_are_alive_together_share_no_byte() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let block_size = [1 << 12, 5000, 1 << 40][seed as usize % 3];
            let item = |_| {
                let (first, longest) = (random.usize(..100), random.usize(1..60));
                let (size, align) = (random.u64(1..=1 << 11), 1 << random.u32(..9));
                Item { size, align, life: first..=first + random.usize(..longest) }
            };
            let items: Vec<_> = (0..seed).map(item).collect();
            let placed: Vec<_> = items.iter().zip(pack(&items, block_size)).collect();
            for (index, &(a, at)) in placed.iter().enumerate() {
                assert!((at % block_size).is_multiple_of(a.align), "seed {seed}");
                assert!(at % block_size + a.size <= block_size, "seed {seed}");
                for &(b, other) in &placed[..index] {
                    let meet = a.life.start() <= b.life.end() && b.life.start() <= a.life.end();
                    assert!(!meet || at + a.size <= other || other + b.size <= at, "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn a_chain_needs_room_for_only_two() {
        let items: Vec<_> =
            (0..1000).map(|at| Item { size: 64, align: 64, life: at..=at + 1 }).collect();
        assert_eq!(pack(&items, 1 << 30).into_iter().max(), Some(64));
    }

    #[test]
    fn a_search_that_gives_up_still_finds_free_bytes() {
        // Long and short lives take turns in memory, so the last items meet a comb.
        let tooth = |at: usize| Item { size: 64, align: 128, life: 0..=at % 2 + 1 };
        let mut items: Vec<_> = (0..1000).map(tooth).collect();
        items.push(Item { size: 64, align: 128, life: 1..=1 });
        let mut offsets = pack(&items, 1 << 30);
        offsets.sort_unstable();
        offsets.dedup();
        assert_eq!(offsets.len(), items.len());
    }
}

//! Giving buffers with known lifetimes their offsets in one block.
//!
//! Draw each buffer as a rectangle, with its life along the ground and its size upwards. Two
//! buffers may share bytes if their lives do not meet, so the task is to stack the rectangles as low
//! as possible. That is NP-hard, and this is the *best fit* rule of strip packing. The top of what
//! has been placed is a [`Skyline`]. Its lowest line takes the best [`Waiting`] buffer whose life
//! lies within it. If there is none, the line is raised to its lower neighbour.
//!
//! Each buffer adds at most two lines, and each raising removes one, so there are at most three
//! searches for each buffer. The result usually is the floor, which is the most bytes alive at one
//! time. Where it is not, other [ideas of the best buffer](MERITS) are tried.

mod skyline;
mod waiting;

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use self::skyline::Skyline;
use self::waiting::Waiting;

pub(super) struct Item {
    /// More than 0.
    pub(super) size: u64,
    pub(super) align: u64,
    /// The indices of the first and the last command that use it.
    pub(super) life: RangeInclusive<usize>,
}

impl Item {
    /// Its lowest offset from `floor` on.
    fn offset_from(&self, floor: u64, block_size: u64) -> u64 {
        let (block, within) = (floor - floor % block_size, floor % block_size);
        let aligned = within.next_multiple_of(self.align);
        block + if aligned + self.size <= block_size { aligned } else { block_size }
    }
}

/// Rates a buffer by its size, and by the start and the end of its life.
type Merit = fn([u128; 3]) -> u128;

const MERITS: [Merit; 3] = [
    // The earliest, which suits chains of layers.
    |[_, start, end]| !start << 64 | end,
    // The largest, which suits a few sizes that are far apart.
    |[size, _, end]| size << 64 | end,
    // The one with the greatest area.
    |[size, start, end]| size * (end - start),
];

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

    let mut best: Option<(u64, Vec<u64>)> = None;
    for merit in MERITS {
        let mut order: Vec<_> = (0..items.len()).collect();
        order.sort_by_cached_key(|&at| {
            Reverse(merit([items[at].size.into(), lives[at].start as u128, lives[at].end as u128]))
        });
        let mut waiting = Waiting::new(order.iter().map(|&at| lives[at].clone()).collect());
        let mut skyline = Skyline::new(moments.len());
        let (mut offsets, mut top) = (vec![0; items.len()], 0);
        while !waiting.is_empty() {
            let (line, height) = skyline.lowest();
            let Some(at) = waiting.take_first_within(&line).map(|rank| order[rank]) else {
                skyline.raise_to_neighbour(line);
                continue;
            };
            offsets[at] = items[at].offset_from(height, block_size);
            let end = offsets[at] + items[at].size;
            skyline.raise(line, lives[at].clone(), end);
            top = top.max(end);
        }
        best = best.filter(|(least, _)| *least <= top).or(Some((top, offsets)));
        if top <= good_enough {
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
    fn a_chain_of_any_sizes_needs_room_for_only_its_largest_pair() {
        let mut random = fastrand::Rng::with_seed(1);
        let link = |at| Item { size: random.u64(1..100), align: 1, life: at..=at + 1 };
        let items: Vec<_> = (0..1000).map(link).collect();
        let ends = items.iter().zip(pack(&items, 1 << 30)).map(|(item, at)| at + item.size);
        assert_eq!(ends.max(), items.windows(2).map(|pair| pair[0].size + pair[1].size).max());
    }

    #[test]
    fn a_transformers_layers_need_no_more_than_their_peak() {
        // Two layers of BERT.
        #[rustfmt::skip]
        let layer = [
            (0, 17, 1), (1, 18, 1), (2, 19, 1), (8, 15, 1), (14, 26, 1), (19, 25, 1), (20, 40, 1),
            (27, 29, 4), (28, 31, 4), (30, 39, 1), (32, 38, 1), (33, 82, 1),
        ];
        let both =
            [0, 41].into_iter().flat_map(|at| layer.map(|(a, b, size)| (at + a, at + b, size)));
        let items =
            both.chain([(0, 200, 1)]).map(|(a, b, size)| Item { size, align: 1, life: a..=b });
        let items: Vec<_> = items.collect();
        let ends = items.iter().zip(pack(&items, 1 << 30)).map(|(item, at)| at + item.size);
        assert_eq!(ends.max(), Some(11));
    }
}

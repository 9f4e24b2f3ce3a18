//! Built-in kernels that store through the data cache, and show the rule for cache lines. They take
//! the arguments of the calling convention, on every product.

use super::Block;
use super::builtin::Builtin;
use super::cache::LINE;
use super::convention::Slots;
use crate::failure::Result;

pub(super) const KERNELS: &[(&str, Builtin)] = &[
    ("scalar.add_one_by_group", add_one_by_group),
    ("scalar.add_one_by_line", add_one_by_line),
    ("scalar.add_one_and_spin", add_one_and_spin),
];

const PER_LINE: usize = LINE / size_of::<u32>();

/// The slots of a kernel with one buffer and a 1-D grid.
struct Arguments {
    data: usize,
    /// The number of items that have an element.
    items: usize,
    group_size: usize,
    groups: std::ops::Range<usize>,
}

impl Arguments {
    fn of(block: &Block<'_>) -> Result<Self> {
        let [data, len, items, _, _, group_size, _, _, first, count]: [usize; 10] =
            Slots::of(block).value()?;
        let groups = first..first.saturating_add(count);
        Ok(Self { data, items: items.min(len), group_size, groups })
    }

    fn first_item_of(&self, group: usize) -> usize {
        group.saturating_mul(self.group_size).min(self.items)
    }
}

/// Those of the numbers that fall to this block when the blocks take turns.
fn turns(block: &Block<'_>, all: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
    all.skip(block.index as usize).step_by(block.count as usize)
}

fn add_one(block: &Block<'_>, data: usize, item: usize) -> Result {
    let value = block.load_cached::<u32>(data, item..item + 1)?[0];
    block.store_cached(data, item, &[value.wrapping_add(1)])
}

/// `data`: breaks the rule wherever two groups meet within a line.
fn add_one_by_group(block: &Block<'_>) -> Result {
    let launch = Arguments::of(block)?;
    turns(block, launch.groups.clone())
        .flat_map(|group| launch.first_item_of(group)..launch.first_item_of(group + 1))
        .try_for_each(|item| add_one(block, launch.data, item))
}

/// `data`: the outline in `docs/native-kernels.md`, which gives each line to one block.
fn add_one_by_line(block: &Block<'_>) -> Result {
    let launch = Arguments::of(block)?;
    let skew = launch.data % LINE / size_of::<u32>();
    let [begin, end] =
        [launch.groups.start, launch.groups.end].map(|group| skew + launch.first_item_of(group));
    turns(block, begin / PER_LINE..end.div_ceil(PER_LINE))
        .flat_map(|line| (line * PER_LINE).max(begin)..((line + 1) * PER_LINE).min(end))
        .try_for_each(|at| add_one(block, launch.data, at - skew))
}

/// `data, flags`: adds 1 to `data[0]` and sets `flags[1]`. The line of `data` then stays in the
/// cache until `flags[0]` is not zero.
fn add_one_and_spin(block: &Block<'_>) -> Result {
    let [data, _, flags] = Slots::of(block).value()?;
    add_one(block, data, 0)?;
    block.store(flags, 1, &[1_u32])?;
    block.spin_until(|| Ok(block.load::<u32>(flags, 0..1)? != [0]))
}

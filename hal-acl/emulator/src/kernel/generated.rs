//! The built-in kernels behind the modules that the conformance suite generates, which
//! `docs/suite-kernels.md` describes.

use bytemuck::Pod;
use half::{bf16, f16};

use super::Block;
use super::builtin::Builtin;
use super::convention::Slots;
use crate::failure::Result;

pub(super) const KERNELS: &[(&str, Builtin)] = &[
    ("suite.arguments", arguments),
    ("suite.constants", constants),
    ("suite.mark0", |block| mark(block, 0)),
    ("suite.mark1", |block| mark(block, 1)),
    ("suite.mark2", |block| mark(block, 2)),
    ("suite.last_item", last_item),
    ("suite.reverse_shared", reverse_shared),
    ("suite.histogram", histogram),
    ("suite.multiply_add_f16", |block| {
        update(block, |pair| {
            let [y, x] = pair.map(f16::from_bits);
            (y * x + x).to_bits()
        })
    }),
    ("suite.multiply_add_bf16", |block| {
        update(block, |pair| {
            let [y, x] = pair.map(bf16::from_bits);
            (y * x + x).to_bits()
        })
    }),
    ("suite.multiply_add_i64", |block| {
        update(block, |[y, x]: [i64; 2]| y.wrapping_mul(x).wrapping_add(x))
    }),
];

/// The last three slots are constants that give the signature: the buffers after the output, the
/// values of one word, and the words of the longer values, which come before those.
fn arguments(block: &Block<'_>) -> Result {
    let first_constant = (block.launch.arguments.len() / 8).saturating_sub(3);
    let [buffers, scalars, table_words] = block.argument::<[usize; 3]>(first_constant)?;
    let mut slots = Slots::of(block);
    let out = slots.buffer::<u32>()?;
    let buffers = (0..buffers).map(|_| slots.buffer::<u32>()).collect::<Result<Vec<_>>>()?;
    let mut report = Vec::new();
    for _ in 0..table_words / 2 {
        report.extend(slots.value::<[u32; 2]>()?);
    }
    for _ in 0..scalars {
        report.push(slots.value()?);
    }
    if !slots.grid()?.has_first_item() {
        return Ok(());
    }
    for (index, buffer) in buffers.iter().enumerate() {
        let at = buffer.len.saturating_sub(1);
        let last = buffer.load(at..buffer.len)?.pop().unwrap_or(0);
        report.extend([buffer.len as u32, last]);
        if index % 2 == 1 {
            buffer.store(at, &[last.wrapping_add(1)])?;
        }
    }
    out.store(0, &digests(&report))
}

fn digests(words: &[u32]) -> Vec<u32> {
    let fold = |sum: u32, word: &u32| sum.wrapping_mul(31).wrapping_add(*word);
    words.chunks(32).map(|run| run.iter().fold(0, fold)).collect()
}

fn constants(block: &Block<'_>) -> Result {
    let mut slots = Slots::of(block);
    let out = slots.buffer::<u32>()?;
    if !slots.grid()?.has_first_item() {
        return Ok(());
    }
    // The constants follow the output's two slots and the grid's nine.
    let count = (block.launch.arguments.len() / 8).saturating_sub(11);
    out.store(0, &digests(&(0..count).map(|_| slots.value()).collect::<Result<Vec<_>>>()?))
}

fn mark(block: &Block<'_>, mark: u32) -> Result {
    let mut slots = Slots::of(block);
    let out = slots.buffer::<u32>()?;
    if slots.grid()?.has_first_item() { out.store(0, &[mark]) } else { Ok(()) }
}

fn last_item(block: &Block<'_>) -> Result {
    let mut slots = Slots::of(block);
    let (out, grid) = (slots.buffer::<u32>()?, slots.grid()?);
    let counts = [0, 1, 2].map(|axis| grid.items[axis].div_ceil(grid.group_size[axis]));
    let last = counts.into_iter().fold(1, usize::saturating_mul).saturating_sub(1);
    if grid.groups.contains(&last)
        && let [runs] = out.load(9..10)?[..]
    {
        for (axis, items) in grid.items_of(last).into_iter().enumerate() {
            let (index, size) = (items.end as u64 - 1, grid.group_size[axis] as u32);
            out.store(3 * axis, &[index as u32, (index >> 32) as u32, size])?;
        }
        out.store(9, &[runs.wrapping_add(1)])?;
    }
    Ok(())
}

fn reverse_shared(block: &Block<'_>) -> Result {
    let mut slots = Slots::of(block);
    let (out, data) = (slots.buffer::<u32>()?, slots.buffer::<u32>()?);
    let (words, grid) = (slots.value::<u32>()? as usize, slots.grid()?);
    if !(1..=grid.shared_bytes / 4).contains(&words) {
        return Ok(());
    }
    (grid.groups.start..grid.groups.end.min(data.len / words)).try_for_each(|group| {
        let mut held = data.load(group * words..(group + 1) * words)?;
        held.reverse();
        out.store(group * words, &held)
    })
}

/// Blocks run one after another, so a plain sum is atomic here.
fn histogram(block: &Block<'_>) -> Result {
    let mut slots = Slots::of(block);
    let (bins, data) = (slots.buffer::<u32>()?, slots.buffer::<u32>()?);
    slots.grid()?.for_items(data.len, |items| {
        let mut sums = bins.load(0..bins.len)?;
        for value in data.load(items)? {
            if let Some(bin) = (value as usize).checked_rem(bins.len) {
                sums[bin] = sums[bin].wrapping_add(value);
            }
        }
        bins.store(0, &sums)
    })
}

/// Sets each `y[i]` to `combine([y[i], x[i]])`.
fn update<T: Pod>(block: &Block<'_>, combine: fn([T; 2]) -> T) -> Result {
    let mut slots = Slots::of(block);
    let (y, x) = (slots.buffer::<T>()?, slots.buffer::<T>()?);
    slots.grid()?.for_items(y.len.min(x.len), |items| {
        let pairs = y.load(items.clone())?.into_iter().zip(x.load(items.clone())?);
        y.store(items.start, &pairs.map(|pair| combine(pair.into())).collect::<Vec<_>>())
    })
}

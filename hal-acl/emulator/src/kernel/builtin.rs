//! The kernels that are built in. To add one, write a function and list it in [`KERNELS`].
//!
//! A function runs once for each block, in order. Its comment lists its 8-byte argument slots.

use std::time::Duration;

use super::Block;
use crate::failure::Result;

pub(super) type Builtin = fn(&Block<'_>) -> Result;

pub(super) const KERNELS: &[(&str, Builtin)] = &[
    ("nothing", |_| Ok(())),
    ("fault", |block| Err(block.fault("it was asked to"))),
    ("fault_if", fault_if),
    ("iota", iota),
    ("saxpy", saxpy),
    ("count_blocks", count_blocks),
    ("spin", spin),
    ("sleep", sleep),
];

/// `u32* word`: faults if the word is not zero.
fn fault_if(block: &Block<'_>) -> Result {
    match block.load::<u32>(block.argument(0)?, 0..1)?[0] {
        0 => Ok(()),
        _ => Err(block.fault("it was asked to")),
    }
}

/// `u32* out, u64 n`: sets `out[i] = i`.
fn iota(block: &Block<'_>) -> Result {
    let (out, share) = (block.argument(0)?, block.share(block.argument(1)?));
    let mut values = block.load::<u32>(out, share.clone())?;
    values.iter_mut().zip(share.clone()).for_each(|(value, index)| *value = index as u32);
    block.store(out, share.start, &values)
}

/// `f32* x, f32* y, f32 a, u64 n`: adds `a * x` to `y`.
fn saxpy(block: &Block<'_>) -> Result {
    let (y, a) = (block.argument(1)?, block.argument::<f32>(2)?);
    let share = block.share(block.argument(3)?);
    let xs = block.load::<f32>(block.argument(0)?, share.clone())?;
    let mut ys = block.load::<f32>(y, share.clone())?;
    ys.iter_mut().zip(xs).for_each(|(y, x)| *y += a * x);
    block.store(y, share.start, &ys)
}

/// No arguments: each block adds 1 to the `u32` global `counter`.
fn count_blocks(block: &Block<'_>) -> Result {
    let counter = block.global("counter")?;
    block.store(counter, 0, &[block.load::<u32>(counter, 0..1)?[0].wrapping_add(1)])
}

/// `u32* word`: runs until the word is not zero.
fn spin(block: &Block<'_>) -> Result {
    let word = block.argument(0)?;
    block.spin_until(|| Ok(block.load::<u32>(word, 0..1)? != [0]))
}

/// `u64 microseconds`: each block runs for that long.
fn sleep(block: &Block<'_>) -> Result {
    block.run_for(Duration::from_micros(block.argument(0)?))
}

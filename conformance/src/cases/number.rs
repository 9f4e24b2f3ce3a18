//! The types that a device claims for its kernels, and atomics.

use anyhow::Result;
use hal_core::Grid;
use half::{bf16, f16};

use crate::case::cases;
use crate::generated::{Number, multiply_add, probes};
use crate::support::{Arena, Context, noise, skip};

cases! { "number";
    half_floats: Capabilities, Binding;
    brain_floats: Capabilities, Binding;
    double_floats: Capabilities, Binding;
    long_integers: Capabilities, Binding;
    atomic_additions: Grid, Binding;
}

/// `number` makes an operand of a small whole number. Every result is exact, so it does not matter
/// whether a device fuses the two operations or computes in a wider type.
fn check_type<N: Number>(cx: &Context, number: impl Fn(i8) -> N::Stored) -> Result<()> {
    // An odd count at an odd offset, so that 16-bit elements share words with their neighbours.
    const LEN: usize = 301;
    cx.require(N::FEATURE)?;
    let Some(source) = multiply_add::<N>(cx.dialect()?) else {
        return skip(format_args!("the device's language has no standard {}", N::FEATURE));
    };
    let (kernel, stream) = (cx.device.load(&source)?.kernel("multiply_add")?, cx.device.stream()?);
    let operands = |period: usize, sign: i8| -> Vec<_> {
        (0..LEN + 2).map(|index| number(sign * (2 + (index % period) as i8))).collect()
    };
    let x = Arena::holding(&cx.device, &operands(11, 1))?;
    for offset in [0, size_of::<N::Stored>()] {
        let mut y = Arena::holding(&cx.device, &operands(13, -1))?;
        let args = (y.view::<N::Stored>(offset, LEN)?, x.view::<N::Stored>(offset, LEN)?);
        stream.launch(&kernel, Grid::items(LEN), args)?;
        let pairs = y.model(offset, LEN).into_iter().zip(x.model(offset, LEN));
        y.expect(offset, &pairs.map(|(y, x)| N::multiply_add(y, x)).collect::<Vec<_>>());
        y.check(format_args!("y * x + x in {} at offset {offset}", N::FEATURE))?;
    }
    Ok(())
}

fn half_floats(cx: &Context) -> Result<()> {
    check_type::<f16>(cx, |whole| f16::from_f32(f32::from(whole) + 0.5).to_bits())
}

fn brain_floats(cx: &Context) -> Result<()> {
    check_type::<bf16>(cx, |whole| bf16::from_f32(whole.into()).to_bits())
}

/// The products need twice the digits that an `f32` has.
fn double_floats(cx: &Context) -> Result<()> {
    check_type::<f64>(cx, |whole| f64::from(whole) * 1_000_003.0 + 0.5)
}

fn long_integers(cx: &Context) -> Result<()> {
    check_type::<i64>(cx, |whole| i64::from(whole) * 200_000_033)
}

/// Items of many groups add to a few words, so an addition that is not atomic loses some.
fn atomic_additions(cx: &Context) -> Result<()> {
    const BINS: usize = 7;
    let kernel = cx.device.load(&probes(cx.dialect()?))?.kernel("histogram")?;
    let (stream, data) = (cx.device.stream()?, noise::<u32>(cx.scaled(66_000, 300)));
    let mut bins = Arena::new(&cx.device, 4 + 4 * BINS)?;
    let args = (bins.view::<u32>(4, BINS)?, stream.upload(&data)?);
    stream.launch(&kernel, Grid::items(data.len()), args)?;
    let mut sums = bins.model::<u32>(4, BINS);
    for value in data {
        sums[value as usize % BINS] = sums[value as usize % BINS].wrapping_add(value);
    }
    bins.expect(4, &sums);
    bins.check("sums that many items add to")
}

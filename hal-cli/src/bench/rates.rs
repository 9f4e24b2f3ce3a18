//! How fast a device computes and moves memory in WGSL kernels.

use std::time::{Duration, Instant};

use anyhow::ensure;
use hal_runtime::{CodePath, Error, ErrorKind, Grid, KernelHandle, Result, StreamHandle};
use serde::Serialize;

use super::sample::{median, pattern};

/// The rounds of an item of the `arithmetic` kernel, and the multiply-adds of each.
const ROUNDS: u32 = 256;
const MULTIPLY_ADDS: u32 = 32;

/// That kernel's sums repeat after this many items.
const PERIOD: usize = 1024;

#[derive(Default, Serialize)]
pub(super) struct Rates {
    /// A multiply-add counts as two.
    pub(super) f32_operations_per_second: Option<f64>,
    /// Bytes read and bytes written.
    pub(super) kernel_bytes_per_second: Option<f64>,
    /// Whether the host ran those kernels in the device's place.
    pub(super) wgsl_ran_on_host: bool,
    /// Why the two rates are missing.
    pub(super) no_wgsl: Option<String>,
}

/// No buffer has more than `bytes`.
pub(super) fn measure(stream: &StreamHandle, bytes: usize) -> anyhow::Result<Rates> {
    // A strict device refuses the fallback, and still has its other figures.
    rates(stream, bytes).or_else(|error| match error.downcast_ref().map(Error::kind) {
        Some(ErrorKind::Unsupported) => {
            Ok(Rates { no_wgsl: Some(format!("WGSL is not timed: {error}")), ..Rates::default() })
        }
        _ => Err(error),
    })
}

fn rates(stream: &StreamHandle, bytes: usize) -> anyhow::Result<Rates> {
    let source = hal_runtime::wgsl("rates.wgsl", include_str!("rates.wgsl"))?
        .refine("arithmetic", |kernel| kernel.write_only("sums"))
        .refine("bandwidth", |kernel| kernel.write_only("copied"));
    let module = stream.device().load(&source)?;
    let (compute, copy) = (module.kernel("arithmetic")?, module.kernel("bandwidth")?);
    let words = bytes.min(copy.max_binding()) / 4;
    Ok(Rates {
        f32_operations_per_second: Some(arithmetic(stream, &compute, words)?),
        kernel_bytes_per_second: Some(bandwidth(stream, &copy, words)?),
        wgsl_ran_on_host: compute.code_path() == CodePath::Fallback,
        no_wgsl: None,
    })
}

/// An amount of work that hides the cost of launching and waiting, and the amount done in a second.
/// Devices differ a thousandfold, so it grows from `least` until it takes long enough.
fn rate(
    [least, most]: [usize; 2],
    mut work: impl FnMut(usize) -> Result<()>,
) -> Result<(usize, f64)> {
    const LONG_ENOUGH: Duration = Duration::from_millis(10);
    let mut amount = least.min(most);
    // Some drivers compile in the first launch.
    work(amount)?;
    while amount < most {
        let start = Instant::now();
        work(amount)?;
        if start.elapsed() >= LONG_ENOUGH {
            break;
        }
        amount = most.min(4 * amount);
    }
    Ok((amount, amount as f64 * 1e9 / median(|| work(amount))?))
}

fn arithmetic(stream: &StreamHandle, kernel: &KernelHandle, words: usize) -> anyhow::Result<f64> {
    let sums = stream.zeros::<f32>(words)?;
    // With a factor and a step of 1, which the compiler cannot know, every sum is exact.
    let terms = [1f32.to_bits(), 1f32.to_bits(), ROUNDS];
    let (items, items_per_second) = rate([16 * PERIOD, words], |items| {
        stream.launch(kernel, Grid::items(items), (&sums.slice(..items)?, terms))?;
        stream.synchronize()
    })?;
    let expected = |item: usize| (4 * (item % PERIOD) as u32 + 6 + ROUNDS * MULTIPLY_ADDS) as f32;
    let found = stream.download(&sums.slice(..items)?)?;
    ensure!(found.into_iter().eq((0..items).map(expected)), "arithmetic gave a wrong sum");
    Ok(items_per_second * f64::from(2 * ROUNDS * MULTIPLY_ADDS))
}

fn bandwidth(stream: &StreamHandle, kernel: &KernelHandle, words: usize) -> anyhow::Result<f64> {
    let data = pattern(4 * words);
    let (original, copied) = (stream.upload(&data)?, stream.zeros::<u8>(data.len())?);
    let launch = || stream.launch(kernel, Grid::items(words), (&original, &copied));
    let (_, launches_per_second) = rate([1, 256], |launches| {
        (0..launches).try_for_each(|_| launch())?;
        stream.synchronize()
    })?;
    ensure!(stream.download(&copied)? == data, "a kernel's copy changed the data");
    Ok(launches_per_second * 2.0 * data.len() as f64)
}

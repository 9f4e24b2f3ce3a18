//! What every measurement needs: a median time, and data to check.

use std::time::{Duration, Instant};

use hal_runtime::Result;

/// The median nanoseconds of `work`, after one call that builds kernels and touches pages.
pub(super) fn median(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    const LONG_ENOUGH: Duration = Duration::from_millis(150);
    work()?;
    let (mut samples, first) = (Vec::new(), Instant::now());
    while samples.len() < 3 || first.elapsed() < LONG_ENOUGH {
        let start = Instant::now();
        work()?;
        samples.push(start.elapsed());
    }
    samples.sort();
    Ok(samples[samples.len() / 2].as_nanos() as f64)
}

/// Bytes whose period is a prime, so that a misplaced chunk shows.
pub(super) fn pattern(size: usize) -> Vec<u8> {
    let period: Vec<u8> = (1..=251).collect();
    let mut bytes = period.repeat(size.div_ceil(period.len()));
    bytes.truncate(size);
    bytes
}

//! Repeating a pattern over a buffer.

use std::iter::{once, successors};

use super::copy::copy_checked;
use super::encoder::Encoder;
use super::host_transfer::write_checked;
use super::parts::write_parts;
use super::route::{Reach, reach};
use crate::error::{Error, Result};
use crate::native::{Command, Fill};
use crate::resource::View;
use crate::source::Access;

pub(crate) fn fill(encoder: &impl Encoder, dst: &View, pattern: &[u8]) -> Result<()> {
    if pattern.is_empty() {
        return Err(Error::invalid("the fill pattern is empty"));
    }
    encoder.check_use(dst, Access::Write)?;
    let Some(span) = dst.span() else { return encoder.check() };
    let (device, pattern) = (encoder.device(), shortest(pattern));
    let (constraints, reach) = (device.constraints(), reach(device, dst));
    let is_native = (reach == Reach::Local || (reach == Reach::Host && constraints.host_copies))
        && pattern.len().is_power_of_two()
        && pattern.len() <= constraints.max_fill_pattern
        && (span.offset() | span.size() | span.address() as usize) & (pattern.len() - 1) == 0;
    match Fill::new(span, pattern).filter(|_| is_native) {
        // SAFETY: the use covers the span, and the fill has the shape that the backend asks for.
        Some(fill) => unsafe { encoder.command(&[dst.used(Access::Write)], &Command::Fill(fill)) },
        None => fill_by_doubling(encoder, dst, pattern),
    }
}

/// Writes one tile, then copies what is filled so far onto what follows.
fn fill_by_doubling(encoder: &impl Encoder, dst: &View, pattern: &[u8]) -> Result<()> {
    const TILE: usize = 32 << 10;
    let aligned_period =
        pattern.len().saturating_mul(encoder.device().constraints().copy_alignment);
    let tile_size = TILE.next_multiple_of(aligned_period).min(dst.size);
    let tile: Vec<u8> = pattern.iter().copied().cycle().take(tile_size).collect();
    let filled = successors(Some(tile_size), |filled| filled.checked_mul(2));
    let doublings = filled.take_while(|&filled| filled < dst.size).map(|at| dst.part(at, at));
    write_parts(encoder, once(dst.part(0, tile_size)).chain(doublings), |index, part| match index {
        0 => write_checked(encoder, &tile, part),
        _ => copy_checked(encoder, &dst.part(0, part.size), part),
    })
}

/// The shortest prefix that a backend might take and that repeats to give `pattern`.
fn shortest(pattern: &[u8]) -> &[u8] {
    let periods = (0..=Fill::MAX_PATTERN.ilog2()).map(|exponent| 1 << exponent);
    let mut prefixes = periods.filter_map(|period| pattern.get(..period));
    prefixes
        .find(|prefix| pattern.chunks(prefix.len()).all(|chunk| chunk == *prefix))
        .unwrap_or(pattern)
}

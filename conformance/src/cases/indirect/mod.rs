//! Launches whose group counts are read from a buffer.

pub(super) mod counts;
pub(super) mod limits;

use hal_core::{Buffer, IndirectGrid};

const AREA: &str = "indirect";

/// It has more than one item on each axis, so that 2³² - 1 groups are more items than 32 bits count.
const CUBE: [u32; 3] = [4, 2, 2];

fn pairs(counts: &Buffer<u32>) -> IndirectGrid<'_> {
    IndirectGrid::new(counts).group_size(2)
}

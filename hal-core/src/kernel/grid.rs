//! Cutting a launch's grid into groups.

use super::runner::Runner;
use crate::error::{Error, Result};
use crate::native::Launch;
use crate::source::Grid;

/// Cuts `grid` into groups, checks them against the limits, and puts them into `launch`.
#[inline]
pub(super) fn set_grid(runner: &Runner, grid: &Grid, launch: &mut Launch) -> Result<()> {
    let (signature, limits) = (runner.signature(), &runner.limits);
    let is_flat = grid.extent[1] <= 1 && grid.extent[2] <= 1;
    let size = match (grid.group_size, runner.group_size) {
        (Some(asked), Some(fixed)) if asked != fixed => {
            return Err(Error::invalid(format!("its group size is {fixed:?}, not {asked:?}")));
        }
        (Some(size), _) | (None, Some(size)) => size,
        (None, None) if is_flat || limits.max_group_items < 64 || limits.max_group_size[1] < 8 => {
            [64.min(limits.max_group_items).min(limits.max_group_size[0]), 1, 1]
        }
        (None, None) => [8, 8, 1],
    };
    let within = |what: &str, value: u64, limit: u64| {
        if value > limit { Err(Error::too_large(what, value, limit)) } else { Ok(()) }
    };
    (launch.groups, launch.items) = ([1; 3], [1; 3]);
    let is_line = grid.extent[1..] == [1, 1] && size[1..] == [1, 1];
    for axis in 0..if is_line { 1 } else { 3 } {
        let (extent, side) = (grid.extent[axis], u64::from(size[axis]));
        if side == 0 {
            return Err(Error::invalid(format!("group size {size:?} has no items")));
        }
        within("a group's side", side, limits.max_group_size[axis].into())?;
        let groups = if grid.counts_groups || side == 1 { extent } else { extent.div_ceil(side) };
        let covered = groups.saturating_mul(side);
        within("the number of items on an axis", covered, limits.max_items)?;
        launch.groups[axis] = groups;
        launch.items[axis] = if grid.counts_groups { covered } else { extent };
    }
    let group_items =
        size.iter().fold(1u64, |product, side| product.saturating_mul((*side).into()));
    within("the number of items in a group", group_items, limits.max_group_items.into())?;
    if !is_flat {
        let mut axes = launch.groups.iter().zip(limits.max_groups);
        axes.try_for_each(|(groups, limit)| {
            within("the number of groups on an axis", *groups, limit)
        })?;
    }
    let shared_bytes = match (grid.shared_bytes, signature.has_shared_memory()) {
        (Some(1..), false) => return Err(Error::invalid("its signature has no shared memory")),
        (None, true) => {
            return Err(Error::invalid("it takes shared memory, so set `Grid::shared_bytes`"));
        }
        (bytes, _) => bytes.unwrap_or(0),
    };
    within("the number of shared bytes", shared_bytes as u64, limits.max_shared_bytes as u64)?;
    (launch.group_size, launch.shared_bytes) = (size, shared_bytes);
    Ok(())
}

//! Counts of 0, at the limits and past them.

use anyhow::Result;
use hal_core::{ErrorKind, IndirectGrid, KernelHandle};

use super::{AREA, CUBE, pairs};
use crate::case::cases;
use crate::generated::Dialect;
use crate::support::{Arena, Context, expect_eq, expect_error, expect_usable, record, skip};

cases! { AREA;
    counts_of_zero: IndirectLimits;
    many_groups: IndirectLimits, Limits;
    counts_past_the_limits: IndirectLimits;
    counts_past_the_limits_in_a_replay: IndirectLimits, GraphFailure;
}

fn counts_of_zero(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("touch_last")?, cx.device.stream()?);
    let mut data = Arena::new(&cx.device, 64)?;
    for counts in [[0, 1, 1], [1, 0, 1], [1, 1, 0], [0; 3], [0, 65_535, 65_535], [1u32; 3]] {
        stream.launch_indirect(&kernel, &stream.upload(&counts)?, data.all::<u32>()?)?;
        stream.synchronize()?;
        data.expect_added(60, 1, usize::from(!counts.contains(&0)));
        data.check(format_args!("{counts:?} groups"))?;
    }
    Ok(())
}

/// Exactly the limit where that is 65,535, and elsewhere more than 16 bits count.
fn many_groups(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let groups = cx.kernel_limits().max_groups[0].min(70_000) as usize;
    let (counts, mut data) =
        (stream.upload(&[groups as u32, 1, 1])?, Arena::new(&cx.device, 8 * groups + 64)?);
    stream.launch_indirect(&add_one, pairs(&counts), data.all::<u32>()?)?;
    data.expect_added(0, 2 * groups, 1);
    data.check(format_args!("{groups} groups"))
}

/// The fewest groups of [`CUBE`] that are too many on that axis, if a word can hold the number.
fn too_many(cx: &Context, kernel: &KernelHandle, axis: usize) -> Option<u32> {
    let most = cx.kernel_limits().max_groups[axis].min(kernel.max_items() / u64::from(CUBE[axis]));
    u32::try_from(most).ok()?.checked_add(1)
}

/// Checks the limits of indirect launches of `add_one` on its device.
pub(crate) fn check_limits(cx: &Context, add_one: &KernelHandle) -> Result<()> {
    let device = add_one.module().device();
    let on_axis = |axis, count| [0, 1, 2].map(|other| if other == axis { count } else { 1 });
    let beyond = (0..3).filter_map(|axis| Some((axis, too_many(cx, add_one, axis)?)));
    // The last one times the group's size wraps around to a small number.
    let beyond = beyond.flat_map(|(axis, least)| {
        [least, u32::MAX, least.max((1 << 31) + 1)].map(|count| on_axis(axis, count))
    });
    let all: Vec<_> = beyond.collect();
    if all.is_empty() {
        return check_largest_counts(cx, add_one);
    }
    for counts in
        all.into_iter().chain([[u32::MAX; 3], [0, u32::MAX, u32::MAX]]).step_by(cx.scaled(1, 4))
    {
        let (stream, mut arena) = (device.stream()?, Arena::new(device, 128)?);
        let (buffer, data) = (stream.upload(&counts)?, arena.view::<u32>(0, 16)?);
        stream.launch_indirect(add_one, IndirectGrid::new(&buffer).group_size_3d(CUBE), &data)?;
        expect_error(format_args!("{counts:?} groups"), ErrorKind::TooLarge, stream.synchronize())?;
        expect_error("that launch's result", ErrorKind::TooLarge, device.download(&data))?;
        device.write(&[0; 16], &data)?;
        arena.expect(0, &[0u32; 16]);
        arena.check("the memory around it")?;
    }
    expect_usable(device)
}

/// No word is past this device's limits. Rust kernels visit only the items that have work.
fn check_largest_counts(cx: &Context, add_one: &KernelHandle) -> Result<()> {
    if cx.dialect()? != Dialect::Rust {
        return skip("no count is past the limits, and the largest would run for too long");
    }
    let (stream, device) = (add_one.module().device().stream()?, add_one.module().device());
    let (counts, mut data) = (stream.upload(&[u32::MAX; 3])?, Arena::new(device, 64)?);
    let grid = IndirectGrid::new(&counts).group_size_3d(CUBE);
    stream.launch_indirect(add_one, grid, data.all::<u32>()?)?;
    data.expect_added(0, 16, 1);
    data.check("2³² - 1 groups on each axis")
}

fn counts_past_the_limits(cx: &Context) -> Result<()> {
    check_limits(cx, &cx.kernel("add_one")?)
}

fn counts_past_the_limits_in_a_replay(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let Some(count) = too_many(cx, &add_one, 0) else { return skip("no count is past the limits") };
    let (counts, mut data) = (stream.upload(&[count, 1, 1])?, Arena::new(&cx.device, 64)?);
    let graph = record(&cx.device, |stream| {
        stream.fill(&data.all()?, 5u32)?;
        let grid = IndirectGrid::new(&counts).group_size_3d([CUBE[0], 1, 1]);
        Ok(stream.launch_indirect(&add_one, grid, data.all::<u32>()?)?)
    })?;
    stream.replay(&graph)?;
    let error =
        expect_error(format_args!("{count} groups"), ErrorKind::TooLarge, stream.synchronize())?;
    expect_eq(format_args!("the command in `{error}`"), Some(1), error.index())?;
    stream.renew()?;
    stream.write(&[1, 1, 1], &counts)?;
    stream.replay(&graph)?;
    data.expect_words(0, 16, |i, _| 5 + u32::from(i < CUBE[0] as usize));
    data.check("the same graph with one group, on the renewed stream")
}

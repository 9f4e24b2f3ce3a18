//! Launches whose group counts are read from a buffer.

use anyhow::Result;
use hal_core::{Buffer, ErrorKind, Grid, IndirectGrid, KernelHandle, ModuleSource, Signature};

use crate::case::cases;
use crate::generated::Dialect;
use crate::kernels::churned;
use crate::support::{
    Arena, CAUSE, Context, Gate, KINDS, expect_cause, expect_eq, expect_error, expect_usable, fail,
    record, skip,
};

cases! { "indirect";
    counts_on_each_axis: Indirect, Grid;
    counts_in_any_memory: Indirect;
    counts_are_read_in_stream_order: Indirect, InOrder;
    counts_are_ordered_between_streams: Indirect, Hazards;
    counts_beside_and_within_arguments: Indirect, Aliasing;
    shared_memory: Indirect, Groups;
    shader_knows_its_counts: Indirect, Shaders;
    replayed_with_new_counts: Indirect, Replay, Rebinding;
    failed_counts_fail_the_launch: Indirect, Spread;
    bad_calls_are_refused: Indirect;
    counts_of_zero: IndirectLimits;
    many_groups: IndirectLimits, Limits;
    counts_past_the_limits: IndirectLimits;
    counts_past_the_limits_in_a_replay: IndirectLimits, GraphFailure;
}

/// It has more than one item on each axis, so that 2³² - 1 groups are more items than 32 bits count.
const CUBE: [u32; 3] = [4, 2, 2];

fn pairs(counts: &Buffer<u32>) -> IndirectGrid<'_> {
    IndirectGrid::new(counts).group_size(2)
}

fn counts_on_each_axis(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("coordinates")?, cx.device.stream()?);
    for counts in [[1, 1, 1], [5, 1, 1], [1, 3, 1], [1, 1, 2], [2, 3, 4]] {
        let [nx, ny, nz] = [0, 1, 2].map(|axis| (counts[axis] * CUBE[axis]) as usize);
        let (buffer, mut out) =
            (stream.upload(&counts)?, Arena::new(&cx.device, 4 * (nx * ny * nz + 50))?);
        let grid = IndirectGrid::new(&buffer).group_size_3d(CUBE);
        stream.launch_indirect(&kernel, grid, out.all::<u32>()?)?;
        out.expect_words(0, nx * ny * nz, |i, _| {
            (i % nx + ((i / nx % ny) << 10) + ((i / nx / ny) << 20)) as u32
        });
        out.check(format_args!("the coordinates in {counts:?} groups of {CUBE:?}"))?;
    }
    Ok(())
}

/// The words around the counts are small too, so that a wrong offset gives a wrong result.
fn counts_in_any_memory(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    for (kind, offset) in KINDS.into_iter().flat_map(|kind| [(kind, 0), (kind, 268)]) {
        let around = Arena::of_kind(&cx.device, kind, 512)?;
        let mut data = Arena::of_kind(&cx.device, kind, 4 * 200)?;
        let counts = around.view(offset, 3)?;
        stream.fill(&around.all()?, 1u32)?;
        stream.write(&[3, 1, 1], &counts)?;
        stream.launch_indirect(&add_one, &counts.read_only(), data.all::<u32>()?)?;
        data.expect_added(0, 3 * add_one.max_group_items().min(64) as usize, 1);
        data.check(format_args!(
            "3 groups of the usual size, from offset {offset} of {kind:?} memory"
        ))?;
    }
    Ok(())
}

/// A kernel raises the first count before each launch, and the buffer is dropped at once.
fn counts_are_read_in_stream_order(cx: &Context) -> Result<()> {
    let (add_one, churn, stream) =
        (cx.kernel("add_one")?, cx.kernel("churn")?, cx.device.stream()?);
    let launches = cx.scaled(20, 3);
    let mut data = Arena::new(&cx.device, 8 * (launches + 2))?;
    let counts = cx.device.blocking(|stream| stream.upload(&[0u32, 1, 1]))?;
    cx.stall(&stream)?;
    for groups in 1..=launches {
        stream.launch(&add_one, Grid::items(1), &counts)?;
        stream.launch_indirect(&churn, pairs(&counts), (data.all::<u32>()?, groups as u32))?;
        data.expect_words(0, 2 * groups, |_, x| churned(x, groups as u32));
    }
    drop(counts);
    stream.zeros::<u32>(3)?;
    data.check(format_args!("{launches} launches with one more group each"))
}

/// The gate would hang a caller that waited for the counts.
fn counts_are_ordered_between_streams(cx: &Context) -> Result<()> {
    let (add_one, other, stream) =
        (cx.kernel("add_one")?, cx.device.stream()?, cx.device.stream()?);
    let (counts, mut data) = (other.upload(&[1u32, 1, 1])?, Arena::new(&cx.device, 64)?);
    let gate = Gate::hold(&other)?;
    other.write(&[3, 1, 1], &counts)?;
    cx.progress_in("launching with counts that are not written yet");
    stream.launch_indirect(&add_one, pairs(&counts), data.all::<u32>()?)?;
    gate.open();
    data.expect_added(0, 6, 1);
    data.check("counts that another stream wrote first")?;

    cx.stall(&stream)?;
    stream.launch_indirect(&add_one, pairs(&counts), data.all::<u32>()?)?;
    other.write(&[7, 1, 1], &counts)?;
    data.expect_added(0, 6, 1);
    data.check("counts that another stream overwrote afterwards")
}

/// Some drivers refuse an allocation that gives the counts and is also written.
fn counts_beside_and_within_arguments(cx: &Context) -> Result<()> {
    let (combine, stream) = (cx.kernel("combine")?, cx.device.stream()?);
    let mut arena = Arena::holding(&cx.device, &[2u32, 1, 1, 9, 0, 0, 0, 0, 0])?;
    let (counts, input) = (arena.view(0, 3)?, arena.view::<u32>(0, 4)?);
    let args = (arena.view::<u32>(16, 5)?, &input, &input, 4u32);
    stream.launch_indirect(&combine, pairs(&counts), args)?;
    arena.expect(16, &[10u32, 5, 5, 45]);
    arena.check("counts within an input, and right before the output")
}

fn shared_memory(cx: &Context) -> Result<()> {
    let (group_sum, stream) = (cx.kernel("group_sum")?, cx.device.stream()?);
    if group_sum.max_shared_bytes() < 12 {
        return skip("the device has too little shared memory");
    }
    let (counts, data) = (stream.upload(&[2u32, 1, 1])?, stream.upload(&[1u32, 2, 3, 4, 5, 6, 7])?);
    let mut out = Arena::new(&cx.device, 12)?;
    let grid = IndirectGrid::new(&counts).group_size(3).shared_bytes(12);
    stream.launch_indirect(&group_sum, grid, (out.all::<u32>()?, data))?;
    out.expect(0, &[6u32, 15]);
    out.check("the sums of two groups of three")
}

fn shader_knows_its_counts(cx: &Context) -> Result<()> {
    let source = cx.shader(
        "@group(0) @binding(0) var<storage, read_write> out: array<vec4u>;
        @compute @workgroup_size(1) fn main(
            @builtin(workgroup_id) id: vec3u,
            @builtin(num_workgroups) groups: vec3u,
        ) { out[id.x + 2 * (id.y + 3 * id.z)] = vec4(groups, id.z); }",
    )?;
    let stream = cx.device.stream()?;
    for is_checked in [false, true] {
        let kernel = cx.device.load(&source.clone().checked(is_checked))?.kernel("main")?;
        let mut out = Arena::new(&cx.device, 16 * 30)?;
        stream.launch_indirect(&kernel, &stream.upload(&[2u32, 3, 4])?, out.all::<u32>()?)?;
        out.expect(0, &(0..24u32).map(|group| [2, 3, 4, group / 6]).collect::<Vec<_>>());
        out.check(format_args!("the counts that each group saw (checked: {is_checked})"))?;
    }
    Ok(())
}

/// The graph computes its own counts in a temporary.
fn replayed_with_new_counts(cx: &Context) -> Result<()> {
    let (add_one, churn, stream) =
        (cx.kernel("add_one")?, cx.kernel("churn")?, cx.device.stream()?);
    let (first, mut data) = (stream.upload(&[0u32, 1, 1])?, Arena::new(&cx.device, 64)?);
    let mut graph = record(&cx.device, |stream| {
        stream.launch(&add_one, Grid::items(1), &first)?;
        let counts = stream.duplicate(&first)?;
        stream.launch_indirect(&churn, pairs(&counts), (data.all::<u32>()?, 1u32))?;
        drop(counts);
        // This may take the place of the counts.
        stream.zeros::<u32>(3)?;
        Ok(stream.launch_indirect(&add_one, pairs(&first), data.all::<u32>()?)?)
    })?;
    let slot = graph.buffer_slot(&first)?;
    for (groups, rounds) in [(1, 1), (2, 1), (6, 3)] {
        if groups == 6 {
            let other = stream.upload(&[5u32, 1, 1])?;
            graph.rebind().buffer(&slot, &other).arg(2, "rounds", rounds).apply()?;
        }
        stream.replay(&graph)?;
        data.expect_words(0, 2 * groups, |_, x| churned(x, rounds).wrapping_add(1));
    }
    data.check("replays with 1, 2 and 6 groups")
}

fn failed_counts_fail_the_launch(cx: &Context) -> Result<()> {
    let (add_one, failing, stream) =
        (cx.kernel("add_one")?, cx.device.stream()?, cx.device.stream()?);
    let (counts, data) = (failing.upload(&[1u32, 1, 1])?, stream.zeros::<u32>(16)?);
    let gate = Gate::hold(&failing)?;
    fail(&failing)?;
    failing.fill(&counts, 1)?;
    stream.launch_indirect(&add_one, &counts, &data)?;
    gate.open();
    expect_cause("the launch", CAUSE, stream.synchronize())?;
    expect_cause("its result", CAUSE, cx.device.download(&data))
}

fn bad_calls_are_refused(cx: &Context) -> Result<()> {
    use ErrorKind::{InvalidArgument, TooLarge, Unsupported};
    let (add_one, stream, arena) =
        (cx.kernel("add_one")?, cx.device.stream()?, Arena::new(&cx.device, 64)?);
    let (ones, data) = (stream.upload(&[1u32; 4])?, arena.all::<u32>()?);
    let (counts, short) = (ones.slice(..3)?, ones.slice(..2)?);
    let source = ModuleSource::new("vendor", [Signature::new("main").write::<u32>("out")]);
    let source = source.library(&cx.device.info().backend, "main", |_| Ok(()));
    let library = cx.device.load(&source)?.kernel("main")?;
    let huge = IndirectGrid::new(&counts).group_size(u32::MAX);
    for (what, kind, outcome) in [
        ("two counts", InvalidArgument, stream.launch_indirect(&add_one, &short, &data)),
        ("four counts", InvalidArgument, stream.launch_indirect(&add_one, &ones, &data)),
        (
            "a surplus argument",
            InvalidArgument,
            stream.launch_indirect(&add_one, &counts, (&data, 1u32)),
        ),
        ("counts in an output", InvalidArgument, stream.launch_indirect(&add_one, &counts, &ones)),
        ("a huge group", TooLarge, stream.launch_indirect(&add_one, huge, &data)),
        ("a library", Unsupported, stream.launch_indirect(&library, &counts, &data)),
    ] {
        expect_error(what, kind, outcome)?;
    }
    stream.synchronize()?;
    arena.check("refused launches")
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
pub(super) fn check_limits(cx: &Context, add_one: &KernelHandle) -> Result<()> {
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

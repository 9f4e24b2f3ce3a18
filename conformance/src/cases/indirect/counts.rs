//! Where the counts come from, and when they are read.

use anyhow::Result;
use hal_core::{ErrorKind, Grid, IndirectGrid, ModuleSource, Signature};

use super::{AREA, CUBE, pairs};
use crate::case::cases;
use crate::kernels::churned;
use crate::support::{
    Arena, CAUSE, Context, Gate, KINDS, expect_cause, expect_error, fail, record, skip,
};

cases! { AREA;
    counts_on_each_axis: Indirect, Grid;
    counts_in_any_memory: Indirect;
    counts_are_read_in_stream_order: Indirect, InOrder;
    counts_are_ordered_between_streams: Indirect, Hazards;
    counts_beside_and_within_arguments: Indirect, Aliasing;
    shared_memory: Indirect, Groups;
    shader_knows_its_counts: Indirect, Shaders;
    replayed_with_new_counts: Indirect, Replay, Rebinding;
    failed_counts_start_nothing: Indirect, Spread;
    bad_calls_are_refused: Indirect;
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

/// The write of the counts is skipped, and what they held before would run for days.
fn failed_counts_start_nothing(cx: &Context) -> Result<()> {
    let touch_last = cx.kernel("touch_last")?;
    for (kind, is_other_stream) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)])
    {
        let failing = cx.device.stream()?;
        let stream = if is_other_stream { cx.device.stream()? } else { failing.clone() };
        let (counts, data) =
            (Arena::of_kind(&cx.device, kind, 12)?.all()?, stream.zeros::<u32>(16)?);
        cx.device.write(&[65_535; 3], &counts)?;
        let gate = Gate::hold(&failing)?;
        fail(&failing)?;
        failing.fill(&counts, 1)?;
        stream.launch_indirect(&touch_last, &counts, &data)?;
        gate.open();
        cx.progress_in(format_args!(
            "stale counts in {kind:?} memory (another stream's: {is_other_stream})"
        ));
        expect_cause("the launch", CAUSE, stream.synchronize())?;
        expect_cause("its result", CAUSE, cx.device.download(&data))?;
        // A failure can be known before the work has ended, but this has to wait for that.
        cx.device.write(&[0; 16], &data)?;
    }
    Ok(())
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

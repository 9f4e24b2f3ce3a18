//! Grids and arguments.

use anyhow::Result;
use hal_core::{Arg, Buffer, ErrorKind, Feature, Grid, MemoryKind, StreamHandle};

use crate::case::cases;
use crate::support::{Arena, Context, KINDS, expect_error, expect_same, noise, on_threads, skip};

cases! { "launch";
    saxpy: Binding, Values;
    item_counts: Grid;
    grids_in_two_and_three_dimensions: Grid;
    more_groups_than_one_axis_takes: Grid;
    split_grids_keep_their_group_ids: Grid, Groups;
    unsplittable_grid_is_refused: Limits;
    group_sizes: Groups, Limits;
    shared_memory: Groups;
    most_shared_memory: Groups, Limits;
    views_at_odd_offsets: Binding;
    aligned_views_of_one_buffer: Binding, Aliasing;
    lengths_and_absent_buffers: Binding;
    elements_of_twelve_bytes: Binding;
    host_memory_as_arguments: Binding, HostMemory;
    in_place: Aliasing;
    overlapping_inputs: Aliasing;
    pooled_neighbours: Aliasing;
    values_of_each_launch: Values;
    arguments_built_at_run_time: Values, Binding;
    one_kernel_on_eight_threads: Values, AnyThread, DropInFlight;
    special_floats: Floats;
    subnormal_floats: Floats;
}

const ABSENT: Option<&Buffer<u32>> = None;

/// Launches `add_one` on `len` words that start `offset` bytes in.
pub(super) fn add_one(cx: &Context, arena: &mut Arena, offset: usize, len: usize) -> Result<()> {
    let (kernel, view) = (cx.kernel("add_one")?, arena.view::<u32>(offset, len)?);
    // More items than elements, so that a wrong length shows.
    cx.device.stream()?.launch(&kernel, Grid::items(len + 70), view)?;
    arena.expect_words(offset, len, |_, x| x.wrapping_add(1));
    arena.check(format_args!("adding 1 to {len} words at offset {offset}"))
}

fn saxpy(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("saxpy")?, cx.device.stream()?);
    let ramp =
        |slope: f32, base: f32| (0..1000).map(|i| i as f32 * slope + base).collect::<Vec<_>>();
    let (x, mut y) =
        (stream.upload(&ramp(1.0, 0.0))?, Arena::holding(&cx.device, &ramp(0.0, 1.0))?);
    stream.launch(&kernel, Grid::items(1000), (&x, y.all::<f32>()?, 2.5f32))?;
    y.expect(0, &ramp(2.5, 1.0));
    y.check("y + 2.5 x")
}

fn item_counts(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let mut data = Arena::new(&cx.device, 4 * 1100)?;
    for items in [0, 1, 63, 64, 65, 1025] {
        stream.launch(&kernel, Grid::items(items), data.all::<u32>()?)?;
        data.expect_words(0, items, |_, x| x.wrapping_add(1));
        data.check(format_args!("{items} items"))?;
    }
    Ok(())
}

fn grids_in_two_and_three_dimensions(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("coordinates")?, cx.device.stream()?);
    for (grid, [nx, ny, nz]) in [
        (Grid::items_2d(37, 11), [37, 11, 1]),
        (Grid::items_2d(1, 70), [1, 70, 1]),
        (Grid::items_3d(5, 9, 7), [5, 9, 7]),
        (Grid::items_3d(9, 3, 5).group_size_3d([4, 2, 2]), [9, 3, 5]),
        (Grid::groups_3d(2, 3, 4).group_size_3d([4, 2, 2]), [8, 6, 8]),
    ] {
        let mut out = Arena::new(&cx.device, 4 * (nx * ny * nz + 50))?;
        stream.launch(&kernel, grid, out.all::<u32>()?)?;
        out.expect_words(0, nx * ny * nz, |i, _| {
            (i % nx + ((i / nx % ny) << 10) + ((i / nx / ny) << 20)) as u32
        });
        out.check(format_args!("the coordinates in {grid:?}"))?;
    }
    Ok(())
}

/// Grids with more groups than one axis takes have gone wrong in CubeCL.
fn more_groups_than_one_axis_takes(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    cx.require_full_run()?;
    for groups in [65_535, 65_536, 200_003] {
        let mut data = Arena::new(&cx.device, 4 * (2 * groups + 8))?;
        stream.launch(&kernel, Grid::groups(groups).group_size(2), data.all::<u32>()?)?;
        data.expect_words(0, 2 * groups, |_, x| x.wrapping_add(1));
        data.check(format_args!("{groups} groups"))?;
    }
    Ok(())
}

fn check_group_ids(cx: &Context, items: usize, size: usize) -> Result<()> {
    let (kernel, mut out) = (cx.kernel("group_ids")?, Arena::new(&cx.device, 4 * items)?);
    cx.device.stream()?.launch(
        &kernel,
        Grid::items(items).group_size(size as u32),
        out.all::<u32>()?,
    )?;
    out.expect_words(0, items, |i, _| (1024 * (i / size) + i % size) as u32);
    out.check(format_args!("{items} items in groups of {size}"))
}

fn split_grids_keep_their_group_ids(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    check_group_ids(cx, 2 * 140_000 + 1, 2)
}

/// Grids with more groups than one axis takes have gone wrong in CubeCL.
fn unsplittable_grid_is_refused(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("coordinates")?, cx.device.stream()?);
    let mut out = Arena::new(&cx.device, 64)?;
    let too_many = usize::try_from(cx.kernel_limits().max_groups[1])
        .map_or(usize::MAX, |most| most.saturating_add(1));
    let launch = stream.launch(&kernel, Grid::groups_2d(1, too_many), out.all::<u32>()?);
    expect_error("too many groups on the second axis", ErrorKind::TooLarge, launch)?;
    out.check("a refused launch")?;
    add_one(cx, &mut out, 0, 16)
}

fn largest_group(cx: &Context, kernel: &str) -> Result<usize> {
    Ok(cx.kernel(kernel)?.max_group_items().min(cx.kernel_limits().max_group_size[0]) as usize)
}

fn group_sizes(cx: &Context) -> Result<()> {
    let largest = largest_group(cx, "group_ids")?;
    [1, 7, 32, largest]
        .into_iter()
        .try_for_each(|size| check_group_ids(cx, 2 * size + 3, size.min(largest)))
}

fn check_group_sum(cx: &Context, size: usize, shared_bytes: usize) -> Result<()> {
    let (kernel, stream) = (cx.kernel("group_sum")?, cx.device.stream()?);
    if kernel.max_shared_bytes() < 4 * size {
        return skip("the device has too little shared memory");
    }
    let (data, mut out) = (noise::<u32>(5 * size - 1), Arena::new(&cx.device, 4 * 5)?);
    let grid = Grid::groups(5).group_size(size as u32).shared_bytes(shared_bytes);
    stream.launch(&kernel, grid, (out.all::<u32>()?, stream.upload(&data)?))?;
    let sum = |group: &[u32]| group.iter().fold(0, |sum, x| x.wrapping_add(sum));
    out.expect(0, &data.chunks(size).map(sum).collect::<Vec<u32>>());
    out.check(format_args!("sums of groups of {size} in {shared_bytes} shared bytes"))
}

fn shared_memory(cx: &Context) -> Result<()> {
    let largest = largest_group(cx, "group_sum")?;
    [3, 64.min(largest), largest]
        .into_iter()
        .try_for_each(|size| check_group_sum(cx, size, 4 * size))
}

fn most_shared_memory(cx: &Context) -> Result<()> {
    check_group_sum(cx, 16, cx.kernel("group_sum")?.max_shared_bytes())
}

fn views_at_odd_offsets(cx: &Context) -> Result<()> {
    let mut arena = Arena::new(&cx.device, 8192)?;
    for (offset, len) in [(4, 1), (4, 100), (12, 61), (60, 2), (252, 3), (256, 64), (4100, 999)] {
        add_one(cx, &mut arena, offset, len)?;
    }
    Ok(())
}

/// Launches `combine` on words of one arena, given by their offsets.
fn combine(cx: &Context, arena: &mut Arena, [out, a, b]: [usize; 3], len: usize) -> Result<()> {
    let view = |offset| arena.view::<u32>(offset, len);
    let args = (view(out)?, view(a)?, view(b)?, 5u32);
    cx.device.stream()?.launch(&cx.kernel("combine")?, Grid::items(len), args)?;
    let (x, y) = (arena.model::<u32>(a, len), arena.model::<u32>(b, len));
    arena.expect_words(out, len, |i, _| x[i].wrapping_mul(5).wrapping_add(y[i]));
    arena.check(format_args!("{len} words at {out} from those at {a} and {b}"))
}

/// Binding several views of one buffer has gone wrong in llama.cpp.
fn aligned_views_of_one_buffer(cx: &Context) -> Result<()> {
    let (len, alignment) = (37, cx.device.limits().alignment);
    let step = usize::next_multiple_of(4 * len, alignment);
    let mut arena = Arena::new(&cx.device, 3 * step + alignment)?;
    let first = arena.all::<u8>()?.address().wrapping_neg() as usize % alignment;
    combine(cx, &mut arena, [first + step, first, first + 2 * step], len)?;
    combine(cx, &mut arena, [4, 4 + 4 * len, 4 + 8 * len], len)
}

fn lengths_and_absent_buffers(cx: &Context) -> Result<()> {
    let (lengths, stream) = (cx.kernel("lengths")?, cx.device.stream()?);
    let (input, mut out) = (Arena::new(&cx.device, 4096)?, Arena::new(&cx.device, 64)?);
    for (a, b) in [(1000, Some(1)), (7, None), (0, Some(0)), (1, Some(999))] {
        let second = b.map(|len| input.view::<u32>(20, len)).transpose()?;
        stream.launch(
            &lengths,
            Grid::items(1),
            (out.view::<u32>(8, 5)?, input.view::<u32>(4, a)?, second),
        )?;
        out.expect(8, &[5, a as u32, b.unwrap_or(0) as u32]);
        out.check(format_args!("the lengths of views of 5, {a} and {b:?} words"))?;
    }
    Ok(())
}

fn elements_of_twelve_bytes(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("turn_triples")?, cx.device.stream()?);
    let mut arena = Arena::new(&cx.device, 2048)?;
    for offset in [0, 4, 12, 260] {
        stream.launch(&kernel, Grid::items(128), arena.view::<[u32; 3]>(offset, 100)?)?;
        let turned = arena.model::<[u32; 3]>(offset, 100).into_iter().map(|[a, b, c]| [b, c, a]);
        arena.expect(offset, &turned.collect::<Vec<_>>());
        arena.check(format_args!("triples at offset {offset}"))?;
    }
    Ok(())
}

fn host_memory_as_arguments(cx: &Context) -> Result<()> {
    for kind in KINDS.into_iter().filter(|kind| *kind != MemoryKind::Device) {
        let mut arena = Arena::of_kind(&cx.device, kind, 4096)?;
        add_one(cx, &mut arena, 4, 1000)?;
        combine(cx, &mut arena, [1028, 1028, 8], 200)?;
    }
    Ok(())
}

fn in_place(cx: &Context) -> Result<()> {
    let mut arena = Arena::new(&cx.device, 4096)?;
    combine(cx, &mut arena, [0, 0, 2048], 500)?;
    combine(cx, &mut arena, [2052, 2052, 4], 333)
}

fn overlapping_inputs(cx: &Context) -> Result<()> {
    let mut arena = Arena::new(&cx.device, 4096)?;
    combine(cx, &mut arena, [2048, 0, 0], 400)?;
    combine(cx, &mut arena, [2048, 4, 12], 400)
}

/// Pooled neighbours that share a native buffer are a known trap in wgpu.
fn pooled_neighbours(cx: &Context) -> Result<()> {
    let (kernel, stream, data) = (cx.kernel("combine")?, cx.device.stream()?, noise::<u32>(16));
    let (input, output) = (stream.upload(&data)?, stream.alloc::<u32>(16)?);
    stream.launch(&kernel, Grid::items(16), (&output, input.read_only(), ABSENT, 2u32))?;
    expect_same("the input", &data, &stream.download(&input)?)?;
    stream.copy(&output, &input)?;
    let doubled: Vec<_> = data.iter().map(|x| x.wrapping_mul(2)).collect();
    expect_same("the output, copied over the input", &doubled, &stream.download(&input)?)
}

/// Queues `count` launches of `echo_values` through `launch`, each with other values.
fn echo(
    cx: &Context,
    count: usize,
    launch: impl Fn(&StreamHandle, Buffer<u32>, [u32; 3], [u32; 61]) -> hal_core::Result<()>,
) -> Result<()> {
    let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, count * 256)?);
    cx.stall(&stream)?;
    for index in 0..count {
        let head = [!(index as u32), (index as f32 + 0.5).to_bits(), (-1 - index as i32) as u32];
        let table = noise::<[u32; 61]>(1)[0];
        launch(&stream, out.view(index * 256, 64)?, head, table)?;
        out.expect(index * 256, &head);
        out.expect(index * 256 + 12, &table);
    }
    out.check("the values that each launch saw")
}

fn values_of_each_launch(cx: &Context) -> Result<()> {
    let kernel = cx.kernel("echo_values")?;
    echo(cx, cx.scaled(600, 10), |stream, out, [a, b, c], table| {
        stream.launch(&kernel, Grid::items(64), (out, a, f32::from_bits(b), c as i32, table))
    })
}

fn arguments_built_at_run_time(cx: &Context) -> Result<()> {
    let kernel = cx.kernel("echo_values")?;
    echo(cx, 3, |stream, out, head, table| {
        let (out, head) = (out.bytes(), head.map(u32::to_ne_bytes));
        let mut args = vec![Arg::buffer(&out)];
        args.extend(head.iter().map(|bytes| Arg::bytes(bytes)));
        args.push(Arg::value(&table));
        stream.launch(&kernel, Grid::items(64), args)
    })
}

/// Threads that share a kernel's arguments have gone wrong in the `ocl` crate.
fn one_kernel_on_eight_threads(cx: &Context) -> Result<()> {
    let (kernel, launches) = (cx.kernel("combine")?, cx.scaled(1000, 10));
    on_threads(8, |thread| {
        let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, 16 * launches)?);
        for index in 0..launches {
            let (data, k) = (noise::<u32>(4), (thread * launches + index) as u32);
            let args = (out.view::<u32>(16 * index, 4)?, stream.upload(&data)?, ABSENT, k);
            stream.launch(&kernel, Grid::items(4), args)?;
            out.expect_words(16 * index, 4, |i, _| data[i].wrapping_mul(k));
        }
        out.check(format_args!("the launches of thread {thread}"))
    })
}

fn probe_floats(cx: &Context, x: &[f32]) -> Result<()> {
    let (kernel, stream) = (cx.kernel("probe_floats")?, cx.device.stream()?);
    let mut out = Arena::new(&cx.device, 8 * x.len())?;
    stream.launch(&kernel, Grid::items(x.len()), (out.all::<f32>()?, stream.upload(x)?))?;
    let found = stream.download::<f32>(&out.all()?)?;
    let expected = (0..x.len()).flat_map(|i| [x[i].is_nan().into(), x[i] + x[(i + 1) % x.len()]]);
    // Which NaN a sum gives is up to the device.
    let plain = |value: f32| if value.is_nan() { f32::NAN } else { value };
    let expected: Vec<_> = expected.map(plain).collect();
    expect_same(
        "NaN tests and sums",
        &expected,
        &found.iter().copied().map(plain).collect::<Vec<_>>(),
    )?;
    out.expect(0, &found);
    out.check("the guards")
}

/// In Burn, NaN and infinities have differed between backends.
fn special_floats(cx: &Context) -> Result<()> {
    cx.require(Feature::NonFiniteFloats)?;
    probe_floats(
        cx,
        &[f32::NAN, 1.0, f32::INFINITY, f32::NEG_INFINITY, -0.0, -0.0, 0.0, f32::MAX, f32::MAX],
    )
}

/// In Burn, subnormals have differed between backends.
fn subnormal_floats(cx: &Context) -> Result<()> {
    cx.require(Feature::Subnormals)?;
    probe_floats(
        cx,
        &[f32::from_bits(1), f32::from_bits(77), 0.0, f32::MIN_POSITIVE, -f32::from_bits(5)],
    )
}

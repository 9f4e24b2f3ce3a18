//! Lengths, offsets, skews and pitches on both sides of the sizes at which drivers change their
//! path or a narrow field wraps.

use anyhow::Result;
use hal_core::{Buffer, DeviceHandle, Feature, Grid, MemoryKind, Pinning, Rows, STAGING_LIMIT};

use super::limit::allocate_up_to;
use super::shape::{Shape, shape};
use crate::case::cases;
use crate::support::{Arena, Context, expect_same, is_shortage, noise, skip};

cases! { "size";
    copies_around_powers_of_two: Copy;
    batches_around_powers_of_two: Batch;
    slices_around_powers_of_two: Copy, Staging;
    fills_around_powers_of_two: Fill;
    launches_around_powers_of_two: Grid, Binding;
    lengths_past_24_bits: Copy, Batch, Fill, WideOffsets;
    transfers_of_64_mebibytes: Copy, HostMemory;
    more_than_staging_holds: Copy, Staging, BackPressure;
    long_patterns: Fill;
    copies_at_every_skew: Copy;
    views_at_every_skew: Binding;
    long_pitches: Pitch;
    wide_rows: Pitch;
    tall_rows: Pitch;
    far_copies_and_fills: WideOffsets, Copy, Fill, Batch;
    far_rows: WideOffsets, Pitch;
    far_views: WideOffsets, Binding;
}

/// The pairs of kinds that a driver has separate paths for.
const ROUTES: [(MemoryKind, MemoryKind); 3] = [
    (MemoryKind::Device, MemoryKind::Device),
    (MemoryKind::Pinned, MemoryKind::Device),
    (MemoryKind::Device, MemoryKind::Pinned),
];

/// A length, with an offset in the source and one in the destination.
#[derive(Clone, Copy)]
struct Piece {
    from: usize,
    to: usize,
    len: usize,
}

/// Pieces that each have room of their own, and the size of an arena for them all. Each is given
/// as its length and the two distances from an aligned place.
fn lay_out(pieces: impl IntoIterator<Item = (usize, [usize; 2])>) -> (Vec<Piece>, usize) {
    let mut end = 0;
    let pieces = pieces.into_iter().map(|(len, [from, to])| {
        let start = end;
        end = usize::next_multiple_of(start + from.max(to) + len + 1, 256);
        Piece { from: start + from, to: start + to, len }
    });
    (pieces.collect(), end)
}

/// Each power of two up to 1 MiB, a length just below it, and two above it that are skewed.
fn around_powers_of_two(cx: &Context) -> (Vec<Piece>, usize) {
    lay_out((7..=cx.scaled(20, 13)).map(|bits| 1 << bits).flat_map(|len: usize| {
        [(len - 1, [0, 0]), (len, [0, 0]), (len + 1, [3, 1]), (len + 4, [4, 8])]
    }))
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Copies,
    Batch,
}

/// Copies the pieces along each route.
fn check_pieces(cx: &Context, form: Form, (pieces, size): &(Vec<Piece>, usize)) -> Result<()> {
    let stream = cx.device.stream()?;
    for (from, to) in ROUTES {
        let (src, mut dst) =
            (Arena::of_kind(&cx.device, from, *size)?, Arena::of_kind(&cx.device, to, *size)?);
        let mut views: Vec<(Buffer, Buffer)> = Vec::new();
        for &Piece { from, to, len } in pieces {
            views.push((src.view(from, len)?, dst.view(to, len)?));
            dst.expect(to, src.bytes(from, len));
        }
        let pairs: Vec<_> = views.iter().map(|(src, dst)| (src, dst)).collect();
        match form {
            Form::Copies => pairs.iter().try_for_each(|(src, dst)| stream.copy(src, dst))?,
            Form::Batch => stream.copy_batch(&pairs)?,
        }
        dst.check(format_args!("{form:?} from {from:?} to {to:?} memory"))?;
    }
    Ok(())
}

fn copies_around_powers_of_two(cx: &Context) -> Result<()> {
    check_pieces(cx, Form::Copies, &around_powers_of_two(cx))
}

fn batches_around_powers_of_two(cx: &Context) -> Result<()> {
    check_pieces(cx, Form::Batch, &around_powers_of_two(cx))
}

fn slices_around_powers_of_two(cx: &Context) -> Result<()> {
    let (small, _) = around_powers_of_two(cx);
    let small = small.iter().map(|piece| (piece.len, [0, piece.to % 256]));
    let large = [STAGING_LIMIT / 2, STAGING_LIMIT, STAGING_LIMIT + 1].map(|len| (len, [0, 0]));
    let (pieces, size) = lay_out(small.chain(large.into_iter().filter(|_| !cx.options.light)));
    let (stream, mut arena) = (cx.device.stream()?, Arena::new(&cx.device, size)?);
    let data = noise::<u8>(size);
    cx.stall(&stream)?;
    for &Piece { from, to, len } in &pieces {
        stream.write(&data[from..][..len], &arena.view(to, len)?)?;
        arena.expect(to, &data[from..][..len]);
    }
    arena.check("uploads")?;
    pieces.iter().try_for_each(|&Piece { to, len, .. }| {
        let found = stream.download(&arena.view(to, len)?)?;
        expect_same(format_args!("a download of {len} bytes"), arena.bytes(to, len), &found)
    })
}

fn fill(device: &DeviceHandle, arena: &mut Arena, pieces: &[Piece], period: usize) -> Result<()> {
    let stream = device.stream()?;
    for &Piece { to, len, .. } in pieces {
        let pattern = noise::<u8>(period);
        stream.fill_bytes::<u8>(&arena.view(to, len)?, &pattern)?;
        arena.expect(to, &pattern.repeat(len.div_ceil(period))[..len]);
    }
    arena.check(format_args!("fills with a pattern of {period} bytes"))
}

/// Here it is the number of repetitions that lies around a power of two.
fn fills_around_powers_of_two(cx: &Context) -> Result<()> {
    for period in [1, 2, 4, 8, 16] {
        let counts = (8..=cx.scaled(16, 8)).step_by(2).map(|bits| 1 << bits);
        let pieces =
            counts.flat_map(|count: usize| [(count - 1, 0), (count, 0), (count + 1, period)]);
        let (pieces, size) = lay_out(pieces.map(|(count, skew)| (count * period, [0, skew])));
        fill(&cx.device, &mut Arena::new(&cx.device, size)?, &pieces, period)?;
    }
    Ok(())
}

fn launches_around_powers_of_two(cx: &Context) -> Result<()> {
    let (kernel, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let counts = (8..=cx.scaled(16, 8)).step_by(4).map(|bits| 1 << bits);
    let (pieces, size) =
        lay_out(counts.flat_map(|count: usize| [(4 * count, [0, 0]), (4 * count + 4, [0, 4])]));
    let mut arena = Arena::new(&cx.device, size)?;
    for Piece { to, len, .. } in pieces {
        stream.launch(&kernel, Grid::items(len / 4 + 70), arena.view::<u32>(to, len / 4)?)?;
        arena.expect_words(to, len / 4, |_, x| x.wrapping_add(1));
    }
    arena.check("launches on views of many lengths")
}

fn lengths_past_24_bits(cx: &Context) -> Result<()> {
    const LEN: usize = (1 << 24) + 4160;
    cx.require_full_run()?;
    let (stream, size) = (cx.device.stream()?, LEN + 256);
    let arena = |kind| Arena::of_kind(&cx.device, kind, size);
    let mut arenas =
        [arena(MemoryKind::Pinned)?, arena(MemoryKind::Device)?, arena(MemoryKind::Device)?];
    // The data goes round all three, and each round moves it on, so that every copy must be whole.
    for (form, shift) in [(Form::Copies, 64), (Form::Batch, 128)] {
        let data = arenas[0].model::<u8>(0, LEN);
        for (from, to, start) in [(0, 1, 0), (1, 2, shift), (2, 0, shift)] {
            let (src, dst) = (arenas[from].view::<u8>(start, LEN)?, arenas[to].view(shift, LEN)?);
            match form {
                Form::Copies => stream.copy(&src, &dst)?,
                Form::Batch => stream.copy_batch(&[(&src, &dst)])?,
            }
            arenas[to].expect(shift, &data);
        }
        arenas[0].check(format_args!("{form:?} of {LEN} bytes through the device"))?;
    }
    arenas[2].check("the copies within the device")?;
    fill(&cx.device, &mut arenas[1], &[Piece { from: 0, to: 16, len: LEN }], 16)
}

/// One command of each direction that is longer than a driver's staging buffer is likely to be.
fn transfers_of_64_mebibytes(cx: &Context) -> Result<()> {
    cx.require_full_run()?;
    let device = cx.unpooled()?;
    let (stream, len) = (device.stream()?, device.limits().max_allocation.min((64 << 20) + 4160));
    let source = device.register(noise::<u8>(len), Pinning::Copies)?;
    let allocate = || Ok((stream.alloc(len)?, stream.alloc(len)?, device.alloc_pinned(len)?));
    let (first, second, result) = match allocate() {
        Err(error) if is_shortage(&error) => return skip(error),
        buffers => buffers?,
    };
    stream.copy(source.buffer(), &first)?;
    stream.copy(&first, &second)?;
    stream.copy(&second, &result)?;
    expect_same("an upload, a copy and a download", &source.buffer().read()?, &result.read()?)
}

/// Staging memory that is reused too early shows in the samples taken after each upload.
fn more_than_staging_holds(cx: &Context) -> Result<()> {
    const LEN: usize = (3 << 20) + 192;
    const SAMPLE: usize = 256;
    const UPLOADS: usize = 48;
    cx.require_full_run()?;
    let (stream, data) = (cx.device.stream()?, noise::<u8>(LEN + UPLOADS));
    let (target, mut samples) =
        (stream.alloc::<u8>(LEN)?, Arena::new(&cx.device, UPLOADS * 3 * SAMPLE)?);
    cx.stall(&stream)?;
    for upload in 0..UPLOADS {
        let data = &data[upload..][..LEN];
        stream.write(data, &target)?;
        for (index, from) in [0, upload << 16, LEN - SAMPLE].into_iter().enumerate() {
            let to = (3 * upload + index) * SAMPLE;
            stream.copy(&target.slice(from..from + SAMPLE)?, &samples.view(to, SAMPLE)?)?;
            samples.expect(to, &data[from..][..SAMPLE]);
        }
    }
    samples.check(format_args!("samples of {UPLOADS} uploads of {LEN} bytes"))
}

fn long_patterns(cx: &Context) -> Result<()> {
    let long = [4096, 32_769, 65_537].into_iter().filter(|_| !cx.options.light);
    for period in (5..=18).chain([32, 64, 128, 255, 256, 257]).chain(long) {
        let (pieces, size) = lay_out([(3 * period, [0, 0]), (2 * period + 1, [0, 3])]);
        fill(&cx.device, &mut Arena::new(&cx.device, size)?, &pieces, period)?;
    }
    Ok(())
}

fn copies_at_every_skew(cx: &Context) -> Result<()> {
    let side = cx.scaled(16, 4);
    let pairs = (0..side * side).map(|both| (37 + both % 7, [both / side, both % side]));
    let far = [31, 32, 33, 127, 128, 129, 255].into_iter();
    let far = far.flat_map(|skew| [(300, [skew, 0]), (300, [0, skew]), (300, [skew, skew])]);
    // Long copies take a wider path, whose head and tail depend on how the two sides differ.
    let long = (0..side).map(|skew| (cx.scaled(66_000, 600) + skew, [skew, 2 * skew + 32]));
    check_pieces(cx, Form::Copies, &lay_out(pairs.chain(far).chain(long)))
}

/// Drivers bind at aligned places, so a backend has to carry the rest of each offset itself.
fn views_at_every_skew(cx: &Context) -> Result<()> {
    const WORDS: usize = 5;
    let (kernel, stream) = (cx.kernel("combine")?, cx.device.stream()?);
    let span = cx.device.limits().alignment.clamp(512, 4096);
    let skews: Vec<_> = (0..=span).step_by(cx.scaled(4, 124)).collect();
    let (input, mut out) =
        (Arena::new(&cx.device, 2 * span)?, Arena::new(&cx.device, 2 * span * skews.len())?);
    for (slot, skew) in skews.into_iter().enumerate() {
        let (to, a, b) = (2 * span * slot + skew, span - skew, 3 * skew % span);
        let view = |arena: &Arena, offset| arena.view::<u32>(offset, WORDS);
        let args = (view(&out, to)?, view(&input, a)?, view(&input, b)?, 5u32);
        stream.launch(&kernel, Grid::items(WORDS + 1), args)?;
        let (a, b) = (input.model::<u32>(a, WORDS), input.model::<u32>(b, WORDS));
        out.expect_words(to, WORDS, |i, _| a[i].wrapping_mul(5).wrapping_add(b[i]));
    }
    out.check(format_args!("launches on views at each word of {span} bytes"))
}

fn check_rows(cx: &Context, shapes: &[Shape], routes: &[(MemoryKind, MemoryKind)]) -> Result<()> {
    for shape in shapes {
        let size = |(offset, pitch)| offset + pitch * (shape.height - 1) + shape.width;
        for &(from, to) in routes {
            let src = Arena::of_kind(&cx.device, from, size(shape.src))?;
            shape.check(cx, &src, &mut Arena::of_kind(&cx.device, to, size(shape.dst))?)?;
            cx.progress();
        }
    }
    Ok(())
}

fn long_pitches(cx: &Context) -> Result<()> {
    let shapes = [
        shape(100, 3, (0, 65_664), (0, 128)),
        shape(100, 3, (0, 128), (64, 65_664)),
        shape(256, 3, (0, 65_536), (0, 32_768)),
        shape(7, 3, (1, 65_537), (2, 131_075)),
    ];
    check_rows(cx, &shapes, &ROUTES)
}

fn wide_rows(cx: &Context) -> Result<()> {
    let shapes =
        [shape(65_600, 3, (0, 65_728), (0, 131_072)), shape(65_539, 2, (1, 65_541), (2, 70_001))];
    check_rows(cx, &shapes, &ROUTES)?;
    if cx.options.light {
        return Ok(());
    }
    const WIDTH: usize = (1 << 24) + 64;
    check_rows(cx, &[shape(WIDTH, 2, (0, WIDTH), (0, WIDTH + 64))], &ROUTES[1..2])
}

fn tall_rows(cx: &Context) -> Result<()> {
    let shapes = [shape(260, 260, (0, 320), (64, 512)), shape(3, 257, (1, 5), (2, 7))];
    check_rows(cx, &shapes, &ROUTES[..cx.scaled(3, 1)])?;
    // Where rows are emulated, the driver never learns how many there are.
    if cx.options.light || !cx.device.capabilities().is_native(Feature::PitchedCopy) {
        return Ok(());
    }
    check_rows(cx, &[shape(12, 65_600, (0, 64), (0, 64))], &ROUTES[..2])
}

/// A buffer of just over 4 GiB, or the largest there is, of which only a few windows are used.
struct Sparse {
    device: DeviceHandle,
    whole: Buffer,
    /// Each window with its place in the buffer. One lies across each offset at which a field
    /// wraps, and the first is where a wrapped access lands.
    windows: Vec<(usize, Arena)>,
}

impl Sparse {
    /// The size of a window. Its threshold is in the middle.
    const WINDOW: usize = 8192;
    /// Offsets in a window: one from which 256 bytes cross the threshold, and one past it.
    const PLACES: [usize; 2] = [Self::WINDOW / 2 - 128, Self::WINDOW / 2 + 1024];

    fn new(cx: &Context) -> Result<Self> {
        let size = usize::try_from((1u64 << 32) + (1 << 20)).unwrap_or(usize::MAX);
        let (device, whole) = allocate_up_to(cx, size)?;
        let outer = Arena::outer_size(Self::WINDOW);
        let Some(last) = (whole.size() & !255).checked_sub(outer).filter(|last| *last >= outer)
        else {
            return skip("the largest allocation is too small");
        };
        let thresholds =
            [16, 24, 27, 31, 32].into_iter().filter_map(|bits| 1usize.checked_shl(bits));
        let starts = thresholds.map(|at| at - outer / 2).filter(|start| start + outer <= last);
        let mut windows = Vec::new();
        for start in [0].into_iter().chain(starts).chain([last]) {
            let window = Arena::over(whole.slice(start..start + outer)?)?;
            windows.push((start + (outer - Self::WINDOW) / 2, window));
        }
        Ok(Self { device, whole, windows })
    }

    fn check(&self, what: &str) -> Result<()> {
        let mut windows = self.windows.iter();
        windows.try_for_each(|(at, window)| window.check(format_args!("{what}, from offset {at}")))
    }
}

fn far_copies_and_fills(cx: &Context) -> Result<()> {
    let mut sparse = Sparse::new(cx)?;
    let stream = sparse.device.stream()?;
    for kind in [MemoryKind::Device, MemoryKind::Pinned] {
        let mut near = Arena::of_kind(&sparse.device, kind, 1024)?;
        for (at, window) in &mut sparse.windows {
            for (form, skew) in [(Form::Copies, 0), (Form::Copies, 1), (Form::Batch, 0)] {
                // The window's bytes are saved and then replaced.
                let mut views: Vec<(Buffer, Buffer)> = Vec::new();
                for (slot, place) in
                    [0, 256].into_iter().zip(Sparse::PLACES.map(|place| place + skew))
                {
                    views.push((window.view(place, 256)?, near.view(slot, 256)?));
                    views.push((near.view(512 + slot + skew, 255)?, window.view(place, 255)?));
                    near.expect(slot, window.bytes(place, 256));
                    window.expect(place, near.bytes(512 + slot + skew, 255));
                }
                let pairs: Vec<_> = views.iter().map(|(src, dst)| (src, dst)).collect();
                match form {
                    Form::Copies => {
                        pairs.iter().try_for_each(|(src, dst)| stream.copy(src, dst))?
                    }
                    Form::Batch => stream.copy_batch(&pairs)?,
                }
                near.check(format_args!("{form:?} from offset {at} to {kind:?} memory"))?;
            }
        }
        sparse.check(&format!("copies from {kind:?} memory"))?;
    }
    let pieces = Sparse::PLACES.map(|to| Piece { from: 0, to, len: 256 });
    for (_, window) in &mut sparse.windows {
        [1, 4, 16]
            .into_iter()
            .try_for_each(|period| fill(&sparse.device, window, &pieces, period))?;
    }
    sparse.check("fills")
}

/// Copies two rows that lie in one window, and two whose pitch reaches there from the first.
fn far_rows(cx: &Context) -> Result<()> {
    const WIDTH: usize = 192;
    const PLACE: usize = Sparse::PLACES[1];
    let mut sparse = Sparse::new(cx)?;
    let stream = sparse.device.stream()?;
    for kind in [MemoryKind::Device, MemoryKind::Pinned] {
        for far in 1..sparse.windows.len() {
            for rows in [[(far, PLACE), (far, PLACE + 256)], [(0, 0), (far, PLACE)]] {
                let [first, second] = rows.map(|(window, place)| sparse.windows[window].0 + place);
                let (hull, pitch) = (sparse.whole.slice(first..second + WIDTH)?, second - first);
                let mut near = Arena::of_kind(&sparse.device, kind, 4 * WIDTH)?;
                let dense = Rows::new(WIDTH, 2);
                stream.copy_2d(&hull, &near.view(0, 2 * WIDTH)?, dense.src_pitch(pitch))?;
                stream.copy_2d(&near.view(2 * WIDTH, 2 * WIDTH)?, &hull, dense.dst_pitch(pitch))?;
                for (row, (window, place)) in rows.into_iter().enumerate() {
                    let window = &mut sparse.windows[window].1;
                    near.expect(row * WIDTH, window.bytes(place, WIDTH));
                    window.expect(place, near.bytes((2 + row) * WIDTH, WIDTH));
                }
                near.check(format_args!("rows at {first} and {second}, to {kind:?} memory"))?;
            }
        }
        sparse.check(&format!("rows from {kind:?} memory"))?;
    }
    Ok(())
}

fn far_views(cx: &Context) -> Result<()> {
    const WORDS: usize = 64;
    let (source, mut sparse) = (&cx.source_with(&["combine"])?, Sparse::new(cx)?);
    let (kernel, stream) =
        (sparse.device.load(source)?.kernel("combine")?, sparse.device.stream()?);
    let [across, past] = Sparse::PLACES;
    let first_view = sparse.windows[0].1.view::<u32>(8, WORDS)?;
    let b = sparse.windows[0].1.model::<u32>(8, WORDS);
    for (_, window) in &mut sparse.windows {
        for (to, from) in [(across, past + 4), (past + 4, across)] {
            let args = (
                window.view::<u32>(to, WORDS)?,
                window.view::<u32>(from, WORDS)?,
                &first_view,
                5u32,
            );
            stream.launch(&kernel, Grid::items(WORDS), args)?;
            let a = window.model::<u32>(from, WORDS);
            window.expect_words(to, WORDS, |i, _| a[i].wrapping_mul(5).wrapping_add(b[i]));
        }
    }
    sparse.check("launches")
}

//! More live objects of each kind than a narrow number or a fixed table has room for.
//!
//! No limit is reported for these. A driver that runs out must say so with a typed error, and the
//! case then goes on with the objects that it got.

use anyhow::Result;
use hal_core::{AllocOptions, Buffer, Feature, Grid, MemoryKind};

use super::shape::check_batch;
use crate::case::cases;
use crate::generated::{DIGEST_WORDS, MARKS, constant_table, digests, marking_kernels};
use crate::support::{Arena, Brake, Context, expect_same, is_shortage, noise};

cases! { "count";
    live_segments: Disjoint, Limits;
    live_streams: StreamWait, Hazards, Limits;
    entries_of_one_batch: Batch;
    kernels_of_one_module: Compile, Limits;
    constants_of_one_module: Constants, Limits;
    live_modules: Constants, Limits;
    live_variables: Variables, Limits;
}

/// Makes `count` objects, or as many as the driver has room for.
fn up_to<T>(count: usize, make: impl FnMut(usize) -> hal_core::Result<T>) -> Result<Vec<T>> {
    let mut objects = Vec::new();
    for object in (0..count).map(make) {
        match object {
            Err(error) if is_shortage(&error) && objects.len() >= 8 => {
                // The rest of the case needs a few of its own.
                objects.truncate(objects.len() - 4);
                break;
            }
            object => objects.push(object?),
        }
    }
    Ok(objects)
}

fn live_segments(cx: &Context) -> Result<()> {
    const SIZE: usize = 64;
    let device = cx.unpooled()?;
    let stream = device.stream()?;
    for (kind, count) in
        [(MemoryKind::Device, cx.scaled(4200, 70)), (MemoryKind::Pinned, cx.scaled(260, 20))]
    {
        let (src, mut dst) =
            (Arena::new(&device, count * SIZE)?, Arena::new(&device, count * SIZE)?);
        let options = AllocOptions::new().kind(kind);
        let mut live: Vec<(usize, Buffer)> =
            up_to(count, |index| Ok((index, device.alloc_with(SIZE, &options)?)))?;
        for (index, buffer) in &live {
            stream.copy(&src.view(index * SIZE, SIZE)?, buffer)?;
        }
        stream.synchronize()?;
        // Some go back to the driver, which must leave their neighbours alone.
        live.retain(|(index, _)| index % 7 != 3);
        device.trim();
        for (index, buffer) in &live {
            stream.copy(buffer, &dst.view(index * SIZE, SIZE)?)?;
            dst.expect(index * SIZE, src.bytes(index * SIZE, SIZE));
        }
        dst.check(format_args!("the contents of {} {kind:?} allocations", live.len()))?;
        src.check("the allocation before all those")?;
        cx.progress();
    }
    Ok(())
}

/// All streams wait for one, and then one waits for them all. If a backend takes two streams for
/// the same, or keeps only so many waits, some copy runs too early.
fn live_streams(cx: &Context) -> Result<()> {
    let (device, count) = (cx.fresh()?, cx.scaled(260, 10));
    let (slot, brake) = (device.limits().alignment, Brake::new(cx, &device)?);
    let (src, shared) = (Arena::new(&device, (count + 1) * slot)?, Arena::new(&device, slot)?);
    let (slots, mut out) = (Arena::new(&device, count * slot)?, Arena::new(&device, count * slot)?);
    let streams = up_to(count, |_| device.stream())?;
    let (first, last, size) = (&streams[0], &streams[streams.len() - 1], streams.len() * slot);

    brake.apply(cx, first)?;
    first.copy::<u8>(&src.view(count * slot, slot)?, &shared.all()?)?;
    for (index, stream) in streams.iter().enumerate() {
        stream.copy::<u8>(&shared.all()?, &slots.view(index * slot, slot)?)?;
    }
    last.copy::<u8>(&slots.view(0, size)?, &out.view(0, size)?)?;
    brake.expect_pending("a stream behind all the others", &last.record()?)?;
    brake.release();
    out.expect(0, &src.bytes(count * slot, slot).repeat(streams.len()));
    out.check(format_args!("copies on {} streams of what the first one writes", streams.len()))?;

    // The slow stream's is the last of the waits now, and before it was the first.
    brake.apply(cx, last)?;
    for (index, stream) in streams.iter().enumerate() {
        stream.copy::<u8>(&src.view(index * slot, slot)?, &slots.view(index * slot, slot)?)?;
    }
    first.copy::<u8>(&slots.view(0, size)?, &out.view(0, size)?)?;
    brake.expect_pending("a stream that reads from all the others", &first.record()?)?;
    brake.release();
    out.expect(0, src.bytes(0, size));
    out.check(format_args!("a copy of what {} streams write", streams.len()))
}

fn entries_of_one_batch(cx: &Context) -> Result<()> {
    let count = cx.scaled(if cx.is_host() { 66_000 } else { 4200 }, 260);
    let arena = |kind| Arena::of_kind(&cx.device, kind, 64 * count);
    let entries: Vec<_> = (0..count).map(|i| ((0, 64 * i), (1, 64 * i), 64)).collect();
    check_batch(cx, &mut [arena(MemoryKind::Pinned)?, arena(MemoryKind::Device)?], &entries)
}

fn kernels_of_one_module(cx: &Context) -> Result<()> {
    let (dialect, count) = (cx.dialect()?, cx.scaled(260, 20));
    let (module, stream) = (cx.device.load(&marking_kernels(dialect, count))?, cx.device.stream()?);
    let mut out = Arena::new(&cx.device, 4 * count)?;
    // A compiler may finish each kernel at its first launch, so only a few are launched there.
    let is_launched =
        |number: &usize| !dialect.is_compiled() || [0, 256, count - 1].contains(number);
    for number in (0..count).filter(is_launched) {
        let kernel = module.kernel(&format!("mark{number}"))?;
        stream.launch(&kernel, Grid::items(1), out.view::<u32>(4 * number, 1)?)?;
        out.expect(4 * number, &[(number % MARKS) as u32]);
    }
    out.check(format_args!("the marks of {count} kernels"))
}

/// Loads a module for each table of constants, and only then launches them.
fn check_constants(cx: &Context, modules: usize, constants: usize) -> Result<()> {
    cx.require(Feature::Constants)?;
    let (dialect, device) = (cx.dialect()?, cx.fresh()?);
    let words = constants.div_ceil(DIGEST_WORDS);
    let (stream, mut out) = (device.stream()?, Arena::new(&device, 4 * modules * words)?);
    let values = noise::<u32>(modules * constants);
    let table = |index: usize| &values[index * constants..][..constants];
    let kernels = up_to(modules, |index| {
        device.load(&constant_table(dialect, table(index)))?.kernel("constants")
    })?;
    for (index, kernel) in kernels.iter().enumerate() {
        stream.launch(kernel, Grid::items(1), out.view::<u32>(4 * index * words, words)?)?;
        out.expect(4 * index * words, &digests(table(index)));
    }
    out.check(format_args!("{} modules with {constants} constants each", kernels.len()))
}

fn constants_of_one_module(cx: &Context) -> Result<()> {
    check_constants(cx, 1, 260)
}

fn live_modules(cx: &Context) -> Result<()> {
    // Each is a build of its own, which takes a compiler a good part of a second.
    let modules = if cx.dialect()?.is_compiled() { cx.scaled(3, 2) } else { cx.scaled(1100, 20) };
    check_constants(cx, modules, 1)
}

/// Many loads of one build, and a module with many variables of which one is large.
fn live_variables(cx: &Context) -> Result<()> {
    let (source, stream) = (&cx.source_with(&["tally"])?, cx.device.stream()?);
    let is_rebuilt = cx.device.capabilities().is_native(Feature::DeviceVariables);
    let is_cheap = !is_rebuilt || cx.dialect().is_ok_and(|dialect| !dialect.is_compiled());
    let count = cx.scaled(if is_cheap { 260 } else { 4 }, 4);
    let mut out = Arena::new(&cx.device, 4 * count)?;
    let modules = up_to(count, |_| cx.device.load(source))?;
    for (index, module) in modules.iter().enumerate() {
        stream.write(&[index as u32], &module.variable("counter")?.slice(..1)?)?;
    }
    for (index, module) in modules.iter().enumerate() {
        stream.launch(&module.kernel("tally")?, Grid::items(1), out.view::<u32>(4 * index, 1)?)?;
        out.expect(4 * index, &[index as u32 + 1]);
    }
    out.check(format_args!("the counters of {} loads", modules.len()))?;

    let contents: Vec<_> = (1..cx.scaled(260, 4)).chain([66_000]).map(noise::<u8>).collect();
    let named = || contents.iter().map(|initial| (format!("bytes_{}", initial.len()), initial));
    let source =
        named().fold(source.clone(), |source, (name, initial)| source.variable(&name, initial));
    let module = cx.device.load(&source)?;
    named().try_for_each(|(name, initial)| {
        expect_same(&name, initial, &stream.download(&module.variable(&name)?)?)
    })
}

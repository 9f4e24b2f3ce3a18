//! Running a launch's groups, on as many threads as pay.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use hal_core::backend::Launch;
use hal_core::{Error, Result};

use super::compile::{Build, Compiled};
use super::frame::{FITS, Frame, GROUP_COUNT, GROUP_END, GROUP_ID, ITEM_COUNT, LENGTH};
use crate::memory::bytes;
use crate::parallel::for_each_job;

/// Less work than this is done before another thread would have woken.
const WORTH_SHARING: Duration = Duration::from_micros(40);
/// Several jobs for each thread even out groups and cores that differ in speed.
const JOBS_PER_THREAD: u64 = 16;
/// A thread keeps a frame of up to this size for its next launch.
const MAX_KEPT_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

thread_local! {
    static FRAME: RefCell<Vec<CacheLine>> = const { RefCell::new(Vec::new()) };
}

/// # Safety
/// The code was built for the launch's signature. The launch's memory is alive, and nothing else
/// conflicts with its declared access.
pub(super) unsafe fn run(build: &Build, launch: &Launch) -> Result<()> {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    if launch.first_group != 0 {
        return Err(Error::unsupported("the host takes a grid only as a whole"));
    }
    let row = launch.groups[0] * u64::from(launch.group_size[0]);
    let compiled = build.for_row(row);
    let grid = [row.div_ceil(compiled.width.into()), launch.groups[1], launch.groups[2]];
    // SAFETY: the caller's promise. Groups may race with each other, but only in generated code.
    let run = |groups| unsafe { run_groups(compiled, launch, grid, groups) };
    let total = grid.iter().fold(1u64, |product, &side| product.saturating_mul(side));
    if total == 1 || *THREADS == 1 {
        return run(0..total);
    }
    let (start, mut done) = (Instant::now(), 0);
    // How long a group takes depends on the arguments, so a kernel that was quick last time begins
    // alone, with a part that shows whether it still is.
    if !compiled.was_long.load(Relaxed) {
        done = total.div_ceil(8);
        run(0..done)?;
        if start.elapsed().as_secs_f64() * (total as f64 / done as f64)
            < WORTH_SHARING.as_secs_f64()
        {
            return run(done..total);
        }
    }
    let size = (total - done).div_ceil(*THREADS as u64 * JOBS_PER_THREAD);
    let jobs =
        (done..total).step_by(size as usize).map(|at| at..total.min(at.saturating_add(size)));
    let failure = OnceLock::new();
    for_each_job(jobs, (*THREADS).min((total - done) as usize), |groups| {
        run(groups).unwrap_or_else(|error| drop(failure.set(error)));
    });
    compiled.was_long.store(start.elapsed() > WORTH_SHARING, Relaxed);
    failure.into_inner().map_or(Ok(()), Err)
}

/// Runs the groups of a grid that have these numbers, in which the first axis changes fastest.
///
/// # Safety
/// As for [`run`].
unsafe fn run_groups(
    compiled: &Compiled,
    launch: &Launch,
    [width, height, _]: [u64; 3],
    mut groups: Range<u64>,
) -> Result<()> {
    FRAME.with_borrow_mut(|lines| {
        let size = compiled.frame.size as usize;
        let missing = size.div_ceil(64).saturating_sub(lines.len());
        lines.try_reserve_exact(missing).map_err(|_| Error::out_of_memory(size))?;
        lines.resize(lines.len() + missing, CacheLine([0; 64]));
        // SAFETY: the lines are plain bytes, and there are enough of them.
        let frame = unsafe { std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), size) };
        set_up(&compiled.frame, launch, frame)?;
        while !groups.is_empty() {
            let (x, row) = (groups.start % width, groups.start / width);
            let count = (width - x).min(groups.end - groups.start);
            put_words(frame, GROUP_ID, [x, row % height, row / height]);
            put_words(frame, GROUP_END, [x + count]);
            // SAFETY: the frame has the code's layout, and describes views that the caller vouches
            // for. The code tests every index against the lengths there.
            unsafe { (compiled.code)(frame.as_mut_ptr()) };
            groups.start += count;
        }
        if size > MAX_KEPT_BYTES {
            *lines = Vec::new();
        }
        Ok(())
    })
}

/// The start of a recorded launch's frame. A launch has the same layout at each replay.
struct Header(Box<[u8]>);

/// Fills in what is the same for all groups of the launch.
fn set_up(layout: &Frame, launch: &Launch, frame: &mut [u8]) -> Result<()> {
    let (header, rest) = frame.split_at_mut(layout.cleared.start as usize);
    rest[..layout.cleared.size as usize].fill(0);
    match launch
        .prepared(|| describe(layout, launch, header).map(|()| Header(Box::from(&*header))))?
    {
        Some(Header(prepared)) => header.copy_from_slice(prepared),
        None => describe(layout, launch, header)?,
    }
    Ok(())
}

/// Writes the header.
fn describe(layout: &Frame, launch: &Launch, frame: &mut [u8]) -> Result<()> {
    put_words(frame, GROUP_COUNT, launch.groups);
    put_words(frame, ITEM_COUNT, launch.items);
    for (slot, at, memory) in &layout.buffers {
        let view = launch.buffers()[*slot].map(bytes).transpose()?;
        let address = view.map_or(0, |view| view.expose_provenance());
        let size = view.map_or(0, |view| u32::try_from(view.len()).unwrap_or(u32::MAX));
        put(frame, *at, &address.to_le_bytes());
        put(frame, at + LENGTH, &memory.length(size).to_le_bytes());
        put(frame, at + FITS, &u32::from(size >= memory.size && size > 0).to_le_bytes());
    }
    let values = launch.values();
    put(frame, layout.values.start, &values[..values.len().min(layout.values.size as usize)]);
    Ok(())
}

fn put(frame: &mut [u8], offset: u32, bytes: &[u8]) {
    frame[offset as usize..][..bytes.len()].copy_from_slice(bytes);
}

/// The kernel's limits keep these numbers within 32 bits.
fn put_words<const N: usize>(frame: &mut [u8], offset: u32, words: [u64; N]) {
    put(frame, offset, words.map(|word| (word as u32).to_le_bytes()).as_flattened());
}

//! Counts the heap allocations of warm launches.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::{Result, ensure};
use hal_core::DeviceHandle;

use super::own_cost::{Inputs, Lane, Replayer, check_launches};
use super::{Launcher, Pattern};
use crate::measure::Figures;
use crate::null;
use crate::work::launch::{Chain, STEP};
use crate::work::step::LAUNCHES;

thread_local! {
    // For each thread, so that counting adds no contention to the timed rows.
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

/// Whether the allocations of all threads are also counted together, and their number.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static WATCHED: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

fn counted(block: *mut u8) -> *mut u8 {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    if IS_WATCHING.load(Relaxed) {
        WATCHED.fetch_add(1, Relaxed);
    }
    block
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Allocations against launches, over several times the queue's depth.
pub fn allocations() -> Result<Figures> {
    on_null(1, Lane::new, Lane::launch)
}

/// The same for replays, against the launches in them.
pub fn replay_allocations() -> Result<Figures> {
    on_null(LAUNCHES, |device| Replayer::new(device, Inputs::Own), Replayer::replay)
}

/// `queue` makes a number of steps, each of which has so many launches, and waits for them.
fn on_null<T>(
    launches_in_step: usize,
    prepare: impl FnOnce(&DeviceHandle) -> Result<T>,
    queue: impl Fn(&T, usize) -> Result<()>,
) -> Result<Figures> {
    let at_start = ALLOCATIONS.get();
    let device = null::open()?;
    let (side, steps) = (prepare(&device)?, 4 * device.limits().queue_depth);
    queue(&side, steps)?;
    let when_warm = ALLOCATIONS.get();
    ensure!(when_warm > at_start, "opening a device allocates, yet nothing was counted");
    queue(&side, steps)?;
    let (ours, launches) = (ALLOCATIONS.get() - when_warm, steps * launches_in_step);
    check_launches(&device, 2 * launches)?;
    Ok(Figures::Counts { ours, baseline: launches as u64 })
}

/// The allocations of every thread while a WGSL kernel is launched and runs on the host. Those that
/// a Rust kernel has too, which are the host's event for each half of its queue, are taken off.
pub fn wgsl_allocations() -> Result<Figures> {
    let device = super::open(&hal_host::Host)?;
    let launches = 4 * device.limits().queue_depth;
    let of_rust = when_warm(Launcher::new(&device, Pattern::OneStream)?, launches)?;
    let of_wgsl = when_warm(Launcher::of_wgsl(&device)?, launches)?;
    Ok(Figures::Counts { ours: of_wgsl.saturating_sub(of_rust), baseline: launches as u64 })
}

/// The least of several counts, since the queue grows when the launches first run far ahead.
fn when_warm(mut chain: impl Chain, launches: usize) -> Result<u64> {
    const TURNS: usize = 8;
    let mut least = u64::MAX;
    for _ in 0..TURNS {
        IS_WATCHING.store(true, Relaxed);
        let advanced = chain.advance(launches);
        IS_WATCHING.store(false, Relaxed);
        least = least.min(WATCHED.swap(0, Relaxed));
        advanced?;
    }
    ensure!(chain.sum()? == STEP.map(|step| step * (TURNS * launches) as u32), "the sum is wrong");
    Ok(least)
}

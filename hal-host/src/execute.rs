//! Carrying out commands on host memory.

use std::iter::from_fn;
use std::sync::{LazyLock, Mutex};
use std::thread;

use hal_core::backend::{Command, IndirectLaunch, Launch, Transfer};
use hal_core::{Error, Result};

use crate::lock::lock;
use crate::memory::bytes;
use crate::module::HostKernel;
#[cfg(feature = "wgsl")]
use crate::wgsl::WgslKernel;

/// # Safety
/// The command's memory is alive, and nothing conflicts with its accesses during the call.
pub(crate) unsafe fn execute(command: &Command) -> Result<()> {
    // SAFETY: the caller's promise covers each span, and what a command writes overlaps nothing.
    unsafe {
        match command {
            Command::Copy(transfer) => copy(transfer),
            Command::PitchedCopy(pitched) => pitched.rows().try_for_each(|row| copy(&row)),
            Command::CopyBatch(batch) => batch.entries.iter().try_for_each(|entry| copy(entry)),
            Command::Fill(fill) => {
                repeat(fill.pattern(), &mut *bytes(fill.dst)?);
                Ok(())
            }
            #[cfg(feature = "wgsl")]
            Command::Launch(launch) if let Some(kernel) = launch.kernel::<WgslKernel>() => {
                kernel.run(launch)
            }
            Command::Launch(launch) => match launch.kernel::<HostKernel>() {
                Some(kernel) => kernel.run(launch),
                None => Err(Error::invalid("the kernel is another backend's")),
            },
            _ => Err(Error::unsupported("the host does not take this kind of command")),
        }
    }
}

/// Reads the counts, and gives the launch that they ask for.
///
/// # Safety
/// As for [`execute`].
pub(crate) unsafe fn resolve(indirect: &IndirectLaunch) -> Result<Option<Launch>> {
    // SAFETY: the caller's promise.
    indirect.resolve(bytemuck::pod_read_unaligned(unsafe { &*bytes(indirect.counts)? }))
}

/// # Safety
/// As for [`execute`].
unsafe fn copy(transfer: &Transfer) -> Result<()> {
    // SAFETY: the caller's promise.
    let (src, dst) = unsafe { (&*bytes(transfer.src)?, &mut *bytes(transfer.dst)?) };
    copy_bytes(src, dst);
    Ok(())
}

/// One core cannot use all of the memory's bandwidth. The helpers are new threads, since those of
/// the kernels' pool may be busy for long, and a copy should overlap with them.
fn copy_bytes(src: &[u8], dst: &mut [u8]) {
    /// Enough that starting a thread for it costs next to nothing.
    const LEAST_SHARE: usize = 8 << 20;
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(4)));
    if src.len() < 2 * LEAST_SHARE {
        return dst.copy_from_slice(src);
    }
    let threads = (src.len() / LEAST_SHARE).min(*THREADS);
    let share = src.len().div_ceil(threads);
    let shares = Mutex::new(src.chunks(share).zip(dst.chunks_mut(share)));
    let work = || from_fn(|| lock(&shares).next()).for_each(|(src, dst)| dst.copy_from_slice(src));
    thread::scope(|scope| {
        // The share of a thread that does not start falls to the others.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}

fn repeat(pattern: &[u8], dst: &mut [u8]) {
    if let [byte] = pattern {
        return dst.fill(*byte);
    }
    // Every pattern's length divides this one, which is long enough to be stored by vectors.
    let tile: [u8; 64] = std::array::from_fn(|index| pattern[index % pattern.len()]);
    let (tiles, rest) = dst.as_chunks_mut();
    tiles.fill(tile);
    rest.copy_from_slice(&tile[..rest.len()]);
}

//! Keeping a stream busy, so that what is queued next runs late.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use hal_core::{Buffer, DeviceHandle, Grid, StreamHandle};

use super::context::{Context, once};
use super::workload::{Workload, least_time};

/// How long a stall should keep a stream busy. Too short a one can miss a fault, but never makes
/// a good backend fail.
const STALL: Duration = Duration::from_millis(25);
/// Commands grow larger before they grow more numerous than this.
const USUAL_COUNT: usize = 100;
/// The most commands of a stall, however deep the queue is.
const MAX_COUNT: usize = 256;
/// The words of one copy, which are more than a GPU's caches hold.
const MAX_COPIED_WORDS: usize = 32 << 20;
/// The rounds of a kernel's loop, which lavapipe ends after 65,535.
const MAX_ROUNDS: usize = 60_000;
/// What is assumed of a device that does not say how much memory it has.
const UNKNOWN_MEMORY: u64 = 4 << 30;

/// The largest stall for a stream. It takes a quarter of the queue, since a case that holds the
/// stream would wait for ever in a full one.
fn largest(queue_depth: usize, (least, most): (usize, usize)) -> Workload {
    Workload { count: (queue_depth / 4).clamp(1, MAX_COUNT), size: most.max(least) }
}

/// The workload that fills a stall, with commands of at least the size `least`.
fn stall_of(
    least: usize,
    most: Workload,
    time: impl FnMut(Workload) -> Result<Duration>,
) -> Result<Workload> {
    let stages = [Workload { count: USUAL_COUNT, ..most }.within(most), most];
    Workload { count: 2, size: least }.within(most).grown(&stages, STALL, time)
}

/// The bytes that the stalls of one case may take.
fn stall_memory(device: &DeviceHandle) -> usize {
    (device.memory().total.unwrap_or(UNKNOWN_MEMORY).min(1 << 34) / 4) as usize
}

impl Context {
    /// Keeps the driver busy with copies on `stream`, so that what is queued next runs late.
    pub(crate) fn stall(&self, stream: &StreamHandle) -> Result<()> {
        let room = |it: &DeviceHandle| (stall_memory(it) / 32).min(it.limits().max_allocation / 8);
        let room = room(&self.device).min(room(stream.device()));
        let words = (self.scaled(1 << 20, 16 << 10), self.scaled(room.min(MAX_COPIED_WORDS), 0));
        self.repeat(
            (&self.copying_stall, words),
            stream,
            |half| 2 * half,
            |stream, data, half| stream.copy(&data.slice(..half)?, &data.slice(half..)?),
        )
    }

    /// As [`Self::stall`], with launches on the shared device.
    pub(crate) fn stall_with_kernel(&self, stream: &StreamHandle) -> Result<()> {
        let (churn, rounds) =
            (self.kernel("churn")?, (self.scaled(10_000, 100), self.scaled(MAX_ROUNDS, 0)));
        self.repeat(
            (&self.path_kernels().stall, rounds),
            stream,
            |_| 64,
            |stream, data, rounds| {
                stream.launch(&churn, Grid::items(data.len()), (data, rounds as u32))
            },
        )
    }

    /// Queues `step` as often and as large as fills a stall. `words` is the buffer for a size.
    fn repeat(
        &self,
        (known, sizes): (&OnceLock<Workload>, (usize, usize)),
        stream: &StreamHandle,
        words: impl Fn(usize) -> usize,
        step: impl Fn(&StreamHandle, &Buffer<u32>, usize) -> hal_core::Result<()>,
    ) -> Result<()> {
        let queue = |stream: &StreamHandle, data: &Buffer<u32>, Workload { count, size }| {
            (0..count).try_for_each(|_| step(stream, data, size))
        };
        let most = |device: &DeviceHandle| largest(device.limits().queue_depth, sizes);
        // Measured with a stream and a buffer of its own, since `stream` may be held.
        let measured = once(known, || {
            let probe = self.device.stream()?;
            stall_of(sizes.0, most(&self.device), |workload| {
                let data = probe.zeros(words(workload.size))?;
                least_time(|| queue(&probe, &data, workload).and_then(|()| probe.synchronize()))
            })
        })?;
        // The stream may be a peer's, with a shorter queue and less memory.
        let workload = measured.within(most(stream.device()));
        let data = stream.zeros(words(workload.size))?;
        let mut kept = self.stall_buffers.lock();
        kept.push(data.clone());
        let excess =
            kept.len().saturating_sub((stall_memory(stream.device()) / data.size()).max(2));
        kept.drain(..excess);
        drop(kept);
        Ok(queue(stream, &data, workload)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_lasts_as_long_on_a_device_of_any_speed() {
        for gigabytes_per_second in [1.0, 4.0, 40.0, 400.0, 1200.0] {
            for latency in [0.0, 20e-6, 1e-3] {
                let time = |Workload { count, size }| {
                    let each = 5e-6 + 4e-9 * size as f64 / gigabytes_per_second;
                    Duration::from_secs_f64(latency + count as f64 * each)
                };
                let most = largest(1024, (1 << 20, MAX_COPIED_WORDS));
                let workload = stall_of(1 << 20, most, |it| Ok(time(it))).unwrap();
                let is_near = (STALL.mul_f64(0.75)..STALL.mul_f64(1.1)).contains(&time(workload));
                assert!(is_near, "{workload:?} at {gigabytes_per_second} GB/s");
            }
        }
    }

    #[test]
    fn a_stall_leaves_room_in_the_queue_of_its_own_device_and_of_a_peer() {
        let sizes = (16, 4096);
        let instant = |depth| stall_of(16, largest(depth, sizes), |_| Ok(Duration::from_nanos(1)));
        assert_eq!(instant(256).unwrap(), Workload { count: 64, size: 4096 });
        assert_eq!(instant(4).unwrap().count, 1);
        let on_a_peer = instant(4096).unwrap().within(largest(128, (16, 100)));
        assert_eq!(on_a_peer, Workload { count: 32, size: 100 });
    }
}

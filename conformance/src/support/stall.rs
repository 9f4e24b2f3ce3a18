//! Keeping a stream busy, so that what is queued next runs late.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use hal_core::{Buffer, Grid, StreamHandle};

use super::context::{Context, once};

/// How long a stall should keep a stream busy. Too short a one can miss a fault, but never makes
/// a good backend fail.
const STALL: Duration = Duration::from_millis(25);

impl Context {
    /// Keeps the driver busy with copies on `stream`, so that what is queued next runs late.
    pub(crate) fn stall(&self, stream: &StreamHandle) -> Result<()> {
        let half = self.scaled(1 << 20, 16 << 10);
        self.repeat(&self.copies_per_stall, stream, 2 * half, |stream, data| {
            stream.copy(&data.slice(..half)?, &data.slice(half..)?)
        })
    }

    /// As [`Self::stall`], with launches on the shared device.
    pub(crate) fn stall_with_kernel(&self, stream: &StreamHandle) -> Result<()> {
        let (churn, rounds) = (self.kernel("churn")?, self.scaled(10_000, 100) as u32);
        self.repeat(&self.way_kernels().launches_per_stall, stream, 64, |stream, data| {
            stream.launch(&churn, Grid::items(data.len()), (data, rounds))
        })
    }

    /// Queues `step` on a buffer of `len` words, as often as fills a stall.
    fn repeat(
        &self,
        count: &OnceLock<usize>,
        stream: &StreamHandle,
        len: usize,
        step: impl Fn(&StreamHandle, &Buffer<u32>) -> hal_core::Result<()>,
    ) -> Result<()> {
        // Measured with a stream and a buffer of its own, since `stream` may be held.
        let count = once(count, || {
            let (probe, mut fastest) = (self.device.stream()?, Duration::MAX);
            let data = probe.zeros(len)?;
            for _ in 0..3 {
                let start = Instant::now();
                step(&probe, &data).and_then(|()| probe.synchronize())?;
                fastest = fastest.min(start.elapsed());
            }
            Ok((STALL.div_duration_f64(fastest) as usize).clamp(2, 100))
        })?;
        let data = stream.zeros(len)?;
        self.stall_buffers.lock().push(data.clone());
        Ok((0..*count).try_for_each(|_| step(stream, &data))?)
    }
}

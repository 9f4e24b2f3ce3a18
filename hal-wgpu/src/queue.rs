//! The device's one queue: what was submitted to it, and how much of that has ended.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hal_core::Result;
use parking_lot::Mutex;
use wgpu::MapMode;

use crate::context::{Context, Submission};
use crate::staging::{Staging, StagingBuffer};

/// A wait in wgpu holds a lock that freeing a buffer needs, and a blocked free blocks every other
/// call. So long waits are made of short ones.
const WAIT_SLICE: Duration = Duration::from_millis(2);

/// A submission that uses staging memory.
struct Flight {
    submission: Submission,
    chunks: Vec<StagingBuffer>,
}

pub(crate) struct DeviceQueue {
    pub(crate) staging: Staging,
    /// In the order of submission.
    flights: Mutex<VecDeque<Flight>>,
    /// Held from a submission until its flight is listed, so that no later one can end without it.
    submitting: Mutex<()>,
    /// Held while downloads are written, so that neither success nor failure overtakes them.
    landing: Mutex<()>,
    /// Every submission up to this one has ended, and its downloads are on the host.
    ended: AtomicU64,
    pub(crate) context: Arc<Context>,
}

impl DeviceQueue {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self {
            staging: Staging::default(),
            flights: Mutex::default(),
            submitting: Mutex::default(),
            landing: Mutex::default(),
            ended: AtomicU64::new(0),
            context,
        }
    }

    /// Submits commands with the chunks that they copy through. After an error none of them runs.
    pub(crate) fn submit(
        &self,
        mut chunks: Vec<StagingBuffer>,
        commands: impl FnOnce() -> wgpu::CommandBuffer,
    ) -> Result<Submission> {
        let _submitting = self.submitting.lock();
        let submission = self.context.submit(|| {
            let uploads = chunks.iter().filter(|chunk| chunk.mode == MapMode::Write);
            uploads.for_each(|chunk| chunk.buffer.unmap());
            commands()
        })?;
        if chunks.is_empty() {
            return Ok(submission);
        }
        (self.context.scoped(|| chunks.iter_mut().for_each(StagingBuffer::request_mapping)))
            .map_err(|error| self.context.lose(error))?;
        self.flights.lock().push_back(Flight { submission, chunks });
        Ok(submission)
    }

    /// Waits until `target` has ended or `deadline` has passed, and says whether it has ended.
    /// After an error, no download of this device writes to the host again.
    pub(crate) fn reach(&self, target: Submission, deadline: Option<Instant>) -> Result<bool> {
        while self.ended.load(Ordering::Acquire) < target {
            // Going flight by flight lets the host copy one out while the device fills the next.
            let step = self.oldest_flight().map_or(target, |oldest| oldest.min(target));
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let waited = self.context.wait(step, left.unwrap_or(WAIT_SLICE).min(WAIT_SLICE));
            if matches!(waited, Ok(false)) && self.context.check().is_ok() {
                if left == Some(Duration::ZERO) {
                    return Ok(false);
                }
                continue;
            }
            let _landing = self.landing.lock();
            if let Err(error) = waited.and_then(|_| self.land(step)) {
                self.flights.lock().clear();
                let error = self.context.lose(error.message());
                return if self.ended.load(Ordering::Acquire) < target {
                    Err(error)
                } else {
                    Ok(true)
                };
            }
        }
        Ok(true)
    }

    fn oldest_flight(&self) -> Option<Submission> {
        self.flights.lock().front().map(|flight| flight.submission)
    }

    /// Completes the flights up to a submission that the device has finished.
    fn land(&self, finished: Submission) -> Result<()> {
        self.context.check()?;
        let next = || self.flights.lock().pop_front_if(|flight| flight.submission <= finished);
        for mut chunk in std::iter::from_fn(next).flat_map(|flight| flight.chunks) {
            // Another thread's poll may have taken the mapping's callback and not yet run it.
            while chunk.mapped().is_none() {
                self.context.wait(finished, Duration::ZERO)?;
                self.context.check()?;
                std::thread::yield_now();
            }
            if chunk.mapped() == Some(false) {
                return Err(self.context.lose("a staging buffer could not be mapped"));
            }
            if chunk.mode == MapMode::Read {
                // SAFETY: an event reports the downloads only after `ended` has moved past them,
                // or after it has seen the device's loss under the lock that we hold.
                self.context.scoped(|| unsafe { chunk.deliver() })??;
            }
            self.staging.give_back(chunk);
        }
        self.ended.fetch_max(finished, Ordering::Release);
        Ok(())
    }

    /// An empty chunk for at least `size` bytes. It waits for the device only past the budget.
    pub(crate) fn chunk(&self, mode: MapMode, size: u64) -> Result<StagingBuffer> {
        loop {
            if let Some(chunk) = self.staging.reuse(mode, size) {
                return Ok(chunk);
            }
            let deadline = self.staging.make_room_for(size).then(Instant::now);
            match self.oldest_flight() {
                Some(oldest) if self.reach(oldest, deadline)? => {}
                _ => return self.staging.create(&self.context, mode, size),
            }
        }
    }
}

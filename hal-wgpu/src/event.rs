//! Markers in the queue.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hal_core::backend::{Fault, Status};
use hal_core::{Error, Event, Result};

use crate::queue::{DeviceQueue, LateFault, Submission};

/// When an event was reached.
pub(crate) enum Timestamp {
    /// The device's clock, which is downloaded before the event ends.
    Device(Arc<AtomicU64>),
    /// The host's clock, read right after waiting for the device.
    Host(Instant),
}

pub(crate) struct WgpuEvent {
    pub(crate) device_queue: Arc<DeviceQueue>,
    pub(crate) submission: Submission,
    /// The stream's failure, if it had one by then.
    pub(crate) fault: Option<Fault>,
    pub(crate) late_fault: LateFault,
    pub(crate) stamp: Option<Timestamp>,
}

impl WgpuEvent {
    fn status(&self, deadline: Option<Instant>) -> Status {
        let reached = self.device_queue.reach(self.submission, deadline);
        let late = self.late_fault.get().filter(|(failed, _)| *failed <= self.submission);
        match (reached, self.fault.as_ref().or(late.map(|(_, fault)| fault))) {
            (Ok(false), _) => Status::Pending,
            (_, Some(fault)) => Status::Failed(fault.clone()),
            (reached, None) => reached.map(drop).into(),
        }
    }
}

// SAFETY: `Queue::reach` answers only once the submission's downloads are on the host, or will
// never be written. The device itself touches no host memory, and wgpu keeps its buffers alive.
// A stream copies its failure into every later event, a late fault is set before its submission
// ends, and a device's loss is permanent.
unsafe impl Event for WgpuEvent {
    fn query(&self) -> Status {
        self.wait_timeout(Duration::ZERO)
    }

    fn wait(&self) -> Result<(), Fault> {
        match self.status(None) {
            Status::Failed(fault) => Err(fault),
            Status::Succeeded | Status::Pending => Ok(()),
        }
    }

    fn wait_timeout(&self, timeout: Duration) -> Status {
        self.status(Instant::now().checked_add(timeout))
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let start = (start as &dyn Any).downcast_ref::<Self>();
        match (start.and_then(|start| start.stamp.as_ref()), &self.stamp) {
            (Some(Timestamp::Host(start)), Some(Timestamp::Host(end))) => {
                Ok(end.duration_since(*start))
            }
            (Some(Timestamp::Device(start)), Some(Timestamp::Device(end))) => {
                let [start, end] = [start, end].map(|ticks| ticks.load(Ordering::Acquire));
                let period = f64::from(self.device_queue.context.queue.get_timestamp_period());
                Ok(Duration::from_nanos((end.saturating_sub(start) as f64 * period) as u64))
            }
            _ => Err(Error::invalid("both events must be wgpu's, and recorded with timing")),
        }
    }
}

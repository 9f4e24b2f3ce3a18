//! Ordering, lifetime and failure of queued work.
//!
//! A [`Timeline`] numbers a stream's steps and knows how far they have come. A [`HazardTracker`]
//! knows which steps use each range of one allocation. [`enqueue`] joins the two: it asks the
//! trackers what a new step conflicts with, and has the timeline wait for that first.

mod deadline;
pub(crate) mod enqueue;
mod errand;
mod hazards;
mod locked_uses;
mod timeline;

pub(crate) use deadline::Deadline;
pub(crate) use hazards::{HazardTracker, Hazards};
pub(crate) use locked_uses::Use;
pub use timeline::StreamId;
pub(crate) use timeline::{
    BlockedWait, DeviceId, DeviceState, GraphNames, IndirectStep, Origin, PendingJob, Step,
    TimedEvent, Timeline, Timepoint, Timepoints, is_in_callback,
};

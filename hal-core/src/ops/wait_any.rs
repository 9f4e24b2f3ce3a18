//! Waiting for the first of several events.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use super::event::EventHandle;
use crate::error::{Error, Result};
use crate::schedule::{BlockedWait, Deadline, Timepoint};
use crate::sync::{Condvar, SpinMutex, rank};

impl EventHandle {
    /// Blocks until the work before one of the events has succeeded or failed, and gives its
    /// position. A failure has that position as its [index](Error::index). Of events that are over
    /// already, the first in the list is chosen. They may belong to any devices.
    ///
    /// ```
    /// use hal_core::EventHandle;
    ///
    /// # let device = hal_host::open()?;
    /// let (slow, quick) = (device.stream()?, device.stream()?);
    /// let (_release, gate) = std::sync::mpsc::channel::<()>();
    /// slow.callback(move |before| gate.recv().map_or(before, Ok))?;
    /// assert_eq!(EventHandle::wait_any(&[slow.record()?, quick.record()?])?, 1);
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn wait_any(events: &[impl Borrow<Self>]) -> Result<usize> {
        wait_any(events, Deadline::Never)
    }

    /// As [`Self::wait_any`], or a [`Timeout`](crate::ErrorKind::Timeout) while the work goes on.
    pub fn wait_any_timeout(events: &[impl Borrow<Self>], timeout: Duration) -> Result<usize> {
        wait_any(events, Deadline::after(Some(timeout)))
    }
}

fn wait_any(events: &[impl Borrow<EventHandle>], deadline: Deadline) -> Result<usize> {
    if events.is_empty() {
        return Err(Error::invalid("there is no event to wait for"));
    }
    let answer = |index, outcome: Result<()>| {
        outcome.map(|()| index).map_err(|failure| failure.with_index(index))
    };
    let mut points = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let Some(point) = event.borrow().point() else { return Ok(index) };
        match point.poll() {
            Some(outcome) => return answer(index, outcome),
            None => points.push(point),
        }
    }
    let index = first_resolved(&points, deadline)?;
    answer(index, points[index].wait(Deadline::Never))
}

fn first_resolved(points: &[Timepoint], deadline: Deadline) -> Result<usize> {
    let signal = Arc::new((SpinMutex::<_, rank::Leaf>::new(None), Condvar::default()));
    let jobs = points.iter().enumerate().map(|(index, point)| {
        let signal = Arc::clone(&signal);
        point.when_resolved(move || {
            let mut first = signal.0.lock();
            first.get_or_insert(index);
            signal.1.notify_all();
        })
    });
    let _jobs = jobs.collect::<Result<Vec<_>>>()?;
    let _shown = BlockedWait::on_any(points, deadline)?;
    let mut first = signal.0.lock();
    loop {
        match *first {
            Some(index) => return Ok(index),
            None => deadline.sleep(&signal.1, &mut first)?,
        }
    }
}

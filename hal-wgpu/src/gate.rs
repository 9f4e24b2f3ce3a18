//! Every call into wgpu passes this gate, which refuses it once the process is exiting, and in
//! a forked child.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use hal_core::{Error, ErrorKind, Result};
use hal_exit::{Gate, Pass};

pub(crate) static EXIT: Gate = Gate::new(Duration::from_secs(5));

#[inline]
pub(crate) fn enter() -> Result<Pass> {
    EXIT.try_enter().ok_or_else(|| refusal(ErrorKind::DeviceLost))
}

/// As [`enter`], for a call that has no device to lose.
pub(crate) fn enter_to_open() -> Result<Pass> {
    EXIT.try_enter().ok_or_else(|| refusal(ErrorKind::Unavailable))
}

#[cold]
fn refusal(kind_in_child: ErrorKind) -> Error {
    if !EXIT.is_inherited() {
        return Error::new(ErrorKind::DeviceLost, "the process is exiting");
    }
    let message = "this process is a fork of one that had used wgpu, and the driver does not \
                   survive a fork; fork before the first use, or exec in the child";
    Error::new(kind_in_child, message)
}

/// Driver objects that are leaked rather than released once the gate refuses.
pub(crate) struct Guarded<T>(ManuallyDrop<T>);

impl<T> Guarded<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if let Ok(_call) = enter() {
            // SAFETY: this is the only place that drops the value, and nothing uses it afterwards.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}

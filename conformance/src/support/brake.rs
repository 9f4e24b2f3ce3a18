//! Keeping work pending inside the driver.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hal_core::{Arg, DeviceHandle, ErrorKind, EventHandle, Grid, KernelHandle, StreamHandle};
use parking_lot::{Condvar, Mutex};

use super::context::Context;
use super::rust_kernel::rust_kernel;

/// Stops a stream in the driver until it is released, by a kernel that waits.
///
/// A [`Gate`](super::Gate) keeps work from the driver, and a [stall](Context::stall) ends when it
/// likes. Behind a brake the driver has the work, and a case knows that none of it can be done.
/// Only Rust kernels can wait for the suite, so on other devices a brake never holds.
pub(crate) struct Brake {
    kernel: Option<KernelHandle>,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Released,
    Holding,
    /// The release did not come in time, so the brake is not used again.
    Slipped,
}

/// A backend may run the kernel within the call that queues it, and no release can come then.
const PATIENCE: Duration = Duration::from_secs(2);

impl Brake {
    pub(crate) fn new(cx: &Context, device: &DeviceHandle) -> Result<Self> {
        let shared = Arc::new((Mutex::new(State::Released), Condvar::new()));
        let seen = Arc::clone(&shared);
        let wait = move || {
            let (mut state, released) = (seen.0.lock(), &seen.1);
            released.wait_while_for(&mut state, |state| *state == State::Holding, PATIENCE);
            if *state == State::Holding {
                *state = State::Slipped;
            }
            Ok(())
        };
        let kernel = cx.runs_rust().then(|| rust_kernel(cx, device, wait)).transpose()?;
        Ok(Self { kernel, shared })
    }

    /// Stops `stream` with one step, and says whether it could. The work behind any earlier use
    /// of this brake must have ended.
    pub(crate) fn try_apply(&self, stream: &StreamHandle) -> Result<bool> {
        let mut state = self.shared.0.lock();
        let Some(kernel) = self.kernel.as_ref().filter(|_| *state != State::Slipped) else {
            return Ok(false);
        };
        *state = State::Holding;
        drop(state);
        stream.launch(kernel, Grid::items(1), (Arg::absent(),))?;
        Ok(true)
    }

    /// Stops `stream`, or else stalls it.
    pub(crate) fn apply(&self, cx: &Context, stream: &StreamHandle) -> Result<()> {
        if self.try_apply(stream)? { Ok(()) } else { cx.stall(stream) }
    }

    /// Whether the stream has been stopped ever since the brake was applied.
    pub(crate) fn holds(&self) -> bool {
        *self.shared.0.lock() == State::Holding
    }

    /// Checks that an event behind the brake is not reported as done while the brake holds.
    pub(crate) fn expect_pending(&self, what: &str, event: &EventHandle) -> Result<()> {
        // Long enough for a stream that ought to be waiting to run ahead.
        const GLANCE: Duration = Duration::from_micros(500);
        if !self.holds() {
            return Ok(());
        }
        let is_done = match event.wait_timeout(GLANCE) {
            Err(error) if error.kind() == ErrorKind::Timeout => event.is_done()?,
            outcome => outcome.map(|()| true)?,
        };
        ensure!(
            !(is_done && self.holds()),
            "{what}: expected it to wait for a running kernel, found it done"
        );
        Ok(())
    }

    pub(crate) fn release(&self) {
        let mut state = self.shared.0.lock();
        if *state == State::Holding {
            *state = State::Released;
        }
        self.shared.1.notify_all();
    }
}

impl Drop for Brake {
    fn drop(&mut self) {
        self.release();
    }
}

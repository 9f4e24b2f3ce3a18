//! Every driver call passes this gate. It closes while the process exits, and it lets one thread
//! in at a time for a driver that is not thread-safe.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hal_core::{Error, Result};
use hal_exit::{Gate, Pass};
use parking_lot::{Mutex, MutexGuard};

use super::resources;

pub(crate) static EXIT: Gate = Gate::new(Duration::from_secs(10));
static SERIAL: AtomicBool = AtomicBool::new(false);
static TURN: Mutex<()> = Mutex::new(());

/// This thread's permission to call the driver. Nested ones cost nothing.
pub(crate) struct DriverCall {
    _turn: Option<MutexGuard<'static, ()>>,
    _pass: Pass,
}

#[inline]
pub(crate) fn enter() -> DriverCall {
    let pass = EXIT.enter();
    let turn = (pass.is_outermost() && SERIAL.load(Relaxed)).then(|| TURN.lock());
    DriverCall { _turn: turn, _pass: pass }
}

/// From now on, lets one thread in at a time.
pub(crate) fn serialize() {
    SERIAL.store(true, Relaxed);
}

/// Runs `work` on a new thread with that name and stack, and waits for it.
///
/// The calling thread stays inside the gate on its behalf. So `work` calls the driver directly, and
/// must not enter the gate, where it could wait for the caller's turn to end.
pub(crate) fn delegate<R: Send>(
    name: &str,
    stack_bytes: usize,
    work: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    let _entry = enter();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name(name.into()).stack_size(stack_bytes);
        let thread = thread.spawn_scoped(scope, work).map_err(|error| {
            let wanted = format!("a thread with {} MiB of stack", stack_bytes >> 20);
            resources::no_thread(&wanted, &error)
        })?;
        thread.join().unwrap_or_else(|payload| Err(Error::panicked(name, payload)))
    })
}

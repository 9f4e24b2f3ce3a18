//! Every driver call passes this gate. It closes while the process exits, and it lets one thread
//! in at a time for a driver that is not thread-safe.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hal_exit::{Gate, Pass};
use parking_lot::{Mutex, MutexGuard};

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

//! Notes that MPI has not finished sending.
//!
//! MPI may only make progress while it is called, and a rank that has posted a note may never call
//! it again. So a thread polls such notes, and ends when there are none.

use std::thread;
use std::time::Duration;

use hal_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::runtime::{self, Request, Running};

struct Outbox {
    notes: Vec<(Request, Vec<u8>)>,
    has_thread: bool,
}

static OUTBOX: Mutex<Outbox> = Mutex::new(Outbox { notes: Vec::new(), has_thread: false });

/// Keeps `note` until `request`, which sends it, has ended.
pub(super) fn keep(running: &Running, mut request: Request, note: Vec<u8>) -> Result<()> {
    if request.has_ended(running).unwrap_or(false) {
        return Ok(());
    }
    let mut outbox = OUTBOX.lock();
    outbox.notes.push((request, note));
    if !outbox.has_thread {
        thread::Builder::new().name("hal-mpi".into()).spawn(deliver).map_err(|cause| {
            Error::new(ErrorKind::Exhausted, format!("no thread to send a note: {cause}"))
        })?;
        outbox.has_thread = true;
    }
    Ok(())
}

fn deliver() {
    loop {
        thread::sleep(Duration::from_millis(1));
        let Ok(running) = runtime::enter() else { return };
        let mut outbox = OUTBOX.lock();
        // After an error the request has ended too. The peer that misses the note has a limit.
        outbox.notes.retain_mut(|(request, _)| !request.has_ended(&running).unwrap_or(true));
        if outbox.notes.is_empty() {
            outbox.has_thread = false;
            return;
        }
    }
}

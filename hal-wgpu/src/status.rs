//! What a launch leaves on the device for the host to judge, once it has ended.

use std::sync::Arc;

use hal_core::Result;
use hal_core::backend::{Fault, IndirectLaunch, Ticket};

use crate::lavapipe;
use crate::memory::Memory;
use crate::wgsl::LOOPS_RAN;

/// The meaning of some downloaded bytes.
pub(crate) enum Status {
    /// The word of the loop check in the kernel with that name.
    Loops(Arc<str>),
    /// The counts that an indirect launch was given. If they are refused here, `counts.wgsl` has
    /// kept it from running.
    Counts {
        launch: Box<IndirectLaunch>,
        is_lavapipe: bool,
        /// The check's word, which must outlast the submission even if the stream does not.
        _refusal: Arc<Memory>,
    },
}

impl Status {
    /// The failure that `bytes` show, if any. The launch must not have been reported as ended, since
    /// its kernel may be released after that.
    pub(crate) fn judge(&self, ticket: Ticket, bytes: &[u8]) -> Option<Fault> {
        match self {
            Self::Loops(kernel) => {
                (bytes != LOOPS_RAN.to_ne_bytes()).then(|| lavapipe::loop_was_cut(ticket, kernel))
            }
            Self::Counts { launch, is_lavapipe, .. } => {
                let verdict = check(launch, bytemuck::pod_read_unaligned(bytes), *is_lavapipe);
                verdict.err().map(|error| Fault::at(ticket, error))
            }
        }
    }
}

fn check(launch: &IndirectLaunch, counts: [u32; 3], is_lavapipe: bool) -> Result<()> {
    match launch.resolve(counts)? {
        Some(launch) if is_lavapipe => lavapipe::check_grid(launch.groups),
        _ => Ok(()),
    }
}

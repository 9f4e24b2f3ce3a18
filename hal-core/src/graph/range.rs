//! Named ranges of a stream's work, whether it is queued or recorded.

use std::fmt;

use super::call::{Action, Call};
use super::recorder::Draft;
use crate::ops::QueuedRange;
use crate::resource::StreamHandle;
use crate::trace::{Category, Slice};

/// A [range](StreamHandle::range) of a stream's work, which ends when this is dropped.
#[must_use = "the range ends when this is dropped"]
pub struct RangeGuard(Option<Started>);

enum Started {
    Queued(#[expect(dead_code, reason = "its drop ends the range")] QueuedRange),
    /// With the index of the command that started it.
    Recorded(StreamHandle, usize),
}

impl RangeGuard {
    pub(crate) fn start(stream: &StreamHandle, name: &str) -> Self {
        Self(match Draft::of(stream) {
            Some(draft) => {
                let start = draft.push(&Call::new(Action::RangeStart(name.into()), []));
                start.ok().map(|start| Started::Recorded(stream.clone(), start))
            }
            None => QueuedRange::start(stream, || Slice::new(name, Category::Range, String::new()))
                .map(Started::Queued),
        })
    }
}

impl Drop for RangeGuard {
    fn drop(&mut self) {
        if let Some(Started::Recorded(stream, start)) = &self.0
            && let Some(draft) = Draft::of(stream)
        {
            // If the recording is over, the range ends with each replay.
            let _ = draft.push(&Call::new(Action::RangeEnd(*start), []));
        }
    }
}

impl fmt::Debug for RangeGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangeGuard").finish_non_exhaustive()
    }
}

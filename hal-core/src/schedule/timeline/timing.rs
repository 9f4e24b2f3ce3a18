//! Putting timed events around steps, for the trace and for profiles.

use super::Timeline;
use super::native::call_backend;
use super::queue::Locked;
use crate::native::{Command, Timing};
use crate::sync::ProcessLocal;
use crate::trace::{Entry, TraceTrack};

impl Timeline {
    #[inline]
    pub(super) fn has_timed_steps(&self) -> bool {
        self.track.get().is_some_and(|track| track.has_steps())
    }

    /// Has step `count`, which was just accepted, timed.
    #[cold]
    pub(super) fn time(&self, count: u64, entry: Entry) {
        let track = self.track.get_or_init(|| ProcessLocal::new(Box::default()));
        track.accept(count, entry, self.device.profiles.all());
    }

    fn track_of(&self, count: u64) -> Option<&TraceTrack> {
        self.track.get().map(|track| &***track).filter(|track| track.awaits(count))
    }

    /// Before the backend gets `command`. Only a kernel's start is worth an event.
    #[cold]
    pub(super) fn time_start(&self, queue: &mut Locked<'_>, count: u64, command: &Command) {
        if let (Command::Launch(_) | Command::IndirectLaunch(_), Some(track)) =
            (command, self.track_of(count))
        {
            let _ = self.lend_native(queue, |native| {
                native.record(Timing::On).map(|start| drop(track.set_start(count, start)))
            });
        }
    }

    /// After step `count` was issued. `is_queued` says whether the backend got work for it.
    #[cold]
    pub(super) fn time_end(&self, queue: &mut Locked<'_>, count: u64, is_queued: bool) {
        let Some(track) = self.track_of(count) else { return };
        let mut record = || self.lend_native(queue, |native| native.record(Timing::On)).flatten();
        track.issue(count, is_queued.then(|| record().ok()).flatten());
    }

    /// Leaves out a step that the backend refused. The caller is still submitting it.
    #[cold]
    pub(super) fn discard_timing(&self, queue: &mut Locked<'_>, count: u64) {
        if let Some(start) = self.track.get().and_then(|track| track.discard(count)) {
            let _ = queue.unlocked(|| call_backend(|| drop(start)));
        }
    }

    /// Draws the steps up to `count`, before anybody can see that they have ended.
    pub(super) fn draw(&self, count: u64) {
        if let Some(track) = self.track.get() {
            track.draw(count);
        }
    }
}

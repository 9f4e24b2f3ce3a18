//! One call of one rank, and what becomes of it if it cannot run.
//!
//! A call that fails must still tell its peers. The steps that it queues share one [`Call`]. A step
//! that is skipped is dropped, so the last drop can excuse the rank from the meetings that are left,
//! and pass the turn on.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hal_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::link::Link;
use crate::meeting::{Meeting, Members, Round};
use crate::round::Attendance;
use crate::turns::Turn;

/// The calls in this process that may still use their provider.
pub(crate) static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Call {
    link: Arc<Link>,
    turn: Turn,
    limit: Duration,
    meetings: Vec<Members>,
    /// The meeting and its round that the peers expect next.
    next: Mutex<(usize, usize)>,
    cause: OnceLock<Error>,
}

impl Call {
    pub(crate) fn new(
        link: Arc<Link>,
        turn: Turn,
        limit: Duration,
        meetings: Vec<Members>,
    ) -> Self {
        UNFINISHED.fetch_add(1, Ordering::Relaxed);
        Self { link, turn, limit, meetings, next: Mutex::default(), cause: OnceLock::new() }
    }

    /// Waits for the call's turn, and has `work` take part in a round of its next meeting.
    pub(crate) fn attend(
        &self,
        meeting: &Meeting,
        round: Round,
        work: impl FnOnce(Attendance<'_>) -> Result<()>,
    ) -> Result<()> {
        let (link, mut next) = (&*self.link, self.next.lock());
        // A stream that is renewed while the call is queued skips one round, and runs the next.
        if (self.meetings.get(next.0), next.1) != (Some(&meeting.members()), round.index) {
            return Err(Error::new(ErrorKind::Execution, "an earlier part of the call has failed"));
        }
        let attendance = Attendance::new(link, meeting, round, self.limit);
        let outcome = self.turn.run(self.limit, |error| link.fail(error), || work(attendance));
        let is_over = round.is_last || outcome.is_err();
        *next = if is_over { (next.0 + 1, 0) } else { (next.0, next.1 + 1) };
        outcome.map_err(|error| error.context(meeting.operation))
    }

    /// Keeps the first failure for the excuses.
    pub(crate) fn note_failure(&self, cause: &Error) {
        let _ = self.cause.set(cause.clone());
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let left = self.meetings.split_off(self.next.get_mut().0);
        let (link, cause) = (Arc::clone(&self.link), self.cause.take());
        self.turn.end(move || {
            for members in left {
                let cause = cause.as_ref().map_or("its call was dropped".into(), Error::to_string);
                link.excuse(members, &cause);
            }
            UNFINISHED.fetch_sub(1, Ordering::Release);
        });
    }
}

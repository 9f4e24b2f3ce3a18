//! The order of a rank's calls, and what becomes of one that cannot run.
//!
//! Ranks match their calls by counting them. So calls run in the order in which they were made,
//! even on different streams, and a call that fails must still tell its peers. The steps that a call
//! queues share one [`Call`]. A step that is skipped is dropped, so whatever happens, the last drop
//! can excuse the rank from the meetings that are left, and pass the turn on.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hal_core::{Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::link::Link;
use crate::meeting::{Meeting, Members, Round};
use crate::round::Attendance;

#[derive(Default)]
pub(crate) struct Turns {
    /// The number of calls so far. It stays locked while a call is queued, since a step that is
    /// queued first must not wait for the turn of one that follows it.
    pub(crate) calls: Mutex<u64>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    current: u64,
    /// The calls that ended before their turn, each with the excuses that it has yet to make.
    ended: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

pub(crate) struct Call {
    link: Arc<Link>,
    turns: Arc<Turns>,
    number: u64,
    limit: Duration,
    meetings: Vec<Members>,
    /// How many of the meetings have an outcome that their members know.
    concluded: AtomicUsize,
    cause: OnceLock<Error>,
}

impl Call {
    pub(crate) fn new(
        link: Arc<Link>,
        turns: Arc<Turns>,
        number: u64,
        limit: Duration,
        meetings: Vec<Members>,
    ) -> Self {
        let (concluded, cause) = Default::default();
        Self { link, turns, number, limit, meetings, concluded, cause }
    }

    /// Waits for the call's turn, and has `work` take part in a round of its next meeting.
    pub(crate) fn attend(
        &self,
        meeting: &Meeting,
        round: Round,
        work: impl FnOnce(Attendance<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.turns.state.lock();
        self.turns.changed.wait_while(&mut state, |state| state.current != self.number);
        drop(state);
        let outcome = work(Attendance::new(&self.link, meeting, round, self.limit));
        if round.is_last || outcome.is_err() {
            self.concluded.fetch_add(1, Relaxed);
        }
        outcome.map_err(|error| error.context(meeting.operation))
    }

    /// Keeps the first failure for the excuses.
    pub(crate) fn note_failure(&self, cause: &Error) {
        let _ = self.cause.set(cause.clone());
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let left = self.meetings.split_off(*self.concluded.get_mut());
        let (link, cause) = (Arc::clone(&self.link), self.cause.take());
        let excuse = move || {
            for members in left {
                let cause = cause.as_ref().map_or("its call was dropped".into(), Error::to_string);
                link.excuse(members, &cause);
            }
        };
        let state = &mut *self.turns.state.lock();
        state.ended.insert(self.number, Box::new(excuse));
        while let Some(excuse) = state.ended.remove(&state.current) {
            excuse();
            state.current += 1;
        }
        self.turns.changed.notify_all();
    }
}

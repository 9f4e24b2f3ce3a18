//! How ranks agree on a call before any of them hands over memory.
//!
//! At the start of each round, a rank posts one note to every other member: either that it is ready,
//! with a description of its call, or that it has failed. All members read the same notes, so they
//! reach the same verdict and stay in step, whatever it is. Small data rides with the notes.
//!
//! Large data goes to the provider as slices, which a library such as MPI cannot give back early.
//! So a rank must know that nobody has given up waiting, and a second note, `Go`, says that. The
//! user's limit ends there. From then on a rank is only given up for dead.
//!
//! After a timeout, the ranks no longer know which note belongs to which call. The link is then
//! *broken*: it posts a farewell with the cause to everybody, and refuses all later calls.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use hal_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::Provider;
use crate::meeting::{Meeting, Members};
use crate::note::Note;

/// The least time for which a rank waits for a peer that has already arrived.
const LEAST_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Link {
    pub(crate) provider: Box<dyn Provider>,
    pub(crate) rank: usize,
    pub(crate) size: usize,
    /// For each peer, how many of its notes belong to calls that this rank has left out.
    unread: Mutex<Vec<u64>>,
    /// Room for the peers' parts of a reduction, aligned for any number.
    pub(crate) scratch: Mutex<Vec<u64>>,
    broken: OnceLock<Error>,
}

/// Each peer's data, as a note and the place in it where the data starts.
pub(crate) type Greetings = Vec<(usize, Vec<u8>, usize)>;

pub(crate) fn patience(limit: Duration) -> Duration {
    limit.max(LEAST_PATIENCE)
}

impl Link {
    pub(crate) fn new(provider: Box<dyn Provider>) -> Result<Self> {
        let (rank, size) = (provider.rank(), provider.size());
        if rank >= size {
            return Err(Error::invalid(format!("the provider has rank {rank} of {size}")));
        }
        let (unread, scratch) = (Mutex::new(vec![0; size]), Mutex::default());
        Ok(Self { provider, rank, size, unread, scratch, broken: OnceLock::new() })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |cause: &Error| Err(cause.clone().context("the communicator is broken"));
        self.broken.get().map_or(Ok(()), refuse)
    }

    /// Breaks the link, and gives the cause back.
    pub(crate) fn fail(&self, cause: Error) -> Error {
        if self.broken.set(cause.clone()).is_ok() {
            for peer in self.peers(Members::All) {
                // A peer that misses it has its own limit.
                let _ = self.provider.send_note(peer, Note::Farewell(&cause).encode());
            }
        }
        cause
    }

    /// As [`Self::fail`] with no farewell, for when another thread may be using the provider.
    pub(crate) fn fail_quietly(&self, cause: Error) -> Error {
        let _ = self.broken.set(cause.clone());
        cause
    }

    /// The members other than this rank, in ascending order.
    pub(crate) fn peers(&self, members: Members) -> impl Iterator<Item = usize> + Clone + use<> {
        let (rank, ranks) = match members {
            Members::All => (self.rank, 0..self.size),
            Members::Pair(peer) => (self.rank, peer..peer + 1),
        };
        ranks.filter(move |peer| *peer != rank)
    }

    /// Tells the members that this rank leaves a meeting out. It waits for nobody.
    pub(crate) fn excuse(&self, members: Members, cause: &str) {
        let note = Note::Failed { is_pair: members != Members::All, cause }.encode();
        for peer in self.peers(members).take_while(|_| self.broken.get().is_none()) {
            self.unread.lock()[peer] += 1;
            let _ = self.provider.send_note(peer, note.clone()).map_err(|error| self.fail(error));
        }
    }

    /// Swaps notes with the members, and fails unless all are ready for `call`. `data` is sorted by
    /// peer.
    pub(crate) fn greet(
        &self,
        meeting: &Meeting,
        call: &str,
        data: &[(usize, &[u8])],
        timeout: Duration,
    ) -> Result<Greetings> {
        self.check()?;
        let (start, peers) = (Instant::now(), self.peers(meeting.members()));
        let is_pair = meeting.members() != Members::All;
        for peer in peers.clone() {
            let place = data.binary_search_by_key(&peer, |entry| entry.0);
            let note = Note::Ready { is_pair, call, data: place.map_or(&[], |at| data[at].1) };
            self.provider.send_note(peer, note.encode()).map_err(|error| self.fail(error))?;
        }
        let (mut greetings, mut absent) = (Greetings::new(), Vec::new());
        let (mut failure, mut difference) = (None, None);
        for peer in peers {
            let Some(bytes) = self.receive_note(peer, start, timeout)? else {
                absent.push(peer.to_string());
                continue;
            };
            let (peer_is_pair, objection, data_len) = match self.decode(peer, &bytes)? {
                Note::Ready { is_pair, call: theirs, data } => {
                    let differs = disagreement([(self.rank, call), (peer, theirs)]);
                    difference = difference.or(differs.clone());
                    (is_pair, differs, data.len())
                }
                Note::Failed { is_pair, cause } => {
                    let message = format!("rank {peer} failed: {cause}");
                    let error = Error::new(ErrorKind::Execution, message);
                    failure.get_or_insert_with(|| error.clone());
                    (is_pair, Some(error), 0)
                }
                _ => return Err(self.fail(Note::unexpected(peer))),
            };
            // Only some of the ranks see such a note, so they would reach different verdicts.
            if peer_is_pair != is_pair {
                return Err(self.fail(objection.unwrap_or_else(|| Note::unexpected(peer))));
            }
            let data_start = bytes.len() - data_len;
            greetings.push((peer, bytes, data_start));
        }
        if !absent.is_empty() {
            let (ranks, list) =
                (if absent.len() == 1 { "rank" } else { "ranks" }, absent.join(", "));
            let message = format!("{ranks} {list} did not arrive within {timeout:?}");
            return Err(self.fail(Error::new(ErrorKind::Timeout, message)));
        }
        failure.or(difference).map_or(Ok(greetings), Err)
    }

    /// After a greeting, makes sure that no member has given up meanwhile.
    pub(crate) fn commit(&self, members: Members, timeout: Duration) -> Result<()> {
        let start = Instant::now();
        let mut peers = self.peers(members);
        let posted =
            peers.clone().try_for_each(|peer| self.provider.send_note(peer, Note::Go.encode()));
        posted.map_err(|error| self.fail(error))?;
        peers.try_for_each(|peer| match self.receive_note(peer, start, timeout)? {
            Some(bytes) if matches!(self.decode(peer, &bytes)?, Note::Go) => Ok(()),
            Some(_) => Err(self.fail(Note::unexpected(peer))),
            None => {
                let message = format!("rank {peer} arrived, and then was silent for {timeout:?}");
                Err(self.fail(Error::new(ErrorKind::Timeout, message)))
            }
        })
    }

    fn receive_note(
        &self,
        peer: usize,
        start: Instant,
        timeout: Duration,
    ) -> Result<Option<Vec<u8>>> {
        loop {
            let note = self.provider.receive_note(peer, timeout.saturating_sub(start.elapsed()));
            match (note.map_err(|error| self.fail(error))?, &mut self.unread.lock()[peer]) {
                (Some(stale), unread @ 1..) => {
                    *unread -= 1;
                    self.decode(peer, &stale)?;
                }
                (note, _) => return Ok(note),
            }
        }
    }

    fn decode<'a>(&self, peer: usize, bytes: &'a [u8]) -> Result<Note<'a>> {
        Note::decode(peer, bytes).map_err(|error| self.fail(error))
    }
}

/// The first line in which two ranks' descriptions differ, as an error.
fn disagreement(mut calls: [(usize, &str); 2]) -> Option<Error> {
    if calls[0].1 == calls[1].1 {
        return None;
    }
    calls.sort_unstable();
    let [ours, theirs] = calls.map(|(_, call)| call.lines().chain(["nothing more"]));
    let (ours, theirs) = ours.zip(theirs).find(|(a, b)| a != b).unwrap_or((calls[0].1, calls[1].1));
    let [(first, _), (second, _)] = calls;
    Some(Error::invalid(format!(
        "the ranks disagree: rank {first} has {ours}, but rank {second} has {theirs}"
    )))
}

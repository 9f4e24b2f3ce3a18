//! One round of a meeting, on the host or offloaded.
//!
//! On the host every operation is one or two exchanges, in which each rank talks to all others
//! directly. A large all-reduce or broadcast first gives each rank a *share* of the data, and then
//! has everybody gather the shares. So no rank sends more than twice the data, however many there are.

use std::time::Duration;

use hal_core::bytemuck::cast_slice_mut;
use hal_core::{Buffer, Result};

use crate::link::{Link, patience};
use crate::meeting::{Meeting, Round};
use crate::note::Note;
use crate::reduce::reduce;
use crate::{Operation, Reduction};

/// Pieces up to this size ride with the greetings. A note then still fits the 4 KiB that Open MPI
/// sends through shared memory without waiting for the receiver.
const SMALL: usize = 3584;

pub(crate) struct Attendance<'a> {
    link: &'a Link,
    meeting: &'a Meeting,
    round: Round,
    /// How long to wait for a rank that has not arrived.
    limit: Duration,
    is_agreed: bool,
}

impl<'a> Attendance<'a> {
    pub(crate) fn new(link: &'a Link, meeting: &'a Meeting, round: Round, limit: Duration) -> Self {
        Self { link, meeting, round, limit, is_agreed: false }
    }

    /// # Safety
    /// As for [`Provider::run_on_device`](crate::Provider::run_on_device).
    pub(crate) unsafe fn on_device(mut self, input: &Buffer, output: &Buffer) -> Result<()> {
        self.agree()?;
        let (Meeting { operation, data_type, .. }, timeout) = (self.meeting, patience(self.limit));
        // SAFETY: the caller's promise.
        unsafe { self.link.provider.run_on_device(*operation, *data_type, input, output, timeout) }
            .map_err(|error| self.link.fail(error))
    }

    /// Each list has the round's piece of every block, or nothing.
    pub(crate) fn on_host(mut self, inputs: &[&[u8]], mut outputs: Vec<&mut [u8]>) -> Result<()> {
        let rank = self.link.rank;
        if inputs.is_empty() && outputs.is_empty() {
            return self.exchange(Vec::new(), Vec::new());
        }
        match self.meeting.operation {
            Operation::AllReduce(how) => self.all_reduce(how, inputs.first().copied(), outputs[0]),
            Operation::ReduceScatter(how) => {
                self.reduce_into(how, outputs[0], Some(inputs[rank]), Some(numbered(inputs)))
            }
            Operation::AllGather => {
                self.exchange(self.to_all(inputs[0]), numbered_mut(&mut outputs))?;
                outputs[rank].copy_from_slice(inputs[0]);
                Ok(())
            }
            Operation::AllToAll => {
                self.exchange(numbered(inputs), numbered_mut(&mut outputs))?;
                outputs[rank].copy_from_slice(inputs[rank]);
                Ok(())
            }
            Operation::Broadcast { root } if root == rank => self.broadcast(inputs[0]),
            Operation::Broadcast { root } => self.receive_broadcast(root, outputs[0]),
            Operation::SendReceive { peer } if peer == rank => {
                outputs[0].copy_from_slice(inputs[0]);
                Ok(())
            }
            Operation::SendReceive { peer } => self.exchange(
                inputs.iter().map(|input| (peer, *input)).collect(),
                outputs.into_iter().map(|output| (peer, output)).collect(),
            ),
            Operation::Barrier => self.exchange(Vec::new(), Vec::new()),
        }
    }

    /// With no input, the output holds it.
    fn all_reduce(
        &mut self,
        how: Reduction,
        input: Option<&[u8]>,
        output: &mut [u8],
    ) -> Result<()> {
        if self.is_small() {
            return self.reduce_into(how, output, input, input.map(|input| self.to_all(input)));
        }
        let mut shares = self.shares_mut(output);
        let own = std::mem::take(&mut shares[self.link.rank]);
        let inputs = input.map(|input| self.shares(input));
        let sends = match &inputs {
            Some(inputs) => numbered(inputs),
            None => shares.iter().map(|share| &**share).enumerate().collect(),
        };
        self.reduce_into(how, own, inputs.map(|inputs| inputs[self.link.rank]), Some(sends))?;
        self.exchange(self.to_all(own), numbered_mut(&mut shares))
    }

    /// Sends each peer what it has to reduce, and reduces what the peers send. For `own` and
    /// `sends`, `None` stands for what `output` holds now.
    fn reduce_into(
        &mut self,
        how: Reduction,
        output: &mut [u8],
        own: Option<&[u8]>,
        sends: Option<Vec<(usize, &[u8])>>,
    ) -> Result<()> {
        let (link, size) = (self.link, output.len());
        let (mut scratch, words) = (link.scratch.lock(), size.div_ceil(size_of::<u64>()).max(1));
        let needed = (words * (link.size - 1)).max(scratch.len());
        scratch.resize(needed, 0);
        let rooms = scratch.chunks_exact_mut(words).map(|room| &mut cast_slice_mut(room)[..size]);
        let mut rooms: Vec<&mut [u8]> = rooms.take(link.size - 1).collect();
        let peers = link.peers(self.meeting.members());
        let receives = peers.zip(rooms.iter_mut().map(|room| &mut **room)).collect();
        self.exchange(sends.unwrap_or_else(|| self.to_all(output)), receives)?;

        let mut parts: Vec<_> = rooms.iter().map(|room| Some(&**room)).collect();
        parts.insert(link.rank, own);
        reduce(self.meeting.data_type, how, output, &parts);
        Ok(())
    }

    fn broadcast(&mut self, data: &[u8]) -> Result<()> {
        if self.is_small() {
            return self.exchange(self.to_all(data), Vec::new());
        }
        let shares = self.shares(data);
        self.exchange(numbered(&shares), Vec::new())?;
        self.exchange(self.to_all(shares[self.link.rank]), Vec::new())
    }

    fn receive_broadcast(&mut self, root: usize, output: &mut [u8]) -> Result<()> {
        if self.is_small() {
            return self.exchange(Vec::new(), vec![(root, output)]);
        }
        let mut shares = self.shares_mut(output);
        let own = std::mem::take(&mut shares[self.link.rank]);
        self.exchange(Vec::new(), vec![(root, &mut *own)])?;
        let mut sends = self.to_all(own);
        sends.remove(root);
        self.exchange(sends, numbered_mut(&mut shares))
    }

    /// The lists are sorted by peer. Entries that are empty or name this rank are left out. A small
    /// round has only one exchange.
    fn exchange(
        &mut self,
        mut sends: Vec<(usize, &[u8])>,
        mut receives: Vec<(usize, &mut [u8])>,
    ) -> Result<()> {
        let link = self.link;
        sends.retain(|(peer, data)| *peer != link.rank && !data.is_empty());
        receives.retain(|(peer, room)| *peer != link.rank && !room.is_empty());
        if !self.is_small() {
            self.agree()?;
            let exchanged = link.provider.exchange(&sends, &mut receives, patience(self.limit));
            return exchanged.map_err(|error| link.fail(error));
        }
        let (call, timeout) = self.greeting();
        let mut greetings = link.greet(self.meeting, call, &sends, timeout)?.into_iter();
        for (peer, room) in receives {
            match greetings.find(|greeting| greeting.0 == peer) {
                Some((_, note, start)) if note.len() - start == room.len() => {
                    room.copy_from_slice(&note[start..]);
                }
                _ => return Err(link.fail(Note::unexpected(peer))),
            }
        }
        Ok(())
    }

    fn agree(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_agreed, true) {
            return Ok(());
        }
        let (call, timeout) = self.greeting();
        self.link.greet(self.meeting, call, &[], timeout)?;
        self.link.commit(self.meeting.members(), patience(self.limit))
    }

    /// After the first round, a greeting only says that the next chunk is there.
    fn greeting(&self) -> (&'a str, Duration) {
        match self.round.index {
            0 => (&self.meeting.description, self.limit),
            _ => ("the next chunk", patience(self.limit)),
        }
    }

    fn is_small(&self) -> bool {
        self.round.piece_size() <= SMALL
    }

    fn to_all<'b>(&self, data: &'b [u8]) -> Vec<(usize, &'b [u8])> {
        (0..self.link.size).map(|peer| (peer, data)).collect()
    }

    fn share_size(&self) -> usize {
        self.round.piece_size().div_ceil(self.link.size).next_multiple_of(size_of::<u64>())
    }

    /// A share for each rank. The last ones may be short or empty.
    fn shares<'b>(&self, data: &'b [u8]) -> Vec<&'b [u8]> {
        let mut shares = data.chunks(self.share_size());
        (0..self.link.size).map(|_| shares.next().unwrap_or_default()).collect()
    }

    fn shares_mut<'b>(&self, data: &'b mut [u8]) -> Vec<&'b mut [u8]> {
        let mut shares = data.chunks_mut(self.share_size());
        (0..self.link.size).map(|_| shares.next().unwrap_or_default()).collect()
    }
}

/// Pairs each rank with its piece.
fn numbered<'a>(pieces: &[&'a [u8]]) -> Vec<(usize, &'a [u8])> {
    pieces.iter().copied().enumerate().collect()
}

fn numbered_mut<'a>(pieces: &'a mut [&mut [u8]]) -> Vec<(usize, &'a mut [u8])> {
    pieces.iter_mut().map(|piece| &mut **piece).enumerate().collect()
}

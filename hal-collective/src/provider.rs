//! The trait that a way of reaching other ranks implements.

use std::time::{Duration, Instant};

use hal_core::{Buffer, Error, ErrorKind, Result};

use crate::note::Note;
use crate::{DataType, Operation};

/// One rank's connection to the others.
///
/// A provider must only carry *notes*, which are short runs of bytes. The
/// [`Communicator`](crate::Communicator) uses them to check that all ranks make the same call, and
/// does the ordering, staging and arithmetic itself. A provider gets faster by moving large data
/// [without a copy](Self::exchange), or by [running calls on the device](Self::offloads).
///
/// A communicator calls its provider from any thread, but from one at a time, and never names the
/// provider's own rank as a peer. After an error it only tries to post a last note to each peer.
pub trait Provider: Send + Sync + 'static {
    /// A word such as "mpi", which is the same on all ranks.
    fn name(&self) -> &str;

    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// Sends a note, and does not wait for the peer. Notes to one peer arrive in order, with no
    /// further call on this side.
    fn send_note(&self, peer: usize, note: Vec<u8>) -> Result<()>;

    /// The next note from `peer`, or `None` if none comes within `timeout`.
    fn receive_note(&self, peer: usize, timeout: Duration) -> Result<Option<Vec<u8>>>;

    /// Sends and receives host memory, all at once. By default it travels in notes.
    ///
    /// Each entry names a peer, which has agreed to make the matching call. No slice is empty, and
    /// no peer is twice in one list. A peer that takes longer than `timeout` has stopped working.
    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        timeout: Duration,
    ) -> Result<()> {
        let start = Instant::now();
        sends
            .iter()
            .try_for_each(|&(peer, data)| self.send_note(peer, Note::Data(data).encode()))?;
        for (peer, room) in receives {
            let note = self.receive_note(*peer, timeout.saturating_sub(start.elapsed()))?;
            let stopped = || format!("rank {peer} sent no data for {timeout:?}");
            let note = note.ok_or_else(|| Error::new(ErrorKind::Timeout, stopped()))?;
            match Note::decode(*peer, &note)? {
                Note::Data(data) if data.len() == room.len() => room.copy_from_slice(data),
                _ => return Err(Note::unexpected(*peer)),
            }
        }
        Ok(())
    }

    /// The [id](hal_core::DeviceInfo::id) of the device on which it can [run calls](Self::offloads).
    /// The communicators of all such providers on one device run their calls in one order.
    fn device_id(&self) -> Option<String> {
        None
    }

    /// Whether [`Self::run_on_device`] takes this operation. All ranks must answer alike. Whatever
    /// is not offloaded goes through the host.
    fn offloads(&self, _operation: Operation, _data_type: DataType) -> bool {
        false
    }

    /// Runs an operation that all its ranks have agreed to, and returns when it has ended. The
    /// buffers are device memory, do not overlap, and are not both empty.
    ///
    /// If the device may still use the buffers after an error, the provider keeps them for good.
    ///
    /// # Safety
    /// The buffers have the sizes that the operation needs, and nothing else uses them until this
    /// returns. The provider reaches them by address and declares no use of them, since the work
    /// that is queued on them waits for this call.
    unsafe fn run_on_device(
        &self,
        operation: Operation,
        _data_type: DataType,
        _input: &Buffer,
        _output: &Buffer,
        _timeout: Duration,
    ) -> Result<()> {
        Err(Error::unsupported(format!("{} cannot run {operation} on a device", self.name())))
    }
}

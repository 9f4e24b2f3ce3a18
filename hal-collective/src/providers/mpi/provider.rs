//! Notes and data as MPI's messages.

use std::ffi::c_int;
use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::time::Duration;

use hal_core::{Error, ErrorKind, Result};
use mpi::ffi;
use mpi::traits::Communicator;

use super::outbox;
use super::runtime::{self, Request, Running, SHORT_SPIN, check, poll};
use crate::Provider;
use crate::link::patience;
use crate::providers::check_rank;

const NOTE_TAG: c_int = 0;
const DATA_TAG: c_int = 1;
/// Data only moves while both sides poll, so its wait does not sleep soon.
const LONG_SPIN: Duration = Duration::from_secs(1);

/// Connects the ranks of an MPI communicator. Host and pinned memory go to MPI with no copy.
///
/// It works on a duplicate of the communicator, so its messages never meet the application's. The
/// duplicate lasts until MPI is finalised, since a late rank may still send to it.
///
/// MPI cannot give back memory that it is moving. So if an [exchange](Provider::exchange) fails or
/// times out, the provider prints the cause and ends the job.
pub struct MpiProvider {
    raw: ffi::MPI_Comm,
    rank: usize,
    size: usize,
    local_rank: usize,
}

// SAFETY: the handle is never freed, and `runtime::enter` insists on `MPI_THREAD_MULTIPLE`.
unsafe impl Send for MpiProvider {}
// SAFETY: as for `Send`.
unsafe impl Sync for MpiProvider {}

impl MpiProvider {
    /// A provider for the ranks of the application's communicator. Like `MPI_Comm_dup`, it waits
    /// until each of them makes this call. MPI must run with `MPI_THREAD_MULTIPLE`.
    pub fn adopt(communicator: &impl Communicator) -> Result<Self> {
        let _running = runtime::enter()?;
        let (given, mut is_inter) = (communicator.as_raw(), 0);
        let (mut rank, mut size, mut local_rank) = (0, 0, 0);
        // SAFETY: MPI is running, the communicator is live, and each result has a place.
        let raw = unsafe {
            check("MPI_Comm_test_inter", ffi::MPI_Comm_test_inter(given, &mut is_inter))?;
            if is_inter != 0 {
                return Err(Error::unsupported("an inter-communicator must be merged first"));
            }
            let (mut raw, mut local) = (ffi::RSMPI_COMM_NULL, ffi::RSMPI_COMM_NULL);
            check("MPI_Comm_dup", ffi::MPI_Comm_dup(given, &mut raw))?;
            let code = ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN);
            check("MPI_Comm_set_errhandler", code)?;
            check("MPI_Comm_rank", ffi::MPI_Comm_rank(raw, &mut rank))?;
            check("MPI_Comm_size", ffi::MPI_Comm_size(raw, &mut size))?;
            let (shared, no_hints) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
            let code = ffi::MPI_Comm_split_type(raw, shared, rank, no_hints, &mut local);
            check("MPI_Comm_split_type", code)?;
            check("MPI_Comm_rank", ffi::MPI_Comm_rank(local, &mut local_rank))?;
            check("MPI_Comm_free", ffi::MPI_Comm_free(&mut local))?;
            raw
        };
        Ok(Self { raw, rank: rank as usize, size: size as usize, local_rank: local_rank as usize })
    }

    /// This rank's number among those of the communicator that are on the same machine.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Deals a machine's devices or selectors out to its ranks, starting again if there are too few.
    pub fn local_device<'a, T>(&self, devices: &'a [T]) -> Option<&'a T> {
        devices.get(self.local_rank.checked_rem(devices.len())?)
    }

    /// Fails unless MPI can take a message of that size for that peer.
    fn check_message(&self, peer: usize, size: usize) -> Result<()> {
        check_rank(peer, self.size)?;
        let too_large =
            |_| Error::too_large("the size of a message", size as u64, c_int::MAX as u64);
        c_int::try_from(size).map(drop).map_err(too_large)
    }

    /// # Safety
    /// The message has been [checked](Self::check_message), and the bytes stay as they are until
    /// the request has ended.
    unsafe fn send(
        &self,
        running: &Running,
        peer: usize,
        tag: c_int,
        data: &[u8],
    ) -> Result<Request> {
        let (start, len, peer) = (data.as_ptr().cast(), data.len() as c_int, peer as c_int);
        // SAFETY: the caller's promise.
        Request::start(running, "MPI_Isend", |request| unsafe {
            ffi::MPI_Isend(start, len, ffi::RSMPI_UINT8_T, peer, tag, self.raw, request)
        })
    }

    /// Starts to receive the next note from `peer`, if one has arrived. MPI writes to the vector
    /// until the request has ended.
    fn claim_note(&self, peer: usize) -> Result<Option<(Request, ManuallyDrop<Vec<u8>>)>> {
        let running = runtime::enter()?;
        let (mut is_there, mut len, mut status) = (0, 0, MaybeUninit::uninit());
        // SAFETY: MPI is running. It fills the message and the status if it sets the flag, and the
        // vector has the message's length.
        unsafe {
            let (mut message, status, byte) =
                (ffi::RSMPI_MESSAGE_NULL, status.as_mut_ptr(), ffi::RSMPI_UINT8_T);
            let peer = peer as c_int;
            let code =
                ffi::MPI_Improbe(peer, NOTE_TAG, self.raw, &mut is_there, &mut message, status);
            check("MPI_Improbe", code)?;
            if is_there == 0 {
                return Ok(None);
            }
            check("MPI_Get_count", ffi::MPI_Get_count(status, byte, &mut len))?;
            let mut note = ManuallyDrop::new(vec![0u8; len as usize]);
            let start = note.as_mut_ptr().cast();
            let receive = |request| ffi::MPI_Imrecv(start, len, byte, &mut message, request);
            Ok(Some((Request::start(&running, "MPI_Imrecv", receive)?, note)))
        }
    }

    /// # Safety
    /// The messages have been [checked](Self::check_message). After an error MPI may go on using
    /// the slices, so the process must end.
    unsafe fn transfer(
        &self,
        running: &Running,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        timeout: Duration,
    ) -> Result<()> {
        let mut requests = Vec::with_capacity(sends.len() + receives.len());
        for (peer, room) in receives {
            let (start, len, from) =
                (room.as_mut_ptr().cast(), room.len() as c_int, *peer as c_int);
            // SAFETY: the slice stays borrowed until the request has ended.
            let receive = |request| unsafe {
                ffi::MPI_Irecv(start, len, ffi::RSMPI_UINT8_T, from, DATA_TAG, self.raw, request)
            };
            requests.push((*peer, Request::start(running, "MPI_Irecv", receive)?));
        }
        // Each rank starts with its next neighbour, so that they do not all send to one at once.
        let (earlier, later) = sends.split_at(sends.partition_point(|send| send.0 < self.rank));
        for &(peer, data) in later.iter().chain(earlier) {
            // SAFETY: as above.
            requests.push((peer, unsafe { self.send(running, peer, DATA_TAG, data) }?));
        }
        requests.iter_mut().try_for_each(|(peer, request)| {
            let ended = poll(timeout, LONG_SPIN, || Ok(request.has_ended(running)?.then_some(())))?;
            ended.ok_or_else(|| stopped(*peer, timeout))
        })
    }
}

fn stopped(peer: usize, timeout: Duration) -> Error {
    Error::new(ErrorKind::Timeout, format!("rank {peer} stopped for {timeout:?} within a transfer"))
}

impl Provider for MpiProvider {
    fn name(&self) -> &str {
        "mpi"
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send_note(&self, peer: usize, note: Vec<u8>) -> Result<()> {
        self.check_message(peer, note.len())?;
        let running = runtime::enter()?;
        // SAFETY: the outbox keeps the vector, and moving that leaves its bytes in place.
        let request = unsafe { self.send(&running, peer, NOTE_TAG, &note) }?;
        outbox::keep(&running, request, note)
    }

    fn receive_note(&self, peer: usize, timeout: Duration) -> Result<Option<Vec<u8>>> {
        check_rank(peer, self.size)?;
        // A probe may only take in what has arrived, for the next one to find.
        let claim =
            || self.claim_note(peer)?.map_or_else(|| self.claim_note(peer), |it| Ok(Some(it)));
        let Some((mut request, note)) = poll(timeout, SHORT_SPIN, claim)? else { return Ok(None) };
        let has_ended = || Ok(request.has_ended(&runtime::enter()?)?.then_some(()));
        let timeout = patience(timeout);
        poll(timeout, LONG_SPIN, has_ended)?.ok_or_else(|| stopped(peer, timeout))?;
        Ok(Some(ManuallyDrop::into_inner(note)))
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        timeout: Duration,
    ) -> Result<()> {
        sends.iter().try_for_each(|(peer, data)| self.check_message(*peer, data.len()))?;
        receives.iter().try_for_each(|(peer, room)| self.check_message(*peer, room.len()))?;
        let running = runtime::enter()?;
        // SAFETY: the messages are checked, and an error ends the process.
        if let Err(cause) = unsafe { self.transfer(&running, sends, receives, timeout) } {
            runtime::abort(&running, &cause);
        }
        Ok(())
    }
}

impl fmt::Debug for MpiProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MpiProvider(rank {} of {})", self.rank, self.size)
    }
}

//! What the cases share.

use std::fmt::{Debug, Display};

use hal_core::bytemuck::{bytes_of, cast_slice};
use hal_core::{Buffer, Error, ErrorKind, External, Result, StreamHandle};

use crate::{Communicator, Number, Reduction};

/// Small, so that short buffers take several rounds, yet too large to ride with a note.
const PIECE_SIZE: usize = 4096;

pub(super) struct Rig<'a> {
    pub(super) ranks: Communicator,
    pub(super) stream: StreamHandle,
    pub(super) rank: usize,
    pub(super) size: usize,
    pub(super) join: &'a mut dyn FnMut() -> Result<Communicator>,
}

impl<'a> Rig<'a> {
    pub(super) fn new(
        ranks: &Communicator,
        join: &'a mut dyn FnMut() -> Result<Communicator>,
    ) -> Result<Self> {
        let (rank, size, stream) = (ranks.rank(), ranks.size(), ranks.device().stream()?);
        ranks.set_chunk_size(PIECE_SIZE * size)?;
        Ok(Self { ranks: ranks.clone(), stream, rank, size, join })
    }

    /// The number of 4-byte elements that an all-reduce on the host moves in one round.
    pub(super) fn chunk_len(&self) -> usize {
        PIECE_SIZE * self.size / size_of::<u32>()
    }

    pub(super) fn is_last(&self) -> bool {
        self.rank + 1 == self.size
    }

    /// A copy of `data` in device, pinned or pageable memory, as `kind` counts through those.
    pub(super) fn place<T: Number + Send + Sync>(
        &self,
        kind: usize,
        data: &[T],
    ) -> Result<Buffer<T>> {
        let device = self.ranks.device();
        match kind % 3 {
            0 => self.stream.upload(data),
            1 => {
                let pinned = device.alloc_pinned(data.len())?;
                pinned.copy_from_slice(data).map(|()| pinned)
            }
            _ => External::from_vec(device, data.to_vec()).into_buffer()?.cast(),
        }
    }

    /// Compares bit for bit.
    pub(super) fn expect<T: Number + Debug>(
        &self,
        what: impl Display,
        buffer: &Buffer<T>,
        expected: &[T],
    ) -> Result<()> {
        let found = self.stream.download(buffer).map_err(|error| error.context(&what))?;
        if cast_slice::<T, u8>(&found) == cast_slice::<T, u8>(expected) {
            return Ok(());
        }
        let at =
            found.iter().zip(expected).take_while(|(a, b)| bytes_of(*a) == bytes_of(*b)).count();
        let (found, expected) = (found.get(at), expected.get(at));
        Err(wrong(format!("{what}: element {at} of {} is {found:?}, not {expected:?}", T::TYPE)))
    }

    /// Expects a call, or else the stream after it, to fail so. Then renews the stream.
    pub(super) fn expect_failure(
        &self,
        call: Result<()>,
        kind: ErrorKind,
        words: &[&str],
    ) -> Result<()> {
        let waited = self.stream.synchronize();
        expect_error(call.and(waited), kind, words)?;
        self.stream.renew()
    }

    /// Checks that the ranks are still in step.
    pub(super) fn expect_usable(&self) -> Result<()> {
        let x = self.stream.upload(&[1u32 << (self.rank % 8)])?;
        self.ranks.all_reduce(&self.stream, &x, &x, Reduction::Sum)?;
        self.expect("the next call", &x, &[(0..self.size).map(|rank| 1 << (rank % 8)).sum()])
    }
}

pub(super) fn expect_error<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) -> Result<()> {
    match outcome.map(drop) {
        Err(error)
            if error.kind() == kind && words.iter().all(|it| error.message().contains(it)) =>
        {
            Ok(())
        }
        other => {
            Err(wrong(format!("expected an error of kind {kind:?} with {words:?}: {other:?}")))
        }
    }
}

pub(super) fn wrong(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Execution, message)
}

/// Elements that differ for each seed and position.
pub(super) fn pattern(seed: usize, len: usize) -> Vec<u32> {
    let element = |index: usize| (index as u32 ^ (seed as u32) << 20).wrapping_mul(0x9E37_79B1);
    (1..=len).map(element).collect()
}

/// The wrapping sum of the patterns of so many ranks.
pub(super) fn pattern_sum(ranks: usize, len: usize) -> Vec<u32> {
    (0..ranks).fold(vec![0; len], |mut sums: Vec<u32>, rank| {
        sums.iter_mut().zip(pattern(rank, len)).for_each(|(sum, x)| *sum = sum.wrapping_add(x));
        sums
    })
}

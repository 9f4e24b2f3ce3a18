//! What a communicator keeps from one call to the next, so that queued calls share their memory.

use hal_core::{AllocOptions, Buffer, MemoryKind, Result, StreamHandle, StreamId};

use crate::meeting::Pieces;

/// A communicator keeps side streams and device chunks for so many of the user's streams.
const REMEMBERED_STREAMS: usize = 4;

#[derive(Default)]
pub(crate) struct Staging {
    /// An input and an output for even rounds, and likewise for odd ones.
    pub(crate) pinned: [[Chunk; 2]; 2],
    /// The latest comes last.
    by_stream: Vec<(StreamId, PerStream)>,
}

/// What fails along with one of the user's streams, or is ordered only by it.
#[derive(Default)]
pub(crate) struct PerStream {
    pub(crate) side: Option<StreamHandle>,
    pub(crate) on_device: [Chunk; 2],
}

impl Staging {
    pub(crate) fn take(&mut self, stream: StreamId) -> PerStream {
        let known = self.by_stream.iter().position(|(id, _)| *id == stream);
        known.map_or_else(PerStream::default, |at| self.by_stream.remove(at).1)
    }

    pub(crate) fn put_back(&mut self, stream: StreamId, own: PerStream) {
        if self.by_stream.len() == REMEMBERED_STREAMS {
            self.by_stream.remove(0);
        }
        self.by_stream.push((stream, own));
    }
}

#[derive(Default)]
pub(crate) struct Chunk(Option<Buffer>);

impl Chunk {
    /// A view with room for the pieces side by side.
    pub(crate) fn room_for(
        &mut self,
        pieces: Pieces,
        stream: &StreamHandle,
        kind: MemoryKind,
    ) -> Result<Buffer> {
        let size = pieces.packed().hull().end;
        let buffer = match self.0.take().filter(|buffer| buffer.size() >= size) {
            Some(buffer) => buffer,
            None => Self::allocate(size, stream, kind)?,
        };
        self.0.insert(buffer).slice(..size)
    }

    fn allocate(size: usize, stream: &StreamHandle, kind: MemoryKind) -> Result<Buffer> {
        // Queued calls keep the chunks that this one replaces, which add up to less than it.
        let words = size.div_ceil(size_of::<u64>()).next_power_of_two();
        let options = AllocOptions::new().kind(kind).label("a chunk of a collective");
        let chunk = stream.alloc_with::<u64>(words, &options)?.bytes();
        if kind == MemoryKind::Device {
            // Its last owner's work may still run, and only a declared use waits for that.
            stream.fill_bytes(&chunk, &[0])?;
        }
        Ok(chunk)
    }
}

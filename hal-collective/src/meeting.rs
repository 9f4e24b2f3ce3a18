//! A call as the ranks see it, and how its buffers are cut into rounds.
//!
//! A collective is one *meeting* of all ranks, and a batch of messages is a meeting with each of its
//! peers. A buffer has one *block*, or one for each rank. A meeting takes as many *rounds* as keep
//! the data of each within a chunk, and a round covers the same *piece* of every block.

use std::ops::Range;

use hal_core::{Buffer, Result};

use crate::{DataType, Operation};

/// Who takes part in a meeting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Members {
    All,
    /// This rank and that one, which may be the same.
    Pair(usize),
}

pub(crate) struct Meeting {
    pub(crate) operation: Operation,
    pub(crate) data_type: DataType,
    /// What all members must describe alike, with a line for each thing that can differ.
    pub(crate) description: String,
    pub(crate) is_offloaded: bool,
    /// The most bytes in a piece.
    pub(crate) piece_size: usize,
    /// A collective has at most one of each. An all-reduce in place has no input.
    pub(crate) inputs: Vec<Shape>,
    pub(crate) outputs: Vec<Shape>,
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) blocks: usize,
    pub(crate) block_size: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub(crate) index: usize,
    pub(crate) is_last: bool,
    pub(crate) input: Option<Pieces>,
    pub(crate) output: Option<Pieces>,
}

/// Evenly spaced runs of bytes in one of a meeting's inputs or outputs. None is empty.
#[derive(Clone, Copy)]
pub(crate) struct Pieces {
    /// The position among the inputs or the outputs.
    pub(crate) buffer: usize,
    start: usize,
    size: usize,
    pitch: usize,
    count: usize,
}

impl Meeting {
    pub(crate) fn members(&self) -> Members {
        match self.operation {
            Operation::SendReceive { peer } => Members::Pair(peer),
            _ => Members::All,
        }
    }

    /// There is at least one, so that the members also agree on a meeting without data.
    pub(crate) fn round_count(&self) -> usize {
        let count = |shapes: &[Shape]| -> usize {
            shapes.iter().map(|shape| shape.block_size.div_ceil(self.piece_size)).sum()
        };
        count(&self.inputs).max(count(&self.outputs)).max(1)
    }

    pub(crate) fn rounds(&self) -> impl Iterator<Item = Round> {
        let (mut inputs, mut outputs) = (self.cut(&self.inputs), self.cut(&self.outputs));
        let count = self.round_count();
        (0..count).map(move |index| {
            let (input, output) = (inputs.next(), outputs.next());
            Round { index, is_last: index + 1 == count, input, output }
        })
    }

    fn cut(&self, shapes: &[Shape]) -> impl Iterator<Item = Pieces> {
        let most = self.piece_size;
        shapes.iter().enumerate().flat_map(move |(buffer, shape)| {
            let (count, pitch) = (shape.blocks, shape.block_size);
            let starts = (0..pitch).step_by(most);
            starts.map(move |start| Pieces {
                buffer,
                start,
                size: most.min(pitch - start),
                pitch,
                count,
            })
        })
    }
}

impl Round {
    /// The size of its largest piece, which is the same for all members.
    pub(crate) fn piece_size(&self) -> usize {
        self.input.iter().chain(&self.output).map(|pieces| pieces.size).max().unwrap_or(0)
    }
}

impl Pieces {
    /// From the first piece's start to the last one's end.
    pub(crate) fn hull(self) -> Range<usize> {
        self.start..self.start + (self.count - 1) * self.pitch + self.size
    }

    /// The same pieces, counted from the start of their hull.
    pub(crate) fn in_hull(self) -> Self {
        Self { start: 0, ..self }
    }

    /// The same pieces side by side, as a chunk holds them.
    pub(crate) fn packed(self) -> Self {
        Self { start: 0, pitch: self.size, ..self }
    }

    pub(crate) fn views(self, buffer: &Buffer) -> Result<Vec<Buffer>> {
        let starts = (0..self.count).map(|block| self.start + block * self.pitch);
        starts.map(|start| buffer.slice(start..start + self.size)).collect()
    }

    pub(crate) fn slices(self, bytes: &[u8]) -> Vec<&[u8]> {
        bytes[self.hull()].chunks(self.pitch).map(|block| &block[..self.size]).collect()
    }

    pub(crate) fn slices_mut(self, bytes: &mut [u8]) -> Vec<&mut [u8]> {
        bytes[self.hull()].chunks_mut(self.pitch).map(|block| &mut block[..self.size]).collect()
    }
}

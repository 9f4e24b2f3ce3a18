//! Bringing weights from the mapped checkpoint to a device.

use std::ops::Range;
use std::slice::from_ref;

use anyhow::Result;
use hal_runtime::{AllocOptions, Buffer, Grid, KernelHandle, Rows, StreamHandle, StreamOptions};

use super::checkpoint::Checkpoint;
use super::kernels::Encoding;
use super::ops::{Linear, Norm, Ops, Tensor};

/// The side of the square that a group of `unpack_transposed` turns.
const SQUARE: usize = 16;

/// Uploads on a stream of its own, so that the first layers can run while the last are on their
/// way. No event is needed: a launch waits for the buffers that it reads.
pub(super) struct Loader<'a> {
    checkpoint: &'a Checkpoint,
    uploads: StreamHandle,
    unpack: KernelHandle,
    unpack_transposed: KernelHandle,
}

impl<'a> Loader<'a> {
    pub(super) fn new(checkpoint: &'a Checkpoint, ops: &Ops) -> Result<Self> {
        let uploads = ops.stream.device().stream_with(&StreamOptions::new().label("uploads"))?;
        let unpack = ops.module.kernel("unpack")?;
        let unpack_transposed = ops.module.kernel("unpack_transposed")?;
        Ok(Self { checkpoint, uploads, unpack, unpack_transposed })
    }

    pub(super) fn norm(&self, name: &str, width: usize) -> Result<Norm> {
        let gain = self.tensor(&format!("{name}.weight"), &[width])?;
        Ok(Norm { gain, bias: self.tensor(&format!("{name}.bias"), &[width])? })
    }

    /// The part of a layer that computes those outputs, from all inputs.
    pub(super) fn outputs(
        &self,
        name: &str,
        shape: [usize; 2],
        outputs: &[Range<usize>],
    ) -> Result<Linear> {
        let weight = self.transposed(name, shape, &(0..shape[0]), outputs)?;
        let bias = Some(self.rows(&format!("{name}.bias"), &shape[1..], outputs)?);
        Ok(Linear { weight, bias, inputs: shape[0] })
    }

    /// The part of a layer that computes the term of those inputs in all outputs. The first input's
    /// part has the bias.
    pub(super) fn inputs(
        &self,
        name: &str,
        shape: [usize; 2],
        inputs: &Range<usize>,
    ) -> Result<Linear> {
        let weight = self.transposed(name, shape, inputs, from_ref(&(0..shape[1])))?;
        let bias = (inputs.start == 0).then(|| self.tensor(&format!("{name}.bias"), &shape[1..]));
        Ok(Linear { weight, bias: bias.transpose()?, inputs: inputs.len() })
    }

    /// The file has a column for each output, and the kernels want a row.
    fn transposed(
        &self,
        name: &str,
        shape: [usize; 2],
        inputs: &Range<usize>,
        outputs: &[Range<usize>],
    ) -> Result<Tensor> {
        let label = format!("{name}.weight");
        let (stored, encoding) = self.checkpoint.tensor(&label, &shape)?;
        let (rows, columns) = (inputs.len(), outputs.iter().map(Range::len).sum::<usize>());
        let weight = self.uploads.alloc_with(rows * columns, &AllocOptions::new().label(label))?;
        let (pitch, element) = (stored.len() / shape[0], stored.len() / shape[0] / shape[1]);
        let stored = stored.slice(inputs.start * pitch..inputs.end * pitch)?;
        let runs: Vec<_> =
            outputs.iter().map(|run| run.start * element..run.end * element).collect();
        let grid = Grid::groups(rows.div_ceil(SQUARE) * columns.div_ceil(SQUARE));
        self.with_words(&stored, rows, &runs, |words| {
            let args = (&weight, words, encoding as u32, rows as u32);
            self.uploads.launch(&self.unpack_transposed, grid, args)
        })?;
        Ok(weight)
    }

    /// A tensor with its elements in the file's order.
    pub(super) fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        self.rows(name, shape, from_ref(&(0..shape[0])))
    }

    /// Those runs of a tensor's first axis, one after another.
    pub(super) fn rows(
        &self,
        name: &str,
        shape: &[usize],
        runs: &[Range<usize>],
    ) -> Result<Tensor> {
        let (stored, encoding) = self.checkpoint.tensor(name, shape)?;
        let (row_len, pitch) = (shape[1..].iter().product::<usize>(), stored.len() / shape[0]);
        let len = runs.iter().map(Range::len).sum::<usize>() * row_len;
        let tensor = self.uploads.alloc_with(len, &AllocOptions::new().label(name))?;
        let mut rest = tensor.clone();
        for run in runs {
            let part;
            (part, rest) = rest.split_at(run.len() * row_len)?;
            self.decode(&stored.slice(run.start * pitch..run.end * pitch)?, encoding, &part)?;
        }
        Ok(tensor)
    }

    fn decode(&self, stored: &Buffer, encoding: Encoding, out: &Tensor) -> Result<()> {
        if encoding == Encoding::F32 {
            return Ok(self.uploads.copy(stored, &out.bytes())?);
        }
        let mut rest = stored.clone();
        for part in out.bindable_rows(1)? {
            let halves;
            (halves, rest) = rest.split_at(part.len() * size_of::<u16>())?;
            self.with_words(&halves, 1, from_ref(&(0..halves.len())), |words| {
                let args = (&part, words, encoding as u32);
                self.uploads.launch(&self.unpack, Grid::items(part.len()), args)
            })?;
        }
        Ok(())
    }

    /// Shows `launch` a copy on the device of those runs of bytes in each of the stored rows.
    fn with_words(
        &self,
        stored: &Buffer,
        rows: usize,
        runs: &[Range<usize>],
        launch: impl FnOnce(&Buffer<u32>) -> hal_runtime::Result<()>,
    ) -> Result<()> {
        let (pitch, kept) = (stored.len() / rows, runs.iter().map(Range::len).sum::<usize>());
        // The copy also aligns the data, which the file need not do.
        let workspace = self.uploads.workspace();
        let words = workspace.alloc::<u32>((rows * kept).div_ceil(size_of::<u32>()))?;
        let mut room = words.bytes().slice(..rows * kept)?;
        if kept == pitch {
            self.uploads.copy(stored, &room)?;
        } else {
            for run in runs {
                let shape = Rows::new(run.len(), rows).src_pitch(pitch).dst_pitch(kept);
                self.uploads.copy_2d(&stored.slice(run.start..)?, &room, shape)?;
                room = room.slice(run.len()..)?;
            }
        }
        Ok(launch(&words)?)
    }
}

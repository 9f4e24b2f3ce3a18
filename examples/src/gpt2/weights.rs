//! Bringing weights from the mapped checkpoint to a device.

use anyhow::Result;
use hal_runtime::{AllocOptions, Buffer, Grid, KernelHandle, StreamHandle, StreamOptions};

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

    /// The file has a column for each output, and the kernels want a row.
    pub(super) fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear> {
        let label = format!("{name}.weight");
        let (stored, encoding) = self.checkpoint.tensor(&label, &[inputs, outputs])?;
        let weight =
            self.uploads.alloc_with(inputs * outputs, &AllocOptions::new().label(label))?;
        let grid = Grid::groups(inputs.div_ceil(SQUARE) * outputs.div_ceil(SQUARE));
        self.with_words(stored, |words| {
            let args = (&weight, words, encoding as u32, inputs as u32);
            self.uploads.launch(&self.unpack_transposed, grid, args)
        })?;
        let bias = Some(self.tensor(&format!("{name}.bias"), &[outputs])?);
        Ok(Linear { weight, bias, inputs })
    }

    /// A tensor with its elements in the file's order.
    pub(super) fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let (stored, encoding) = self.checkpoint.tensor(name, shape)?;
        let options = AllocOptions::new().label(name);
        let tensor = self.uploads.alloc_with(shape.iter().product(), &options)?;
        if encoding == Encoding::F32 {
            self.uploads.copy(stored, &tensor.bytes())?;
            return Ok(tensor);
        }
        let mut rest = stored.clone();
        for part in tensor.bindable_rows(1)? {
            let halves;
            (halves, rest) = rest.split_at(part.len() * size_of::<u16>())?;
            self.with_words(&halves, |words| {
                let args = (&part, words, encoding as u32);
                self.uploads.launch(&self.unpack, Grid::items(part.len()), args)
            })?;
        }
        Ok(tensor)
    }

    /// Shows `launch` a copy of the stored bytes on the device.
    fn with_words(
        &self,
        stored: &Buffer,
        launch: impl FnOnce(&Buffer<u32>) -> hal_runtime::Result<()>,
    ) -> Result<()> {
        // The copy also aligns the data, which the file need not do.
        let workspace = self.uploads.workspace();
        let words = workspace.alloc::<u32>(stored.len().div_ceil(size_of::<u32>()))?;
        self.uploads.copy(stored, &words.bytes().slice(..stored.len())?)?;
        Ok(launch(&words)?)
    }
}

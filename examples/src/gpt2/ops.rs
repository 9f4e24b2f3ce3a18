//! The operators: each allocates its result and queues the kernels that fill it.
//!
//! Results come from the device's pool. Dropping one that a queued kernel still reads is safe, and
//! the stream's next allocation can have the same memory at once.

use hal_runtime::{
    Buffer, DeviceHandle, Grid, KernelHandle, ModuleHandle, ModuleSource, Result, StreamHandle,
    StreamOptions,
};

use super::config::Config;
use super::share::Share;

/// How many results a group of `matvec` or `score` gives.
const DOT_PRODUCTS: usize = 16;
/// A group of `matmul` gives so many outputs of so many tokens.
const TILE: usize = 64;

/// A vector, or a matrix row by row. Activations have a row for each token.
pub(super) type Tensor = Buffer<f32>;

pub(super) struct Norm {
    pub(super) gain: Tensor,
    pub(super) bias: Tensor,
}

/// `weight` has a row of `inputs` elements for each output.
pub(super) struct Linear {
    pub(super) weight: Tensor,
    pub(super) bias: Option<Tensor>,
    pub(super) inputs: usize,
}

impl Linear {
    pub(super) fn outputs(&self) -> usize {
        self.weight.len() / self.inputs
    }

    /// Views that compute the first `outputs` outputs, and the rest.
    pub(super) fn split_at(&self, outputs: usize) -> Result<(Self, Self)> {
        let weights = self.weight.split_at(outputs * self.inputs)?;
        let biases = self.bias.as_ref().map(|bias| bias.split_at(outputs)).transpose()?.unzip();
        let part = |weight, bias| Self { weight, bias, inputs: self.inputs };
        Ok((part(weights.0, biases.0), part(weights.1, biases.1)))
    }
}

/// One device's compute stream and kernels.
#[derive(Clone)]
pub(super) struct Ops {
    pub(super) stream: StreamHandle,
    pub(super) module: ModuleHandle,
    pub(super) share: Share,
    config: Config,
    add: KernelHandle,
    activate: KernelHandle,
    layer_norm: KernelHandle,
    matvec: KernelHandle,
    matmul: KernelHandle,
    pub(super) score: KernelHandle,
    attend: KernelHandle,
    look_up: KernelHandle,
    choose: KernelHandle,
}

impl Ops {
    pub(super) fn new(
        device: &DeviceHandle,
        kernels: &ModuleSource,
        config: &Config,
        share: &Share,
    ) -> Result<Self> {
        let module = device.load(kernels)?;
        Ok(Self {
            stream: device.stream_with(&StreamOptions::new().label("compute"))?,
            share: share.clone(),
            config: config.clone(),
            add: module.kernel("add")?,
            activate: module.kernel("activate")?,
            layer_norm: module.kernel("layer_norm")?,
            matvec: module.kernel("matvec")?,
            matmul: module.kernel("matmul")?,
            score: module.kernel("score")?,
            attend: module.kernel("attend")?,
            look_up: module.kernel("look_up")?,
            choose: module.kernel("choose")?,
            module,
        })
    }

    /// The same operators on another stream of the device, such as one that records a graph.
    pub(super) fn on(&self, stream: &StreamHandle) -> Self {
        Self { stream: stream.clone(), ..self.clone() }
    }

    /// `x` on this device, wherever it is now.
    pub(super) fn receive(&self, x: Tensor) -> Result<Tensor> {
        if x.device() == self.stream.device() {
            return Ok(x);
        }
        let here = self.stream.alloc(x.len())?;
        self.stream.copy(&x, &here).map(|()| here)
    }

    pub(super) fn add_into(&self, out: &Tensor, a: &Tensor, b: &Tensor) -> Result<()> {
        self.stream.launch(&self.add, Grid::items(out.len()), (out, a, b))
    }

    /// The row of `table` for a token that only the device knows.
    pub(super) fn look_up(&self, table: &Tensor, token: &Buffer<u32>) -> Result<Tensor> {
        let width = self.config.width;
        let out = self.stream.alloc(width)?;
        let rows = (self.look_up.max_binding() / size_of::<f32>() / width).max(1);
        for first in (0..table.len() / width).step_by(rows) {
            let part = table.slice(first * width..table.len().min((first + rows) * width))?;
            self.stream.launch(
                &self.look_up,
                Grid::items(width),
                (&out, &part, token, first as u32),
            )?;
        }
        Ok(out)
    }

    /// Writes the likeliest token, and then the first whose logit is not finite or `u32::MAX`.
    pub(super) fn choose_into(&self, choice: &Buffer<u32>, logits: &Tensor) -> Result<()> {
        self.stream.launch(&self.choose, Grid::groups(1), (logits, choice))
    }

    /// Applies the model's activation function in place.
    pub(super) fn activate(&self, x: &Tensor) -> Result<()> {
        self.stream.launch(&self.activate, Grid::items(x.len()), (x, self.config.activation as u32))
    }

    pub(super) fn layer_norm(&self, x: &Tensor, norm: &Norm) -> Result<Tensor> {
        let out = self.stream.alloc(x.len())?;
        let args = (&out, x, &norm.gain, &norm.bias, self.config.epsilon);
        self.stream.launch(&self.layer_norm, Grid::groups(x.len() / self.config.width), args)?;
        Ok(out)
    }

    /// `layer.weight · x + layer.bias + residual` for each token.
    pub(super) fn linear(
        &self,
        x: &Tensor,
        layer: &Linear,
        residual: Option<&Tensor>,
    ) -> Result<Tensor> {
        let out = self.stream.alloc(x.len() / layer.inputs * layer.outputs())?;
        self.linear_into(&out, x, layer, residual).map(|()| out)
    }

    pub(super) fn linear_into(
        &self,
        out: &Tensor,
        x: &Tensor,
        layer: &Linear,
        residual: Option<&Tensor>,
    ) -> Result<()> {
        let Linear { weight, bias, inputs } = layer;
        let (tokens, outputs) = (x.len() / inputs, layer.outputs());
        let (kernel, grid) = if tokens == 1 && inputs.is_multiple_of(4) {
            (&self.matvec, Grid::groups(outputs.div_ceil(DOT_PRODUCTS)))
        } else {
            (&self.matmul, Grid::groups_2d(outputs.div_ceil(TILE), tokens.div_ceil(TILE)))
        };
        self.stream.launch(kernel, grid, (out, x, weight, bias, residual, *inputs as u32))
    }

    /// Causal attention by this rank's heads. `cache` has a key and a value for each position, and
    /// the queries belong to the last of them.
    pub(super) fn attention(&self, queries: &Tensor, cache: &Tensor, scale: f32) -> Result<Tensor> {
        let (width, heads) = (self.share.columns.len(), self.share.heads);
        let (tokens, positions) = (queries.len() / width, cache.len() / (2 * width));
        let out = self.stream.alloc(queries.len())?;

        // The scores never leave this operator, which is what the workspace is for.
        let workspace = self.stream.workspace();
        let scores = workspace.alloc::<f32>(tokens * heads * positions)?;
        let args = (&scores, queries, cache, width as u32, heads as u32, scale);
        self.stream.launch(&self.score, self.score_grid(positions, tokens), args)?;
        let args = (&out, &scores, cache, width as u32, heads as u32);
        self.stream.launch(&self.attend, Grid::items_3d(width / heads, heads, tokens), args)?;
        Ok(out)
    }

    pub(super) fn score_grid(&self, positions: usize, tokens: usize) -> Grid {
        Grid::groups_3d(positions.div_ceil(DOT_PRODUCTS), self.share.heads, tokens)
    }
}

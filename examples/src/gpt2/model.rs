//! The model, written once for every backend.

use std::slice::from_ref;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hal_collective::Communicator;
use hal_runtime::DeviceHandle;

use super::checkpoint::Checkpoint;
use super::config::Config;
use super::kernels;
use super::ops::{Linear, Norm, Ops, Tensor};
use super::share::Share;
use super::weights::Loader;

/// The most tokens that pass through the layers together. It bounds the temporaries.
const BATCH: usize = 64;

/// How [`Gpt2::load_with`] loads a model.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoadOptions<'a> {
    is_portable: bool,
    ranks: Option<&'a Communicator>,
}

impl<'a> LoadOptions<'a> {
    /// Makes every kernel the WGSL, even where a backend has tuned code.
    pub fn portable(self, is_portable: bool) -> Self {
        Self { is_portable, ..self }
    }

    /// Loads only this rank's share of every layer, on the communicator's device. All ranks must
    /// then make the same calls, and all get the same results.
    pub fn shared_among(self, ranks: &'a Communicator) -> Self {
        Self { ranks: Some(ranks), ..self }
    }
}

/// A model whose weights are on its devices, or on their way there.
pub struct Gpt2 {
    pub(super) config: Config,
    /// The first device. It has both ends of the model, because they share their largest tensor.
    pub(super) ops: Arc<Ops>,
    /// The rows of this rank's tokens.
    pub(super) token_embedding: Tensor,
    position_embedding: Tensor,
    pub(super) layers: Vec<Layer>,
    final_norm: Norm,
    /// The rows that give the logits, in as many parts as the device needs to bind them.
    head: Vec<Linear>,
}

pub(super) struct Layer {
    pub(super) ops: Arc<Ops>,
    attention_norm: Norm,
    query: Linear,
    key_value: Linear,
    scale: f32,
    attention_out: Linear,
    mlp_norm: Norm,
    mlp_in: Linear,
    mlp_out: Linear,
}

impl Gpt2 {
    /// Queues the uploads, giving each device an equal run of layers.
    pub fn load(config: Config, checkpoint: &Checkpoint, devices: &[DeviceHandle]) -> Result<Self> {
        Self::load_with(config, checkpoint, devices, LoadOptions::default())
    }

    /// As [`Self::load`], with options.
    pub fn load_with(
        config: Config,
        checkpoint: &Checkpoint,
        devices: &[DeviceHandle],
        options: LoadOptions<'_>,
    ) -> Result<Self> {
        let LoadOptions { is_portable, ranks } = options;
        let is_on_rank = ranks.is_none_or(|ranks| devices == from_ref(ranks.device()));
        ensure!(is_on_rank, "a rank's share must be on its communicator's device, and no other");
        let kernels = &if is_portable { kernels::portable() } else { kernels::tuned() }?;
        let Config { vocabulary, context, width, layers, .. } = config;
        let count = devices.len();
        ensure!((1..=layers).contains(&count), "cannot split {layers} layers over {count} devices");
        let (share, mut stages) = (Share::new(&config, ranks)?, Vec::new());
        for device in devices {
            let ops = Ops::new(device, kernels, &config, &share)?;
            stages.push((Loader::new(checkpoint, &ops)?, Arc::new(ops)));
        }

        let (loader, ops) = &stages[0];
        let own_rows = |name| loader.rows(name, &[vocabulary, width], from_ref(&share.tokens));
        let token_embedding = own_rows("wte.weight")?;
        let position_embedding = loader.tensor("wpe.weight", &[context, width])?;
        let load_layer = |index| {
            let (loader, ops) = &stages[index * count / layers];
            Layer::load(&config, index, loader, ops)
        };
        let layers = (0..layers).map(load_layer).collect::<Result<_>>()?;
        let final_norm = loader.norm("ln_f", width)?;
        let table = match config.is_head_tied {
            true => token_embedding.clone(),
            false => own_rows("lm_head.weight")?,
        };
        let parts = table.bindable_rows(width)?.into_iter();
        let head = parts.map(|weight| Linear { weight, bias: None, inputs: width }).collect();
        let ops = Arc::clone(ops);
        Ok(Self { config, ops, token_embedding, position_embedding, layers, final_norm, head })
    }

    /// As [`Self::generate`], with no graph. Each token's kernels are launched one by one, and the
    /// host waits for its logits.
    pub fn generate_directly(
        &self,
        prompt: &[u32],
        count: usize,
        mut on_token: impl FnMut(u32),
    ) -> Result<Vec<u32>> {
        self.config.check_request(prompt, count)?;
        let mut sequence = self.sequence(prompt.len() + count)?;
        let mut generated = Vec::new();
        for _ in 0..count {
            let input = generated.last().map_or(prompt, from_ref);
            let token = greedy(&sequence.feed(input)?)?;
            on_token(token);
            generated.push(token);
        }
        Ok(generated)
    }

    /// An empty sequence with room for so many tokens.
    pub fn sequence(&self, capacity: usize) -> Result<Sequence<'_>> {
        let (context, width) = (self.config.context, self.ops.share.columns.len());
        ensure!(capacity <= context, "{capacity} tokens exceed the model's context of {context}");
        let caches = self.layers.iter().map(|layer| layer.ops.stream.alloc(capacity * 2 * width));
        Ok(Sequence { model: self, caches: caches.collect::<Result<_, _>>()?, len: 0, capacity })
    }

    fn embed(&self, tokens: &[u32], first_position: usize) -> Result<Tensor> {
        let (width, Ops { stream, share, .. }) = (self.config.width, &*self.ops);
        let row = |matrix: &Tensor, index: usize| matrix.slice(index * width..(index + 1) * width);
        let x = stream.alloc(tokens.len() * width)?;
        for (index, &token) in tokens.iter().enumerate() {
            if !share.tokens.contains(&(token as usize)) {
                stream.fill(&row(&x, index)?, 0.0)?;
                continue;
            }
            let meaning = row(&self.token_embedding, token as usize - share.tokens.start)?;
            let position = self.position(first_position + index)?;
            self.ops.add_into(&row(&x, index)?, &meaning, &position)?;
        }
        share.sum(stream, x)
    }

    /// The embedding of a position.
    pub(super) fn position(&self, index: usize) -> Result<Tensor> {
        let width = self.config.width;
        Ok(self.position_embedding.slice(index * width..(index + 1) * width)?)
    }

    /// The logits that follow the last row of `x`. `ops` are those of the first device.
    pub(super) fn predict(&self, ops: &Ops, x: &Tensor) -> Result<Tensor> {
        let last = ops.receive(x.slice(x.len() - self.config.width..)?)?;
        let last = ops.layer_norm(&last, &self.final_norm)?;
        let logits = ops.stream.alloc(ops.share.most_tokens)?;
        let mut rest = logits.clone();
        for part in &self.head {
            let out;
            (out, rest) = rest.split_at(part.outputs())?;
            ops.linear_into(&out, &last, part, None)?;
        }
        Ok(ops.share.gather(&ops.stream, logits)?.slice(..self.config.vocabulary)?)
    }
}

impl Layer {
    fn load(config: &Config, index: usize, loader: &Loader, ops: &Arc<Ops>) -> Result<Self> {
        let Config { width, inner_width, .. } = *config;
        let name = |part: &str| format!("h.{index}.{part}");
        let Share { columns, inner, .. } = &ops.share;
        // Queries, keys and values lie side by side.
        let thirds = [0, width, 2 * width].map(|start| start + columns.start..start + columns.end);
        let attention_in = loader.outputs(&name("attn.c_attn"), [width, 3 * width], &thirds)?;
        let (query, key_value) = attention_in.split_at(columns.len())?;
        Ok(Self {
            ops: Arc::clone(ops),
            attention_norm: loader.norm(&name("ln_1"), width)?,
            query,
            key_value,
            scale: config.attention_scale(index),
            attention_out: loader.inputs(&name("attn.c_proj"), [width, width], columns)?,
            mlp_norm: loader.norm(&name("ln_2"), width)?,
            mlp_in: loader.outputs(&name("mlp.c_fc"), [width, inner_width], from_ref(inner))?,
            mlp_out: loader.inputs(&name("mlp.c_proj"), [inner_width, width], inner)?,
        })
    }

    /// `cache` has the earlier tokens' keys and values, and ends with room for those of `x`.
    pub(super) fn forward(&self, ops: &Ops, x: Tensor, cache: &Tensor) -> Result<Tensor> {
        let x = ops.receive(x)?;
        let add_to = |x: &Tensor, input: &Tensor, layer: &Linear| {
            ops.share.sum(&ops.stream, ops.linear(input, layer, ops.share.is_first().then_some(x))?)
        };

        let normal = ops.layer_norm(&x, &self.attention_norm)?;
        let queries = ops.linear(&normal, &self.query, None)?;
        let room = cache.slice(cache.len() - 2 * queries.len()..)?;
        ops.linear_into(&room, &normal, &self.key_value, None)?;
        let attended = ops.attention(&queries, cache, self.scale)?;
        let x = add_to(&x, &attended, &self.attention_out)?;

        let normal = ops.layer_norm(&x, &self.mlp_norm)?;
        let inner = ops.linear(&normal, &self.mlp_in, None)?;
        ops.activate(&inner)?;
        add_to(&x, &inner, &self.mlp_out)
    }
}

/// The tokens that a model has seen, as each layer's keys and values on that layer's device.
pub struct Sequence<'a> {
    model: &'a Gpt2,
    pub(super) caches: Vec<Tensor>,
    len: usize,
    capacity: usize,
}

impl Sequence<'_> {
    /// Appends `tokens`, and gives the logits of the token that follows them.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let logits = self.queue(tokens)?;
        // The only call that waits. It also reports the failure of any work that led here.
        Ok(self.model.ops.stream.download(&logits)?)
    }

    /// As [`Self::feed`], but the logits stay on the first device, and nothing waits for them.
    pub(super) fn queue(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let (model, room) = (self.model, self.capacity - self.len);
        ensure!(tokens.len() <= room, "the sequence has room for only {room} more tokens");
        model.config.check_request(tokens, 0)?;
        let mut output = None;
        for batch in tokens.chunks(BATCH) {
            let mut x = model.embed(batch, self.len)?;
            let cached = (self.len + batch.len()) * 2 * model.ops.share.columns.len();
            for (layer, cache) in model.layers.iter().zip(&self.caches) {
                x = layer.forward(&layer.ops, x, &cache.slice(..cached)?)?;
            }
            self.len += batch.len();
            output = Some(x);
        }
        model.predict(&model.ops, &output.context("there are no tokens")?)
    }
}

/// The token with the highest logit, or the first of several.
pub fn greedy(logits: &[f32]) -> Result<u32> {
    let mut best = (0, f32::NEG_INFINITY);
    for (token, &logit) in (0..).zip(logits) {
        ensure!(logit.is_finite(), "token {token} has logit {logit}: the weights are damaged");
        if logit > best.1 {
            best = (token, logit);
        }
    }
    Ok(best.0)
}

//! A model's shape, from its `config.json`.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

/// The function between the two halves of an MLP. The shader knows these by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum Activation {
    #[serde(rename = "linear")]
    Identity = 0,
    #[serde(rename = "gelu_new", alias = "gelu_fast", alias = "gelu_pytorch_tanh")]
    TanhGelu = 1,
    #[serde(rename = "gelu")]
    Gelu = 2,
    #[serde(rename = "relu")]
    Relu = 3,
}

/// A model's shape and options, checked.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) vocabulary: usize,
    pub(super) context: usize,
    pub(super) width: usize,
    pub(super) inner_width: usize,
    pub(super) heads: usize,
    pub(super) layers: usize,
    pub(super) epsilon: f32,
    pub(super) activation: Activation,
    pub(super) is_head_tied: bool,
    scales_by_head_width: bool,
    scales_by_layer: bool,
}

/// Transformers leaves out the fields that have their default values.
#[derive(Deserialize)]
struct ConfigFile {
    model_type: Option<String>,
    vocab_size: Option<usize>,
    n_positions: Option<usize>,
    n_embd: Option<usize>,
    n_inner: Option<usize>,
    n_head: Option<usize>,
    n_layer: Option<usize>,
    layer_norm_epsilon: Option<f32>,
    activation_function: Option<Activation>,
    tie_word_embeddings: Option<bool>,
    scale_attn_weights: Option<bool>,
    scale_attn_by_inverse_layer_idx: Option<bool>,
}

impl Config {
    /// Reads the text of a `config.json`.
    pub fn from_json(json: &str) -> Result<Self> {
        const LARGEST: usize = 1 << 24;
        let file: ConfigFile = serde_json::from_str(json)?;
        if let Some(other) = file.model_type.filter(|name| name != "gpt2") {
            bail!("the model's type is {other:?}, not \"gpt2\"");
        }
        let size = |name: &str, given: Option<usize>, default: usize| {
            let size = given.unwrap_or(default);
            ensure!((1..=LARGEST).contains(&size), "{name} is {size}, not from 1 to {LARGEST}");
            Ok(size)
        };
        let (width, heads) = (size("n_embd", file.n_embd, 768)?, size("n_head", file.n_head, 12)?);
        ensure!(width % heads == 0, "n_embd ({width}) is not a multiple of n_head ({heads})");
        Ok(Self {
            vocabulary: size("vocab_size", file.vocab_size, 50_257)?,
            context: size("n_positions", file.n_positions, 1024)?,
            width,
            inner_width: size("n_inner", file.n_inner, 4 * width)?,
            heads,
            layers: size("n_layer", file.n_layer, 12)?,
            epsilon: file.layer_norm_epsilon.unwrap_or(1e-5),
            activation: file.activation_function.unwrap_or(Activation::TanhGelu),
            is_head_tied: file.tie_word_embeddings.unwrap_or(true),
            scales_by_head_width: file.scale_attn_weights.unwrap_or(true),
            scales_by_layer: file.scale_attn_by_inverse_layer_idx.unwrap_or(false),
        })
    }

    /// Checks that the model can continue `prompt` by `count` tokens.
    pub fn check_request(&self, prompt: &[u32], count: usize) -> Result<()> {
        let (given, context) = (prompt.len(), self.context);
        ensure!(given > 0, "the prompt is empty");
        ensure!(
            given.saturating_add(count) <= context,
            "{given} tokens of prompt and {count} new ones exceed the model's context of {context}"
        );
        if let Some(token) = prompt.iter().find(|&&token| token as usize >= self.vocabulary) {
            bail!("token {token} is outside the model's vocabulary of {}", self.vocabulary);
        }
        Ok(())
    }

    /// The bytes of the matrices that each new token is multiplied by, on the device.
    pub fn bytes_per_token(&self) -> usize {
        let rows = self.layers * (4 * self.width + 2 * self.inner_width) + self.vocabulary;
        rows * self.width * size_of::<f32>()
    }

    /// The factor on that layer's attention scores.
    pub(super) fn attention_scale(&self, layer: usize) -> f32 {
        let head_width = if self.scales_by_head_width { self.width / self.heads } else { 1 };
        let depth = if self.scales_by_layer { layer + 1 } else { 1 };
        1.0 / ((head_width as f32).sqrt() * depth as f32)
    }
}

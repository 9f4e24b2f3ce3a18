//! Sentence embeddings from all-MiniLM-L6-v2, a BERT of six layers, built from Burn's own modules.

use std::fs;

use anyhow::{Context, Error, Result, ensure};
use burn::module::Param;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, LayerNorm, LayerNormConfig, Linear};
use burn::prelude::*;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use tokenizers::{Encoding, PaddingParams, Tokenizer};

use crate::hub::HubModel;
use crate::report::{Outcome, timed};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const WIDTH: usize = 384;
const NORM_EPSILON: f64 = 1e-12;
const TOLERANCE: f32 = 1e-4;

/// A row of `reference.json`, which `reference.py` made with PyTorch.
#[derive(Deserialize)]
struct Reference {
    sentence: String,
    embedding: Vec<f32>,
}

pub(crate) fn check(device: &Device, steps: usize, small: bool) -> Result<Outcome> {
    let mut references: Vec<Reference> = serde_json::from_str(include_str!("../reference.json"))?;
    if small {
        references.truncate(2);
    }
    let hub = HubModel::new(MODEL)?;
    let mut tokenizer =
        Tokenizer::from_file(hub.first_of(&["tokenizer.json"])?).map_err(Error::msg)?;
    tokenizer.with_padding(Some(PaddingParams::default()));
    let sentences: Vec<&str> = references.iter().map(|it| &*it.sentence).collect();
    let encodings = tokenizer.encode_batch(sentences, true).map_err(Error::msg)?;

    let file = fs::read(hub.first_of(&["model.safetensors"])?)?;
    let model = MiniLm::load(&Weights { file: SafeTensors::deserialize(&file)?, device })?;
    let (results, seconds) = timed(steps, |_| {
        Ok(model.embed(&encodings, device).try_into_data()?.try_into_vec::<f32>()?)
    })?;

    let expected: Vec<f32> = references.into_iter().flat_map(|it| it.embedding).collect();
    ensure!(
        results.iter().all(|it| it.len() == expected.len()),
        "the embeddings have another size"
    );
    let pairs = results.iter().flat_map(|result| result.iter().zip(&expected));
    Ok(Outcome::new("minilm", pairs.map(|(ours, theirs)| ours - theirs), TOLERANCE, seconds))
}

struct MiniLm {
    words: Embedding,
    positions: Tensor<2>,
    token_types: Tensor<2>,
    norm: LayerNorm,
    encoder: TransformerEncoder,
}

impl MiniLm {
    fn load(weights: &Weights<'_>) -> Result<Self> {
        let config = TransformerEncoderConfig::new(WIDTH, 4 * WIDTH, 12, 6).with_dropout(0.0);
        let mut encoder = config.init(weights.device);
        for (index, layer) in encoder.layers.iter_mut().enumerate() {
            let name = |part: &str| format!("encoder.layer.{index}.{part}");
            layer.mha.query = weights.linear(&name("attention.self.query"))?;
            layer.mha.key = weights.linear(&name("attention.self.key"))?;
            layer.mha.value = weights.linear(&name("attention.self.value"))?;
            layer.mha.output = weights.linear(&name("attention.output.dense"))?;
            layer.norm_1 = weights.norm(&name("attention.output.LayerNorm"))?;
            layer.pwff.linear_inner = weights.linear(&name("intermediate.dense"))?;
            layer.pwff.linear_outer = weights.linear(&name("output.dense"))?;
            layer.norm_2 = weights.norm(&name("output.LayerNorm"))?;
        }
        let table = |name: &str| weights.tensor(&format!("embeddings.{name}_embeddings.weight"));
        Ok(Self {
            words: Embedding { weight: Param::from_tensor(table("word")?) },
            positions: table("position")?,
            token_types: table("token_type")?,
            norm: weights.norm("embeddings.LayerNorm")?,
            encoder,
        })
    }

    /// A row of unit length for each sentence: the mean over its tokens.
    fn embed(&self, sentences: &[Encoding], device: &Device) -> Tensor<2> {
        let (count, length) = (sentences.len(), sentences[0].len());
        let rows = |numbers: fn(&Encoding) -> &[u32]| {
            let numbers = sentences.iter().flat_map(numbers).map(|&it| it as i32).collect();
            Tensor::<2, Int>::from_data(TensorData::new(numbers, [count, length]), device)
        };
        let (tokens, is_word) = (rows(Encoding::get_ids), rows(Encoding::get_attention_mask));

        let places = self.positions.clone().narrow(0, 0, length);
        let places = places + self.token_types.clone().narrow(0, 0, 1);
        let x = self.norm.forward(self.words.forward(tokens) + places.unsqueeze());
        let input = TransformerEncoderInput::new(x).mask_pad(is_word.clone().equal_elem(0));
        let states = self.encoder.forward(input) * is_word.float().unsqueeze_dim(2);
        // The sum points the same way as the mean.
        let sums = states.sum_dim(1).reshape([count, WIDTH]);
        sums.clone() / (sums.clone() * sums).sum_dim(1).sqrt()
    }
}

struct Weights<'a> {
    file: SafeTensors<'a>,
    device: &'a Device,
}

impl Weights<'_> {
    fn tensor<const D: usize>(&self, name: &str) -> Result<Tensor<D>> {
        let view = self.file.tensor(name).with_context(|| format!("cannot read {name}"))?;
        ensure!(view.dtype() == Dtype::F32 && view.shape().len() == D, "{name} has another type");
        let numbers: Vec<f32> = bytemuck::pod_collect_to_vec(view.data());
        Ok(Tensor::from_data(TensorData::new(numbers, view.shape().to_vec()), self.device))
    }

    fn vector(&self, module: &str, part: &str) -> Result<Param<Tensor<1>>> {
        self.tensor(&format!("{module}.{part}")).map(Param::from_tensor)
    }

    fn linear(&self, name: &str) -> Result<Linear> {
        // PyTorch has a row for each output, and Burn a column.
        let weight = self.tensor::<2>(&format!("{name}.weight"))?.transpose();
        Ok(Linear { weight: Param::from_tensor(weight), bias: Some(self.vector(name, "bias")?) })
    }

    fn norm(&self, name: &str) -> Result<LayerNorm> {
        let mut norm = LayerNormConfig::new(WIDTH).with_epsilon(NORM_EPSILON).init(self.device);
        (norm.gamma, norm.beta) = (self.vector(name, "weight")?, Some(self.vector(name, "bias")?));
        Ok(norm)
    }
}

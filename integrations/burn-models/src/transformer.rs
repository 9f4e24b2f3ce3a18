//! A causal transformer that learns to continue sequences of evenly spaced tokens.

use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::optim::{AdamConfig, ModuleOptimizer};
use burn::prelude::*;
use fastrand::Rng;

use crate::training::Task;

const TOKENS: usize = 64;

struct Size {
    batch: usize,
    length: usize,
    width: usize,
    layers: usize,
}

fn size(small: bool) -> Size {
    match small {
        true => Size { batch: 2, length: 16, width: 32, layers: 1 },
        false => Size { batch: 8, length: 32, width: 128, layers: 2 },
    }
}

#[derive(Module, Debug)]
pub(crate) struct Transformer {
    tokens: Embedding,
    positions: Embedding,
    encoder: TransformerEncoder,
    next_token: Linear,
}

impl Task for Transformer {
    const NAME: &str = "transformer";
    const LEARNING_RATE: f64 = 1e-3;

    fn new(small: bool, device: &Device) -> Self {
        let Size { length, width, layers, .. } = size(small);
        // Dropout would draw other numbers on each backend.
        let encoder = TransformerEncoderConfig::new(width, 4 * width, 4, layers).with_dropout(0.0);
        Self {
            tokens: EmbeddingConfig::new(TOKENS, width).init(device),
            positions: EmbeddingConfig::new(length, width).init(device),
            encoder: encoder.init(device),
            next_token: LinearConfig::new(width, TOKENS).init(device),
        }
    }

    fn optimizer() -> ModuleOptimizer {
        AdamConfig::new().init()
    }

    fn loss(&self, small: bool, rng: &mut Rng, device: &Device) -> Tensor<1> {
        let Size { batch, length, .. } = size(small);
        let mut pairs = Vec::new();
        for _ in 0..batch {
            let (first, stride) = (rng.usize(..TOKENS), rng.usize(1..=2));
            let token = |at: usize| ((first + at * stride) % TOKENS) as i32;
            pairs.extend((0..length).map(|at| (token(at), token(at + 1))));
        }
        let (tokens, targets): (Vec<i32>, Vec<i32>) = pairs.into_iter().unzip();
        let tokens = Tensor::from_data(TensorData::new(tokens, [batch, length]), device);
        let targets = Tensor::from_data(TensorData::new(targets, [batch * length]), device);

        let x = self.tokens.forward(tokens) + self.positions.weight.val().unsqueeze();
        let mask = generate_autoregressive_mask(batch, length, device);
        let x = self.encoder.forward(TransformerEncoderInput::new(x).mask_attn(mask));
        let logits = self.next_token.forward(x).reshape([batch * length, TOKENS]);
        CrossEntropyLossConfig::new().init(device).forward(logits, targets)
    }
}

//! A convolutional net that learns to tell the direction of stripes in noisy images.

use std::f32::consts::{PI, TAU};

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::optim::momentum::MomentumConfig;
use burn::optim::{ModuleOptimizer, SgdConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;
use fastrand::Rng;

use crate::training::Task;

const DIRECTIONS: usize = 8;

struct Size {
    batch: usize,
    side: usize,
    channels: usize,
}

fn size(small: bool) -> Size {
    match small {
        true => Size { batch: 8, side: 8, channels: 4 },
        false => Size { batch: 32, side: 32, channels: 16 },
    }
}

#[derive(Module, Debug)]
pub(crate) struct ConvNet {
    convolutions: Vec<Conv2d>,
    pool: MaxPool2d,
    classes: Linear,
}

impl Task for ConvNet {
    const NAME: &str = "convnet";
    const LEARNING_RATE: f64 = 0.03;

    fn new(small: bool, device: &Device) -> Self {
        let Size { side, channels, .. } = size(small);
        let convolution = |channels| {
            Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same).init(device)
        };
        Self {
            convolutions: [[1, channels], [channels, 2 * channels]].map(convolution).into(),
            pool: MaxPool2dConfig::new([2, 2]).init(),
            classes: LinearConfig::new(2 * channels * (side / 4).pow(2), DIRECTIONS).init(device),
        }
    }

    fn optimizer() -> ModuleOptimizer {
        SgdConfig::new().with_momentum(Some(MomentumConfig::new())).init()
    }

    fn loss(&self, small: bool, rng: &mut Rng, device: &Device) -> Tensor<1> {
        let Size { batch, side, .. } = size(small);
        let labels: Vec<i32> = (0..batch).map(|index| (index % DIRECTIONS) as i32).collect();
        let pixels: Vec<f32> = labels.iter().flat_map(|&it| stripes(it, side, rng)).collect();
        let mut x = Tensor::<4>::from_data(TensorData::new(pixels, [batch, 1, side, side]), device);
        for convolution in &self.convolutions {
            x = self.pool.forward(relu(convolution.forward(x)));
        }
        let logits = self.classes.forward(x.flatten::<2>(1, 3));
        let labels = Tensor::from_data(TensorData::new(labels, [batch]), device);
        CrossEntropyLossConfig::new().init(device).forward(logits, labels)
    }
}

fn stripes(direction: i32, side: usize, rng: &mut Rng) -> Vec<f32> {
    let (down, across) = (PI * direction as f32 / DIRECTIONS as f32).sin_cos();
    let phase = TAU * rng.f32();
    let wave = |at: usize| (down * (at / side) as f32 + across * (at % side) as f32 + phase).sin();
    (0..side * side).map(|at| wave(at) + rng.f32() - 0.5).collect()
}

//! Trains a model on a device and on Burn's CPU backend, from the same weights and data.

use anyhow::{Result, ensure};
use burn::module::{Module, ModuleMapper, Param};
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::tensor::{Device, Tensor};
use fastrand::Rng;

use crate::report::{Outcome, timed};

/// Backends add in different orders, and each step builds on the rounding of those before it.
const TOLERANCE: f32 = 1e-3;

pub(crate) trait Task: Module {
    const NAME: &str;
    const LEARNING_RATE: f64;

    fn new(small: bool, device: &Device) -> Self;

    fn optimizer() -> ModuleOptimizer;

    /// The loss for a batch that is drawn from `rng`.
    fn loss(&self, small: bool, rng: &mut Rng, device: &Device) -> Tensor<1>;
}

pub(crate) fn check<T: Task>(device: &Device, steps: usize, small: bool) -> Result<Outcome> {
    let (losses, seconds) = train::<T>(device, steps, small)?;
    let (reference, _) = train::<T>(&Device::flex(), steps, small)?;
    // Two runs that learned nothing would agree too.
    let fall = reference[0] - reference[steps - 1];
    ensure!(
        fall > 10.0 * TOLERANCE,
        "{} learns too little in {steps} steps to be checked",
        T::NAME
    );
    let differences = losses.iter().zip(&reference).map(|(ours, theirs)| ours - theirs);
    let mut outcome = Outcome::new(T::NAME, differences, TOLERANCE, seconds);
    (outcome.losses, outcome.reference_losses) = (losses, reference);
    Ok(outcome)
}

fn train<T: Task>(device: &Device, steps: usize, small: bool) -> Result<(Vec<f32>, Vec<f64>)> {
    // Each backend has random numbers of its own, so the weights always come from the CPU's.
    let (cpu, device) = (Device::flex(), device.clone().autodiff());
    cpu.seed(1);
    let mut model = T::new(small, &cpu).map(&mut MoveTo(&device));
    let (mut optimizer, mut rng) = (T::optimizer(), Rng::with_seed(2));
    timed(steps, |_| {
        let loss = model.loss(small, &mut rng, &device);
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(T::LEARNING_RATE, model.clone(), gradients);
        device.sync()?;
        Ok(loss.try_into_scalar::<f32>()?)
    })
}

struct MoveTo<'a>(&'a Device);

impl ModuleMapper for MoveTo<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        Param::from_data(param.val().into_data(), self.0)
    }
}

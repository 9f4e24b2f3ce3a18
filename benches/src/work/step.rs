//! Launches shaped like one step of a model: several kernels in turn, each launch with weights and
//! a scalar of its own and the last one's output as its input, and then one read.

use anyhow::{Result, ensure};

use super::launch::{ITEMS, Words};
use crate::measure::{Plan, Trial, time};

pub const KERNELS: usize = 8;
/// The launches of a step. The number is even, so two buffers that take turns end as they began.
pub const LAUNCHES: usize = 256;

/// The state starts as zeros. Launch `n` runs kernel `n % KERNELS`, which computes
/// `out = x * factor(kernel) + weights(n) + scalar`.
pub trait Model: 'static {
    fn scalars(&self) -> Scalars;

    /// Queues the launches of a step that has `done` launches before it, and reads the last output.
    fn step(&mut self, done: u32, output: &mut Words) -> Result<()>;
}

/// Which launches get a new scalar in each step.
#[derive(Clone, Copy, PartialEq)]
pub enum Scalars {
    AllNew,
    /// Only launch [`Self::CHANGED`] does.
    OneNew,
}

impl Scalars {
    pub const CHANGED: usize = LAUNCHES / 2;

    pub fn is_new(self, launch: usize) -> bool {
        self == Self::AllNew || launch == Self::CHANGED
    }

    /// A launch's scalar, in a step that has `done` launches before it.
    pub fn of(self, launch: usize, done: u32) -> u32 {
        launch as u32 + if self.is_new(launch) { done } else { 0 }
    }
}

/// It is odd, so no later launch hides a wrong bit.
fn factor(kernel: usize) -> u32 {
    2 * kernel as u32 + 3
}

pub fn weights(launch: usize) -> Words {
    let mut random = fastrand::Rng::with_seed(launch as u64);
    std::array::from_fn(|_| random.u32(..))
}

/// The name of a kernel in [`wgsl`] and [`opencl_c`].
pub fn name(kernel: usize) -> String {
    format!("layer{kernel}")
}

/// All kernels, after the declaration of their `scalar`.
pub fn wgsl(scalar: &str) -> String {
    let mut text = format!(
        "@group(0) @binding(0) var<storage> x: array<u32>;
         @group(0) @binding(1) var<storage> weights: array<u32>;
         @group(0) @binding(2) var<storage, read_write> out: array<u32>;
         {scalar}"
    );
    for (name, factor) in (0..KERNELS).map(|kernel| (name(kernel), factor(kernel))) {
        text += &format!(
            "@compute @workgroup_size({ITEMS})
             fn {name}(@builtin(global_invocation_id) id: vec3u) {{
                 out[id.x] = x[id.x] * {factor}u + weights[id.x] + scalar;
             }}"
        );
    }
    text
}

pub fn opencl_c() -> String {
    let kernel = |(name, factor)| {
        format!(
            "kernel void {name}(global const uint *x, global const uint *weights, global uint *out,
                                uint scalar) {{
                 size_t i = get_global_id(0);
                 out[i] = x[i] * {factor}u + weights[i] + scalar;
             }}"
        )
    };
    (0..KERNELS).map(|kernel| (name(kernel), factor(kernel))).map(kernel).collect()
}

pub fn steps(plan: Plan, mut model: impl Model) -> Trial {
    let weights: Vec<Words> = (0..LAUNCHES).map(weights).collect();
    let (mut outputs, mut state, mut done) = (vec![[0; ITEMS]; plan.scale(4)], [0u32; ITEMS], 0);
    Box::new(move || {
        let sample = time(outputs.len() * LAUNCHES, || {
            let mut steps = (done..).step_by(LAUNCHES).zip(&mut outputs);
            steps.try_for_each(|(done, output)| model.step(done, output))
        })?;
        for output in &outputs {
            for (launch, weights) in weights.iter().enumerate() {
                let scalar = model.scalars().of(launch, done);
                for (x, weight) in state.iter_mut().zip(weights) {
                    let product = x.wrapping_mul(factor(launch % KERNELS));
                    *x = product.wrapping_add(*weight).wrapping_add(scalar);
                }
            }
            done += LAUNCHES as u32;
            ensure!(*output == state, "the output is wrong after {done} launches");
        }
        Ok(sample)
    })
}

//! A shader's seeded inputs, and the comparison of a result with plain Rust's.

use anyhow::{Result, bail, ensure};
use bytemuck::cast_slice;
use fastrand::Rng;
use half::f16;

use super::Shader;

/// A buffer's first contents. Each kind starts with its length in 32-bit words.
#[derive(Clone, Copy)]
pub(super) enum Fill {
    /// Random in a range.
    Floats(usize, f32, f32),
    /// Two to a word, random in [-1, 1).
    Halves(usize),
    Bits(usize),
    Below(usize, u32),
    /// From zero, by random steps below a bound.
    Rising(usize, u32),
    Zeros(usize),
    /// All ones, which is not a number and no shader's result, so a word that is not written shows.
    Unwritten(usize),
}

impl Fill {
    fn words(self, random: &mut Rng) -> Vec<u32> {
        fn each(len: usize, word: impl FnMut() -> u32) -> Vec<u32> {
            std::iter::repeat_with(word).take(len).collect()
        }
        match self {
            Self::Floats(len, low, high) => {
                each(len, || (low + (high - low) * random.f32()).to_bits())
            }
            Self::Halves(len) => {
                let mut half = || f16::from_f32(2.0 * random.f32() - 1.0);
                each(len, || bytemuck::cast([half(), half()]))
            }
            Self::Bits(len) => each(len, || random.u32(..)),
            Self::Below(len, bound) => each(len, || random.u32(..bound)),
            Self::Rising(len, bound) => {
                let mut reached = 0;
                each(len, || {
                    let next = reached + random.u32(..bound);
                    std::mem::replace(&mut reached, next)
                })
            }
            Self::Zeros(len) => vec![0; len],
            Self::Unwritten(len) => vec![u32::MAX; len],
        }
    }
}

/// How near to plain Rust's a result must be.
#[derive(Clone, Copy)]
pub(super) enum Check {
    Exact,
    Floats,
    Halves,
    /// Equal in all but one word of this many, for counts that one rounding can change.
    AllButOneIn(usize),
}

impl Check {
    fn compare(self, found: &[u32], expected: &[u32]) -> Result<()> {
        let differing = || found.iter().zip(expected).enumerate().filter(|(_, (a, b))| a != b);
        match self {
            Self::Exact => match differing().next() {
                Some((at, (found, expected))) => {
                    bail!("word {at} is {found:#x}, not {expected:#x}")
                }
                None => Ok(()),
            },
            Self::Floats => near::<f32>(cast_slice(found), cast_slice(expected), 1e-4),
            Self::Halves => near::<f16>(cast_slice(found), cast_slice(expected), 4e-3),
            Self::AllButOneIn(share) => {
                ensure!(!found.contains(&u32::MAX), "a word was not written");
                let count = differing().count();
                ensure!(count <= found.len() / share, "{count} of {} words differ", found.len());
                Ok(())
            }
        }
    }
}

/// A sum that cancels keeps the error of its terms, so the results' mean size counts beside each one's.
fn near<T: Copy + Into<f32>>(found: &[T], expected: &[T], tolerance: f32) -> Result<()> {
    let total: f64 = expected.iter().map(|&number| f64::from(number.into().abs())).sum();
    let usual = (total / expected.len() as f64) as f32;
    for (at, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let (found, expected): (f32, f32) = (found.into(), expected.into());
        let is_near = (found - expected).abs() <= tolerance * (expected.abs() + usual);
        ensure!(is_near, "element {at} is {found}, not {expected}");
    }
    Ok(())
}

/// The contents of a shader's buffers, which are the same in every process.
pub struct Data {
    pub inputs: Vec<Vec<u32>>,
    /// The output before a launch.
    pub output: Vec<u32>,
    expected: Vec<u32>,
    check: Check,
}

impl Data {
    pub fn new(shader: &Shader) -> Self {
        let mut random = Rng::with_seed(1);
        let inputs: Vec<_> = shader.inputs.iter().map(|fill| fill.words(&mut random)).collect();
        let output = shader.output.words(&mut random);
        let mut expected = output.clone();
        (shader.code.plain)(&inputs, shader.uniform, &mut expected);
        Self { inputs, output, expected, check: shader.check }
    }

    /// The inputs, then the output.
    pub fn buffers(&self) -> impl Iterator<Item = &[u32]> {
        self.inputs.iter().chain([&self.output]).map(Vec::as_slice)
    }

    pub fn check(&self, found: &[u32]) -> Result<()> {
        self.check.compare(found, &self.expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shaders::SHADERS;

    #[test]
    fn a_lost_launch_and_one_unwritten_word_are_noticed() {
        for shader in &SHADERS {
            let (data, name) = (Data::new(shader), shader.code.name);
            let mut found = data.expected.clone();
            data.check(&found).expect(name);
            *found.last_mut().unwrap() = u32::MAX;
            assert!(data.check(&found).is_err() && data.check(&data.output).is_err(), "{name}");
        }
    }

    #[test]
    fn floats_may_differ_by_roundings_only() {
        assert!(near(&[1.00001f32, 0.00001], &[1.0, 0.0], 1e-4).is_ok());
        assert!(near(&[1.001f32, 0.0], &[1.0, 0.0], 1e-4).is_err());
    }
}

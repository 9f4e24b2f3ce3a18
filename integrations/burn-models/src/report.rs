//! What a run found.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

/// The second step of training still compiles kernels, since only then has the optimiser any state.
const COLD_STEPS: usize = 2;

#[derive(Serialize)]
pub(crate) struct Report {
    device: String,
    open_seconds: f64,
    pub(crate) matches: bool,
    models: Vec<Outcome>,
}

impl Report {
    pub(crate) fn new(device: &str, opening: Duration) -> Self {
        let open_seconds = opening.as_secs_f64();
        Self { device: device.to_owned(), open_seconds, matches: true, models: Vec::new() }
    }

    pub(crate) fn add(&mut self, outcome: Outcome) {
        self.matches &= outcome.matches;
        self.models.push(outcome);
    }
}

#[derive(Serialize)]
pub(crate) struct Outcome {
    model: &'static str,
    matches: bool,
    /// The largest difference from the reference. It is NaN, or `null`, if a result is.
    error: f32,
    tolerance: f32,
    /// The first two steps together.
    cold_seconds: f64,
    /// The median of the other steps.
    warm_seconds: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) losses: Vec<f32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) reference_losses: Vec<f32>,
}

/// The result of each step, and the seconds that it took.
pub(crate) fn timed<T>(
    steps: usize,
    mut step: impl FnMut(usize) -> Result<T>,
) -> Result<(Vec<T>, Vec<f64>)> {
    (0..steps)
        .map(|index| {
            let start = Instant::now();
            Ok((step(index)?, start.elapsed().as_secs_f64()))
        })
        .collect()
}

impl Outcome {
    pub(crate) fn new(
        model: &'static str,
        differences: impl Iterator<Item = f32>,
        tolerance: f32,
        mut seconds: Vec<f64>,
    ) -> Self {
        // `total_cmp` puts a NaN above all numbers, where `max` would drop it.
        let error = differences.map(f32::abs).max_by(f32::total_cmp).unwrap_or(f32::NAN);
        let (cold, warm) = seconds.split_at_mut(COLD_STEPS);
        warm.sort_by(f64::total_cmp);
        Self {
            model,
            matches: error <= tolerance,
            error,
            tolerance,
            cold_seconds: cold.iter().sum(),
            warm_seconds: warm[warm.len() / 2],
            losses: Vec::new(),
            reference_losses: Vec::new(),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, error, tolerance, cold_seconds, .. } = self;
        let verdict = if self.matches { "matches" } else { "DIFFERS" };
        write!(f, "{model:<12} {verdict}: error {error:.1e} of {tolerance:.0e} allowed")?;
        write!(f, ", {cold_seconds:.2} s cold, then {:.1} ms a step", 1e3 * self.warm_seconds)?;
        match (self.losses.first(), self.losses.last()) {
            (Some(first), Some(last)) => write!(f, ", loss {first:.4} to {last:.4}"),
            _ => Ok(()),
        }
    }
}

//! Timing two sides in turns, and summing up the samples.

use std::fmt;
use std::time::Instant;

use anyhow::{Context, Result};

/// How much work a run does.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The timed turns of each side.
    pub rounds: usize,
    /// The untimed turns before them, which build kernels and fill pools.
    pub warm_ups: usize,
    /// The timed turns for running or compiling a shader.
    pub shader_rounds: usize,
    divisor: usize,
}

impl Plan {
    pub const FULL: Self = Self { rounds: 41, warm_ups: 3, shader_rounds: 7, divisor: 1 };
    pub const QUICK: Self = Self { rounds: 3, warm_ups: 1, shader_rounds: 1, divisor: 10 };

    pub fn for_shaders(self) -> Self {
        Self { rounds: self.shader_rounds, warm_ups: 1, ..self }
    }

    /// This run's share of an amount of work.
    pub fn scale(self, amount: usize) -> usize {
        amount.div_ceil(self.divisor)
    }
}

/// One turn of one side: does the work, checks it, and gives the nanoseconds of one operation.
pub type Trial = Box<dyn FnMut() -> Result<f64>>;

/// The nanoseconds that `work` takes for each of its operations.
pub fn time(operations: usize, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_nanos() as f64 / operations as f64)
}

/// Gives the sides their turns. Who goes first alternates, so neither always has the warm caches.
pub fn contest(plan: Plan, ours: Trial, baseline: Trial) -> Result<Figures> {
    let mut sides = [("our side", ours, Vec::new()), ("the baseline", baseline, Vec::new())];
    for round in 0..plan.warm_ups + plan.rounds {
        for turn in [round % 2, 1 - round % 2] {
            let (name, trial, samples) = &mut sides[turn];
            let sample = trial().context(*name)?;
            if round >= plan.warm_ups {
                samples.push(sample);
            }
        }
    }
    let [(.., ours), (.., baseline)] = sides;
    let ratios = ours.iter().zip(&baseline).map(|(ours, baseline)| ours / baseline).collect();
    Ok(Figures::Times {
        ours: Quartiles::of(ours),
        baseline: Quartiles::of(baseline),
        ratios: Quartiles::of(ratios),
    })
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Quartiles {
    pub lower: f64,
    pub median: f64,
    pub upper: f64,
}

impl Quartiles {
    /// There is at least one sample.
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let at = |fraction: f64| {
            let place = fraction * (samples.len() - 1) as f64;
            let (below, above) = (samples[place.floor() as usize], samples[place.ceil() as usize]);
            below + (above - below) * place.fract()
        };
        Self { lower: at(0.25), median: at(0.5), upper: at(0.75) }
    }

    /// Half the distance between the quartiles, as a share of the median.
    pub fn spread(self) -> f64 {
        (self.upper - self.lower) / 2.0 / self.median
    }
}

/// What a row found.
#[derive(Clone, Copy, Debug)]
pub enum Figures {
    /// Nanoseconds for one operation, and the ratios of the single rounds.
    Times { ours: Quartiles, baseline: Quartiles, ratios: Quartiles },
    /// Things counted, and the number that they are held against.
    Counts { ours: u64, baseline: u64 },
}

impl Figures {
    pub fn ratio(self) -> f64 {
        match self {
            Self::Times { ours, baseline, .. } => ours.median / baseline.median,
            Self::Counts { ours, baseline } => ours as f64 / baseline as f64,
        }
    }
}

/// The error of a row that cannot run here.
#[derive(Debug)]
pub struct Absent(pub String);

impl fmt::Display for Absent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Absent {}

#[derive(serde::Serialize, serde::Deserialize)]
pub enum Outcome<T = Figures> {
    Measured(T),
    Skipped(String),
    Failed(String),
}

impl<T> From<Result<T>> for Outcome<T> {
    fn from(result: Result<T>) -> Self {
        match result.map_err(anyhow::Error::downcast) {
            Ok(figures) => Self::Measured(figures),
            Err(Ok(Absent(reason))) => Self::Skipped(reason),
            Err(Err(error)) => Self::Failed(format!("{error:#}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::*;

    #[test]
    fn quartiles_interpolate() {
        let found = Quartiles::of(vec![4.0, 1.0, 3.0, 2.0]);
        assert_eq!(found, Quartiles { lower: 1.75, median: 2.5, upper: 3.25 });
    }

    #[test]
    fn sides_alternate_and_warm_ups_do_not_count() {
        let order = Rc::new(RefCell::new(String::new()));
        let side = |letter: char, samples: [f64; 4]| -> Trial {
            let (order, mut samples) = (Rc::clone(&order), samples.into_iter());
            Box::new(move || {
                order.borrow_mut().push(letter);
                samples.next().context("too many turns")
            })
        };
        let (ours, baseline) = (side('o', [99.0, 1.0, 2.0, 3.0]), side('b', [99.0, 8.0, 8.0, 8.0]));
        assert_eq!(contest(Plan::QUICK, ours, baseline).unwrap().ratio(), 0.25);
        assert_eq!(*order.borrow(), "obboobbo");
    }

    #[test]
    fn only_absence_skips_a_row() {
        let outcome = |error: anyhow::Error| Outcome::<Figures>::from(Err(error));
        assert!(matches!(outcome(Absent("no driver".into()).into()), Outcome::Skipped(_)));
        assert!(matches!(outcome(anyhow::anyhow!("wrong sum")), Outcome::Failed(_)));
    }
}

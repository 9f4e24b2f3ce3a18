//! A row's figures, from the times of two sides on some shaders.

use anyhow::{Result, bail};

use super::{Cell, Side, Survey};
use crate::measure::{Absent, Figures, Outcome, Quartiles};

#[derive(Clone, Copy, PartialEq)]
pub enum Summary {
    GeometricMean,
    /// The shader with the highest ratio.
    Worst,
}

pub struct Comparison {
    /// Ours, then the baseline.
    pub sides: [Side; 2],
    pub shaders: Vec<&'static str>,
    pub summary: Summary,
}

/// A shader's name, with the samples of both sides.
type Pair<'a> = (&'static str, [&'a [f64]; 2]);

pub fn geometric_mean(numbers: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = numbers.len() as f64;
    (numbers.map(f64::ln).sum::<f64>() / count).exp()
}

fn ratio((_, sides): &Pair) -> f64 {
    let [ours, baseline] = sides.map(|samples| Quartiles::of(samples.to_vec()).median);
    ours / baseline
}

impl Comparison {
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        self.shaders.iter().flat_map(|&shader| self.sides.map(|side| (shader, side)))
    }

    /// The shaders that both sides ran, of which there is at least one.
    fn pairs<'a>(&self, survey: &'a Survey) -> Result<Vec<Pair<'a>>> {
        let (mut pairs, mut absence) = (Vec::new(), "none of its shaders was chosen");
        for &shader in &self.shaders {
            let mut found = Vec::new();
            for side in self.sides {
                match &survey.cells[&(shader, side)] {
                    Outcome::Measured(samples) => found.push(samples.as_slice()),
                    Outcome::Skipped(reason) => absence = reason,
                    Outcome::Failed(error) => bail!("{shader} on {side}: {error}"),
                }
            }
            pairs.extend(found.try_into().map(|both| (shader, both)));
        }
        if pairs.is_empty() { Err(Absent(absence.to_owned()).into()) } else { Ok(pairs) }
    }

    /// Each shader's ratio of the medians.
    pub fn ratios(&self, survey: &Survey) -> Vec<(&'static str, f64)> {
        self.pairs(survey).unwrap_or_default().iter().map(|pair| (pair.0, ratio(pair))).collect()
    }

    pub fn figures(&self, survey: &Survey) -> Result<Figures> {
        let mut pairs = self.pairs(survey)?;
        if self.summary == Summary::Worst {
            pairs.sort_by(|a, b| ratio(b).total_cmp(&ratio(a)));
            pairs.truncate(1);
        }
        let times = |side: usize| {
            let each = pairs.iter().map(|(_, sides)| Quartiles::of(sides[side].to_vec()));
            let mean = |part: fn(Quartiles) -> f64| geometric_mean(each.clone().map(part));
            Quartiles {
                lower: mean(|time| time.lower),
                median: mean(|time| time.median),
                upper: mean(|time| time.upper),
            }
        };
        let in_round = |round: usize| {
            geometric_mean(pairs.iter().map(|(_, [ours, baseline])| ours[round] / baseline[round]))
        };
        let rounds = pairs[0].1[0].len();
        let ratios = Quartiles::of((0..rounds).map(in_round).collect());
        Ok(Figures::Times { ours: times(0), baseline: times(1), ratios })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn against(baseline: Side, summary: Summary) -> Outcome {
        let (sides, shaders) = ([Side::Host, baseline], vec!["saxpy", "gelu"]);
        Comparison { sides, shaders, summary }.figures(&super::super::example()).into()
    }

    #[test]
    fn a_row_is_the_mean_or_the_worst_of_its_shaders() {
        for (summary, expected) in [(Summary::GeometricMean, 0.25), (Summary::Worst, 0.5)] {
            let Outcome::Measured(figures) = against(Side::Lavapipe, summary) else { panic!() };
            assert!((figures.ratio() - expected).abs() < 1e-9, "{figures:?}");
        }
    }

    #[test]
    fn one_wrong_shader_fails_a_row_and_an_absent_driver_skips_it() {
        let failed = against(Side::Pocl, Summary::GeometricMean);
        assert!(matches!(failed, Outcome::Failed(error) if error == "gelu on pocl: wrong sum"));
        let skipped = against(Side::Intel, Summary::GeometricMean);
        assert!(matches!(skipped, Outcome::Skipped(reason) if reason == "no driver"));
    }
}

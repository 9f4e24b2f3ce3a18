//! One row with its outcome.

use crate::measure::{Figures, Outcome, Plan, Quartiles};
use crate::rows::{Method, Part, Row};
use crate::survey::{Summary, Survey};

pub struct Line {
    pub part: Part,
    pub row: Row,
    pub outcome: Outcome,
    /// The ratio of each shader that the row sums up.
    pub shaders: Vec<(&'static str, f64)>,
}

pub(super) const COLUMNS: [&str; 6] = ["Ours", "Theirs", "Ratio", "Quartiles", "Target", "Result"];

impl Line {
    pub fn measure(part: Part, row: Row, plan: Plan, survey: &Survey) -> Self {
        let (figures, shaders) = match &row.method {
            Method::Run(run) => {
                eprintln!("measuring {}", row.name);
                (run(plan), Vec::new())
            }
            Method::Compare(comparison) => (comparison.figures(survey), comparison.ratios(survey)),
        };
        Self { part, row, outcome: figures.into(), shaders }
    }

    /// The shader whose figures a row of the worst case shows.
    pub(super) fn worst(&self) -> Option<&'static str> {
        self.row.comparison().filter(|comparison| comparison.summary == Summary::Worst)?;
        self.shaders.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|&(shader, _)| shader)
    }

    pub(super) fn is_met(&self) -> bool {
        matches!(self.outcome, Outcome::Measured(figures) if figures.ratio() <= self.row.target)
    }

    /// A count does not depend on the machine, so missing its target is a fault.
    pub fn is_failure(&self) -> bool {
        match self.outcome {
            Outcome::Measured(Figures::Counts { .. }) => !self.is_met(),
            Outcome::Measured(Figures::Times { .. }) | Outcome::Skipped(_) => false,
            Outcome::Failed(_) => true,
        }
    }

    /// The text under each of the [`COLUMNS`].
    pub(super) fn cells(&self) -> [String; 6] {
        let [ours, theirs, quartiles] = match self.outcome {
            Outcome::Measured(Figures::Times { ours, baseline, ratios }) => {
                let quartiles = format!("{}–{}", ratio(ratios.lower), ratio(ratios.upper));
                [duration(ours), duration(baseline), quartiles]
            }
            Outcome::Measured(Figures::Counts { ours, baseline }) => {
                [ours.to_string(), baseline.to_string(), String::new()]
            }
            Outcome::Skipped(_) | Outcome::Failed(_) => Default::default(),
        };
        let (found, result) = match &self.outcome {
            Outcome::Measured(figures) => {
                let verdict = if self.is_met() { "met" } else { "missed" };
                let shader = self.worst().map(|shader| format!(" ({shader})")).unwrap_or_default();
                (ratio(figures.ratio()), format!("{verdict}{shader}"))
            }
            Outcome::Skipped(reason) => (String::new(), format!("skipped: {reason}")),
            Outcome::Failed(error) => (String::new(), format!("FAILED: {error}")),
        };
        [ours, theirs, found, quartiles, ratio(self.row.target), result.replace('\n', " ")]
    }
}

pub(super) fn ratio(ratio: f64) -> String {
    format!("{ratio:.0$}", if 0.0 < ratio && ratio < 0.2 { 3 } else { 2 })
}

fn duration(nanoseconds: Quartiles) -> String {
    let (value, unit) = match nanoseconds.median {
        median @ ..1e3 => (median, "ns"),
        median @ ..1e6 => (median / 1e3, "µs"),
        median => (median / 1e6, "ms"),
    };
    format!("{} {unit} ±{:.0}%", three_digits(value), 100.0 * nanoseconds.spread())
}

pub(super) fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}

/// A met time, a missed time, a skipped row and a missed count.
#[cfg(test)]
pub(super) fn examples() -> Vec<Line> {
    let times = |ours: f64| {
        let around = |median: f64| Quartiles::of(vec![0.8 * median, median, 1.2 * median]);
        let (baseline, ratios) = (around(2000.0), around(ours / 2000.0));
        Outcome::Measured(Figures::Times { ours: around(ours), baseline, ratios })
    };
    let outcomes = [
        ("fast", times(500.0)),
        ("<slow>", times(8000.0)),
        ("absent", Outcome::Skipped("no \"driver\" | here".into())),
        ("counted", Outcome::Measured(Figures::Counts { ours: 9, baseline: 3 })),
    ];
    let row = |name| Row::new(name, name, (1.0, "raw"), |_| anyhow::bail!("only for show"));
    let line =
        |(name, outcome)| Line { part: Part::Layer, row: row(name), outcome, shaders: vec![] };
    outcomes.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_count_fails_and_a_missed_time_does_not() {
        let lines = examples();
        assert_eq!(Vec::from_iter(lines.iter().map(Line::is_failure)), [false, false, false, true]);
        let cells = ["8.00 µs ±10%", "2.00 µs ±10%", "4.00", "3.60–4.40", "1.00", "missed"];
        assert_eq!(lines[1].cells(), cells);
    }
}

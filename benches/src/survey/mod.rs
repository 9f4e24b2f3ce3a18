//! Timing each shader on each side once, for all the rows that compare them.
//!
//! Drivers read their thread counts and caches from the environment, so each side runs in a process
//! of its own. The sides still take turns, shader by shader, and all but one are idle at any time.

mod comparison;
mod side;
mod worker;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use crate::measure::{Outcome, Plan};
use crate::shaders::SHADERS;
pub use comparison::{Comparison, Summary, geometric_mean};
pub use side::Side;
use worker::Worker;
pub use worker::serve;

/// A shader's name, and a side that runs it.
pub type Cell = (&'static str, Side);

#[derive(Default)]
pub struct Survey {
    /// The nanoseconds of each round.
    pub cells: BTreeMap<Cell, Outcome<Vec<f64>>>,
    pub drivers: BTreeMap<Side, String>,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Survey {
    pub fn measure(plan: Plan, wanted: &BTreeSet<Cell>, intel_vendors: &Path) -> Result<Self> {
        let plan = plan.for_shaders();
        let cells = wanted.iter().map(|&cell| (cell, Outcome::Measured(Vec::new()))).collect();
        let (mut survey, mut workers) = (Self { cells, ..Self::default() }, BTreeMap::new());
        for shader in survey.shaders() {
            eprintln!("measuring {shader}");
            let mut sides = survey.sides();
            for round in 0..plan.warm_ups + plan.rounds {
                for &side in &sides {
                    let Some(cell) = survey.cells.get_mut(&(shader, side)) else { continue };
                    let Outcome::Measured(samples) = cell else { continue };
                    let worker = match workers.entry(side) {
                        Entry::Occupied(entry) => entry.into_mut(),
                        Entry::Vacant(entry) => entry.insert(Worker::start(side, intel_vendors)?),
                    };
                    let sample = match worker.turn(shader) {
                        Ok(answer) => {
                            survey.drivers.extend(answer.driver.map(|driver| (side, driver)));
                            answer.nanoseconds
                        }
                        Err(error) => {
                            workers.remove(&side);
                            Err(error).into()
                        }
                    };
                    match sample {
                        Outcome::Measured(_) if round < plan.warm_ups => {}
                        Outcome::Measured(sample) => samples.push(sample),
                        Outcome::Skipped(reason) => *cell = Outcome::Skipped(reason),
                        Outcome::Failed(error) => *cell = Outcome::Failed(error),
                    }
                }
                sides.reverse();
            }
        }
        Ok(survey)
    }

    /// The shaders that have a cell, in the order of their list.
    pub fn shaders(&self) -> Vec<&'static str> {
        let names = SHADERS.iter().map(|shader| shader.code.name);
        names.filter(|name| self.cells.keys().any(|(shader, _)| shader == name)).collect()
    }

    pub fn sides(&self) -> Vec<Side> {
        BTreeSet::from_iter(self.cells.keys().map(|&(_, side)| side)).into_iter().collect()
    }

    pub fn has_failure(&self) -> bool {
        self.cells.values().any(|cell| matches!(cell, Outcome::Failed(_)))
    }
}

/// The host takes a half and an eighth of lavapipe's time, PoCL fails once, and Intel is absent.
#[cfg(test)]
pub fn example() -> Survey {
    let times = |median: f64| Outcome::Measured(vec![0.5 * median, median, 2.0 * median]);
    let absent = || Outcome::Skipped("no driver".into());
    let cells = [
        (("saxpy", Side::Host), times(1e6)),
        (("saxpy", Side::Lavapipe), times(2e6)),
        (("saxpy", Side::Pocl), times(2e6)),
        (("saxpy", Side::Intel), absent()),
        (("gelu", Side::Host), times(4e6)),
        (("gelu", Side::Lavapipe), times(32e6)),
        (("gelu", Side::Pocl), Outcome::Failed("wrong sum".into())),
        (("gelu", Side::Intel), absent()),
    ];
    Survey { cells: cells.into(), ..Survey::default() }
}

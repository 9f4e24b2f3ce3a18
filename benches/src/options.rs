//! The command line, and what it chooses to measure.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::measure::Plan;
use crate::rows::{Method, Part, Row};
use crate::shaders::SHADERS;
use crate::survey::{Cell, Comparison, Side};

/// Measures the layer and each baseline in turns, and checks every result.
///
/// A ratio is our time over the baseline's. The exit status is 1 if a result is wrong or a count
/// is above its target. A missed time target is only reported.
#[derive(Parser)]
pub struct Options {
    /// Run only the rows whose names contain one of these.
    filters: Vec<String>,
    /// Run only one part's rows. With --docs, the other parts of the page stay as they are.
    #[arg(long)]
    part: Option<Part>,
    /// Run only these shaders.
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(names()))]
    shaders: Vec<String>,
    /// Time the shaders on these sides, and run no row.
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["filters", "part", "list"])]
    sides: Vec<Side>,
    /// Print JSON instead of a table.
    #[arg(long)]
    pub json: bool,
    /// Do little work, to check that every row runs. The times mean little.
    #[arg(long)]
    quick: bool,
    /// The timed turns of each side.
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// The same for running and compiling shaders, whose turns are much longer.
    #[arg(long, value_name = "ROUNDS", value_parser = clap::value_parser!(u16).range(1..))]
    shader_rounds: Option<u16>,
    /// Name the rows and run nothing.
    #[arg(long, conflicts_with_all = ["json", "docs"])]
    pub list: bool,
    /// Also write the tables into FOLDER/performance.md, and the charts beside it.
    #[arg(long, value_name = "FOLDER")]
    #[arg(conflicts_with_all = ["quick", "filters", "shaders", "sides"])]
    pub docs: Option<PathBuf>,
    /// OCL_ICD_VENDORS for the sides on Intel's CPU runtime, if the folder exists.
    #[arg(long, value_name = "FOLDER", default_value = "/opt/intel-opencl/etc/OpenCL/vendors")]
    pub intel_vendors: PathBuf,
    /// Take one side's turns for the process that started this one.
    #[arg(long, hide = true, exclusive = true)]
    pub worker: Option<Side>,
}

fn names() -> impl Iterator<Item = &'static str> {
    SHADERS.iter().map(|shader| shader.code.name)
}

impl Options {
    pub fn plan(&self) -> Plan {
        let mut plan = if self.quick { Plan::QUICK } else { Plan::FULL };
        plan.rounds = self.rounds.map_or(plan.rounds, usize::from);
        plan.shader_rounds = self.shader_rounds.map_or(plan.shader_rounds, usize::from);
        plan
    }

    pub fn parts(&self) -> Vec<Part> {
        let is_chosen = |&part: &Part| self.sides.is_empty() && self.part.is_none_or(|p| p == part);
        Part::ALL.into_iter().filter(is_chosen).collect()
    }

    /// The chosen rows, each with its part.
    pub fn rows(&self) -> Result<Vec<(Part, Row)>> {
        let of = |part: Part| part.rows().into_iter().map(move |row| (part, row));
        let mut rows: Vec<_> = self.parts().into_iter().flat_map(of).collect();
        for filter in &self.filters {
            let is_known = rows.iter().any(|(_, row)| row.name.contains(filter));
            ensure!(is_known, "no row's name contains {filter:?}; --list names them");
        }
        if !self.filters.is_empty() {
            rows.retain(|(_, row)| self.filters.iter().any(|filter| row.name.contains(filter)));
        }
        rows.retain_mut(|(_, row)| match &mut row.method {
            Method::Run(_) => true,
            Method::Compare(comparison) => self.narrow(comparison),
        });
        Ok(rows)
    }

    fn has_shader(&self, name: &str) -> bool {
        self.shaders.is_empty() || self.shaders.iter().any(|chosen| chosen == name)
    }

    /// Keeps the chosen shaders, and says whether any is left.
    fn narrow(&self, comparison: &mut Comparison) -> bool {
        comparison.shaders.retain(|shader| self.has_shader(shader));
        // Drivers take up to a second to compile one.
        if self.quick && self.shaders.is_empty() {
            comparison.shaders = comparison.shaders.iter().copied().step_by(5).collect();
        }
        !comparison.shaders.is_empty()
    }

    /// What the rows need. Without a filter, the host and plain Rust also run every shader.
    pub fn cells(&self, rows: &[(Part, Row)]) -> BTreeSet<Cell> {
        let is_whole = self.filters.is_empty() && self.parts().contains(&Part::Kernels);
        let sides = if is_whole { &[Side::Rust, Side::Host1, Side::Host] } else { &self.sides[..] };
        let shaders = names().filter(|shader| self.has_shader(shader));
        let shown = shaders.flat_map(|shader| sides.iter().map(move |&side| (shader, side)));
        let compared = rows.iter().filter_map(|(_, row)| row.comparison());
        compared.flat_map(Comparison::cells).chain(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(arguments: &str) -> (Vec<String>, Vec<Cell>) {
        let options = Options::parse_from(["compare"].into_iter().chain(arguments.split(' ')));
        let rows = options.rows().unwrap();
        let cells = options.cells(&rows).into_iter().collect();
        (rows.into_iter().map(|(_, row)| row.name).collect(), cells)
    }

    #[test]
    fn only_what_was_asked_for_is_measured() {
        let alone = chosen("--sides host-1 --shaders gelu,scan");
        assert_eq!(alone, (vec![], vec![("gelu", Side::Host1), ("scan", Side::Host1)]));
        let (rows, cells) = chosen("kernel-rust --shaders gelu");
        assert_eq!(rows, ["kernel-rust-gelu"]);
        assert_eq!(cells, [("gelu", Side::Rust), ("gelu", Side::Host1)]);
        assert_eq!(chosen("--part layer").1, []);
        assert!(chosen("--part kernels").0.iter().all(|row| !row.contains("cubecl")));
    }
}

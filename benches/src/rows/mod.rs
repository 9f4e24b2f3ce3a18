//! What is compared with what, and the targets.

mod graphs;
mod kernels;
mod layer;

use anyhow::Result;

use crate::measure::{Figures, Plan};
use crate::survey::Comparison;

/// The rows of one table of the manual.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Launches, transfers and allocation.
    Layer,
    /// WGSL kernels.
    Kernels,
    /// Recording and replaying graphs.
    Graphs,
    /// Launches and allocation beside CubeCL, which need the feature `cubecl`.
    Cubecl,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Layer, Self::Kernels, Self::Graphs, Self::Cubecl];

    pub fn rows(self) -> Vec<Row> {
        match self {
            Self::Layer => layer::all(),
            Self::Cubecl => layer::against_cubecl(),
            Self::Kernels => kernels::all(),
            Self::Graphs => graphs::all(),
        }
    }
}

pub struct Row {
    /// For filters and JSON.
    pub name: String,
    pub work: String,
    pub baseline: &'static str,
    /// The highest ratio that passes.
    pub target: f64,
    pub method: Method,
}

pub enum Method {
    /// The row runs its sides by itself.
    Run(Box<dyn Fn(Plan) -> Result<Figures>>),
    /// It takes its figures from the shaders' times.
    Compare(Comparison),
}

impl Row {
    pub fn new(
        name: impl Into<String>,
        work: impl Into<String>,
        (target, baseline): (f64, &'static str),
        run: impl Fn(Plan) -> Result<Figures> + 'static,
    ) -> Self {
        let method = Method::Run(Box::new(run));
        Self { name: name.into(), work: work.into(), baseline, target, method }
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        match &self.method {
            Method::Run(_) => None,
            Method::Compare(comparison) => Some(comparison),
        }
    }
}

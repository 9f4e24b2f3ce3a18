//! Trains and runs Burn models on any device, and checks their results.
//!
//! The models are ordinary Burn code. Only [`open`] knows which device they run on.

mod convnet;
#[path = "../../../examples/src/gpt2/hub.rs"]
mod hub;
mod minilm;
mod report;
mod training;
mod transformer;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use burn::tensor::Device;
use clap::{Parser, ValueEnum};

use crate::convnet::ConvNet;
use crate::report::Report;
use crate::transformer::Transformer;

/// Trains two small models and embeds sentences with a real one. It exits with 1 if a result differs
/// from its reference, and with 2 if it cannot run.
#[derive(Parser)]
struct Options {
    /// A selector, such as `host` or `opencl:1`. `burn-wgpu` and `burn-cpu` are Burn's own backends.
    #[arg(long, default_value = "auto")]
    device: String,
    /// The models to run.
    #[arg(long, value_delimiter = ',', default_value = "convnet,transformer,minilm")]
    models: Vec<Model>,
    /// The steps of training, and the times that the sentences are embedded.
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(3..))]
    steps: u16,
    /// Uses smaller models and batches, for a slow device such as an emulator.
    #[arg(long)]
    small: bool,
    /// Prints one JSON object.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    Convnet,
    Transformer,
    Minilm,
}

fn open(name: &str) -> Result<Device> {
    Ok(match name {
        "burn-wgpu" => Device::wgpu_options().init()?,
        "burn-cpu" => Device::flex(),
        selector => wgpu_on_hal::burn_device(selector)?,
    })
}

fn run(options: &Options) -> Result<Report> {
    let start = Instant::now();
    let device = open(&options.device)?;
    let mut report = Report::new(&options.device, start.elapsed());
    let (steps, small) = (options.steps.into(), options.small);
    for model in &options.models {
        let outcome = match model {
            Model::Convnet => training::check::<ConvNet>(&device, steps, small)?,
            Model::Transformer => training::check::<Transformer>(&device, steps, small)?,
            Model::Minilm => minilm::check(&device, steps, small)?,
        };
        if !options.json {
            println!("{outcome}");
        }
        report.add(outcome);
    }
    if options.json {
        println!("{}", serde_json::to_string(&report)?);
    }
    Ok(report)
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(report) => ExitCode::from(u8::from(!report.matches)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

//! The `hal` command.

// These macros panic when their stream is full or closed. `output` has what to use instead.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod check;
mod conformance;
mod devices;
mod number;
mod output;
mod output_file;
mod profile;
mod replay;
mod report;
mod run;
mod shader;
mod text;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Lists, checks and measures the devices that programs built on this layer can use, and tries
/// shaders on them.
///
/// The exit status is 0 for success, 1 for failed cases or a shader that does not build or run, and
/// 2 for wrong use, an unavailable device or output that could not be written.
#[derive(Parser)]
#[command(name = "hal", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List each device with its limits and capabilities, and say why other backends are absent.
    Devices(devices::Options),
    /// Check devices against the contract that every backend must keep.
    Conformance(conformance::Options),
    /// Replay a trace of allocations through a device's pool, and report the memory it took.
    AllocReplay(replay::Options),
    /// Sum up the kernels and ranges of a trace that HAL_TRACE=FILE wrote.
    Profile(profile::Options),
    /// Measure launches, round trips, transfers and allocation on each device.
    Bench(bench::Options),
    /// Print the signature of each entry point of a WGSL file, or its errors.
    Check(check::Options),
    /// Launch an entry point of a WGSL file, with arguments and results in files.
    Run(run::Options),
    /// Write one file with the drivers' versions, the suite's results and the benchmarks, to send to
    /// the project. It has no personal data.
    Report(report::Options),
}

fn main() -> ExitCode {
    let outcome = match Cli::try_parse().map(|cli| cli.command) {
        Ok(Command::Devices(options)) => devices::run(&options),
        Ok(Command::Conformance(options)) => conformance::run(&options),
        Ok(Command::AllocReplay(options)) => replay::run(&options),
        Ok(Command::Profile(options)) => profile::run(&options),
        Ok(Command::Bench(options)) => bench::run(&options),
        Ok(Command::Check(options)) => check::run(&options),
        Ok(Command::Run(options)) => run::run(&options),
        Ok(Command::Report(options)) => report::run(&options),
        Err(wrong_use) if wrong_use.use_stderr() => wrong_use.exit(),
        // clap's own exit would report success for help that was never written.
        Err(help) => output::check_printed(help.print()).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(format_args!("error: {error:#}"));
        if error.is::<shader::Failure>() { ExitCode::FAILURE } else { ExitCode::from(2) }
    })
}

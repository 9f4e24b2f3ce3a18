//! The `hal` command.

// These macros panic when their stream is full or closed. `output` has what to use instead.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod check;
mod completions;
mod conformance;
mod devices;
mod number;
mod output;
mod output_file;
mod profile;
mod replay;
mod report;
mod run;
mod selectors;
mod shader;
mod table;
mod text;
mod unavailable;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Lists, checks and measures compute devices, and tries WGSL shaders on them.
#[derive(Parser)]
#[command(
    name = "hal",
    version,
    after_long_help = "\
A DEVICE is a backend (`host`, `opencl`, `wgpu`, `acl`), one of its devices (`opencl:1`), `gpu`,
`auto`, or a list of which the first that opens is used (`gpu,host`).

The exit status is 0 for success, 1 if a case, a benchmark or a shader failed, and 2 for wrong use,
an unavailable device or output that could not be written.

Examples:
  hal devices
  hal check saxpy.wgsl wgpu
  hal conformance host --filter copy::
  hal help run"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices with their memory, limits and capabilities.
    Devices(devices::Options),
    /// Print the signature of each entry point of a WGSL file, or its errors.
    Check(check::Options),
    /// Launch an entry point of a WGSL file, with arguments and results in files.
    Run(run::Options),
    /// Sum up the kernels and ranges of a timeline that HAL_TRACE=FILE wrote.
    Profile(profile::Options),
    /// Replay recorded allocations through a device's pool, and print the memory used.
    AllocReplay(replay::Options),
    /// Measure launches, allocation, transfers, arithmetic and bandwidth.
    Bench(bench::Options),
    /// Test devices against the contract that every backend must keep.
    Conformance(conformance::Options),
    /// Write driver versions, test results and benchmarks to a file for the project.
    Report(report::Options),
    /// Print a script that completes subcommands and options in your shell.
    Completions(completions::Options),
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
        Ok(Command::Completions(options)) => completions::run(&options),
        Err(wrong_use) if wrong_use.use_stderr() => wrong_use.exit(),
        // clap's own exit would report success for help that was never written.
        Err(help) => output::check_printed(help.print()).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(format_args!("error: {error:#}"));
        if error.is::<shader::Failure>() { ExitCode::FAILURE } else { ExitCode::from(2) }
    })
}

#[test]
fn each_help_fits_the_width_and_its_examples_are_valid() {
    use clap::CommandFactory;

    let hal = Cli::command();
    for mut command in hal.get_subcommands().chain([&hal]).cloned() {
        let [short, long] = [command.render_help(), command.render_long_help()];
        let help = format!("{short}\n{long}");
        assert!(table::widest_line(&help) <= 100, "{help}");
        let (_, examples) = help.split_once("\nExamples:\n").expect(&help);
        for line in examples.replace("\\\n", "").lines().filter(|it| it.starts_with("  hal ")) {
            let words = line.split_whitespace().take_while(|word| !["#", ">"].contains(word));
            if let Err(error) = Cli::try_parse_from(words) {
                assert!(!error.use_stderr(), "{line}: {error}");
            }
        }
    }
}

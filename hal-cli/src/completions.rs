//! `hal completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output};

#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  hal completions bash > ~/.local/share/bash-completion/completions/hal
  hal completions fish > ~/.config/fish/completions/hal.fish")]
pub(crate) struct Options {
    /// The shell.
    shell: Shell,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    // The generator panics if a write fails, so it does not get standard output itself.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut Cli::command(), "hal", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

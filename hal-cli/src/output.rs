//! Writing results to standard output, and complaints to standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;

pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    check_printed(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

pub(crate) fn check_printed(outcome: io::Result<()>) -> anyhow::Result<()> {
    ignore_broken_pipe(outcome).context("writing to standard output")
}

/// A reader that has left, such as `head`, is no error.
pub(crate) fn ignore_broken_pipe(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Writes a line to standard error. If that fails there is nowhere left to say so, and the exit
/// status still tells the outcome.
pub(crate) fn complain(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

//! `hal report`.
//!
//! Each part comes from another subcommand in a process of its own, because the report matters most
//! where a driver crashes or hangs.

mod child;
mod private;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;

use self::child::Part;
use self::private::Secrets;
use crate::output_file::OutputFile;
use crate::{output, selectors};

/// The version of the file's layout.
const FORMAT: u32 = 1;
/// For a part that has no time limits of its own.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(after_long_help = "\
The command sends nothing. It leaves user names, machine names and folders out of the file.

Examples:
  hal report                # every device, into hal-report.json
  hal report gpu --out my-card.json")]
pub(crate) struct Options {
    #[command(flatten)]
    devices: selectors::Devices,
    /// The file to write.
    #[arg(long, value_name = "FILE", default_value = "hal-report.json")]
    out: PathBuf,
    /// Run only the cases whose name contains this text.
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// The suite's kernels in the device's own format. They run unchecked.
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    format: u32,
    version: &'static str,
    is_optimised: bool,
    os: &'static str,
    architecture: &'static str,
    listing: Part,
    devices: Vec<Device>,
}

#[derive(Serialize)]
struct Device {
    selector: String,
    conformance: Part,
    bench: Part,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let file = OutputFile::check(&options.out)?;
    let listing = child::run(&["devices".into()], PATIENCE)?;
    let mut selectors: Vec<_> = options.devices.selectors().cloned().collect();
    if selectors.is_empty() {
        let listed = listing.result["devices"].as_array().into_iter().flatten();
        selectors.extend(listed.filter_map(|device| Some(device["id"].as_str()?.to_owned())));
    }
    let devices = selectors.into_iter().map(|selector| examine(options, selector));
    let report = Report {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION"),
        is_optimised: !cfg!(debug_assertions),
        os: std::env::consts::OS,
        architecture: std::env::consts::ARCH,
        devices: devices.collect::<Result<_>>()?,
        listing,
    };
    let mut content = serde_json::to_value(&report)?;
    Secrets::of_this_machine().remove_from(&mut content);
    file.write((serde_json::to_string_pretty(&content)? + "\n").as_bytes())?;

    let parts = report.devices.iter().flat_map(|device| [&device.conformance, &device.bench]);
    let has_passed = parts.chain([&report.listing]).all(|part| part.has_passed);
    let outcome = if has_passed { "Everything passed" } else { "Something failed" };
    output::complain(format_args!("{outcome}. The report is in {}.", options.out.display()));
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn examine(options: &Options, selector: String) -> Result<Device> {
    ensure!(!selector.starts_with('-'), "{selector:?} is not a device");
    let mut arguments = vec!["conformance".into(), selector.clone().into()];
    arguments.extend(options.filter.iter().map(|text| format!("--filter={text}").into()));
    arguments.extend(options.binary.iter().flat_map(|path| ["--binary".into(), path.into()]));
    output::complain(format_args!("{selector}: running the suite"));
    let conformance = child::run(&arguments, Duration::MAX)?;
    output::complain(format_args!("{selector}: measuring"));
    let bench = child::run(&["bench".into(), selector.clone().into()], PATIENCE)?;
    Ok(Device { selector, conformance, bench })
}

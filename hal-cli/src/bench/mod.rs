//! `hal bench`.

mod kernel;
mod measure;
mod rates;
mod sample;
mod text;

use std::process::ExitCode;

use hal_runtime::DeviceHandle;
use serde::Serialize;

use self::measure::Figures;
use crate::{output, selectors};

#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  hal bench                # every device
  hal bench host wgpu --json")]
pub(crate) struct Options {
    #[command(flatten)]
    devices: selectors::Devices,
    /// Print JSON instead of a table.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    devices: Vec<Device>,
}

#[derive(Serialize)]
struct Device {
    id: String,
    name: String,
    #[serde(flatten)]
    figures: Figures,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    if cfg!(debug_assertions) {
        output::complain("warning: this is a debug build; build with --release for true figures");
    }
    let (mut report, mut status) = (Report { devices: Vec::new() }, ExitCode::SUCCESS);
    for device in options.devices.open()?.unwrap_or_else(open_all) {
        let (id, name) = (device.info().id(), device.info().name.clone());
        match measure::device(&device) {
            Ok(figures) => report.devices.push(Device { id, name, figures }),
            Err(error) => {
                output::complain(format_args!("error: {id}: {error:#}"));
                status = ExitCode::FAILURE;
            }
        }
    }
    if options.json {
        output::print_json(&report)?;
    } else {
        output::print(&text::render(&report.devices))?;
    }
    Ok(status)
}

/// A device that does not open is passed over.
fn open_all() -> Vec<DeviceHandle> {
    let opened = hal_runtime::devices().devices.into_iter().map(|it| hal_runtime::open(&it.id()));
    let warn = |error| output::complain(format_args!("warning: {error}"));
    opened.filter_map(|device| device.map_err(warn).ok()).collect()
}

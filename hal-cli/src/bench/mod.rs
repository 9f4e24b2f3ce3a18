//! `hal bench`.

mod kernel;
mod measure;
mod rates;
mod sample;

use std::process::ExitCode;

use anyhow::Context;
use hal_runtime::DeviceHandle;
use serde::Serialize;

use crate::output;
use measure::Figures;

const ON_HOST: &str = "the device does not compile WGSL, so arithmetic and bandwidth are the \
                       host's, with the copies to it and back";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Selectors such as `opencl` or `wgpu:1`. Without any, every device is measured.
    #[arg(value_name = "DEVICE")]
    devices: Vec<String>,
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
    for device in open(&options.devices)? {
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
        output::print(&render(&report))?;
    }
    Ok(status)
}

/// A device that was named must open. Of the others, one that does not is passed over.
fn open(selectors: &[String]) -> anyhow::Result<Vec<DeviceHandle>> {
    let open = |selector: &String| {
        hal_runtime::open(selector).with_context(|| format!("cannot open {selector:?}"))
    };
    if !selectors.is_empty() {
        return selectors.iter().map(open).collect();
    }
    let opened = hal_runtime::devices().devices.into_iter().map(|info| open(&info.id()));
    let warn = |error: anyhow::Error| output::complain(format_args!("warning: {error:#}"));
    Ok(opened.filter_map(|device| device.map_err(warn).ok()).collect())
}

fn render(report: &Report) -> String {
    let header = [
        "DEVICE",
        "LAUNCH",
        "ROUND TRIP",
        "UPLOAD",
        "DOWNLOAD",
        "COPY",
        "ALLOCATE",
        "ARITHMETIC",
        "BANDWIDTH",
        "NAME",
    ];
    let (mut rows, mut notes) = (vec![header.map(String::from).to_vec()], String::new());
    let time = |nanoseconds: Option<f64>| match nanoseconds {
        None => "no kernel".to_owned(),
        Some(short @ ..1e3) => format!("{short:.0} ns"),
        Some(long) => format!("{:.1} µs", long / 1e3),
    };
    let rate = |bytes_per_second: f64| format!("{:.2} GB/s", bytes_per_second / 1e9);
    let flops = |per_second: f64| format!("{:.1} GFLOP/s", per_second / 1e9);
    for Device { id, name, figures } in &report.devices {
        let rates = &figures.rates;
        let of_wgsl = |figure: Option<String>| match figure {
            None => "no kernel".to_owned(),
            Some(figure) if rates.wgsl_ran_on_host => figure + " (host)",
            Some(figure) => figure,
        };
        rows.push(vec![
            id.clone(),
            time(figures.launch_ns),
            time(figures.round_trip_ns),
            rate(figures.upload_bytes_per_second),
            rate(figures.download_bytes_per_second),
            rate(figures.copy_bytes_per_second),
            time(Some(figures.allocate_ns)),
            of_wgsl(rates.f32_operations_per_second.map(flops)),
            of_wgsl(rates.kernel_bytes_per_second.map(rate)),
            name.clone(),
        ]);
        let on_host = rates.wgsl_ran_on_host.then_some(ON_HOST);
        let reasons = [figures.no_kernel.as_deref(), rates.no_wgsl.as_deref(), on_host];
        notes.extend(reasons.iter().flatten().map(|reason| format!("\n{id}: {reason}\n")));
    }
    output::table(&rows) + &notes
}

//! `hal alloc-replay`.

mod number;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use hal_runtime::{Buffer, DeviceHandle, MemoryKind, Pool};
use indicatif::HumanCount;
use serde::Serialize;

use self::trace::Event;
use crate::{output, selectors, table, text};

#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  HAL_ALLOC_TRACE=run.csv your-program
  hal alloc-replay run.csv opencl")]
pub(crate) struct Options {
    /// A CSV file with the columns op, id and bytes, as HAL_ALLOC_TRACE=FILE records it.
    file: PathBuf,
    #[command(flatten)]
    device: selectors::Device,
    /// Grow the pool by segments, even where it could grow in place.
    #[arg(long)]
    segments: bool,
    /// Print JSON instead of a table.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    device: String,
    grows_in_place: bool,
    requests: usize,
    peak_live: usize,
    peak_reserved: usize,
    driver_allocations: u64,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let name = options.file.display();
    let events = trace::parse(&text::read(&options.file)?).with_context(|| name.to_string())?;
    let device = options.device.open()?;
    if options.segments {
        let pool = Pool::new(device.driver_allocator(MemoryKind::Device)?);
        device.set_allocator(MemoryKind::Device, Some(Arc::new(pool)))?;
    }
    let report = replay(&device, &events).with_context(|| name.to_string())?;
    if options.json {
        output::print_json(&report)?;
    } else {
        output::print(&render(&report))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn replay(device: &DeviceHandle, events: &[Event]) -> Result<Report> {
    let stream = device.stream()?;
    let mut buffers: Vec<Option<Buffer>> = Vec::new();
    for event in events {
        match *event {
            Event::Alloc { bytes, line } => {
                let place =
                    || format!("line {line}: cannot allocate {}", table::size(bytes as u64));
                buffers.push(Some(stream.alloc(bytes).with_context(place)?));
            }
            Event::Free { allocation } => buffers[allocation] = None,
        }
    }
    let stats = device.memory_stats(MemoryKind::Device);
    Ok(Report {
        device: device.info().id(),
        grows_in_place: device.pool(MemoryKind::Device)?.grows_in_place(),
        requests: buffers.len(),
        peak_live: stats.peak_live,
        peak_reserved: stats.peak_reserved,
        driver_allocations: stats.driver_allocations,
    })
}

fn render(report: &Report) -> String {
    let mut reserved = table::size(report.peak_reserved as u64);
    if report.peak_live > 0 {
        let ratio = report.peak_reserved as f64 / report.peak_live as f64;
        reserved += &format!(" ({ratio:.3} times peak live)");
    }
    let in_place = if report.grows_in_place { "yes" } else { "no" };
    table::render([
        vec!["device".into(), report.device.clone()],
        vec!["grew in place".into(), in_place.into()],
        vec!["requests".into(), HumanCount(report.requests as u64).to_string()],
        vec!["driver allocations".into(), HumanCount(report.driver_allocations).to_string()],
        vec!["peak live".into(), table::size(report.peak_live as u64)],
        vec!["peak reserved".into(), reserved],
    ])
}

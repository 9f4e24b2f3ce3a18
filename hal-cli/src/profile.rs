//! `hal profile`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use hal_runtime::{Profile, ProfileEntry};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::{output, text};

/// The first release's traces give no kernel a grid, so there any other command is a kernel.
const OTHER_COMMANDS: [&str; 9] = [
    "upload",
    "download",
    "copy",
    "pitched copy",
    "copy batch",
    "unaligned copy",
    "fill",
    "prefetch",
    "foreign work",
];

#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  HAL_TRACE=trace.json your-program
  hal profile trace.json")]
pub(crate) struct Options {
    /// A timeline in JSON, as HAL_TRACE=FILE writes it.
    file: PathBuf,
    /// Print JSON instead of a table.
    #[arg(long)]
    json: bool,
}

/// The form in which trace viewers save a trace.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wrapped {
    trace_events: Vec<TraceEvent>,
}

#[derive(Deserialize)]
struct TraceEvent {
    ph: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    cat: String,
    /// In microseconds.
    dur: Option<f64>,
    #[serde(default)]
    args: Details,
}

#[derive(Default, Deserialize)]
struct Details {
    group_size: Option<IgnoredAny>,
    /// The first release's traces lack it.
    module: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    kernels: Vec<Row<'a>>,
    ranges: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    count: usize,
    total_ns: u128,
    median_ns: u128,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let name = options.file.display();
    let profile = sum_up(&text::read(&options.file)?)
        .with_context(|| format!("{name} is not a whole trace, as HAL_TRACE=FILE writes it"))?;
    if options.json {
        let [kernels, ranges] =
            [&profile.kernels, &profile.ranges].map(|all| all.iter().map(row).collect());
        output::print_json(&Report { kernels, ranges })?;
    } else {
        output::print(&format!("{profile}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn row(ProfileEntry { name, module, count, total, median, .. }: &ProfileEntry) -> Row<'_> {
    Row {
        name,
        module: module.as_deref(),
        count: *count,
        total_ns: total.as_nanos(),
        median_ns: median.as_nanos(),
    }
}

fn sum_up(json: &str) -> Result<Profile> {
    let events = match json.trim_start().starts_with('{') {
        true => serde_json::from_str::<Wrapped>(json)?.trace_events,
        false => serde_json::from_str(json)?,
    };
    let (mut kernels, mut ranges) = <(BTreeMap<_, Vec<_>>, BTreeMap<_, Vec<_>>)>::default();
    for (index, TraceEvent { ph, name, cat, dur, args }) in events.into_iter().enumerate() {
        let is_kernel = args.group_size.is_some() || !OTHER_COMMANDS.contains(&&*name);
        let table = match (&*ph, &*cat) {
            ("X", "command") if is_kernel => &mut kernels,
            ("X", "range") => &mut ranges,
            _ => continue,
        };
        let duration = dur.and_then(|micros| Duration::try_from_secs_f64(micros / 1e6).ok());
        let duration =
            duration.with_context(|| format!("event {index}, {name:?}, has no valid `dur`"))?;
        table.entry((name, args.module)).or_default().push(duration);
    }
    let [kernels, ranges] = [kernels, ranges].map(|table| {
        let entries = table.into_iter();
        entries
            .map(|((name, module), times)| ProfileEntry::new(&name, module.as_deref(), times))
            .collect()
    });
    Ok(Profile::new(kernels, ranges))
}

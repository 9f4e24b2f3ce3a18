//! `hal conformance`.

mod junit;
mod results;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hal_conformance::{Job, Run, Suite};
use hal_runtime::DeviceInfo;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::results::{CaseEntry, DeviceResults, Results};
use crate::output_file::OutputFile;
use crate::unavailable::Unavailable;
use crate::{output, selectors, table};

#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  hal conformance                              # every device
  hal conformance opencl:0 --filter copy::
  hal conformance host --junit results.xml")]
pub(crate) struct Options {
    #[command(flatten)]
    devices: selectors::Devices,
    /// Run only the cases whose name contains this text.
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Print JSON instead of a table.
    #[arg(long)]
    json: bool,
    /// Also write the results to this file, as JUnit XML.
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    junit: Option<PathBuf>,
    /// List the cases with their rules, and run nothing.
    #[arg(long)]
    list: bool,
    /// The seed of the first random program.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The number of random programs.
    #[arg(long, value_name = "N")]
    programs: Option<usize>,
    /// The suite's kernels in the device's own format. They run unchecked.
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Shrink or skip the heavy cases, for simulators and memory checkers.
    #[arg(long)]
    light: bool,
    /// Count a case as hung after this long without progress [default: 120].
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
}

impl Options {
    fn accepts(&self, name: &str) -> bool {
        self.filter.as_ref().is_none_or(|text| name.contains(&text.trim().to_lowercase()))
    }

    fn for_the_suite(&self) -> Result<hal_conformance::Options> {
        let mut options = hal_conformance::Options::from_env()?;
        options.seed = self.seed.unwrap_or(options.seed);
        options.programs = self.programs.unwrap_or(options.programs);
        options.light |= self.light;
        options.timeout = self.timeout.map_or(options.timeout, Duration::from_secs);
        let Some(path) = &self.binary else { return Ok(options) };
        let code =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        // SAFETY: whoever names a binary on the command line vouches for it, as the help says.
        Ok(unsafe { options.binary(&code) })
    }

    fn no_match(&self) -> String {
        format!("no case matches {:?}; see --list", self.filter.as_deref().unwrap_or_default())
    }
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    if options.list {
        return list(options).map(|()| ExitCode::SUCCESS);
    }
    let suites = suites(&options.for_the_suite()?);
    suites.iter().for_each(|(_, suite)| suite.serve_if_worker());

    let mut results = Results::default();
    let mut runs = Vec::new();
    for device in choose_devices(options, &suites, &mut results.unavailable)? {
        let suite = suites.iter().find(|(backend, _)| *backend == device.backend);
        let run = suite.context("a device names no known backend")?.1.start(&device)?;
        let jobs: Vec<_> =
            run.jobs().into_iter().filter(|job| options.accepts(&job.name())).collect();
        runs.push((device, run, jobs));
    }
    let total: usize = runs.iter().map(|(.., jobs)| jobs.len()).sum();
    ensure!(total > 0, options.no_match());
    // Before the run, so that a bad path costs no time.
    let junit = options.junit.as_deref().map(OutputFile::check).transpose()?;

    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
    let bar =
        ProgressBar::new(total as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    results
        .devices
        .extend(runs.into_iter().map(|(device, run, jobs)| check(&device, run, &jobs, &bar)));
    drop(bar);

    let printed = if options.json {
        output::print_json(&results)
    } else {
        output::print(&text::render(&results))
    };
    // The report is written even if printing has failed.
    junit.map_or(Ok(()), |file| file.write(&junit::render(&results)?)).and(printed)?;
    let has_passed = results.devices.iter().all(|device| device.tally.failed == 0);
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn list(options: &Options) -> Result<()> {
    let cases = hal_conformance::cases().filter(|case| options.accepts(&case.name()));
    let entries: Vec<_> =
        cases.map(|case| CaseEntry::new(case.name(), case.area(), case.rules())).collect();
    ensure!(!entries.is_empty(), options.no_match());
    if options.json {
        return output::print_json(&serde_json::json!({ "cases": entries }));
    }
    let row = |entry: CaseEntry| vec![entry.name, entry.rules.join(" ")];
    output::print(&table::render(entries.into_iter().map(row)))
}

/// A suite for each backend by name, with every other backend as a peer.
fn suites(options: &hal_conformance::Options) -> Vec<(String, Suite)> {
    let backends = hal_runtime::registry().backends();
    let suites = backends.iter().map(|backend| {
        let suite = Suite::shared(backend.clone()).options(options.clone());
        (backend.name().to_owned(), backends.iter().cloned().fold(suite, Suite::peer))
    });
    suites.collect()
}

fn choose_devices(
    options: &Options,
    suites: &[(String, Suite)],
    unavailable: &mut Vec<Unavailable>,
) -> Result<Vec<DeviceInfo>> {
    if let Some(named) = options.devices.open()? {
        return Ok(named.iter().map(|device| device.info().clone()).collect());
    }
    let listing = hal_runtime::devices();
    for absent in listing.unavailable {
        if suites.iter().any(|(name, suite)| *name == absent.backend && suite.is_required()) {
            bail!("HAL_REQUIRE lists {}, which is {}", absent.backend, absent.reason);
        }
        unavailable.push(Unavailable::backend(absent.backend, &absent.reason));
    }
    Ok(listing.devices)
}

fn check(device: &DeviceInfo, mut run: Run, jobs: &[Job], bar: &ProgressBar) -> DeviceResults {
    let mut reports = Vec::new();
    for job in jobs {
        bar.set_message(format!("{} {}", device.id(), job.name()));
        reports.push(run.case(job));
        bar.inc(1);
    }
    reports.extend(run.finish());
    DeviceResults::new(device, reports)
}

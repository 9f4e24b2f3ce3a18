//! `hal run`.
//!
//! All that the user can get wrong is checked before the device is opened, and the outputs are
//! written only once every launch has succeeded.

mod contents;
mod dtype;
mod launch;
mod layout;
mod npy;
mod placement;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use hal_runtime::{CodePath, Grid};
use hal_wgsl::front::{BindingInfo, EntryInfo};
use serde::Serialize;

use self::contents::Contents;
use self::launch::Launcher;
use crate::output_file::OutputFile;
use crate::shader::{self, Failure, ShaderFile, assignment, list};
use crate::{output, selectors, table};

#[derive(clap::Args)]
#[command(after_long_help = r"The VALUE of --arg is one of:
  x.npy         a NumPy array
  x.bin         any other file, as raw little-endian bytes in WGSL's layout
  zeros         zeros, for a type of fixed size
  zeros:1000    zeros, with that many elements in the run-time array
  1000,0.5      one number for each scalar

Examples:
  hal run saxpy.wgsl host --groups 16 \
      --arg params=1000,0.5 --arg x=x.npy --arg y=zeros:1000 --out y=y.npy")]
pub(crate) struct Options {
    #[command(flatten)]
    shader: shader::Options,
    #[command(flatten)]
    device: selectors::Device,
    /// The number of workgroups on each axis.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = groups)]
    groups: Grid,
    /// Give a variable its contents: a file, zeros or numbers.
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = assignment)]
    args: Vec<(String, String)>,
    /// Save a variable after the first launch, as .npy or raw bytes.
    #[arg(long = "out", value_name = "NAME=FILE", value_parser = assignment)]
    outs: Vec<(String, String)>,
    /// Time this many more launches [default: 1 with --json, otherwise 0]
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// Fail at an access out of bounds, and say where it was.
    #[arg(long)]
    checked: bool,
    /// Print JSON instead of a table.
    #[arg(long)]
    json: bool,
}

fn groups(text: &str) -> Result<Grid> {
    let counts: Result<Vec<usize>, _> = text.split(',').map(|it| it.trim().parse()).collect();
    match counts.as_deref() {
        Ok(&[x]) => Ok(Grid::groups(x)),
        Ok(&[x, y]) => Ok(Grid::groups_2d(x, y)),
        Ok(&[x, y, z]) => Ok(Grid::groups_3d(x, y, z)),
        _ => bail!("it must be one to three whole numbers with commas between them"),
    }
}

#[derive(Serialize)]
struct Report<'a> {
    device: String,
    entry: &'a str,
    code_path: &'static str,
    compile_ms: f64,
    first_ms: f64,
    repeat: u32,
    median_ms: Option<f64>,
}

/// A binding that the command line names.
struct Argument<'a> {
    binding: &'a BindingInfo,
    contents: Contents,
}

type Arguments<'a> = BTreeMap<&'a str, Argument<'a>>;

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let file = ShaderFile::read(&options.shader)?;
    let [entry] = file.entries.as_slice() else {
        let names = list(file.entries.iter().map(|entry| &entry.name));
        bail!("{} has the entry points {names}; choose one with --entry", file.name);
    };
    entry.refusal.clone().map_or(Ok(()), Err).map_err(Failure)?;
    let arguments = read_arguments(entry, options)?;
    let files = check_outputs(&options.outs)?;
    let device = options.device.open()?;

    let start = Instant::now();
    let source = file.source(entry).map_err(Failure)?;
    let source = if options.checked { source.checked(true) } else { source };
    let kernel = device.load(&source).and_then(|it| it.kernel(&entry.name)).map_err(Failure)?;
    let compile_ms = milliseconds_since(start);
    let (device, code_path) = (device.info().id(), kernel.code_path());
    if code_path == CodePath::Fallback {
        output::complain(format_args!(
            "note: {device} cannot run `{}`, so it runs on the host with staged arguments",
            entry.name
        ));
    }

    let launcher = Launcher::new(&kernel, options.groups, &arguments).map_err(Failure)?;
    let first_ms = launcher.launch().map_err(Failure)?;
    let mut results = Vec::new();
    for (name, path) in &options.outs {
        let Argument { binding, contents } = &arguments[name.as_str()];
        let bytes = launcher.download(name).map_err(Failure)?;
        let bytes = bytes.unwrap_or_else(|| contents.bytes.clone());
        let saved = contents.save(binding, bytes, Path::new(path));
        results.push(saved.with_context(|| format!("output `{name}`"))?);
    }
    let repeat = options.repeat.unwrap_or(options.json.into());
    let median_ms = launcher.median_of(repeat).map_err(Failure)?;

    files.into_iter().zip(results).try_for_each(|(file, bytes)| file.write(&bytes))?;
    let (entry, code_path) = (entry.name.as_str(), code_path.name());
    let report = Report { device, entry, code_path, compile_ms, first_ms, repeat, median_ms };
    if options.json {
        output::print_json(&report)?;
    } else {
        output::print(&render(&report))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The contents of every binding that the entry point uses, and of any other that is named.
fn read_arguments<'a>(entry: &'a EntryInfo, options: &Options) -> Result<Arguments<'a>> {
    let declared: Vec<_> = entry.bindings.iter().chain(entry.unused_bindings()).collect();
    let find = |name: &str| {
        declared.iter().copied().find(|binding| binding.name == name).with_context(|| {
            let known = list(declared.iter().map(|binding| &binding.name));
            format!("the shader has no binding `{name}`; it has {known}")
        })
    };
    let mut arguments = Arguments::new();
    for (name, value) in &options.args {
        let binding = find(name)?;
        let contents = Contents::read(binding, value)
            .with_context(|| format!("argument `{name}` ({})", binding.wgsl_type))?;
        let earlier = arguments.insert(&binding.name, Argument { binding, contents });
        ensure!(earlier.is_none(), "argument `{name}` is given twice");
    }
    for (name, _) in &options.outs {
        let binding = find(name)?;
        if !arguments.contains_key(name.as_str()) {
            ensure!(
                binding.stride.is_none(),
                "output `{name}` ({}) has no fixed size; add --arg {name}=zeros:COUNT, or \
                 --arg {name}=FILE for its first contents",
                binding.wgsl_type
            );
            let contents = Contents::zeros(binding, &[])?;
            arguments.insert(&binding.name, Argument { binding, contents });
        }
    }
    let missing = entry.bindings.iter().filter(|it| !arguments.contains_key(it.name.as_str()));
    let missing: Vec<_> = missing
        .map(|BindingInfo { name, wgsl_type, .. }| {
            format!("argument `{name}` ({wgsl_type}) is missing: add --arg {name}=VALUE")
        })
        .collect();
    ensure!(missing.is_empty(), missing.join("; "));
    Ok(arguments)
}

fn check_outputs(outs: &[(String, String)]) -> Result<Vec<OutputFile>> {
    let mut taken = HashSet::new();
    let check = |(name, path): &(String, String)| {
        let file =
            OutputFile::check(Path::new(path)).with_context(|| format!("output `{name}`"))?;
        let is_free = file.replaced().is_none_or(|path| taken.insert(path.to_owned()));
        ensure!(is_free, "output `{name}`: another output also goes to {path}");
        Ok(file)
    };
    outs.iter().map(check).collect()
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn render(report: &Report) -> String {
    let time = |milliseconds: f64| table::time(milliseconds / 1e3);
    let mut rows = vec![
        vec!["device".into(), report.device.clone()],
        vec!["entry point".into(), report.entry.into()],
        vec!["code path".into(), report.code_path.into()],
        vec!["compilation".into(), time(report.compile_ms)],
        vec!["first launch".into(), time(report.first_ms)],
    ];
    rows.extend(report.median_ms.map(|it| vec![format!("median of {}", report.repeat), time(it)]));
    table::render(rows)
}

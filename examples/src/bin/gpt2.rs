//! Continues a prompt with GPT-2.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use hal_collective::Communicator;
use hal_examples::gpt2::{Checkpoint, Config, DEFAULT_MODEL, Gpt2, LoadOptions, Source, Tokenizer};
use hal_runtime::DeviceHandle;
use indicatif::ProgressBar;
use serde_json::json;

/// Continues a prompt with GPT-2, always taking the likeliest token.
#[derive(Parser)]
#[command(name = "gpt2")]
struct Options {
    /// A selector, such as host, acl or wgpu:1. Repeat it to split the layers.
    #[arg(long, default_value = "auto")]
    device: Vec<String>,
    /// The text to continue.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// The number of tokens to generate.
    #[arg(long, value_name = "N", default_value_t = 24)]
    tokens: usize,
    /// A model on the Hugging Face hub, or a folder with its files.
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = DEFAULT_MODEL)]
    model: String,
    /// Runs every kernel from the WGSL, even where a backend has tuned code.
    #[arg(long)]
    portable: bool,
    /// Launches each token's kernels one by one, in place of replaying a graph.
    #[arg(long)]
    no_graph: bool,
    /// Splits every layer across the ranks of an MPI job. A machine's ranks take the devices in turn.
    #[arg(long)]
    mpi: bool,
    /// Prints generated_ids, text and tokens_per_second as JSON.
    #[arg(long)]
    json: bool,
}

/// A prompt and a model that can continue it.
struct Request {
    config: Config,
    tokenizer: Tokenizer,
    prompt: Vec<u32>,
    weight_files: Vec<PathBuf>,
}

impl Request {
    fn new(options: &Options) -> Result<Self> {
        let source = Source::new(&options.model)?;
        let (config, tokenizer) = (source.config()?, source.tokenizer()?);
        let prompt = tokenizer.encode(&options.prompt)?;
        // Before the large download.
        config.check_request(&prompt, options.tokens)?;
        Ok(Self { config, tokenizer, prompt, weight_files: source.weight_files()? })
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.mpi {
        return run_as_rank(&options);
    }
    let devices = options.device.iter().map(|name| open(name)).collect::<Result<Vec<_>>>()?;
    run(&options, Request::new(&options)?, &devices, None)
}

fn open(selector: &str) -> Result<DeviceHandle> {
    hal_runtime::open(selector).with_context(|| format!("--device {selector}"))
}

/// After an error MPI is not finalised, so `mpirun` ends the other ranks.
#[cfg(feature = "mpi")]
fn run_as_rank(options: &Options) -> Result<()> {
    use std::time::Duration;

    const PATIENCE: Duration = Duration::from_secs(600);
    let mpi = hal_collective::Mpi::init()?;
    let world = mpi.world()?;
    let device = open(world.local_device(&options.device).context("there is no --device")?)?;
    let (is_first_here, ranks) = (world.local_rank() == 0, Communicator::new(&device, world)?);

    // One rank of each machine downloads the model, however long that takes.
    let request = is_first_here.then(|| Request::new(options)).transpose()?;
    ranks.set_timeout(Duration::MAX);
    device.blocking(|stream| ranks.barrier(stream))?;
    ranks.set_timeout(PATIENCE);
    run(options, request.map_or_else(|| Request::new(options), Ok)?, &[device], Some(&ranks))?;
    Ok(mpi.finalize(PATIENCE)?)
}

#[cfg(not(feature = "mpi"))]
fn run_as_rank(_: &Options) -> Result<()> {
    anyhow::bail!("--mpi needs a build with the feature `mpi`")
}

fn run(
    options: &Options,
    request: Request,
    devices: &[DeviceHandle],
    ranks: Option<&Communicator>,
) -> Result<()> {
    let Request { config, tokenizer, prompt, weight_files } = request;
    // SAFETY: the hub's cache never changes a file, and the manual asks the same of a folder.
    let checkpoint = unsafe { Checkpoint::map(&devices[0], &weight_files) }?;
    let whole = LoadOptions::default().portable(options.portable);
    let part = ranks.map_or(whole, |ranks| whole.shared_among(ranks));
    let model = Gpt2::load_with(config, &checkpoint, devices, part)?;
    // The queued copies keep the mapping for as long as they need it.
    drop(checkpoint);

    let prints = ranks.is_none_or(|ranks| ranks.rank() == 0);
    let bar = if prints { ProgressBar::new(options.tokens as u64) } else { ProgressBar::hidden() };
    let mut times = vec![Instant::now()];
    let on_token = |_| {
        times.push(Instant::now());
        bar.inc(1);
    };
    let generated = match options.no_graph {
        true => model.generate_directly(&prompt, options.tokens, on_token),
        false => model.generate(&prompt, options.tokens, on_token),
    };
    bar.finish_and_clear();
    let generated = generated?;
    if !prints {
        return Ok(());
    }

    let (text, rate) = (tokenizer.decode(&generated)?, tokens_per_second(&times));
    if options.json {
        let report = json!({ "generated_ids": generated, "text": text, "tokens_per_second": rate });
        writeln!(io::stdout(), "{report}")?;
    } else {
        writeln!(io::stdout(), "{}{text}", options.prompt)?;
        let ids: Vec<_> = devices.iter().map(|device| device.info().id()).collect();
        let place = ranks.map_or(ids.join(" and "), |ranks| format!("{} ranks", ranks.size()));
        writeln!(io::stderr(), "{rate:.1} tokens per second on {place}")?;
    }
    Ok(())
}

/// `times` has the start, then each token's arrival. The first token also waits for the uploads
/// and the prompt, so it counts only if there is no other.
fn tokens_per_second(times: &[Instant]) -> f64 {
    match times {
        [start, only] => (*only - *start).as_secs_f64().recip(),
        [_, first, between @ .., last] => {
            (between.len() + 1) as f64 / (*last - *first).as_secs_f64()
        }
        _ => 0.0,
    }
}

//! Continues a prompt with GPT-2.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use hal_examples::gpt2::{Checkpoint, DEFAULT_MODEL, Gpt2, Source};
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
    /// Prints generated_ids, text and tokens_per_second as JSON.
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let open = |name: &String| hal_runtime::open(name).with_context(|| format!("--device {name}"));
    let devices = options.device.iter().map(open).collect::<Result<Vec<_>>>()?;
    let source = Source::new(&options.model)?;
    let (config, tokenizer) = (source.config()?, source.tokenizer()?);
    let prompt = tokenizer.encode(&options.prompt)?;
    // Before the large download.
    config.check_request(&prompt, options.tokens)?;

    // SAFETY: the hub's cache never changes a file, and the manual asks the same of a folder.
    let checkpoint = unsafe { Checkpoint::map(&devices[0], &source.weight_files()?) }?;
    let load = if options.portable { Gpt2::load_portable } else { Gpt2::load };
    let model = load(config, &checkpoint, &devices)?;
    // The queued copies keep the mapping for as long as they need it.
    drop(checkpoint);

    let bar = ProgressBar::new(options.tokens as u64);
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

    let (text, rate) = (tokenizer.decode(&generated)?, tokens_per_second(&times));
    if options.json {
        let report = json!({ "generated_ids": generated, "text": text, "tokens_per_second": rate });
        writeln!(io::stdout(), "{report}")?;
    } else {
        writeln!(io::stdout(), "{}{text}", options.prompt)?;
        let ids: Vec<_> = devices.iter().map(|device| device.info().id()).collect();
        writeln!(io::stderr(), "{rate:.1} tokens per second on {}", ids.join(" and "))?;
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

//! How long the host takes over a prompt with the shader alone, beside the tuned Rust kernels.
//!
//! `cargo bench -p hal-examples --bench prompt [-- NAME_OR_FOLDER]`

use std::time::Instant;

use anyhow::{Result, ensure};
use hal_examples::gpt2::{Checkpoint, DEFAULT_MODEL, Gpt2, LoadOptions, Source, greedy};

const ROUNDS: usize = 11;
const TOKENS: usize = 256;

fn main() -> Result<()> {
    let name = std::env::args().skip(1).find(|arg| arg != "--bench");
    let source = Source::new(name.as_deref().unwrap_or(DEFAULT_MODEL))?;
    let devices = [hal_runtime::open("host")?];
    let words = source.tokenizer()?.encode("The history of the bicycle begins")?;
    let prompt: Vec<u32> = words.into_iter().cycle().take(TOKENS).collect();
    // SAFETY: the hub's cache never changes a file, and the manual asks the same of a folder.
    let checkpoint = unsafe { Checkpoint::map(&devices[0], &source.weight_files()?) }?;
    let options = LoadOptions::default().portable(true);
    let portable = Gpt2::load_with(source.config()?, &checkpoint, &devices, options)?;
    let tuned = Gpt2::load(source.config()?, &checkpoint, &devices)?;

    let feed = |model: &Gpt2| -> Result<(f64, u32)> {
        let (mut sequence, start) = (model.sequence(TOKENS)?, Instant::now());
        let token = greedy(&sequence.feed(&prompt)?)?;
        Ok((start.elapsed().as_secs_f64() * 1e3, token))
    };
    let mut rows = [("portable, ms", Vec::new()), ("tuned, ms", Vec::new()), ("ratio", Vec::new())];
    for _ in 0..ROUNDS {
        let ((ours, token), (baseline, expected)) = (feed(&portable)?, feed(&tuned)?);
        ensure!(token == expected, "the two give different tokens");
        for ((_, samples), sample) in rows.iter_mut().zip([ours, baseline, ours / baseline]) {
            samples.push(sample);
        }
    }

    println!("{TOKENS} tokens, {ROUNDS} rounds");
    println!("{:16}{:>8}{:>8}{:>8}", "", "median", "lowest", "highest");
    for (name, mut samples) in rows {
        samples.sort_by(f64::total_cmp);
        let [median, lowest, highest] = [ROUNDS / 2, 0, ROUNDS - 1].map(|index| samples[index]);
        println!("{name:16}{median:8.2}{lowest:8.2}{highest:8.2}");
    }
    Ok(())
}

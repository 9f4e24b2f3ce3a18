//! How fast decoding on the host reads the weights, beside how fast the machine can read at all.
//!
//! `cargo bench -p hal-examples --bench bandwidth [-- [--portable] [NAME_OR_FOLDER]]`

use std::hint::black_box;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use hal_examples::gpt2::{Checkpoint, DEFAULT_MODEL, Gpt2, LoadOptions, Source, greedy};
use hal_runtime::host::rayon;

const ROUNDS: usize = 21;
/// The tokens, and the passes over plain memory, in each round.
const PASSES: usize = 16;

fn main() -> Result<()> {
    let name = std::env::args().skip(1).find(|arg| arg != "--bench" && arg != "--portable");
    let is_portable = std::env::args().any(|arg| arg == "--portable");
    let source = Source::new(name.as_deref().unwrap_or(DEFAULT_MODEL))?;
    let (config, device) = (source.config()?, hal_runtime::open("host")?);
    let prompt = source.tokenizer()?.encode("The history of the bicycle begins")?;
    let bytes = config.bytes_per_token();
    // SAFETY: the hub's cache never changes a file, and the manual asks the same of a folder.
    let checkpoint = unsafe { Checkpoint::map(&device, &source.weight_files()?) }?;
    let options = LoadOptions::default().portable(is_portable);
    let model = Gpt2::load_with(config, &checkpoint, std::slice::from_ref(&device), options)?;

    // As large as the weights and from the same backend, so caches and pages favour neither.
    let mut plain = device.alloc_pinned::<u64>(bytes / size_of::<u64>())?.write()?;
    plain.fill(1);

    let rate = |start: Instant| (PASSES * bytes) as f64 / start.elapsed().as_secs_f64() / 1e9;
    let read_rate = |read: fn(&[u64]) -> u64| {
        let start = Instant::now();
        thread::scope(|scope| {
            for part in plain.chunks(plain.len().div_ceil(rayon::current_num_threads())) {
                scope.spawn(move || (0..PASSES).for_each(|_| _ = black_box(read(black_box(part)))));
            }
        });
        rate(start)
    };

    let (mut decoding, mut reading, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let mut sequence = model.sequence(prompt.len() + PASSES)?;
        let mut token = greedy(&sequence.feed(&prompt)?)?;
        let start = Instant::now();
        for _ in 0..PASSES {
            token = greedy(&sequence.feed(&[token])?)?;
        }
        let decoded = rate(start);
        // Some processors prefetch best along one run of addresses, and some along several.
        let read = read_rate(sum::<1>).max(read_rate(sum::<4>));
        decoding.push(decoded);
        reading.push(read);
        ratios.push(100.0 * decoded / read);
    }

    let threads = rayon::current_num_threads();
    println!("{:.1} MB for each token, {threads} threads, {ROUNDS} rounds", bytes as f64 / 1e6);
    println!("{:16}{:>8}{:>8}{:>8}", "", "median", "lowest", "highest");
    print_row("tokens/s", decoding.iter().map(|rate| rate * 1e9 / bytes as f64).collect());
    print_row("decoding, GB/s", decoding);
    print_row("reading, GB/s", reading);
    print_row("ratio, %", ratios);
    Ok(())
}

/// Adds up `words` along so many runs at once, in the processor's vectors.
fn sum<const RUNS: usize>(words: &[u64]) -> u64 {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            let (lines, rest) = words.as_chunks::<16>();
            let len = lines.len() / RUNS;
            let mut sums = [0u64; 16];
            for index in 0..len {
                for run in 0..RUNS {
                    sums.iter_mut().zip(&lines[run * len + index]).for_each(|(sum, x)| *sum += x);
                }
            }
            sums.iter().chain(lines[RUNS * len..].as_flattened()).chain(rest).sum()
        },
    )
}

fn print_row(name: &str, mut samples: Vec<f64>) {
    samples.sort_by(f64::total_cmp);
    let [median, lowest, highest] = [ROUNDS / 2, 0, ROUNDS - 1].map(|index| samples[index]);
    println!("{name:16}{median:8.1}{lowest:8.1}{highest:8.1}");
}

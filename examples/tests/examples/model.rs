//! The model's logits against plain Rust.

use std::sync::Arc;

use hal_examples::gpt2::{Checkpoint, Gpt2, LoadOptions, Source};
use hal_runtime::backend::{Module, Properties};
use hal_runtime::host::Host;
use hal_runtime::{
    Allocator, Backend, Code, Device, DeviceHandle, MemoryKind, ModuleSource, Result, Stream,
    StreamOptions,
};
use safetensors::Dtype;
use tempfile::TempDir;

use crate::common::{on_emulator, open_or_skip};
use crate::tiny::{CONTEXT, INNER, LAYERS, Tiny, VOCABULARY};

#[derive(Clone, Copy, PartialEq)]
enum Kernels {
    Tuned,
    Portable,
}

fn load(how: Kernels, folder: &TempDir, devices: &[DeviceHandle]) -> Gpt2 {
    let source = Source::new(folder.path().to_str().unwrap()).unwrap();
    // SAFETY: the test writes no more to its own folder.
    let checkpoint = unsafe { Checkpoint::map(&devices[0], &source.weight_files().unwrap()) };
    let options = LoadOptions::default().portable(how == Kernels::Portable);
    Gpt2::load_with(source.config().unwrap(), &checkpoint.unwrap(), devices, options).unwrap()
}

/// Feeds random tokens in runs of these lengths, and compares all the logits after each. Then
/// decodes with and without a graph.
fn compare(how: Kernels, tiny: &Tiny, devices: &[DeviceHandle], runs: &[usize]) {
    compare_within(1e-4, how, tiny, devices, runs);
}

fn compare_within(limit: f64, how: Kernels, tiny: &Tiny, devices: &[DeviceHandle], runs: &[usize]) {
    let mut random = fastrand::Rng::with_seed(1);
    let tokens: Vec<_> = (0..runs.iter().sum()).map(|_| random.u32(..VOCABULARY as u32)).collect();
    let (states, folder) = (tiny.states(&tokens), tiny.save());
    let model = load(how, &folder, devices);
    let (mut sequence, mut fed) = (model.sequence(tokens.len()).unwrap(), 0);
    for run in runs {
        let logits = sequence.feed(&tokens[fed..fed + run]).unwrap();
        fed += run;
        assert_eq!(logits.len(), VOCABULARY);
        for (token, (got, want)) in logits.iter().zip(tiny.logits(&states[fed - 1])).enumerate() {
            let (error, dtype) = ((f64::from(*got) - want).abs(), tiny.dtype);
            assert!(error < limit, "{dtype}, token {token} after {fed}: {got}, not {want}");
        }
    }
    // The scores' grid grows at 16 positions.
    let prompt = &tokens[..tokens.len().min(14)];
    let direct = model.generate_directly(prompt, 5, |_| ()).unwrap();
    assert_eq!(model.generate(prompt, 5, |_| ()).unwrap(), direct, "the graph after {prompt:?}");
}

fn check(how: Kernels, backends: &[&str]) {
    let Some(devices) = open_or_skip(backends) else { return };
    // More than one batch at once, and then up to the end of the context.
    let plain = Tiny { prefix: "transformer.", misalignment: 3, ..Tiny::new(Dtype::F32) };
    compare(how, &plain, &devices, &[CONTEXT - 5, 1, 3, 1]);

    // Rows that `matvec` can read, and a head that is wider than a group.
    let mut half = Tiny { misalignment: 1, shards: 2, ..Tiny::shaped(Dtype::F16, 68, 1) };
    half.config["activation_function"] = "gelu".into();
    half.config["scale_attn_by_inverse_layer_idx"] = true.into();
    half.config["layer_norm_epsilon"] = 0.01.into();
    compare(how, &half, &devices, &[4, 1]);

    let mut brain = Tiny { prefix: "transformer.", ..Tiny::new(Dtype::BF16) };
    brain.config["activation_function"] = "relu".into();
    brain.config["scale_attn_weights"] = false.into();
    brain.config["tie_word_embeddings"] = false.into();
    compare(how, &brain, &devices, &[1, 2]);
}

#[test]
fn matches_on_host() {
    check(Kernels::Tuned, &["host"]);
}

#[test]
fn matches_on_host_without_tuned_code() {
    check(Kernels::Portable, &["host"]);
}

#[test]
fn matches_on_ascend() {
    on_emulator("a2", || check(Kernels::Tuned, &["acl"]));
}

#[test]
fn matches_on_ascend_without_tuned_code() {
    on_emulator("a2", || check(Kernels::Portable, &["acl"]));
}

#[test]
fn ascend_stages_no_matrix_for_a_token() {
    on_emulator("a2", || {
        let Some(devices) = open_or_skip(&["acl"]) else { return };
        // This width takes `matvec`, and the inner width `matmul`.
        let (width, heads, positions) = (68, 2, 3);
        let folder = Tiny::shaped(Dtype::F32, width, heads).save();
        let floats_staged_for_a_token = |how: Kernels| {
            let model = load(how, &folder, &devices);
            let mut sequence = model.sequence(positions).unwrap();
            sequence.feed(&[1, 2]).unwrap();
            let before = devices[0].staged_bytes();
            sequence.feed(&[3]).unwrap();
            (devices[0].staged_bytes() - before) as usize / size_of::<f32>()
        };
        let (embedding, norm) = (3 * width, 4 * width);
        let attention = 2 * (width + heads * positions + 2 * width * positions);
        let vectors = embedding + LAYERS * (2 * norm + attention + INNER) + norm;
        assert_eq!(floats_staged_for_a_token(Kernels::Tuned), vectors);
        let matrices = (LAYERS * (4 * width + 2 * INNER) + VOCABULARY) * width;
        assert!(floats_staged_for_a_token(Kernels::Portable) > vectors + matrices);
    });
}

#[test]
fn ascend_stages_no_table_to_look_up_a_chosen_token() {
    on_emulator("a2", || {
        let Some(devices) = open_or_skip(&["acl"]) else { return };
        let width = 68;
        let model = load(Kernels::Tuned, &Tiny::shaped(Dtype::F32, width, 2).save(), &devices);
        let staged_for = |count| {
            let before = devices[0].staged_bytes();
            model.generate(&[1], count, |_| ()).unwrap();
            (devices[0].staged_bytes() - before) as usize
        };
        staged_for(1);
        let for_a_step = staged_for(2) - staged_for(1);
        assert!(
            (1..VOCABULARY * width * size_of::<f32>() / 2).contains(&for_a_step),
            "{for_a_step}"
        );
    });
}

#[test]
fn a_token_is_one_replay_and_the_next_is_queued_before_it_is_read() {
    let (folder, device) = (Tiny::new(Dtype::F32).save(), hal_runtime::host::open().unwrap());
    let model = load(Kernels::Tuned, &folder, std::slice::from_ref(&device));
    let (mut profiler, mut replays) = (Some(device.start_profile().unwrap()), Vec::new());
    let count_replays = |_| {
        let so_far = profiler.replace(device.start_profile().unwrap()).unwrap().finish().unwrap();
        replays.push(so_far.range("decode").map_or(0, |entry| entry.count));
    };
    model.generate(&[1, 2], 4, count_replays).unwrap();
    // The first token comes from the prompt, and no step follows the last.
    assert_eq!(replays, [1, 1, 1, 0]);
}

#[test]
fn comes_close_on_an_ascend_that_multiplies_in_f16() {
    on_emulator("310p", || {
        let Some(devices) = open_or_skip(&["acl"]) else { return };
        compare_within(0.02, Kernels::Tuned, &Tiny::new(Dtype::F32), &devices, &[3, 1]);
    });
}

#[test]
fn matches_on_opencl() {
    check(Kernels::Tuned, &["opencl"]);
}

#[test]
fn matches_on_wgpu() {
    check(Kernels::Tuned, &["wgpu"]);
}

#[test]
fn matches_across_opencl_and_host() {
    check(Kernels::Tuned, &["opencl", "host"]);
}

#[test]
fn matches_across_host_wgpu_and_opencl() {
    check(Kernels::Tuned, &["host", "wgpu", "opencl"]);
}

/// The host with other limits.
struct Limited(Arc<dyn Device>, Properties);

// SAFETY: everything comes from the host, and only a limit is lower.
unsafe impl Device for Limited {
    fn properties(&self) -> &Properties {
        &self.1
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        self.0.allocator(kind)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        self.0.create_stream(options)
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        self.0.load(source, code)
    }
}

#[test]
fn matches_where_the_embedding_is_too_large_to_bind() {
    let host = Host.open(0).unwrap();
    let mut properties = host.properties().clone();
    properties.limits.max_binding = 100_004;
    let limited = DeviceHandle::new(Arc::new(Limited(host, properties))).unwrap();
    compare(
        Kernels::Tuned,
        &Tiny::new(Dtype::F16),
        &[limited, hal_runtime::host::open().unwrap()],
        &[3, 1],
    );
}

#[test]
fn generating_again_takes_nothing_from_the_driver_and_leaves_nothing_behind() {
    let (folder, device) = (Tiny::new(Dtype::F32).save(), hal_runtime::host::open().unwrap());
    let model = load(Kernels::Tuned, &folder, std::slice::from_ref(&device));
    let run = || {
        let tokens = model.generate(&[1, 2, 3], 4, |_| ()).unwrap();
        let stats = device.memory_stats(MemoryKind::Device);
        (tokens, stats.live, stats.driver_allocations)
    };
    assert_eq!(run(), run());
}

#[test]
fn a_refused_feed_leaves_the_sequence_as_it_was() {
    let folder = Tiny::new(Dtype::F32).save();
    let model = load(Kernels::Tuned, &folder, &[hal_runtime::host::open().unwrap()]);
    let mut sequence = model.sequence(2).unwrap();
    for (tokens, cause) in [(&[][..], "empty"), (&[1, 2, 3], "room"), (&[1, 9999], "vocabulary")] {
        assert!(sequence.feed(tokens).unwrap_err().to_string().contains(cause));
    }
    assert_eq!(sequence.feed(&[1, 2]).unwrap(), model.sequence(2).unwrap().feed(&[1, 2]).unwrap());
}

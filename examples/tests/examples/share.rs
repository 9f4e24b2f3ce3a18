//! The model split across the ranks of a communicator.

use std::thread;

use hal_collective::Communicator;
use hal_examples::gpt2::{Checkpoint, Gpt2, LoadOptions, Source};
use hal_runtime::{DeviceHandle, MemoryKind};
use safetensors::Dtype;
use tempfile::TempDir;

use crate::command::on_host;
use crate::common::{on_emulator, open_or_skip};
use crate::tiny::{Tiny, VOCABULARY};

fn load(folder: &TempDir, rank: &Communicator) -> anyhow::Result<Gpt2> {
    let source = Source::new(folder.path().to_str().unwrap())?;
    // SAFETY: the test writes no more to its own folder.
    let checkpoint = unsafe { Checkpoint::map(rank.device(), &source.weight_files()?) }?;
    let options = LoadOptions::default().shared_among(rank);
    Gpt2::load_with(source.config()?, &checkpoint, &[rank.device().clone()], options)
}

#[test]
fn a_share_on_another_device_is_refused() {
    let folder = Tiny::new(Dtype::F32).save();
    let source = Source::new(folder.path().to_str().unwrap()).unwrap();
    let devices = [(); 2].map(|()| hal_runtime::open("host").unwrap());
    let ranks = Communicator::local(&devices[..1]).unwrap();
    // SAFETY: the test writes no more to its own folder.
    let checkpoint = unsafe { Checkpoint::map(&devices[0], &source.weight_files().unwrap()) };
    let options = LoadOptions::default().shared_among(&ranks[0]);
    let loaded = Gpt2::load_with(source.config().unwrap(), &checkpoint.unwrap(), &devices, options);
    assert!(loaded.is_err_and(|error| error.to_string().contains("its communicator's device")));
}

/// Every rank must have the logits of plain Rust, and the same bits as the others.
fn compare(tiny: &Tiny, devices: &[DeviceHandle]) {
    // Tokens from the first, a middle and the last rank's rows.
    let (folder, tokens) = (tiny.save(), [0, VOCABULARY as u32 - 1, 1600, 1601, 7]);
    let run = |rank: Communicator| {
        let model = load(&folder, &rank).unwrap();
        let mut sequence = model.sequence(tokens.len()).unwrap();
        sequence.feed(&tokens[..4]).unwrap();
        (sequence.feed(&tokens[4..]).unwrap(), model.generate(&tokens, 3, |_| ()).unwrap())
    };
    let results: Vec<_> = thread::scope(|scope| {
        let ranks = Communicator::local(devices).unwrap().into_iter();
        let threads: Vec<_> = ranks.map(|rank| scope.spawn(|| run(rank))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(results.iter().all(|result| *result == results[0]));
    let (logits, expected) = (&results[0].0, tiny.logits(&tiny.states(&tokens)[4]));
    assert_eq!(logits.len(), VOCABULARY);
    for (token, (got, want)) in logits.iter().zip(expected).enumerate() {
        assert!((f64::from(*got) - want).abs() < 1e-4, "token {token}: {got}, not {want}");
    }
}

#[test]
fn matches_with_1_to_3_ranks_on_the_host() {
    let host = hal_runtime::open("host").unwrap();
    (1..=3).for_each(|size| compare(&Tiny::new(Dtype::F32), &vec![host.clone(); size]));
    let mut untied = Tiny { misalignment: 1, ..Tiny::new(Dtype::F16) };
    untied.config["tie_word_embeddings"] = false.into();
    compare(&untied, &[host.clone(), host]);
}

#[test]
fn matches_with_a_backend_for_each_rank() {
    on_emulator("a2", || {
        let Some(devices) = open_or_skip(&["acl", "opencl", "wgpu"]) else { return };
        compare(&Tiny::new(Dtype::BF16), &devices);
    });
}

#[test]
fn a_rank_loads_only_its_share() {
    let folder = Tiny::new(Dtype::F32).save();
    let loaded = |size| {
        let devices: Vec<_> = (0..size).map(|_| hal_runtime::host::open().unwrap()).collect();
        let rank = Communicator::local(&devices).unwrap().remove(0);
        load(&folder, &rank).map(|_model| devices[0].memory_stats(MemoryKind::Device).live)
    };
    // The positions and the norms are not split.
    assert!(loaded(3).unwrap() * 100 < loaded(1).unwrap() * 36);
    assert!(loaded(4).unwrap_err().to_string().contains("3 heads over 4 ranks"));
}

#[cfg(not(feature = "mpi"))]
#[test]
fn the_command_names_the_missing_feature() {
    let folder = Tiny::new(Dtype::F32).save();
    crate::command::assert_refused(on_host(&folder, "a", 1).arg("--mpi"), "the feature `mpi`");
}

#[cfg(feature = "mpi")]
#[test]
fn the_command_prints_once_under_mpi_and_ends_after_an_error() {
    use crate::common::{stdout_of, under_mpirun};

    let folder = Tiny::new(Dtype::F32).save();
    let alone = stdout_of(&mut on_host(&folder, "hal", 4));
    for (size, options) in [(2, &[][..]), (3, &["--portable"])] {
        let mut job = under_mpirun(size, on_host(&folder, "hal", 4).args(options));
        assert_eq!(stdout_of(&mut job), alone);
    }
    // Only the second rank fails, while the first waits for it.
    let mut job = under_mpirun(2, on_host(&folder, "hal", 4).args(["--device", "abacus"]));
    crate::command::assert_refused(&mut job, "abacus");
}

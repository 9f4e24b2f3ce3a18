//! The real model against what transformers computes. It downloads 353 MB once.
//!
//! `cargo test --release -p hal-examples --test reference`

mod common;

use hal_examples::gpt2::{Checkpoint, Gpt2, LoadOptions, Source};
use serde::Deserialize;
use std::sync::Mutex;

#[derive(Deserialize)]
struct Reference {
    model: String,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    prompt: String,
    prompt_ids: Vec<u32>,
    generated_ids: Vec<u32>,
    generated_text: String,
    first_step_top5: Vec<Logit>,
}

#[derive(Deserialize)]
struct Logit {
    id: usize,
    logit: f32,
}

#[derive(Deserialize)]
struct Report {
    generated_ids: Vec<u32>,
    text: String,
}

/// The tests share one download, and each can use every core.
static TURN: Mutex<()> = Mutex::new(());

fn check(backends: &[&str]) {
    let _turn = TURN.lock();
    compare(backends, false);
}

fn compare(backends: &[&str], is_portable: bool) {
    let Some(devices) = common::open_or_skip(backends) else { return };
    let reference: Reference = serde_json::from_str(include_str!("reference.json")).unwrap();
    let source = Source::new(&reference.model).unwrap();
    let tokenizer = source.tokenizer().unwrap();
    // SAFETY: the hub's cache never changes a file.
    let checkpoint = unsafe { Checkpoint::map(&devices[0], &source.weight_files().unwrap()) };
    let options = LoadOptions::default().portable(is_portable);
    let model =
        Gpt2::load_with(source.config().unwrap(), &checkpoint.unwrap(), &devices, options).unwrap();

    for case in &reference.cases {
        assert_eq!(tokenizer.encode(&case.prompt).unwrap(), case.prompt_ids);
        let logits = model.sequence(case.prompt_ids.len()).unwrap().feed(&case.prompt_ids).unwrap();
        for Logit { id, logit } in &case.first_step_top5 {
            assert!((logits[*id] - logit).abs() < 2e-3, "token {id}: {} for {logit}", logits[*id]);
        }

        for path in [None, Some("--no-graph")] {
            let mut command = common::gpt2(backends, &case.prompt, case.generated_ids.len());
            command.args(is_portable.then_some("--portable")).args(path);
            let report: Report =
                serde_json::from_str(&common::stdout_of(command.arg("--json"))).unwrap();
            assert_eq!(
                report.generated_ids, case.generated_ids,
                "{path:?} after {:?}",
                case.prompt
            );
            assert_eq!(report.text, case.generated_text);
        }
    }
}

#[test]
fn on_host() {
    check(&["host"]);
}

#[test]
fn on_host_without_tuned_code() {
    let _turn = TURN.lock();
    compare(&["host"], true);
}

#[test]
fn on_ascend() {
    let _turn = TURN.lock();
    common::on_emulator("a2", || compare(&["acl"], false));
}

#[test]
fn on_opencl() {
    check(&["opencl"]);
}

#[test]
fn on_wgpu() {
    check(&["wgpu"]);
}

#[test]
fn split_across_host_and_opencl() {
    check(&["host", "opencl"]);
}

#[test]
fn split_across_opencl_and_wgpu() {
    check(&["opencl", "wgpu"]);
}

#[cfg(feature = "mpi")]
#[test]
fn split_across_the_ranks_of_a_job() {
    let _turn = TURN.lock();
    let reference: Reference = serde_json::from_str(include_str!("reference.json")).unwrap();
    let jobs = [
        (2, &["host"][..]),
        (3, &["host"]),
        (2, &["acl", "host"]),
        (3, &["host", "opencl", "wgpu"]),
    ];
    for (ranks, backends) in jobs {
        let drivers: Vec<_> = backends.iter().copied().filter(|name| *name != "acl").collect();
        for case in common::open_or_skip(&drivers).map_or(&[][..], |_| &reference.cases) {
            let mut gpt2 = common::gpt2(backends, &case.prompt, case.generated_ids.len());
            let output = common::stdout_of(&mut common::under_mpirun(ranks, gpt2.arg("--json")));
            let report: Report = serde_json::from_str(&output).unwrap();
            assert_eq!(report.generated_ids, case.generated_ids, "{ranks} ranks on {backends:?}");
        }
    }
}

//! The `gpt2` command's output and errors.

use std::fs;
use std::process::Command;

use safetensors::Dtype;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{gpt2, stdout_of};
use crate::tiny::{CONTEXT, LAYERS, Tiny, text_of};

pub(crate) fn on_host(folder: &TempDir, prompt: &str, tokens: usize) -> Command {
    let mut command = gpt2(&["host"], prompt, tokens);
    command.arg("--model").arg(folder.path());
    command
}

#[track_caller]
pub(crate) fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{message}");
    assert!(message.contains(cause), "{cause:?} is not in {message:?}");
}

#[test]
fn prints_the_greedy_continuation() {
    let tiny = Tiny::new(Dtype::F32);
    let (folder, mut tokens) = (tiny.save(), vec![7, 0, 11]);
    for _ in 0..4 {
        let logits = tiny.logits(&tiny.states(&tokens).pop().unwrap());
        tokens.push((0..).zip(logits).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0);
    }
    for count in [0, 1, 4] {
        let output = stdout_of(on_host(&folder, "hal", count).arg("--json"));
        let (report, new): (Value, _) = (output.parse().unwrap(), &tokens[3..3 + count]);
        assert_eq!(report["generated_ids"], json!(new));
        assert_eq!(report["text"], new.iter().copied().map(text_of).collect::<String>());
        assert_eq!(report["tokens_per_second"].as_f64().unwrap() > 0.0, count > 0);
    }
    let text: String = tokens.into_iter().map(text_of).collect();
    for options in [&["--device", "host"][..], &["--portable"], &["--no-graph"]] {
        assert_eq!(stdout_of(on_host(&folder, "hal", 4).args(options)), format!("{text}\n"));
    }
}

#[test]
fn refuses_bad_requests() {
    let folder = Tiny::new(Dtype::F32).save();
    assert_refused(&mut on_host(&folder, "", 1), "the prompt is empty");
    assert_refused(&mut on_host(&folder, "ab", CONTEXT - 1), "context of 72");
    assert_refused(&mut on_host(&folder, "ab", usize::MAX), "context of 72");
    assert_refused(on_host(&folder, "a", 1).args(["--device", "abacus"]), "abacus");
    let too_many = ["--device", "host"].repeat(LAYERS);
    assert_refused(on_host(&folder, "a", 1).args(too_many), "3 layers over 4 devices");
    let absent = folder.path().join("absent");
    assert_refused(gpt2(&["host"], "a", 1).arg("--model").arg(absent), "neither a folder");
}

#[test]
fn names_a_missing_or_damaged_file() {
    let folder = Tiny::new(Dtype::F32).save();
    for name in ["config.json", "vocab.json", "model.safetensors"] {
        let path = folder.path().join(name);
        let whole = fs::read(&path).unwrap();
        for len in [whole.len() - 1, 20, 0] {
            fs::write(&path, &whole[..len]).unwrap();
            assert_refused(&mut on_host(&folder, "a", 1), name);
        }
        fs::remove_file(&path).unwrap();
        assert_refused(&mut on_host(&folder, "a", 1), name);
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn refuses_a_checkpoint_that_is_not_what_it_says() {
    let refused = |cause: &str, spoil: fn(&mut Tiny)| {
        let mut tiny = Tiny::new(Dtype::F32);
        spoil(&mut tiny);
        assert_refused(&mut on_host(&tiny.save(), "a", 1), cause);
    };
    refused("\"bert\"", |tiny| tiny.config["model_type"] = "bert".into());
    refused("n_head is 0", |tiny| tiny.config["n_head"] = 0.into());
    refused("not a multiple", |tiny| tiny.config["n_head"] = 4.into());
    refused("swish", |tiny| tiny.config["activation_function"] = "swish".into());
    refused("wpe.weight has shape [72, 45]", |tiny| tiny.config["n_positions"] = 80.into());
    refused("lack h.3.", |tiny| tiny.config["n_layer"] = 4.into());
    refused("holds I32", |tiny| tiny.dtype = Dtype::I32);
    refused("damaged", |tiny| tiny.tensors.get_mut("ln_f.bias").unwrap().1[0] = f32::NAN);
}

//! `hal alloc-replay`, and the pool's targets on real traces.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::NamedTempFile;

/// Name, allocations, peak live bytes, and peak reserved bytes in the model of PyTorch.
const TRACES: [(&str, u64, u64, u64); 3] = [
    ("gpt2-decode", 40_012, 400_786_348, 442_499_072),
    ("bert-varlen", 9_360, 412_563_808, 534_773_760),
    ("resnet-train", 9_508, 530_704_288, 738_197_504),
];

/// The command, with the emulator as its Ascend driver.
fn hal() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hal"));
    command
        .env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap())
        .env_remove("HAL_ALLOC_TRACE");
    command
}

fn replay(file: &Path, device: &str) -> Command {
    let mut command = hal();
    command.arg("alloc-replay").arg(file).args(["--json", "--device", device]);
    command
}

fn json(command: &mut Command) -> Value {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    serde_json::from_slice(&stdout).unwrap()
}

fn file_with(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

#[test]
fn the_pool_meets_its_targets_on_every_device() {
    let listing = json(hal().args(["devices", "--json"]));
    for absent in listing["unavailable"].as_array().unwrap() {
        hal_conformance::skip_without(absent["backend"].as_str().unwrap(), &absent["reason"]);
    }
    for (name, requests, live, pytorch) in TRACES {
        let packed = format!("{}/tests/traces/{name}.csv.gz", env!("CARGO_MANIFEST_DIR"));
        let unpacked = flate2::read::GzDecoder::new(std::fs::File::open(packed).unwrap());
        let file = file_with(&std::io::read_to_string(unpacked).unwrap());
        for device in listing["devices"].as_array().unwrap() {
            let id = device["id"].as_str().unwrap();
            let mut runs = vec![(replay(file.path(), id), 125)];
            if device["capabilities"]["grow_in_place"] == "native" {
                runs[0].0.arg("--segments");
                runs.push((replay(file.path(), id), 115));
            }
            for (mut command, percent) in runs {
                let report = json(&mut command);
                println!("{name}: {report}");
                let figure = |key| report[key].as_u64().unwrap();
                assert_eq!((figure("requests"), figure("peak_live")), (requests, live));
                assert!((live..pytorch).contains(&figure("peak_reserved")));
                assert!(figure("peak_reserved") * 100 <= live * percent);
                assert!((1..=requests * 3 / 100).contains(&figure("driver_allocations")));
            }
        }
    }
}

#[test]
fn a_recording_of_a_replay_is_the_same_trace() {
    let trace =
        "op,id,bytes\nalloc,0,100\nalloc,1,70000\nfree,0,100\nalloc,2,3\nfree,2,3\nfree,1,70000\n";
    let (file, recorded) = (file_with(trace), file_with(""));
    let report = json(replay(file.path(), "host").env("HAL_ALLOC_TRACE", recorded.path()));
    assert_eq!(report["peak_live"], 70_100);
    assert_eq!(std::fs::read_to_string(&recorded).unwrap(), trace);
}

#[test]
fn a_row_that_cannot_be_replayed_gets_its_line() {
    for (row, cause) in
        [("free,7,8", "not allocated"), ("alloc,7,999999999999999", "909.5 TiB: too large")]
    {
        let file = file_with(&format!("op,id,bytes\nalloc,0,8\n{row}\n"));
        let output = replay(file.path(), "host").output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert!(message.contains("line 3: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_file_saved_by_another_program_is_the_same_trace() {
    let plain = "op,id,bytes,note\nalloc,é,70123,größe\nalloc,b,4096,\nfree,é,70123,\nalloc,c,8,\n";
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{FEFF}{text}").encode_utf16().flat_map(order).collect()
    };
    let german = plain.replace(',', ";").replace("70123", "70.123").replace('\n', "\r\n");
    let files = [
        plain.into(),
        format!("\u{FEFF}{plain}\u{1A}").into_bytes(),
        format!("Allocations\rsep=|\r\r{}", plain.replace(',', "|").replace('\n', "\r")).into(),
        utf16(&plain.replace(',', "\t"), u16::to_le_bytes),
        utf16(plain.trim_end(), u16::to_be_bytes),
        // Latin-1.
        german.chars().map(|letter| u8::try_from(letter).unwrap()).collect(),
    ];
    for bytes in files {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        let report = json(&mut replay(file.path(), "host"));
        assert_eq!([&report["requests"], &report["peak_live"]], [3, 74_219], "{bytes:?}");
    }
}

#[test]
fn a_compressed_file_is_refused_with_the_cause() {
    let packed = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/traces/bert-varlen.csv.gz");
    let output = replay(packed.as_ref(), "host").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("compressed"));
}

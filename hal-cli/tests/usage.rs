//! What the subcommands share: how they take devices, how their output reads, and completions.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

const MANUAL: &str = include_str!("../../docs/command.md");

/// The manual's code blocks in one language.
fn blocks(language: &str) -> Vec<&'static str> {
    let all = MANUAL.split("```").skip(1).step_by(2);
    all.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// A working directory with the files that the manual's examples use.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let slice = r#"{"ph": "X", "cat": "command", "name": "saxpy", "dur": 12.5}"#;
    for (name, text) in [
        ("saxpy.wgsl", blocks("wgsl")[0]),
        ("run.csv", blocks("csv")[0]),
        ("trace.json", &format!("[{slice}]")),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// The command, with the emulator as its Ascend driver.
fn hal(folder: &TempDir, line: &str) -> Command {
    let mut hal = Command::new(env!("CARGO_BIN_EXE_hal"));
    hal.env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap()).env_remove("HAL_DEVICE");
    hal.current_dir(folder).args(line.split_whitespace());
    hal
}

/// The standard output and error of a run that must end with `status`.
fn output(command: &mut Command, status: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}\n{err}");
    (out, err)
}

#[track_caller]
fn assert_fits(text: &str) {
    assert!(text.lines().all(|line| line.width() <= 100), "{text}");
}

#[test]
#[cfg(feature = "acl")]
fn every_subcommand_takes_a_device_as_a_word_or_a_flag() {
    let folder = folder();
    let run = "run saxpy.wgsl --groups 1 --arg params=1,1 --arg x=1 --arg y=1";
    let suite = "conformance --filter copy::uploads";
    for line in ["devices", "check saxpy.wgsl", run, "alloc-replay run.csv", suite] {
        for device in ["npu:1", "--device npu:1"] {
            let (out, _) = output(&mut hal(&folder, &format!("{line} {device}")), 0);
            assert!(out.contains("acl:1") && !out.contains("acl:0"), "{line} {device}: {out}");
        }
    }
    // These two take long on a real device, so one that does not exist shows what they were given.
    for device in ["abacus", "--device abacus"] {
        let (_, err) = output(&mut hal(&folder, &format!("bench {device}")), 2);
        assert!(err.contains("\"abacus\" is not"), "{err}");
        let (out, _) = output(&mut hal(&folder, &format!("report --out /dev/stdout {device}")), 1);
        assert_eq!(out.parse::<Value>().unwrap()["devices"][0]["selector"], "abacus");
    }
    let (_, err) = output(&mut hal(&folder, "alloc-replay run.csv host --device acl"), 2);
    assert!(err.contains("cannot be used with"), "{err}");
}

#[test]
fn a_named_device_is_described_once_and_as_in_the_whole_list() {
    let folder = folder();
    let devices = |line| {
        let mut report: Value = output(&mut hal(&folder, line), 0).0.parse().unwrap();
        report["devices"][0]["memory"]["free"].take();
        report["devices"].as_array().unwrap().clone()
    };
    assert_eq!(devices("devices --json cpu --device host:0"), devices("devices --json")[..1]);
}

#[test]
fn the_table_has_units_and_the_json_has_exact_numbers() {
    let folder = folder();
    let (table, _) = output(&mut hal(&folder, "devices host"), 0);
    let cell = |key| table.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim();
    assert_eq!(
        ["max_items", "max_groups z", "max_shared_bytes", "alignment", "max_group_items"].map(cell),
        ["unlimited", "unlimited", "1.0 MiB", "64 B", "1,024"]
    );
    assert!(cell("max_allocation").ends_with("iB"), "{table}");

    let json: Value = output(&mut hal(&folder, "devices host --json"), 0).0.parse().unwrap();
    let limits = &json["devices"][0]["limits"];
    assert_eq!([&limits["max_items"], &limits["max_shared_bytes"]], [i64::MAX, 1 << 20]);
}

/// With PoCL and lavapipe there are five devices.
#[test]
fn tables_fit_with_every_device_and_with_long_names() {
    let folder = folder();
    let name = "重み_größe".repeat(20);
    fs::write(folder.path().join("long.wgsl"), blocks("wgsl")[0].replace("params", &name)).unwrap();
    for line in ["devices", "conformance --list", "check long.wgsl"] {
        assert_fits(&output(&mut hal(&folder, line), 0).0);
    }
}

#[test]
#[cfg(feature = "acl")]
fn an_absent_backend_takes_one_line_that_leads_to_the_details() {
    let folder = folder();
    let run = |line, status| {
        output(hal(&folder, line).env("HAL_ACL_LIBRARY", "/nowhere/libabsent.so"), status)
    };
    let (out, _) = run("devices", 0);
    assert_fits(&out);
    let lines: Vec<_> = out.lines().filter(|line| line.contains("acl")).collect();
    let [line] = lines[..] else { panic!("{out}") };
    assert!(line.starts_with("acl is unavailable: ") && line.ends_with("(see `hal devices acl`)"));
    for details in [run("devices acl", 2).1, run("devices --json", 0).0] {
        assert!(details.contains("/nowhere/libabsent.so"), "{details}");
    }
}

#[test]
fn each_shell_has_a_script() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let (script, _) = output(&mut hal(&folder(), &format!("completions {shell}")), 0);
        assert!(script.contains("alloc-replay") && script.contains("segments"), "{script}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn bash_completes_subcommands_and_options() {
    let (script, _) = output(&mut hal(&folder(), "completions bash"), 0);
    for (words, expected) in
        [("hal conf", "conformance\n"), ("hal alloc-replay --s", "--segments\n")]
    {
        let complete = format!(
            "{script}
             COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _hal hal ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(output(Command::new("bash").args(["-c", &complete]), 0).0, expected);
    }
}

/// Figures differ between machines, so a line of output only has to start with the same word.
#[test]
fn the_manuals_examples_print_what_it_shows() {
    let folder = folder();
    let examples = blocks("console");
    assert!(examples.len() >= 7);
    for example in examples {
        let example = example.replace("\\\n", "");
        let (line, shown) = example.strip_prefix("$ hal ").unwrap().split_once('\n').unwrap();
        let (out, _) = output(hal(&folder, line).env_remove("HAL_ACL_LIBRARY"), 0);
        assert_fits(&out);
        if line.starts_with("check") {
            assert_eq!(out, shown);
        }
        let mut printed = out.lines().filter_map(|line| line.split_whitespace().next());
        let first_words = shown.lines().filter_map(|line| line.split_whitespace().next());
        for word in first_words.filter(|word| word.starts_with(char::is_alphabetic)) {
            assert!(printed.any(|it| it == word), "hal {line} lacks {word:?}:\n{out}");
        }
    }
}

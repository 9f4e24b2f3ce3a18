//! `hal conformance`, and what a new process finds.

use std::process::Command;

use serde_json::{Value, json};

/// The command, where no driver can be found.
fn hal(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hal"));
    let drivers = [
        "HAL_ACL_LIBRARY",
        "HAL_OPENCL_LIBRARY",
        "OCL_ICD_VENDORS",
        "VK_ICD_FILENAMES",
        "VK_DRIVER_FILES",
    ];
    command.envs(drivers.map(|name| (name, "/nowhere/absent"))).env("WGPU_BACKEND", "vulkan");
    command.args(args).env_remove("HAL_REQUIRE");
    command
}

/// The standard output and error of a run that must end with `status`.
fn output(command: &mut Command, status: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}\n{err}");
    (out, err)
}

fn json(command: &mut Command, status: i32) -> Value {
    serde_json::from_str(&output(command, status).0).unwrap()
}

/// The `ocl` crate has panicked when no driver was installed.
#[test]
fn absent_drivers_are_named_without_a_panic() {
    let (out, err) = output(&mut hal(&["conformance", "--filter", "copy::uploads"]), 0);
    // A panic that is caught still prints. CI also runs a build that aborts on panic.
    assert!(!err.contains("panicked"), "{err}");
    for backend in ["acl", "opencl", "wgpu"] {
        assert!(out.contains(&format!("{backend} is unavailable: ")), "{out}");
    }
    assert!(out.contains("AREA   host:0\ncopy   1 passed\ntotal  1 passed\n"), "{out}");
}

/// Asking about memory before any other call has gone wrong in llama.cpp.
#[test]
fn memory_is_known_in_a_new_process() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hal"));
    command
        .args(["devices", "--json"])
        .env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
    let listing = json(&mut command, 0);
    assert_eq!(listing["devices"][0]["id"], "host:0");
    for device in listing["devices"].as_array().unwrap() {
        let [free, total] = ["free", "total"].map(|figure| device["memory"][figure].as_u64());
        assert!(
            total != Some(0) && free.zip(total).is_none_or(|(free, total)| free <= total),
            "{device}"
        );
    }
}

#[test]
fn json_and_junit_hold_each_case() {
    let folder = tempfile::tempdir().unwrap();
    let junit = folder.path().join("report.xml");
    let mut command =
        hal(&["conformance", "CPU", "host:0", "--json", "--light", "--filter", "overlapping"]);
    let report = json(command.arg("--junit").arg(&junit), 0);
    let [device] = &report["devices"].as_array().unwrap()[..] else { panic!("{report}") };
    let counts = ["id", "passed", "failed", "skipped"].map(|field| &device[field]);
    assert_eq!(json!(counts), json!(["host:0", 2, 0, 1]));
    assert_eq!(device["cases"][1]["reason"], "too heavy for a light run");
    assert_eq!(std::fs::read_to_string(junit).unwrap().matches("<testcase ").count(), 3);
}

#[test]
fn the_list_gives_rules() {
    let (out, _) = output(&mut hal(&["conformance", "--list", "--filter", "copy::uploads"]), 0);
    assert_eq!(out, "copy::uploads  3.1\n");
}

#[test]
fn wrong_use_names_its_cause() {
    for (args, cause) in [
        (&["quantum"][..], "host:0"),
        (&["host:7"], "host:7"),
        (&["acl"], "unavailable"),
        (&["--filter", "no such case"], "no case matches"),
        (&["--programs", "-1"], "-1"),
        (&["--binary", "/nowhere/kernels.o"], "kernels.o"),
        (&["--junit", "/nowhere/report.xml"], "report.xml"),
    ] {
        let (_, err) = output(hal(&["conformance"]).args(args), 2);
        assert!(err.contains(cause), "{args:?}: {err}");
    }
    let (_, err) = output(hal(&["conformance"]).env("HAL_REQUIRE", "host, Ascend"), 2);
    assert!(err.contains("HAL_REQUIRE lists acl"), "{err}");
}

#[cfg(feature = "acl")]
#[test]
fn a_supplied_binary_is_used_and_a_failed_case_gives_status_1() {
    let binary = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&binary, "these are no kernels").unwrap();
    let mut command = hal(&["conformance", "acl", "--filter", "launch::saxpy", "--binary"]);
    command.arg(binary.path()).env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
    let (out, _) = output(&mut command, 1);
    assert!(out.contains("FAILED on acl:0: launch::saxpy") && out.contains("rule 6.2: "), "{out}");
}

/// Streams and files that fail, and runs that are cut short.
#[cfg(target_os = "linux")]
mod outputs {
    use std::fs::{self, File};
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::Stdio;

    use super::*;

    const ONE_CASE: [&str; 4] = ["conformance", "host", "--filter", "copy::uploads"];

    fn full() -> Stdio {
        File::options().write(true).open("/dev/full").unwrap().into()
    }

    fn broken_pipe() -> Stdio {
        std::io::pipe().unwrap().1.into()
    }

    /// The command, started by a shell after `setup`.
    fn after(setup: &str, command: &Command) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup}; exec \"$@\""), "sh"]);
        shell.arg(command.get_program()).args(command.get_args());
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell
    }

    #[test]
    fn an_unwritable_standard_error_changes_no_status() {
        for (args, status) in [
            (&["conformance", "abacus"][..], 2),
            (&["alloc-replay", "/nowhere/trace.csv"], 2),
            (&["bench", "abacus"], 2),
            (&["devices", "--abacus"], 2),
            (&["devices"], 0),
        ] {
            output(hal(args).stderr(full()), status);
            output(hal(args).stderr(broken_pipe()), status);
            output(&mut after("exec 2>&-", &hal(args)), status);
        }
    }

    #[test]
    fn a_full_standard_output_is_an_error_and_an_unread_one_is_not() {
        let trace = tempfile::NamedTempFile::new().unwrap();
        fs::write(&trace, "op,id,bytes\nalloc,0,8\n").unwrap();
        let replay = ["alloc-replay", "--device", "host", trace.path().to_str().unwrap()];
        for args in [&["devices", "--json"][..], &["conformance", "--list"], &replay, &["--help"]] {
            let (_, err) = output(hal(args).stdout(full()), 2);
            assert!(err.contains("writing to standard output"), "{err}");
            output(hal(args).stdout(full()).stderr(full()), 2);
            output(hal(args).stdout(broken_pipe()), 0);
            output(&mut after("exec >&-", &hal(args)), 0);
        }
    }

    #[test]
    fn a_report_keeps_its_content_until_the_new_one_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (report, link) = (folder.path().join("report.xml"), folder.path().join("link"));
        fs::write(&report, "old").unwrap();
        fs::set_permissions(&report, fs::Permissions::from_mode(0o640)).unwrap();
        symlink("report.xml", &link).unwrap();
        let mut command = hal(&ONE_CASE);
        command.arg("--junit").arg(&link);

        let (_, err) = output(&mut after("trap '' XFSZ; ulimit -f 0", &command), 2);
        assert!(err.contains("writing") && err.contains("link"), "{err}");
        assert_eq!(fs::read_to_string(&report).unwrap(), "old");

        output(command.stdout(full()), 2);
        assert!(fs::read_to_string(&report).unwrap().ends_with("</testsuites>\n"));
        assert_eq!(report.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert!(link.is_symlink() && folder.path().read_dir().unwrap().count() == 2);
    }

    #[test]
    fn an_interrupted_run_leaves_the_folder_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        let (old, new) = (folder.path().join("old.xml"), folder.path().join("new.xml"));
        fs::write(&old, "old").unwrap();
        for report in [&old, &new] {
            // The first thing printed ends the process by a signal, between the run and the report.
            let mut command = hal(&ONE_CASE);
            let mut command = after("ulimit -c 0; ulimit -f 0", command.arg("--junit").arg(report));
            let status = command.stdout(tempfile::tempfile().unwrap()).status().unwrap();
            assert_eq!(status.code(), None);
        }
        assert_eq!(fs::read_to_string(&old).unwrap(), "old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_report_can_go_to_standard_output() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = hal(&ONE_CASE);
        let (piped, _) = output(command.args(["--junit", "/dev/stdout"]), 0);
        output(command.stdout(file.reopen().unwrap()), 0);
        for text in [piped, fs::read_to_string(&file).unwrap()] {
            assert!(text.starts_with("host:0  ") && text.ends_with("</testsuites>\n"), "{text}");
        }
    }

    #[test]
    fn a_bad_report_path_is_refused_before_the_run() {
        let folder = tempfile::tempdir().unwrap();
        symlink("loop", folder.path().join("loop")).unwrap();
        for name in [".", "absent/", "absent/report.xml", "loop", &"long".repeat(100)] {
            let (out, err) = output(hal(&ONE_CASE).arg("--junit").arg(folder.path().join(name)), 2);
            assert!(out.is_empty() && err.contains("creating"), "{name}: {out}{err}");
        }
    }
}

#[test]
fn a_report_has_every_part_and_nothing_personal() {
    let folder = tempfile::tempdir().unwrap();
    let report = |args: &[&str], status| {
        let mut command = hal(&[&["report", "--filter", "copy::uploads"], args].concat());
        command.current_dir(&folder).env("USER", "carol");
        output(command.env("HAL_ACL_LIBRARY", "/home/carol/private work/carol.so"), status);
        std::fs::read_to_string(folder.path().join("hal-report.json")).unwrap()
    };
    let text = report(&[], 0);
    for secret in ["carol", "private work", "nowhere", "uuid", "pci_address"] {
        assert!(!text.contains(secret), "{secret} is in {text}");
    }
    let whole: Value = serde_json::from_str(&text).unwrap();
    let (listing, host) = (&whole["listing"]["result"], &whole["devices"][0]);
    assert_eq!(
        (&listing["devices"][0]["id"], &host["selector"]),
        (&json!("host:0"), &json!("host:0"))
    );
    assert!(listing["unavailable"][0]["reason"].as_str().unwrap().contains("….so"), "{text}");
    assert_eq!(host["conformance"]["result"]["devices"][0]["passed"], 1);
    assert!(host["bench"]["result"]["devices"][0]["launch_ns"].as_f64().unwrap() > 0.0);

    let failed: Value = serde_json::from_str(&report(&["gpu"], 1)).unwrap();
    let suite = &failed["devices"][0]["conformance"];
    assert_eq!((&suite["has_passed"], &suite["result"]), (&json!(false), &Value::Null));
    assert!(suite["log"].as_str().unwrap().contains("no GPU"), "{suite}");
}

//! Builds the C tests in `c/` against the shared library, and runs them on every backend.

#![cfg(target_os = "linux")]

use std::ffi::CStr;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use hal_c::status::{hal_last_error_message, hal_status_t};
use hal_c::{device, library};
use hal_runtime::{Backend, Device, DeviceInfo, Feature, Result};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const HEADER: &str = include_str!("../include/hal.h");

fn shared_library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libhal_c.so")
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// The header's functions, each with its result and its number of parameters.
fn declarations() -> Vec<(&'static str, &'static str, usize)> {
    let declaration = |text: &'static str| {
        let start = text.rfind("\n//").map(|comment| comment + 1)?;
        let (head, params) = text[start..].split_once('\n')?.1.split_once('(')?;
        let (result, name) = head.split_at(head.rfind([' ', '*'])? + 1);
        let count = if params == "void" { 0 } else { params.split(',').count() };
        name.starts_with("hal_").then_some((result.trim(), name, count))
    };
    let exported = HEADER.split("HAL_INLINE_FUNCTIONS").next().unwrap();
    exported.split(");\n").filter_map(declaration).collect()
}

/// A test that passes 0 or null for every argument of every function.
fn null_test() -> String {
    let mut text = String::from("#include \"support.h\"\nTEST(every_function_survives_nulls) {\n");
    for (result, name, count) in declarations() {
        let call = format!("{name}({})", vec!["0"; count].join(", "));
        match result {
            "hal_status_t" if name != "hal_wait_for_background_work" => {
                writeln!(text, "GIVES(INVALID_ARGUMENT, {call});")
            }
            _ => writeln!(text, "{call};"),
        }
        .unwrap();
    }
    text + "}\n"
}

/// Each process builds its own, since a test runner may start several at once.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hal-c");
    let own = shared.join(std::process::id().to_string());
    fs::create_dir_all(&own).unwrap();
    fs::write(own.join("nulls.c"), null_test()).unwrap();
    std::os::unix::fs::symlink(shared_library(), own.join("libhal.so.0")).unwrap();
    let sources = fs::read_dir(format!("{CRATE}/tests/c")).unwrap().map(|it| it.unwrap().path());
    output_of(
        Command::new("cc")
            .args(["-std=c99", "-D_POSIX_C_SOURCE=200809L", "-Wall", "-Werror", "-g", "-pthread"])
            .args([format!("-I{CRATE}/include"), format!("-I{CRATE}/tests/c")])
            .args(sources.filter(|path| path.extension().is_some_and(|it| it == "c")))
            .args(["nulls.c", "./libhal.so.0", "-ldl", "-Wl,-rpath,$ORIGIN", "-o", "tests"])
            .current_dir(&own),
    );
    for name in ["libhal.so.0", "tests"] {
        fs::rename(own.join(name), shared.join(name)).unwrap();
    }
    fs::remove_dir_all(own).unwrap();
    shared.join("tests")
});

fn run_c_tests(backend: &str) {
    let mut command = Command::new(&*PROGRAM);
    if backend == "acl" {
        command.env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
        command.env("ACL_EMULATOR_CHECK_LEAKS", "1");
    } else if let Err(reason) = hal_runtime::open(backend) {
        return hal_conformance::skip_without(backend, reason);
    }
    assert!(output_of(command.arg(backend)).ends_with(" tests passed\n"));
}

#[test]
fn on_the_host() {
    run_c_tests("host");
}

#[test]
fn on_opencl() {
    run_c_tests("opencl");
}

#[test]
fn on_wgpu() {
    run_c_tests("wgpu");
}

#[test]
fn on_the_ascend_emulator() {
    run_c_tests("acl");
}

#[test]
fn the_library_exports_the_headers_functions_and_nothing_else() {
    let symbols =
        output_of(Command::new("nm").args(["-D", "--defined-only"]).arg(shared_library()));
    let mut exported: Vec<_> = symbols.lines().filter_map(|line| line.rsplit(' ').next()).collect();
    let mut declared: Vec<_> = declarations().into_iter().map(|(_, name, _)| name).collect();
    exported.sort_unstable();
    declared.sort_unstable();
    assert_eq!(exported, declared);

    let dynamic = output_of(Command::new("readelf").arg("-d").arg(shared_library()));
    assert!(dynamic.contains("[libhal.so.0]") && dynamic.contains("NODELETE"), "{dynamic}");
}

#[test]
fn the_header_has_the_crates_version_and_every_feature() {
    let version = library::hal_get_version();
    let parts = [version / 1_000_000, version / 1000 % 1000, version % 1000];
    assert_eq!(parts.map(|part| part.to_string()).join("."), env!("CARGO_PKG_VERSION"));
    for feature in Feature::ALL {
        let variant = format!("HAL_FEATURE_{} = ", feature.name().to_uppercase());
        assert!(HEADER.contains(&variant), "hal_feature_t lacks {feature}");
    }
}

struct Broken;

impl Backend for Broken {
    fn name(&self) -> &str {
        "broken"
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        panic!("a zero \0 in the message")
    }

    fn open(&self, _: usize) -> Result<Arc<dyn Device>> {
        unreachable!("it lists no device")
    }
}

#[test]
fn a_panic_becomes_a_status() {
    hal_runtime::register_backend(Broken).unwrap();
    let mut device = std::ptr::dangling_mut();
    // SAFETY: the selector is a string, and so is the message until the next call fails.
    let (status, message) = unsafe {
        let status = device::hal_device_open(c"broken".as_ptr(), Some(&mut device));
        (status, CStr::from_ptr(hal_last_error_message()))
    };
    assert_eq!((status, device), (hal_status_t::HAL_ERROR_INTERNAL, std::ptr::null_mut()));
    assert_eq!(message, c"the library panicked: a zero \\0 in the message");
}

//! What both test programs need.

use std::process::Command;

use hal_runtime::{DeviceHandle, ErrorKind};

/// The devices of these backends. A missing one is left out, unless `HAL_REQUIRE` lists it.
pub(crate) fn open_available(backends: &[&str]) -> Vec<DeviceHandle> {
    let open = |backend: &&str| match hal_runtime::open(backend) {
        Ok(device) => Some(device),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unavailable, "{backend}: {error}");
            hal_conformance::skip_without(backend, error);
            None
        }
    };
    backends.iter().filter_map(open).collect()
}

/// Whether this process is one that a test has started.
pub(crate) fn is_child() -> bool {
    std::env::var_os("HAL_TEST_IS_CHILD").is_some()
}

/// Completes a command that ends with this program, so that it runs the calling test as a child.
/// That sees Ascend's emulator, which fails it after a violation.
pub(crate) fn as_child(command: &mut Command) -> &mut Command {
    let thread = std::thread::current();
    command.args([thread.name().unwrap(), "--exact", "--nocapture", "--include-ignored"]);
    command.env("HAL_TEST_IS_CHILD", "1").env("ACL_EMULATOR_DELAY_US", "100");
    command.env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap())
}

/// Runs a child, whose test must pass in so many processes.
pub(crate) fn expect_passes(command: &mut Command, processes: usize) {
    let output = command.output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{out}\n{errors}", output.status);
    assert_eq!(out.matches("1 passed").count(), processes, "{out}");
}

//! Finding devices and running programs, for both test binaries.

use std::process::Command;
use std::time::Duration;

use hal_runtime::{DeviceHandle, ErrorKind};

/// The devices of these backends. If one is missing the test is skipped, unless `HAL_REQUIRE`
/// lists that backend.
pub(crate) fn open_or_skip(backends: &[&str]) -> Option<Vec<DeviceHandle>> {
    let open = |backend: &&str| match hal_runtime::open(backend) {
        Ok(device) => Some(device),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unavailable, "{backend}: {error}");
            hal_conformance::skip_without(backend, error);
            None
        }
    };
    backends.iter().map(open).collect()
}

/// Puts Ascend's emulator in a command's view. A violation or a leak then fails the command.
pub(crate) fn with_emulator(command: &mut Command) -> &mut Command {
    command.env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
    command.env("ACL_EMULATOR_CHECK_LEAKS", "1")
}

/// Runs `body` as the calling test, in a process that sees that profile of the emulator.
pub(crate) fn on_emulator(profile: &str, body: impl FnOnce()) {
    const IS_CHILD: &str = "HAL_TEST_IS_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        body();
        // The leak check must come after the last release.
        return assert!(hal_runtime::wait_for_background_work(Duration::from_secs(60)));
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env(IS_CHILD, "1").env("ACL_EMULATOR_PROFILE", profile);
    assert!(stdout_of(with_emulator(&mut command)).contains("running 1 test"));
}

/// What a command that must succeed prints.
pub(crate) fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The `gpt2` command.
pub(crate) fn gpt2(devices: &[&str], prompt: &str, tokens: usize) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command.args(devices.iter().flat_map(|device| ["--device", device]));
    command.args(["--prompt", prompt, "--tokens", &tokens.to_string()]);
    command
}

/// That `gpt2` command as a job of Open MPI, in shared memory and with the emulator in view.
#[cfg(feature = "mpi")]
pub(crate) fn under_mpirun(ranks: usize, gpt2: &Command) -> Command {
    let options = "--allow-run-as-root --oversubscribe --bind-to none --timeout 600 --mca pml ob1 \
        --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n";
    let mut job = Command::new("mpirun");
    with_emulator(&mut job).env_remove("ACL_EMULATOR_CHECK_LEAKS").args(options.split(' '));
    job.arg(ranks.to_string()).arg(gpt2.get_program()).args(gpt2.get_args()).arg("--mpi");
    job
}

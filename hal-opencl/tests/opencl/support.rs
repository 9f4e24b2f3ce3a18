use std::fmt::Display;
use std::process::{Command, Output};
use std::sync::Arc;

use hal_core::{
    Allocator, Backend, DeviceHandle, Grid, KernelHandle, ModuleSource, Pool, Result, Signature,
};
use hal_opencl::{NativeDevice, OpenCl};

/// The value, or `None` with a printed reason. `HAL_REQUIRE` turns that into a failure.
pub(crate) fn optional<T>(name: &str, value: Result<T, impl Display>) -> Option<T> {
    value.map_err(|reason| hal_conformance::skip_without(name, reason)).ok()
}

/// Opens the first device, or ends the test as skipped.
macro_rules! device {
    () => {
        match $crate::support::optional("opencl", $crate::support::open()) {
            Some(device) => device,
            None => return Ok(()),
        }
    };
}
pub(crate) use device;

pub(crate) fn open() -> Result<DeviceHandle> {
    DeviceHandle::new(OpenCl.open(0)?)
}

pub(crate) fn svm_pool(device: &DeviceHandle) -> Result<Option<Arc<dyn Allocator>>> {
    let svm = optional("svm", NativeDevice::of(device)?.svm_allocator());
    Ok(svm.map(|svm| Arc::new(Pool::new(svm)) as _))
}

pub(crate) const CHILD: &str = "HAL_OPENCL_TEST_CHILD";

pub(crate) fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// Runs one test of this program in a new process.
pub(crate) fn run_child(test: &str, environment: &[(&str, &str)]) -> std::io::Result<Output> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--exact", test, "--nocapture"]).env(CHILD, "1");
    command.envs(environment.iter().copied()).output()
}

/// In the parent, runs `test` in a child with that environment and requires it to pass. Says whether
/// this is the child, which goes on with the test.
#[cfg(all(target_os = "linux", not(feature = "link")))]
pub(crate) fn in_child(test: &str, environment: &[(&str, &str)]) -> std::io::Result<bool> {
    if !is_child() {
        let output = run_child(test, environment)?;
        let has_run = String::from_utf8_lossy(&output.stdout).contains("1 passed");
        assert!(output.status.success() && has_run, "{output:?}");
    }
    Ok(is_child())
}

/// An empty folder for one test.
pub(crate) fn scratch(name: &str) -> std::io::Result<String> {
    let folder = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).map(|()| folder)
}

/// The kernel `k`, which runs `body` on a buffer `x` of `uint`, after the text `ahead`.
pub(crate) fn load_body(device: &DeviceHandle, ahead: &str, body: &str) -> Result<KernelHandle> {
    let code =
        format!("{ahead}\nkernel void k(global uint *x, HAL_LAUNCH) {{ HAL_BEGIN(k); {body} }}");
    device.load(&module(Signature::new("k").read_write::<u32>("x"), &code))?.kernel("k")
}

/// What one group of `items` makes of `data`.
pub(crate) fn run(kernel: &KernelHandle, items: u32, data: &[u32]) -> Result<Vec<u32>> {
    let stream = kernel.module().device().stream()?;
    let x = stream.upload(data)?;
    stream.launch(kernel, Grid::groups(1).group_size(items), (&x,))?;
    stream.download(&x)
}

/// A module of one kernel.
pub(crate) fn module(signature: Signature, code: &str) -> ModuleSource {
    // SAFETY: the tests launch only kernels that check their bounds.
    unsafe { ModuleSource::new("test", [signature]).opencl_c(code) }
}

pub(crate) const SUITE: &str = include_str!("../../../conformance/kernels/suite.cl");

/// `out = a * k + b`, from a file whose other kernels go undeclared.
pub(crate) fn combine(device: &DeviceHandle) -> Result<KernelHandle> {
    let buffers = Signature::new("combine").write::<u32>("out").read::<u32>("a").read::<u32>("b");
    let signature = buffers.optional().value::<u32>("k").in_place("out", "a");
    device.load(&module(signature, SUITE))?.kernel("combine")
}

//! Runs each test in a child process for each profile, and reaches into the emulator there.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use hal_acl::Acl;
use hal_core::{
    Access, Backend, Buffer, DeviceHandle, Error, Format, Graph, Grid, KernelHandle, ModuleSource,
    Signature, StreamHandle,
};
use libloading::Library;

pub(crate) type Outcome = anyhow::Result<()>;
pub(crate) type Handle = *mut c_void;

/// With this setting, a task runs only once something waits for it.
pub(crate) const ON_DEMAND: (&str, &str) = ("ACL_EMULATOR_DELAY_US", "600000000");
pub(crate) const ALL: &[&str] = &["a2", "310p", "8.5", "8.1"];
const CHILD: &str = "HAL_ACL_TEST_CHILD";
/// Turns a hang into a failure. No passing test comes near it.
const HANG: Duration = Duration::from_secs(300);
const LAST_LINE: &str = "the test body has passed";

/// Calls a function of the emulator that returns an ACL code, as another user of ACL would.
macro_rules! acl {
    ($name:ident($($argument:expr => $type:ty),* $(,)?)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> i32;
        // SAFETY: each use gives the header's types, and arguments that are valid for them.
        unsafe { $crate::harness::symbol::<Function>(stringify!($name))($($argument),*) }
    }};
}

/// # Safety
/// `F` is the function's type.
pub(crate) unsafe fn symbol<F: Copy>(name: &str) -> F {
    static EMULATOR: LazyLock<Library> = LazyLock::new(|| {
        // SAFETY: it is the emulator that Cargo built.
        unsafe { Library::new(acl_emulator::library_path().unwrap()) }.unwrap()
    });
    // SAFETY: the caller vouches for the type.
    unsafe { *EMULATOR.get::<Option<F>>(name.as_bytes()).unwrap() }.unwrap()
}

fn count(function: &str, name: &CStr) -> u64 {
    // SAFETY: both counters have this type.
    let count =
        unsafe { symbol::<unsafe extern "C" fn(*const c_char) -> i64>(function)(name.as_ptr()) };
    count.try_into().unwrap_or_else(|_| panic!("the emulator does not know {name:?}"))
}

pub(crate) fn calls(function: &CStr) -> u64 {
    count("aclemuCallCount", function)
}

pub(crate) fn live(kind: &CStr) -> u64 {
    count("aclemuLiveCount", kind)
}

pub(crate) fn fail_call(function: &CStr, nth: u64, code: i32) {
    assert_eq!(
        acl!(aclemuFailCall(function.as_ptr() => *const c_char, nth => u64, code => i32)),
        0
    );
}

/// Keeps the next call of `function` from going on until [`resume`].
pub(crate) fn stall_next(function: &CStr) {
    assert_eq!(acl!(aclemuStallCall(function.as_ptr() => *const c_char, 1 => u64)), 0);
}

pub(crate) fn wait_for_stalled_call() {
    wait_until(|| live(c"stalled_calls") > 0);
}

pub(crate) fn resume() {
    // SAFETY: that is the function's type.
    unsafe { symbol::<unsafe extern "C" fn()>("aclemuClearFaults")() };
}

pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub(crate) fn profile() -> String {
    env::var("ACL_EMULATOR_PROFILE").unwrap()
}

pub(crate) fn is_cann_8() -> bool {
    profile().starts_with('8')
}

pub(crate) fn open(index: usize) -> hal_core::Result<DeviceHandle> {
    DeviceHandle::new(Acl::new().open(index)?)
}

pub(crate) fn on(profiles: &[&str], body: impl FnOnce() -> Outcome) {
    on_with(profiles, &[], body);
}

/// Runs the calling test again in a process for each profile, where `body` must pass with no
/// violation and no leak. Returns what the children printed.
pub(crate) fn on_with(
    profiles: &[&str],
    variables: &[(&str, &str)],
    body: impl FnOnce() -> Outcome,
) -> Vec<String> {
    if env::var_os(CHILD).is_some() {
        let watchdog = || {
            std::thread::sleep(HANG);
            eprintln!("the test hangs");
            std::process::abort();
        };
        // The size is given because some tests make the default impossible.
        std::thread::Builder::new().stack_size(1 << 20).spawn(watchdog).unwrap();
        body().unwrap();
        // Streams that were dropped while busy are released by another thread.
        let (start, checks_leaks) =
            (Instant::now(), env::var("ACL_EMULATOR_CHECK_LEAKS").unwrap() == "1");
        while checks_leaks && live(c"all") > 0 && start.elapsed() < Duration::from_secs(20) {
            std::thread::sleep(Duration::from_millis(2));
        }
        println!("{LAST_LINE}");
        return Vec::new();
    }
    let run = |profile: &&str| {
        let output = Command::new(env::current_exe().unwrap())
            .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
            .env(CHILD, "1")
            .env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap())
            .env("ACL_EMULATOR_PROFILE", profile)
            .env("ACL_EMULATOR_CHECK_LEAKS", "1")
            .env_remove("ASCEND_RT_VISIBLE_DEVICES")
            .envs(variables.iter().copied())
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && printed.contains(LAST_LINE), "on {profile}:\n{printed}");
        printed
    };
    profiles.iter().map(run).collect()
}

pub(crate) const SUITE: &str = include_str!("../../../conformance/kernels/suite.acl-emulator");

pub(crate) fn source(binary: &str, kernels: impl IntoIterator<Item = Signature>) -> ModuleSource {
    // SAFETY: the emulator checks every access of its kernels.
    unsafe {
        ModuleSource::new("test", kernels).unchecked_code(Format::ASCEND_BINARY, binary.as_bytes())
    }
}

pub(crate) fn suite_kernel(
    device: &DeviceHandle,
    signature: Signature,
) -> hal_core::Result<KernelHandle> {
    device.load(&source(SUITE, [signature.clone()]))?.kernel(signature.name())
}

pub(crate) fn add_one(device: &DeviceHandle) -> hal_core::Result<KernelHandle> {
    suite_kernel(device, Signature::new("add_one").read_write::<u32>("data"))
}

/// A kernel that runs until the first element of its buffer is not 0, or `fault`, which faults.
pub(crate) fn builtin(
    device: &DeviceHandle,
    name: &str,
    access: Access,
) -> hal_core::Result<KernelHandle> {
    let signature = Signature::new(name).buffer("data", hal_core::Element::of::<u32>(), access);
    device
        .load(&source(&format!("acl-emulator-binary 1\nkernel {name}"), [signature]))?
        .kernel(name)
}

/// Ends the `spin` kernels on `word` from outside, as no stream could.
pub(crate) fn release(word: &Buffer<u32>) -> Outcome {
    let (context, address, one) = (hal_acl::context(word.device())?, hal_acl::address(word)?, 1u32);
    assert_eq!(acl!(aclrtSetCurrentContext(context => Handle)), 0);
    let copied =
        acl!(aclrtMemcpy(address => Handle, 4 => usize, &one => *const u32, 4 => usize, 1 => i32));
    assert_eq!(copied, 0);
    Ok(())
}

pub(crate) fn numbers(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

/// Fails one stream, where a fault of the NPU would fail them all.
pub(crate) fn fail_on_the_host(stream: &StreamHandle) -> Outcome {
    stream.host_task(&[], |_| Err(Error::invalid("the task was asked to fail")))?;
    assert!(stream.synchronize().unwrap_err().to_string().contains("asked to fail"));
    Ok(())
}

pub(crate) fn record(
    device: &DeviceHandle,
    step: impl FnOnce(&StreamHandle) -> hal_core::Result<()>,
) -> hal_core::Result<Graph> {
    let recorder = device.record_graph("test")?;
    step(recorder.stream())?;
    Ok(recorder.finish()?)
}

/// Adds 3 to each element, in three launches: the shortest list that is captured.
pub(crate) fn add_three(stream: &StreamHandle, data: &Buffer<u32>) -> hal_core::Result<()> {
    let kernel = add_one(data.device())?;
    (0..3).try_for_each(|_| stream.launch(&kernel, Grid::items(data.len()), data))
}

/// A stream that has captured a graph and is idle.
pub(crate) struct Captured {
    pub(crate) graph: Graph,
    /// Holds 6 after the two replays.
    pub(crate) data: Buffer<u32>,
    pub(crate) stream: StreamHandle,
}

impl Captured {
    /// The graph has what `first` queues, and then [`add_three`].
    pub(crate) fn after(
        device: &DeviceHandle,
        first: impl FnOnce(&StreamHandle) -> hal_core::Result<()>,
    ) -> anyhow::Result<Self> {
        let stream = device.stream()?;
        let data = stream.zeros(1)?;
        let graph = record(device, |step| first(step).and_then(|()| add_three(step, &data)))?;
        let before = calls(c"aclmdlRIExecuteAsync");
        (0..2).try_for_each(|_| stream.replay(&graph))?;
        stream.synchronize()?;
        assert_eq!(calls(c"aclmdlRIExecuteAsync"), before + 1);
        Ok(Self { graph, data, stream })
    }

    pub(crate) fn new(device: &DeviceHandle) -> anyhow::Result<Self> {
        Self::after(device, |_| Ok(()))
    }
}

//! Calls into the library, and a process of its own for each test, since ACL's state is global.

use std::ffi::{CStr, CString, c_char};
use std::process::{Command, Output};
use std::sync::LazyLock;

use libloading::Library;

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const NULL: usize = 0;
pub(crate) const VISIBLE: &str = "ASCEND_RT_VISIBLE_DEVICES";

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: loading the emulator runs no initialiser of its own.
    unsafe { Library::new(acl_emulator::library_path().unwrap()) }.unwrap()
});

#[rustfmt::skip]
type Function =
    unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> usize;

pub(crate) fn symbol(name: &str) -> Option<Function> {
    // SAFETY: on 64-bit Linux every ACL parameter takes one word, and spare words are ignored.
    unsafe { LIBRARY.get::<Option<Function>>(name.as_bytes()) }.ok().and_then(|found| *found)
}

/// # Safety
/// The arguments meet the function's contract, or break it only in ways that the emulator catches.
pub(crate) unsafe fn invoke(name: &str, arguments: &[usize]) -> usize {
    let mut words = [0; 10];
    words[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j] = words;
    // SAFETY: the caller's promise.
    unsafe { symbol(name).expect(name)(a, b, c, d, e, f, g, h, i, j) }
}

/// The word that a function returns.
macro_rules! word {
    ($name:ident($($argument:expr),*)) => {{
        let arguments = [$($argument as usize),*];
        // SAFETY: tests pass live host pointers.
        unsafe { $crate::harness::invoke(stringify!($name), &arguments) }
    }};
}

/// Asserts a call's code, and the violations that it leaves.
macro_rules! check {
    ($name:ident $arguments:tt) => { check!($name $arguments => 0) };
    ($name:ident $arguments:tt => $code:expr $(, $violation:ident)*) => {{
        assert_eq!(word!($name $arguments) as i32, $code, "{}", $crate::harness::message());
        $crate::harness::expect_violations(&[$(stringify!($violation)),*]);
    }};
}

/// The output of a successful call, whose place is between the semicolons.
macro_rules! output {
    ($name:ident($($before:expr),*; $($after:expr),*)) => {{
        let mut out = 0_usize;
        check!($name($($before,)* &raw mut out $(, $after)*));
        out
    }};
}

/// Tests that start with device 0 set. Work runs only on demand, unless they set `DELAY_US`.
macro_rules! scenario {
    ($name:ident, $variables:expr, $body:expr) => {
        #[test]
        fn $name() {
            let child = $crate::harness::isolated(&$variables, || {
                $crate::harness::start();
                $body()
            });
            $crate::harness::expect_exit(&child, 0, "");
        }
    };
}

/// Runs `body` in a new process, as the same test.
pub(crate) fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) -> Output {
    if std::env::var_os("EMULATOR_TEST_CHILD").is_some() {
        body();
        println!("the body ended");
        std::process::exit(0);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env_remove(VISIBLE);
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("ACL_EMULATOR_")) {
        command.env_remove(name);
    }
    for (name, value) in [("DELAY_US", "3600000000")].iter().chain(variables) {
        let prefix =
            if *name == VISIBLE || name.starts_with("HCCL_") { "" } else { "ACL_EMULATOR_" };
        command.env(format!("{prefix}{name}"), value);
    }
    command.env("EMULATOR_TEST_CHILD", "1").output().unwrap()
}

#[track_caller]
pub(crate) fn expect_exit(child: &Output, status: i32, text: &str) {
    let errors = String::from_utf8_lossy(&child.stderr);
    assert_eq!(child.status.code(), Some(status), "{errors}");
    assert!(String::from_utf8_lossy(&child.stdout).contains("the body ended"), "{errors}");
    assert!(errors.contains(text), "{errors}");
}

#[track_caller]
pub(crate) fn expect_violations(kinds: &[&str]) {
    let mut buffer = [0_u8; 256];
    let mut seen = Vec::new();
    while word!(aclemuTakeViolation(buffer.as_mut_ptr(), buffer.len())) as i32 == 1 {
        seen.push(String::from_utf8_lossy(&buffer).split(':').next().unwrap().to_owned());
    }
    assert_eq!(seen, kinds);
}

pub(crate) fn text(pointer: usize) -> String {
    if pointer == NULL {
        return String::new();
    }
    // SAFETY: the emulator returned it as a string.
    unsafe { CStr::from_ptr(pointer as *const c_char) }.to_string_lossy().into_owned()
}

pub(crate) fn message() -> String {
    text(word!(aclGetRecentErrMsg()))
}

pub(crate) fn start() {
    check!(aclInit(NULL));
    check!(aclrtSetDevice(0));
}

pub(crate) fn stream() -> usize {
    output!(aclrtCreateStream(;))
}

/// An Ex event with `SYNC` and `TIME_LINE`.
pub(crate) fn event() -> usize {
    output!(aclrtCreateEventExWithFlag(; 9))
}

pub(crate) fn device(size: usize) -> usize {
    output!(aclrtMallocAlign32(; size, 0))
}

pub(crate) fn pinned(size: usize) -> usize {
    output!(aclrtMallocHost(; size))
}

pub(crate) fn upload<T>(values: &[T]) -> usize {
    let (address, size) = (device(size_of_val(values)), size_of_val(values));
    check!(aclrtMemcpy(address, size, values.as_ptr(), size, 1));
    address
}

pub(crate) fn read<T: Default + Clone>(address: usize, count: usize) -> Vec<T> {
    let (mut values, size) = (vec![T::default(); count], count * size_of::<T>());
    check!(aclrtMemcpy(values.as_mut_ptr(), size, address, size, 4));
    values
}

pub(crate) fn load(lines: &str) -> usize {
    let text = format!("acl-emulator-binary 1\n{lines}");
    let image = word!(aclrtCreateBinary(text.as_ptr(), text.len()));
    let binary = output!(aclrtBinaryLoad(image;));
    check!(aclrtDestroyBinary(image));
    binary
}

pub(crate) fn function(binary: usize, name: &str) -> usize {
    let name = CString::new(name).unwrap();
    output!(aclrtBinaryGetFunction(binary, name.as_ptr();))
}

pub(crate) fn builtin(name: &str) -> usize {
    function(load(&format!("kernel {name}")), name)
}

pub(crate) fn launch(kernel: usize, blocks: usize, stream: usize, slots: &[usize]) {
    let size = size_of_val(slots);
    check!(aclrtLaunchKernelWithHostArgs(
        kernel,
        blocks,
        stream,
        NULL,
        slots.as_ptr(),
        size,
        NULL,
        0
    ));
}

/// Holds a stream until [`open`] is called on the result.
pub(crate) fn gate(stream: usize) -> usize {
    let word = upload(&[0_u32]);
    launch(builtin("spin"), 1, stream, &[word]);
    word
}

pub(crate) fn open(gate: usize) {
    check!(aclrtMemset(gate, 4, 1, 4));
}

/// The graph of what `queue` puts on a stream.
pub(crate) fn capture(queue: impl FnOnce(usize)) -> usize {
    let stream = stream();
    check!(aclmdlRICaptureBegin(stream, 2));
    queue(stream);
    let graph = output!(aclmdlRICaptureEnd(stream;));
    check!(aclrtDestroyStream(stream));
    graph
}

pub(crate) fn live(kind: &CStr) -> usize {
    word!(aclemuLiveCount(kind.as_ptr()))
}

//! How a kernel gets its code, and what each code path promises.

mod arguments;
mod building;
mod checked;
mod choice;
mod fallback;
mod graphs;
mod library;
mod mock;
mod profiles;
mod slow_paths;
mod trusted;

use std::sync::mpsc::{Sender, channel};

use hal_runtime::{
    DeviceHandle, Error, ErrorKind, KernelHandle, ModuleSource, Result, StreamHandle,
};

use crate::trap::WATCHDOG;

/// `scale` multiplies `x` into `out`, and `count` adds 1 to `total` for each item.
const TWO_KERNELS: &str = "
    @group(0) @binding(0) var<storage, read_write> out: array<f32>;
    @group(0) @binding(1) var<storage> x: array<f32>;
    @group(0) @binding(2) var<uniform> factor: f32;
    @group(1) @binding(0) var<storage, read_write> total: atomic<u32>;
    @compute @workgroup_size(4) fn scale(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&out) { out[id.x] = x[id.x] * factor; }
    }
    @compute @workgroup_size(1) fn count() { atomicAdd(&total, 1u); }";

fn two_kernels() -> ModuleSource {
    hal_runtime::wgsl("two.wgsl", TWO_KERNELS).unwrap()
}

#[track_caller]
fn load(device: &DeviceHandle, source: &ModuleSource, name: &str) -> KernelHandle {
    device.load(source).unwrap().kernel(name).unwrap()
}

/// The error, which must have that kind and contain each of `words`.
#[track_caller]
fn refused<T>(kind: ErrorKind, words: &[&str], result: Result<T>) -> Error {
    let Err(error) = result else { panic!("expected `{kind}`, found success") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?}: {error}");
    error
}

/// Holds the stream's later work back until the result is dropped.
fn hold(stream: &StreamHandle) -> Sender<()> {
    let (release, gate) = channel();
    let wait = move |before| match gate.recv_timeout(WATCHDOG) {
        Err(std::sync::mpsc::RecvTimeoutError::Timeout) => Err(Error::invalid("never released")),
        _ => before,
    };
    stream.callback(wait).unwrap();
    release
}

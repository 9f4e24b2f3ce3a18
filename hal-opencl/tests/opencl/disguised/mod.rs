//! The paths that only GPU drivers take. Each test runs in a child process, over the shim.

mod faults;
mod graphs;
mod habits;
mod identity;
mod limits;
#[path = "../../disguise/mod.rs"]
mod shim;
mod suite;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use anyhow::Result;
use hal_core::{DeviceHandle, StreamHandle};
use hal_opencl::{NativeDevice, enqueue_native};
use libloading::Library;
use ocl::ffi;

use crate::support::{in_child, is_child, open, optional};

/// Whether there is a device and a shim over it.
fn is_available() -> bool {
    static BUILT: OnceLock<Result<()>> = OnceLock::new();
    let built = BUILT.get_or_init(|| open().map_err(Into::into).and_then(|_| shim::build()));
    optional("opencl", built.as_ref()).is_some()
}

/// The name of the running test.
fn test_name() -> String {
    std::thread::current().name().expect("the harness names its threads").to_owned()
}

/// In the parent, runs this test in a child for each persona. Says whether this is such a child.
fn is_disguised(personas: &[&str], settings: &[(&str, &str)]) -> Result<bool> {
    if !is_child() && is_available() {
        for persona in personas {
            in_child(&test_name(), &[&shim::environment(persona), settings].concat())?;
        }
    }
    Ok(is_child())
}

/// Goes on with the test only in a child that has one of these personas.
macro_rules! disguise {
    ($($persona:literal),+ $(; $($setting:expr),+)?) => {
        if !super::is_disguised(&[$($persona),+], &[$($($setting),+)?])? {
            return Ok(());
        }
    };
}
use disguise;

fn persona() -> String {
    std::env::var("DISGUISE").unwrap()
}

/// # Safety
/// `T` is the type of a pointer to the shim's item of that name.
unsafe fn symbol<T: Copy>(name: &str) -> T {
    // SAFETY: the library is the shim, which is never closed, and the caller vouches for the type.
    unsafe {
        *Box::leak(Box::new(Library::new(shim::LIBRARY).unwrap())).get(name.as_bytes()).unwrap()
    }
}

/// One of the shim's switches and gauges.
fn switch(name: &str) -> &'static AtomicI32 {
    // SAFETY: each of them is an `int` that lasts for good.
    unsafe { &*symbol::<*const AtomicI32>(name) }
}

/// From now on, the shim gives these bytes for that query.
fn answer(query: u32, value: &[u8]) {
    // SAFETY: this is the function's type, and it copies the bytes.
    unsafe {
        let answer = symbol::<unsafe extern "C" fn(u32, *const u8, usize)>("disguise_answer");
        answer(query, value.as_ptr(), value.len());
    }
}

/// How often the driver's function of that name has been called.
fn calls(function: &str) -> i32 {
    switch(&format!("calls_{function}")).load(SeqCst)
}

/// Holds a stream's later work in the driver until it is dropped.
struct Gate(*mut c_void);

impl Gate {
    fn shut(stream: &StreamHandle) -> Result<Self> {
        // SAFETY: the queue is the stream's, and the barrier touches no memory.
        Ok(unsafe { enqueue_native(stream, &[], |work| Self::on(stream.device(), work.queue())) }?)
    }

    /// # Safety
    /// `queue` is a live queue of the device.
    unsafe fn on(device: &DeviceHandle, queue: *mut c_void) -> hal_core::Result<Self> {
        let context = NativeDevice::of(device)?.context();
        // SAFETY: the context and the queue are alive, and the list is one live event.
        unsafe {
            let gate = Self(ffi::clCreateUserEvent(context, null_mut()));
            assert_eq!(ffi::clEnqueueBarrierWithWaitList(queue, 1, &gate.0, null_mut()), 0);
            Ok(gate)
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // SAFETY: the event is alive.
        unsafe { ffi::clSetUserEventStatus(self.0, ffi::CL_COMPLETE) };
    }
}

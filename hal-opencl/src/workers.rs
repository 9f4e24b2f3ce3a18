//! The threads on which PoCL runs kernels.
//!
//! PoCL keeps the private memory of a whole group on one thread's stack, and never checks that it
//! fits. Its threads take the process's default stack size, so that is raised while they start.
//! The program may have started them earlier, so their real stack is measured afterwards.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Arc, OnceLock};

use hal_core::Result;
use parking_lot::Mutex;

use crate::context::Context;
use crate::driver::object::Owned;
use crate::driver::status::call;
use crate::driver::{os, resources, vendors};

/// The stack that a driver's threads are given. Only the part that kernels touch takes memory.
const STACK_BYTES: usize = 64 << 20;
/// The stack that is assumed where kernels run on the program's threads, or on unknown ones.
const UNKNOWN_STACK_BYTES: usize = 1 << 20;

/// Runs `start`, in which the drivers create their threads, unless PoCL would find none and abort.
pub(crate) fn with_room<R>(start: impl FnOnce() -> Result<R>) -> Result<R> {
    let chosen = std::env::var("POCL_MAX_PTHREAD_COUNT").ok().and_then(|text| text.parse().ok());
    // One for each processor, and one for the linker that PoCL starts for each kernel.
    let threads = chosen.unwrap_or_else(os::processors).saturating_add(1);
    let is_affordable = threads.saturating_mul(STACK_BYTES) <= os::address_space() / 8;
    if is_affordable && resources::require_threads(threads, STACK_BYTES).is_ok() {
        return os::with_default_stack(STACK_BYTES, start);
    }
    if vendors::has_pocl() {
        resources::require_threads(threads, os::default_stack())?;
    }
    start()
}

/// Readies the process for kernels on PoCL, and gives the bytes of private memory that a group has.
pub(crate) fn prepare(context: &Context) -> Result<usize> {
    // Each device is measured once, because the measurement queues behind running kernels.
    static KNOWN: Mutex<Vec<(usize, Option<os::Thread>)>> = Mutex::new(Vec::new());
    let device = context.hardware.raw().addr();
    let known = KNOWN.lock().iter().find(|(known, _)| *known == device).map(|&(_, worker)| worker);
    let worker = match known {
        Some(worker) => worker,
        None => {
            let worker = measure(context)?;
            KNOWN.lock().push((device, worker));
            worker
        }
    };
    os::survive_division_by_zero(worker.is_some_and(|worker| worker.is_drivers));
    // The rest is for the driver's frames, and for values that its optimiser adds.
    Ok(worker.map_or(UNKNOWN_STACK_BYTES, |worker| worker.stack_bytes) / 4 * 3)
}

/// Describes the thread that runs the device's kernels, if the driver has one of its own.
fn measure(context: &Context) -> Result<Option<os::Thread>> {
    type Answer = OnceLock<Option<os::Thread>>;
    extern "C" fn describe(argument: *mut c_void) {
        // SAFETY: the argument is the driver's copy of the pointer that `into_raw` gave below, and
        // this function runs at most once.
        let answer = unsafe { Arc::from_raw(argument.cast::<*const Answer>().read_unaligned()) };
        answer.get_or_init(os::this_thread);
    }
    if !context.hardware.runs_native_kernels() {
        return Ok(None);
    }
    let (queue, answer) = (context.queue(0)?, Arc::new(Answer::new()));
    // If the driver refuses the command, this reference is leaked.
    let mut pointer = Arc::into_raw(Arc::clone(&answer));
    let (argument, size) = ((&raw mut pointer).cast(), size_of::<*const Answer>());
    // SAFETY: the queue is alive, the driver copies the argument, and the call stores an event.
    let done = unsafe {
        Owned::of_command(|event| {
            let (queue, function) = (queue.raw(), Some(describe as extern "C" fn(*mut c_void)));
            let places = null_mut();
            call!(clEnqueueNativeKernel(
                queue,
                function,
                argument,
                size,
                0,
                null(),
                places,
                0,
                null(),
                event
            ))
        })
    }?;
    done.wait()?;
    let caller = os::this_thread().map(|thread| thread.id);
    Ok(answer.get().copied().flatten().filter(|worker| Some(worker.id) != caller))
}

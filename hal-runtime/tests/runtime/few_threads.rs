//! When the system gives no more threads, queued work still runs or a call gives `Exhausted`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use hal_runtime::{ErrorKind, External, Grid};

use crate::trap::{self, WATCHDOG};
use crate::{child, futures, support};

/// Only ever set in a child process.
static NO_THREADS: AtomicBool = AtomicBool::new(false);

type Pointer = *mut c_void;

/// Stands in for the C library's, throughout this test program.
///
/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    id: Pointer,
    how: Pointer,
    run: Pointer,
    arg: Pointer,
) -> c_int {
    type Create = unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> c_int;
    if NO_THREADS.load(Ordering::SeqCst) {
        return libc::EAGAIN;
    }
    // SAFETY: the next definition is the C library's, which takes these arguments.
    unsafe {
        let real = libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr());
        std::mem::transmute::<Pointer, Create>(real)(id, how, run, arg)
    }
}

#[test]
fn with_no_worker_at_all_plain_work_runs_and_the_rest_is_refused() {
    if !child::is_child() {
        return child::expect_exit(&mut child::command("host"), 0);
    }
    let (device, stream, _trap) = trap::open();
    let (other, kernel) = (device.stream().unwrap(), support::add_one(&device).unwrap());
    NO_THREADS.store(true, Ordering::SeqCst);

    let data = stream.zeros::<u32>(4).unwrap();
    other.launch(&kernel, Grid::items(4), &data).unwrap();
    let event = other.record().unwrap();
    while !event.is_done().unwrap() {}
    stream.launch(&kernel, Grid::items(4), &data).unwrap();
    stream.synchronize_timeout(WATCHDOG).unwrap();

    let (sender, released) = mpsc::channel();
    let weights =
        External::from_vec(&device, vec![0u8; 16]).on_release(move || _ = sender.send(()));
    other.duplicate(&weights.into_buffer().unwrap()).unwrap();
    device.synchronize().unwrap();
    released.try_recv().unwrap();

    let (from, to) = (data.bytes().slice(1..3).unwrap(), data.bytes().slice(5..7).unwrap());
    let mut refusals = vec![stream.callback(|before| before), stream.copy(&from, &to)];
    device.set_operation_timeout(Some(WATCHDOG)).unwrap();
    refusals.push(stream.launch(&kernel, Grid::items(4), &data));
    for refusal in refusals {
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Exhausted);
    }
    drop(other);

    NO_THREADS.store(false, Ordering::SeqCst);
    stream.callback(|before| before).unwrap();
    assert_eq!(stream.download(&data).unwrap(), [2; 4]);
}

#[test]
fn no_work_is_left_waiting_for_the_only_worker() {
    if !child::is_child() {
        return child::expect_exit(&mut child::command("host"), 0);
    }
    let device = hal_runtime::open("host").unwrap();
    let ([a, b], (release, gate)) =
        ([(); 2].map(|()| device.stream().unwrap()), mpsc::channel::<()>());
    a.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    NO_THREADS.store(true, Ordering::SeqCst);

    // The stream that has the worker can use it for more.
    a.callback(|before| before).unwrap();
    let event = a.record().unwrap();
    let refusals = [
        b.callback(|before| before),
        b.wait_event(&event),
        b.wait_event_timeout(&event, Duration::ZERO),
        futures::block_on(event),
    ];
    for refusal in refusals {
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Exhausted);
    }
    drop(release);
    device.synchronize_timeout(WATCHDOG).unwrap();
    NO_THREADS.store(false, Ordering::SeqCst);
}

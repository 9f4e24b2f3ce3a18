//! A forked child gets its data or an error that names the fork, and its parent goes on working.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hal_runtime::{DeviceHandle, Grid, MemoryKind, Result};

use crate::trap::WATCHDOG;
use crate::{child, futures, support};

/// Runs `work` in a fork of this process, and fails unless it returns in time.
fn in_fork(work: impl FnOnce()) {
    // SAFETY: the child only uses the layer, which is what is being tested, and never returns.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(WATCHDOG.as_secs() as u32);
            libc::exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert_eq!(status, 0, "the forked child failed or hung");
    }
}

#[track_caller]
fn names_the_fork<T>(result: Result<T>) {
    let error = result.map(drop).unwrap_err().to_string();
    assert!(error.contains("fork"), "{error}");
}

/// Uses a stream, a worker and, on the host, the kernels' threads.
fn round_trip(device: &DeviceHandle) -> Result<()> {
    let stream = device.stream()?;
    let data = stream.upload(&[1u32, 2, 3])?;
    stream.callback(|before| before)?;
    hal_runtime::host::for_each_job(0..8, 2, drop);
    futures::block_on(stream.record()?)?;
    assert_eq!(stream.download(&data)?, [1, 2, 3]);
    Ok(())
}

#[test]
fn a_child_is_refused_what_it_inherits_and_can_open_the_host() {
    if !child::is_child() {
        let backends = child::backends().into_iter();
        return backends.for_each(|backend| child::expect_exit(&mut child::command(backend), 0));
    }
    let device = hal_runtime::open("auto").unwrap();
    round_trip(&device).unwrap();
    let (stream, kernel) = (device.stream().unwrap(), support::add_one(&device));
    let (data, pinned) = (stream.zeros::<u32>(4).unwrap(), device.alloc_pinned::<u32>(4).unwrap());
    let (release, gate) = std::sync::mpsc::channel::<()>();
    stream.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    let event = stream.record_timed().unwrap();

    let mut inherited = Some((device, stream, kernel, data, pinned, event));
    in_fork(|| {
        let (device, stream, kernel, data, pinned, event) = inherited.take().unwrap();
        assert!(device.is_lost());
        names_the_fork(device.stream());
        names_the_fork(device.synchronize());
        names_the_fork(device.download(&data));
        names_the_fork(device.alloc::<u8>(1));
        names_the_fork(stream.upload(&[1u32]));
        names_the_fork(stream.fill(&data, 1));
        names_the_fork(stream.download(&data));
        names_the_fork(stream.synchronize());
        names_the_fork(stream.is_done());
        names_the_fork(stream.record());
        names_the_fork(stream.callback(|before| before));
        names_the_fork(stream.set_allocator(None));
        names_the_fork(pinned.read());
        names_the_fork(event.wait());
        names_the_fork(futures::block_on(event.clone()));
        if let Some(kernel) = &kernel {
            names_the_fork(stream.launch(kernel, Grid::items(4), &data));
        }
        device.trim();
        device.clear_module_cache();
        assert_eq!(device.memory_stats(MemoryKind::Device).live, 16);

        let host = hal_runtime::open("host").unwrap();
        round_trip(&host).unwrap();
        names_the_fork(host.download(&data));
        names_the_fork(host.stream().unwrap().wait_event(&event));
        if let error @ Err(_) = hal_runtime::open("auto").and_then(|again| round_trip(&again)) {
            names_the_fork(error);
        }
    });
    drop(release);
    let (device, stream, _, data, ..) = inherited.unwrap();
    assert_eq!(stream.download(&data).unwrap(), [0; 4]);
    round_trip(&device).unwrap();
}

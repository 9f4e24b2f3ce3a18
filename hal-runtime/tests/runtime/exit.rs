//! A process ends with its own status, whatever it leaves queued or alive.
//! Dropping handles during exit has crashed programs that use wgpu.

use std::any::Any;
use std::sync::{Arc, Barrier, OnceLock, mpsc};

use hal_runtime::Grid;

use crate::{child, support};

const STATUS: i32 = 42;

static HANDLES: OnceLock<Box<dyn Any + Send + Sync>> = OnceLock::new();

fn leave_work_in_flight() {
    let device = hal_runtime::open("auto").unwrap();
    let (busy, held) = (device.stream().unwrap(), device.stream().unwrap());
    let (kernel, data) = (support::add_one(&device), busy.zeros::<u32>(1 << 18).unwrap());
    let pinned = device.alloc_pinned(data.len()).unwrap();
    for _ in 0..20 {
        if let Some(kernel) = &kernel {
            busy.launch(kernel, Grid::items(data.len()), &data).unwrap();
        }
        busy.copy(&data, &pinned).unwrap();
    }
    let (never_released, gate) = mpsc::channel::<()>();
    held.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    held.fill(&data, 1).unwrap();
    let event = busy.record().unwrap();
    HANDLES.get_or_init(|| Box::new((device, busy, held, kernel, data, event, never_released)));
}

fn in_children(status: i32, end: fn()) {
    if child::is_child() {
        leave_work_in_flight();
        return end();
    }
    for backend in child::backends() {
        (0..3).for_each(|_| child::expect_exit(&mut child::command(backend), status));
    }
}

#[test]
fn returning_from_main() {
    in_children(0, || {});
}

#[test]
fn calling_exit() {
    in_children(STATUS, || std::process::exit(STATUS));
}

/// Returns while workers are still dropping the last handles of a busy device.
fn hand_the_device_to_workers() {
    const WORKERS: usize = 4;
    let device = hal_runtime::open("auto").unwrap();
    let start = Arc::new(Barrier::new(WORKERS + 1));
    for _ in 0..WORKERS {
        let (stream, device, start) = (device.stream().unwrap(), device.clone(), start.clone());
        let data = stream.zeros::<u32>(1 << 16).unwrap();
        std::thread::spawn(move || {
            start.wait();
            drop((data, stream, device));
        });
    }
    drop(device);
    start.wait();
}

#[test]
fn while_workers_drop_the_device() {
    const PANICS: &str = "HAL_TEST_PANICS";
    if child::is_child() {
        hand_the_device_to_workers();
        assert!(std::env::var_os(PANICS).is_none(), "the child was asked to panic");
        std::process::exit(STATUS);
    }
    for backend in child::backends() {
        for _ in 0..50 {
            child::expect_exit(&mut child::command(backend), STATUS);
            child::expect_exit(child::command(backend).env(PANICS, "1"), 101);
        }
    }
}

//! The providers whose ranks can share a process.

#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
mod hccl;
mod local;
mod stalls;

use std::thread;

use hal_collective::{Communicator, LocalProvider, conformance};
use hal_runtime::{DeviceHandle, Result};

/// Runs `work` for each of the items at once, and gives the results in order.
fn on_threads<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = items.into_iter().map(|it| scope.spawn(move || work(it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Runs the conformance cases with a rank for each device. `join` builds on a local provider.
fn conform(
    devices: &[DeviceHandle],
    join: impl Fn(&DeviceHandle, LocalProvider) -> Result<Communicator> + Sync,
) {
    const MOST_JOINS: usize = 8;
    let mut stocks: Vec<_> = devices.iter().map(|_| Vec::new()).collect();
    for _ in 0..MOST_JOINS {
        let group = LocalProvider::group(devices.len());
        stocks.iter_mut().zip(group).for_each(|(stock, provider)| stock.push(provider));
    }
    let outcomes = on_threads(devices.iter().zip(stocks), |(device, mut stock)| {
        // Shown at once, since the other ranks may then wait until their limit.
        conformance::run(|| join(device, stock.pop().unwrap())).inspect_err(|it| eprintln!("{it}"))
    });
    outcomes.into_iter().for_each(Result::unwrap);
}

/// The device opened again, with accounts of its own.
fn own_handle(device: &DeviceHandle) -> DeviceHandle {
    DeviceHandle::new(hal_runtime::registry().open_native(device.info()).unwrap()).unwrap()
}

//! Calls that are held up on their own rank.

use std::sync::mpsc;
use std::time::Duration;

use hal_collective::Communicator;
use hal_collective::Reduction::Sum;
use hal_runtime::{ErrorKind, MemoryKind, StreamHandle};

use crate::common::open_available;

/// Holds the stream until the result is dropped.
fn gate(stream: &StreamHandle) -> mpsc::Sender<()> {
    let (opener, gate) = mpsc::channel();
    stream.callback(move |before| gate.recv().or(Ok(())).and(before)).unwrap();
    opener
}

#[test]
fn a_call_behind_one_that_never_runs_times_out_on_all_ranks() {
    let host = hal_runtime::open("host").unwrap();
    let ranks = Communicator::local(&[host.clone(), host.clone()]).unwrap();
    let (stuck, limit) = (host.stream().unwrap(), Duration::ZERO);
    let _opener = gate(&stuck);
    ranks[0].set_timeout(limit);
    ranks[0].barrier(&stuck).unwrap();
    for rank in ranks {
        let error = host.blocking(|stream| rank.barrier(stream)).unwrap_err();
        assert!(error.kind() == ErrorKind::Timeout && error.message().contains("an earlier call"));
    }
}

/// The caller waits for room behind a callback, which makes a call of its own.
#[test]
fn a_call_from_a_callback_that_holds_a_full_queue_times_out() {
    let host = hal_runtime::open("host").unwrap();
    let rank = Communicator::local(std::slice::from_ref(&host)).unwrap().remove(0);
    let (stream, other, inner) = (host.stream().unwrap(), host.stream().unwrap(), rank.clone());
    rank.set_timeout(Duration::ZERO);
    let calls = move |_| loop {
        inner.barrier(&other)?;
        std::thread::yield_now();
    };
    stream.callback(calls).unwrap();
    while rank.barrier(&stream).is_ok() {}
    assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn queued_calls_of_growing_sizes_keep_few_chunks() {
    let Some(opencl) = open_available(&["opencl"]).pop() else { return };
    let device = crate::own_handle(&opencl);
    // With no pool, the accounts show exactly what queued calls keep.
    let driver = device.driver_allocator(MemoryKind::Pinned).unwrap();
    device.set_allocator(MemoryKind::Pinned, Some(driver)).unwrap();
    let rank = Communicator::local(std::slice::from_ref(&device)).unwrap().remove(0);
    let stream = device.stream().unwrap();
    let (x, opener) = (stream.zeros::<u8>(1 << 20).unwrap(), gate(&stream));
    for part in (1..=64).map(|size| x.slice(..size << 14).unwrap()) {
        rank.all_reduce(&stream, &part, &part, Sum).unwrap();
    }
    // A chunk of each size would take 65 MiB.
    let reserved = device.memory_stats(MemoryKind::Pinned).reserved;
    assert!(reserved <= 4 << 20, "{reserved}");
    drop(opener);
    stream.synchronize().unwrap();
}

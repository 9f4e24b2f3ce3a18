//! Whatever a driver does in a call, queries and timed waits return and other streams go on.
//!
//! A stalled call returns only when the test releases it, so reaching that point is the proof.

use std::task::{Context, Waker};
use std::time::Duration;

use hal_runtime::{ErrorKind, Grid, Result, StreamHandle};

use crate::support;
use crate::trap::{self, Call};

const MOMENT: Duration = Duration::from_millis(1);

/// Every call that must not wait for the driver.
fn query(stream: &StreamHandle) {
    let is_answer =
        |result: Result<()>| result.err().is_none_or(|e| e.kind() == ErrorKind::Timeout);
    stream.is_done().unwrap();
    assert!(is_answer(stream.synchronize_timeout(MOMENT)));
    assert!(is_answer(stream.device().synchronize_timeout(MOMENT)));
}

#[test]
fn nothing_else_waits_for_a_call_that_another_thread_is_stalled_in() {
    use Call::{
        CopyNow, DropEvent, Finish, Flush, Query, Record, SetLender, Submit, Wait, WaitEvent,
        WaitTimeout,
    };
    for call in [
        Submit,
        Record,
        WaitEvent,
        Finish,
        Flush,
        CopyNow,
        SetLender,
        Query,
        Wait,
        WaitTimeout,
        DropEvent,
    ] {
        let (device, stream, trap) = trap::open();
        let (data, other) = (device.alloc::<u8>(64).unwrap(), device.stream().unwrap());
        device.write(&[1; 64], &data).unwrap();
        let (last, unrelated) = (device.alloc::<u8>(64).unwrap(), other.zeros::<u8>(64).unwrap());
        trap.stall(call);
        std::thread::scope(|scope| {
            scope.spawn(|| trap::provoke(call, &stream, &trap, &data).unwrap());
            trap.caught();
            query(&stream);
            assert_eq!(other.download(&unrelated).unwrap(), [0; 64], "{call:?}");
            // The stream still takes work, and the event behind it is pending or done.
            stream.fill(&last, 7).unwrap();
            let event = stream.record().unwrap();
            event.is_done().unwrap();
            let _ = event.wait_timeout(MOMENT);
            let future = std::pin::pin!(event.into_future());
            let _ = future.poll(&mut Context::from_waker(Waker::noop()));
            trap.release();
        });
        assert_eq!(stream.download(&data).unwrap(), [1; 64], "{call:?}");
        assert_eq!(device.download(&last).unwrap(), [7; 64], "{call:?}");
    }
}

#[test]
fn a_query_or_a_drop_does_not_make_the_stalling_call_itself() {
    use Call::{DropEvent, DropStream, Finish, Query, Record, WaitTimeout};
    for call in [Record, Finish, Query, WaitTimeout, DropEvent, DropStream] {
        let (device, stream, trap) = trap::open();
        let data = device.alloc::<u8>(64).unwrap();
        trap.stall(call);
        trap.refuse((call == Call::Finish).then_some(Call::Record));
        stream.fill(&data, 1).unwrap();
        // A timed wait comes first where a query could leave it nothing to ask.
        if call == WaitTimeout {
            let _ = stream.synchronize_timeout(Duration::from_millis(500));
        }
        query(&stream);
        drop(stream);
        trap.caught();
        trap.release();
        assert_eq!(device.download(&data).unwrap(), [1; 64], "{call:?}");
    }
}

#[test]
fn polling_a_stalled_driver_asks_it_once() {
    let (_device, stream, trap) = trap::open();
    trap.stall(Call::Query);
    for _ in 0..100 {
        stream.zeros::<u8>(64).unwrap();
        assert!(!stream.is_done().unwrap());
    }
    assert_eq!(trap.caught(), 1);
    trap.release();
    while !stream.is_done().unwrap() {}
}

#[test]
fn another_reader_of_the_same_buffer_goes_on() {
    let (device, stream, trap) = trap::open();
    let (weights, copy) = (device.alloc::<u8>(64).unwrap(), device.alloc(64).unwrap());
    device.write(&[3; 64], &weights).unwrap();
    trap.stall(Call::Submit);
    std::thread::scope(|scope| {
        scope.spawn(|| stream.copy(&weights, &copy).unwrap());
        trap.caught();
        assert_eq!(device.download(&weights).unwrap(), [3; 64]);
        // A writer is accepted too, and runs behind the stalled reader.
        let writer = device.stream().unwrap();
        writer.fill(&weights, 4).unwrap();
        assert!(!writer.is_done().unwrap());
        trap.release();
    });
    assert_eq!([&copy, &weights].map(|buffer| device.download(buffer).unwrap()[0]), [3, 4]);
}

#[test]
fn a_limit_expires_while_the_driver_has_not_returned() {
    for call in [Call::Submit, Call::Record, Call::Wait] {
        let (device, stream, trap) = trap::open();
        let (kernel, data) = (support::add_one(&device).unwrap(), device.alloc::<u32>(4).unwrap());
        device.set_operation_timeout(Some(Duration::from_millis(20))).unwrap();
        trap.stall(call);
        stream.launch(&kernel, Grid::items(4), &data).unwrap();
        assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Expired, "{call:?}");
        trap.release();
    }
}

#[test]
fn a_streams_timed_wait_expires_while_the_awaited_driver_has_not_returned() {
    let (device, stream, trap) = trap::open();
    let waiter = device.stream().unwrap();
    stream.zeros::<u8>(64).unwrap();
    trap.stall(Call::WaitTimeout);
    waiter.wait_event_timeout(&stream.record().unwrap(), Duration::from_millis(300)).unwrap();
    assert_eq!(waiter.synchronize().unwrap_err().kind(), ErrorKind::Expired);
    trap.release();
}

#[test]
fn a_refused_overwrite_leaves_a_good_result_good_and_a_failed_one_failed() {
    let (device, stream, trap) = trap::open();
    let (good, bad, writer) = (
        device.alloc::<u8>(64).unwrap(),
        device.alloc::<u8>(64).unwrap(),
        device.stream().unwrap(),
    );
    device.write(&[1; 64], &good).unwrap();
    let (release, gate) = std::sync::mpsc::channel::<()>();
    writer.callback(move |_| gate.recv().map_err(|_| hal_runtime::Error::invalid("no"))).unwrap();
    writer.fill(&bad, 2).unwrap();
    drop(release);
    device.download(&bad).unwrap_err();

    trap.refuse(Some(Call::Submit));
    assert_eq!(stream.fill(&good, 9).unwrap_err().kind(), ErrorKind::Exhausted);
    stream.synchronize().unwrap();
    assert_eq!(device.download(&good).unwrap(), [1; 64]);
    let _ = stream.fill(&bad, 9);
    device.download(&bad).unwrap_err();
}

#[test]
fn foreign_work_behind_an_expired_launch_gets_its_error() {
    let (device, stream, trap) = trap::open();
    let (kernel, data) = (support::add_one(&device).unwrap(), device.alloc::<u32>(4).unwrap());
    device.set_operation_timeout(Some(Duration::from_millis(200))).unwrap();
    trap.stall(Call::Wait);
    stream.launch(&kernel, Grid::items(4), &data).unwrap();
    // SAFETY: it queues nothing.
    let outcome = unsafe { stream.foreign(&[], |_| Ok(())) };
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Expired);
    trap.release();
}

#[test]
fn lent_memory_returned_behind_a_callback_is_waited_for_after_its_stream_is_dropped() {
    let (device, stream, trap) = trap::open();
    let (release, gate) = std::sync::mpsc::channel::<()>();
    stream.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    drop(stream.lender().unwrap().lend(64, None).unwrap());
    trap.stall(Call::Record);
    drop((stream, release));
    // Only a fence shows that the borrower's work has ended.
    trap.caught();
    assert_eq!(device.synchronize_timeout(MOMENT).unwrap_err().kind(), ErrorKind::Timeout);
    trap.release();
}

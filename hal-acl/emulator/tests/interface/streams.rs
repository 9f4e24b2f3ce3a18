//! Streams, events and host callbacks.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;

use crate::harness::*;

scenario!(work_is_late_and_polling_finishes_it, [], || {
    let (stream, out) = (stream(), upload(&[9_u32; 3]));
    launch(builtin("iota"), 2, stream, &[out, 3]);
    assert_eq!(read::<u32>(out, 3), [9; 3]);
    assert_eq!(output!(aclrtStreamQuery(stream;)), 1);
    while output!(aclrtStreamQuery(stream;)) != 0 {}
    assert_eq!(read::<u32>(out, 3), [0, 1, 2]);
});

scenario!(work_runs_with_nobody_waiting, [("DELAY_US", "")], || {
    let out = upload(&[9_u32]);
    launch(builtin("iota"), 1, NULL, &[out, 1]);
    while read::<u32>(out, 1) != [0] {
        std::thread::yield_now();
    }
});

scenario!(a_full_queue_blocks_the_producer, [], || {
    let (stream, nothing) = (stream(), builtin("nothing"));
    let gate = gate(stream);
    let producer = std::thread::spawn(move || {
        check!(aclrtSetDevice(0));
        (0..3000).for_each(|_| launch(nothing, 1, stream, &[0]));
    });
    let launches = || word!(aclemuCallCount(c"aclrtLaunchKernelWithHostArgs".as_ptr()));
    while launches() < 2041 {
        std::thread::yield_now();
    }
    check!(aclrtSynchronizeStreamWithTimeout(stream, 20) => 507046);
    assert_eq!(launches(), 2041);
    open(gate);
    producer.join().unwrap();
});

scenario!(timeouts_expire_and_the_work_goes_on, [], || {
    let (held, waiter, event) = (stream(), stream(), event());
    let gate = gate(held);
    check!(aclrtRecordEvent(event, held));
    check!(aclrtSynchronizeStreamWithTimeout(held, 0) => 107000);
    check!(aclrtSynchronizeEventWithTimeout(event, -2_i32) => 107000);
    check!(aclrtSynchronizeDeviceWithTimeout(1) => 507046);
    check!(aclrtSynchronizeEventWithTimeout(event, 1) => 507047);
    let start = std::time::Instant::now();
    check!(aclrtStreamWaitEventWithTimeout(waiter, event, 1));
    check!(aclrtSynchronizeStream(waiter) => 107019);
    assert!(start.elapsed().as_secs() >= 1);
    open(gate);
    check!(aclrtSynchronizeEvent(event));
});

scenario!(continue_mode_reports_once_and_stop_mode_for_good, [], || {
    let (stream, other, event, out) = (stream(), stream(), event(), upload(&[1_u8; 4]));
    check!(aclemuFailNextTask(stream, 507013));
    check!(aclrtMemsetAsync(out, 4, 2, 4, stream));
    check!(aclrtMemsetAsync(out, 4, 3, 2, stream));
    check!(aclrtRecordEvent(event, stream));
    check!(aclrtSynchronizeEvent(event));
    check!(aclrtSynchronizeStream(stream) => 507013);
    check!(aclrtSynchronizeStream(stream));
    check!(aclrtSetStreamFailureMode(other, 1));
    check!(aclrtSetStreamFailureMode(other, 0) => 207000);
    launch(builtin("fault"), 1, stream, &[0]);
    check!(aclrtMemsetAsync(out, 4, 4, 4, stream));
    check!(aclrtRecordEvent(event, stream));
    check!(aclrtSynchronizeEvent(event) => 507015);
    check!(aclrtSynchronizeStream(other) => 507015);
    check!(aclrtMemsetAsync(out, 4, 5, 4, other) => 507015);
    assert_eq!(read::<u8>(out, 4), [3, 3, 1, 1]);
});

scenario!(a_fault_ends_every_wait_but_only_its_own_streams_work, [], || {
    let (failing, running, waiting, event) = (stream(), stream(), stream(), event());
    let (gate, out) = (gate(running), upload(&[1_u8; 4]));
    check!(aclrtSetStreamFailureMode(failing, 1));
    check!(aclrtMemsetAsync(out, 4, 2, 2, running));
    launch(builtin("fault"), 1, failing, &[0]);
    check!(aclrtRecordEvent(event, failing));
    check!(aclrtStreamWaitEvent(waiting, event));
    check!(aclrtMemsetAsync(out + 2, 2, 3, 2, waiting));
    check!(aclrtSynchronizeDevice() => 507015);
    check!(aclrtSynchronizeStream(running) => 507015);

    let tasks = || word!(aclemuLiveCount(c"tasks".as_ptr()));
    assert_eq!(tasks(), 4);
    open(gate);
    while tasks() > 2 {
        std::thread::yield_now();
    }
    check!(aclrtDestroyStream(waiting));
    assert_eq!((tasks(), read::<u8>(out, 4)), (0, vec![2, 2, 1, 1]));
});

scenario!(abort_stops_work_and_strands_its_waiters, [], || {
    let (held, waiter, event) = (stream(), stream(), event());
    let gate = gate(held);
    check!(aclrtRecordEvent(event, held));
    check!(aclrtStreamWaitEvent(waiter, event));
    check!(aclrtSynchronizeStreamWithTimeout(held, 5) => 507046);
    check!(aclrtStreamAbort(held));
    check!(aclrtFree(gate));
    check!(aclrtSynchronizeEvent(event) => 107023);
    check!(aclrtSynchronizeStream(waiter) => 0, EventMisuse);
    check!(aclrtDestroyStream(held));
});

scenario!(streams_must_really_be_synchronised, [], || {
    let persistent = output!(aclrtCreateStreamWithConfig(; 99, 4));
    check!(aclrtMemsetAsync(device(4), 4, 0, 4, persistent));
    check!(aclrtSynchronizeStream(persistent) => 0, StreamMisuse);
    check!(aclrtDestroyStream(persistent) => 0, StreamMisuse);
    check!(aclrtDestroyStream(persistent) => 107017, StaleHandle);
});

scenario!(the_three_kinds_of_event_differ, [], || {
    let (stream, ex, plain) = (stream(), event(), output!(aclrtCreateEvent(;)));
    let flagged = output!(aclrtCreateEventWithFlag(; 1));
    let mut time = 0_f32;
    assert_eq!([ex, flagged, plain].map(|e| output!(aclrtQueryEventStatus(e;))), [1, 0, 0]);
    check!(aclrtCreateEventExWithFlag(&raw mut time, 0) => 107000);
    check!(aclrtStreamWaitEvent(stream, output!(aclrtCreateEventExWithFlag(; 8))) => 207000);
    check!(aclrtStreamWaitEvent(stream, plain) => 107000);
    check!(aclrtStreamWaitEvent(stream, ex));
    check!(aclrtSynchronizeStream(stream));
    check!(aclrtStreamWaitEvent(stream, flagged));
    check!(aclrtSynchronizeStreamWithTimeout(stream, 5) => 507046);
    check!(aclrtRecordEvent(flagged, NULL));
    check!(aclrtSynchronizeStream(stream));
    check!(aclrtRecordEvent(flagged, NULL) => 0, EventMisuse);
    check!(aclrtResetEvent(flagged, NULL));
    check!(aclrtRecordEvent(flagged, NULL));
    check!(aclrtResetEvent(ex, NULL) => 207000);
    check!(aclrtEventElapsedTime(&raw mut time, ex, plain) => 507000);
    check!(aclrtRecordEvent(ex, stream));
    launch(builtin("sleep"), 1, stream, &[2000]);
    check!(aclrtRecordEvent(plain, stream));
    check!(aclrtEventElapsedTime(&raw mut time, ex, plain) => 107006);
    check!(aclrtSynchronizeEvent(plain));
    check!(aclrtEventElapsedTime(&raw mut time, plain, ex));
    assert!(time <= -2.0);
});

scenario!(a_310p_has_few_resources_and_no_cross_device_wait, [("PROFILE", "310p")], || {
    let (event, mut out) = (event(), NULL);
    (0..1023).for_each(|_| _ = stream());
    check!(aclrtCreateStream(&raw mut out) => 207008);
    (0..1022).for_each(|_| _ = output!(aclrtCreateEventWithFlag(; 1)));
    check!(aclrtRecordEvent(event, NULL));
    check!(aclrtCreateEventWithFlag(&raw mut out, 1) => 207007);
    // This waits until the first record gives up the last slot.
    check!(aclrtRecordEvent(event, NULL));
    check!(aclrtSetDevice(1));
    check!(aclrtStreamWaitEvent(NULL, event) => 0, CrossDeviceWait);
    check!(aclrtRecordEvent(event, NULL) => 107000, WrongDevice);
});

static CALLS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count(amount: usize) {
    CALLS.fetch_add(amount, SeqCst);
}

extern "C" fn allocate(_: usize) {
    let mut out = NULL;
    word!(aclrtMalloc(&raw mut out, 64, 0));
}

extern "C" fn meet_twice(barrier: &std::sync::Barrier) {
    barrier.wait();
    barrier.wait();
}

scenario!(a_context_has_one_callback_thread, [], || {
    let (first, second, barrier) = (stream(), stream(), std::sync::Barrier::new(2));
    check!(aclrtLaunchHostFunc(first, meet_twice as *const (), &raw const barrier));
    barrier.wait();
    check!(aclrtLaunchHostFunc(second, count as *const (), 7));
    check!(aclrtSynchronizeStreamWithTimeout(second, 10) => 507046);
    barrier.wait();
    check!(aclrtSynchronizeDevice());
    assert_eq!(CALLS.load(SeqCst), 7);
    word!(aclrtLaunchHostFunc(first, allocate as *const (), 0));
    check!(aclrtSynchronizeStream(first) => 0, CallInCallback);
    check!(aclrtSubscribeReport(1, first) => 107011, CallbackMisuse);
});

scenario!(reports_go_to_the_subscribed_thread, [("PROFILE", "8.1")], || {
    let (stream, (subscribed, ready)) = (stream(), mpsc::channel());
    check!(aclrtLaunchCallback(count as *const (), 1, 1, stream) => 107015);
    check!(aclrtProcessReport(1) => 107012);
    let server = std::thread::spawn(move || {
        check!(aclrtSetDevice(0));
        // SAFETY: `pthread_self` has no preconditions.
        check!(aclrtSubscribeReport(unsafe { libc::pthread_self() }, stream));
        check!(aclrtProcessReport(1) => 507012);
        subscribed.send(()).unwrap();
        check!(aclrtProcessReport(-1_i32));
    });
    ready.recv().unwrap();
    check!(aclrtLaunchCallback(count as *const (), 5, 1, stream));
    check!(aclrtSynchronizeStream(stream));
    assert_eq!(CALLS.load(SeqCst), 5);
    server.join().unwrap();
    check!(aclrtDestroyStream(stream) => 0, CallbackMisuse);
});

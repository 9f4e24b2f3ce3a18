//! Initialisation, contexts, injected faults and the verdict at exit.

use crate::harness::*;

#[test]
fn an_unknown_profile_fails_initialisation() {
    let child = isolated(&[("PROFILE", "h100"), ("MEMORY", "lots")], || {
        check!(aclInit(NULL) => 100000);
        assert!(message().contains("ACL_EMULATOR_MEMORY"));
        check!(aclrtSetDevice(0) => 100001);
    });
    expect_exit(&child, 0, "not a2, 310p, 310b, 8.1 or 8.5");
}

#[test]
fn a_violation_fails_the_run() {
    let child = isolated(&[], || {
        start();
        word!(aclrtFree(device(64) + 32));
        assert_eq!(word!(aclemuViolationCount()), 1);
    });
    expect_exit(&child, 70, "violation: BadFree");
}

#[test]
fn leaks_fail_the_run_on_request() {
    let child = isolated(&[("CHECK_LEAKS", "1")], || {
        start();
        let _ = (device(64), stream(), stream(), event(), load(""));
        assert_eq!(word!(aclemuLiveCount(c"all".as_ptr())), 5);
        assert_eq!(word!(aclemuLiveCount(c"typo".as_ptr())) as i64, -1);
    });
    expect_exit(
        &child,
        70,
        "leak: device: 1; leak: streams: 2; leak: events: 1; leak: binaries: 1",
    );
}

scenario!(a_tidy_run_has_no_leaks, [("CHECK_LEAKS", "1")], || {
    let context = output!(aclrtCreateContext(; 1));
    check!(aclrtFree(device(64)));
    check!(aclrtFreeHost(pinned(64)));
    check!(aclrtDestroyEvent(event()));
    check!(aclrtBinaryUnLoad(load("global g 4")));
    stream();
    check!(aclrtDestroyContext(context));
    assert_eq!(word!(aclemuLiveCount(c"all".as_ptr())), 0);
});

scenario!(a_process_may_exit_with_work_in_flight, [], || {
    let stream = stream();
    gate(stream);
    check!(aclrtSynchronizeStreamWithTimeout(stream, 5) => 507046);
});

scenario!(contexts_are_thread_local_and_counted, [], || {
    check!(aclInit(NULL) => 100002);
    let (context, stream) = (output!(aclrtGetCurrentContext(;)), stream());
    let other = std::thread::spawn(move || {
        check!(aclrtSynchronizeStream(stream) => 107002);
        check!(aclrtSetCurrentContext(NULL) => 100000);
        check!(aclrtSetDevice(1));
        check!(aclrtSynchronizeStream(stream));
        check!(aclrtDestroyStream(stream) => 107003);
    });
    other.join().unwrap();
    check!(aclrtSetDevice(2) => 107001);
    check!(aclrtSetDevice(0));
    check!(aclrtResetDevice(0));
    check!(aclrtSynchronizeStream(stream));
    check!(aclrtResetDevice(0));
    check!(aclrtSetCurrentContext(context) => 107017, StaleHandle);
    assert_eq!(output!(aclFinalizeReference(;)), 1);
    check!(aclFinalize());
    check!(aclFinalize() => 100037);
});

scenario!(the_chosen_call_fails_once, [], || {
    check!(aclemuFailCall(c"aclrtSynchronizeDevice".as_ptr(), 2, 507899));
    for code in [0, 507899, 0] {
        check!(aclrtSynchronizeDevice() => code);
    }
    assert_eq!(word!(aclemuCallCount(c"aclrtSynchronizeDevice".as_ptr())), 3);
    check!(aclrtPeekAtLastError(0) => 507899);
    check!(aclrtGetLastError(0) => 507899);
    check!(aclrtGetLastError(0));
    assert!(message().contains("injected") && message().is_empty());
    check!(aclemuFailCall(c"aclrtTypo".as_ptr(), 1, 1) => 100000);
});

scenario!(a_lost_device_stays_lost_but_can_be_cleaned_up, [], || {
    let (stream, mut out) = (stream(), NULL);
    let gate = gate(stream);
    check!(aclemuLoseDevice(0, 507010));
    check!(aclrtSynchronizeStream(stream) => 507010);
    check!(aclrtSynchronizeStream(stream) => 507010);
    check!(aclrtMalloc(&raw mut out, 64, 0) => 507010);
    check!(aclrtCreateContext(&raw mut out, 0) => 507010);
    check!(aclrtFree(gate));
    check!(aclrtDestroyStream(stream));
    word!(aclemuClearFaults());
    output!(aclrtCreateContext(; 0));
    check!(aclrtSynchronizeDevice());
});

scenario!(a_destroyed_context_stays_current_on_other_threads, [], || {
    let context = output!(aclrtCreateContext(; 0));
    std::thread::spawn(move || check!(aclrtDestroyContext(context))).join().unwrap();
    assert_eq!(output!(aclrtGetCurrentContext(;)), context);
    let mut out = NULL;
    check!(aclrtGetDevice(&raw mut out) => 107002);
    check!(aclrtDestroyContext(output!(aclrtCreateContext(; 0))));
    check!(aclrtGetCurrentContext(&raw mut out) => 107002);
});

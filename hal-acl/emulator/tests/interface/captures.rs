//! What is allowed while a stream is being captured.

use crate::harness::*;

const GLOBAL: usize = 0;
const THREAD_LOCAL: usize = 1;
const RELAXED: usize = 2;

fn begin(mode: usize) -> usize {
    let stream = stream();
    check!(aclmdlRICaptureBegin(stream, mode));
    stream
}

/// Ends a capture that must fail with `code`, and leave an ordinary stream and no graph.
#[track_caller]
fn expect_no_graph(stream: usize, code: i32) {
    let mut graph = 1_usize;
    check!(aclmdlRICaptureEnd(stream, &raw mut graph) => code);
    assert_eq!((graph, live(c"graphs")), (NULL, 0));
    check!(aclrtSynchronizeStream(stream));
}

fn on_another_thread(calls: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            check!(aclrtSetDevice(0));
            calls();
        });
    });
}

scenario!(a_capture_has_one_beginning_and_one_end, [], || {
    let (stream, mut graph, mut status) = (stream(), NULL, 9_u32);
    check!(aclmdlRICaptureBegin(NULL, RELAXED) => 107031);
    check!(aclmdlRICaptureBegin(stream, 3) => 107000);
    check!(aclmdlRICaptureEnd(stream, &raw mut graph) => 107029);
    check!(aclmdlRICaptureBegin(stream, RELAXED));
    check!(aclmdlRICaptureBegin(stream, RELAXED) => 107027);
    check!(aclmdlRICaptureGetInfo(stream, &raw mut status, &raw mut graph));
    assert_eq!(status, 1);
    check!(aclmdlRIExecuteAsync(graph, NULL) => 107026);
    check!(aclmdlRIDestroy(graph) => 107026);
    on_another_thread(|| assert_eq!(output!(aclmdlRICaptureEnd(stream;)), graph));
    check!(aclmdlRICaptureGetInfo(stream, &raw mut status, NULL));
    assert_eq!(status, 0);
    check!(aclmdlRIDestroy(graph));

    let stream = begin(THREAD_LOCAL);
    on_another_thread(|| expect_no_graph(stream, 107038));
});

scenario!(a_forbidden_call_spoils_the_capture, [], || {
    fn recorded(stream: usize) -> usize {
        let event = event();
        check!(aclrtRecordEvent(event, stream));
        event
    }
    let mistakes: [fn(usize); 8] = [
        |stream| check!(aclrtSynchronizeStream(stream) => 107027),
        |stream| check!(aclrtStreamQuery(stream, pinned(4)) => 107027),
        |stream| check!(aclrtDestroyStream(stream) => 107027),
        |_| on_another_thread(|| check!(aclrtSynchronizeDevice() => 107027)),
        |stream| check!(aclrtSynchronizeEvent(recorded(stream)) => 107028),
        |stream| check!(aclrtQueryEventStatus(recorded(stream), pinned(4)) => 107028),
        |stream| check!(aclrtStreamWaitEvent(stream, recorded(NULL)) => 107024),
        |stream| check!(aclrtMemcpyAsync(device(4), 4, &raw const stream, 4, 1, stream) => 107000),
    ];
    for mistake in mistakes {
        let (stream, mut status) = (begin(RELAXED), 0_u32);
        mistake(stream);
        check!(aclmdlRICaptureGetInfo(stream, &raw mut status, NULL));
        assert_eq!(status, 2);
        check!(aclrtMemsetAsync(device(4), 4, 0, 4, stream) => 507903);
        expect_no_graph(stream, 507903);
    }
    let graph = capture(|_| ());
    check!(aclmdlRIExecuteAsync(graph, begin(RELAXED)) => 107027);
});

scenario!(the_mode_says_which_threads_may_block, [], || {
    let (data, mut graph) = (device(4), NULL);
    for (mode, here, elsewhere) in [(GLOBAL, 107030, 107030), (THREAD_LOCAL, 107030, 0), (2, 0, 0)]
    {
        let stream = begin(mode);
        check!(aclrtMemset(data, 4, 0, 4) => here);
        on_another_thread(|| check!(aclrtMemcpy(pinned(4), 4, data, 4, 2) => elsewhere));
        check!(aclmdlRICaptureEnd(stream, &raw mut graph) => if here == 0 { 0 } else { 507903 });
    }
    let (stream, mut mode) = (begin(GLOBAL), RELAXED as u32);
    check!(aclmdlRICaptureThreadExchangeMode(&raw mut mode));
    check!(aclrtMemset(data, 4, 0, 4));
    assert_eq!(mode, GLOBAL as u32);
    check!(aclmdlRICaptureThreadExchangeMode(&raw mut mode));
    check!(aclrtMemcpyAsync(data, 4, &raw const stream, 4, 1, NULL) => 107041);
});

scenario!(a_stream_that_joins_must_be_joined_back, [], || {
    let (side, fork, join, data) = (stream(), event(), event(), upload(&[0_u8; 2]));
    let branch = |origin: usize| {
        check!(aclrtMemsetAsync(data, 2, 1, 2, origin));
        check!(aclrtRecordEvent(fork, origin));
        check!(aclrtStreamWaitEvent(side, fork));
        check!(aclrtMemsetAsync(data, 1, 2, 1, side));
        check!(aclrtRecordEvent(join, side));
    };
    let (origin, mut graph) = (begin(RELAXED), NULL);
    branch(origin);
    check!(aclrtRecordEvent(output!(aclrtCreateEvent(;)), origin) => 207000);
    check!(aclrtStreamWaitEvent(NULL, fork) => 107031);
    check!(aclmdlRICaptureEnd(side, &raw mut graph) => 107036);
    expect_no_graph(origin, 107025);

    let graph = capture(|origin| {
        branch(origin);
        check!(aclrtStreamWaitEvent(origin, join));
    });
    check!(aclmdlRIExecuteAsync(graph, side));
    check!(aclrtSynchronizeStream(side));
    assert_eq!(read::<u8>(data, 2), [2, 1]);
});

scenario!(what_the_manual_does_not_allow_in_a_graph_is_a_violation, [], || {
    #[repr(align(65536))]
    struct Page([u8; 64]);
    let (page, managed) = (Box::new(Page([0; 64])), output!(aclrtMemAllocManaged(; 64, 1)));
    let registered = page.0.as_ptr();
    check!(aclrtHostRegisterV2(registered, 64, 0x1000_0000));
    capture(|stream| {
        check!(aclrtMemcpyAsync(device(64), 64, pinned(64), 64, 1, stream));
        check!(aclrtMemcpyAsync(device(64), 64, registered, 64, 1, stream) => 0, GraphMisuse);
        check!(aclrtMemsetAsync(managed, 64, 0, 64, stream) => 0, GraphMisuse);
        check!(aclrtMemsetAsync(pinned(64), 64, 0, 64, stream) => 0, GraphMisuse);
    });
});

//! Replaying and destroying graphs.

use crate::harness::*;

/// Replays a graph on a new stream, and returns once its tasks have been started.
fn start_replay(graph: usize) -> usize {
    let (stream, before) = (stream(), live(c"tasks"));
    check!(aclmdlRIExecuteAsync(graph, stream));
    assert_eq!(output!(aclrtStreamQuery(stream;)), 1);
    while live(c"tasks") == before + 1 {
        std::thread::yield_now();
    }
    stream
}

scenario!(captured_work_runs_at_each_replay_and_never_before, [], || {
    let (x, y) = (upload(&[1.0_f32]), upload(&[0.0_f32]));
    let graph = capture(|stream| {
        launch(builtin("saxpy"), 1, stream, &[x, y, 2.0_f32.to_bits() as usize, 1]);
        check!(aclrtMemcpyAsync(x, 4, y, 4, 3, stream));
    });
    check!(aclrtSynchronizeDevice());
    for (stream, before, after) in [(stream(), 0.0, 2.0), (NULL, 2.0, 6.0)] {
        assert_eq!(read::<f32>(y, 1), [before]);
        check!(aclmdlRIExecuteAsync(graph, stream));
        check!(aclrtSynchronizeStream(stream));
        assert_eq!(read::<f32>(y, 1), [after]);
    }
    output!(aclrtCreateContext(; 0));
    check!(aclmdlRIExecuteAsync(graph, NULL) => 107004);
    check!(aclmdlRIDestroy(graph) => 107004);
});

scenario!(a_graph_and_what_it_names_must_outlive_its_replays, [], || {
    let (binary, data) = (load("kernel iota"), device(4));
    let graph = capture(|stream| launch(function(binary, "iota"), 1, stream, &[data, 1]));
    let stream = stream();
    check!(aclmdlRIExecuteAsync(graph, stream));
    check!(aclmdlRIDestroy(graph) => 107037, ReleaseUnderPendingWork);
    check!(aclrtFree(data) => 0, ReleaseUnderPendingWork);
    check!(aclrtStreamAbort(stream));
    check!(aclmdlRIExecuteAsync(graph, stream) => 107000, GraphMisuse);
    check!(aclrtBinaryUnLoad(binary) => 0, GraphMisuse);
    check!(aclmdlRIDestroy(graph));
    check!(aclmdlRIExecuteAsync(graph, stream) => 107017, StaleHandle);

    let filled = device(4);
    capture(|stream| check!(aclrtMemsetAsync(filled, 4, 0, 4, stream)));
    check!(aclrtFree(filled) => 0, GraphMisuse);
});

scenario!(a_fault_ends_the_replay_and_fails_its_stream, [], || {
    let (stream, data) = (stream(), upload(&[0_u8]));
    let graph = capture(|stream| {
        check!(aclrtMemsetAsync(data, 1, 1, 1, stream));
        launch(builtin("fault"), 1, stream, &[0]);
        check!(aclrtMemsetAsync(data, 1, 2, 1, stream));
    });
    check!(aclmdlRIExecuteAsync(graph, stream));
    check!(aclrtSynchronizeStream(stream) => 507011);
    assert!(message().contains("507015"));
    assert_eq!((read::<u8>(data, 1), live(c"tasks")), (vec![1], 0));
});

scenario!(an_aborted_replay_runs_on_until_its_graph_is_destroyed, [], || {
    let graph = capture(|stream| _ = gate(stream));
    check!(aclrtStreamAbort(start_replay(graph)));
    assert_eq!(live(c"tasks"), 1);
    check!(aclmdlRIDestroy(graph));
    assert_eq!(live(c"tasks"), 0);
});

scenario!(a_graph_cannot_run_twice_at_once, [], || {
    let (graph, other) = (capture(|stream| _ = gate(stream)), stream());
    start_replay(graph);
    check!(aclmdlRIExecuteAsync(graph, other));
    check!(aclrtSynchronizeStream(other) => 507011, GraphMisuse);
});

scenario!(graphs_take_their_streams_from_the_stock, [("PROFILE", "310p")], || {
    let (nothing, origin, mut out) = (builtin("nothing"), stream(), NULL);
    let long = capture(|stream| (0..2041).for_each(|_| launch(nothing, 1, stream, &[0])));
    let mut fill_stock =
        || (0..2000).take_while(|_| word!(aclrtCreateStream(&raw mut out)) as i32 == 0).count();
    assert_eq!(fill_stock(), 1024 - 4);
    check!(aclmdlRICaptureBegin(origin, 2) => 207008);
    check!(aclmdlRIDestroy(long));
    check!(aclmdlRICaptureBegin(origin, 2));
    assert_eq!(fill_stock(), 1);
    (0..2040).for_each(|_| launch(nothing, 1, origin, &[0]));
    check!(aclrtMemsetAsync(device(4), 4, 0, 4, origin) => 207008);
    check!(aclmdlRICaptureEnd(origin, &raw mut out) => 507903);
});

#[test]
fn a_graph_that_is_left_is_a_leak() {
    let child = isolated(&[("CHECK_LEAKS", "1")], || {
        start();
        capture(|_| ());
        assert_eq!(live(c"all"), 1);
    });
    expect_exit(&child, 70, "leak: graphs: 1");
}

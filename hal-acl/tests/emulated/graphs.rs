//! When a recorded graph becomes one of ACL's, and when its commands are submitted instead.

use std::ffi::CStr;
use std::ptr::null_mut;

use hal_acl::Acl;
use hal_core::{
    Access, Buffer, DeviceHandle, ErrorKind, Feature, Graph, Grid, MemoryKind, Rows, Segment,
    StreamHandle,
};

use crate::harness::*;

const BEGIN: &CStr = c"aclmdlRICaptureBegin";
const END: &CStr = c"aclmdlRICaptureEnd";
const REPLAY: &CStr = c"aclmdlRIExecuteAsync";

fn launch_call() -> &'static CStr {
    if profile() == "8.1" {
        c"aclrtLaunchKernelWithConfig"
    } else {
        c"aclrtLaunchKernelWithHostArgs"
    }
}

/// The calls that queue one task.
fn task_calls() -> u64 {
    let functions =
        [launch_call(), c"aclrtMemcpyAsync", c"aclrtMemcpy2dAsync", c"aclrtMemsetAsync"];
    functions.map(calls).iter().sum()
}

/// Replays a graph that adds 3 to `data` four times, and gives the number of ACL's replays.
fn replay_four_times(
    stream: &StreamHandle,
    graph: &Graph,
    data: &Buffer<u32>,
) -> anyhow::Result<u64> {
    let (before, value) = (calls(REPLAY), stream.download(data)?[0]);
    (0..4).try_for_each(|_| stream.replay(graph))?;
    assert_eq!(stream.download(data)?[0], value + 12);
    Ok(calls(REPLAY) - before)
}

/// As [`replay_four_times`], for a new graph that begins with what `first` queues.
fn native_replays(
    stream: &StreamHandle,
    first: impl FnOnce(&StreamHandle) -> hal_core::Result<()>,
) -> anyhow::Result<u64> {
    let data = stream.zeros(1)?;
    let graph = record(data.device(), |step| first(step).and_then(|()| add_three(step, &data)))?;
    replay_four_times(stream, &graph, &data)
}

#[test]
fn from_the_third_time_on_a_replay_is_one_call() {
    on_with(ALL, &[ON_DEMAND], || {
        let device = open(0)?;
        assert!(device.capabilities().is_native(Feature::Graphs));
        let (stream, kernel) = (device.stream()?, add_one(&device)?);
        let (sum, out) = (stream.zeros::<u32>(32)?, device.alloc::<u32>(64)?);
        let graph = record(&device, |step| {
            // Long enough to be filled by several tasks.
            let temporary = step.alloc::<u32>(40_000)?;
            step.fill(&temporary, 0x0101_0101)?;
            step.launch(&kernel, Grid::items(32), &sum)?;
            step.copy_2d(&sum, &temporary.slice(39_936..)?, Rows::new(16, 2).dst_pitch(32))?;
            step.copy(&temporary.slice(39_936..)?, &out)
        })?;
        for round in 1..=4 {
            let before = (task_calls(), calls(BEGIN), calls(REPLAY));
            stream.replay(&graph)?;
            let made = (task_calls() > before.0, calls(BEGIN) - before.1, calls(REPLAY) - before.2);
            assert_eq!(made, (round <= 2, (round == 2).into(), (round >= 2).into()), "{round}");
            let expected = [[round; 16], [0x0101_0101; 16]].concat().repeat(2);
            assert_eq!(stream.download(&out)?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_rebound_graph_is_captured_again_only_when_it_stays_unchanged() {
    on_with(ALL, &[ON_DEMAND], || {
        let Captured { mut graph, data, stream } = Captured::new(&open(0)?)?;
        let (slot, other) = (graph.buffer_slot(&data)?, stream.zeros::<u32>(1)?);
        // This replay is still pending when its graph is given up.
        stream.replay(&graph)?;
        for target in [&other, &data, &other] {
            graph.rebind().buffer(&slot, target).apply()?;
            stream.replay(&graph)?;
        }
        assert_eq!((stream.download(&data)?, stream.download(&other)?), (vec![12], vec![6]));
        assert_eq!(calls(BEGIN), 1);
        wait_until(|| live(c"graphs") == 0);
        assert_eq!((replay_four_times(&stream, &graph, &other)?, calls(BEGIN)), (4, 2));
        Ok(())
    });
}

#[test]
fn after_a_refusal_the_commands_are_submitted_and_acl_is_not_asked_again() {
    on(ALL, || {
        let stream = open(0)?.stream()?;
        let refusals = [
            (c"aclrtCreateStreamWithConfig", 1, 207_008),
            (BEGIN, 1, 207_000),
            (BEGIN, 1, 207_010),
            (launch_call(), 5, 507_000),
            (END, 1, 507_903),
            (REPLAY, 1, 207_000),
            (REPLAY, 1, 107_000),
            (REPLAY, 1, 207_001),
            (REPLAY, 2, 207_009),
        ];
        for (function, nth, code) in refusals {
            let begun = calls(BEGIN);
            fail_call(function, nth, code);
            let attempts = native_replays(&stream, |_| Ok(()))?;
            assert_eq!(attempts, if function == REPLAY { nth } else { 0 }, "{function:?} {code}");
            assert!(calls(BEGIN) <= begun + 1, "{function:?} {code}");
            wait_until(|| (live(c"graphs"), live(c"streams")) == (0, 1));
        }
        assert_eq!(native_replays(&stream, |_| Ok(()))?, 3);
        Ok(())
    });
}

#[test]
fn a_310b_has_graphs_from_hal_core() {
    on(&["310b"], || {
        let device = open(0)?;
        assert!(!device.capabilities().is_native(Feature::Graphs));
        assert_eq!((native_replays(&device.stream()?, |_| Ok(()))?, calls(BEGIN)), (0, 0));
        Ok(())
    });
}

#[test]
fn nothing_is_captured_in_an_adopted_context_or_for_an_adopted_stream() {
    on(&["a2"], || {
        let (owner, mut native) = (open(0)?, null_mut());
        let context = hal_acl::context(&owner)?;
        assert_eq!(acl!(aclrtSetCurrentContext(context => Handle)), 0);
        assert_eq!(acl!(aclrtCreateStream(&mut native => *mut Handle)), 0);
        {
            // SAFETY: `owner` keeps the context, and the stream is destroyed after this block.
            let (guest, adopted) = unsafe {
                let guest = DeviceHandle::new(Acl::new().adopt_context(context)?)?;
                (guest, hal_acl::adopt_stream(&owner, native)?)
            };
            assert!(!guest.capabilities().is_native(Feature::Graphs));
            for stream in [guest.stream()?, adopted] {
                assert_eq!((native_replays(&stream, |_| Ok(()))?, calls(BEGIN)), (0, 0));
            }
        }
        assert_eq!(acl!(aclrtDestroyStream(native => Handle)), 0);
        // The guest has let go of the context before its owner destroys it.
        wait_until(|| live(c"streams") == 0);
        Ok(())
    });
}

#[test]
fn a_list_is_not_captured_if_it_is_short_or_uses_memory_that_a_graph_may_not() {
    on(&["a2"], || {
        let device = open(0)?;
        let (stream, kernel) = (device.stream()?, add_one(&device)?);
        let (plain, managed) = (stream.zeros::<u32>(16)?, device.alloc_managed::<u32>(16)?);
        let lent = stream.zeros::<u32>(16)?;
        stream.synchronize()?;
        // SAFETY: `lent` outlives the wrapper and its work, and is not used otherwise.
        let foreign = unsafe {
            let address = hal_acl::address(&lent)?.addr() as u64;
            device
                .wrap_segment(Segment::new(MemoryKind::Device, 64, ()).with_device_address(address))
        }?
        .cast::<u32>()?;
        for buffer in [&managed, &foreign] {
            assert_eq!(native_replays(&stream, |step| step.copy(&plain, buffer))?, 0);
            assert_eq!(native_replays(&stream, |step| step.fill(buffer, 0))?, 0);
        }
        let short = record(&device, |step| step.copy(&plain, &step.zeros(16)?))?;
        (0..3).try_for_each(|_| stream.replay(&short))?;
        assert_eq!(calls(BEGIN), 0);
        for buffer in [&managed, &foreign] {
            let launch = |step: &StreamHandle| step.launch(&kernel, Grid::items(16), buffer);
            assert_eq!(native_replays(&stream, launch)?, 0);
            assert_eq!(stream.download(buffer)?, [4; 16]);
        }
        let pinned = device.alloc_pinned::<u32>(16)?;
        assert_eq!(native_replays(&stream, |step| step.copy(&plain, &pinned))?, 0);
        assert_eq!(native_replays(&stream, |step| step.copy(&pinned, &plain))?, 3);
        Ok(())
    });
}

#[test]
fn each_stream_has_its_own_graph_so_that_replays_can_overlap() {
    on(ALL, || {
        let device = open(0)?;
        let streams = [device.stream()?, device.stream()?];
        let (spin, word) = (builtin(&device, "spin", Access::Read)?, streams[0].upload(&[1u32])?);
        let graph = record(&device, |step| {
            (0..3).try_for_each(|_| step.launch(&spin, Grid::items(1), &word))
        })?;
        for stream in streams.iter().cycle().take(4) {
            stream.replay(&graph)?;
        }
        streams[0].fill(&word, 0)?;
        device.synchronize()?;
        assert_eq!(live(c"graphs"), 2);
        streams.iter().try_for_each(|stream| stream.replay(&graph))?;
        // Both replays have started their three kernels.
        wait_until(|| live(c"tasks") >= 2 * (1 + 3));
        release(&word)?;
        Ok(device.synchronize()?)
    });
}

#[test]
fn threads_replay_one_graph_on_streams_of_their_own() {
    on(&["a2", "310p"], || {
        let device = open(0)?;
        let Captured { graph, data, stream } = Captured::new(&device)?;
        let work = || -> Outcome {
            let stream = device.stream()?;
            Ok((0..20).try_for_each(|_| stream.replay(&graph))?)
        };
        std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap())
        })?;
        assert_eq!(stream.download(&data)?, [6 + 4 * 20 * 3]);
        assert!(calls(REPLAY) > 1);
        // The graphs of the dropped streams have gone with them.
        wait_until(|| live(c"graphs") == 1);
        Ok(())
    });
}

#[test]
fn a_capture_holds_up_no_other_stream() {
    on(&["a2"], || {
        let device = open(0)?;
        let (stream, other) = (device.stream()?, device.stream()?);
        let (data, bytes) = (other.zeros(1)?, other.upload(&[1u8, 2])?);
        let graph = record(&device, |step| add_three(step, &data))?;
        stall_next(END);
        std::thread::scope(|scope| -> Outcome {
            let capturing = scope.spawn(|| native_replays(&stream, |_| Ok(())));
            wait_for_stalled_call();
            assert_eq!(replay_four_times(&other, &graph, &data)?, 0);
            // This is one of ACL's synchronous copies, which a stricter mode would ban.
            other.copy(&bytes.slice(1..)?, &bytes.slice(..1)?)?;
            assert_eq!(other.download(&bytes)?, [2, 2]);
            resume();
            assert_eq!(capturing.join().unwrap()?, 3);
            Ok(())
        })?;
        assert_eq!(replay_four_times(&other, &graph, &data)?, 4);
        Ok(())
    });
}

#[test]
fn graphs_take_few_of_the_streams_and_give_them_up_for_the_program() {
    on(&["310p"], || {
        let device = open(0)?;
        let stream = device.stream()?;
        let data = stream.zeros(1)?;
        let mut graphs = Vec::new();
        for index in 0..130 {
            graphs.push(record(&device, |step| add_three(step, &data))?);
            let replays = replay_four_times(&stream, &graphs[index], &data)?;
            assert_eq!(replays, if index < 128 { 3 } else { 0 });
        }
        // A list that found no room gets it when another goes.
        graphs.remove(0);
        wait_until(|| replay_four_times(&stream, &graphs[128], &data).unwrap() > 0);

        let mut streams = Vec::new();
        let error = std::iter::repeat_with(|| device.stream().map(|new| streams.push(new)))
            .find_map(Result::err);
        assert_eq!((error.unwrap().kind(), streams.len()), (ErrorKind::Exhausted, 1022));
        assert_eq!((live(c"graphs"), replay_four_times(&stream, &graphs[0], &data)?), (0, 0));
        Ok(())
    });
}

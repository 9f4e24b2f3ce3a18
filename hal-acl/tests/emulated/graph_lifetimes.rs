//! A captured graph outlives its replays, and no replay outlives the report of a fault.

use std::ffi::CStr;

use hal_core::{Access, Buffer, DeviceHandle, ErrorKind, Grid, MemoryKind};

use crate::harness::*;

const DESTROY: &CStr = c"aclmdlRIDestroy";

/// Starts a replay of a captured graph that runs until the word is not 0.
fn start_endless_replay(device: &DeviceHandle) -> anyhow::Result<(Captured, Buffer<u32>)> {
    let (word, spin) = (device.stream()?.upload(&[1u32])?, builtin(device, "spin", Access::Read)?);
    let captured = Captured::after(device, |step| step.launch(&spin, Grid::items(1), &word))?;
    captured.stream.fill(&word, 0)?;
    captured.stream.synchronize()?;
    captured.stream.replay(&captured.graph)?;
    // The replay and the graph's four kernels.
    wait_until(|| live(c"tasks") >= 5);
    Ok((captured, word))
}

/// The NPU that has memory at an address, unless that has been freed.
fn device_of(address: usize) -> Option<u32> {
    let mut attributes = [0u32; 7];
    let code = acl!(aclrtPointerGetAttributes(address => usize, &mut attributes => *mut [u32; 7]));
    (code == 0).then_some(attributes[0])
}

fn fault_on_another_stream(device: &DeviceHandle) -> Outcome {
    let (stream, fault) = (device.stream()?, builtin(device, "fault", Access::Write)?);
    stream.launch(&fault, Grid::items(1), stream.alloc::<u32>(16)?)?;
    assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Execution);
    Ok(())
}

#[test]
fn a_dropped_graph_lives_until_its_replay_has_ended() {
    on(ALL, || {
        let device = open(0)?;
        let (Captured { graph, data, stream }, word) = start_endless_replay(&device)?;
        drop(graph);
        device.clear_module_cache();
        device.trim();
        assert!(!stream.is_done()? && calls(DESTROY) == 0);
        release(&word)?;
        assert_eq!(stream.download(&data)?, [9]);
        wait_until(|| (live(c"graphs"), live(c"binaries")) == (0, 0));
        Ok(())
    });
}

#[test]
fn the_program_does_not_wait_while_acl_destroys_a_graph() {
    on(ALL, || {
        let device = open(0)?;
        let Captured { graph, data, stream } = Captured::new(&device)?;
        stall_next(DESTROY);
        drop(graph);
        wait_for_stalled_call();
        let next = Captured::new(&device)?;
        assert_eq!((stream.download(&data)?, stream.download(&next.data)?), (vec![6], vec![6]));
        resume();
        Ok(())
    });
}

#[test]
fn memory_is_freed_only_after_the_graphs_that_copy_it() {
    on(ALL, || {
        let device = open(0)?;
        device.set_allocator(
            MemoryKind::Device,
            Some(device.driver_allocator(MemoryKind::Device)?),
        )?;
        let (source, target) = (device.alloc_pinned::<u32>(16)?, device.alloc::<u32>(16)?);
        let captured = Captured::after(&device, |step| step.copy(&source, &target))?;
        let address = hal_acl::address(&target)?.addr();
        stall_next(DESTROY);
        drop(captured.graph);
        wait_for_stalled_call();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                drop((source, target));
                device.trim();
            });
            // The emulator fails the process if the free comes first, and this leaves it time to.
            Captured::new(&open(1).unwrap()).unwrap();
            assert_eq!(device_of(address), Some(0));
            resume();
        });
        wait_until(|| device_of(address).is_none());
        Ok(())
    });
}

#[test]
fn closing_a_device_leaves_no_graph_behind() {
    on(ALL, || {
        for _ in 0..10 {
            drop(Captured::new(&open(0)?)?);
        }
        wait_until(|| live(c"all") == 0);
        assert_eq!((calls(DESTROY), calls(c"aclrtDestroyContext")), (10, 10));
        Ok(())
    });
}

#[test]
fn a_fault_within_a_replay_takes_the_device() {
    on(ALL, || {
        let device = open(0)?;
        let (word, kernel) =
            (device.stream()?.upload(&[0u32])?, builtin(&device, "fault_if", Access::Read)?);
        let Captured { graph, data, stream } =
            Captured::after(&device, |step| step.launch(&kernel, Grid::items(1), &word))?;
        stream.fill(&word, 1)?;
        stream.replay(&graph)?;
        let error = stream.synchronize().unwrap_err();
        assert_eq!((error.kind(), error.driver_code()), (ErrorKind::Execution, Some(507_011)));
        assert!(device.is_lost() && stream.replay(&graph).is_err());
        assert!(device.download(&data).is_err());
        assert_eq!((live(c"tasks"), live(c"graphs")), (0, 0));
        Captured::new(&open(0)?).map(drop)
    });
}

#[test]
fn a_running_replay_is_stopped_before_another_streams_fault_is_reported() {
    on(ALL, || {
        let device = open(0)?;
        let _running = start_endless_replay(&device)?;
        fault_on_another_stream(&device)?;
        assert_eq!((live(c"tasks"), live(c"graphs")), (0, 0));
        Ok(())
    });
}

#[test]
fn memory_is_kept_for_a_replay_that_cannot_be_stopped() {
    on_with(&["a2", "310p"], &[("ACL_EMULATOR_CHECK_LEAKS", "0")], || {
        let device = open(0)?;
        let running = start_endless_replay(&device)?;
        fail_call(DESTROY, 1, 107_037);
        fault_on_another_stream(&device)?;
        assert!(live(c"tasks") > 0);
        drop((running, device));
        // Destroying the context ends the graph at last.
        wait_until(|| live(c"contexts") == 0);
        assert!(live(c"binaries") > 0 && live(c"device") + live(c"physical") > 0);
        Ok(())
    });
}

#[test]
fn a_replay_that_arrives_after_the_abort_is_stopped_too() {
    on_with(&["a2"], &[ON_DEMAND], || {
        let device = open(0)?;
        let (Captured { graph, stream, .. }, other) = (Captured::new(&device)?, device.stream()?);
        let _data = other.zeros::<u32>(16)?;
        stall_next(c"aclmdlRIExecuteAsync");
        std::thread::scope(|scope| {
            let late = scope.spawn(|| stream.replay(&graph).and_then(|()| stream.synchronize()));
            wait_for_stalled_call();
            // These fail only the backend's view of the context, and ACL still accepts work.
            fail_call(c"aclrtSynchronizeEvent", 1, 507_899);
            fail_call(c"aclrtSynchronizeStream", 1, 507_899);
            let reporter = scope.spawn(|| other.synchronize());
            wait_until(|| calls(c"aclrtStreamAbort") > 3);
            assert!(!reporter.is_finished() && calls(DESTROY) == 0);
            resume();
            assert!(reporter.join().unwrap().is_err() && late.join().unwrap().is_err());
        });
        assert_eq!((live(c"tasks"), live(c"graphs")), (0, 0));
        Ok(())
    });
}

#[test]
fn a_replay_that_may_have_been_queued_in_part_is_not_repeated() {
    on(ALL, || {
        let Captured { graph, data, stream } = Captured::new(&open(0)?)?;
        fail_call(c"aclmdlRIExecuteAsync", 1, 507_000);
        let error = stream.replay(&graph).and_then(|()| stream.synchronize()).unwrap_err();
        assert_eq!(error.driver_code(), Some(507_000));
        assert!(stream.download(&data).is_err());
        assert_eq!(live(c"graphs"), 0);
        Ok(())
    });
}

#[test]
fn a_fault_that_a_capture_learns_of_is_reported() {
    on(ALL, || {
        for function in [c"aclmdlRICaptureBegin", c"aclmdlRICaptureEnd"] {
            let stream = open(0)?.stream()?;
            let data = stream.zeros(1)?;
            let graph = record(data.device(), |step| add_three(step, &data))?;
            stream.replay(&graph)?;
            fail_call(function, 1, 507_053);
            let error = stream.replay(&graph).and_then(|()| stream.synchronize()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::DeviceLost);
            assert_eq!((live(c"tasks"), live(c"graphs")), (0, 0));
        }
        Ok(())
    });
}

#[test]
fn a_process_may_exit_during_a_replay_and_a_destruction() {
    on_with(&["a2"], &[("ACL_EMULATOR_CHECK_LEAKS", "0")], || {
        let device = open(0)?;
        let idle = Captured::new(&device)?;
        std::mem::forget(start_endless_replay(&device)?);
        stall_next(DESTROY);
        drop(idle.graph);
        wait_for_stalled_call();
        Ok(())
    });
}

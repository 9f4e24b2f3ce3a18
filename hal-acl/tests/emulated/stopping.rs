//! After a fault, every stream stops before anyone hears of it.

use std::ptr::null_mut;
use std::sync::mpsc::channel;
use std::time::Duration;

use hal_acl::Acl;
use hal_core::{
    Access, Backend, Buffer, DeviceHandle, Error, ErrorKind, EventHandle, Grid, MemoryKind, Result,
    StreamHandle,
};

use crate::harness::*;

/// A device on which `busy` runs a kernel that never ends by itself.
struct Scene {
    device: DeviceHandle,
    busy: StreamHandle,
    /// What the kernel reads.
    word: Buffer<u32>,
    /// A stream that the test is free to use, with a buffer of its own.
    stream: StreamHandle,
    data: Buffer<u32>,
    /// A stream whose only work is to fault.
    failing: Handle,
}

impl Scene {
    fn new() -> anyhow::Result<Self> {
        let device = open(0)?;
        let (busy, stream) = (device.stream()?, device.stream()?);
        let (word, data) = (busy.zeros(1)?, stream.zeros(1)?);
        device.synchronize()?;
        busy.launch(&builtin(&device, "spin", Access::Read)?, Grid::items(1), &word)?;
        let mut failing = null_mut();
        assert_eq!(acl!(aclrtSetCurrentContext(hal_acl::context(&device)? => Handle)), 0);
        assert_eq!(acl!(aclrtCreateStream(&mut failing => *mut Handle)), 0);
        Ok(Self { device, busy, word, stream, data, failing })
    }

    /// Fails the context behind the backend's back, so that the test chooses who learns of it.
    fn fault(&self) -> Outcome {
        let (stream, data) = (self.failing, hal_acl::address(&self.data)?);
        assert_eq!(acl!(aclemuFailNextTask(stream => Handle, 507_013 => i32)), 0);
        let queued = acl!(aclrtMemsetAsync(
            data => Handle, 4 => usize, 0 => i32, 4 => usize, stream => Handle
        ));
        assert_eq!((queued, acl!(aclrtSynchronizeStream(stream => Handle))), (0, 507_013));
        Ok(())
    }
}

fn poll(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    while !is_done()? {
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

/// The call that stops a stream on this profile.
fn stopping_call() -> &'static std::ffi::CStr {
    if profile() == "310p" { c"aclrtDestroyStream" } else { c"aclrtStreamAbort" }
}

#[test]
fn no_route_reports_a_fault_while_another_stream_runs() {
    type Route = fn(&Scene, &EventHandle) -> Result<()>;
    let routes: [(&str, Route); 7] = [
        ("query", |_, event| poll(|| event.is_done())),
        ("wait", |_, event| event.wait()),
        ("timed wait", |_, event| event.wait_timeout(Duration::from_secs(600))),
        ("submit", |scene, _| scene.stream.fill(&scene.data, 0).and(scene.stream.synchronize())),
        ("record", |scene, _| scene.stream.record_timed()?.wait()),
        ("new stream", |scene, _| {
            fail_call(c"aclrtSetStreamFailureMode", 1, 507_013);
            scene.device.stream().map(drop)
        }),
        ("allocation", |scene, _| {
            fail_call(c"aclrtMallocHost", 1, 507_053);
            let request = hal_core::Request::new(64);
            scene.device.driver_allocator(MemoryKind::Pinned)?.allocate(&request).map(drop)
        }),
    ];
    on_with(ALL, &[ON_DEMAND], || {
        for (name, route) in routes {
            let scene = Scene::new()?;
            scene.stream.fill(&scene.data, 0)?;
            let event = scene.stream.record()?;
            scene.fault()?;
            assert!(live(c"tasks") > 0, "the emulator has stopped the other streams by itself");
            assert!(route(&scene, &event).is_err(), "{name}");
            assert_eq!(live(c"tasks"), 0, "{name}");
        }
        Ok(())
    });
}

#[test]
fn memory_is_not_freed_under_a_stream_that_a_failed_one_waited_for() {
    on_with(ALL, &[ON_DEMAND], || {
        for asks in [true, false] {
            let scene = Scene::new()?;
            // From here on, the word's last user is the stream that waits for the kernel.
            scene.stream.fill(&scene.word, 0)?;
            scene.fault()?;
            if asks {
                scene.stream.synchronize().unwrap_err();
                assert_eq!(live(c"tasks"), 0);
            }
            // The emulator fails the process if this frees the word too early.
            drop(scene);
            wait_until(|| live(c"all") == 0);
        }
        Ok(())
    });
}

#[test]
fn an_expired_kernel_stops_the_other_streams() {
    on_with(ALL, &[ON_DEMAND, ("ACL_EMULATOR_TICK_US", "1000")], || {
        let Scene { device, stream, data, .. } = &Scene::new()?;
        device.set_operation_timeout(Some(Duration::from_nanos(1)))?;
        stream.launch(&builtin(device, "spin", Access::Read)?, Grid::items(1), data)?;
        assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Expired);
        assert_eq!(live(c"tasks"), 0);
        Ok(())
    });
}

#[test]
fn queries_and_timed_waits_return_while_the_streams_are_being_stopped() {
    on_with(ALL, &[ON_DEMAND], || {
        let scene = Scene::new()?;
        scene.stream.fill(&scene.data, 0)?;
        let events = [scene.stream.record()?, scene.busy.record()?];
        scene.fault()?;
        stall_next(stopping_call());
        wait_until(|| {
            assert!(!events[0].is_done().unwrap());
            live(c"stalled_calls") > 0
        });
        for event in &events {
            assert!(!event.is_done()?);
            let error = event.wait_timeout(Duration::from_millis(2)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Timeout);
        }
        resume();
        assert_eq!(poll(|| events[0].is_done()).unwrap_err().driver_code(), Some(507_013));
        assert_eq!(live(c"tasks"), 0);
        Ok(())
    });
}

#[test]
fn a_stream_that_refuses_to_abort_is_destroyed() {
    on_with(&["a2"], &[ON_DEMAND], || {
        let scene = Scene::new()?;
        scene.fault()?;
        (1..=2).for_each(|nth| fail_call(c"aclrtStreamAbort", nth, 507_899));
        assert_eq!(scene.busy.synchronize().unwrap_err().driver_code(), Some(507_013));
        assert_eq!((live(c"tasks"), calls(c"aclrtDestroyStream")), (0, 2));
        Ok(())
    });
}

/// A failed wait fails only the backend's view of the context, and ACL still accepts work.
#[test]
fn work_that_slips_in_after_the_abort_is_aborted_too() {
    on_with(&["a2"], &[ON_DEMAND], || {
        let Scene { busy, stream, data, .. } = &Scene::new()?;
        stall_next(c"aclrtMemsetAsync");
        std::thread::scope(|scope| {
            let late = scope.spawn(|| stream.fill(data, 0).and_then(|()| stream.synchronize()));
            wait_for_stalled_call();
            fail_call(c"aclrtSynchronizeEvent", 1, 507_899);
            fail_call(c"aclrtSynchronizeStream", 1, 507_899);
            assert_eq!(busy.synchronize().unwrap_err().driver_code(), Some(507_899));
            resume();
            late.join().unwrap().unwrap_err();
        });
        assert_eq!(live(c"tasks"), 0);
        Ok(())
    });
}

#[test]
fn foreign_work_holds_back_only_the_failures_that_may_depend_on_it() {
    on_with(ALL, &[ON_DEMAND], || {
        for is_awaited in [false, true] {
            let scene = Scene::new()?;
            scene.stream.fill(if is_awaited { &scene.word } else { &scene.data }, 0)?;
            let event = scene.stream.record()?;
            let ((entered, has_entered), (leave, may_leave)) = (channel(), channel::<()>());
            let busy = &scene.busy;
            std::thread::scope(|scope| -> Outcome {
                let hold = move |_| {
                    entered.send(()).unwrap();
                    may_leave.recv().map_err(|_| Error::invalid("the test has ended"))
                };
                // SAFETY: the work queues nothing.
                scope.spawn(move || unsafe {
                    busy.foreign(&[], |work| hal_acl::with_stream(work, hold))
                });
                has_entered.recv()?;
                scene.fault()?;
                if is_awaited && profile() == "310p" {
                    let error = event.wait_timeout(Duration::from_millis(20)).unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Timeout);
                } else {
                    assert_eq!(event.wait().unwrap_err().driver_code(), Some(507_013));
                }
                Ok(leave.send(())?)
            })?;
            assert_eq!(event.wait().unwrap_err().driver_code(), Some(507_013));
            assert_eq!(live(c"tasks"), 0);
        }
        Ok(())
    });
}

#[test]
fn memory_is_kept_for_an_adopted_stream_that_cannot_be_stopped() {
    on_with(ALL, &[ON_DEMAND, ("ACL_EMULATOR_CHECK_LEAKS", "0")], || {
        let (mut context, mut native) = (null_mut(), null_mut());
        Acl::new().devices()?;
        assert_eq!(acl!(aclrtCreateContext(&mut context => *mut Handle, 0 => i32)), 0);
        assert_eq!(acl!(aclrtCreateStream(&mut native => *mut Handle)), 0);
        // SAFETY: the context and the stream are destroyed only after the device has gone.
        let device = DeviceHandle::new(unsafe { Acl::new().adopt_context(context) }?)?;
        // SAFETY: as above.
        let adopted = unsafe { hal_acl::adopt_stream(&device, native) }?;
        let (word, stream) = (adopted.zeros::<u32>(1)?, device.stream()?);
        adopted.launch(&builtin(&device, "spin", Access::Read)?, Grid::items(1), &word)?;
        let fault = builtin(&device, "fault", Access::Write)?;
        stream.launch(&fault, Grid::items(1), stream.alloc::<u32>(1)?)?;
        stream.synchronize().unwrap_err();
        adopted.synchronize().unwrap_err();

        let weak = device.downgrade();
        drop((word, fault, adopted, stream, device));
        wait_until(|| weak.upgrade().is_none());
        if profile() == "310p" {
            assert!(live(c"tasks") > 0 && live(c"binaries") > 0);
            assert!(live(c"device") + live(c"physical") > 0);
        } else {
            wait_until(|| live(c"all") == 2);
        }
        assert_eq!(acl!(aclrtDestroyContext(context => Handle)), 0);
        Ok(())
    });
}

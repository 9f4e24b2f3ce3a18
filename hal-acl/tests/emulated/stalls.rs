//! A call that blocks in ACL stops nothing but its own caller.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;

use hal_acl::Acl;
use hal_core::backend::Status;
use hal_core::{Backend, Device, MemoryKind, StreamOptions, Timing};

use crate::harness::*;

const PAGE: usize = 2 << 20;

/// Uses every lock that the backend shares between streams, on threads that switch contexts.
fn use_everything(device: &Arc<dyn Device>, peer: &Arc<dyn Device>) -> Outcome {
    for device in [device, peer] {
        let mut stream = device.create_stream(&StreamOptions::new())?;
        stream.record(Timing::Off)?.wait().map_err(|fault| fault.error)?;
        map_and_unmap(device)?;
    }
    assert!(device.enable_peer(&**peer));
    Ok(Acl::new().open(0).map(drop)?)
}

fn map_and_unmap(device: &Arc<dyn Device>) -> Outcome {
    let reservation = device.reserve(MemoryKind::Device, PAGE)?;
    // SAFETY: the page is the whole of a new reservation.
    Ok(unsafe { reservation.space.commit(0, PAGE) }?)
}

/// Runs `meanwhile` while `call` is stalled in ACL's `function`.
fn while_stalled(
    function: &CStr,
    call: impl FnOnce() -> Outcome + Send,
    meanwhile: impl FnOnce() -> Outcome,
) -> Outcome {
    stall_next(function);
    std::thread::scope(|scope| {
        let stalled = scope.spawn(call);
        wait_for_stalled_call();
        let outcome = meanwhile();
        resume();
        outcome.and(stalled.join().unwrap())
    })
}

#[test]
fn other_streams_and_devices_go_on_during_any_call() {
    on(&["a2"], || {
        let (device, peer) = (Acl::new().open(0)?, Acl::new().open(1)?);
        let work = || use_everything(&device, &peer);
        for function in [
            c"aclrtDeviceEnablePeerAccess",
            c"aclrtGetCurrentContext",
            c"aclrtSetCurrentContext",
            c"aclrtCreateContext",
            c"aclrtDestroyContext",
            c"aclrtCreateStreamWithConfig",
            c"aclrtSynchronizeStream",
            c"aclrtDestroyStream",
            c"aclrtRecordEvent",
            c"aclrtSynchronizeEvent",
            c"aclrtQueryEventStatus",
            c"aclrtDestroyEvent",
            c"aclrtMallocPhysical",
            c"aclrtMapMem",
            c"aclrtMemSetAccess",
            c"aclrtUnmapMem",
            c"aclrtFreePhysical",
        ] {
            println!("stalling {function:?}");
            while_stalled(function, work, work)?;
        }
        Ok(())
    });
}

#[test]
fn an_event_answers_while_its_stream_is_being_destroyed() {
    on(ALL, || {
        let device = Acl::new().open(0)?;
        for function in [c"aclrtSynchronizeStream", c"aclrtDestroyStream"] {
            let mut stream = device.create_stream(&StreamOptions::new())?;
            let event = stream.record(Timing::Off)?;
            let close = move || {
                drop(stream);
                Ok(())
            };
            while_stalled(function, close, || {
                for status in [event.query(), event.wait_timeout(Duration::from_millis(2))] {
                    assert!(!matches!(status, Status::Failed(_)), "{status:?}");
                }
                Ok(())
            })?;
            assert!(matches!(event.query(), Status::Succeeded));
        }
        Ok(())
    });
}

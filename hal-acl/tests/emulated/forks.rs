//! A forked child gets errors, and never calls the parent's ACL.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hal_acl::Acl;
use hal_core::backend::Status;
use hal_core::{Backend, Error, ErrorKind, MemoryKind, StreamOptions, Timing};

use crate::harness::*;

/// Runs `check` in a forked child, which then exits through its exit handlers.
fn in_forked_child(check: impl FnOnce()) {
    // SAFETY: the child runs only the code under test, and the parent waits for that child alone.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(300);
            libc::exit(catch_unwind(AssertUnwindSafe(check)).is_err().into());
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
    }
}

#[track_caller]
fn assert_names_the_fork(error: &Error, kind: ErrorKind) {
    assert!(error.kind() == kind && error.message().contains("fork"), "{error}");
}

fn assert_acl_is_refused() {
    assert_names_the_fork(&Acl::new().devices().unwrap_err(), ErrorKind::Unavailable);
    assert_names_the_fork(&open(0).unwrap_err(), ErrorKind::Unavailable);
}

#[test]
fn a_child_is_refused_and_can_drop_what_it_inherited() {
    on_with(ALL, &[ON_DEMAND], || {
        let device = Acl::new().open(0)?;
        let mut stream = device.create_stream(&StreamOptions::new())?;
        let event = stream.record(Timing::Off)?;
        let memory = device.reserve(MemoryKind::Device, 1)?;
        let mut inherited = Some((device, stream, event, memory));
        in_forked_child(|| {
            assert_acl_is_refused();
            let (_device, mut stream, event, _memory) = inherited.take().unwrap();
            let Status::Failed(fault) = event.query() else { panic!("the event has not failed") };
            let recorded = stream.record(Timing::Off).map(drop).unwrap_err();
            for error in [fault.error, recorded, stream.finish().unwrap_err().error] {
                assert_names_the_fork(&error, ErrorKind::DeviceLost);
            }
        });
        inherited.unwrap().2.wait().map_err(|fault| fault.error.into())
    });
}

#[test]
fn a_child_neither_replays_nor_destroys_the_parents_graphs() {
    on(&["a2"], || {
        let mut inherited = Some(Captured::new(&open(0)?)?);
        in_forked_child(|| {
            let Captured { graph, stream, .. } = inherited.take().unwrap();
            assert!(stream.replay(&graph).unwrap_err().message().contains("fork"));
            drop((graph, stream));
            assert_eq!((calls(c"aclmdlRIExecuteAsync"), calls(c"aclmdlRIDestroy")), (1, 0));
        });
        let Captured { graph, data, stream } = inherited.unwrap();
        stream.replay(&graph)?;
        assert_eq!(stream.download(&data)?, [9]);
        Ok(())
    });
}

#[test]
fn a_child_is_refused_if_the_parent_was_still_loading() {
    on(&["a2"], || {
        stall_next(c"aclInit");
        let loading = std::thread::spawn(|| Acl::new().devices());
        wait_for_stalled_call();
        in_forked_child(assert_acl_is_refused);
        resume();
        Ok(loading.join().unwrap().map(drop)?)
    });
}

#[test]
fn a_child_can_use_acl_if_the_parent_never_loaded_it() {
    on(&["a2"], || {
        // SAFETY: there is no such file.
        unsafe { Acl::with_library("/no/such/libacl_rt.so") }.devices().unwrap_err();
        in_forked_child(|| assert_eq!(Acl::new().devices().unwrap().len(), 2));
        Ok(())
    });
}

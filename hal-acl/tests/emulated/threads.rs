//! When no thread can be started.
//!
//! The test and the emulator each have their own copy of Rust's standard library, and each copy
//! reads `RUST_MIN_STACK` when it starts its first thread. So one can have threads and the other not.

use hal_acl::Acl;
use hal_core::backend::Status;
use hal_core::{Backend, ErrorKind, StreamOptions, Timing};

use crate::harness::*;

const STACK: &str = "RUST_MIN_STACK";
/// More than any address space.
const IMPOSSIBLE: &str = "4611686018427387904";

#[test]
fn a_driver_without_threads_gives_a_typed_error() {
    on(&["a2"], || {
        std::thread::spawn(|| ()).join().unwrap();
        // SAFETY: no other thread of this process uses the environment now.
        unsafe { std::env::set_var(STACK, IMPOSSIBLE) };
        let device = open(0)?;
        let stream = device.stream()?;
        let error = stream.zeros::<u32>(1).and_then(|_| stream.synchronize()).unwrap_err();
        assert!(error.kind() == ErrorKind::Exhausted && !device.is_lost(), "{error}");
        Ok(())
    });
}

#[test]
fn a_query_stops_the_streams_itself_if_it_gets_no_thread() {
    on_with(ALL, &[ON_DEMAND, (STACK, IMPOSSIBLE)], || {
        std::thread::Builder::new().spawn(|| ()).unwrap_err();
        // SAFETY: no other thread of this process uses the environment now.
        unsafe { std::env::remove_var(STACK) };
        let device = Acl::new().open(0)?;
        let options = StreamOptions::new();
        let mut streams = [device.create_stream(&options)?, device.create_stream(&options)?];
        let events = [streams[0].record(Timing::Off)?, streams[1].record(Timing::Off)?];
        assert_eq!(acl!(aclemuLoseDevice(0 => i32, 507_053 => i32)), 0);
        assert_eq!(live(c"tasks"), 2);
        assert!(matches!(events[0].query(), Status::Failed(_)));
        assert_eq!(live(c"tasks"), 0);
        Ok(())
    });
}

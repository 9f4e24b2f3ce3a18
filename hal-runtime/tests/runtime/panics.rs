//! A panic in a backend or a subscriber is an error, on whichever thread it happens.

use hal_runtime::{Error, ErrorKind};
use tracing::span;

use crate::child;
use crate::trap::{self, Call, WATCHDOG};

#[test]
fn a_panic_in_a_backend_leaves_no_wait_hanging_and_the_device_usable() {
    use Call::{
        CopyNow, DropEvent, DropStream, Flush, Query, Record, SetLender, Submit, Wait, WaitEvent,
        WaitTimeout,
    };
    let failing = [Submit, Flush, CopyNow, Query, Wait, WaitTimeout];
    // For these the layer has another way, or nothing is lost.
    let harmless = [Record, WaitEvent, SetLender, DropEvent, DropStream];
    for call in failing.into_iter().chain(harmless) {
        let (device, stream, trap) = trap::open();
        let data = device.alloc::<u8>(64).unwrap();
        device.write(&[1; 64], &data).unwrap();
        trap.panic_once(call);
        let _ = trap::provoke(call, &stream, &trap, &data);
        let stream = Some(stream).filter(|_| call != DropStream);
        trap.caught();
        if let Some(stream) = stream {
            // The event is behind the call that panicked, whichever thread made that.
            let outcome = stream.record().and_then(|event| event.wait());
            assert_eq!(outcome.is_err(), failing.contains(&call), "{call:?}: {outcome:?}");
            if let Err(error) = outcome {
                assert_eq!(error.kind(), ErrorKind::Driver, "{call:?}");
                assert!(error.to_string().contains("the backend panicked: trapped"), "{error}");
            }
        }
        device.write(&[5; 64], &data).unwrap();
        assert_eq!(device.download(&data).unwrap(), [5; 64], "{call:?}");
    }
}

#[test]
fn a_panic_in_a_backend_on_a_worker_fails_the_stream() {
    let (_device, stream, trap) = trap::open();
    let (release, gate) = std::sync::mpsc::channel::<()>();
    stream.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    stream.zeros::<u8>(64).unwrap();
    trap.panic_once(Call::Submit);
    drop(release);
    assert_eq!(stream.synchronize_timeout(WATCHDOG).unwrap_err().kind(), ErrorKind::Driver);
}

#[test]
fn a_backend_that_panics_even_when_drained_is_lost() {
    let (device, stream, trap) = trap::open();
    trap.panic_once(Call::Finish);
    let outcome = trap::provoke(Call::Finish, &stream, &trap, &device.alloc(64).unwrap());
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::DeviceLost);
    assert!(device.is_lost());
}

struct PanicsAtWarnings;

impl tracing::Subscriber for PanicsAtWarnings {
    fn enabled(&self, metadata: &tracing::Metadata) -> bool {
        *metadata.level() <= tracing::Level::WARN
    }

    fn event(&self, _: &tracing::Event) {
        panic!("the subscriber");
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn a_panic_in_a_subscriber_on_a_worker_strands_nothing() {
    if !child::is_child() {
        return child::expect_exit(&mut child::command("host"), 0);
    }
    tracing::subscriber::set_global_default(PanicsAtWarnings).unwrap();
    let stream = hal_runtime::open("host").unwrap().stream().unwrap();
    let (sender, outcomes) = std::sync::mpsc::channel();
    stream.callback(|_| Err(Error::invalid("logged as a warning"))).unwrap();
    stream.callback(move |before| sender.send(before).or(Ok(()))).unwrap();
    assert_eq!(
        outcomes.recv_timeout(WATCHDOG).unwrap().unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    assert!(hal_runtime::wait_for_background_work(WATCHDOG));
}

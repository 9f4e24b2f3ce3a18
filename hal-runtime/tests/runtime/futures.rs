//! Futures that are dropped, and futures that callbacks await.

use std::sync::{Arc, Barrier, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use hal_runtime::{ErrorKind, EventHandle, Result, StreamHandle};

use crate::trap::WATCHDOG;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(crate) fn block_on(event: EventHandle) -> Result<()> {
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = std::pin::pin!(event.into_future());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => std::thread::park(),
        }
    }
}

fn streams<const N: usize>() -> [StreamHandle; N] {
    let device = hal_runtime::host::open().unwrap();
    std::array::from_fn(|_| device.stream().unwrap())
}

#[test]
fn a_dropped_future_lets_go_of_its_waker() {
    let ([stream], (release, gate)) = (streams(), mpsc::channel::<()>());
    stream.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    let (event, task) = (stream.record().unwrap(), Arc::new(Unpark(std::thread::current())));
    for _ in 0..100 {
        let (waker, future) = (Arc::clone(&task).into(), std::pin::pin!((&event).into_future()));
        assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
    }
    assert_eq!(Arc::strong_count(&task), 1);
    drop(release);
    block_on(event).unwrap();
}

#[test]
fn a_callback_that_awaits_its_own_later_event_gets_an_error() {
    let [stream, other] = streams();
    let own = stream.clone();
    let callback = move |_| {
        other.zeros::<u8>(1 << 20)?;
        block_on(other.record()?)?;
        block_on(own.record()?)
    };
    stream.callback(callback).unwrap();
    assert_eq!(stream.synchronize_timeout(WATCHDOG).unwrap_err().kind(), ErrorKind::WouldDeadlock);
}

#[test]
fn a_circle_of_awaiting_callbacks_is_broken_by_an_error() {
    let ([a, b], (sender, outcomes)) = (streams(), mpsc::channel());
    let both_running = Arc::new(Barrier::new(2));
    for (stream, next) in [(&a, b.clone()), (&b, a.clone())] {
        let (sender, both_running) = (sender.clone(), Arc::clone(&both_running));
        let callback = move |_| {
            both_running.wait();
            sender.send(block_on(next.record()?)).or(Ok(()))
        };
        stream.callback(callback).unwrap();
    }
    let outcomes = [(); 2].map(|()| outcomes.recv_timeout(WATCHDOG).unwrap().map_err(|e| e.kind()));
    assert!(outcomes.contains(&Err(ErrorKind::WouldDeadlock)), "{outcomes:?}");
}

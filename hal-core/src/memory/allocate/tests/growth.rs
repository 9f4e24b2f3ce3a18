//! Tensors that are allocated anew, a little larger, at every step.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::{MIB, open, open_with, touch};
use crate::alloc::Pool;
use crate::error::Result;
use crate::native::{Command, Event, Fault, MemoryKind, Status, Stream, Ticket, Timing};

#[derive(Clone, Copy, Debug)]
enum Mode {
    InPlace,
    Segments,
    OwnPool,
    Capped,
}

/// Who works on the tensors, if anyone. The work is in flight until the pool waits for it.
#[derive(Clone, Copy, Debug)]
enum Work {
    None,
    OwnStream,
    OtherStream,
}

/// The highest ratio of peak reserved to peak live bytes, from the step at which 24 MiB are live.
fn worst_ratio(mode: Mode, work: Work, tensors: usize, next: fn(usize) -> usize) -> f64 {
    let device = open(matches!(mode, Mode::InPlace));
    let (stream, other) = (device.stream().unwrap(), device.stream().unwrap());
    match mode {
        Mode::OwnPool => {
            let driver = device.driver_allocator(MemoryKind::Device).unwrap();
            stream.set_allocator(Some(Arc::new(Pool::new(driver)))).unwrap();
        }
        Mode::Capped => device.pool(MemoryKind::Device).unwrap().set_cap(Some(4096 * MIB)),
        Mode::InPlace | Mode::Segments => {}
    }
    let (mut live, mut worst) = (vec![None; tensors], 0.0f64);
    let sizes = std::iter::successors(Some(next(0).max(100_000)), |&size| Some(next(size)));
    for size in sizes.take_while(|size| size * (tensors + 1) < 400 * MIB).take(150) {
        for tensor in &mut live {
            let new = stream.alloc::<u8>(size).unwrap();
            *tensor = Some(match work {
                Work::None => new,
                Work::OwnStream => touch(&stream, new),
                Work::OtherStream => touch(&other, touch(&stream, new)),
            });
            let stats = device.memory_stats(MemoryKind::Device);
            if stats.peak_live >= 24 * MIB {
                worst = worst.max(stats.peak_reserved as f64 / stats.peak_live as f64);
            }
        }
    }
    worst
}

#[test]
fn regrown_tensors_reserve_less_than_twice_their_bytes() {
    let growths: [fn(usize) -> usize; 6] = [
        |size| size + MIB,
        |size| size + 150_000,
        |size| size + 7 * MIB,
        |size| size + size / 10,
        |size| size + size / 2,
        |size| size * 2,
    ];
    let mut failures = Vec::new();
    for mode in [Mode::InPlace, Mode::Segments, Mode::OwnPool, Mode::Capped] {
        for work in [Work::None, Work::OwnStream, Work::OtherStream] {
            for (growth, &next) in growths.iter().enumerate() {
                for tensors in [1, 2, 3, 12] {
                    let ratio = worst_ratio(mode, work, tensors, next);
                    if !(1.0..2.0).contains(&ratio) {
                        failures.push(format!(
                            "{mode:?}, {work:?}, growth {growth}, {tensors} tensors: {ratio:.2}"
                        ));
                    }
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_pool_that_is_off_lets_no_more_than_that_pile_up_behind_the_work() {
    let device = open_with(false, || Box::new(Behind::default()));
    device.pool(MemoryKind::Device).unwrap().set_enabled(false);
    let (stream, mut tensor) = (device.stream().unwrap(), None);
    for step in 1..=64 {
        tensor.replace(touch(&stream, stream.alloc(step * MIB).unwrap()));
    }
    stream.synchronize_timeout(Duration::from_secs(60)).unwrap();
    let stats = device.memory_stats(MemoryKind::Device);
    assert!(stats.peak_reserved < 2 * stats.peak_live, "{stats:?}");
}

/// A stream, or one of its events, whose work ends only in a timed wait. The wait of the thread
/// that releases memory in the background has no deadline, and so does not end it.
#[derive(Clone, Default)]
struct Behind {
    recorded: u64,
    ended: Arc<(Mutex<u64>, Condvar)>,
}

// SAFETY: it touches no memory and keeps no command.
unsafe impl Stream for Behind {
    unsafe fn submit(&mut self, _: Ticket, _: &Command) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, _: Timing) -> Result<Arc<dyn Event>> {
        self.recorded += 1;
        Ok(Arc::new(self.clone()))
    }

    fn wait_event(&mut self, _: &Arc<dyn Event>) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

// SAFETY: work that touches nothing may be called ended at any time.
unsafe impl Event for Behind {
    fn query(&self) -> Status {
        let has_ended = *self.ended.0.lock().unwrap() >= self.recorded;
        if has_ended { Status::Succeeded } else { Status::Pending }
    }

    fn wait_timeout(&self, _: Duration) -> Status {
        let mut ended = self.ended.0.lock().unwrap();
        *ended = self.recorded.max(*ended);
        self.ended.1.notify_all();
        Status::Succeeded
    }

    fn wait(&self) -> Result<(), Fault> {
        let (ended, changed) = &*self.ended;
        drop(changed.wait_while(ended.lock().unwrap(), |ended| *ended < self.recorded));
        Ok(())
    }
}

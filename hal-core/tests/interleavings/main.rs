//! The ordering and pool code under shuttle's seeded schedulers. A deadlock fails a test too.
//!
//! `RUSTFLAGS="--cfg hal_shuttle" cargo test -p hal-core --test interleavings`
#![cfg(hal_shuttle)]

mod device;
mod graphs;

use hal_core::{Buffer, DeviceHandle, ErrorKind, MemoryKind, StreamHandle};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::mpsc;
use shuttle::thread::spawn;

use self::device::{POISON, open};

const SIZE: usize = 64;

fn explore(scenario: fn(DeviceHandle)) {
    const SEED: u64 = 0x5EED;
    let schedules = std::env::var("HAL_SCHEDULES").map_or(1000, |count| count.parse().unwrap());
    let mut config = shuttle::Config::new();
    config.stack_size = 1 << 20;
    config.silence_warnings = true;
    let run = move || scenario(open());
    shuttle::Runner::new(RandomScheduler::new_from_seed(SEED, schedules), config.clone()).run(run);
    shuttle::Runner::new(PctScheduler::new_from_seed(SEED, 4, schedules), config).run(run);
}

fn streams<const N: usize>(device: &DeviceHandle) -> [StreamHandle; N] {
    std::array::from_fn(|_| device.stream().unwrap())
}

fn filled(stream: &StreamHandle, byte: u8) -> Buffer {
    let buffer = stream.alloc(SIZE).unwrap();
    stream.fill(&buffer, byte).unwrap();
    buffer
}

/// The one value that all of the buffer has.
fn contents(device: &DeviceHandle, buffer: &Buffer) -> Result<u8, ErrorKind> {
    let host = device.alloc_pinned(buffer.len()).unwrap();
    device.copy(buffer, &host).map_err(|error| error.kind())?;
    let bytes = host.read().unwrap();
    assert!(bytes.iter().all(|byte| *byte == bytes[0]), "torn: {bytes:?}");
    Ok(bytes[0])
}

/// Holds the stream until the sender is used or dropped.
fn hold(stream: &StreamHandle) -> mpsc::Sender<()> {
    let (release, gate) = mpsc::channel();
    stream.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    release
}

#[test]
fn opposite_copies_from_two_threads_take_one_order() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&b, 2));
        let (x2, y2) = (x.clone(), y.clone());
        let other = spawn(move || b.copy(&y2, &x2).unwrap());
        a.copy(&x, &y).unwrap();
        other.join().unwrap();
        assert_eq!(contents(&device, &x), contents(&device, &y));
    });
}

#[test]
fn a_block_dropped_in_flight_is_not_reused_early() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&b, 0));
        b.copy(&x, &y).unwrap();
        let other = spawn(move || drop(x));
        let z = filled(&a, 2);
        other.join().unwrap();
        let w = filled(&a, 3);
        assert_eq!([&y, &z, &w].map(|buffer| contents(&device, buffer)), [Ok(1), Ok(2), Ok(3)]);
    });
}

#[test]
fn a_reused_block_orders_any_stream_behind_its_last_owner() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&a, 0));
        a.copy(&x, &y).unwrap();
        let address = x.address();
        drop(x);
        let z = a.alloc(SIZE).unwrap();
        assert_eq!(z.address(), address);
        b.fill(&z, 2).unwrap();
        assert_eq!([&y, &z].map(|buffer| contents(&device, buffer)), [Ok(1), Ok(2)]);
    });
}

#[test]
fn a_reused_block_of_a_full_pool_waits_for_another_stream() {
    explore(|device| {
        device.pool(MemoryKind::Device).unwrap().set_cap(Some(2 * SIZE));
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&a, 0));
        a.copy(&x, &y).unwrap();
        drop(x);
        let z = filled(&b, 2);
        assert_eq!([&y, &z].map(|buffer| contents(&device, buffer)), [Ok(1), Ok(2)]);
    });
}

#[test]
fn a_segment_that_another_thread_is_fetching_does_not_count_as_in_use() {
    explore(|device| {
        device.pool(MemoryKind::Device).unwrap().set_cap(Some(16 * SIZE));
        // What is left is one segment, with room for both requests.
        let _most = device.alloc::<u8>(14 * SIZE).unwrap();
        let shared = device.clone();
        let other = spawn(move || shared.alloc::<u8>(SIZE).unwrap());
        let ours = device.alloc::<u8>(SIZE).unwrap();
        assert_ne!(ours.address(), other.join().unwrap().address());
    });
}

#[test]
fn trimming_beside_allocation_frees_nothing_in_use_and_then_everything() {
    explore(|device| {
        let workers = [1, 2].map(|byte| {
            let device = device.clone();
            spawn(move || {
                let [stream] = streams(&device);
                drop(filled(&stream, 9));
                assert_eq!(contents(&device, &filled(&stream, byte)), Ok(byte));
            })
        });
        device.trim();
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        device.synchronize().unwrap();
        device.trim();
        let stats = device.memory_stats(MemoryKind::Device);
        assert_eq!((stats.live, stats.reserved), (0, 0));
    });
}

#[test]
fn a_cached_allocation_is_never_stranded_by_its_stream_or_its_pool() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&b, 2));
        device.synchronize().unwrap();
        let (x2, pool) = (x.clone(), device.pool(MemoryKind::Device).unwrap());
        let droppers = [spawn(move || drop((x, y))), spawn(move || drop((a, x2)))];
        pool.set_enabled(false);
        droppers.into_iter().for_each(|dropper| dropper.join().unwrap());
        assert_eq!(pool.reserved(), 0);
    });
}

#[test]
fn a_budget_is_never_exceeded_and_the_peak_is_exact() {
    explore(|device| {
        device.set_budget(MemoryKind::Device, Some(2 * SIZE));
        drop(device.alloc::<u8>(SIZE).unwrap());
        let workers = [(); 3].map(|()| {
            let device = device.clone();
            spawn(move || device.alloc::<u8>(SIZE).ok())
        });
        let granted = workers.map(|worker| worker.join().unwrap());
        assert_eq!(granted.iter().flatten().count(), 2);
        assert_eq!(device.memory_stats(MemoryKind::Device).peak_live, 2 * SIZE);
    });
}

#[test]
fn a_callback_keeps_back_what_depends_on_it_and_nothing_else() {
    explore(|device| {
        let [a, b, c] = streams(&device);
        let (x, y, z) = (filled(&a, 1), filled(&b, 0), filled(&c, 0));
        let release = hold(&a);
        let other = spawn(move || c.copy(&x, &z).map(|()| (c, x, z)).unwrap());
        let (_c, x, z) = other.join().unwrap();
        a.fill(&x, 2).unwrap();
        b.copy(&x, &y).unwrap();
        assert_eq!(contents(&device, &z), Ok(1));
        assert!(!b.is_done().unwrap());
        drop((a, b, release));
        assert_eq!(contents(&device, &y), Ok(2));
    });
}

#[test]
fn failure_spreads_by_reading_and_not_by_overwriting() {
    explore(|device| {
        let [a, b, c] = streams(&device);
        let (good, bad, derived) = (filled(&a, 1), a.alloc(SIZE).unwrap(), b.alloc(SIZE).unwrap());
        a.fill(&bad, POISON).unwrap();
        let observer = spawn(move || a.synchronize().unwrap_err().kind());
        b.copy(&bad, &derived).unwrap();
        c.copy(&good, &bad).unwrap();
        assert_eq!(contents(&device, &derived), Err(ErrorKind::Execution));
        assert_eq!(contents(&device, &bad), Ok(1));
        assert_eq!(observer.join().unwrap(), ErrorKind::Execution);
    });
}

#[test]
fn producers_that_outrun_small_queues_all_finish() {
    explore(|device| {
        let [a, b] = streams(&device);
        let shared = filled(&a, 0);
        let workers = [(a.clone(), 1), (a, 2), (b, 3)].map(|(stream, byte)| {
            let shared = shared.clone();
            spawn(move || (0..4).for_each(|_| stream.fill(&shared, byte).unwrap()))
        });
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        assert!(matches!(contents(&device, &shared), Ok(1..=3)));
    });
}

#[test]
fn a_guard_sees_no_write_in_progress() {
    explore(|device| {
        let [stream] = streams(&device);
        let (x, host) = (filled(&stream, 7), device.alloc_pinned::<u8>(SIZE).unwrap());
        host.copy_from_slice(&[0; SIZE]).unwrap();
        let target = host.clone();
        let other = spawn(move || stream.copy(&x, &target).map_err(|error| error.kind()));
        let guard = host.read().unwrap();
        let first = guard[0];
        let outcome = other.join().unwrap();
        assert!(matches!((first, outcome), (7, Ok(())) | (0, Err(ErrorKind::Busy))));
        assert_eq!(guard[SIZE - 1], first);
    });
}

#[test]
fn a_callback_that_waits_for_its_own_successors_gets_an_error() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&b, 0));
        let (own, dependent, (x2, y2)) = (a.clone(), b.clone(), (x.clone(), y.clone()));
        let callback = move |_| {
            own.fill(&x2, 2)?;
            dependent.copy(&x2, &y2)?;
            assert_eq!(dependent.synchronize().unwrap_err().kind(), ErrorKind::WouldDeadlock);
            Ok(())
        };
        a.callback(callback).unwrap();
        a.synchronize().unwrap();
        assert_eq!(contents(&device, &y), Ok(2));
    });
}

#[test]
fn a_circle_of_waiting_callbacks_is_broken_by_an_error() {
    explore(|device| {
        let (ring, (sender, waits)) = (streams::<3>(&device), mpsc::channel());
        let releases = ring.each_ref().map(hold);
        for (stream, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
            let (next, sender) = (next.clone(), sender.clone());
            let wait = move |_| sender.send(next.synchronize()).or(Ok(()));
            stream.callback(wait).unwrap();
        }
        drop((releases, sender));
        let errors: Vec<_> = waits.iter().filter_map(Result::err).collect();
        assert!(!errors.is_empty());
        assert!(errors.iter().all(|error| error.kind() == ErrorKind::WouldDeadlock));
    });
}

#[test]
fn a_chain_of_waiting_callbacks_is_no_circle() {
    explore(|device| {
        let [a, b, c] = streams(&device);
        let release = hold(&c);
        for (stream, next) in [(&b, c.clone()), (&a, b.clone())] {
            stream.callback(move |_| next.synchronize()).unwrap();
        }
        drop(release);
        a.synchronize().unwrap();
    });
}

#[test]
fn foreign_work_takes_its_turn_among_other_threads() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&b, 0));
        let release = hold(&a);
        let stream = a.clone();
        // SAFETY: it queues nothing.
        let foreign = spawn(move || unsafe { stream.foreign(&[], |_| Ok(())) }.unwrap());
        a.fill(&x, 2).unwrap();
        drop(release);
        b.copy(&x, &y).unwrap();
        assert_eq!(contents(&device, &y), Ok(2));
        foreign.join().unwrap();
    });
}

#[test]
fn a_future_is_woken_across_devices() {
    explore(|device| {
        let ([near], [far]) = (streams(&device), streams(&open()));
        let release = hold(&far);
        near.wait_event(&far.record().unwrap()).unwrap();
        let event = near.record().unwrap();
        let releaser = spawn(move || drop((release, far)));
        shuttle::future::block_on(event.into_future()).unwrap();
        releaser.join().unwrap();
    });
}

#[test]
fn a_held_stream_takes_a_whole_queue_whatever_ran_before() {
    explore(|device| {
        let [stream] = streams(&device);
        let x = filled(&stream, 0);
        let release = hold(&stream);
        (1..device.limits().queue_depth).for_each(|byte| stream.fill(&x, byte as u8).unwrap());
        drop(release);
        assert_eq!(contents(&device, &x), Ok(3));
    });
}

//! The local provider, and what a communicator does whatever its provider.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use hal_collective::Reduction::Sum;
use hal_collective::{Communicator, LocalProvider, Provider, conformance};
use hal_runtime::fault::{Injection, Injector};
use hal_runtime::{DeviceHandle, Error, ErrorKind, MemoryKind, Result};

use crate::common::open_available;
use crate::{conform, on_threads};

#[test]
fn conforms_with_1_to_8_ranks_on_the_host() {
    let host = hal_runtime::open("host").unwrap();
    (1..=8).for_each(|size| conform(&vec![host.clone(); size], Communicator::new));
}

#[test]
fn conforms_with_mixed_backends() {
    let mut devices = open_available(&["opencl", "host", "wgpu"]);
    conform(&devices, Communicator::new);
    // The last rank is the one that fails in the cases.
    devices.reverse();
    conform(&devices, Communicator::new);
}

/// A provider from outside, which lets a test see and spoil the data.
struct Tapped<F>(LocalProvider, F);

impl<F> Provider for Tapped<F>
where
    F: Fn(&[(usize, &[u8])], &mut [(usize, &mut [u8])]) -> Result<()> + Send + Sync + 'static,
{
    fn name(&self) -> &str {
        "tapped"
    }

    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn send_note(&self, peer: usize, note: Vec<u8>) -> Result<()> {
        self.0.send_note(peer, note)
    }

    fn receive_note(&self, peer: usize, timeout: Duration) -> Result<Option<Vec<u8>>> {
        self.0.receive_note(peer, timeout)
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        timeout: Duration,
    ) -> Result<()> {
        self.0.exchange(sends, receives, timeout)?;
        self.1(sends, receives)
    }
}

fn tapped<F>(device: &DeviceHandle, provider: LocalProvider, tap: F) -> Communicator
where
    F: Fn(&[(usize, &[u8])], &mut [(usize, &mut [u8])]) -> Result<()> + Send + Sync + 'static,
{
    Communicator::new(device, Tapped(provider, tap)).unwrap()
}

#[test]
fn the_cases_catch_a_provider_that_damages_data() {
    let host = hal_runtime::open("host").unwrap();
    let outcomes = on_threads(LocalProvider::group(2), |provider| {
        let rank = tapped(&host, provider, |_, receives| {
            receives.iter_mut().for_each(|(_, room)| room[0] ^= 1);
            Ok(())
        });
        conformance::run(|| Ok(rank.clone()))
    });
    for outcome in outcomes {
        assert!(outcome.unwrap_err().message().contains("the same bits"));
    }
}

#[test]
fn a_provider_gets_host_and_pinned_memory_with_no_copy() {
    for device in open_available(&["host", "opencl", "wgpu"]) {
        on_threads(LocalProvider::group(2), |provider| {
            let x = device.alloc_pinned::<f32>(1 << 16).unwrap();
            x.copy_from_slice(&vec![1.0; x.len()]).unwrap();
            let start = x.read().unwrap().as_ptr().addr();
            let (own, sent) = (start..start + x.size(), Arc::new(AtomicUsize::new(0)));
            let counter = Arc::clone(&sent);
            let rank = tapped(&device, provider, move |sends, _| {
                let direct = sends.iter().filter(|(_, data)| own.contains(&data.as_ptr().addr()));
                counter.fetch_add(direct.map(|(_, data)| data.len()).sum(), Relaxed);
                Ok(())
            });
            device.blocking(|stream| rank.all_reduce(stream, &x, &x, Sum)).unwrap();
            assert_eq!((sent.load(Relaxed), x.read().unwrap()[9]), (x.size(), 2.0));
        });
    }
}

#[test]
fn another_stream_works_while_data_is_exchanged() {
    for device in open_available(&["host", "opencl", "wgpu"]) {
        on_threads(LocalProvider::group(2), |provider| {
            let (gate, has_stopped) = (Arc::new(Barrier::new(2)), AtomicBool::new(false));
            let inside = Arc::clone(&gate);
            let rank = tapped(&device, provider, move |_, _| {
                if !has_stopped.swap(true, Relaxed) {
                    inside.wait();
                    inside.wait();
                }
                Ok(())
            });
            let (stream, other) = (device.stream().unwrap(), device.stream().unwrap());
            let x = stream.upload(&[1u32; 5000]).unwrap();
            rank.all_reduce(&stream, &x, &x, Sum).unwrap();
            gate.wait();
            assert_eq!(other.download(&other.zeros::<u8>(1).unwrap()).unwrap(), [0]);
            gate.wait();
            assert_eq!(other.download(&x).unwrap(), [2; 5000]);
        });
    }
}

#[test]
fn an_error_of_the_provider_breaks_the_communicator_on_all_ranks() {
    let host = hal_runtime::open("host").unwrap();
    on_threads(LocalProvider::group(3), |provider| {
        let is_faulty = provider.rank() == 1;
        let rank = tapped(&host, provider, move |_, _| match is_faulty {
            true => Err(Error::new(ErrorKind::Driver, "the cable is loose")),
            false => Ok(()),
        });
        let x = host.alloc::<u32>(10_000).unwrap();
        let error = host.blocking(|stream| rank.all_reduce(stream, &x, &x, Sum)).unwrap_err();
        assert!(error.message().contains("the cable is loose"), "{error}");
        let error = rank.barrier(&host.stream().unwrap()).unwrap_err();
        assert!(error.message().contains("broken"), "{error}");
    });
}

#[test]
fn a_panic_of_the_provider_breaks_the_communicator() {
    let host = hal_runtime::open("host").unwrap();
    let rank = tapped(&host, LocalProvider::group(1).remove(0), |_, _| panic!("a bug"));
    let x = host.alloc::<u32>(10_000).unwrap();
    host.blocking(|stream| rank.all_reduce(stream, &x, &x, Sum)).unwrap_err();
    let error = rank.barrier(&host.stream().unwrap()).unwrap_err();
    assert!(error.message().contains("broken: the provider panicked: a bug"), "{error}");
}

#[test]
fn queued_calls_share_four_chunks_whatever_their_size() {
    const CHUNK: usize = 16 << 10;
    let Some(device) = open_available(&["opencl"]).pop() else { return };
    let device = crate::own_handle(&device);
    let ranks = Communicator::local(&[device.clone(), hal_runtime::open("host").unwrap()]).unwrap();
    on_threads(ranks, |rank| {
        rank.set_chunk_size(CHUNK).unwrap();
        let stream = rank.device().stream().unwrap();
        // More steps than a stream's queue holds.
        let x = stream.alloc::<u64>(150 * CHUNK / 8).unwrap();
        stream.fill(&x, 1).unwrap();
        (0..3).for_each(|_| rank.all_reduce(&stream, &x, &x, Sum).unwrap());
        stream.synchronize().unwrap();
        if rank.rank() == 0 {
            assert_eq!(device.memory_stats(MemoryKind::Pinned).peak_live, 4 * CHUNK);
            assert_eq!(device.memory_stats(MemoryKind::Device).peak_live, x.size());
        }
        assert!(stream.download(&x).unwrap().iter().all(|sum| *sum == 8));
    });
}

/// Each fault strikes each call into one rank's backend in turn.
#[test]
fn a_fault_at_any_point_gives_an_error_or_the_right_sums() {
    let Some(opencl) = open_available(&["opencl"]).pop() else { return };
    use Injection::{DeviceLoss, Exhausted, FailedCommand, OutOfMemory, RefusedCommand};
    for injection in [OutOfMemory, Exhausted, RefusedCommand, FailedCommand, DeviceLoss] {
        for nth in 1.. {
            let injector = Injector::new();
            let native = hal_runtime::registry().open_native(opencl.info()).unwrap();
            let faulty = DeviceHandle::new(injector.wrap(native)).unwrap();
            // With no pool, each chunk comes from the driver.
            let driver = faulty.driver_allocator(MemoryKind::Pinned).unwrap();
            faulty.set_allocator(MemoryKind::Pinned, Some(driver)).unwrap();
            let ranks = Communicator::local(&[faulty, opencl.clone()]).unwrap();
            let prepare = |rank: Communicator| {
                let stream = rank.device().stream().unwrap();
                let (x, sums) =
                    (stream.upload(&[1u32; 3000]).unwrap(), stream.zeros(3000).unwrap());
                rank.set_chunk_size(4096).and_then(|()| stream.synchronize()).unwrap();
                (rank, stream, x, sums)
            };
            let ranks: Vec<_> = ranks.into_iter().map(prepare).collect();
            injector.arm(injection.at(nth).onwards());
            on_threads(ranks, |(rank, stream, x, sums)| {
                let queued = rank.all_reduce(&stream, &x, &sums, Sum);
                match stream.download(&sums) {
                    Ok(sums) if queued.is_ok() => {
                        assert_eq!(sums, [2; 3000], "{injection:?} {nth}")
                    }
                    Ok(sums) => assert_eq!(sums, [0; 3000], "{injection:?} {nth}"),
                    Err(error) => assert_ne!(error.kind(), ErrorKind::Timeout, "{error}"),
                }
            });
            if injector.strikes() == 0 {
                assert!(nth > 1, "{injection:?} never struck");
                break;
            }
        }
    }
}

#[test]
fn bad_settings_and_streams_are_refused() {
    let host = hal_runtime::open("host").unwrap();
    let rank = Communicator::local(&[host]).unwrap().remove(0);
    for size in [0, 1023, usize::MAX] {
        assert_eq!(rank.set_chunk_size(size).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    let other = hal_runtime::host::open().unwrap().stream().unwrap();
    assert_eq!(rank.barrier(&other).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert!(Communicator::local(&[]).unwrap().is_empty());

    let ranks = Communicator::local(&[rank.device().clone(), rank.device().clone()]).unwrap();
    on_threads(ranks, |rank| {
        rank.set_timeout(Duration::MAX);
        rank.device().blocking(|stream| rank.barrier(stream)).unwrap();
    });
}

#[test]
fn a_rank_that_is_dropped_is_not_waited_for() {
    let host = hal_runtime::open("host").unwrap();
    let mut ranks = Communicator::local(&[host.clone(), host.clone()]).unwrap();
    ranks.pop();
    let error = host.blocking(|stream| ranks[0].barrier(stream)).unwrap_err();
    assert!(error.to_string().contains("rank 1 has dropped its communicator"), "{error}");
}

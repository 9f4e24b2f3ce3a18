//! The MPI provider. Each test runs itself again under Open MPI's `mpirun`.

mod common;

use std::process::Command;
use std::time::Duration;

use hal_collective::Reduction::Sum;
use hal_collective::mpi::topology::Color;
use hal_collective::mpi::traits::{Communicator as _, CommunicatorCollectives};
use hal_collective::mpi::{self, Threading, collective::SystemOperation};
use hal_collective::{Communicator, HcclProvider, Mpi, MpiProvider, Provider, conformance};
use hal_runtime::ErrorKind;

use common::{as_child, expect_passes, is_child, open_available};

const PATIENCE: Duration = Duration::from_secs(120);
const SHARED_MEMORY: &[&str] = &["btl", "self,vader"];

/// Each pair in `settings` is one of Open MPI's parameters. Nothing leaves this machine.
fn mpirun(ranks: usize, settings: &[&str]) -> Command {
    let mut command = Command::new("mpirun");
    command.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
        "--timeout",
        "300",
    ]);
    let common = ["mpi_yield_when_idle", "1", "pml", "ob1", "oob_tcp_if_include", "lo"];
    for setting in common.chunks(2).chain(settings.chunks(2)) {
        command.arg("--mca").args(setting);
    }
    as_child(command.args(["-n", &ranks.to_string()]).arg(std::env::current_exe().unwrap()));
    command
}

/// Runs `body` on each rank of a job of each size.
fn on_ranks(sizes: &[usize], settings: &[&str], body: impl FnOnce(&Mpi)) {
    if !is_child() {
        return sizes.iter().for_each(|&size| expect_passes(&mut mpirun(size, settings), size));
    }
    let mpi = Mpi::init().unwrap();
    body(&mpi);
    mpi.finalize(PATIENCE).unwrap();
}

fn on_host(mpi: &Mpi) -> Communicator {
    Communicator::new(&hal_runtime::open("host").unwrap(), mpi.world().unwrap()).unwrap()
}

fn conform_on_host(mpi: &Mpi) {
    conformance::run(|| Ok(on_host(mpi))).unwrap();
}

#[test]
fn conforms_with_1_to_8_ranks_on_the_host() {
    on_ranks(&[1, 2, 3, 4, 5, 6, 7, 8], SHARED_MEMORY, conform_on_host);
}

#[test]
fn conforms_over_tcp() {
    on_ranks(&[3], &["btl", "self,tcp", "btl_tcp_if_include", "lo"], conform_on_host);
}

#[test]
fn conforms_with_mixed_backends() {
    on_ranks(&[4], SHARED_MEMORY, |mpi| {
        let backend =
            mpi.world().unwrap().local_device(&["wgpu", "host", "acl", "opencl"]).copied();
        let device = open_available(&[backend.unwrap(), "host"]).remove(0);
        conformance::run(|| Communicator::new(&device, mpi.world()?)).unwrap();
    });
}

/// The emulator's NPUs cannot reach those of another process, so this has one rank.
#[test]
fn carries_hccl() {
    on_ranks(&[1], SHARED_MEMORY, |mpi| {
        let npu = hal_runtime::open("acl").unwrap();
        let join = || {
            let provider = HcclProvider::join(&npu, mpi.world()?, Duration::from_secs(120))?;
            Communicator::new(&npu, provider)
        };
        conformance::run(join).unwrap();
    });
}

#[test]
fn the_manuals_example_sums_over_the_ranks() -> hal_runtime::Result<()> {
    if !is_child() {
        expect_passes(&mut mpirun(3, SHARED_MEMORY), 3);
        return Ok(());
    }
    let mpi = Mpi::init()?;
    let world = mpi.world()?;
    let device = hal_runtime::open(&format!("gpu:{},host", world.local_rank()))?;
    let rank = Communicator::new(&device, world)?;
    let stream = device.stream()?;
    let ones = stream.upload(&[1u32])?;
    rank.all_reduce(&stream, &ones, &ones, Sum)?;
    assert_eq!(stream.download(&ones)?, [rank.size() as u32]);
    mpi.finalize(Duration::from_secs(60))?;
    Ok(())
}

#[test]
fn adopts_a_communicator_and_outlives_mpi() {
    if !is_child() {
        return expect_passes(&mut mpirun(4, SHARED_MEMORY), 4);
    }
    let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
    assert_eq!(Mpi::init().unwrap_err().kind(), ErrorKind::InvalidArgument);
    let (world, host) = (universe.world(), hal_runtime::open("host").unwrap());
    let (number, stream) = (world.rank(), host.stream().unwrap());
    let half = world.split_by_color(Color::with_value(number % 2)).unwrap();
    let provider = MpiProvider::adopt(&half).unwrap();
    assert_eq!((provider.size(), provider.local_rank()), (2, number as usize / 2));
    let rank = Communicator::new(&host, provider).unwrap();

    // The application goes on using the same communicator meanwhile.
    let (x, mut sum) = (stream.upload(&[number; 5000]).unwrap(), 0);
    rank.all_reduce(&stream, &x, &x, Sum).unwrap();
    half.all_reduce_into(&number, &mut sum, SystemOperation::sum());
    assert_eq!((stream.download(&x).unwrap(), sum), (vec![sum; 5000], 2 + number % 2 * 2));

    drop(half);
    drop(universe);
    let error = rank.barrier(&stream).and_then(|()| stream.synchronize()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
}

#[test]
fn the_end_of_mpi_waits_for_queued_calls() {
    let mut queued = None;
    on_ranks(&[2], SHARED_MEMORY, |mpi| {
        let rank = on_host(mpi);
        let stream = rank.device().stream().unwrap();
        let x = stream.upload(&vec![1u32; 1 << 20]).unwrap();
        rank.set_chunk_size(16 << 10).unwrap();
        rank.all_reduce(&stream, &x, &x, Sum).unwrap();
        queued = Some(stream.download_async(&x).unwrap());
    });
    assert!(queued.is_none_or(|sums| sums.wait().unwrap().iter().all(|sum| *sum == 2)));
}

#[test]
fn refuses_mpi_without_threads() {
    if !is_child() {
        return expect_passes(&mut mpirun(1, SHARED_MEMORY), 1);
    }
    let universe = mpi::initialize().unwrap();
    assert_eq!(MpiProvider::adopt(&universe.world()).unwrap_err().kind(), ErrorKind::Unsupported);
}

/// Runs a job of two ranks that must fail by itself, and gives what it says.
fn failed_job(body: impl FnOnce(Mpi)) -> String {
    if is_child() {
        body(Mpi::init().unwrap());
        std::process::exit(1);
    }
    let output = mpirun(2, SHARED_MEMORY).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(!output.status.success() && !errors.contains("time limit for job"), "{errors}");
    errors
}

fn freeze() {
    loop {
        std::thread::park();
    }
}

#[test]
fn the_death_of_a_process_ends_the_job() {
    let errors = failed_job(|mpi| {
        let rank = on_host(&mpi);
        if rank.rank() == 1 {
            std::process::abort();
        }
        let _ = rank.device().blocking(|stream| rank.barrier(stream));
    });
    assert!(errors.contains("exited on signal 6"), "{errors}");
}

#[test]
fn a_rank_that_never_arrives_hangs_neither_a_call_nor_the_end() {
    let errors = failed_job(|mpi| {
        let (rank, limit) = (on_host(&mpi), Duration::from_millis(50));
        if rank.rank() == 1 {
            freeze();
        }
        rank.set_timeout(limit);
        eprintln!("{:?}", rank.device().blocking(|stream| rank.barrier(stream)));
        eprintln!("{:?}", mpi.finalize(limit));
    });
    assert!(errors.contains("timeout: barrier: rank 1 did not arrive within 50ms"), "{errors}");
    assert!(errors.contains("timeout: some rank did not finalise"), "{errors}");
}

#[test]
fn a_rank_that_stops_within_a_transfer_ends_the_job() {
    let errors = failed_job(|mpi| {
        let provider = mpi.world().unwrap();
        if provider.rank() == 1 {
            freeze();
        }
        let _ = provider.exchange(&[], &mut [(1, &mut [0; 8])], Duration::from_millis(50));
    });
    assert!(errors.contains("ends the MPI job: timeout: rank 1 stopped"), "{errors}");
}

#[test]
#[ignore = "it needs 4 GiB, and an optimised build"]
fn handles_more_than_2_to_the_31_elements() {
    on_ranks(&[2], SHARED_MEMORY, |mpi| {
        let rank = on_host(mpi);
        let (device, number) = (rank.device(), rank.rank());
        let (stream, x) =
            (device.stream().unwrap(), device.alloc_pinned::<u8>((1 << 31) + 1001).unwrap());
        // No power of two is a multiple of its period, so an offset that wraps shows.
        let expect = |factor: u8| {
            let period: Vec<_> = (0..251u8).map(|x| x.wrapping_mul(factor)).collect();
            assert!(x.read().unwrap().chunks(251).all(|part| *part == period[..part.len()]));
        };
        let period: Vec<_> = (0..251u8).map(|x| x.wrapping_mul(number as u8 + 1)).collect();
        stream.fill_bytes(&x, &period).unwrap();
        rank.all_reduce(&stream, &x, &x, Sum).unwrap();
        expect(3);
        stream.fill_bytes(&x, &period).unwrap();
        rank.broadcast(&stream, &x, 1).unwrap();
        expect(2);
    });
}

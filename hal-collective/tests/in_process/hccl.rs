//! HCCL against the emulator, where a violation or a leak fails the test.

use std::ffi::{CStr, c_char};
use std::process::Command;
use std::time::Duration;

use hal_collective::Reduction::{Average, Max, Product, Sum};
use hal_collective::{Communicator, DataType, HcclProvider, LocalProvider, Operation};
use hal_runtime::{DeviceHandle, ErrorKind, Result};

use crate::common::{as_child, expect_passes, is_child};
use crate::{conform, on_threads};

const PATIENCE: Duration = Duration::from_secs(120);

/// Runs `body` in a process that sees 8 NPUs, with these further variables.
fn on_emulator(variables: &[(&str, &str)], body: impl FnOnce()) {
    if is_child() {
        body();
        return assert!(hal_runtime::wait_for_background_work(PATIENCE));
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    as_child(&mut command).env("ACL_EMULATOR_DEVICES", "8").env("ACL_EMULATOR_CHECK_LEAKS", "1");
    expect_passes(command.envs(variables.iter().copied()), 1);
}

fn npus(count: usize) -> Vec<DeviceHandle> {
    (0..count).map(|index| hal_runtime::open(&format!("acl:{index}")).unwrap()).collect()
}

fn join(device: &DeviceHandle, carrier: LocalProvider) -> Result<Communicator> {
    Communicator::new(device, HcclProvider::join(device, carrier, PATIENCE)?)
}

fn join_all(devices: &[DeviceHandle]) -> Vec<Result<Communicator>> {
    let carriers = LocalProvider::group(devices.len());
    on_threads(devices.iter().zip(carriers), |(device, carrier)| join(device, carrier))
}

/// # Safety
/// `F` is the type of the emulator's function of that name.
unsafe fn control<F: Copy>(name: &CStr) -> F {
    // SAFETY: the caller's promise. The backend keeps the emulator loaded.
    unsafe {
        let emulator = libloading::Library::new(acl_emulator::library_path().unwrap()).unwrap();
        *emulator.get(name.to_bytes_with_nul()).unwrap()
    }
}

fn calls(function: &CStr) -> i64 {
    type Count = unsafe extern "C" fn(*const c_char) -> i64;
    // SAFETY: that is its type.
    unsafe { control::<Count>(c"aclemuCallCount")(function.as_ptr()) }
}

fn fail_next(function: &CStr, code: i32) {
    type Fail = unsafe extern "C" fn(*const c_char, u64, i32) -> i32;
    // SAFETY: that is its type.
    assert_eq!(unsafe { control::<Fail>(c"aclemuFailCall")(function.as_ptr(), 1, code) }, 0);
}

#[test]
fn conforms_with_1_to_8_ranks() {
    on_emulator(&[], || {
        (1..=8).for_each(|size| conform(&npus(size), join));
        let used = [c"HcclAllReduce", c"HcclReduceScatter", c"HcclAllGather", c"HcclBroadcast"];
        for function in used.into_iter().chain([c"HcclAlltoAll", c"HcclBatchSendRecv"]) {
            assert!(calls(function) > 0, "{function:?}");
        }
    });
}

#[test]
fn a_310p_is_refused_and_conforms_without_hccl() {
    on_emulator(&[("ACL_EMULATOR_PROFILE", "310p")], || {
        for error in join_all(&npus(2)).into_iter().map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        }
        conform(&npus(2), Communicator::new);
    });
}

#[test]
fn only_what_the_chip_lacks_goes_through_the_host() {
    on_emulator(&[], || {
        let ranks = join_all(&npus(2)).into_iter().map(Result::unwrap);
        let host_copies = on_threads(ranks, |rank| {
            let is_offloaded = |how, of| rank.is_offloaded(Operation::AllReduce(how), of);
            assert!(is_offloaded(Sum, DataType::Bf16) && is_offloaded(Sum, DataType::U32));
            assert!(!is_offloaded(Max, DataType::U32) && !is_offloaded(Product, DataType::Bf16));
            assert!(!is_offloaded(Sum, DataType::F64) && !is_offloaded(Average, DataType::F32));
            let (device, x) = (rank.device(), rank.device().alloc::<f32>(9000).unwrap());
            [Sum, Average].map(|how| {
                let scope = device.memory_scope(hal_runtime::MemoryKind::Pinned);
                device.blocking(|stream| rank.all_reduce(stream, &x, &x, how)).unwrap();
                scope.stop().peak
            })
        });
        assert_eq!(host_copies, [[0, 2 << 16]; 2]);
    });
}

/// Each rank's first call waits behind a gate, which would let the second overtake it.
#[test]
fn two_communicators_of_a_device_keep_one_order() {
    on_emulator(&[], || {
        let [first, second] = [(); 2].map(|()| join_all(&npus(2)));
        on_threads(first.into_iter().zip(second), |(first, second)| {
            let (first, second) = (first.unwrap(), second.unwrap());
            let [gated, free] = [(); 2].map(|()| first.device().stream().unwrap());
            let (x, y) = (gated.upload(&[1i32]).unwrap(), free.upload(&[10i32]).unwrap());
            let (opener, gate) = std::sync::mpsc::channel::<()>();
            gated.callback(move |before| gate.recv().or(Ok(())).and(before)).unwrap();
            first.all_reduce(&gated, &x, &x, Sum).unwrap();
            second.all_reduce(&free, &y, &y, Sum).unwrap();
            let waited = free.synchronize_timeout(Duration::from_millis(50));
            assert_eq!(waited.unwrap_err().kind(), ErrorKind::Timeout);
            drop(opener);
            assert_eq!([gated.download(&x).unwrap(), free.download(&y).unwrap()], [[2], [20]]);
        });
    });
}

/// Each rank's sum is longer than HCCL's share of it, and is still running at the second join.
#[test]
fn a_join_follows_the_queued_calls_of_its_device() {
    on_emulator(&[], || {
        let ranks = join_all(&npus(2)).into_iter().map(Result::unwrap);
        on_threads(ranks.zip(LocalProvider::group(2)), |(rank, carrier)| {
            let stream = rank.device().stream().unwrap();
            let terms: Vec<_> = (0..(4 << 20) + 3).map(|index| index as f32).collect();
            let x = stream.upload(&terms).unwrap();
            rank.all_reduce(&stream, &x, &x, Sum).unwrap();
            join(rank.device(), carrier).unwrap();
            assert_eq!(calls(c"HcclBroadcast"), 2);
            assert!(stream.download(&x).unwrap().into_iter().eq(terms.iter().map(|it| 2.0 * it)));
        });
    });
}

#[test]
fn all_ranks_hear_why_one_cannot_join() {
    on_emulator(&[], || {
        let expect = |devices: &[DeviceHandle], cause: &str| {
            for error in join_all(devices).into_iter().map(Result::unwrap_err) {
                assert!(error.message().contains(cause), "{error}");
            }
        };
        let npu = npus(1).remove(0);
        expect(&[npu.clone(), hal_runtime::open("host").unwrap()], "not an ACL device");
        expect(&[npu.clone(), npu.clone()], "the same NPU");
        fail_next(c"HcclGetRootInfo", 11);
        expect(&npus(2), "HcclGetRootInfo failed");

        // The second rank comes when the first has given up.
        for (npu, carrier) in npus(2).iter().zip(LocalProvider::group(2)) {
            let error = HcclProvider::join(npu, carrier, Duration::from_millis(10)).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Timeout && error.message().contains("1 did not join")
            );
        }
        assert_eq!(calls(c"HcclCommInitRootInfo"), 0);
    });
}

#[test]
fn a_missing_library_is_unavailable() {
    on_emulator(&[("HAL_HCCL_LIBRARY", "/nonexistent/libhccl.so")], || {
        let error = join_all(&npus(1)).remove(0).unwrap_err();
        assert!(error.kind() == ErrorKind::Unavailable && error.message().contains("nonexistent"));
    });
}

/// The other rank is left waiting in HCCL, whose own limit ends that. Its memory is kept for good.
#[test]
fn a_call_that_hccl_refuses_fails_all_ranks() {
    on_emulator(&[("HCCL_EXEC_TIMEOUT", "1"), ("ACL_EMULATOR_CHECK_LEAKS", "0")], || {
        let ranks = join_all(&npus(2)).into_iter().map(Result::unwrap);
        fail_next(c"HcclAllReduce", 24);
        let errors = on_threads(ranks, |rank| {
            let x = rank.device().alloc::<i32>(4).unwrap();
            rank.device().blocking(|stream| rank.all_reduce(stream, &x, &x, Sum)).unwrap_err()
        });
        assert!(errors.iter().any(|error| error.kind() == ErrorKind::OutOfMemory), "{errors:?}");
    });
}

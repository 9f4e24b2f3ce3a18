//! Optional features, and how a device provides each.

use std::mem::MaybeUninit;

use hal_runtime::{Feature, Support};

use crate::boundary::{answer, decode, encode};
use crate::device::hal_device_t;
use crate::status::hal_status_t;

/// Something that not every driver does.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_feature_t {
    /// The time between two events.
    HAL_FEATURE_EVENT_TIMING = 0,
    /// Stream priorities. Emulated, they are accepted and all streams rank alike.
    HAL_FEATURE_STREAM_PRIORITIES = 1,
    /// Host functions in stream order.
    HAL_FEATURE_HOST_CALLBACKS = 2,
    /// Waiting on the host with a timeout. Emulated by polling.
    HAL_FEATURE_TIMED_HOST_WAIT = 3,
    /// A stream's wait for an event, with a timeout.
    HAL_FEATURE_TIMED_STREAM_WAIT = 4,
    /// A limit on one launch's run time.
    HAL_FEATURE_OPERATION_TIMEOUT = 5,
    /// Choosing the page size of an allocation.
    HAL_FEATURE_HUGE_PAGES = 6,
    /// A pool that grows by mapping more of one address range.
    HAL_FEATURE_GROW_IN_PLACE = 7,
    /// Host memory that the device copies from without staging.
    HAL_FEATURE_PINNED_MEMORY = 8,
    /// Making the user's own host memory pinned.
    HAL_FEATURE_HOST_REGISTRATION = 9,
    /// Kernels that use registered host memory in place. Without it they get a staged copy.
    HAL_FEATURE_ZERO_COPY_MAPPING = 10,
    /// Memory that both the host and kernels use.
    HAL_FEATURE_MANAGED_MEMORY = 11,
    /// Moving managed memory ahead of its use.
    HAL_FEATURE_PREFETCH = 12,
    /// Asking what a raw pointer is. Emulated, only this layer's memory is known.
    HAL_FEATURE_POINTER_QUERY = 13,
    /// 2-D copies.
    HAL_FEATURE_PITCHED_COPY = 14,
    /// Many copies in one command.
    HAL_FEATURE_BATCH_COPY = 15,
    /// Copies between two devices.
    HAL_FEATURE_PEER_COPY = 16,
    /// A module's named variables.
    HAL_FEATURE_DEVICE_VARIABLES = 17,
    /// Constants that specialise a module.
    HAL_FEATURE_CONSTANTS = 18,
    /// 1-D grids with more groups than `max_groups` allows.
    HAL_FEATURE_LARGE_GRIDS = 19,
    /// 16-bit floats in kernels.
    HAL_FEATURE_F16 = 20,
    /// Brain floats in kernels.
    HAL_FEATURE_BF16 = 21,
    /// 64-bit floats in kernels.
    HAL_FEATURE_F64 = 22,
    /// 64-bit integers in kernels.
    HAL_FEATURE_I64 = 23,
    /// Kernels treat NaN, the infinities and negative zero as IEEE 754 says.
    HAL_FEATURE_NON_FINITE_FLOATS = 24,
    /// Kernels keep subnormal `f32` values rather than flush them to zero.
    HAL_FEATURE_SUBNORMALS = 25,
    /// WGSL's subgroup functions.
    HAL_FEATURE_SUBGROUPS = 26,
    /// Atomic operations on `f32` in WGSL.
    HAL_FEATURE_FLOAT_ATOMICS = 27,
    /// Atomic operations on 64-bit integers in WGSL.
    HAL_FEATURE_I64_ATOMICS = 28,
    /// Replaying a graph. Emulated, the backend gets its commands one by one.
    HAL_FEATURE_GRAPHS = 29,
    /// Launches whose group counts are in memory. Emulated, a worker reads them back first.
    HAL_FEATURE_INDIRECT_LAUNCH = 30,
}

meanings!(hal_feature_t => Feature {
    HAL_FEATURE_EVENT_TIMING => Feature::EventTiming,
    HAL_FEATURE_STREAM_PRIORITIES => Feature::StreamPriorities,
    HAL_FEATURE_HOST_CALLBACKS => Feature::HostCallbacks,
    HAL_FEATURE_TIMED_HOST_WAIT => Feature::TimedHostWait,
    HAL_FEATURE_TIMED_STREAM_WAIT => Feature::TimedStreamWait,
    HAL_FEATURE_OPERATION_TIMEOUT => Feature::OperationTimeout,
    HAL_FEATURE_HUGE_PAGES => Feature::HugePages,
    HAL_FEATURE_GROW_IN_PLACE => Feature::GrowInPlace,
    HAL_FEATURE_PINNED_MEMORY => Feature::PinnedMemory,
    HAL_FEATURE_HOST_REGISTRATION => Feature::HostRegistration,
    HAL_FEATURE_ZERO_COPY_MAPPING => Feature::ZeroCopyMapping,
    HAL_FEATURE_MANAGED_MEMORY => Feature::ManagedMemory,
    HAL_FEATURE_PREFETCH => Feature::Prefetch,
    HAL_FEATURE_POINTER_QUERY => Feature::PointerQuery,
    HAL_FEATURE_PITCHED_COPY => Feature::PitchedCopy,
    HAL_FEATURE_BATCH_COPY => Feature::BatchCopy,
    HAL_FEATURE_PEER_COPY => Feature::PeerCopy,
    HAL_FEATURE_DEVICE_VARIABLES => Feature::DeviceVariables,
    HAL_FEATURE_CONSTANTS => Feature::Constants,
    HAL_FEATURE_LARGE_GRIDS => Feature::LargeGrids,
    HAL_FEATURE_F16 => Feature::F16,
    HAL_FEATURE_BF16 => Feature::Bf16,
    HAL_FEATURE_F64 => Feature::F64,
    HAL_FEATURE_I64 => Feature::I64,
    HAL_FEATURE_NON_FINITE_FLOATS => Feature::NonFiniteFloats,
    HAL_FEATURE_SUBNORMALS => Feature::Subnormals,
    HAL_FEATURE_SUBGROUPS => Feature::Subgroups,
    HAL_FEATURE_FLOAT_ATOMICS => Feature::FloatAtomics,
    HAL_FEATURE_I64_ATOMICS => Feature::I64Atomics,
    HAL_FEATURE_GRAPHS => Feature::Graphs,
    HAL_FEATURE_INDIRECT_LAUNCH => Feature::IndirectLaunch,
});

/// How a device provides a feature.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum hal_support_t {
    /// Calls that need it give `HAL_ERROR_UNSUPPORTED`. A WGSL kernel that needs it may still run,
    /// with `f16` kept in floats or on the host.
    HAL_SUPPORT_NONE = 0,
    /// The library gives the same result by other means.
    HAL_SUPPORT_EMULATED = 1,
    /// The driver does it.
    HAL_SUPPORT_NATIVE = 2,
}

meanings!(hal_support_t => Support {
    HAL_SUPPORT_NONE => Support::Unsupported,
    HAL_SUPPORT_EMULATED => Support::Emulated,
    HAL_SUPPORT_NATIVE => Support::Native,
});

/// Says how the device provides a feature.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_device_get_support(
    device: Option<&hal_device_t>,
    feature: MaybeUninit<hal_feature_t>,
    support: Option<&mut hal_support_t>,
) -> hal_status_t {
    // SAFETY: C passes a number.
    answer(support, || encode(need!(device).0.capabilities().get(unsafe { decode(feature) }?)))
}

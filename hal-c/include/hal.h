// One interface to Ascend, OpenCL, wgpu and the host. docs/c.md is the manual.
//
// Statuses   A call that can fail returns a hal_status_t, and hal_last_error_message says why. A
//            call that fails takes nothing over, and calls no release function.
// Handles    A call that stores a handle gives you one reference to it, and stores NULL if it
//            fails. Handles can be released in any order, also while work is in flight. Retaining
//            or releasing NULL does nothing.
// Pointers   A pointer is NULL, which is refused unless the comment allows it, or points to what
//            its type says. An array of no entries may be NULL. Strings are UTF-8 and end with a
//            zero byte. The library keeps no string, array or struct beyond the call.
// Structs    One that starts with struct_size can grow in later versions. Fill it with zeros, and
//            set struct_size to its size. In a struct of options, 0 is always the default. A call
//            that fills one sets struct_size to the number of bytes that it filled.
// Threads    Any thread can make any call at any time. Callbacks run on any thread, and return
//            normally: no exception or longjmp may leave one.
// Copies     The source comes before the destination, and sizes and offsets count bytes.
//
// This file is generated from the crate hal-c by hal-c/generate-header.

#ifndef HAL_H
#define HAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Include dlpack.h to look inside these.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

// A version as one number, which grows with each release.
#define HAL_MAKE_VERSION(major, minor, patch) ((major) * 1000000u + (minor) * 1000u + (patch))

// The version of this header.
#define HAL_VERSION HAL_MAKE_VERSION(HAL_VERSION_MAJOR, HAL_VERSION_MINOR, HAL_VERSION_PATCH)

// The major version of this header.
#define HAL_VERSION_MAJOR 0

// The minor version of this header.
#define HAL_VERSION_MINOR 1

// The patch version of this header.
#define HAL_VERSION_PATCH 0

// A timeout that never runs out.
#define HAL_WAIT_FOREVER 18446744073709551615ull

// A hint for a stream: spend memory and set-up time to make launches cheaper.
#define HAL_STREAM_FAST_LAUNCH 1

// A hint for a stream: spend processor time to notice completion sooner.
#define HAL_STREAM_FAST_SYNC 2

// A flag of an event: it notes when it is reached, for `hal_event_get_elapsed`.
#define HAL_EVENT_TIMING 1

// A flag of `hal_buffer_map`: while conflicting work is pending, give `HAL_ERROR_TIMEOUT` at once.
#define HAL_MAP_NO_WAIT 1

// A flag of wrapped memory: refuse every write to it.
#define HAL_WRAP_READ_ONLY 1

// A flag of wrapped host memory: pin it, so that copies need no staging.
#define HAL_WRAP_PINNED 2

// A flag of wrapped host memory: pin it, and let kernels use it in place where the device can.
#define HAL_WRAP_MAPPED 4

// A cap or a budget that bounds nothing.
#define HAL_UNLIMITED 18446744073709551615ull

// A flag of `number_types`: 16-bit floats.
#define HAL_NUMBER_F16 1

// A flag of `number_types`: `float`.
#define HAL_NUMBER_F32 2

// A flag of `number_types`: `double`.
#define HAL_NUMBER_F64 4

// A flag of `number_types`: `int32_t`.
#define HAL_NUMBER_I32 8

// A flag of `number_types`: `uint32_t`.
#define HAL_NUMBER_U32 16

// A flag of `number_types`: `int64_t`.
#define HAL_NUMBER_I64 32

// A flag of `number_types`: `uint64_t`.
#define HAL_NUMBER_U64 64

// A flag of a signature: the kernel takes shared memory, whose size each launch sets.
#define HAL_SIGNATURE_SHARED_MEMORY 1

// A flag of a layout: elements that are not whole bytes are padded to them, and not packed.
#define HAL_LAYOUT_PADDED 1

// A flag of an exchange: copy memory that cannot be shared. Without a flag for copying, such memory
// gives `HAL_ERROR_UNSUPPORTED`.
#define HAL_DLPACK_COPY_IF_NEEDED 1

// A flag of an exchange: always copy.
#define HAL_DLPACK_COPY 2

// A flag of an export: the consumer reads only host memory, as NumPy does.
#define HAL_DLPACK_TO_HOST 4

// The outcome of a call. The numbers never change, and later versions may add more.
enum hal_status_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The call worked.
    HAL_SUCCESS = 0,
    // An argument makes no sense for this call.
    HAL_ERROR_INVALID_ARGUMENT = 1,
    // A range reaches outside its buffer, or an index did in a checked kernel.
    HAL_ERROR_OUT_OF_BOUNDS = 2,
    // An offset or a size does not suit the type of the elements.
    HAL_ERROR_MISALIGNED = 3,
    // A request exceeds a fixed limit, so freeing memory would not help.
    HAL_ERROR_TOO_LARGE = 4,
    // The device, the pool's cap or the budget has no room now.
    HAL_ERROR_OUT_OF_MEMORY = 5,
    // The driver has no streams, events or similar handles left.
    HAL_ERROR_EXHAUSTED = 6,
    // The call would write to a read-only buffer.
    HAL_ERROR_READ_ONLY = 7,
    // The memory or object is in a use that excludes this call, such as a mapping.
    HAL_ERROR_BUSY = 8,
    // A callback asked to wait for work that waits for the callback.
    HAL_ERROR_WOULD_DEADLOCK = 9,
    // A wait on the host ran out of time. The work goes on, and can be waited for again.
    HAL_ERROR_TIMEOUT = 10,
    // A stream's timed wait or a launch's time limit ran out. The stream has failed.
    HAL_ERROR_EXPIRED = 11,
    // The device or this version of the library cannot do this.
    HAL_ERROR_UNSUPPORTED = 12,
    // No kernel, variable or device has that name.
    HAL_ERROR_NOT_FOUND = 13,
    // Code did not build. The error's message has the compiler's log.
    HAL_ERROR_COMPILE = 14,
    // Queued work failed while it ran.
    HAL_ERROR_EXECUTION = 15,
    // The device is gone. Release what belongs to it, and open it again.
    HAL_ERROR_DEVICE_LOST = 16,
    // A backend's driver or hardware is absent.
    HAL_ERROR_UNAVAILABLE = 17,
    // A driver call failed for a reason that has no status of its own.
    HAL_ERROR_DRIVER = 18,
    // The library has met a fault of its own.
    HAL_ERROR_INTERNAL = 19,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_status_t hal_status_t;
#else
typedef uint32_t hal_status_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What sort of hardware a device is.
enum hal_device_kind_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The processor that runs the program, used directly.
    HAL_DEVICE_HOST = 0,
    // A GPU with its own memory.
    HAL_DEVICE_DISCRETE_GPU = 1,
    // A GPU that shares the host's memory.
    HAL_DEVICE_INTEGRATED_GPU = 2,
    // An NPU or another accelerator.
    HAL_DEVICE_ACCELERATOR = 3,
    // An accelerator's interface served by the CPU, such as PoCL or lavapipe.
    HAL_DEVICE_SOFTWARE = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_device_kind_t hal_device_kind_t;
#else
typedef uint32_t hal_device_kind_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A way in which a launch can be slower than it looks.
enum hal_slow_path_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It runs on the host in the device's place.
    HAL_SLOW_PATH_FALLBACK = 0,
    // An argument is copied to where the kernel can use it.
    HAL_SLOW_PATH_STAGED_ARGUMENT = 1,
    // It has to build code.
    HAL_SLOW_PATH_LATE_COMPILATION = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_slow_path_t hal_slow_path_t;
#else
typedef uint32_t hal_slow_path_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Something that not every driver does.
enum hal_feature_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The time between two events.
    HAL_FEATURE_EVENT_TIMING = 0,
    // Stream priorities. Emulated, they are accepted and all streams rank alike.
    HAL_FEATURE_STREAM_PRIORITIES = 1,
    // Host functions in stream order.
    HAL_FEATURE_HOST_CALLBACKS = 2,
    // Waiting on the host with a timeout. Emulated by polling.
    HAL_FEATURE_TIMED_HOST_WAIT = 3,
    // A stream's wait for an event, with a timeout.
    HAL_FEATURE_TIMED_STREAM_WAIT = 4,
    // A limit on one launch's run time.
    HAL_FEATURE_OPERATION_TIMEOUT = 5,
    // Choosing the page size of an allocation.
    HAL_FEATURE_HUGE_PAGES = 6,
    // A pool that grows by mapping more of one address range.
    HAL_FEATURE_GROW_IN_PLACE = 7,
    // Host memory that the device copies from without staging.
    HAL_FEATURE_PINNED_MEMORY = 8,
    // Making the user's own host memory pinned.
    HAL_FEATURE_HOST_REGISTRATION = 9,
    // Kernels that use registered host memory in place. Without it they get a staged copy.
    HAL_FEATURE_ZERO_COPY_MAPPING = 10,
    // Memory that both the host and kernels use.
    HAL_FEATURE_MANAGED_MEMORY = 11,
    // Moving managed memory ahead of its use.
    HAL_FEATURE_PREFETCH = 12,
    // Asking what a raw pointer is. Emulated, only this layer's memory is known.
    HAL_FEATURE_POINTER_QUERY = 13,
    // 2-D copies.
    HAL_FEATURE_PITCHED_COPY = 14,
    // Many copies in one command.
    HAL_FEATURE_BATCH_COPY = 15,
    // Copies between two devices.
    HAL_FEATURE_PEER_COPY = 16,
    // A module's named variables.
    HAL_FEATURE_DEVICE_VARIABLES = 17,
    // Constants that specialise a module.
    HAL_FEATURE_CONSTANTS = 18,
    // 1-D grids with more groups than `max_groups` allows.
    HAL_FEATURE_LARGE_GRIDS = 19,
    // 16-bit floats in kernels.
    HAL_FEATURE_F16 = 20,
    // Brain floats in kernels.
    HAL_FEATURE_BF16 = 21,
    // 64-bit floats in kernels.
    HAL_FEATURE_F64 = 22,
    // 64-bit integers in kernels.
    HAL_FEATURE_I64 = 23,
    // Kernels treat NaN, the infinities and negative zero as IEEE 754 says.
    HAL_FEATURE_NON_FINITE_FLOATS = 24,
    // Kernels keep subnormal `f32` values rather than flush them to zero.
    HAL_FEATURE_SUBNORMALS = 25,
    // WGSL's subgroup functions.
    HAL_FEATURE_SUBGROUPS = 26,
    // Atomic operations on `f32` in WGSL.
    HAL_FEATURE_FLOAT_ATOMICS = 27,
    // Atomic operations on 64-bit integers in WGSL.
    HAL_FEATURE_I64_ATOMICS = 28,
    // Replaying a graph. Emulated, the backend gets its commands one by one.
    HAL_FEATURE_GRAPHS = 29,
    // Launches whose group counts are in memory. Emulated, a worker reads them back first.
    HAL_FEATURE_INDIRECT_LAUNCH = 30,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_feature_t hal_feature_t;
#else
typedef uint32_t hal_feature_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a device provides a feature.
enum hal_support_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Calls that need it give `HAL_ERROR_UNSUPPORTED`. A WGSL kernel that needs it may still run,
    // with `f16` kept in floats or on the host.
    HAL_SUPPORT_NONE = 0,
    // The library gives the same result by other means.
    HAL_SUPPORT_EMULATED = 1,
    // The driver does it.
    HAL_SUPPORT_NATIVE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_support_t hal_support_t;
#else
typedef uint32_t hal_support_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a stream ranks against the device's others. It never changes a result.
enum hal_priority_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The default.
    HAL_PRIORITY_NORMAL = 0,
    // Background work.
    HAL_PRIORITY_LOW = 1,
    // Work that should overtake the rest.
    HAL_PRIORITY_HIGH = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_priority_t hal_priority_t;
#else
typedef uint32_t hal_priority_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where memory lives, and so who can reach it.
enum hal_memory_kind_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // On the device. The host reaches it by copies.
    HAL_MEMORY_DEVICE = 0,
    // On the host, where the device copies to and from it directly.
    HAL_MEMORY_PINNED = 1,
    // Used by both the host and kernels.
    HAL_MEMORY_MANAGED = 2,
    // The program's own host memory, made known to the driver. It cannot be allocated.
    HAL_MEMORY_REGISTERED = 3,
    // The program's own host memory, unknown to the driver. It cannot be allocated.
    HAL_MEMORY_PAGEABLE = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_memory_kind_t hal_memory_kind_t;
#else
typedef uint32_t hal_memory_kind_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The size of the pages behind an allocation. Any but the first bypasses the pool.
enum hal_pages_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Whatever the backend finds best.
    HAL_PAGES_ANY = 0,
    // Huge pages if there are any, and otherwise normal ones.
    HAL_PAGES_HUGE_FIRST = 1,
    // Huge pages or an error.
    HAL_PAGES_HUGE_ONLY = 2,
    // Never huge pages.
    HAL_PAGES_NORMAL_ONLY = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_pages_t hal_pages_t;
#else
typedef uint32_t hal_pages_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A hint for devices that have heaps of different speeds. Any but the first bypasses the pool.
enum hal_bandwidth_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Whatever the backend finds best.
    HAL_BANDWIDTH_ANY = 0,
    // The fast memory.
    HAL_BANDWIDTH_HIGH = 1,
    // The slow memory.
    HAL_BANDWIDTH_LOW = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_bandwidth_t hal_bandwidth_t;
#else
typedef uint32_t hal_bandwidth_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What work or the host does with a range of memory.
enum hal_access_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Reads it.
    HAL_ACCESS_READ = 1,
    // Replaces all of it, so that an earlier failure to write it no longer matters.
    HAL_ACCESS_WRITE = 2,
    // Reads and writes it, or writes only a part.
    HAL_ACCESS_READ_WRITE = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_access_t hal_access_t;
#else
typedef uint32_t hal_access_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where managed memory should be.
enum hal_side_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // With the host.
    HAL_SIDE_HOST = 0,
    // With the device.
    HAL_SIDE_DEVICE = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_side_t hal_side_t;
#else
typedef uint32_t hal_side_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The type of a constant.
enum hal_constant_type_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A `bool`.
    HAL_CONSTANT_BOOL = 0,
    // A `uint32_t`.
    HAL_CONSTANT_U32 = 1,
    // An `int32_t`.
    HAL_CONSTANT_I32 = 2,
    // A finite `float`.
    HAL_CONSTANT_F32 = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_constant_type_t hal_constant_type_t;
#else
typedef uint32_t hal_constant_type_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A language or a binary form of kernels.
enum hal_format_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The library's dialect of WGSL, for signatures that are written by hand.
    HAL_FORMAT_WGSL_DIALECT = 0,
    // OpenCL C.
    HAL_FORMAT_OPENCL_C = 1,
    // An object that is compiled for one Ascend product's vector cores.
    HAL_FORMAT_ASCEND_BINARY = 2,
    // The same for its cube cores.
    HAL_FORMAT_ASCEND_CUBE_BINARY = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_format_t hal_format_t;
#else
typedef uint32_t hal_format_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where a kernel's code comes from. A device takes the first of these that the kernel has.
enum hal_code_path_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Code in the backend's own format, such as OpenCL C.
    HAL_CODE_PATH_NATIVE = 0,
    // The WGSL, compiled for the device.
    HAL_CODE_PATH_WGSL = 1,
    // The WGSL on the host, with the arguments copied both ways.
    HAL_CODE_PATH_FALLBACK = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_code_path_t hal_code_path_t;
#else
typedef uint32_t hal_code_path_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a parameter is passed.
enum hal_param_kind_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // As a buffer.
    HAL_PARAM_BUFFER = 0,
    // By value. A uniform of standard WGSL takes a buffer too.
    HAL_PARAM_VALUE = 1,
    // It is the module's variable of the same name, so a launch passes nothing for it.
    HAL_PARAM_VARIABLE = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_param_kind_t hal_param_kind_t;
#else
typedef uint32_t hal_param_kind_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What the size of a grid counts.
enum hal_grid_unit_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Items. The last group may reach past them, so a kernel compares its index with a length.
    HAL_GRID_ITEMS = 0,
    // Whole groups.
    HAL_GRID_GROUPS = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_grid_unit_t hal_grid_unit_t;
#else
typedef uint32_t hal_grid_unit_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What an argument is.
enum hal_arg_kind_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A buffer, which binds to a parameter of any type.
    HAL_ARG_BUFFER = 0,
    // A value, which is copied during the call.
    HAL_ARG_VALUE = 1,
    // Nothing, for an optional buffer.
    HAL_ARG_ABSENT = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_arg_kind_t hal_arg_kind_t;
#else
typedef uint32_t hal_arg_kind_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A way to print a graph.
enum hal_graph_format_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A list of the commands and their buffers.
    HAL_GRAPH_TEXT = 0,
    // The flow of data, for Graphviz.
    HAL_GRAPH_DOT = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_graph_format_t hal_graph_format_t;
#else
typedef uint32_t hal_graph_format_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a change to a graph replaces.
enum hal_change_kind_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The buffer in all the places of `slot`, with `buffer`. A use of the whole buffer gets the
    // new one's size, and a use of a part keeps its offset and its size.
    HAL_CHANGE_BUFFER = 0,
    // The argument `name` of `command`, with `arg`. A launch has its kernel's parameters. A copy
    // and a write have "src" and "dst", and a fill has "dst" and "pattern".
    HAL_CHANGE_ARG = 1,
    // The grid of the launch `command`, with `grid`.
    HAL_CHANGE_GRID = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum hal_change_kind_t hal_change_kind_t;
#else
typedef uint32_t hal_change_kind_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A source of one kind of memory on one device: the driver, a pool, or the program's own policy.
// Allocators stack: one takes blocks from another, splits and merges them, and hands them on.
typedef struct hal_allocator_t hal_allocator_t;

// A range of memory as allocators see it.
//
// It has one owner and no count of references, and one thread uses it at a time. It remembers the
// queued work that still uses it, and its next buffer is ordered behind that work.
typedef struct hal_block_t hal_block_t;

// A view of bytes in device or host memory.
//
// The memory lives until its last view is released and the last work on it has ended. The contents
// of a new buffer are unspecified.
typedef struct hal_buffer_t hal_buffer_t;

// The devices of the machine, and why each other backend has none.
typedef struct hal_device_list_t hal_device_list_t;

// An open device. It closes once its handles, streams, buffers and modules are all released.
typedef struct hal_device_t hal_device_t;

// A point in a stream, which succeeds or fails with the work before it.
//
// It can be recorded again, on any stream. A wait is for the recording that was the latest when
// the wait began, and an event that was never recorded counts as done.
typedef struct hal_event_t hal_event_t;

// Recorded commands, which any stream of their device can replay. It keeps their buffers and
// kernels alive.
typedef struct hal_graph_t hal_graph_t;

// A kernel of a module. Arguments come with each launch, so any threads can launch it at once.
typedef struct hal_kernel_t hal_kernel_t;

// The host's hold on a buffer's bytes. While it lasts, a conflicting use gives `HAL_ERROR_BUSY`.
typedef struct hal_mapping_t hal_mapping_t;

// A source that is loaded on one device.
typedef struct hal_module_t hal_module_t;

// The times of the kernels and the ranges that were queued on a device while it ran.
typedef struct hal_profile_t hal_profile_t;

// A named range of a stream's work, which has begun and not ended.
typedef struct hal_range_t hal_range_t;

// Records the calls on its stream as a graph.
//
// Launches, copies, fills, writes, prefetches and ranges are checked as on any stream, and kept.
// Any other work, and any wait, gives `HAL_ERROR_UNSUPPORTED` and leaves the recording as it was.
//
// A device buffer that is allocated on the stream and released before the recording is finished
// becomes a temporary. Temporaries share their memory, and keep no contents between replays.
typedef struct hal_recorder_t hal_recorder_t;

// The stream that a block is wanted for, and its hints. It lasts only during the `allocate` call.
typedef struct hal_request_t hal_request_t;

// The places at which a graph uses one buffer, for a change to put another there.
typedef struct hal_slot_t hal_slot_t;

// Named kernels in one or more formats, which any device can load. A change affects only later
// loads, and a mistake in it may be reported by the load.
typedef struct hal_source_t hal_source_t;

// An in-order queue of work on a device. Calls return once their work is queued.
//
// Work that conflicts with another stream's waits for it by itself. The first failure sticks: the
// stream then refuses work, and everything that it should have written reports that failure.
typedef struct hal_stream_t hal_stream_t;

// A strided view of a buffer, which lies wholly within it.
typedef struct hal_tensor_t hal_tensor_t;

// The details of an error. A figure that does not apply is -1.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The position of the bad argument, entry of a batch, or command of a graph.
    int64_t index;
    // The size or count that was asked for.
    int64_t requested;
    // The limit that the request met.
    int64_t limit;
    // The driver's own code, if `has_driver_code` is set.
    int64_t driver_code;
    // What the failed call returned, or `HAL_SUCCESS` if no call has failed on this thread.
    hal_status_t status;
    // Whether the driver gave a code.
    bool has_driver_code;
} hal_error_info_t;

// Which device this is. The strings last as long as the handle that was asked.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The selector that opens it, such as "opencl:0".
    const char *selector;
    // The backend's name, such as "opencl".
    const char *backend;
    // The product's name.
    const char *name;
    // The driver's name and version, or an empty string.
    const char *driver;
    // The PCI address, as "0000:3b:00.0", or an empty string.
    const char *pci_address;
    // The bytes of its memory, or 0 if that is not known without opening it.
    uint64_t memory;
    // An identity that is the same under every backend that reports one, or else zeros.
    uint8_t uuid[16];
    // The position among its backend's devices.
    uint32_t index;
    // What sort of hardware it is.
    hal_device_kind_t kind;
} hal_device_info_t;

// The limits of a device. A request past one gives `HAL_ERROR_TOO_LARGE`.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The bytes of one buffer.
    size_t max_allocation;
    // The bytes of one view that is bound to a kernel.
    size_t max_binding;
    // The alignment of every device allocation, in bytes.
    size_t alignment;
    // The buffers and variables of one kernel.
    size_t max_buffers;
    // The by-value bytes of one kernel.
    size_t max_value_bytes;
    // The shared bytes that a launch can ask for.
    size_t max_shared_bytes;
    // The unfinished steps that a stream holds before it slows its producer.
    size_t queue_depth;
    // The items on each axis of a grid, after rounding up to whole groups.
    uint64_t max_items;
    // The groups on each axis. A 1-D grid with more is split, and not refused.
    uint64_t max_groups[3];
    // The items on each axis of a group.
    uint32_t max_group_size[3];
    // The items of a group, all axes multiplied.
    uint32_t max_group_items;
    // The items that run in lockstep, or 0 if that is not known.
    uint32_t subgroup_size;
} hal_limits_t;

// How to make a stream.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The name in errors and traces, or NULL.
    const char *label;
    // The rank against other streams.
    hal_priority_t priority;
    // Any of `HAL_STREAM_FAST_LAUNCH` and `HAL_STREAM_FAST_SYNC`.
    uint32_t flags;
} hal_stream_options_t;

// How to allocate a buffer.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The name in errors, or NULL.
    const char *label;
    // An alignment beyond the device's, as a power of two up to 2 MiB, or 0.
    size_t alignment;
    // Device, pinned or managed memory.
    hal_memory_kind_t kind;
    // The size of pages.
    hal_pages_t pages;
    // The speed of memory.
    hal_bandwidth_t bandwidth;
    // No flags exist yet, so this is 0.
    uint32_t flags;
} hal_alloc_options_t;

// What a buffer is.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The size of the view in bytes.
    size_t size;
    // Where the host reaches the first byte, or NULL if it cannot. Use it only while no queued
    // work conflicts, which `hal_buffer_map` makes sure of.
    void *host_pointer;
    // Where kernels reach the first byte, or 0 on a device whose memory has no addresses. Use it
    // only in `hal_stream_enqueue_native`.
    uint64_t device_address;
    // The kind of memory.
    hal_memory_kind_t kind;
    // Whether writing through this view is refused.
    bool is_read_only;
    // Whether nothing but this reference holds any of the allocation, so that an operator may reuse
    // it for its output. Queued work does not count.
    bool is_unique;
} hal_buffer_info_t;

// Says that the library no longer needs `user_data`, nor the memory that came with it. It runs
// once, on any thread. Keep it brief, since calls that synchronise wait for it.
typedef void (*hal_release_fn_t)(void *user_data);

// The accounts of one kind of memory on one device, in bytes unless named otherwise.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // Requested by buffers that are alive.
    uint64_t live;
    // The most that was ever live at once.
    uint64_t peak_live;
    // Held from the driver, cached blocks included.
    uint64_t reserved;
    // The most that was ever reserved at once.
    uint64_t peak_reserved;
    // The number of times the driver gave memory.
    uint64_t driver_allocations;
    // The number of times memory went back to the driver.
    uint64_t driver_frees;
    // The bound on `live`, or `HAL_UNLIMITED`.
    uint64_t budget;
    // The bound on what the default pool holds, or `HAL_UNLIMITED`.
    uint64_t pool_cap;
    // Free on the device, or -1 if the driver cannot tell or the kind is not device memory.
    int64_t device_free;
    // The device's capacity, or -1 likewise.
    int64_t device_total;
} hal_memory_stats_t;

// What an address is.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The bytes from the start of its allocation to the address.
    size_t offset;
    // The size of that allocation, or 0 if only the driver knows the memory.
    size_t allocation_size;
    // The kind of memory.
    hal_memory_kind_t kind;
} hal_pointer_info_t;

// A program's own allocator. Any threads may call its functions at once.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The first argument of each function.
    void *user_data;
    // Stores a block of at least that size and alignment, which it has from another allocator. With
    // no room it returns `HAL_ERROR_OUT_OF_MEMORY`, and may be asked again after a trim.
    hal_status_t (*allocate)(void *user_data,
                             const hal_request_t *request,
                             size_t size,
                             size_t alignment,
                             hal_block_t **block);
    // Takes a block back, which queued work may still be using. It may be NULL.
    void (*deallocate)(void *user_data, hal_block_t *block);
    // Gives up cached blocks, and trims the allocator below. It may be NULL.
    void (*trim)(void *user_data);
    // Runs when nothing uses the allocator any more. It may be NULL.
    hal_release_fn_t release;
} hal_allocator_callbacks_t;

// What a block is.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The size in bytes.
    size_t size;
    // A number by which blocks can be ordered and aligned on every backend. It is not a pointer.
    uint64_t position;
} hal_block_info_t;

// The shape of a 2-D copy, in bytes.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The bytes that are copied of each row.
    size_t width;
    // The number of rows.
    size_t height;
    // Where the source's first row starts.
    size_t src_offset;
    // The bytes from one source row's start to the next, or 0 for the width.
    size_t src_pitch;
    // Where the destination's first row starts.
    size_t dst_offset;
    // The bytes from one destination row's start to the next, or 0 for the width.
    size_t dst_pitch;
} hal_rows_t;

// One copy of a batch.
typedef struct {
    // The source.
    const hal_buffer_t *src;
    // Where the bytes start in the source.
    size_t src_offset;
    // The destination.
    const hal_buffer_t *dst;
    // Where they go in the destination.
    size_t dst_offset;
    // The number of bytes.
    size_t size;
} hal_copy_t;

// One parameter of a kernel.
typedef struct {
    // An identifier that is unique in the kernel.
    const char *name;
    // How it is passed.
    hal_param_kind_t kind;
    // What the kernel does with it. It is ignored for a value.
    hal_access_t access;
    // The bytes of the value, or of one element. A variable's elements have 1, 2, 4 or 8.
    size_t size;
    // The alignment of the value or of an element, in bytes.
    size_t alignment;
    // From `hal_kernel_get_param`: a `HAL_NUMBER_` flag for each type whose arrays fit a buffer
    // here. C's buffers have no type, so a binding with typed arrays checks this. Otherwise it is 0.
    uint32_t number_types;
    // For later versions. It is 0.
    uint32_t reserved[3];
} hal_param_t;

// A kernel's name and parameters, written by hand.
typedef struct {
    // The kernel's name.
    const char *name;
    // Its parameters in order.
    const hal_param_t *params;
    // The number of parameters.
    size_t param_count;
    // The only group size that it works with, or zeros.
    uint32_t group_size[3];
    // 0 or `HAL_SIGNATURE_SHARED_MEMORY`.
    uint32_t flags;
    // For later versions. It is 0.
    uint64_t reserved[2];
} hal_signature_t;

// What a kernel takes, and its limits, which may be lower than the device's.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The number of parameters, with those that are variables.
    size_t param_count;
    // The most bytes in a view that is bound to it.
    size_t max_binding;
    // The most shared bytes that a launch can ask for.
    size_t max_shared_bytes;
    // The most items on each axis of its grid.
    uint64_t max_items;
    // The only group size that it works with, or zeros.
    uint32_t group_size[3];
    // The most items in a group.
    uint32_t max_group_items;
    // Where its code comes from.
    hal_code_path_t code_path;
} hal_kernel_info_t;

// The shape of a launch. `hal_grid_items` and `hal_grid_groups` make one.
typedef struct {
    // The extent on each axis. An unused axis has 1. A grid whose first extent is 0 runs nothing,
    // and only such a grid may have another 0.
    size_t size[3];
    // What the extents count.
    hal_grid_unit_t unit;
    // The items on each axis of a group, or zeros for the kernel's own size or the default.
    uint32_t group_size[3];
    // The memory that a group's items share, for a kernel that takes it. Otherwise it is 0.
    size_t shared_bytes;
    // For later versions. It is 0.
    uint64_t reserved;
} hal_grid_t;

// One argument of a launch. `hal_arg_buffer`, `hal_arg_value` and `hal_arg_absent` make one.
typedef struct {
    // What it is.
    hal_arg_kind_t kind;
    // The `hal_buffer_t`, or the value's bytes.
    const void *pointer;
    // The size of the value.
    size_t size;
} hal_arg_t;

// A callback in a stream. `outcome` is that of the earlier work, whose message is then the thread's
// last error. Any result but `HAL_SUCCESS` fails the stream.
typedef hal_status_t (*hal_callback_fn_t)(void *user_data, hal_status_t outcome);

// A buffer, and what a host task or native work does with it.
typedef struct {
    // The buffer.
    const hal_buffer_t *buffer;
    // What is done with it.
    hal_access_t access;
} hal_buffer_use_t;

// The bytes of one of a host task's buffers.
typedef struct {
    // The first byte.
    void *data;
    // The number of bytes.
    size_t size;
} hal_host_span_t;

// A host task, which gets the bytes of each buffer that it uses. Any result but `HAL_SUCCESS`
// fails the stream.
typedef hal_status_t (*hal_host_task_fn_t)(void *user_data,
                                           const hal_host_span_t *buffers,
                                           size_t count);

// What a graph is.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The number of commands.
    size_t command_count;
    // The bytes that its temporaries take together.
    size_t temporary_bytes;
} hal_graph_info_t;

// One change to a graph. Its kind says which other fields are read. `hal_change_buffer`,
// `hal_change_arg` and `hal_change_grid` make one.
typedef struct {
    // What it replaces.
    hal_change_kind_t kind;
    // The places of a buffer.
    const hal_slot_t *slot;
    // The new buffer for them.
    const hal_buffer_t *buffer;
    // The index of a command.
    size_t command;
    // The name of one of its parameters.
    const char *name;
    // The new argument for that parameter.
    hal_arg_t arg;
    // Its new grid.
    hal_grid_t grid;
} hal_change_t;

// How often a kernel or a range ran, and for how long by the device's clock.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // Its name, which lasts as long as the profile.
    const char *name;
    // The name of a kernel's module, which lasts as long. It is empty for a range.
    const char *module;
    // How often it ran.
    size_t count;
    // The sum of its times.
    uint64_t total_ns;
    // The median of its times.
    uint64_t median_ns;
    // Whether it is a range, and not a kernel.
    bool is_range;
} hal_profile_entry_t;

// Where a driver reaches a buffer.
typedef struct {
    // A `cl_mem`, or an address on the NPU. It is NULL if the buffer is empty, or is host memory
    // that the device's kernels cannot reach.
    void *memory;
    // The bytes from the start of `memory` to the buffer's first, which is 0 on Ascend.
    size_t offset;
    // The buffer's size in bytes, or 0 if `memory` is NULL.
    size_t size;
} hal_native_buffer_t;

// Queues work on `queue`, which is a `cl_command_queue` or an `aclrtStream` whose context is
// current. Any result but `HAL_SUCCESS` fails the stream.
typedef hal_status_t (*hal_native_work_fn_t)(void *user_data,
                                             void *queue,
                                             const hal_native_buffer_t *buffers,
                                             size_t count);

// Where a tensor's elements lie in its buffer, and their type.
typedef struct {
    // Set this to the size of the struct.
    size_t struct_size;
    // The number of dimensions, which is at most 64.
    size_t rank;
    // The extent of each dimension.
    const int64_t *shape;
    // The stride of each dimension in elements, which may be negative or 0. NULL means a compact
    // tensor in row-major order.
    const int64_t *strides;
    // The bytes from the start of the buffer to the element whose indices are all 0.
    size_t byte_offset;
    // DLPack's `DLDataTypeCode`: 0 for signed and 1 for unsigned integers, 2 for floats, and so on.
    uint8_t type_code;
    // The bits of one number.
    uint8_t type_bits;
    // The numbers in one element. 0 means 1.
    uint16_t type_lanes;
    // 0 or `HAL_LAYOUT_PADDED`.
    uint32_t flags;
} hal_layout_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the loaded library, as `HAL_MAKE_VERSION` writes it. A program works with any
// library of its soname for which this is at least `HAL_VERSION`.
uint32_t hal_get_version(void);

// Waits until no callback or release is left for the library's threads.
//
// Releasing a handle never waits, so what it held may be freed a little later. A process can exit
// at any time, but call this first under a leak checker, or if release hooks need an interpreter
// that is about to shut down. In a callback or a release function it gives
// `HAL_ERROR_WOULD_DEADLOCK`, and a DLPack deleter must not call it.
hal_status_t hal_wait_for_background_work(uint64_t timeout_ns);

// The name of a status, such as "HAL_ERROR_BUSY". It lasts for good, and is never NULL.
const char *hal_status_name(hal_status_t status);

// What went wrong in the last call that failed on this thread, with the compiler's log or the
// driver's text. It lasts until another call fails there, and is empty if none has.
const char *hal_last_error_message(void);

// The details of the last call that failed on this thread.
hal_status_t hal_last_error_info(hal_error_info_t *info);

// Sets this thread's last error, and returns `status`. A callback that fails returns this, so that
// whoever meets its failure gets the message. That may be NULL, and need not be UTF-8.
hal_status_t hal_set_last_error(hal_status_t status, const char *message);

// Lists the devices of every backend. It opens none.
hal_status_t hal_device_list_create(hal_device_list_t **list);

// Adds a reference to a list.
void hal_device_list_retain(const hal_device_list_t *list);

// Gives up a reference to a list.
void hal_device_list_release(hal_device_list_t *list);

// The number of devices.
hal_status_t hal_device_list_get_count(const hal_device_list_t *list, size_t *count);

// Describes the device at `index`.
hal_status_t hal_device_list_get_info(const hal_device_list_t *list,
                                      size_t index,
                                      hal_device_info_t *info);

// The number of backends that have no device.
hal_status_t hal_device_list_get_unavailable_count(const hal_device_list_t *list, size_t *count);

// The name of a backend that has no device, and what it lacks. Both last as long as the list.
hal_status_t hal_device_list_get_unavailable(const hal_device_list_t *list,
                                             size_t index,
                                             const char **backend,
                                             const char **reason);

// Opens the device that a selector names: "auto", "gpu", a backend such as "opencl", a device such
// as "wgpu:1", or a list to try in turn, such as "acl,wgpu,host". Opening a device again gives a
// new handle to the same device.
hal_status_t hal_device_open(const char *selector, hal_device_t **device);

// Adds a reference to a device.
void hal_device_retain(const hal_device_t *device);

// Gives up a reference to a device. Its streams and buffers stay usable.
void hal_device_release(hal_device_t *device);

// Whether two handles stand for the same open device. Their pointers may differ if they do.
hal_status_t hal_device_is_same(const hal_device_t *device,
                                const hal_device_t *other,
                                bool *is_same);

// Whether the device is known to be gone.
hal_status_t hal_device_is_lost(const hal_device_t *device, bool *is_lost);

// Says which device this is.
hal_status_t hal_device_get_info(const hal_device_t *device, hal_device_info_t *info);

// Gives the device's limits.
hal_status_t hal_device_get_limits(const hal_device_t *device, hal_limits_t *limits);

// Waits for everything that is queued on the device so far. It fails if a stream that has not been
// released has failed.
hal_status_t hal_device_synchronize(const hal_device_t *device, uint64_t timeout_ns);

// Limits the run time of each later launch, or lifts the limit with `HAL_WAIT_FOREVER`. A launch
// that exceeds it fails its stream with `HAL_ERROR_EXPIRED`. On Ascend the limit holds for the
// whole process. `granted_ns` may be NULL, and gets the limit after the driver's rounding.
hal_status_t hal_device_set_operation_timeout(const hal_device_t *device,
                                              uint64_t limit_ns,
                                              uint64_t *granted_ns);

// How often launches on the device have taken a slow path.
hal_status_t hal_device_get_slow_path_count(const hal_device_t *device,
                                            hal_slow_path_t path,
                                            uint64_t *count);

// In strict mode, a launch that would take a slow path gives `HAL_ERROR_UNSUPPORTED`.
hal_status_t hal_device_set_strict(const hal_device_t *device, bool is_strict);

// Says how the device provides a feature.
hal_status_t hal_device_get_support(const hal_device_t *device,
                                    hal_feature_t feature,
                                    hal_support_t *support);

// Makes a stream. `options` may be NULL.
hal_status_t hal_stream_create(const hal_device_t *device,
                               const hal_stream_options_t *options,
                               hal_stream_t **stream);

// Adds a reference to a stream.
void hal_stream_retain(const hal_stream_t *stream);

// Gives up a reference to a stream. It does not wait, and the queued work goes on.
void hal_stream_release(hal_stream_t *stream);

// A new handle to the stream's device.
hal_status_t hal_stream_get_device(const hal_stream_t *stream, hal_device_t **device);

// Waits for everything that is queued so far, and gives the stream's failure if it has one.
hal_status_t hal_stream_synchronize(const hal_stream_t *stream, uint64_t timeout_ns);

// Says without blocking whether everything that is queued so far has succeeded, or gives the
// stream's failure.
hal_status_t hal_stream_query(const hal_stream_t *stream, bool *is_done);

// Hands batched work to the driver now. Without this it is handed over within a few milliseconds.
hal_status_t hal_stream_flush(const hal_stream_t *stream);

// Makes a stream that is known to have failed take work again. Its failed results stay failed
// until a fill, a copy or a write-only output overwrites them. A WGSL output is write-only only
// after `hal_source_set_write_only`.
hal_status_t hal_stream_renew(const hal_stream_t *stream);

// Makes an event, which belongs to no device. `flags` is 0 or `HAL_EVENT_TIMING`.
hal_status_t hal_event_create(uint32_t flags, hal_event_t **event);

// Adds a reference to an event.
void hal_event_retain(const hal_event_t *event);

// Gives up a reference to an event. Streams that wait for it still do.
void hal_event_release(hal_event_t *event);

// Makes the event stand for everything that is queued on the stream so far.
hal_status_t hal_stream_record_event(const hal_stream_t *stream, const hal_event_t *event);

// Makes the stream's later work wait for the event, which may be another device's, and fail if it
// fails. The calling thread does not wait. If the stream has to wait for longer than the timeout,
// it fails with `HAL_ERROR_EXPIRED`. The timeout is usually `HAL_WAIT_FOREVER`, and never 0.
hal_status_t hal_stream_wait_event(const hal_stream_t *stream,
                                   const hal_event_t *event,
                                   uint64_t timeout_ns);

// Says without blocking whether the work before the event has succeeded, or gives its failure.
hal_status_t hal_event_query(const hal_event_t *event, bool *is_done);

// Waits for the work before the event, and gives its failure if it has one.
hal_status_t hal_event_synchronize(const hal_event_t *event, uint64_t timeout_ns);

// Waits until one of `count` events is done, and gives its index. If that one has failed, the call
// gives its failure, and `hal_last_error_info` has the index.
hal_status_t hal_event_synchronize_any(hal_event_t *const *events,
                                       size_t count,
                                       uint64_t timeout_ns,
                                       size_t *index);

// Waits for `end`, and gives the device's time since `start`. Both have `HAL_EVENT_TIMING`, and
// were recorded in that order on one stream.
hal_status_t hal_event_get_elapsed(const hal_event_t *start,
                                   const hal_event_t *end,
                                   uint64_t *elapsed_ns);

// Allocates `size` bytes. It queues nothing, and may reuse memory that the stream's earlier work
// is still using. Any stream can use the buffer. `options` may be NULL, for device memory.
hal_status_t hal_stream_alloc(const hal_stream_t *stream,
                              size_t size,
                              const hal_alloc_options_t *options,
                              hal_buffer_t **buffer);

// As `hal_stream_alloc`, for no stream in particular. It reuses only memory whose work has ended.
hal_status_t hal_device_alloc(const hal_device_t *device,
                              size_t size,
                              const hal_alloc_options_t *options,
                              hal_buffer_t **buffer);

// Allocates an operator's scratch memory, from a pool of its own that leaves no gaps between
// long-lived buffers. Release it as soon as the operator's work is queued.
hal_status_t hal_stream_alloc_workspace(const hal_stream_t *stream,
                                        size_t size,
                                        hal_buffer_t **buffer);

// Adds a reference to a buffer.
void hal_buffer_retain(const hal_buffer_t *buffer);

// Gives up a reference to a buffer. It never waits, and is safe while work still uses the buffer.
void hal_buffer_release(hal_buffer_t *buffer);

// Makes a view of `size` bytes from `offset` on, which may be empty.
hal_status_t hal_buffer_slice(const hal_buffer_t *buffer,
                              size_t offset,
                              size_t size,
                              hal_buffer_t **view);

// Makes a view through which nothing can be written, nor through the views made from it.
hal_status_t hal_buffer_as_read_only(const hal_buffer_t *buffer, hal_buffer_t **view);

// Describes the buffer.
hal_status_t hal_buffer_get_info(const hal_buffer_t *buffer, hal_buffer_info_t *info);

// A new handle to the buffer's device.
hal_status_t hal_buffer_get_device(const hal_buffer_t *buffer, hal_device_t **device);

// Whether two buffers have a byte in common.
hal_status_t hal_buffer_overlaps(const hal_buffer_t *buffer,
                                 const hal_buffer_t *other,
                                 bool *overlaps);

// Waits for the work that conflicts with `access`, and lets the host use the bytes at `data` until
// `hal_buffer_unmap`. It gives the failure of an earlier write, whatever the access. Device memory
// is refused. `flags` is 0 or `HAL_MAP_NO_WAIT`.
hal_status_t hal_buffer_map(const hal_buffer_t *buffer,
                            hal_access_t access,
                            uint32_t flags,
                            hal_mapping_t **mapping,
                            void **data);

// Ends a mapping, on any thread.
void hal_buffer_unmap(hal_mapping_t *mapping);

// Makes a buffer over `size` bytes of the program's host memory, with no copy.
//
// `release` may be NULL, and runs after the last view is released and the last work has ended.
// Until then the program uses the bytes only through the buffer. `flags` has any of
// `HAL_WRAP_READ_ONLY`, `HAL_WRAP_PINNED` and `HAL_WRAP_MAPPED`. What the driver cannot do with
// the memory is done through staged copies, with the same results.
hal_status_t hal_device_wrap_host_memory(const hal_device_t *device,
                                         void *data,
                                         size_t size,
                                         uint32_t flags,
                                         hal_release_fn_t release,
                                         void *user_data,
                                         hal_buffer_t **buffer);

// Gives the accounts of one kind of memory.
hal_status_t hal_device_get_memory_stats(const hal_device_t *device,
                                         hal_memory_kind_t kind,
                                         hal_memory_stats_t *stats);

// Lowers the peaks of one kind of memory to the present figures.
hal_status_t hal_device_reset_peaks(const hal_device_t *device, hal_memory_kind_t kind);

// Refuses allocations that would take the live bytes of one kind past `budget`.
hal_status_t hal_device_set_budget(const hal_device_t *device,
                                   hal_memory_kind_t kind,
                                   uint64_t budget);

// Bounds what the default pool of one kind holds from the driver.
hal_status_t hal_device_set_pool_cap(const hal_device_t *device,
                                     hal_memory_kind_t kind,
                                     uint64_t cap);

// Turns the default pool of one kind on or off. Without it every request goes to the driver, as a
// memory checker needs.
hal_status_t hal_device_set_pool_enabled(const hal_device_t *device,
                                         hal_memory_kind_t kind,
                                         bool is_enabled);

// Gives the driver back all cached memory: at once, or when the work on it has ended.
hal_status_t hal_device_trim(const hal_device_t *device);

// Says what a host pointer or a device address is, or gives `HAL_ERROR_NOT_FOUND`.
hal_status_t hal_device_get_pointer_info(const hal_device_t *device,
                                         const void *pointer,
                                         hal_pointer_info_t *info);

// Makes an allocator from the program's functions. The library checks each block that it gives,
// so no mistake of policy can make buffers overlap or reuse memory too early.
hal_status_t hal_allocator_create(const hal_allocator_callbacks_t *callbacks,
                                  hal_allocator_t **allocator);

// Makes a caching pool over another allocator, which holds at most `cap` bytes of it.
hal_status_t hal_allocator_create_pool(const hal_allocator_t *upstream,
                                       uint64_t cap,
                                       hal_allocator_t **pool);

// A new handle to the allocator that the device's new buffers of one kind come from.
hal_status_t hal_device_get_allocator(const hal_device_t *device,
                                      hal_memory_kind_t kind,
                                      hal_allocator_t **allocator);

// A new handle to the driver's own allocator, which caches nothing.
hal_status_t hal_device_get_driver_allocator(const hal_device_t *device,
                                             hal_memory_kind_t kind,
                                             hal_allocator_t **allocator);

// Adds a reference to an allocator.
void hal_allocator_retain(const hal_allocator_t *allocator);

// Gives up a reference to an allocator. It lives on while it is set anywhere or has buffers.
void hal_allocator_release(hal_allocator_t *allocator);

// Makes the device's new buffers of one kind come from `allocator`, or with NULL from the default
// pool again. Existing buffers go back to where they came from.
hal_status_t hal_device_set_allocator(const hal_device_t *device,
                                      hal_memory_kind_t kind,
                                      const hal_allocator_t *allocator);

// Makes the stream's new device buffers come from `allocator`, or with NULL from the device's.
hal_status_t hal_stream_set_allocator(const hal_stream_t *stream, const hal_allocator_t *allocator);

// Takes a block from an allocator. The size is a multiple of the device's alignment, and the
// alignment a power of two. Pass on the `request` that your own allocator got, or else NULL.
hal_status_t hal_allocator_allocate(const hal_allocator_t *allocator,
                                    const hal_request_t *request,
                                    size_t size,
                                    size_t alignment,
                                    hal_block_t **block);

// Gives a block back to the allocator that it came from. On success the block is no longer yours.
hal_status_t hal_allocator_deallocate(const hal_allocator_t *allocator, hal_block_t *block);

// Makes an allocator give up its cached memory.
hal_status_t hal_allocator_trim(const hal_allocator_t *allocator);

// Describes the block.
hal_status_t hal_block_get_info(const hal_block_t *block, hal_block_info_t *info);

// Keeps the first `size` bytes in `block`, and gives the rest. Neither part may be empty.
hal_status_t hal_block_split(hal_block_t *block, size_t size, hal_block_t **rest);

// Absorbs `next` into `block`, if it starts where that ends in one of the driver's allocations.
// Otherwise the call gives `HAL_ERROR_INVALID_ARGUMENT`, and both blocks are still yours.
hal_status_t hal_block_merge(hal_block_t *block, hal_block_t *next);

// Says without blocking whether the request's stream could use the block without waiting for
// another stream. With a NULL request, it says whether no work at all is left on the block.
hal_status_t hal_block_is_ready(const hal_block_t *block,
                                const hal_request_t *request,
                                bool *is_ready);

// Waits until no work is left on the block.
hal_status_t hal_block_synchronize(const hal_block_t *block, uint64_t timeout_ns);

// Gives up a block without naming its allocator. Its pool finds it again, or else the driver gets
// the memory back once no block and no work is left on it.
void hal_block_destroy(hal_block_t *block);

// Queues a copy of `size` bytes from the host. `src` is free again on return, which beyond 4 MiB
// may mean waiting for the stream.
hal_status_t hal_stream_write(const hal_stream_t *stream,
                              const void *src,
                              const hal_buffer_t *dst,
                              size_t dst_offset,
                              size_t size);

// Waits for the stream, and copies `size` bytes to the host. To read without waiting, copy to a
// pinned buffer, and map that later.
hal_status_t hal_stream_read(const hal_stream_t *stream,
                             const hal_buffer_t *src,
                             size_t src_offset,
                             void *dst,
                             size_t size);

// Queues a copy between two buffers. Each may be any kind of memory, of any device and backend. If
// they overlap, the destination gets the source's old contents.
hal_status_t hal_stream_copy(const hal_stream_t *stream,
                             const hal_buffer_t *src,
                             size_t src_offset,
                             const hal_buffer_t *dst,
                             size_t dst_offset,
                             size_t size);

// Queues a copy of rows. The gaps between the destination's rows keep their contents.
hal_status_t hal_stream_copy_2d(const hal_stream_t *stream,
                                const hal_buffer_t *src,
                                const hal_buffer_t *dst,
                                const hal_rows_t *rows);

// Queues `count` copies, with the result of making them in turn. If an entry is bad, nothing is
// copied, and `hal_last_error_info` has its index.
hal_status_t hal_stream_copy_batch(const hal_stream_t *stream,
                                   const hal_copy_t *copies,
                                   size_t count);

// Queues a fill of `size` bytes with a pattern of any length. The last repetition may be cut short.
hal_status_t hal_stream_fill(const hal_stream_t *stream,
                             const hal_buffer_t *dst,
                             size_t offset,
                             size_t size,
                             const void *pattern,
                             size_t pattern_size);

// Moves managed memory to where it will be used next. It changes no result.
hal_status_t hal_stream_prefetch(const hal_stream_t *stream,
                                 const hal_buffer_t *buffer,
                                 hal_side_t to);

// The blocking form of `hal_stream_write`. It follows earlier work on those bytes, and no other.
hal_status_t hal_device_write(const hal_device_t *device,
                              const void *src,
                              const hal_buffer_t *dst,
                              size_t dst_offset,
                              size_t size);

// As `hal_stream_read`, behind only the work that writes those bytes.
hal_status_t hal_device_read(const hal_device_t *device,
                             const hal_buffer_t *src,
                             size_t src_offset,
                             void *dst,
                             size_t size);

// The blocking form of `hal_stream_copy`.
hal_status_t hal_device_copy(const hal_device_t *device,
                             const hal_buffer_t *src,
                             size_t src_offset,
                             const hal_buffer_t *dst,
                             size_t dst_offset,
                             size_t size);

// Makes a source from standard WGSL, as written for wgpu or a browser, which runs on every device.
// Each compute entry point is a kernel, whose parameters are the bindings that it uses, in the
// order of group and binding. `name` is the file name in errors.
hal_status_t hal_source_create_wgsl(const char *name, const char *wgsl, hal_source_t **source);

// Adds a reference to a source.
void hal_source_retain(const hal_source_t *source);

// Gives up a reference to a source. The modules that were loaded from it stay usable.
void hal_source_release(hal_source_t *source);

// Specialises the source. In standard WGSL this sets the override of that name, or of that `@id`
// in decimal. `value` points to a value of that type.
hal_status_t hal_source_set_constant(const hal_source_t *source,
                                     const char *name,
                                     hal_constant_type_t constant_type,
                                     const void *value);

// Adds `size` bytes of code for the named kernels, or for all if `kernel_count` is 0. Text has no
// zero byte at its end. Nothing checks the bounds in OpenCL C or a binary, so such a kernel must
// touch only its arguments, in bounds and with the declared access.
hal_status_t hal_source_add_code(const hal_source_t *source,
                                 hal_format_t format,
                                 const void *code,
                                 size_t size,
                                 const char *const *kernels,
                                 size_t kernel_count);

// Sets the compiler's options for the code in one format, such as "-D TILE=16" for OpenCL C.
hal_status_t hal_source_set_build_options(const hal_source_t *source,
                                          hal_format_t format,
                                          const char *options);

// Declares device memory with its first contents. Each module has its own.
hal_status_t hal_source_add_variable(const hal_source_t *source,
                                     const char *name,
                                     const void *initial,
                                     size_t size);

// Refuses one code path for all the kernels. A kernel that is left with none is unsupported.
hal_status_t hal_source_refuse_code_path(const hal_source_t *source, hal_code_path_t code_path);

// In checked mode, an access out of bounds in WGSL fails the stream with `HAL_ERROR_OUT_OF_BOUNDS`,
// and the error names the kernel, the variable, the index and the line.
hal_status_t hal_source_set_checked(const hal_source_t *source, bool is_checked);

// Has the WGSL built with no bounds checks. In every launch, each index must then be in bounds and
// each loop must end. Call `hal_source_set_write_only`, `hal_source_set_in_place` and
// `hal_source_set_optional` first.
hal_status_t hal_source_set_trusted(const hal_source_t *source);

// Makes a source with `count` kernels and no code yet, for `hal_source_add_code`.
hal_status_t hal_source_create(const char *name,
                               const hal_signature_t *signatures,
                               size_t count,
                               hal_source_t **source);

// Says that the old contents of a kernel's output do not matter. Like the next two calls, it must
// come before code is added for that kernel.
hal_status_t hal_source_set_write_only(const hal_source_t *source,
                                       const char *kernel,
                                       const char *output);

// Lets a launch pass the very same view as a kernel's `output` and as its `input`.
hal_status_t hal_source_set_in_place(const hal_source_t *source,
                                     const char *kernel,
                                     const char *output,
                                     const char *input);

// Lets a launch leave out one of a kernel's buffers. The kernel then sees no elements.
hal_status_t hal_source_set_optional(const hal_source_t *source,
                                     const char *kernel,
                                     const char *buffer);

// Loads a source on a device, and chooses the code for each kernel. The same code is built only
// once. Standard WGSL is only validated here, and `hal_module_get_kernel` builds each kernel.
hal_status_t hal_module_load(const hal_device_t *device,
                             const hal_source_t *source,
                             hal_module_t **module);

// Adds a reference to a module.
void hal_module_retain(const hal_module_t *module);

// Gives up a reference to a module. Its kernels and variables stay usable.
void hal_module_release(hal_module_t *module);

// A new handle to the kernel of that name.
hal_status_t hal_module_get_kernel(const hal_module_t *module,
                                   const char *name,
                                   hal_kernel_t **kernel);

// A new buffer over the variable of that name.
hal_status_t hal_module_get_variable(const hal_module_t *module,
                                     const char *name,
                                     hal_buffer_t **buffer);

// Adds a reference to a kernel.
void hal_kernel_retain(const hal_kernel_t *kernel);

// Gives up a reference to a kernel. It is safe while launches of it are still queued.
void hal_kernel_release(hal_kernel_t *kernel);

// Describes the kernel.
hal_status_t hal_kernel_get_info(const hal_kernel_t *kernel, hal_kernel_info_t *info);

// Describes the parameter at `index`. Its name lasts as long as the handle.
hal_status_t hal_kernel_get_param(const hal_kernel_t *kernel, size_t index, hal_param_t *param);

// Queues a kernel, with one argument for each of its parameters that is not a variable.
//
// A buffer that it writes may overlap no other argument, apart from its in-place input. Host
// memory that the device's kernels cannot reach is copied there and back around the launch.
hal_status_t hal_stream_launch(const hal_stream_t *stream,
                               const hal_kernel_t *kernel,
                               const hal_grid_t *grid,
                               const hal_arg_t *args,
                               size_t arg_count);

// Queues a kernel whose numbers of groups are three `uint32_t` at `offset` in `counts`, which are
// read when its turn comes. A count of 0 runs nothing, and one past the limits fails the stream.
// `group` is NULL, or a grid of one group that gives the group's size and shared bytes.
hal_status_t hal_stream_launch_indirect(const hal_stream_t *stream,
                                        const hal_kernel_t *kernel,
                                        const hal_buffer_t *counts,
                                        size_t offset,
                                        const hal_grid_t *group,
                                        const hal_arg_t *args,
                                        size_t arg_count);

// Checks a launch, and builds whatever a launch of that shape still needs. It queues nothing.
// A driver may still put off a part of its own compiling until the first launch, as PoCL does.
hal_status_t hal_kernel_prepare(const hal_kernel_t *kernel,
                                const hal_grid_t *grid,
                                const hal_arg_t *args,
                                size_t arg_count);

// Runs `callback` once, on another thread, when the stream's earlier work has ended or failed.
// Later work waits until it returns. It may block and queue work, but waiting for work that it
// holds back itself gives `HAL_ERROR_WOULD_DEADLOCK`.
hal_status_t hal_stream_add_callback(const hal_stream_t *stream,
                                     hal_callback_fn_t callback,
                                     void *user_data);

// Runs `task` on another thread with the bytes of `count` buffers, ordered like a kernel that uses
// them so. Device memory is copied there and back, and a written buffer may overlap no other.
//
// The task is skipped if earlier work or one of its inputs has failed. `release` may be NULL, and
// runs afterwards in either case.
hal_status_t hal_stream_add_host_task(const hal_stream_t *stream,
                                      const hal_buffer_use_t *uses,
                                      size_t count,
                                      hal_host_task_fn_t task,
                                      hal_release_fn_t release,
                                      void *user_data);

// Starts recording a graph. `label` names it in errors and traces.
hal_status_t hal_recorder_create(const hal_device_t *device,
                                 const char *label,
                                 hal_recorder_t **recorder);

// Adds a reference to a recorder.
void hal_recorder_retain(const hal_recorder_t *recorder);

// Gives up a reference to a recorder. With the last one, an unfinished recording is discarded.
void hal_recorder_release(hal_recorder_t *recorder);

// A new handle to the stream whose calls are recorded.
hal_status_t hal_recorder_get_stream(const hal_recorder_t *recorder, hal_stream_t **stream);

// The number of commands so far, which is the index that the next one gets.
hal_status_t hal_recorder_get_command_count(const hal_recorder_t *recorder, size_t *count);

// Allocates the temporaries, and makes the graph. The recorder and its stream then refuse all
// calls, and still have to be released. After an error the recording is as it was.
hal_status_t hal_recorder_finish(const hal_recorder_t *recorder, hal_graph_t **graph);

// Whether the stream is a recorder's.
hal_status_t hal_stream_is_recording(const hal_stream_t *stream, bool *is_recording);

// Adds a reference to a graph.
void hal_graph_retain(const hal_graph_t *graph);

// Gives up a reference to a graph. It is safe while replays of it are still queued.
void hal_graph_release(hal_graph_t *graph);

// Queues a graph's commands, with the result of making their calls on this stream now. Replays of
// one graph never mix, whichever threads and streams they come from.
hal_status_t hal_stream_replay(const hal_stream_t *stream, const hal_graph_t *graph);

// Describes the graph.
hal_status_t hal_graph_get_info(const hal_graph_t *graph, hal_graph_info_t *info);

// Stores the indices of the first `capacity` commands that launch `kernel`, and the number of all
// that do. With a capacity of 0, `commands` may be NULL.
hal_status_t hal_graph_find_launches(const hal_graph_t *graph,
                                     const hal_kernel_t *kernel,
                                     size_t *commands,
                                     size_t capacity,
                                     size_t *count);

// Prints the graph as `snprintf` does. It stores at most `capacity` bytes with a zero at their
// end, and the length of the whole text without that zero.
hal_status_t hal_graph_print(const hal_graph_t *graph,
                             hal_graph_format_t format,
                             char *text,
                             size_t capacity,
                             size_t *length);

// Makes a slot for each present use of `buffer` or of a part of it. If there is none, the call
// gives `HAL_ERROR_NOT_FOUND`.
hal_status_t hal_graph_get_slot(const hal_graph_t *graph,
                                const hal_buffer_t *buffer,
                                hal_slot_t **slot);

// Adds a reference to a slot.
void hal_slot_retain(const hal_slot_t *slot);

// Gives up a reference to a slot.
void hal_slot_release(hal_slot_t *slot);

// Makes `count` changes, all or none, which affect later replays only. Each changed command is
// checked as its call was, and a temporary keeps the size that it was recorded with. While another
// thread is in a call on the graph, this one gives `HAL_ERROR_BUSY`.
hal_status_t hal_graph_rebind(const hal_graph_t *graph, const hal_change_t *changes, size_t count);

// Names the work that is queued on the stream until `hal_range_end`, in the trace and in profiles.
// Ranges nest, so the end of one also ends those that began within it.
hal_status_t hal_range_begin(const hal_stream_t *stream, const char *name, hal_range_t **range);

// Ends a range.
void hal_range_end(hal_range_t *range);

// Starts timing the kernels and ranges on all the device's streams, at two events for each launch.
hal_status_t hal_profile_start(const hal_device_t *device, hal_profile_t **profile);

// Adds a reference to a profile.
void hal_profile_retain(const hal_profile_t *profile);

// Gives up a reference to a profile. The last one stops it if it still runs.
void hal_profile_release(hal_profile_t *profile);

// Stops the profile, waits for the device's work, and gives the number of its entries. The kernels
// come before the ranges, each with the greatest total first.
hal_status_t hal_profile_finish(const hal_profile_t *profile, size_t *count);

// Gives the entry at `index` of a finished profile.
hal_status_t hal_profile_get_entry(const hal_profile_t *profile,
                                   size_t index,
                                   hal_profile_entry_t *info);

// Gives an OpenCL device's `cl_context` and `cl_device_id`, or an Ascend device's `aclrtContext`
// and NULL. They are valid while the device is open. Other backends have no native handles.
hal_status_t hal_device_get_native(const hal_device_t *device, void **context, void **device_id);

// Makes a device from the program's `cl_context` and one `cl_device_id` of it, which are retained.
// Each call gives a separate device, with its own pool.
hal_status_t hal_device_adopt_opencl(void *context, void *device_id, hal_device_t **device);

// Makes a device that works in the program's `aclrtContext`, such as torch_npu's. The context must
// outlive the device and all its work. The device's first stream puts it in stop mode.
hal_status_t hal_device_adopt_acl(void *context, hal_device_t **device);

// Makes a stream from the program's own, which is of the device's context. An in-order
// `cl_command_queue` is retained, and an `aclrtStream` must outlive the stream and its work. The
// program's own work on it touches the library's buffers only in `hal_stream_enqueue_native`.
hal_status_t hal_stream_adopt(const hal_device_t *device, void *queue, hal_stream_t **stream);

// Makes a buffer over the first `size` bytes of the program's device memory, with no copy. `memory`
// is a `cl_mem` of the device's context, which is retained, or an address on the NPU.
//
// Earlier work on it has ended. `release` may be NULL, and runs after the last view is released
// and the last work has ended. Until then the program uses the memory only through the buffer.
// `flags` is 0 or `HAL_WRAP_READ_ONLY`.
hal_status_t hal_device_wrap_native_memory(const hal_device_t *device,
                                           void *memory,
                                           size_t size,
                                           uint32_t flags,
                                           hal_release_fn_t release,
                                           void *user_data,
                                           hal_buffer_t **buffer);

// Lets `work` queue a native library's work on an OpenCL or Ascend stream, ordered like a kernel
// with those `count` uses. It runs on the calling thread, and queues only on the queue that it
// gets. What it queues touches the library's buffers only as declared.
hal_status_t hal_stream_enqueue_native(const hal_stream_t *stream,
                                       const hal_buffer_use_t *uses,
                                       size_t count,
                                       hal_native_work_fn_t work,
                                       void *user_data);

// Makes a tensor over a buffer. It is read-only if the buffer is.
hal_status_t hal_tensor_create(const hal_buffer_t *buffer,
                               const hal_layout_t *layout,
                               hal_tensor_t **tensor);

// Adds a reference to a tensor.
void hal_tensor_retain(const hal_tensor_t *tensor);

// Gives up a reference to a tensor. Its exports and its buffers stay valid.
void hal_tensor_release(hal_tensor_t *tensor);

// A new handle to the bytes from the tensor's lowest element to the end of its highest.
hal_status_t hal_tensor_get_buffer(const hal_tensor_t *tensor, hal_buffer_t **buffer);

// Gives the layout within the buffer of `hal_tensor_get_buffer`. It has strides, and both its
// arrays last as long as the tensor.
hal_status_t hal_tensor_get_layout(const hal_tensor_t *tensor, hal_layout_t *layout);

// Gives the `DLDevice` that an export of the tensor has, as Python's `__dlpack_device__` does. For
// memory that can only be exported as a copy, that is the CPU.
hal_status_t hal_tensor_get_dlpack_device(const hal_tensor_t *tensor,
                                          int32_t *device_type,
                                          int32_t *device_id);

// Waits for the work on the tensor, and gives a DLPack tensor that keeps its memory alive until its
// deleter runs, on any thread. `flags` has any of the three `HAL_DLPACK_` flags. A mapping that
// conflicts with the consumer's use gives `HAL_ERROR_BUSY`.
//
// The buffer stays usable. The consumer's own accesses are not ordered with work that is queued
// later, so wait for such work before the consumer touches the elements again.
hal_status_t hal_dlpack_export(const hal_tensor_t *tensor,
                               uint32_t flags,
                               struct DLManagedTensorVersioned **managed);

// As `hal_dlpack_export`, in the older form. That has no flags, so a read-only tensor needs a copy.
hal_status_t hal_dlpack_export_unversioned(const hal_tensor_t *tensor,
                                           uint32_t flags,
                                           struct DLManagedTensor **managed);

// Takes over a DLPack tensor whose producer has finished its work on it. Its deleter runs once, on
// any thread, after the last view is released and the last work has ended. If the call fails, as it
// does for a malformed tensor, the tensor is still the caller's. After a success do not touch
// `managed` again, since the deleter may have run already, as it has for a copy.
//
// While work uses the tensor, its producer leaves alone all bytes from its lowest element to its
// highest. That includes the gaps between elements, which a staged launch copies back.
//
// Imports of the same bytes are ordered against each other, and against the buffer that the bytes
// were exported from. `flags` is 0, `HAL_DLPACK_COPY_IF_NEEDED` or `HAL_DLPACK_COPY`.
hal_status_t hal_dlpack_import(const hal_device_t *device,
                               struct DLManagedTensorVersioned *managed,
                               uint32_t flags,
                               hal_tensor_t **tensor);

// As `hal_dlpack_import`, for the older form.
hal_status_t hal_dlpack_import_unversioned(const hal_device_t *device,
                                           struct DLManagedTensor *managed,
                                           uint32_t flags,
                                           hal_tensor_t **tensor);

// Calls the deleter of any DLPack tensor, for a caller that does not have `dlpack.h`.
void hal_dlpack_delete(struct DLManagedTensorVersioned *managed);

// As `hal_dlpack_delete`, for the older form.
void hal_dlpack_delete_unversioned(struct DLManagedTensor *managed);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HAL_H */

#ifndef HAL_INLINE_FUNCTIONS
#define HAL_INLINE_FUNCTIONS

// A grid of so many items on each axis.
static inline hal_grid_t hal_grid_items(size_t x, size_t y, size_t z) {
    hal_grid_t grid = {{x, y, z}, HAL_GRID_ITEMS, {0, 0, 0}, 0, 0};
    return grid;
}

// A grid of so many groups on each axis.
static inline hal_grid_t hal_grid_groups(size_t x, size_t y, size_t z) {
    hal_grid_t grid = {{x, y, z}, HAL_GRID_GROUPS, {0, 0, 0}, 0, 0};
    return grid;
}

// A buffer as an argument.
static inline hal_arg_t hal_arg_buffer(const hal_buffer_t *buffer) {
    hal_arg_t arg = {HAL_ARG_BUFFER, buffer, 0};
    return arg;
}

// A value as an argument. Its bytes are read by the call that takes the argument.
static inline hal_arg_t hal_arg_value(const void *value, size_t size) {
    hal_arg_t arg = {HAL_ARG_VALUE, value, size};
    return arg;
}

// No argument, for an optional buffer.
static inline hal_arg_t hal_arg_absent(void) {
    hal_arg_t arg = {HAL_ARG_ABSENT, NULL, 0};
    return arg;
}

// A change that puts another buffer in a slot's places.
static inline hal_change_t hal_change_buffer(const hal_slot_t *slot, const hal_buffer_t *buffer) {
    hal_change_t change = {HAL_CHANGE_BUFFER, slot, buffer, 0, NULL, hal_arg_absent(),
                           hal_grid_items(0, 0, 0)};
    return change;
}

// A change that gives a command another argument for the parameter of that name.
static inline hal_change_t hal_change_arg(size_t command, const char *name, hal_arg_t arg) {
    hal_change_t change = {HAL_CHANGE_ARG, NULL, NULL, command, name, arg, hal_grid_items(0, 0, 0)};
    return change;
}

// A change that gives a launch another grid.
static inline hal_change_t hal_change_grid(size_t command, hal_grid_t grid) {
    hal_change_t change = {HAL_CHANGE_GRID, NULL, NULL, command, NULL, hal_arg_absent(), grid};
    return change;
}

#endif  /* HAL_INLINE_FUNCTIONS */

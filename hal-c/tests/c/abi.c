// The numbers and layouts that programs have been built with. Add to this file, and change nothing.
// Before a struct that starts with struct_size grows, boundary/growable.rs must learn to take the
// size that it has here.

#include "support.h"

// Checks that the values count up from `first`.
#define FROM(first, ...) \
    CHECK(count_up(first, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4))

static bool count_up(uint32_t first, const uint32_t *values, size_t count) {
    return count == 0 || (*values == first && count_up(first + 1, values + 1, count - 1));
}

TEST(enums_and_flags_keep_their_numbers) {
    FROM(0, HAL_SUCCESS, HAL_ERROR_INVALID_ARGUMENT, HAL_ERROR_OUT_OF_BOUNDS, HAL_ERROR_MISALIGNED,
         HAL_ERROR_TOO_LARGE, HAL_ERROR_OUT_OF_MEMORY, HAL_ERROR_EXHAUSTED, HAL_ERROR_READ_ONLY,
         HAL_ERROR_BUSY, HAL_ERROR_WOULD_DEADLOCK, HAL_ERROR_TIMEOUT, HAL_ERROR_EXPIRED,
         HAL_ERROR_UNSUPPORTED, HAL_ERROR_NOT_FOUND, HAL_ERROR_COMPILE, HAL_ERROR_EXECUTION,
         HAL_ERROR_DEVICE_LOST, HAL_ERROR_UNAVAILABLE, HAL_ERROR_DRIVER, HAL_ERROR_INTERNAL);
    FROM(0, HAL_DEVICE_HOST, HAL_DEVICE_DISCRETE_GPU, HAL_DEVICE_INTEGRATED_GPU,
         HAL_DEVICE_ACCELERATOR, HAL_DEVICE_SOFTWARE);
    FROM(0, HAL_SLOW_PATH_FALLBACK, HAL_SLOW_PATH_STAGED_ARGUMENT, HAL_SLOW_PATH_LATE_COMPILATION);
    FROM(0, HAL_FEATURE_EVENT_TIMING, HAL_FEATURE_STREAM_PRIORITIES, HAL_FEATURE_HOST_CALLBACKS,
         HAL_FEATURE_TIMED_HOST_WAIT, HAL_FEATURE_TIMED_STREAM_WAIT, HAL_FEATURE_OPERATION_TIMEOUT,
         HAL_FEATURE_HUGE_PAGES, HAL_FEATURE_GROW_IN_PLACE, HAL_FEATURE_PINNED_MEMORY,
         HAL_FEATURE_HOST_REGISTRATION, HAL_FEATURE_ZERO_COPY_MAPPING, HAL_FEATURE_MANAGED_MEMORY,
         HAL_FEATURE_PREFETCH, HAL_FEATURE_POINTER_QUERY, HAL_FEATURE_PITCHED_COPY,
         HAL_FEATURE_BATCH_COPY, HAL_FEATURE_PEER_COPY, HAL_FEATURE_DEVICE_VARIABLES,
         HAL_FEATURE_CONSTANTS, HAL_FEATURE_LARGE_GRIDS, HAL_FEATURE_F16, HAL_FEATURE_BF16,
         HAL_FEATURE_F64, HAL_FEATURE_I64, HAL_FEATURE_NON_FINITE_FLOATS, HAL_FEATURE_SUBNORMALS,
         HAL_FEATURE_SUBGROUPS, HAL_FEATURE_FLOAT_ATOMICS, HAL_FEATURE_I64_ATOMICS,
         HAL_FEATURE_GRAPHS, HAL_FEATURE_INDIRECT_LAUNCH);
    FROM(0, HAL_SUPPORT_NONE, HAL_SUPPORT_EMULATED, HAL_SUPPORT_NATIVE);
    FROM(0, HAL_PRIORITY_NORMAL, HAL_PRIORITY_LOW, HAL_PRIORITY_HIGH);
    FROM(0, HAL_MEMORY_DEVICE, HAL_MEMORY_PINNED, HAL_MEMORY_MANAGED, HAL_MEMORY_REGISTERED,
         HAL_MEMORY_PAGEABLE);
    FROM(0, HAL_PAGES_ANY, HAL_PAGES_HUGE_FIRST, HAL_PAGES_HUGE_ONLY, HAL_PAGES_NORMAL_ONLY);
    FROM(0, HAL_BANDWIDTH_ANY, HAL_BANDWIDTH_HIGH, HAL_BANDWIDTH_LOW);
    FROM(1, HAL_ACCESS_READ, HAL_ACCESS_WRITE, HAL_ACCESS_READ_WRITE);
    FROM(0, HAL_SIDE_HOST, HAL_SIDE_DEVICE);
    FROM(0, HAL_CONSTANT_BOOL, HAL_CONSTANT_U32, HAL_CONSTANT_I32, HAL_CONSTANT_F32);
    FROM(0, HAL_FORMAT_WGSL_DIALECT, HAL_FORMAT_OPENCL_C, HAL_FORMAT_ASCEND_BINARY,
         HAL_FORMAT_ASCEND_CUBE_BINARY);
    FROM(0, HAL_CODE_PATH_NATIVE, HAL_CODE_PATH_WGSL, HAL_CODE_PATH_FALLBACK);
    FROM(0, HAL_PARAM_BUFFER, HAL_PARAM_VALUE, HAL_PARAM_VARIABLE);
    FROM(0, HAL_GRID_ITEMS, HAL_GRID_GROUPS);
    FROM(0, HAL_ARG_BUFFER, HAL_ARG_VALUE, HAL_ARG_ABSENT);
    FROM(0, HAL_GRAPH_TEXT, HAL_GRAPH_DOT);
    FROM(0, HAL_CHANGE_BUFFER, HAL_CHANGE_ARG, HAL_CHANGE_GRID);
    CHECK(HAL_STREAM_FAST_LAUNCH == 1 && HAL_STREAM_FAST_SYNC == 2);
    CHECK(HAL_EVENT_TIMING == 1);
    CHECK(HAL_MAP_NO_WAIT == 1);
    CHECK(HAL_WRAP_READ_ONLY == 1 && HAL_WRAP_PINNED == 2 && HAL_WRAP_MAPPED == 4);
    CHECK(HAL_SIGNATURE_SHARED_MEMORY == 1);
    CHECK(HAL_NUMBER_F16 == 1 && HAL_NUMBER_F32 == 2 && HAL_NUMBER_F64 == 4 && HAL_NUMBER_I32 == 8);
    CHECK(HAL_NUMBER_U32 == 16 && HAL_NUMBER_I64 == 32 && HAL_NUMBER_U64 == 64);
    CHECK(HAL_LAYOUT_PADDED == 1);
    CHECK(HAL_DLPACK_COPY_IF_NEEDED == 1 && HAL_DLPACK_COPY == 2 && HAL_DLPACK_TO_HOST == 4);
    CHECK(HAL_WAIT_FOREVER == UINT64_MAX && HAL_UNLIMITED == UINT64_MAX);
}

#if SIZE_MAX == UINT64_MAX

// Checks a struct. `size` compares its size, and each further term a field's offset.
#define LAYOUT(type, size, ...)                \
    do {                                       \
        typedef type T;                        \
        CHECK(sizeof(T) size && __VA_ARGS__);  \
    } while (0)
#define AT(field, offset) offsetof(T, field) == offset

TEST(structs_keep_their_layouts) {
    LAYOUT(hal_error_info_t, == 48, AT(index, 8) && AT(requested, 16) && AT(limit, 24) &&
           AT(driver_code, 32) && AT(status, 40) && AT(has_driver_code, 44));
    LAYOUT(hal_device_info_t, == 80, AT(selector, 8) && AT(backend, 16) && AT(name, 24) &&
           AT(driver, 32) && AT(pci_address, 40) && AT(memory, 48) && AT(uuid, 56) && AT(index, 72)
           && AT(kind, 76));
    LAYOUT(hal_limits_t, == 120, AT(max_allocation, 8) && AT(max_binding, 16) && AT(alignment, 24)
           && AT(max_buffers, 32) && AT(max_value_bytes, 40) && AT(max_shared_bytes, 48) &&
           AT(queue_depth, 56) && AT(max_items, 64) && AT(max_groups, 72) && AT(max_group_size, 96)
           && AT(max_group_items, 108) && AT(subgroup_size, 112));
    LAYOUT(hal_stream_options_t, == 24, AT(label, 8) && AT(priority, 16) && AT(flags, 20));
    LAYOUT(hal_alloc_options_t, == 40, AT(label, 8) && AT(alignment, 16) && AT(kind, 24) &&
           AT(pages, 28) && AT(bandwidth, 32) && AT(flags, 36));
    LAYOUT(hal_buffer_info_t, == 40, AT(size, 8) && AT(host_pointer, 16) && AT(device_address, 24)
           && AT(kind, 32) && AT(is_read_only, 36) && AT(is_unique, 37));
    LAYOUT(hal_memory_stats_t, == 88, AT(live, 8) && AT(peak_live, 16) && AT(reserved, 24) &&
           AT(peak_reserved, 32) && AT(driver_allocations, 40) && AT(driver_frees, 48) &&
           AT(budget, 56) && AT(pool_cap, 64) && AT(device_free, 72) && AT(device_total, 80));
    LAYOUT(hal_pointer_info_t, == 32, AT(offset, 8) && AT(allocation_size, 16) && AT(kind, 24));
    LAYOUT(hal_allocator_callbacks_t, == 48, AT(user_data, 8) && AT(allocate, 16) &&
           AT(deallocate, 24) && AT(trim, 32) && AT(release, 40));
    LAYOUT(hal_block_info_t, == 24, AT(size, 8) && AT(position, 16));
    LAYOUT(hal_rows_t, == 56, AT(width, 8) && AT(height, 16) && AT(src_offset, 24) &&
           AT(src_pitch, 32) && AT(dst_offset, 40) && AT(dst_pitch, 48));
    LAYOUT(hal_copy_t, == 40, AT(src, 0) && AT(src_offset, 8) && AT(dst, 16) && AT(dst_offset, 24)
           && AT(size, 32));
    LAYOUT(hal_param_t, == 48, AT(name, 0) && AT(kind, 8) && AT(access, 12) && AT(size, 16) &&
           AT(alignment, 24) && AT(number_types, 32) && AT(reserved, 36));
    LAYOUT(hal_signature_t, == 56, AT(name, 0) && AT(params, 8) && AT(param_count, 16) &&
           AT(group_size, 24) && AT(flags, 36) && AT(reserved, 40));
    LAYOUT(hal_kernel_info_t, == 64, AT(param_count, 8) && AT(max_binding, 16) &&
           AT(max_shared_bytes, 24) && AT(max_items, 32) && AT(group_size, 40) &&
           AT(max_group_items, 52) && AT(code_path, 56));
    LAYOUT(hal_grid_t, == 56, AT(size, 0) && AT(unit, 24) && AT(group_size, 28) &&
           AT(shared_bytes, 40) && AT(reserved, 48));
    LAYOUT(hal_arg_t, == 24, AT(kind, 0) && AT(pointer, 8) && AT(size, 16));
    LAYOUT(hal_buffer_use_t, == 16, AT(buffer, 0) && AT(access, 8));
    LAYOUT(hal_host_span_t, == 16, AT(data, 0) && AT(size, 8));
    LAYOUT(hal_graph_info_t, == 24, AT(command_count, 8) && AT(temporary_bytes, 16));
    LAYOUT(hal_change_t, == 120, AT(kind, 0) && AT(slot, 8) && AT(buffer, 16) && AT(command, 24) &&
           AT(name, 32) && AT(arg, 40) && AT(grid, 64));
    LAYOUT(hal_profile_entry_t, == 56, AT(name, 8) && AT(module, 16) && AT(count, 24) &&
           AT(total_ns, 32) && AT(median_ns, 40) && AT(is_range, 48));
    LAYOUT(hal_native_buffer_t, == 24, AT(memory, 0) && AT(offset, 8) && AT(size, 16));
    LAYOUT(hal_layout_t, == 48, AT(rank, 8) && AT(shape, 16) && AT(strides, 24) &&
           AT(byte_offset, 32) && AT(type_code, 40) && AT(type_bits, 41) && AT(type_lanes, 42) &&
           AT(flags, 44));
}

#endif

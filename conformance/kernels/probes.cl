// The suite's probes in OpenCL C. docs/suite-kernels.md says what each does.

#define IS_LAST(axis) (HAL_INDEX(axis) == HAL_ITEMS(axis) - 1)

#define REPORT(axis) \
    out[3 * axis] = (uint)HAL_INDEX(axis); \
    out[3 * axis + 1] = (uint)(HAL_INDEX(axis) >> 32); \
    out[3 * axis + 2] = (uint)get_local_size(axis)

kernel void last_item(global uint *out, HAL_LAUNCH) {
    HAL_BEGIN(last_item);
    if (!IS_LAST(0) || !IS_LAST(1) || !IS_LAST(2) || HAL_LEN(out) < 10) return;
    REPORT(0);
    REPORT(1);
    REPORT(2);
    out[9] += 1;
}

kernel void reverse_shared(global uint *out, global const uint *data, uint words, local uint *held,
                           HAL_LAUNCH) {
    HAL_BEGIN(reverse_shared);
    ulong start = HAL_GROUP(0) * words;
    bool fits = start + words <= min(HAL_LEN(out), HAL_LEN(data)) && words <= HAL_SHARED_BYTES / 4;
    size_t count = fits ? words : 0;
    for (size_t i = get_local_id(0); i < count; i += get_local_size(0)) held[i] = data[start + i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (size_t i = get_local_id(0); i < count; i += get_local_size(0)) {
        out[start + i] = held[count - 1 - i];
    }
}

kernel void histogram(global uint *bins, global const uint *data, HAL_LAUNCH) {
    HAL_BEGIN(histogram);
    ulong i = HAL_INDEX(0);
    if (i < HAL_ITEMS(0) && i < HAL_LEN(data) && HAL_LEN(bins) > 0) {
        atomic_add(&bins[data[i] % HAL_LEN(bins)], data[i]);
    }
}

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void run(global const uint *restrict data, global uint *restrict bins, uint n) {
    local uint counts[256];
    uint t = get_local_id(0);
    counts[t] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < 16; k++) {
        size_t at = get_group_id(0) * 4096 + k * 256 + t;
        if (at < n) atomic_inc(&counts[data[at] & 255]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[t], counts[t]);
}

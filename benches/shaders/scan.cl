__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void run(global const uint *restrict x, global uint *restrict sums, uint n) {
    local uint totals[256];
    size_t first = get_global_id(0) * 4;
    int t = get_local_id(0);
    uint own[4], total = 0;
    #pragma unroll
    for (int i = 0; i < 4; i++) {
        if (first + i < n) total += x[first + i];
        own[i] = total;
    }
    totals[t] = total;
    for (int reach = 1; reach < 256; reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t >= reach) total += totals[t - reach];
        barrier(CLK_LOCAL_MEM_FENCE);
        totals[t] = total;
    }
    uint before = total - own[3];
    #pragma unroll
    for (int i = 0; i < 4; i++)
        if (first + i < n) sums[first + i] = before + own[i];
}

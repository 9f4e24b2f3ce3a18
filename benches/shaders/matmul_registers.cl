__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void run(global const float *restrict a, global const float *restrict b,
                global float *restrict c, uint n) {
    local float ta[64 * 16], tb[16 * 64];
    uint t = get_local_id(0), top = get_group_id(1) * 64, left = get_group_id(0) * 64;
    uint row = t / 16 * 4, col = t % 16 * 4;
    float sum[16] = {0.0f};
    for (uint start = 0; start < n; start += 16) {
        for (uint i = t; i < 64 * 16; i += 256) {
            ta[i] = a[(top + i / 16) * n + start + i % 16];
            tb[i] = b[(start + i / 64) * n + left + i % 64];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint k = 0; k < 16; k++) {
            float from_a[4], from_b[4];
            #pragma unroll
            for (uint i = 0; i < 4; i++) {
                from_a[i] = ta[(row + i) * 16 + k];
                from_b[i] = tb[k * 64 + col + i];
            }
            #pragma unroll
            for (uint i = 0; i < 16; i++) sum[i] += from_a[i / 4] * from_b[i % 4];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    #pragma unroll
    for (uint i = 0; i < 16; i++) c[(top + row + i / 4) * n + left + col + i % 4] = sum[i];
}

__attribute__((reqd_work_group_size(16, 16, 1)))
kernel void run(global const float *restrict a, global const float *restrict b,
                global float *restrict c, int n) {
    local float ta[16][16], tb[16][16];
    int gx = get_global_id(0), gy = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);
    float sum = 0.0f;
    for (int t = 0; t < n; t += 16) {
        ta[ly][lx] = a[gy * n + t + lx];
        tb[ly][lx] = b[(t + ly) * n + gx];
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int k = 0; k < 16; k++) sum += ta[ly][k] * tb[k][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[gy * n + gx] = sum;
}

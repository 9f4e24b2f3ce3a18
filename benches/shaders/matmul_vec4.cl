__attribute__((reqd_work_group_size(16, 4, 1)))
kernel void run(global const float4 *restrict a, global const float4 *restrict b,
                global float4 *restrict c, int n) {
    int w = n / 4, col = get_global_id(0), row = get_global_id(1) * 4;
    float4 sum[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    for (int k = 0; k < w; k++) {
        int at = 4 * k * w + col;
        float4 b0 = b[at], b1 = b[at + w], b2 = b[at + 2 * w], b3 = b[at + 3 * w];
        #pragma unroll
        for (int r = 0; r < 4; r++) {
            float4 v = a[(row + r) * w + k];
            sum[r] = sum[r] + v.x * b0 + v.y * b1 + v.z * b2 + v.w * b3;
        }
    }
    #pragma unroll
    for (int r = 0; r < 4; r++) c[(row + r) * w + col] = sum[r];
}

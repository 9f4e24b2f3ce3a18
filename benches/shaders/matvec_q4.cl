float4 weights(uint bits) {
    return convert_float4(((uint4)(bits) >> (uint4)(0, 4, 8, 12)) & 15u) - 8.0f;
}

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void run(global const uint *restrict q, global const float *restrict scales,
                global const float4 *restrict x, global float *restrict y, uint words) {
    local float part[64];
    uint t = get_local_id(0), row = get_group_id(0);
    float sum = 0.0f;
    for (uint w = t; w < words; w += 64) {
        uint at = row * words + w, bits = q[at];
        float low = dot(weights(bits), x[2 * w]), high = dot(weights(bits >> 16), x[2 * w + 1]);
        sum += scales[at / 4] * (low + high);
    }
    part[t] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint s = 32; s > 0; s >>= 1) {
        if (t < s) part[t] += part[t + s];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) y[row] = part[0];
}

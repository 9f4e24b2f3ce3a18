__attribute__((reqd_work_group_size(32, 1, 1)))
kernel void run(global const float4 *restrict q, global const float4 *restrict k,
                global const float4 *restrict v, global float4 *restrict mixed, int tokens,
                float scale) {
    int own = get_global_id(0), head = get_global_id(1) * tokens, row = (head + own) * 16;
    if (own >= tokens) return;
    float4 query[16], sum[16];
    #pragma unroll
    for (int d = 0; d < 16; d++) {
        query[d] = q[row + d] * scale;
        sum[d] = 0.0f;
    }
    float top = -3.0e38f, total = 0.0f;
    for (int token = 0; token <= own; token++) {
        int at = (head + token) * 16;
        float score = 0.0f;
        #pragma unroll
        for (int d = 0; d < 16; d++) score += dot(query[d], k[at + d]);
        float new_top = max(top, score), fade = exp(top - new_top), weight = exp(score - new_top);
        #pragma unroll
        for (int d = 0; d < 16; d++) sum[d] = sum[d] * fade + weight * v[at + d];
        total = total * fade + weight;
        top = new_top;
    }
    #pragma unroll
    for (int d = 0; d < 16; d++) mixed[row + d] = sum[d] / total;
}

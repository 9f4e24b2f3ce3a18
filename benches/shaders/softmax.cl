__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void run(global const float *restrict x, global float *restrict y, int cols) {
    local float part[256];
    int t = get_local_id(0);
    x += get_group_id(0) * cols;
    y += get_group_id(0) * cols;
    float top = -3.0e38f;
    for (int c = t; c < cols; c += 256) top = max(top, x[c]);
    part[t] = top;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = 128; s > 0; s >>= 1) {
        if (t < s) part[t] = max(part[t], part[t + s]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    top = part[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0.0f;
    for (int c = t; c < cols; c += 256) {
        float e = exp(x[c] - top);
        y[c] = e;
        sum += e;
    }
    part[t] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = 128; s > 0; s >>= 1) {
        if (t < s) part[t] += part[t + s];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    float scale = 1.0f / part[0];
    for (int c = t; c < cols; c += 256) y[c] *= scale;
}

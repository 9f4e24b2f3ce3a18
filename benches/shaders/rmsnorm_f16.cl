// It computes in float, since a driver need not have arithmetic on halves.
__attribute__((reqd_work_group_size(48, 1, 1)))
kernel void run(global const half *restrict x, global const half *restrict gains,
                global half *restrict y, int cols, float epsilon) {
    local float part[48], scale;
    int t = get_local_id(0), row = get_group_id(0) * cols;
    float squares = 0.0f;
    for (int c = t; c < cols; c += 48) {
        float v = vload_half(row + c, x);
        squares += v * v;
    }
    part[t] = squares;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t == 0) {
        for (int i = 1; i < 48; i++) squares += part[i];
        scale = rsqrt(squares / cols + epsilon);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float factor = scale;
    for (int c = t; c < cols; c += 48)
        vstore_half(vload_half(row + c, x) * factor * vload_half(c, gains), row + c, y);
}

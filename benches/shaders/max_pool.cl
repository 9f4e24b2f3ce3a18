__attribute__((reqd_work_group_size(7, 7, 1)))
kernel void run(global const float *restrict x, global float *restrict y, int side) {
    int gx = get_global_id(0), gy = get_global_id(1), channel = get_global_id(2);
    float top = -3.0e38f;
    for (int dy = -1; dy <= 1; dy++) {
        int row = 2 * gy + dy;
        if (row < 0 || row >= side) continue;
        for (int dx = -1; dx <= 1; dx++) {
            int col = 2 * gx + dx;
            if (col < 0 || col >= side) continue;
            top = max(top, x[(channel * side + row) * side + col]);
        }
    }
    int pooled = side / 2;
    y[(channel * pooled + gy) * pooled + gx] = top;
}

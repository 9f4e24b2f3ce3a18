__attribute__((reqd_work_group_size(8, 8, 1)))
kernel void run(global uint *restrict steps, uint side, uint limit) {
    int gx = get_global_id(0), gy = get_global_id(1);
    float cx = gx * (3.0f / side) - 2.0f, cy = gy * (3.0f / side) - 1.5f, x = 0.0f, y = 0.0f;
    uint n = 0;
    while (n < limit && x * x + y * y <= 4.0f) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
        n++;
    }
    steps[gy * side + gx] = n;
}

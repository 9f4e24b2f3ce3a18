__attribute__((reqd_work_group_size(16, 16, 1)))
kernel void run(global const float *restrict image, global const float *restrict taps,
                global float *restrict filtered, int width, int height) {
    local float tile[20][20];
    int left = get_group_id(0) * 16, top = get_group_id(1) * 16;
    int lx = get_local_id(0), ly = get_local_id(1);
    for (int y = ly; y < 20; y += 16) {
        int row = clamp(top + y - 2, 0, height - 1);
        for (int x = lx; x < 20; x += 16)
            tile[y][x] = image[row * width + clamp(left + x - 2, 0, width - 1)];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (left + lx >= width || top + ly >= height) return;
    float sum = 0.0f;
    #pragma unroll
    for (int y = 0; y < 5; y++) {
        #pragma unroll
        for (int x = 0; x < 5; x++) sum += taps[y * 5 + x] * tile[ly + y][lx + x];
    }
    filtered[(top + ly) * width + left + lx] = sum;
}

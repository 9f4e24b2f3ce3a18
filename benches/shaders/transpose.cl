__attribute__((reqd_work_group_size(32, 8, 1)))
kernel void run(global const float *restrict x, global float *restrict y, int rows, int cols) {
    local float tile[32][33];
    int left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    int lx = get_local_id(0), ly = get_local_id(1);
    #pragma unroll
    for (int j = 0; j < 32; j += 8)
        if (left + lx < cols && top + ly + j < rows)
            tile[ly + j][lx] = x[(top + ly + j) * cols + left + lx];
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int j = 0; j < 32; j += 8)
        if (top + lx < rows && left + ly + j < cols)
            y[(left + ly + j) * rows + top + lx] = tile[lx][ly + j];
}

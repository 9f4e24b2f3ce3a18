__attribute__((reqd_work_group_size(7, 1, 1)))
kernel void run(global const uint *restrict starts, global const uint *restrict columns,
                global const float *restrict values, global const float *restrict x,
                global float *restrict y, uint rows) {
    size_t row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (uint at = starts[row]; at < starts[row + 1]; at++) sum += values[at] * x[columns[at]];
    y[row] = sum;
}

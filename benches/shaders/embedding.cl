__attribute__((reqd_work_group_size(128, 1, 1)))
kernel void run(global const uint *restrict tokens, global const float *restrict table,
                global const float *restrict positions, global float *restrict y, uint n,
                uint width, uint context) {
    uint i = get_global_id(0);
    if (i >= n) return;
    uint row = i / width, col = i % width;
    y[i] = table[tokens[row] * width + col] + positions[row % context * width + col];
}

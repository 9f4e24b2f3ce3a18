__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void run(global const float *restrict x, global float *restrict y, uint n, float a) {
    size_t i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
}

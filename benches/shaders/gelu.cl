__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void run(global const float *restrict x, global float *restrict y, uint n) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    float v = x[i];
    y[i] = 0.5f * v * (1.0f + tanh(0.7978846f * (v + 0.044715f * v * v * v)));
}

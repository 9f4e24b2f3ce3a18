__attribute__((reqd_work_group_size(1, 1, 1)))
kernel void run(global const float *restrict x, global float *restrict y, int cols, float epsilon) {
    x += get_global_id(0) * cols;
    y += get_global_id(0) * cols;
    float sum = 0.0f, squares = 0.0f;
    for (int c = 0; c < cols; c++) sum += x[c];
    float mean = sum / cols;
    for (int c = 0; c < cols; c++) squares += (x[c] - mean) * (x[c] - mean);
    float scale = rsqrt(squares / cols + epsilon);
    for (int c = 0; c < cols; c++) y[c] = (x[c] - mean) * scale;
}

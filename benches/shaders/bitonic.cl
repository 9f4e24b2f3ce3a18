__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void run(global uint *restrict keys, uint n) {
    local uint block[512];
    size_t first = get_group_id(0) * 512;
    int t = get_local_id(0);
    for (int i = t; i < 512; i += 256) block[i] = first + i < n ? keys[first + i] : 0xffffffffu;
    for (int size = 2; size <= 512; size <<= 1) {
        for (int stride = size >> 1; stride > 0; stride >>= 1) {
            barrier(CLK_LOCAL_MEM_FENCE);
            int low = 2 * t - (t & (stride - 1));
            uint a = block[low], b = block[low + stride];
            if ((a > b) == ((low & size) == 0)) {
                block[low] = b;
                block[low + stride] = a;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = t; i < 512; i += 256)
        if (first + i < n) keys[first + i] = block[i];
}

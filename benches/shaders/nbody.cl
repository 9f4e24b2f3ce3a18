__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void run(global const float4 *restrict bodies, global float4 *restrict pulls, int n,
                float softening) {
    int own = get_global_id(0);
    if (own >= n) return;
    float3 position = bodies[own].xyz, sum = 0.0f;
    for (int i = 0; i < n; i++) {
        if (i == own) continue;
        float4 other = bodies[i];
        float3 d = other.xyz - position;
        float near = rsqrt(dot(d, d) + softening);
        sum += d * (other.w * near * near * near);
    }
    pulls[own] = (float4)(sum, 0.0f);
}

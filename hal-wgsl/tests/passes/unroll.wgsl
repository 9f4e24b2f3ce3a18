// Unrolling gives the array constant indices, so it becomes values.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) t: u32) {
    var powers: array<u32, 3>;
    powers[0] = t;
    for (var i = 1u; i < 3u; i++) { powers[i] = powers[i - 1u] * t; }
    out[t] = powers[2];
}

/* IR
group [64, 1, 1]
m2 = buffer 0 "out", 0 bytes and 4 each
v0: i32 = mul localindex, localindex
v1: i32 = mul localindex, v0
store m2[0 + (localindex < length(m2)) * 4] v1
*/

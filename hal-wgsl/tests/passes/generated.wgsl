// The idioms of generated code: a division by multiplying, a masked index, and a test that the size
// of the group decides.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
@group(0) @binding(1) var<uniform> reciprocal: u32;

@compute @workgroup_size(8, 2)
fn main(@builtin(local_invocation_index) t: u32) {
    if t > 15u { return; }
    workgroupBarrier();
    let row = u32((u64(t) * u64(reciprocal)) >> 32u);
    out[row * u32(t < 15u)] = t;
}

/* IR
group [8, 2, 1]
m0 = values at 0 "reciprocal", 4 bytes
m1 = buffer 0 "out", 0 bytes and 4 each
barrier
v0: i32 = load m0[0]
v1: i32 = mulhigh localindex, v0
v2: bool = ult localindex, 15
v3: i32 = select v2, v1, 0
store m1[0 + (v3 < length(m1)) * 4] localindex
*/

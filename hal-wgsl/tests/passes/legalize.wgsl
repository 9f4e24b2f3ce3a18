// A product joins the one sum that uses it, and a bool in memory becomes a word.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
var<workgroup> flag: bool;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) t: u32) {
    let x = f32(t);
    let shared_product = x * 3.0;
    flag = (1.0 - x * x) + shared_product < shared_product;
    out[t] = u32(flag);
}

/* IR
group [64, 1, 1]
m0 = workgroup "flag", 4 bytes
m1 = buffer 0 "out", 0 bytes and 4 each
v0: f32 = fromsigned localindex
v1: f32 = mul v0, 3.0
v2: f32 = negate v0
v3: f32 = muladd v0, v2, 1.0
v4: f32 = add v1, v3
v5: bool = lt v4, v1
v6: i32 = select v5, 1, 0
store m0[0] v6
v7: i32 = load m0[0]
v8: bool = ne v7, 0
v9: i32 = select v8, 1, 0
store m1[0 + (localindex < length(m1)) * 4] v9
*/

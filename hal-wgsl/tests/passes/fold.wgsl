// Constants fold, equal operations are shared, and those that a loop does not change leave it.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) t: u32) {
    let eight = 2u * 4u;
    for (var i = 0u; i < t; i++) {
        out[i] = (t * eight + 1u) + 2u + (t * 8u) / 4u;
    }
}

/* IR
group [64, 1, 1]
m1 = buffer 0 "out", 0 bytes and 4 each
block b0 {
    v0: i32 = shl localindex, 3
    v1: i32 = add v0, 3
    v2: i32 = ushr v0, 2
    v3: i32 = add v1, v2
    v4 = loop(0) {
        v5: bool = ule localindex, v4
        jump b0() if v5
        store m1[0 + (v4 < length(m1)) * 4] v3
        v6: i32 = add v4, 1
    } next(v6)
}
*/

// Variables become a loop's parameters and a block's results, and an unread one goes.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) t: u32) {
    var sum = 0u;
    var unread = 1u;
    for (var i = 0u; i < t; i++) {
        sum += out[i];
        unread *= 3u;
    }
    out[t] = sum;
}

/* IR
group [64, 1, 1]
m3 = buffer 0 "out", 0 bytes and 4 each
v0 = block b0 {
    v1, v2 = loop(0, 0) {
        v3: bool = ule localindex, v2
        jump b0(v1) if v3
        v4: i32 = load m3[0 + (v2 < length(m3)) * 4]
        v5: i32 = add v1, v4
        v6: i32 = add v2, 1
    } next(v5, v6)
}
store m3[0 + (localindex < length(m3)) * 4] v0
*/

// An index keeps its test, as in (i < n), unless its range or an earlier jump proves it.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
var<workgroup> tile: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) t: u32) {
    tile[t] = tile[out[t] & 63u];
    tile[t + 1u] = 1u;
    if t > 0u { tile[t - 1u] = 2u; }
    if t < arrayLength(&out) { out[t] = 3u; }
}

/* IR
group [64, 1, 1]
m0 = workgroup "tile", 256 bytes
m1 = buffer 0 "out", 0 bytes and 4 each
block b0 {
    v0: i32 = load m1[0 + (localindex < length(m1)) * 4]
    v1: i32 = and v0, 63
    v2: i32 = load m0[0 + v1 * 4]
    store m0[0 + localindex * 4] v2
    v3: i32 = add localindex, 1
    store m0[0 + (v3 < 64) * 4] 1
    block b1 {
        v4: bool = ule localindex, 0
        jump b1() if v4
        v5: i32 = add localindex, 4294967295
        store m0[0 + v5 * 4] 2
        jump b1()
    }
    block b2 {
        v6: bool = ule length(m1), localindex
        jump b2() if v6
        store m1[0 + localindex * 4] 3
        jump b0()
    }
    jump b0()
}
*/

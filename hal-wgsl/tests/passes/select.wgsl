// Short branches become selects, and a branch that only leaves becomes one jump.
@group(0) @binding(0) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) t: u32) {
    if t == 3u { return; }
    var x = 1u;
    if t < 5u && t != 1u { x = t + 7u; } else { x = t * 3u; }
    out[t] = x;
}

/* IR
group [64, 1, 1]
m2 = buffer 0 "out", 0 bytes and 4 each
block b0 {
    v0: bool = eq localindex, 3
    jump b0() if v0
    v1: bool = ne localindex, 1
    v2: bool = ult localindex, 5
    v3: bool = and v1, v2
    v4: i32 = add localindex, 7
    v5: i32 = mul localindex, 3
    v6: i32 = select v3, v4, v5
    store m2[0 + (localindex < length(m2)) * 4] v6
    jump b0()
}
*/

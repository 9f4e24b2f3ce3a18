// Sorts blocks of 512 keys in workgroup memory, one comparison per invocation and step (46 barriers).
// binding 0: keys, 262144 u32, sorted in place, random bits
// binding 1: uniform { n = 262144 }
// workgroups: 512 x 1 x 1
struct Params { n: u32 }
@group(0) @binding(0) var<storage, read_write> keys: array<u32>;
@group(0) @binding(1) var<uniform> p: Params;
var<workgroup> block: array<u32, 512>;

fn order(low: u32, high: u32, ascending: bool) {
    let a = block[low];
    let b = block[high];
    if (a > b) == ascending {
        block[low] = b;
        block[high] = a;
    }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32) {
    let first = group.x * 512u;
    for (var i = t; i < 512u; i += 256u) {
        block[i] = select(0xffffffffu, keys[first + i], first + i < p.n);
    }
    for (var size = 2u; size <= 512u; size <<= 1u) {
        for (var stride = size >> 1u; stride > 0u; stride >>= 1u) {
            workgroupBarrier();
            let low = 2u * t - (t & (stride - 1u));
            order(low, low + stride, (low & size) == 0u);
        }
    }
    workgroupBarrier();
    for (var i = t; i < 512u; i += 256u) {
        if first + i < p.n { keys[first + i] = block[i]; }
    }
}

// Inclusive prefix sums of blocks of 1024 words: four per invocation, then a Hillis-Steele scan.
// binding 0: x, 2097152 u32, read, random below 1024
// binding 1: sums, 2097152 u32, written
// binding 2: uniform { n = 2097152 }
// workgroups: 2048 x 1 x 1
struct Params { n: u32 }
@group(0) @binding(0) var<storage> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> sums: array<u32>;
@group(0) @binding(2) var<uniform> p: Params;

const THREADS = 256u;
const EACH = 4u;
var<workgroup> totals: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) l: vec3u) {
    let first = id.x * EACH;
    var own: array<u32, EACH>;
    var total = 0u;
    for (var i = 0u; i < EACH; i++) {
        if first + i < p.n { total += x[first + i]; }
        own[i] = total;
    }
    totals[l.x] = total;
    for (var reach = 1u; reach < THREADS; reach *= 2u) {
        workgroupBarrier();
        if l.x >= reach { total += totals[l.x - reach]; }
        workgroupBarrier();
        totals[l.x] = total;
    }
    let before = total - own[EACH - 1u];
    for (var i = 0u; i < EACH; i++) {
        if first + i < p.n { sums[first + i] = before + own[i]; }
    }
}

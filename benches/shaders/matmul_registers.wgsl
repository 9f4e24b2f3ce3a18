// C = A * B in 64 x 64 tiles. A flat group finds its places with / and %, and each invocation
// keeps a 4 x 4 block of C in a private array.
// bindings 0, 1: a, b, 320 x 320 f32, row-major, read, random in [-1, 1)
// binding 2: c, 320 x 320 f32, written
// binding 3: uniform { n = 320 }, a multiple of 64
// workgroups: 5 x 5 x 1
struct Params { n: u32 }
@group(0) @binding(0) var<storage> a: array<f32>;
@group(0) @binding(1) var<storage> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

const TILE = 64u;
const DEPTH = 16u;
const BLOCK = 4u;
var<workgroup> ta: array<f32, TILE * DEPTH>;
var<workgroup> tb: array<f32, DEPTH * TILE>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32) {
    let top = group.y * TILE;
    let left = group.x * TILE;
    let row = t / (TILE / BLOCK) * BLOCK;
    let col = t % (TILE / BLOCK) * BLOCK;
    var sum: array<f32, BLOCK * BLOCK>;
    var from_a: array<f32, BLOCK>;
    var from_b: array<f32, BLOCK>;
    for (var start = 0u; start < p.n; start += DEPTH) {
        for (var i = t; i < TILE * DEPTH; i += 256u) {
            ta[i] = a[(top + i / DEPTH) * p.n + start + i % DEPTH];
            tb[i] = b[(start + i / TILE) * p.n + left + i % TILE];
        }
        workgroupBarrier();
        for (var k = 0u; k < DEPTH; k++) {
            for (var i = 0u; i < BLOCK; i++) {
                from_a[i] = ta[(row + i) * DEPTH + k];
                from_b[i] = tb[k * TILE + col + i];
            }
            for (var i = 0u; i < BLOCK; i++) {
                for (var j = 0u; j < BLOCK; j++) {
                    sum[i * BLOCK + j] = fma(from_a[i], from_b[j], sum[i * BLOCK + j]);
                }
            }
        }
        workgroupBarrier();
    }
    for (var i = 0u; i < BLOCK; i++) {
        for (var j = 0u; j < BLOCK; j++) {
            c[(top + row + i) * p.n + left + col + j] = sum[i * BLOCK + j];
        }
    }
}

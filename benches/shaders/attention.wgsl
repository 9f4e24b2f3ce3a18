// Causal attention with a running softmax: one query per invocation, held in private arrays.
// bindings 0, 1, 2: q, k, v, 8 heads x 256 tokens x 64 f32 seen as vec4f, read, random in [-1, 1)
// binding 3: mixed, the same shape, written
// binding 4: uniform { tokens = 256, scale = 0.125 }
// workgroups: 8 x 8 x 1
struct Params { tokens: u32, scale: f32 }
@group(0) @binding(0) var<storage> q: array<vec4f>;
@group(0) @binding(1) var<storage> k: array<vec4f>;
@group(0) @binding(2) var<storage> v: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> mixed: array<vec4f>;
@group(0) @binding(4) var<uniform> p: Params;

const WIDTH = 16u;

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= p.tokens { return; }
    let head = id.y * p.tokens;
    let row = (head + id.x) * WIDTH;
    var query: array<vec4f, WIDTH>;
    var sum: array<vec4f, WIDTH>;
    for (var d = 0u; d < WIDTH; d++) { query[d] = q[row + d] * p.scale; }
    var top = -3.0e38f;
    var total = 0.0;
    for (var token = 0u; token <= id.x; token++) {
        let at = (head + token) * WIDTH;
        var score = 0.0;
        for (var d = 0u; d < WIDTH; d++) { score += dot(query[d], k[at + d]); }
        let new_top = max(top, score);
        let fade = exp(top - new_top);
        let weight = exp(score - new_top);
        for (var d = 0u; d < WIDTH; d++) { sum[d] = sum[d] * fade + weight * v[at + d]; }
        total = total * fade + weight;
        top = new_top;
    }
    for (var d = 0u; d < WIDTH; d++) { mixed[row + d] = sum[d] / total; }
}

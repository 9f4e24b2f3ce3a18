// Gathers each token's row of a table and adds its position's, with run-time divisors.
// binding 0: tokens, 2048 u32, read, random below 4096
// binding 1: table, 4096 x 768 f32, read, random in [-1, 1)
// binding 2: positions, 512 x 768 f32, read, random in [-1, 1)
// binding 3: y, 2048 x 768 f32, written
// binding 4: uniform { n = 1572864, width = 768, context = 512 }
// workgroups: 12288 x 1 x 1
struct Params { n: u32, width: u32, context: u32 }
@group(0) @binding(0) var<storage> tokens: array<u32>;
@group(0) @binding(1) var<storage> table: array<f32>;
@group(0) @binding(2) var<storage> positions: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<uniform> p: Params;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= p.n { return; }
    let row = id.x / p.width;
    let col = id.x % p.width;
    y[id.x] = table[tokens[row] * p.width + col] + positions[(row % p.context) * p.width + col];
}

// 3 x 3 max pooling with stride 2 and padding 1, in groups of 7 x 7 on a 3-D grid.
// binding 0: x, 128 channels x 112 x 112 f32, read, random in [-1, 1)
// binding 1: y, 128 channels x 56 x 56 f32, written
// binding 2: uniform { side = 112 }, a multiple of 14
// workgroups: 8 x 8 x 128
struct Params { side: i32 }
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(7, 7)
fn main(@builtin(global_invocation_id) global: vec3u) {
    let id = vec3i(global);
    var top = -3.0e38f;
    for (var dy = -1; dy <= 1; dy++) {
        let row = 2 * id.y + dy;
        if row < 0 || row >= p.side { continue; }
        for (var dx = -1; dx <= 1; dx++) {
            let col = 2 * id.x + dx;
            if col < 0 || col >= p.side { continue; }
            top = max(top, x[(id.z * p.side + row) * p.side + col]);
        }
    }
    let pooled = p.side / 2;
    y[(id.z * pooled + id.y) * pooled + id.x] = top;
}

// RMS normalisation of rows of f16, summed in f32. One workgroup of 48 per row.
// binding 0: x, 2048 x 768 f16, read, random in [-1, 1)
// binding 1: gains, 768 f16, read, random in [-1, 1)
// binding 2: y, 2048 x 768 f16, written
// binding 3: uniform { cols = 768, epsilon = 0.00001 }
// workgroups: 2048 x 1 x 1
enable f16;

struct Params { cols: u32, epsilon: f32 }
@group(0) @binding(0) var<storage> x: array<f16>;
@group(0) @binding(1) var<storage> gains: array<f16>;
@group(0) @binding(2) var<storage, read_write> y: array<f16>;
@group(0) @binding(3) var<uniform> p: Params;
var<workgroup> part: array<f32, 48>;
var<workgroup> scale: f32;

@compute @workgroup_size(48)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) t: u32) {
    let row = group.x * p.cols;
    var squares = 0.0;
    for (var c = t; c < p.cols; c += 48u) {
        let v = f32(x[row + c]);
        squares += v * v;
    }
    part[t] = squares;
    workgroupBarrier();
    if t == 0u {
        for (var i = 1u; i < 48u; i++) { squares += part[i]; }
        scale = inverseSqrt(squares / f32(p.cols) + p.epsilon);
    }
    workgroupBarrier();
    let factor = f16(scale);
    for (var c = t; c < p.cols; c += 48u) { y[row + c] = x[row + c] * factor * gains[c]; }
}

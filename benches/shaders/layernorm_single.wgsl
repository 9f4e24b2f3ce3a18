// Layer normalisation as a first draft has it: a workgroup of one invocation walks each row.
// binding 0: x, 1024 x 768 f32, read, random in [-1, 1)
// binding 1: y, 1024 x 768 f32, written
// binding 2: uniform { cols = 768, epsilon = 0.00001 }
// workgroups: 1024 x 1 x 1
struct Params { cols: u32, epsilon: f32 }
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x * p.cols;
    var sum = 0.0;
    for (var c = 0u; c < p.cols; c++) { sum += x[row + c]; }
    let mean = sum / f32(p.cols);
    var squares = 0.0;
    for (var c = 0u; c < p.cols; c++) {
        let d = x[row + c] - mean;
        squares += d * d;
    }
    let scale = inverseSqrt(squares / f32(p.cols) + p.epsilon);
    for (var c = 0u; c < p.cols; c++) { y[row + c] = (x[row + c] - mean) * scale; }
}

// y = A * x with A in compressed rows of unequal length, one row per invocation, in groups of 7.
// binding 0: starts, 65537 u32, read, rising from 0 by random steps below 32
// binding 1: columns, 1048576 u32, read, random below 65536
// binding 2: values, 1048576 f32, read, random in [-1, 1)
// binding 3: x, 65536 f32, read, random in [-1, 1)
// binding 4: y, 65536 f32, written
// binding 5: uniform { rows = 65536 }
// workgroups: 9363 x 1 x 1
struct Params { rows: u32 }
@group(0) @binding(0) var<storage> starts: array<u32>;
@group(0) @binding(1) var<storage> columns: array<u32>;
@group(0) @binding(2) var<storage> values: array<f32>;
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;
@group(0) @binding(5) var<uniform> p: Params;

@compute @workgroup_size(7)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= p.rows { return; }
    var sum = 0.0;
    for (var at = starts[id.x]; at < starts[id.x + 1u]; at++) { sum += values[at] * x[columns[at]]; }
    y[id.x] = sum;
}

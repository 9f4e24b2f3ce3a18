// Transposes through padded 32 x 32 tiles in workgroup memory, four elements per invocation.
// binding 0: x, 1000 x 2000 f32, row-major, read, random in [-1, 1)
// binding 1: y, 2000 x 1000 f32, written
// binding 2: uniform { rows = 1000, cols = 2000 }
// workgroups: 63 x 32 x 1
struct Params { rows: u32, cols: u32 }
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;
var<workgroup> tile: array<array<f32, 33>, 32>;

@compute @workgroup_size(32, 8)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) l: vec3u) {
    let source = group.xy * 32u + l.xy;
    for (var j = 0u; j < 32u; j += 8u) {
        if source.x < p.cols && source.y + j < p.rows {
            tile[l.y + j][l.x] = x[(source.y + j) * p.cols + source.x];
        }
    }
    workgroupBarrier();
    let place = group.yx * 32u + l.xy;
    for (var j = 0u; j < 32u; j += 8u) {
        if place.x < p.rows && place.y + j < p.cols {
            y[(place.y + j) * p.rows + place.x] = tile[l.x][l.y + j];
        }
    }
}

// A 5 x 5 convolution with clamped edges, through a tile with its halo in workgroup memory.
// binding 0: image, 500 x 1000 f32, row-major, read, random in [-1, 1)
// binding 1: taps, 5 x 5 f32, read, random in [-1, 1)
// binding 2: filtered, 500 x 1000 f32, written
// binding 3: uniform { width = 1000, height = 500 }
// workgroups: 63 x 32 x 1
struct Params { width: i32, height: i32 }
@group(0) @binding(0) var<storage> image: array<f32>;
@group(0) @binding(1) var<storage> taps: array<f32, 25>;
@group(0) @binding(2) var<storage, read_write> filtered: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

const RADIUS = 2;
const SIDE = 16 + 2 * RADIUS;
var<workgroup> tile: array<array<f32, SIDE>, SIDE>;

@compute @workgroup_size(16, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let size = vec2i(p.width, p.height);
    let corner = vec2i(group.xy) * 16;
    let l = vec2i(local.xy);
    for (var y = l.y; y < SIDE; y += 16) {
        for (var x = l.x; x < SIDE; x += 16) {
            let at = clamp(corner + vec2i(x, y) - RADIUS, vec2i(0), size - 1);
            tile[y][x] = image[at.y * p.width + at.x];
        }
    }
    workgroupBarrier();
    let pixel = corner + l;
    if any(pixel >= size) { return; }
    var sum = 0.0;
    for (var y = 0; y < 5; y++) {
        for (var x = 0; x < 5; x++) { sum += taps[y * 5 + x] * tile[l.y + y][l.x + x]; }
    }
    filtered[pixel.y * p.width + pixel.x] = sum;
}

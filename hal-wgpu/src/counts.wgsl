// Checks the group counts of an indirect launch. This text follows that of `bytes.wgsl`.

var<storage> counts: array<u32>;
// The counts to dispatch with, and then those that were asked for.
var<storage, read_write> grid: array<u32>;

// `most` is the limit on each axis. Its last word limits the product, unless it is 0.
@compute @workgroup_size(GROUP_SIZE)
fn check_counts(@builtin(global_invocation_id) id: vec3u, most: vec4u) {
    if id.x >= 3 {
        return;
    }
    let asked = vec3(counts[0], counts[1], counts[2]);
    // The product could wrap.
    let is_few = most.w == 0 || asked.x <= most.w / max(asked.y, 1) / max(asked.z, 1);
    grid[id.x] = select(0, asked[id.x], is_few && all(asked <= most.xyz));
    grid[3 + id.x] = asked[id.x];
}

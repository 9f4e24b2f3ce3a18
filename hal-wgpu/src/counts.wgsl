// Checks the group counts of an indirect launch. This text follows that of `bytes.wgsl`.

var<storage> counts: array<u32>;
// The counts to dispatch with, and then those that were asked for.
var<storage, read_write> grid: array<u32>;
// One word, which is set for good once any of a stream's counts have been refused.
var<storage, read_write> refusal: array<u32>;

// `most` is the limit on each axis. Its last word limits the product, unless it is 0.
@compute @workgroup_size(GROUP_SIZE)
fn check_counts(@builtin(global_invocation_id) id: vec3u, most: vec4u) {
    if id.x > 0 {
        return;
    }
    let asked = vec3(counts[0], counts[1], counts[2]);
    // The product could wrap.
    let is_many = most.w > 0 && all(asked > vec3u()) && asked.x > most.w / asked.y / asked.z;
    refusal[0] |= u32(is_many || any(asked > most.xyz));
    let checked = select(vec3u(), asked, refusal[0] == 0);
    grid[0] = checked.x;
    grid[1] = checked.y;
    grid[2] = checked.z;
    grid[3] = asked.x;
    grid[4] = asked.y;
    grid[5] = asked.z;
}

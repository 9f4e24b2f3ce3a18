// The suite's probes in WGSL. docs/suite-kernels.md says what each does.

var<storage, read_write> out: array<u32>;
var<storage, read_write> bins: array<atomic<u32>>;
var<storage> data: array<u32>;

@compute @workgroup_size(GROUP_SIZE)
fn last_item(@builtin(global_invocation_id) id: vec3u) {
    if all(id == item_count() - 1) && arrayLength(&out) >= 10 {
        for (var axis = 0; axis < 3; axis++) {
            out[3 * axis] = id[axis];
            out[3 * axis + 1] = 0;
            out[3 * axis + 2] = group_size()[axis];
        }
        out[9] += 1;
    }
}

var<workgroup> held: array<u32, SHARED_BYTES / 4>;

@compute @workgroup_size(GROUP_SIZE)
fn reverse_shared(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_id) place: vec3u,
    words: u32,
) {
    let start = group.x * words;
    for (var i = place.x; i < words; i += group_size().x) {
        held[i] = data[start + i];
    }
    workgroupBarrier();
    for (var i = place.x; i < words; i += group_size().x) {
        out[start + i] = held[words - 1 - i];
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn histogram(@builtin(global_invocation_id) id: vec3u) {
    if id.x < min(item_count().x, arrayLength(&data)) {
        atomicAdd(&bins[data[id.x] % arrayLength(&bins)], data[id.x]);
    }
}

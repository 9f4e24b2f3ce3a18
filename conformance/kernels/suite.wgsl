// The kernels of docs/suite-kernels.md, in the WGSL dialect of docs/native-kernels.md.

var<storage, read_write> data: array<u32>;
var<storage, read_write> out: array<u32>;
var<storage> a: array<u32>;
var<storage> b: array<u32>;
var<storage> x: array<f32>;
var<storage, read_write> y: array<f32>;
var<storage, read_write> counter: array<u32>;

fn has_work(i: u32, length: u32) -> bool {
    return i < min(item_count().x, length);
}

@compute @workgroup_size(GROUP_SIZE)
fn add_one(@builtin(global_invocation_id) id: vec3u) {
    if has_work(id.x, arrayLength(&data)) {
        data[id.x] += 1;
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn saxpy(@builtin(global_invocation_id) id: vec3u, a: f32) {
    if has_work(id.x, min(arrayLength(&x), arrayLength(&y))) {
        y[id.x] += a * x[id.x];
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn combine(@builtin(global_invocation_id) id: vec3u, k: u32) {
    let i = id.x;
    if has_work(i, min(arrayLength(&out), arrayLength(&a))) {
        out[i] = a[i] * k + select(0u, b[i], i < arrayLength(&b));
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn lengths(@builtin(global_invocation_id) id: vec3u) {
    if id.x == 0 && arrayLength(&out) >= 3 {
        out[0] = arrayLength(&out);
        out[1] = arrayLength(&a);
        out[2] = arrayLength(&b);
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn echo_values(
    @builtin(global_invocation_id) id: vec3u,
    a: u32,
    b: f32,
    c: i32,
    table: array<u32, 61>,
) {
    let i = id.x;
    if has_work(i, min(arrayLength(&out), 64)) {
        if i < 3 {
            out[i] = vec3(a, bitcast<u32>(b), bitcast<u32>(c))[i];
        } else {
            out[i] = table[i - 3];
        }
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn coordinates(@builtin(global_invocation_id) id: vec3u) {
    let count = item_count();
    let i = (id.z * count.y + id.y) * count.x + id.x;
    if all(id < count) && i < arrayLength(&out) {
        out[i] = id.x + (id.y << 10) + (id.z << 20);
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn group_ids(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_id) place: vec3u,
) {
    if has_work(id.x, arrayLength(&out)) {
        out[id.x] = 1024 * group.x + place.x;
    }
}

var<workgroup> terms: array<u32, SHARED_BYTES / 4>;

@compute @workgroup_size(GROUP_SIZE)
fn group_sum(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_id) place: vec3u,
) {
    terms[place.x] = select(0u, data[id.x], has_work(id.x, arrayLength(&data)));
    workgroupBarrier();
    if place.x == 0 && group.x < arrayLength(&out) {
        var sum = 0u;
        for (var term = 0u; term < group_size().x; term++) {
            sum += terms[term];
        }
        out[group.x] = sum;
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn churn(@builtin(global_invocation_id) id: vec3u, rounds: u32) {
    if has_work(id.x, arrayLength(&data)) {
        var state = data[id.x];
        for (var done = 0u; done < rounds; done++) {
            state = state * 1664525 + 1013904223;
        }
        data[id.x] = state;
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn tally(@builtin(global_invocation_id) id: vec3u) {
    if id.x == 0 && arrayLength(&out) > 0 {
        counter[0] += 1;
        out[0] = counter[0];
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    if has_work(id.x, arrayLength(&data)) {
        data[id.x] *= FACTOR;
    }
}

var<storage, read_write> probe_floats_out: array<f32>;

@compute @workgroup_size(GROUP_SIZE)
fn probe_floats(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if has_work(i, min(arrayLength(&x), arrayLength(&probe_floats_out) / 2)) {
        // A WGSL compiler may fold `x != x` to false, so the bits decide.
        probe_floats_out[2 * i] = f32((bitcast<u32>(x[i]) & 0x7fffffff) > 0x7f800000);
        probe_floats_out[2 * i + 1] = x[i] + x[(i + 1) % arrayLength(&x)];
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn touch_last(@builtin(global_invocation_id) id: vec3u) {
    if id.x == 0 && arrayLength(&data) > 0 {
        data[arrayLength(&data) - 1] += 1;
    }
}

var<storage, read_write> turn_triples_data: array<array<u32, 3>>;

@compute @workgroup_size(GROUP_SIZE)
fn turn_triples(@builtin(global_invocation_id) id: vec3u) {
    if has_work(id.x, arrayLength(&turn_triples_data)) {
        let triple = turn_triples_data[id.x];
        turn_triples_data[id.x] = array(triple[1], triple[2], triple[0]);
    }
}

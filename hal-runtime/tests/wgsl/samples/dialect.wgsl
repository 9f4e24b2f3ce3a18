var<storage> x: array<f32>;
var<storage, read_write> y: array<f32>;
var<workgroup> sums: array<f32, SHARED_BYTES / 4>;

@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32, a: f32) {
  sums[lane] = select(0.0, a * x[id.x], id.x < min(item_count().x, arrayLength(&x)));
  for (var step = group_size().x / 2u; step > 0u; step /= 2u) {
    workgroupBarrier();
    if lane < step { sums[lane] += sums[lane + step]; }
  }
  if lane == 0u { y[id.x / GROUP_SIZE] = sums[0]; }
}

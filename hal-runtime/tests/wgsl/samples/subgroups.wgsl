enable subgroups;
enable wgpu_f64;
struct Totals { count: atomic<u32>, sum: atomic<f32>, most: atomic<u64>, wide: array<f64> }
@group(0) @binding(0) var<storage, read_write> totals: Totals;
@group(0) @binding(1) var<storage, read_write> values: array<i32>;
var<workgroup> found: atomic<i32>;
var<workgroup> shown: vec2i;
var<private> state = vec2u(1, 2);

fn next(seed: ptr<private, vec2u>) -> u32 {
  *seed = (*seed).yx * 1664525u + 1013904223u;
  return (*seed).x >> 16;
}

@compute @workgroup_size(20)
fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_invocation_id) lane: u32,
        @builtin(subgroup_size) size: u32) {
  var value = values[i] + subgroupShuffleXor(values[i], 1u);
  if lane < size / 2 && subgroupAny(value > 3) {
    value = subgroupExclusiveAdd(value) + subgroupBroadcastFirst(value);
    atomicMax(&found, subgroupMin(value));
  } else if subgroupBallot(value == 0).x != 0u {
    atomicAdd(&totals.sum, f32(value));
  }
  switch next(&state) & 3 {
    case 0, 1 { _ = atomicCompareExchangeWeak(&totals.count, i, lane).exchanged; }
    case 2 { atomicMax(&totals.most, u64(value) << 33u); }
    default { shown = vec2(value); }
  }
  let all = workgroupUniformLoad(&shown);
  if all.x > 0 { storageBarrier(); }
  totals.wide[i] = f64(i64(value) * 3li) / f64(arrayLength(&totals.wide));
  values[i] = atomicLoad(&found);
}

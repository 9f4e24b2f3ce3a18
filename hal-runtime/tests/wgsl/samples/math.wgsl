enable f16;
struct Params { scale: f32, count: u32, bias: vec2f, turn: mat3x3f }
alias Row = array<vec4f, 2>;
const WEIGHTS = array(0.25, 0.5, 0.25);
const_assert 1 < 2;
@id(3) override GAIN: f32 = 1.5;
override WIDTH = 8u;
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage> rows: array<Row>;
@group(0) @binding(2) var<storage, read_write> floats: array<vec4f>;
@group(1) @binding(0) var<storage, read_write> halves: array<vec2<f16>>;
@group(1) @binding(1) var<storage, read_write> words: array<u32>;
var<workgroup> tile: array<f32, WIDTH * 2>;

fn curve(x: vec4f) -> vec4f {
  let parts = modf(x);
  let split = frexp(x * GAIN);
  return tanh(parts.fract) + ldexp(split.fract, split.exp) * smoothstep(vec4f(0), vec4f(1), x);
}

@compute @workgroup_size(WIDTH)
fn shade(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
  var x = rows[id.x][lane & 1] * params.scale;
  tile[lane] = exp(x.x) + log(abs(x.y)) + pow(x.z, 2.0) * WEIGHTS[lane % 3];
  workgroupBarrier();
  let normal = normalize(params.turn * cross(x.xyz, vec3f(params.bias, tile[lane + 1])));
  x = mix(curve(x), vec4f(reflect(normal, x.zyx), determinant(params.turn)), 0.5);
  floats[id.x] = x / length(x) % sqrt(vec4f(sin(x.x), atan2(x.y, x.z), distance(x, x.wzyx), 1));
}

@compute @workgroup_size(4, 4)
fn pack(@builtin(local_invocation_id) id: vec3u) {
  let word = words[id.y * 4 + id.x];
  let x = unpack4x8unorm(word) + vec4f(unpack2x16float(word), quantizeToF16(params.bias));
  halves[id.x] = vec2h(x.xy) * 2.0h + bitcast<vec2h>(word);
  words[id.x] = pack4x8snorm(x) ^ dot4U8Packed(word, pack4xU8(vec4u(x))) ^ pack2x16unorm(x.zw);
}

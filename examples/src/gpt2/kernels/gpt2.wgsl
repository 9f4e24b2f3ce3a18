// GPT-2's kernels, in standard WGSL and within WebGPU's default limits.
//
// A kernel's arguments are the bindings that it uses, in the order below. Matrices are stored row
// by row, and activations have a row for each token. Neighbouring invocations read neighbouring
// addresses, which a GPU joins into one access and the host into one vector.

@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> x_by_four: array<vec4f>;
@group(0) @binding(3) var<storage> y: array<f32>;
@group(0) @binding(4) var<storage> weight: array<f32>;
@group(0) @binding(5) var<storage> weight_by_four: array<vec4f>;
@group(0) @binding(6) var<storage> bias: array<f32>;
@group(0) @binding(7) var<storage> residual: array<f32>;
@group(0) @binding(8) var<storage> words: array<u32>;
@group(0) @binding(9) var<storage> queries: array<f32>;
@group(0) @binding(10) var<storage> scores: array<f32>;
// For each position, its key and then its value.
@group(0) @binding(11) var<storage> cache: array<f32>;
@group(0) @binding(12) var<storage> chosen: u32;
// The likeliest token. Then the first token whose logit is not finite, or NONE.
@group(0) @binding(13) var<storage, read_write> choice: array<u32, 2>;

@group(1) @binding(0) var<uniform> encoding: u32;
@group(1) @binding(1) var<uniform> rows: u32;
@group(1) @binding(2) var<uniform> activation: u32;
@group(1) @binding(3) var<uniform> epsilon: f32;
@group(1) @binding(4) var<uniform> inputs: u32;
@group(1) @binding(5) var<uniform> width: u32;
@group(1) @binding(6) var<uniform> heads: u32;
@group(1) @binding(7) var<uniform> scale: f32;
@group(1) @binding(8) var<uniform> first_row: u32;

// ---- Loading weights ----

const F32 = 0u;
const F16 = 1u;

// `unpack2x16float` may flush small values to zero.
fn from_f16(bits: u32) -> f32 {
    let exponent = (bits >> 10) & 0x1f;
    let fraction = bits & 0x3ff;
    let normal = (select(exponent + 112, 0xffu, exponent == 0x1f) << 23) | (fraction << 13);
    let magnitude = select(normal, bitcast<u32>(f32(fraction) * 0x1p-24f), exponent == 0);
    return bitcast<f32>(((bits >> 15) << 31) | magnitude);
}

fn decode(index: u32) -> f32 {
    if encoding == F32 { return bitcast<f32>(words[index]); }
    let bits = extractBits(words[index / 2], index % 2 * 16, 16u);
    return select(bitcast<f32>(bits << 16), from_f16(bits), encoding == F16);
}

@compute @workgroup_size(256)
fn unpack(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&out) { out[id.x] = decode(id.x); }
}

// The spare element puts those of a column in different banks of a GPU's memory.
var<workgroup> square: array<array<f32, 17>, 16>;

// Unpacks a matrix of `rows` rows into its transpose. A group turns 16 by 16 elements.
@compute @workgroup_size(16, 16)
fn unpack_transposed(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_id) local: vec3u,
) {
    let columns = arrayLength(&out) / rows;
    let across = (columns + 15) / 16;
    let row = group.x / across * 16;
    let column = group.x % across * 16;
    if row + local.y < rows && column + local.x < columns {
        square[local.y][local.x] = decode((row + local.y) * columns + column + local.x);
    }
    workgroupBarrier();
    if row + local.x < rows && column + local.y < columns {
        out[(column + local.y) * rows + row + local.x] = square[local.x][local.y];
    }
}

// ---- Element by element ----

@compute @workgroup_size(256)
fn add(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&out) { out[id.x] = x[id.x] + y[id.x]; }
}

// The chosen token's row of a table, if it is in this part of it.
@compute @workgroup_size(256)
fn look_up(@builtin(global_invocation_id) id: vec3u) {
    let count = arrayLength(&out);
    let row = chosen - first_row;
    if id.x < count && row < arrayLength(&weight) / count { out[id.x] = weight[row * count + id.x]; }
}

const TANH_GELU = 1u;
const GELU = 2u;
const RELU = 3u;

// Abramowitz and Stegun, formula 7.1.26: within 1.5e-7.
fn erf(z: f32) -> f32 {
    let t = 1 / (1 + 0.3275911 * abs(z));
    let tail = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
    return sign(z) * (1 - t * (0.254829592 + t * (-0.284496736 + t * tail)) * exp(-z * z));
}

@compute @workgroup_size(256)
fn activate(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&out) { return; }
    var z = out[id.x];
    switch activation {
        // (1 + tanh(u)) / 2 is the logistic function of 2u. WGSL leaves an overflow's result open,
        // so the exponent is bounded.
        case TANH_GELU: { z /= 1 + exp(min(-1.595769 * (z + 0.044715 * z * z * z), 80)); }
        case GELU: { z *= 0.5 * (1 + erf(z * 0.70710678)); }
        case RELU: { z = max(z, 0); }
        default: {}
    }
    out[id.x] = z;
}

// ---- Reductions over a group ----

const SUM = false;
const MAXIMUM = true;
var<workgroup> tree: array<f32, 64>;

// The sum or the maximum of the values of a group of 64.
fn reduce(lane: u32, value: f32, is_maximum: bool) -> f32 {
    tree[lane] = value;
    for (var reach = 32u; reach > 0; reach /= 2) {
        workgroupBarrier();
        if lane < reach {
            let other = tree[lane + reach];
            tree[lane] = select(tree[lane] + other, max(tree[lane], other), is_maximum);
        }
    }
    return workgroupUniformLoad(&tree[0]);
}

// Ends 16 dot products in a group of 16 by 4. The invocations of line y hold the parts of products
// y, y + 4, y + 8 and y + 12. Invocation x of the first line gets product x.
fn sum_parts(local: vec3u, parts: vec4f) -> f32 {
    square[local.y][local.x] = parts.x;
    square[local.y + 4][local.x] = parts.y;
    square[local.y + 8][local.x] = parts.z;
    square[local.y + 12][local.x] = parts.w;
    workgroupBarrier();
    var sum = 0.0;
    if local.y == 0 {
        for (var i = 0u; i < 16; i++) { sum += square[local.x][i]; }
    }
    return sum;
}

// A group for each token.
@compute @workgroup_size(64)
fn layer_norm(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let count = arrayLength(&weight);
    let row = group.x * count;
    var sum = 0.0;
    for (var i = lane; i < count; i += 64) { sum += x[row + i]; }
    let mean = reduce(lane, sum, SUM) / f32(count);
    var squares = 0.0;
    for (var i = lane; i < count; i += 64) {
        let deviation = x[row + i] - mean;
        squares += deviation * deviation;
    }
    let factor = inverseSqrt(reduce(lane, squares, SUM) / f32(count) + epsilon);
    for (var i = lane; i < count; i += 64) {
        out[row + i] = (x[row + i] - mean) * factor * weight[i] + bias[i];
    }
}

const NONE = 0xffffffffu;
var<workgroup> first_tokens: array<atomic<u32>, 2>;

// One group finds the token with the highest logit, or the first of several.
@compute @workgroup_size(64)
fn choose(@builtin(local_invocation_index) lane: u32) {
    if lane < 2 { atomicStore(&first_tokens[lane], NONE); }
    var best = NONE;
    var damaged = NONE;
    var highest = -0x1.fffffep+127f;
    for (var token = lane; token < arrayLength(&x); token += 64) {
        let logit = x[token];
        // WGSL may assume that floats are finite, so only the bits can tell.
        if (bitcast<u32>(logit) & 0x7f800000) == 0x7f800000 {
            damaged = min(damaged, token);
        } else if logit > highest || best == NONE {
            best = token;
            highest = logit;
        }
    }
    if highest == reduce(lane, highest, MAXIMUM) { atomicMin(&first_tokens[0], best); }
    atomicMin(&first_tokens[1], damaged);
    workgroupBarrier();
    if lane == 0 {
        // The next step is queued before anybody looks, so it needs a row even if all are damaged.
        choice[0] = min(atomicLoad(&first_tokens[0]), arrayLength(&x) - 1);
        choice[1] = atomicLoad(&first_tokens[1]);
    }
}

// ---- Matrix products: weight · x + bias + residual, with a row of `weight` for each output ----

fn store_output(token: u32, output: u32, outputs: u32, product: f32) {
    let index = token * outputs + output;
    if output >= outputs || index >= arrayLength(&out) { return; }
    var sum = product;
    if arrayLength(&bias) > 0 { sum += bias[output]; }
    if arrayLength(&residual) > 0 { sum += residual[index]; }
    out[index] = sum;
}

// For one token whose inputs are a multiple of 4. Each weight is used once, so all that counts is
// to read memory well. A group gives 16 outputs, and each of its lines walks along 4 rows.
@compute @workgroup_size(16, 4)
fn matvec(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let outputs = arrayLength(&out);
    let count = inputs / 4;
    let row = min(group.x * 16 + local.y + vec4u(0, 4, 8, 12), vec4u(outputs - 1)) * count;
    var parts = vec4f();
    for (var i = local.x; i < count; i += 16) {
        let four = x_by_four[i];
        parts.x += dot(weight_by_four[row.x + i], four);
        parts.y += dot(weight_by_four[row.y + i], four);
        parts.z += dot(weight_by_four[row.z + i], four);
        parts.w += dot(weight_by_four[row.w + i], four);
    }
    let product = sum_parts(local, parts);
    if local.y == 0 { store_output(0, group.x * 16 + local.x, outputs, product); }
}

// 16 inputs of 64 tokens, and their weights for 64 outputs.
var<workgroup> x_tile: array<array<f32, 16>, 64>;
var<workgroup> weight_tile: array<array<f32, 65>, 16>;

// For any number of tokens. A group gives 64 outputs of 64 tokens. An invocation keeps 4 by 4 of
// them in registers: 4 tokens in a row, and every 16th output.
@compute @workgroup_size(16, 16)
fn matmul(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let outputs = arrayLength(&weight) / inputs;
    let tokens = arrayLength(&x) / inputs;
    let first = group.xy * 64;
    let line = 4 * local.y;
    var sums = mat4x4f();
    for (var start = 0u; start < inputs; start += 16) {
        let input = start + local.x;
        for (var i = 0u; i < 4; i++) {
            let token = first.y + line + i;
            let output = first.x + line + i;
            var pair = vec2f();
            if input < inputs && token < tokens { pair.x = x[token * inputs + input]; }
            if input < inputs && output < outputs { pair.y = weight[output * inputs + input]; }
            x_tile[line + i][local.x] = pair.x;
            weight_tile[local.x][line + i] = pair.y;
        }
        workgroupBarrier();
        // A short prompt leaves most lines with nothing to do.
        if first.y + line < tokens {
            for (var i = 0u; i < 16; i++) {
                let at = &weight_tile[i];
                let w = vec4f(at[local.x], at[local.x + 16], at[local.x + 32], at[local.x + 48]);
                sums[0] += w * x_tile[line][i];
                sums[1] += w * x_tile[line + 1][i];
                sums[2] += w * x_tile[line + 2][i];
                sums[3] += w * x_tile[line + 3][i];
            }
        }
        workgroupBarrier();
    }
    let products = sums;
    for (var i = 0u; i < 16; i++) {
        let output = first.x + local.x + i % 4 * 16;
        store_output(first.y + line + i / 4, output, outputs, products[i / 4][i % 4]);
    }
}

// ---- Causal attention. The tokens are the cache's last positions. Groups are (…, head, token) ----

// scale * query · key, for the positions up to the token's own. A group gives 16 of them.
@compute @workgroup_size(16, 4)
fn score(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let positions = arrayLength(&cache) / (2 * width);
    let own = positions - arrayLength(&queries) / width + group.z;
    let head_width = width / heads;
    let query = group.z * width + group.y * head_width;
    let four = min(group.x * 16 + local.y + vec4u(0, 4, 8, 12), vec4u(own));
    let key = four * 2 * width + group.y * head_width;
    var parts = vec4f();
    // A group with only later positions has nothing to read.
    let count = select(0u, head_width, group.x * 16 <= own);
    for (var i = local.x; i < count; i += 16) {
        let keys = vec4f(cache[key.x + i], cache[key.y + i], cache[key.z + i], cache[key.w + i]);
        parts += keys * queries[query + i];
    }
    let product = sum_parts(local, parts);
    let position = group.x * 16 + local.x;
    if local.y == 0 && position <= own {
        out[(group.z * heads + group.y) * positions + position] = scale * product;
    }
}

var<workgroup> shares: array<f32, 64>;

// The values, weighted by the softmax of their scores. A group gives 64 columns of a head.
@compute @workgroup_size(64)
fn attend(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let positions = arrayLength(&cache) / (2 * width);
    let visible = positions - arrayLength(&out) / width + group.z + 1;
    let row = (group.z * heads + group.y) * positions;
    var highest = scores[row];
    for (var p = lane; p < visible; p += 64) { highest = max(highest, scores[row + p]); }
    highest = reduce(lane, highest, MAXIMUM);

    let head_width = width / heads;
    let has_column = group.x * 64 + lane < head_width;
    let column = group.y * head_width + group.x * 64 + lane;
    var total = 0.0;
    var sum = 0.0;
    for (var start = 0u; start < visible; start += 64) {
        let count = min(visible - start, 64);
        if lane < count { shares[lane] = exp(scores[row + start + lane] - highest); }
        workgroupBarrier();
        if has_column {
            for (var p = 0u; p < count; p++) {
                total += shares[p];
                sum += shares[p] * cache[(2 * (start + p) + 1) * width + column];
            }
        }
        workgroupBarrier();
    }
    if has_column { out[group.z * width + column] = sum / total; }
}

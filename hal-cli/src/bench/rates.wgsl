struct Terms { factor: f32, step: f32, rounds: u32 }

@group(0) @binding(0) var<storage, read_write> sums: array<f32>;
@group(0) @binding(1) var<uniform> terms: Terms;

// 32 multiply-adds in each round, in four independent chains.
@compute @workgroup_size(64)
fn arithmetic(@builtin(global_invocation_id) id: vec3u) {
    let a = vec4f(terms.factor);
    let b = vec4f(terms.step);
    var x = f32(id.x % 1024u) + vec4f(0.0, 1.0, 2.0, 3.0);
    for (var round = 0u; round < terms.rounds; round++) {
        x = fma(fma(fma(fma(x, a, b), a, b), a, b), a, b);
        x = fma(fma(fma(fma(x, a, b), a, b), a, b), a, b);
    }
    if id.x < arrayLength(&sums) { sums[id.x] = x.x + x.y + x.z + x.w; }
}

@group(0) @binding(2) var<storage> original: array<u32>;
@group(0) @binding(3) var<storage, read_write> copied: array<u32>;

@compute @workgroup_size(256)
fn bandwidth(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&copied) { copied[id.x] = original[id.x]; }
}

// The pull of all bodies on each: structures, vec3f and a loop with `continue`. Bound by arithmetic.
// binding 0: bodies, 3072 of { position, mass }, read, random in [0, 1)
// binding 1: pulls, 3072 vec4f, written
// binding 2: uniform { n = 3072, softening = 0.01 }
// workgroups: 48 x 1 x 1
struct Params { n: u32, softening: f32 }
struct Body { position: vec3f, mass: f32 }
@group(0) @binding(0) var<storage> bodies: array<Body>;
@group(0) @binding(1) var<storage, read_write> pulls: array<vec4f>;
@group(0) @binding(2) var<uniform> p: Params;

fn pull(on: vec3f, other: Body) -> vec3f {
    let d = other.position - on;
    let near = inverseSqrt(dot(d, d) + p.softening);
    return d * (other.mass * near * near * near);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= p.n { return; }
    let position = bodies[id.x].position;
    var sum = vec3f();
    for (var i = 0u; i < p.n; i++) {
        if i == id.x { continue; }
        sum += pull(position, bodies[i]);
    }
    pulls[id.x] = vec4f(sum, 0.0);
}

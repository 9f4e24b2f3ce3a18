//! Standard WGSL keeps its meaning, although its bindings are not those that wgpu sees.

use hal_core::{
    Arg, Buffer, DeviceHandle, ErrorKind, Feature, Grid, KernelHandle, ModuleSource, Result,
    Signature, SlowPath,
};

use crate::kernels::{OUT, kernel, writing_out};
use crate::open;

/// The kernel `k` with groups of 4. Its bindings are `out` and those in `declarations`, whose
/// group is 1 so that they come later. Its body is on line 3.
pub(crate) fn source(declarations: &str, body: &str) -> Result<ModuleSource> {
    let code = format!(
        "{declarations} @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(4) fn k(@builtin(global_invocation_id) id: vec3u) {{
        {body} }}"
    );
    hal_wgsl::module("test.wgsl", &code)
}

pub(crate) fn load(device: &DeviceHandle, source: &ModuleSource) -> Result<KernelHandle> {
    device.load(source)?.kernel("k")
}

#[test]
fn a_binding_of_any_shape_sees_its_view_at_any_offset() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let stream = device.stream()?;
    // Each adds 100 to word 5 of a view of 10 words, and puts a length in `out`.
    for (ty, body, length) in [
        ("array<u32, 6>", "x[id.x + 5] += 100; out[0] = 6;", 6),
        ("Plain", "x.all[5] += 100; out[0] = arrayLength(&x.all);", 10),
        ("Headed", "x.rest[x.n - x.n][1] += 100; out[0] = arrayLength(&x.rest);", 3),
        ("Counter", "atomicAdd(&x.n, 100); out[0] = 1;", 1),
        ("array<vec2u>", "x[2].y += 100; out[0] = arrayLength(&x);", 5),
    ] {
        let declarations = format!(
            "struct Plain {{ all: array<u32> }} struct Counter {{ @size(20) a: u32, n: atomic<u32> }}
             struct Headed {{ @size(12) n: u32, rest: array<vec2u> }}
             @group(1) @binding(0) var<storage, read_write> x: {ty};"
        );
        let kernel = load(&device, &source(&declarations, &format!("if id.x == 0 {{ {body} }}"))?)?;
        for start in [0, 1, 64, 118] {
            let mut model = Vec::from_iter(0..128u32);
            let (all, out) = (stream.upload(&model)?, stream.zeros::<u32>(1)?);
            stream.launch(&kernel, Grid::groups(1), (&out, &all.slice(start..start + 10)?))?;
            model[start + 5] += 100;
            assert_eq!(stream.download(&all)?, model, "{ty} at {start}");
            assert_eq!(stream.download(&out)?, [length], "{ty} at {start}");
        }
    }
    Ok(())
}

#[test]
fn a_uniform_is_a_value_or_a_buffer() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let (stream, out) = (device.stream()?, device.alloc::<u32>(4)?);
    let declarations = "struct Table { add: u32, rows: array<vec4u, 2> } var<immediate> scale: u32;
        @group(1) @binding(0) var<uniform> table: Table;";
    let body = "out[id.x] = scale * (table.add + table.rows[id.x][id.x]);";
    let kernel = load(&device, &source(declarations, body)?)?;
    let table = [100u32, 9, 9, 9, 1, 2, 3, 4, 5, 6, 7, 8];
    let stored = stream.upload(&[&[9][..], &table].concat())?.slice(1..)?;
    for table in [Arg::value(&table), Arg::buffer(&stored)] {
        stream.launch(
            &kernel,
            Grid::groups(1),
            &[Arg::buffer(&out), table, Arg::value(&2u32)][..],
        )?;
        assert_eq!(stream.download(&out)?, [202, 212, 200, 200]);
    }
    Ok(())
}

#[test]
fn built_ins_in_a_structure_describe_the_whole_of_a_split_grid() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let code = "@group(0) @binding(0) var<storage, read_write> out: vec3u;
        struct Place {
            @builtin(workgroup_id) group: vec3u,
            @builtin(global_invocation_id) id: vec3u,
            @builtin(num_workgroups) count: vec3u,
        }
        override WIDTH: u32;
        @compute @workgroup_size(WIDTH) fn k(at: Place, @builtin(local_invocation_index) lane: u32) {
            if at.group.x + 1 == at.count.x && lane == 1 { out = vec3(at.id.x, at.group.x, at.count.x); }
        }";
    let last = load(&device, &hal_wgsl::module("test.wgsl", code)?.constant("WIDTH", 2))?;
    let stream = device.stream()?;
    let out = stream.zeros::<u32>(3)?;
    stream.launch(&last, Grid::groups(70_001), &out)?;
    assert_eq!(stream.download(&out)?, [140_001, 70_000, 70_001]);
    Ok(())
}

#[test]
fn no_choice_of_outputs_in_place_waits_for_a_compiler() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let names = ["a", "b", "c", "x", "y", "z"].into_iter().enumerate();
    let declare =
        |(at, name)| format!("@group(1) @binding({at}) var<storage, read_write> {name}: u32;");
    let body = "if id.x == 0 { a = x + 1; b = y + 2; c = z + 3; }";
    let pairs = |k: Signature| k.in_place("a", "x").in_place("b", "y").in_place("c", "z");
    let kernel =
        load(&device, &source(&String::from_iter(names.map(declare)), body)?.refine("k", pairs))?;
    let stream = device.stream()?;
    for mask in 0..8 {
        let buffers = [1u32, 2, 3, 10, 20, 30].map(|value| stream.upload(&[value]).unwrap());
        let input = |pair: usize| if mask >> pair & 1 == 1 { pair } else { pair + 3 };
        let args = [0, 1, 2, input(0), input(1), input(2)].map(|at| Arg::buffer(&buffers[at]));
        stream.launch(&kernel, Grid::groups(1), &args[..])?;
        for pair in 0..3 {
            let expected = [1, 2, 3, 10, 20, 30][input(pair)] + pair as u32 + 1;
            assert_eq!(stream.download(&buffers[pair])?, [expected], "{mask}");
        }
    }
    assert_eq!(device.slow_path_count(SlowPath::LateCompilation), 0);
    Ok(())
}

#[test]
fn an_absent_binding_of_any_size_reads_as_zeros() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let stream = device.stream()?;
    for ty in ["array<u32, 4>", "array<u32, 9999>", "array<u32>"] {
        let declarations = format!("@group(1) @binding(0) var<storage, read_write> x: {ty};");
        let source =
            source(&declarations, "x[1] = 7; x[id.x] = 7; out[id.x] = x[1] + x[id.x] + 1;")?;
        let kernel = load(&device, &source.refine("k", |k| k.optional_named("x")))?;
        let out = stream.zeros::<u32>(4)?;
        stream.launch(&kernel, Grid::groups(1), (&out, None::<&Buffer<u32>>))?;
        assert_eq!(stream.download(&out)?, [1; 4], "{ty}");
    }
    Ok(())
}

#[test]
fn what_naga_alone_refuses_gives_its_result() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let stream = device.stream()?;
    for (declarations, body, expected) in [
        (
            "var<workgroup> w: array<array<u32, 2>, 4>;
             fn copy(to: ptr<storage, u32, read_write>, row: ptr<workgroup, array<u32, 2>>) -> u32 {
                 *to += peek(&row[1]); return 1; }
             fn peek(p: ptr<workgroup, u32>) -> u32 { return *p; }",
            "w[id.x][1] = id.x; workgroupBarrier();
             let two = copy(&out[id.x], &w[3 - i32(id.x)]) + copy(&out[id.x], &w[2]); out[id.x] *= two;",
            [10, 8, 6, 4],
        ),
        (
            "struct S { a: u32, b: array<u32, 4> } var<private> q: S;
             fn add(p: ptr<function, u32>, r: ptr<private, u32>) { *r += 1; *p += *r; }
             fn both(s: ptr<function, S>, i: u32) { add(&s.a, &q.a); add(&s.b[i], &q.a); }",
            "var s: array<S, 2>; both(&s[1], id.x); out[id.x] = s[1].a + 10 * s[1].b[2];",
            [1, 1, 21, 1],
        ),
        (
            "override W = 2u; override H = W + 1;",
            "let size = vec2(W, H); let pair = array(5u, 6); var first = vec2(W, H).y;
             out[id.x] = max(out[0] * 0, size.x + 1) + vec3(W, H, 1)[1] + array(W, H)[id.x] + pair[1] + first;",
            [17, 18, 15, 15],
        ),
        ("", "let i = 9; let zero = 0u; out[id.x] = id[i] + id.x / zero;", [0, 1, 2, 3]),
        ("enable wgpu_debug_printf;", "debugPrintf(\"%u\", id.x); out[id.x] = 5;", [5; 4]),
    ] {
        let out = stream.zeros::<u32>(4)?;
        stream.launch(&load(&device, &source(declarations, body)?)?, Grid::groups(1), &out)?;
        assert_eq!(stream.download(&out)?, expected, "{body}");
    }
    Ok(())
}

#[test]
fn a_wider_integer_keeps_the_sign_of_its_source() -> Result<()> {
    let Some(device) = open().filter(|it| it.capabilities().has(Feature::I64)) else {
        return Ok(());
    };
    let body = "out[id.x] = u32(select(u64(~i32(id.x)), u64(i64(~id.x)), id.x < 2) >> 32);";
    let (stream, out) = (device.stream()?, device.alloc::<u32>(4)?);
    stream.launch(&load(&device, &source("", body)?)?, Grid::groups(1), &out)?;
    assert_eq!(stream.download(&out)?, [0, 0, u32::MAX, u32::MAX]);
    Ok(())
}

#[test]
fn subgroups_work_in_a_group_of_three_axes() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let Some(lanes) = device.limits().subgroup_size else { return Ok(()) };
    let code = "@group(0) @binding(0) var<storage, read_write> out: array<vec2u>;
        override HEIGHT = 8; const ONE = 1i;
        @compute @workgroup_size(4, HEIGHT, 2) fn k(
            @builtin(global_invocation_id) id: vec3u,
            @builtin(local_invocation_id) local: vec3u,
            @builtin(subgroup_invocation_id) lane: u32,
        ) {
            let lanes = subgroupBroadcast(lane, 2) + subgroupBroadcast(lane, ONE) + subgroupShuffle(lane, i32(lane) ^ 1);
            out[dot(id, vec3(1, 8, 128))] = vec2(dot(local, vec3(1, 10, 100)), lanes - (lane ^ 1));
        }";
    let kernel = load(&device, &hal_wgsl::module("test.wgsl", code)?)?;
    let (stream, out) = (device.stream()?, device.alloc::<[u32; 2]>(512)?);
    stream.launch(&kernel, Grid::groups_3d(2, 2, 2), &out)?;
    let expected = (0..512).map(|at| [at % 4 + 10 * (at / 8 % 8) + 100 * (at / 128 % 2), 3]);
    assert_eq!(stream.download(&out)?, Vec::from_iter(expected), "subgroups of {lanes}");
    Ok(())
}

#[test]
fn a_group_past_the_limits_is_shown_at_the_kernel() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let code = "override N: u32;\n@compute @workgroup_size(N) fn k() {}";
    let source = hal_wgsl::module("test.wgsl", code)?.constant("N", 16_000u32);
    let error = load(&device, &source).unwrap_err();
    assert_eq!((error.kind(), error.requested()), (ErrorKind::TooLarge, Some(16_000)));
    assert!(error.to_string().contains("test.wgsl:2:"), "{error}");
    let code =
        "var<workgroup> w: array<u32, 60000>;\n@compute @workgroup_size(1) fn k() { w[0] = 1; }";
    let error = load(&device, &hal_wgsl::module("test.wgsl", code)?).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
    Ok(())
}

#[test]
fn a_divergent_barrier_loads_only_in_the_dialect() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let body = "if id.x == 0 { workgroupBarrier(); } out[0] = 1;";
    let error = load(&device, &source("", body)?).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Compile);
    assert!(error.to_string().contains("test.wgsl:3:"), "{error}");
    kernel(&device, writing_out(), [OUT, "", body]).map(drop)
}

#[test]
fn every_part_of_a_groups_memory_starts_as_zeros() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    // The built-in that zeroing needs is absent, is a parameter, or is a member of one.
    for parameter in ["", "@builtin(local_invocation_index) own: u32,", "ids: Ids,"] {
        let code = format!(
            "struct Ids {{ @builtin(num_workgroups) all: vec3u, @builtin(local_invocation_index) own: u32 }}
            struct Cell {{ count: atomic<u32>, turn: mat2x2f, few: array<vec2u, 3> }}
            var<workgroup> cells: array<array<Cell, 7>, 5>;
            var<workgroup> short: array<array<u32, 1>, 8>;
            var<workgroup> single: u32;
            @group(0) @binding(0) var<storage, read_write> out: array<atomic<u32>>;
            @compute @workgroup_size(3, 2) fn k({parameter} @builtin(local_invocation_id) id: vec3u) {{
                if id.x + id.y != 3 {{ return; }}
                var seen = single;
                single = 1;
                for (var at = 0u; at < 8; at++) {{ seen |= short[at][0]; short[at][0] = 1; }}
                for (var at = 0u; at < 35; at++) {{
                    let cell = &cells[at / 7][at % 7];
                    seen |= atomicAdd(&cell.count, 1u) | bitcast<u32>(cell.turn[1].y);
                    cell.turn[1].y = 1;
                    for (var k = 0; k < 3; k++) {{ seen |= cell.few[k].y; cell.few[k].y = 1; }}
                }}
                atomicAdd(&out[u32(seen != 0)], 1u);
            }}"
        );
        let kernel = load(&device, &hal_wgsl::module("test.wgsl", &code)?)?;
        let (stream, out) = (device.stream()?, device.stream()?.zeros::<u32>(2)?);
        stream.launch(&kernel, Grid::groups(64), (&out,))?;
        assert_eq!(stream.download(&out)?, [64, 0], "with `{parameter}`");
    }
    Ok(())
}

#[test]
fn a_flat_structure_keeps_its_members_beside_other_values() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let declarations = "struct Pair { first: u32, rest: vec2u } @group(1) @binding(0) var<uniform> before: u32;
        @group(1) @binding(1) var<uniform> pair: Pair; @group(1) @binding(2) var<uniform> after: u32;";
    let body = "out[id.x] = array(before, pair.first, pair.rest.y, after)[id.x];";
    let kernel = load(&device, &source(declarations, body)?)?;
    let (stream, out) = (device.stream()?, device.alloc::<u32>(4)?);
    stream.launch(&kernel, Grid::groups(1), (&out, 1u32, [2u32, 0, 0, 3], 4u32))?;
    assert_eq!(stream.download(&out)?, [1, 2, 3, 4]);
    Ok(())
}

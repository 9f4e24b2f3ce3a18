//! What a shader's text says about its arguments: signatures, layouts, uniforms and overrides.

use anyhow::{Result, ensure};
use hal_core::{Access, Arg, Buffer, ErrorKind, Grid, ModuleSource, Signature};

use super::{kernel, main_of, run};
use crate::case::{WGSL_AREA, cases};
use crate::support::{Arena, Context, expect_eq, expect_error, noise};

cases! { WGSL_AREA;
    signatures_are_derived: Shaders;
    built_in_values: Shaders, Grid;
    refined_signature: Shaders, Aliasing;
    padding_is_left_alone: Layout;
    array_after_a_header: Layout, Binding;
    uniform_as_value_and_as_buffer: Uniforms, Values;
    large_uniform: Uniforms, Layout;
    overrides: Overrides, Constants;
    dialect_with_raw_words: Dialect, Binding, Values;
}

fn signatures_are_derived(cx: &Context) -> Result<()> {
    let source = cx.shader(
        "@group(1) @binding(0) var<storage, read_write> out: array<u32>;
        @group(0) @binding(7) var<storage, read_write> data: array<u32>;
        @group(0) @binding(2) var<storage> unused: array<f32>;
        @group(0) @binding(1) var<uniform> step: u32;

        @compute @workgroup_size(4) fn add(@builtin(global_invocation_id) id: vec3u) {
            out[id.x] = data[id.x] + step;
        }
        @compute @workgroup_size(2) fn double(@builtin(global_invocation_id) id: vec3u) {
            data[id.x] *= 2;
        }",
    )?;
    let module = cx.device.load(&source)?;
    let (add, double) = (module.kernel("add")?, module.kernel("double")?);
    let names: Vec<_> = add.signature().params().iter().map(|param| &*param.name).collect();
    expect_eq("the parameters of `add`", vec!["step", "data", "out"], names)?;
    let accesses = |it: &Signature| it.buffers().map(|buffer| buffer.2.access).collect::<Vec<_>>();
    expect_eq("its buffers", vec![Access::Read, Access::ReadWrite], accesses(add.signature()))?;
    expect_eq("those of `double`", vec![Access::ReadWrite], accesses(double.signature()))?;

    let mut arena = Arena::new(&cx.device, 128)?;
    let (data, out) = (arena.view::<u32>(4, 12)?, arena.view::<u32>(68, 12)?);
    run(&double, 5, &data)?;
    run(&add, 3, (7u32, data.read_only(), &out))?;
    arena.expect_words(4, 10, |_, x| x.wrapping_mul(2));
    let data = arena.model::<u32>(4, 12);
    arena.expect_words(68, 12, |i, _| data[i].wrapping_add(7));
    arena.check("two entry points of one shader")
}

fn built_in_values(cx: &Context) -> Result<()> {
    const SIZE: [usize; 3] = [3, 2, 2];
    const GROUPS: [usize; 3] = [2, 3, 4];
    let kernel = kernel(
        cx,
        "@group(0) @binding(0) var<storage, read_write> out: array<vec4u>;
        fn pack(v: vec3u) -> u32 { return v.x + 100 * v.y + 10000 * v.z; }

        @compute @workgroup_size(3, 2, 2) fn main(
            @builtin(global_invocation_id) id: vec3u,
            @builtin(local_invocation_id) place: vec3u,
            @builtin(local_invocation_index) index: u32,
            @builtin(workgroup_id) group: vec3u,
            @builtin(num_workgroups) groups: vec3u,
        ) {
            out[id.x + 6 * (id.y + 6 * id.z)] = vec4(pack(place), index, pack(group), pack(groups));
        }",
    )?;
    let mut out = Arena::new(&cx.device, 16 * 6 * 6 * 8)?;
    let grid = Grid::groups_3d(GROUPS[0], GROUPS[1], GROUPS[2]);
    cx.device.stream()?.launch(&kernel, grid, out.all::<u32>()?)?;
    let pack = |[x, y, z]: [usize; 3]| x + 100 * y + 10_000 * z;
    for item in 0..6 * 6 * 8 {
        let id = [item % 6, item / 6 % 6, item / 36];
        let place @ [x, y, z] = [0, 1, 2].map(|axis| id[axis] % SIZE[axis]);
        let group = [0, 1, 2].map(|axis| id[axis] / SIZE[axis]);
        let words = [pack(place), x + 3 * (y + 2 * z), pack(group), pack(GROUPS)];
        out.expect(16 * item, &words.map(|word| word as u32));
    }
    out.check("each item's place, index, group and number of groups")
}

/// The input is read after the output is written, and as another type.
fn refined_signature(cx: &Context) -> Result<()> {
    let source = cx.shader(
        "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @group(0) @binding(1) var<storage> x: array<f32>;
        @group(0) @binding(2) var<storage> bias: array<u32>;

        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
            out[i] = bitcast<u32>(x[i] + 1);
            out[i] = u32(x[i]) + arrayLength(&bias);
        }",
    )?;
    let source = source.refine("main", |it| it.in_place("out", "x").optional_named("bias"));
    let mut data = Arena::holding(&cx.device, &[1f32, 2., 3., 4., 5., 6., 7., 8.])?;
    let args = (data.all::<u32>()?, data.all::<f32>()?, None::<&Buffer<u32>>);
    run(&main_of(cx, &source)?, 1, args)?;
    data.expect_words(0, 8, |i, _| i as u32 + 2);
    data.check("an output in place with its input")
}

fn padding_is_left_alone(cx: &Context) -> Result<()> {
    const STRIDE: usize = 128;
    /// The offset and the words of each run of members.
    const MEMBERS: [(usize, usize); 8] =
        [(0, 4), (16, 3), (32, 3), (48, 3), (64, 1), (76, 1), (96, 3), (112, 3)];
    let kernel = kernel(
        cx,
        "struct Odd {
            a: vec3u, b: u32, m: mat3x3f, @size(12) c: i32, d: u32, @align(32) e: array<vec3u, 2>,
        }
        @group(0) @binding(0) var<storage> from_: array<Odd>;
        @group(0) @binding(1) var<storage, read_write> to: array<Odd>;

        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) i: u32) {
            var odd = from_[i];
            odd.m = transpose(odd.m);
            odd.b = odd.e[i % 2].z;
            to[i] = odd;
        }",
    )?;
    // Small whole numbers as floats, which any device keeps bit for bit.
    let words: Vec<f32> = (1..=3 * STRIDE / 4).map(|word| word as f32).collect();
    let (from, mut to) =
        (Arena::holding(&cx.device, &words)?, Arena::new(&cx.device, 4 + 3 * STRIDE)?);
    run(&kernel, 1, (from.all::<u8>()?, to.view::<u8>(4, 3 * STRIDE)?))?;
    for (item, odd) in words.chunks(STRIDE / 4).enumerate() {
        let start = 4 + item * STRIDE;
        for (offset, len) in MEMBERS {
            to.expect(start + offset, &odd[offset / 4..][..len]);
        }
        to.expect(start + 12, &[odd[26 + item % 2 * 4]]);
        for column in 0..3 {
            to.expect(start + 16 + 16 * column, &[0, 1, 2].map(|row| odd[4 + 4 * row + column]));
        }
    }
    to.check("structures with padding")
}

fn array_after_a_header(cx: &Context) -> Result<()> {
    let kernel = kernel(
        cx,
        "struct List { count: u32, pairs: array<vec2u> }
        @group(0) @binding(0) var<storage, read_write> list: List;

        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
            if i == 0 { list.count = arrayLength(&list.pairs); }
            if i < arrayLength(&list.pairs) { list.pairs[i] = list.pairs[i].yx; }
        }",
    )?;
    let mut arena = Arena::new(&cx.device, 512)?;
    // The second view ends within an element, which does not count.
    for (offset, words, pairs) in [(0, 12, 5), (252, 9, 3)] {
        run(&kernel, 1, arena.view::<u32>(offset, words)?)?;
        let swapped = arena.model::<[u32; 2]>(offset + 8, pairs).into_iter().map(|[a, b]| [b, a]);
        arena.expect(offset + 8, &swapped.collect::<Vec<_>>());
        arena.expect(offset, &[pairs as u32]);
        arena.check(format_args!("a list in {words} words"))?;
    }
    let short = run(&kernel, 1, arena.view::<u32>(0, 1)?);
    ensure!(
        short.is_err_and(|it| it.to_string().contains("list")),
        "expected `list` to be too short"
    );
    arena.check("a refused launch")
}

fn uniform_as_value_and_as_buffer(cx: &Context) -> Result<()> {
    let kernel = kernel(
        cx,
        "struct Params { base: u32, steps: vec3u, flip: u32 }
        @group(0) @binding(0) var<uniform> params: Params;
        @group(0) @binding(1) var<storage, read_write> out: array<u32>;

        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) i: u32) {
            out[i] = (params.base + params.steps[i]) ^ params.flip;
        }",
    )?;
    let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, 12 * 4)?);
    for launch in 0..4 {
        let (params, view) = (noise::<u32>(9), out.view::<u32>(12 * launch, 3)?);
        let (buffer, params) = (stream.upload(&params)?.slice(1..)?, &params[1..]);
        let value = Arg::bytes(hal_core::bytemuck::cast_slice(params));
        let first = if launch % 2 == 0 { value } else { Arg::buffer(&buffer) };
        stream.launch(&kernel, Grid::groups(1), vec![first, Arg::buffer(&view)])?;
        out.expect_words(12 * launch, 3, |i, _| params[0].wrapping_add(params[4 + i]) ^ params[7]);
    }
    out.check("uniforms that are values and buffers in turn")
}

/// It is larger than any device takes by value.
fn large_uniform(cx: &Context) -> Result<()> {
    const WORDS: usize = 4096;
    let kernel = kernel(
        cx,
        "@group(0) @binding(0) var<uniform> table: array<vec4u, 1024>;
        @group(0) @binding(1) var<storage, read_write> out: array<u32>;

        @compute @workgroup_size(16) fn main(@builtin(local_invocation_index) i: u32) {
            out[i] = table[1023 - 68 * i][i % 4];
        }",
    )?;
    let (table, mut out) = (noise::<u32>(WORDS), Arena::new(&cx.device, 64)?);
    let view = out.all::<u32>()?;
    run(&kernel, 1, vec![Arg::bytes(hal_core::bytemuck::cast_slice(&table)), Arg::buffer(&view)])?;
    out.expect_words(0, 16, |i, _| table[4 * (1023 - 68 * i) + i % 4]);
    out.check("words of a uniform of 16 KiB")
}

fn overrides(cx: &Context) -> Result<()> {
    let source = cx.shader(
        "override SIZE: u32;
        @id(12) override SCALE = 2.0;
        override LAST = SIZE - 1;
        var<workgroup> held: array<u32, SIZE>;
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;

        @compute @workgroup_size(SIZE) fn main(@builtin(local_invocation_index) i: u32) {
            held[i] = u32(f32(i) * SCALE);
            workgroupBarrier();
            out[i] = held[LAST - i];
        }",
    )?;
    let Err(error) = main_of(cx, &source) else { anyhow::bail!("expected `SIZE` to be missed") };
    let text = format!("{error} {}", error.log().unwrap_or_default());
    ensure!(text.contains("SIZE"), "expected the override without a value to be named in: {text}");

    let small = source.clone().constant("SIZE", 5u32);
    let large = source.constant("SIZE", 24u32).constant("12", 3.0f32);
    for (source, size, scale) in [(small, 5, 2), (large, 24, 3)] {
        let (kernel, mut out) = (main_of(cx, &source)?, Arena::new(&cx.device, 128)?);
        run(&kernel, 1, out.all::<u32>()?)?;
        out.expect_words(0, size, |i, _| ((size - 1 - i) * scale) as u32);
        out.check(format_args!("a group of {size} with a scale of {scale}"))?;
        let launch =
            cx.device.stream()?.launch(&kernel, Grid::groups(1).group_size(7), out.all::<u32>()?);
        expect_error("another group size", ErrorKind::InvalidArgument, launch)?;
    }
    Ok(())
}

/// What the suite's own kernels leave out of the dialect: bytes that are seen as words, and values
/// that are smaller than one.
fn dialect_with_raw_words(cx: &Context) -> Result<()> {
    let signature = Signature::new("main").read_write::<u8>("bytes");
    let signature = signature.value::<u8>("low").value::<u16>("high").value::<u32>("all");
    let source = ModuleSource::new("dialect", [signature]).wgsl(
        "var<storage, read_write> main_bytes: array<u32>;

        @compute @workgroup_size(GROUP_SIZE)
        fn main(@builtin(global_invocation_id) id: vec3u, low: u32, high: u32, all: u32) {
            if id.x < arrayLength(&main_bytes) { main_bytes[id.x] ^= (low | (high << 16)) ^ all; }
        }",
    );
    let (kernel, mut arena) =
        (main_of(cx, &cx.on_this_path(source)?)?, Arena::new(&cx.device, 64)?);
    let mask = (0xabcd_0012u32 ^ 0x0101_0101).to_ne_bytes();
    for (offset, len) in [(0, 16), (4, 7), (17, 22)] {
        let args = (arena.view::<u8>(offset, len)?, 0x12u8, 0xabcdu16, 0x0101_0101u32);
        cx.device.stream()?.launch(&kernel, Grid::items(8), args)?;
        let flipped = arena.bytes(offset, len).iter().zip(mask.iter().cycle()).map(|(a, b)| a ^ b);
        arena.expect(offset, &flipped.collect::<Vec<_>>());
        arena.check(format_args!("{len} bytes at offset {offset}, seen as words"))?;
    }
    Ok(())
}

//! What is particular to WGSL as OpenCL C. The conformance suite covers the language.

use anyhow::Result;
use hal_core::{
    Buffer, DeviceHandle, ErrorKind, Feature, Grid, KernelHandle, ModuleSource, Signature, SlowPath,
};
use half::f16;

use crate::support::{device, svm_pool};

/// The kernel that runs `body` in groups of `items`, with their index `i` and a buffer `x`.
fn load(
    device: &DeviceHandle,
    ahead: &str,
    items: u32,
    body: &str,
) -> hal_core::Result<KernelHandle> {
    let text = format!(
        "{ahead}
        @group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @compute @workgroup_size({items}) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let i = id.x;
            {body}
        }}"
    );
    device.load(&hal_wgsl::module("test.wgsl", &text)?)?.kernel("main")
}

/// What the kernel makes of `data`, with an item for each element.
fn run(kernel: &KernelHandle, data: &[u32]) -> hal_core::Result<Vec<u32>> {
    let stream = kernel.module().device().stream()?;
    let x = stream.upload(data)?;
    stream.launch(kernel, Grid::items(data.len()), (&x,))?;
    stream.download(&x)
}

#[test]
fn halves_round_to_nearest_even_without_the_extension() -> Result<()> {
    let device = device!();
    let body = "x[i] = pack2x16float(vec2(bitcast<f32>(x[i]), unpack2x16float(i).x * 2));";
    let kernel = load(&device, "", 64, body)?;
    // Halves of every exponent, the ties between them, and the floats beside each tie.
    let floats = (0..0x7bff).step_by(61).flat_map(|bits| {
        let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32());
        let tie = low.midpoint(high);
        [low, tie.next_down(), tie, -tie, tie.next_up()]
    });
    let floats: Vec<f32> = floats.collect();
    let found = run(&kernel, bytemuck::cast_slice(&floats))?;
    for ((index, float), found) in (0..).zip(floats).zip(found) {
        let expected = [f16::from_f32(float), f16::from_bits(index) * f16::from_f32(2.0)];
        assert_eq!(found, bytemuck::cast::<_, u32>(expected.map(f16::to_bits)), "{float:e}");
    }
    Ok(())
}

#[test]
fn an_index_from_any_float_stays_in_bounds() -> Result<()> {
    let device = device!();
    let body = "let f = bitcast<f32>(x[i]); x[i] = TABLE[i32(f)] + TABLE[u32(f)];";
    let kernel = load(&device, "const TABLE = array(10u, 20u, 30u);", 8, body)?;
    let floats = [2.9, -0.9, -1.0, 3.0, f32::INFINITY, f32::NEG_INFINITY, 1e30, f32::NAN];
    let found = run(&kernel, &floats.map(f32::to_bits))?;
    assert_eq!(found[..7], [60, 20, 10, 0, 0, 10, 0]);
    assert!([0, 10, 20, 30, 40, 50, 60].contains(&found[7]));
    Ok(())
}

#[test]
fn nesting_past_the_compilers_limit_on_brackets_runs() -> Result<()> {
    let device = device!();
    let call = |n| {
        format!("fn f{n}(a: u32) -> u32 {{ if a > {n} {{ return f{}(a); }} return {n}; }}\n", n + 1)
    };
    let calls = (0..300).map(call).collect::<String>() + "fn f300(a: u32) -> u32 { return 0; }";
    let kernel = load(&device, &calls, 4, "x[i] = f0(x[i]);")?;
    assert_eq!(run(&kernel, &[0, 17, 299, 300])?, [0, 17, 299, 0]);
    Ok(())
}

/// PoCL's time would double with each of these, and it would crash on a loop with two entries.
#[test]
fn many_branches_and_loops_around_barriers_compile() -> Result<()> {
    let device = device!();
    let ahead = "var<workgroup> held: array<u32, 5>;
        fn turn(i: u32, a: u32) -> u32 {
            held[i] = a;
            workgroupBarrier();
            let next = held[(i + 1) % 5];
            workgroupBarrier();
            return next;
        }";
    let turns = "for (var k = 0u; k < n; k++) { if k == n - 3 { continue; } a = turn(i, a); }";
    let sums = "for (var k = 0u; k < n; k++) { a += x[i] >> k; }";
    for (step, expected) in [
        (turns, [30, 40, 0, 10, 20]),
        (sums, [0, 22 * 18 + 10, 22 * 38 + 20, 22 * 56 + 30, 22 * 77 + 40]),
    ] {
        let steps = step.repeat(22);
        let body = format!(
            "let n = arrayLength(&x); var a = turn(i, x[(i + 4) % 5]); storageBarrier(); {steps} x[i] = a;"
        );
        assert_eq!(run(&load(&device, ahead, 5, &body)?, &[0, 10, 20, 30, 40])?, expected);
    }
    Ok(())
}

/// PoCL would give the loop barriers of its own, since a uniform branch leads to it.
#[test]
fn a_loop_that_only_some_invocations_enter_runs_only_for_them() -> Result<()> {
    let device = device!();
    let body = "let n = arrayLength(&x);
        workgroupBarrier();
        if n > 100 || x[i] > 0 { for (var k = 0u; k < n; k++) { x[i] = x[i] * 3 + k; } }";
    let kernel = load(&device, "", 4, body)?;
    assert_eq!(run(&kernel, &[1, 0, 2, 0])?, [99, 0, 180, 0]);
    assert_eq!(run(&kernel, &[0, 1, 0, 2])?, [0, 99, 0, 180]);
    Ok(())
}

/// In each of these, PoCL would have all invocations store or not as the first one does.
#[test]
fn invocations_part_after_a_barrier_that_may_be_skipped() -> Result<()> {
    let device = device!();
    for body in [
        "if n > 9 { return; } workgroupBarrier(); if x[i] > 0 { x[i] = 7; }",
        "if n < 9 { workgroupBarrier(); if x[i] > 0 { x[i] = 7; } }",
        "for (var k = 0u; k < n; k++) { workgroupBarrier(); } if 4 - x[i] < n { x[i] = 7; }",
    ] {
        let kernel = load(&device, "", 4, &format!("let n = arrayLength(&x); {body}"))?;
        assert_eq!(run(&kernel, &[1, 0, 2, 0])?, [7, 0, 7, 0], "{body}");
        assert_eq!(run(&kernel, &[0, 1, 0, 2])?, [0, 7, 0, 7], "{body}");
    }
    Ok(())
}

#[test]
fn no_text_of_the_author_reaches_the_driver() -> Result<()> {
    let device = device!();
    let text = "@group(0) @binding(0) var<storage, read_write> größe: array<u32>;
        var<workgroup> barrier: u32; // */ #error
        @compute @workgroup_size(1) fn kernel() { barrier = 7; größe[0] = barrier; }";
    let source = hal_wgsl::module("\"\n#error", text)?;
    assert_eq!(run(&device.load(&source)?.kernel("kernel")?, &[0])?, [7]);
    Ok(())
}

#[test]
fn memory_and_groups_past_the_limits_are_refused() -> Result<()> {
    let device = device!();
    let refused = |ahead: &str, items, body: &str, cause: &str| {
        let error = load(&device, ahead, items, body).unwrap_err();
        assert!(
            error.kind() == ErrorKind::TooLarge && error.to_string().contains(cause),
            "{error}"
        );
    };
    let (words, items) = (device.limits().max_shared_bytes / 4, device.limits().max_group_items);
    let shared = |words| format!("var<workgroup> held: array<u32, {words}>;");
    let body = "held[x[i]] = 5; workgroupBarrier(); x[i] = held[x[i] ^ 1];";
    refused(&shared(words + 1), 2, body, "workgroup memory");
    let last = words as u32 - 1;
    assert_eq!(run(&load(&device, &shared(words), 2, body)?, &[last, last - 1])?, [5, 5]);
    refused("", items + 1, "x[i] = 1;", "items in a group");

    let own =
        "var own: array<u32, WORDS>; own[x[i]] = i; workgroupBarrier(); x[i] = own[x[i] / 1];";
    let data = Vec::from_iter(1000..1064);
    assert_eq!(run(&load(&device, "const WORDS = 2048;", 64, own)?, &data)?, Vec::from_iter(0..64));
    if device.info().driver.as_ref().is_some_and(|driver| driver.contains("Portable")) {
        refused("const WORDS = 60000;", 1024, own, "private memory");
    }
    Ok(())
}

#[test]
fn subgroups_are_refused_by_name() -> Result<()> {
    let device = device!();
    let error = load(&device, "enable subgroups;", 64, "x[i] = subgroupAdd(x[i]);").unwrap_err();
    assert_eq!((error.kind(), error.feature()), (ErrorKind::Unsupported, Some(Feature::Subgroups)));
    Ok(())
}

#[test]
fn values_need_no_alignment() -> Result<()> {
    let device = device!();
    let signature = Signature::new("main").write::<u32>("out").value::<u8>("byte");
    let signature = signature.value::<[u8; 12]>("table").value::<[u8; 4]>("word");
    let source = ModuleSource::new("values", [signature]).wgsl(
        "var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(GROUP_SIZE)
        fn main(@builtin(global_invocation_id) id: vec3u, byte: u32, table: array<u32, 3>, word: u32) {
            out[id.x] = table[id.x] + word + byte;
        }",
    );
    let (kernel, stream) = (device.load(&source)?.kernel("main")?, device.stream()?);
    let (out, table) = (stream.alloc::<u32>(4)?, bytemuck::cast::<_, [u8; 12]>([1u32, 2, 3]));
    stream.launch(&kernel, Grid::items(4), (&out, 10u8, table, 0x0102_0300u32.to_ne_bytes()))?;
    assert_eq!(stream.download(&out)?, [11, 12, 13, 13].map(|sum| sum + 0x0102_0300));
    Ok(())
}

#[test]
fn the_dialect_builds_each_further_variant_once_and_says_so() -> Result<()> {
    let device = device!();
    let signature = Signature::new("main").write::<u32>("out").shared_memory();
    let source = ModuleSource::new("variants", [signature]).wgsl(
        "var<storage, read_write> out: array<u32>;
        var<workgroup> held: array<u32, SHARED_BYTES / 4>;
        @compute @workgroup_size(GROUP_SIZE) fn main(@builtin(local_invocation_index) i: u32) {
            if i == 0 { out[0] = GROUP_SIZE + 1000 * SHARED_BYTES + held[out[1]]; }
        }",
    );
    let (kernel, stream) = (device.load(&source)?.kernel("main")?, device.stream()?);
    let out = stream.zeros::<u32>(2)?;
    let launch = |items, bytes| {
        stream.launch(&kernel, Grid::groups(1).group_size(items).shared_bytes(bytes), (&out,))
    };
    for (items, bytes, seen, builds) in
        [(64, 4, 16_064, 0), (3, 100, 128_003, 1), (3, 128, 128_003, 1)]
    {
        launch(items, bytes)?;
        assert_eq!(stream.download(&out)?[0], seen);
        assert_eq!(device.slow_path_count(SlowPath::LateCompilation), builds);
    }
    device.set_strict(true);
    launch(3, 70)?;
    assert!(launch(5, 70).and_then(|()| stream.synchronize()).is_err());
    Ok(())
}

#[test]
fn shared_virtual_memory_binds() -> Result<()> {
    let device = device!();
    let Some(pool) = svm_pool(&device)? else { return Ok(()) };
    let (kernel, stream) = (load(&device, "", 8, "x[i] += i;")?, device.stream()?);
    stream.set_allocator(Some(pool))?;
    let data: Buffer<u32> = stream.upload(&[10; 6])?;
    stream.launch(&kernel, Grid::groups(1), data.slice(1..5)?)?;
    assert_eq!(stream.download(&data)?, [10, 10, 11, 12, 13, 10]);
    Ok(())
}

#[test]
fn a_split_grid_keeps_its_numbers() -> Result<()> {
    let device = device!();
    let text = "@group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
            if groups.x - id.x <= 4 { x[groups.x - id.x - 1] = id.x; }
        }";
    let groups = device.limits().max_groups[0] as u32 + 2;
    // A simulator would take minutes.
    if device.info().name.starts_with("Oclgrind") {
        return Ok(());
    }
    let kernel = device.load(&hal_wgsl::module("split.wgsl", text)?)?.kernel("main")?;
    let (stream, x) = (device.stream()?, device.alloc::<u32>(4)?);
    stream.launch(&kernel, Grid::groups(groups as usize), (&x,))?;
    assert_eq!(stream.download(&x)?, [1, 2, 3, 4].map(|back| groups - back));
    assert_eq!((kernel.max_items(), kernel.max_binding() >> 16 >> 16), (u32::MAX.into(), 0));
    Ok(())
}

#[test]
fn each_invocation_has_its_own_private_array() -> Result<()> {
    let device = device!();
    let body = "var own = id; own[id.z + 1]--; own[2] = 0; x[i] = own[i];";
    let found = run(&load(&device, "", 16, body)?, &[7; 16])?;
    assert_eq!(found, (0..16).map(|i| if i == 1 { u32::MAX } else { 0 }).collect::<Vec<_>>());
    Ok(())
}

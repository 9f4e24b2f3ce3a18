//! Each way in which the lanes' addresses can lie, inside a view and across its end.

use hal_core::{Grid, ModuleSource, Signature};

use super::{check_each, run};

type Index = fn(u32) -> u32;

/// Every index is reached by one invocation at most.
const INDICES: [(&str, Index); 7] = [
    ("i", |i| i),
    ("i + 5", |i| i + 5),
    ("i - 3", |i| i.wrapping_sub(3)),
    ("i * 3", |i| i * 3),
    ("50 - i", |i| 50u32.wrapping_sub(i)),
    ("(i * 7) % 64", |i| i * 7 % 64),
    ("i * 0x4000001", |i| i.wrapping_mul(0x400_0001)),
];

#[test]
fn strays_load_zero_and_store_nothing_for_every_element_type() {
    // Each type with its stride and its size, in units of 16 bits.
    let types = [
        ("f16", 1, 1),
        ("vec2h", 2, 2),
        ("vec3h", 4, 3),
        ("vec4h", 4, 4),
        ("u32", 2, 2),
        ("vec2f", 4, 4),
        ("vec3i", 8, 6),
        ("vec4f", 8, 8),
        ("u64", 4, 4),
        ("vec2<f64>", 8, 8),
    ];
    for (ty, stride, size) in types {
        let from: Vec<u16> = (1..).take(43 * stride).collect();
        for (text, index) in INDICES {
            let wgsl = format!(
                "enable f16, wgpu_f64;
                 @group(0) @binding(0) var<storage> source: array<{ty}>;
                 @group(0) @binding(1) var<storage, read_write> gathered: array<{ty}>;
                 @group(0) @binding(2) var<storage, read_write> scattered: array<{ty}>;
                 @compute @workgroup_size(32)
                 fn main(@builtin(global_invocation_id) id: vec3u) {{
                     let i = id.x;
                     gathered[i] = source[{text}];
                     if i != 20 {{ scattered[{text}] = source[i]; }}
                 }}"
            );
            let blank = vec![0x7777; 59 * stride];
            let (mut gathered, mut scattered) = (blank.clone(), blank.clone());
            let copy = |to: &mut [u16], at: u32, source: u32| {
                for unit in (0..size).filter(|_| at < 59) {
                    let value = from.get(source as usize * stride + unit).copied();
                    to[at as usize * stride + unit] = value.unwrap_or(0);
                }
            };
            (0..64).for_each(|i| copy(&mut gathered, i, index(i)));
            (0..64).filter(|&i| i != 20).for_each(|i| copy(&mut scattered, index(i), i));
            let found = run(&wgsl, 2, &[&from, &blank, &blank]).unwrap();
            assert_eq!(found[1..], [gathered, scattered], "{ty} at {text}");
        }
    }
}

#[test]
fn private_arrays_tables_and_copies_keep_each_lane_apart() {
    let source = "
        const TABLE = array(3u, 1, 4, 1, 5);
        struct Pair { is_odd: bool, counts: array<vec2u, 40> }
        fn f(i: u32) -> u32 {
            var pair: Pair;
            pair.is_odd = i % 2 == 1;
            for (var k = 0u; k < i; k++) { pair.counts[(k * 3) % 50][k % 2] += TABLE[k % 6]; }
            let before = pair;
            pair.counts[3] = vec2(9u);
            return before.counts[i % 40].x + 100 * before.counts[3].y + u32(before.is_odd);
        }";
    check_each(source, |i, _| {
        let mut counts = [[0; 2]; 50];
        (0..i as usize).for_each(|k| counts[k * 3 % 50][k % 2] += [3, 1, 4, 1, 5, 0][k % 6]);
        counts[i as usize % 40][0] + 100 * counts[3][1] + i % 2
    });
}

#[test]
fn atomics_of_all_groups_add_up() {
    let wgsl = "
        struct Totals { count: atomic<u32>, least: atomic<i32>, sum: atomic<f32>, stray: atomic<u32> }
        @group(0) @binding(0) var<storage, read_write> totals: Totals;
        var<workgroup> counts: array<atomic<u32>, 3>;
        @compute @workgroup_size(50)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32) {
            let before = atomicAdd(&counts[t % 5], 2u);
            if t % 5 > 2 { atomicOr(&totals.stray, before); }
            atomicMin(&totals.least, -i32(id.x));
            atomicAdd(&totals.sum, 0.5);
            workgroupBarrier();
            if t < 3 { atomicAdd(&totals.count, atomicLoad(&counts[t])); }
        }";
    let expected = [200 * 3 * 20, (-9999i32).cast_unsigned(), 5000f32.to_bits(), 0];
    assert_eq!(run(wgsl, 200, &[&[0u32; 4]]).unwrap()[0], expected);
}

#[test]
fn one_binding_of_a_view_is_padded_and_the_other_is_not() -> hal_core::Result<()> {
    let signature = Signature::new("main").read::<f32>("a").read::<f32>("b").write::<u32>("out");
    let source = ModuleSource::new("lengths", [signature]).wgsl(
        "var<storage> a: array<vec4f>;
         var<storage> b: array<f32>;
         var<storage, read_write> out: array<u32>;
         @compute @workgroup_size(GROUP_SIZE)
         fn main() { out[0] = arrayLength(&a); out[1] = arrayLength(&b); }",
    );
    let device = hal_host::open()?;
    let (kernel, stream) = (device.load(&source)?.kernel("main")?, device.stream()?);
    let (view, out) = (stream.zeros::<f32>(5)?, stream.zeros::<u32>(2)?);
    stream.launch(&kernel, Grid::items(1), (&view, &view, &out))?;
    assert_eq!(stream.download(&out)?, [2, 5]);
    Ok(())
}

//! What the invocations of a group share: memory, barriers and atomics.

use anyhow::Result;

use super::{kernel, run};
use crate::case::{WGSL_AREA, cases};
use crate::support::{Arena, Context, noise};

cases! { WGSL_AREA;
    variables_start_as_zeros: ZeroedVariables;
    barriers_in_loops: Barriers;
    barriers_in_branches_and_calls: Barriers;
    atomics: Barriers, Shaders;
}

/// Each group leaves its memory dirty for the next one that gets the same place.
fn variables_start_as_zeros(cx: &Context) -> Result<()> {
    let kernel = kernel(
        cx,
        "struct Mixed { flag: bool, count: atomic<u32>, sums: array<f32, 6> }
        var<workgroup> words: array<u32, 100>;
        var<workgroup> mixed: Mixed;
        var<private> own: array<u32, 6>;
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;

        @compute @workgroup_size(6)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
            var seen = u32(mixed.flag) | atomicLoad(&mixed.count) | bitcast<u32>(mixed.sums[i]);
            for (var at = i; at < 100; at += 6) {
                var fresh: array<u32, 6>;
                seen |= words[at] | fresh[i] | own[(i + 1) % 6];
                fresh[at % 6] = 1;
            }
            workgroupBarrier();
            for (var at = i; at < 100; at += 6) { words[at] = 1; }
            if i == 0 { mixed.flag = true; }
            atomicAdd(&mixed.count, 1u);
            mixed.sums[i] = 1;
            own[id.x % 5] = 1;
            workgroupBarrier();
            out[id.x] = seen * 16 + words[99 - i] + u32(mixed.sums[5 - i]) + own[id.x % 10 % 5];
        }",
    )?;
    let groups = cx.scaled(200, 20);
    let mut out = Arena::new(&cx.device, 4 * 6 * groups)?;
    run(&kernel, groups, out.all::<u32>()?)?;
    out.expect_words(0, 6 * groups, |_, _| 3);
    out.check("16 times what variables held at first, plus 3")
}

/// Running sums over rows, a chunk at a time. The group's size is no multiple of a vector's.
fn barriers_in_loops(cx: &Context) -> Result<()> {
    const ROW: usize = 130;
    let kernel = kernel(
        cx,
        "const SIZE = 37u;
        var<workgroup> sums: array<u32, SIZE>;
        @group(0) @binding(0) var<uniform> columns: u32;
        @group(0) @binding(1) var<storage, read_write> data: array<u32>;

        @compute @workgroup_size(SIZE)
        fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) i: u32) {
            var carried = 0u;
            for (var start = 0u; start < columns; start += SIZE) {
                let at = row.x * columns + start + i;
                var sum = 0u;
                if start + i < columns { sum = data[at]; }
                for (var reach = 1u; reach < min(SIZE, columns); reach *= 2) {
                    sums[i] = sum;
                    workgroupBarrier();
                    if i >= reach { sum += sums[i - reach]; }
                    workgroupBarrier();
                }
                if start + i < columns { data[at] = carried + sum; }
                sums[i] = sum;
                carried += workgroupUniformLoad(&sums[SIZE - 1]);
            }
        }",
    )?;
    let mut data = Arena::new(&cx.device, 4 * 3 * ROW)?;
    run(&kernel, 3, (ROW as u32, data.all::<u32>()?))?;
    let mut sums = data.model::<u32>(0, 3 * ROW);
    for at in (0..sums.len()).filter(|at| at % ROW != 0) {
        sums[at] = sums[at].wrapping_add(sums[at - 1]);
    }
    data.expect(0, &sums);
    data.check("running sums")
}

/// Whole groups take different paths, and single invocations leave after the last barrier.
fn barriers_in_branches_and_calls(cx: &Context) -> Result<()> {
    const SIZE: usize = 20;
    let kernel = kernel(
        cx,
        "var<workgroup> held: array<u32, 20>;
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;

        fn pass_on(i: u32, value: u32) -> u32 {
            held[i] = value;
            workgroupBarrier();
            let next = held[(i + 1) % 20];
            workgroupBarrier();
            return next;
        }

        @compute @workgroup_size(20)
        fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) i: u32) {
            if group.x == 0 { return; }
            let start = 20 * group.x;
            var value = data[start + i];
            if group.x % 2 == 0 {
                value = pass_on(i, value);
            } else if group.x == 3 {
                storageBarrier();
                data[start + 19 - i] = value;
                storageBarrier();
                value = data[start + i];
            }
            if i % 3 == 0 { return; }
            data[start + i] = value + 1;
        }",
    )?;
    let mut data = Arena::new(&cx.device, 4 * 5 * SIZE)?;
    run(&kernel, 5, data.all::<u32>()?)?;
    for group in 1..5 {
        let old = data.model::<u32>(4 * SIZE * group, SIZE);
        data.expect_words(4 * SIZE * group, SIZE, |i, kept| {
            let kept = if group == 3 { old[SIZE - 1 - i] } else { kept };
            let value = if group % 2 == 0 { old[(i + 1) % SIZE] } else { kept };
            if i % 3 == 0 { kept } else { value.wrapping_add(1) }
        });
    }
    data.check("values that were passed around")
}

fn atomics(cx: &Context) -> Result<()> {
    let kernel = kernel(
        cx,
        "struct Totals {
            sum: atomic<u32>, rest: atomic<u32>, least: atomic<i32>, most: atomic<u32>,
            all: atomic<u32>, any: atomic<u32>, parity: atomic<u32>, retried: atomic<u32>,
            last: atomic<u32>, swaps: atomic<u32>,
        }
        var<workgroup> part: atomic<u32>;
        @group(0) @binding(0) var<storage> data: array<u32>;
        @group(0) @binding(1) var<storage, read_write> totals: Totals;

        @compute @workgroup_size(16)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
            let x = data[id.x];
            atomicAdd(&part, x);
            workgroupBarrier();
            if i == 0 { atomicAdd(&totals.sum, atomicLoad(&part)); }
            atomicSub(&totals.rest, x);
            atomicMin(&totals.least, bitcast<i32>(x));
            atomicMax(&totals.most, x);
            atomicAnd(&totals.all, x | 0xff0u);
            atomicOr(&totals.any, x & 0xff0u);
            atomicXor(&totals.parity, x);
            loop {
                let old = atomicLoad(&totals.retried);
                if atomicCompareExchangeWeak(&totals.retried, old, old + x).exchanged { break; }
            }
            if atomicExchange(&totals.last, 7u) != 7 { atomicAdd(&totals.swaps, 1u); }
        }",
    )?;
    let groups = cx.scaled(200, 8);
    let data = noise::<u32>(16 * groups);
    let mut totals = Arena::holding(&cx.device, &[0, 0, 0, 0, u32::MAX, 0, 0, 0, 0, 0])?;
    run(&kernel, groups, (Arena::holding(&cx.device, &data)?.all::<u32>()?, totals.all::<u8>()?))?;
    let fold = |start, step: fn(u32, u32) -> u32| data.iter().copied().fold(start, step);
    let (sum, least) =
        (fold(0, u32::wrapping_add), fold(0, |a, b| (a as i32).min(b as i32) as u32));
    let (all, any) = (fold(u32::MAX, |a, b| a & (b | 0xff0)), fold(0, |a, b| a | (b & 0xff0)));
    let (most, parity) = (fold(0, u32::max), fold(0, |a, b| a ^ b));
    totals.expect(0, &[sum, sum.wrapping_neg(), least, most, all, any, parity, sum, 7, 1]);
    totals.check("the totals of every atomic operation")
}

//! Divergence and barriers.

use hal_core::ErrorKind;

use super::{check_each, run};
use crate::refused;

#[test]
fn lanes_leave_loops_and_functions_at_different_times() {
    let source = "
        fn f(i: u32) -> u32 {
            var sum = 0u;
            for (var a = 0u; a < i % 7; a++) {
                if a == 2 { continue; }
                var b = i;
                loop {
                    if b % 5 == 0 { break; }
                    if sum > 300 { return sum + 1000; }
                    sum += b;
                    continuing { b++; break if b % 11 == 0; }
                }
                switch a { case 0, 3: { sum *= 2; } case 1: { break; } default: { sum += 7; } }
            }
            return sum;
        }";
    check_each(source, |i, _| {
        let mut sum = 0;
        for a in (0..i % 7).filter(|&a| a != 2) {
            for b in (i..).take_while(|&b| b % 5 != 0 && (b == i || b % 11 != 0)) {
                if sum > 300 {
                    return sum + 1000;
                }
                sum += b;
            }
            sum = [sum * 2, sum, 0, sum * 2].get(a as usize).copied().unwrap_or(sum + 7);
        }
        sum
    });
}

#[test]
fn values_and_arrays_live_across_barriers_in_a_loop() {
    let source = "
        var<workgroup> ring: array<u32, ITEMS>;
        var<workgroup> rounds: u32;
        fn f(i: u32) -> u32 {
            if place == 0 { rounds = 5; }
            let count = workgroupUniformLoad(&rounds);
            var own = i;
            var seen: array<u32, 5>;
            for (var round = 0u; round < count; round++) {
                ring[place] = own;
                workgroupBarrier();
                own = ring[(place + 1) % ITEMS];
                seen[round] = own;
                workgroupBarrier();
            }
            if i % 3 == 0 { return i; }
            return own + 1000 * seen[i % 5];
        }";
    check_each(source, |i, items| {
        let after = |rounds| i / items * items + (i + rounds) % items;
        if i % 3 == 0 { i } else { after(5) + 1000 * after(i % 5 + 1) }
    });
}

#[test]
fn a_barrier_that_only_some_may_reach_is_refused() {
    let build = |body: &str| {
        let wgsl = format!(
            "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
             var<workgroup> flag: u32;
             fn first_or_second(t: u32) -> u32 {{ if t == 0 {{ return 1; }} out[t] = 1; return 2; }}
             @compute @workgroup_size(64)
             fn main(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) g: vec3u) {{
                 out[t] = 0;
                 {body}
             }}"
        );
        run(&wgsl, 1, &[&[0u32; 64]])
    };
    for body in [
        "if t < 3 { workgroupBarrier(); }",
        "if t < 3 { return; } storageBarrier();",
        "for (var i = 0u; i < g.x; i++) { workgroupBarrier(); if i == t { break; } }",
        "for (var i = 0u; i < g.x; i++) { if i == t { continue; } workgroupBarrier(); }",
        "if out[0] == 0 { workgroupBarrier(); }",
        "if t == 0 { flag = 1; } workgroupBarrier(); if flag == 1 { workgroupBarrier(); }",
        "if first_or_second(t) == 1 { workgroupBarrier(); }",
        "var i = 0u; while i < t { i++; } if i == 1 { workgroupBarrier(); }",
        "var a: array<u32, 9>; a[t] = 1; if a[g.x] == 1 { workgroupBarrier(); }",
    ] {
        let error = refused(ErrorKind::Compile, build(body));
        assert!(error.log().is_some_and(|log| log.contains("test.wgsl:7:")), "{body}: {error}");
    }
    for body in [
        "if g.x < 3 { return; } workgroupBarrier();",
        "_ = first_or_second(t); workgroupBarrier();",
        "for (var i = 0u; i < t; i++) { if i == 2 { break; } out[t] += 1; } workgroupBarrier();",
        "if t == 0 { flag = 1; } if workgroupUniformLoad(&flag) == 1 { workgroupBarrier(); }",
        "var a: array<u32, 9>; a[g.x] = 1; if a[g.y] == 1 { workgroupBarrier(); } a[t] = 2;",
        "workgroupBarrier(); if t < 3 { return; } out[t] = 1;",
    ] {
        build(body).unwrap_or_else(|error| panic!("{body}: {error}"));
    }
}

#[test]
fn subgroup_operations_see_only_the_running_lanes() {
    let wgsl = "
        enable subgroups;
        @group(0) @binding(0) var<storage, read_write> out: array<vec4u>;
        @compute @workgroup_size(40)
        fn main(@builtin(local_invocation_index) t: u32) {
            let neighbour = subgroupShuffleXor(t, 1u);
            if t % 3 != 0 {
                out[t] = vec4(subgroupAdd(t), subgroupExclusiveAdd(t), subgroupBallot(t > 4).x, neighbour);
            }
        }";
    let expected = (0..40u32).map(|t| {
        let running = || (t / 16 * 16..40).take(16).filter(|other| other % 3 != 0);
        let ballot = running().filter(|&other| other > 4).map(|other| 1 << (other % 16)).sum();
        let before = running().filter(|&other| other < t).sum();
        if t % 3 == 0 { [0; 4] } else { [running().sum(), before, ballot, t ^ 1] }
    });
    assert_eq!(run(wgsl, 1, &[&[[0u32; 4]; 40]]).unwrap()[0], expected.collect::<Vec<_>>());
}

#[test]
fn narrow_groups_cover_exactly_their_grid_however_they_are_run() {
    for ([width, height], groups) in [[1, 1], [1, 3], [7, 1], [7, 7], [8, 2], [40, 1]]
        .into_iter()
        .flat_map(|size| [1, 5, 37].map(|groups| (size, groups)))
    {
        // The second form needs the groups as they are.
        for (term, factor) in [("0", 0), ("group.x", 1)] {
            let wgsl = format!(
                "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
                 @compute @workgroup_size({width}, {height})
                 fn main(@builtin(global_invocation_id) id: vec3u, @builtin(workgroup_id) group: vec3u,
                         @builtin(num_workgroups) count: vec3u) {{
                     out[id.y * 1500 + id.x] += count.x + {term};
                 }}"
            );
            let expected = (0..1500 * 8).map(|at| (at % 1500, at / 1500)).map(|(x, y)| {
                if x < groups * width && y < height { groups + factor * (x / width) } else { 0 }
            });
            let found = run(&wgsl, groups as usize, &[&[0u32; 1500 * 8]]).unwrap().remove(0);
            assert!(found.into_iter().eq(expected), "{groups} groups of {width} by {height}");
        }
    }
}

#[test]
fn the_longest_row_runs_each_invocation_once() {
    let wgsl = "
        @group(0) @binding(0) var<storage, read_write> out: array<atomic<u32>>;
        @compute @workgroup_size(51)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < 40 { atomicAdd(&out[id.x], 1u); }
        }";
    assert_eq!(run(wgsl, u32::MAX as usize / 51, &[&[0u32; 40]]).unwrap()[0], [1; 40]);
}

#[test]
fn a_test_of_the_place_in_a_group_is_right_at_the_groups_edge() {
    for limit in 2..=5u32 {
        let wgsl = format!(
            "@group(0) @binding(0) var<storage, read_write> out: array<vec4u>;
             @compute @workgroup_size(4, 2)
             fn main(@builtin(local_invocation_index) i: u32, @builtin(local_invocation_id) id: vec3u) {{
                 let own = vec2(id.x, i);
                 let limits = vec2({limit}u, {limit}u + 4);
                 out[2 * i] = vec4u(vec4(own < limits, own <= limits));
                 out[2 * i + 1] = vec4u(vec4(own >= limits, own > limits));
             }}"
        );
        let expected = (0..8).flat_map(|i| {
            let pairs = [(i % 4, limit), (i, limit + 4)];
            let tests = [u32::lt, u32::le, u32::ge, u32::gt];
            tests.map(|test| pairs.map(|(own, limit)| u32::from(test(&own, &limit))))
        });
        let found = super::run(&wgsl, 1, &[&[9u32; 64]]).unwrap().remove(0);
        assert_eq!(found, Vec::from_iter(expected.flatten()), "with a limit of {limit}");
    }
}

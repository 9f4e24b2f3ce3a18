//! The parts of WGSL that only some devices have.

use anyhow::{Result, ensure};
use hal_core::{ErrorKind, Feature, KernelHandle};

use super::{main_of, run};
use crate::case::{WGSL_AREA, cases};
use crate::support::{Arena, Context, expect_eq, expect_error, noise};

cases! { WGSL_AREA;
    double_floats: OptionalFeatures, Capabilities;
    long_integers: OptionalFeatures, Capabilities;
    long_atomics: OptionalFeatures, Capabilities;
    float_atomics: OptionalFeatures, Capabilities;
    subgroups: OptionalFeatures, Capabilities;
}

/// The shader's kernel if all that it `needs` is claimed. Otherwise it must be refused by name.
fn if_claimed(cx: &Context, needs: &[Feature], text: &str) -> Result<Option<KernelHandle>> {
    let (source, capabilities) = (cx.shader(text)?, cx.kernel_capabilities());
    let kernel = main_of(cx, &source);
    let missing: Vec<_> = needs.iter().copied().filter(|it| !capabilities.has(*it)).collect();
    if missing.is_empty() {
        return Ok(Some(kernel?));
    }
    let error = expect_error(format_args!("without {missing:?}"), ErrorKind::Unsupported, kernel)?;
    let is_named =
        |it: &Feature| error.feature() == Some(*it) && error.to_string().contains(it.name());
    ensure!(missing.iter().any(is_named), "expected one of {missing:?} to be named in: {error}");
    Ok(None)
}

fn double_floats(cx: &Context) -> Result<()> {
    let text = "enable wgpu_f64;
        @group(0) @binding(0) var<storage, read_write> x: array<f64>;
        @compute @workgroup_size(5) fn main(@builtin(local_invocation_index) i: u32) {
            x[i] = x[i] * 1000003.0lf + f64(i);
        }";
    let Some(kernel) = if_claimed(cx, &[Feature::F64], text)? else { return Ok(()) };
    let start = [0.5, -1e9, 123_456_789.25, 0.0, 3.0f64];
    let mut x = Arena::holding(&cx.device, &start)?;
    run(&kernel, 1, x.all::<f64>()?)?;
    x.expect(0, &[0, 1, 2, 3, 4].map(|i| start[i] * 1_000_003.0 + i as f64));
    x.check("exact products that no f32 holds")
}

fn long_integers(cx: &Context) -> Result<()> {
    let text = "@group(0) @binding(0) var<storage, read_write> x: array<i64>;
        @compute @workgroup_size(5) fn main(@builtin(local_invocation_index) i: u32) {
            x[i] = x[i] * x[i] + (x[i] >> (9 * i)) + x[i] / i64(i);
        }";
    let Some(kernel) = if_claimed(cx, &[Feature::I64], text)? else { return Ok(()) };
    let mut x = Arena::new(&cx.device, 40)?;
    run(&kernel, 1, x.all::<i64>()?)?;
    let result = |(x, i): (i64, i64)| {
        x.wrapping_mul(x).wrapping_add(x >> (9 * i)).wrapping_add(x / i.max(1))
    };
    x.expect(0, &x.model::<i64>(0, 5).into_iter().zip(0..).map(result).collect::<Vec<_>>());
    x.check("products, shifts and quotients of 64 bits")
}

fn long_atomics(cx: &Context) -> Result<()> {
    let text = "@group(0) @binding(0) var<storage> x: array<u64>;
        @group(0) @binding(1) var<storage, read_write> totals: array<atomic<u64>, 2>;
        @compute @workgroup_size(16) fn main(@builtin(global_invocation_id) id: vec3u) {
            atomicAdd(&totals[0], x[id.x]);
            atomicMax(&totals[1], x[id.x]);
        }";
    let needs = [Feature::I64, Feature::I64Atomics];
    let Some(kernel) = if_claimed(cx, &needs, text)? else { return Ok(()) };
    let groups = cx.scaled(200, 4);
    let (x, mut totals) = (noise::<u64>(16 * groups), Arena::holding(&cx.device, &[0u64; 2])?);
    run(&kernel, groups, (Arena::holding(&cx.device, &x)?.all::<u64>()?, totals.all::<u64>()?))?;
    totals.expect(0, &[u64::wrapping_add, u64::max].map(|step| x.iter().copied().fold(0, step)));
    totals.check("the sum and the maximum")
}

/// The terms are small whole numbers, so their order does not matter.
fn float_atomics(cx: &Context) -> Result<()> {
    let text = "@group(0) @binding(0) var<storage, read_write> totals: array<atomic<f32>, 2>;
        @compute @workgroup_size(16) fn main(@builtin(local_invocation_index) i: u32) {
            atomicAdd(&totals[0], f32(i));
            atomicSub(&totals[1], 0.5);
        }";
    let Some(kernel) = if_claimed(cx, &[Feature::FloatAtomics], text)? else { return Ok(()) };
    let (groups, mut totals) = (cx.scaled(200, 4), Arena::holding(&cx.device, &[1f32; 2])?);
    run(&kernel, groups, totals.all::<f32>()?)?;
    totals.expect(0, &[120.0, -8.0].map(|each| 1.0 + each * groups as f32));
    totals.check("a sum and a difference")
}

/// WGSL does not say which invocations form a subgroup, so each reports who its first one is.
fn subgroups(cx: &Context) -> Result<()> {
    const SIZE: usize = 128;
    let text = "enable subgroups;
        @group(0) @binding(0) var<storage, read_write> out: array<vec4u>;
        @compute @workgroup_size(128)
        fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_size) size: u32) {
            let odd = countOneBits(subgroupBallot(i % 2 == 1));
            out[i] = vec4(subgroupBroadcastFirst(i), subgroupAdd(i), dot(odd, vec4(1u)), size);
        }";
    let Some(kernel) = if_claimed(cx, &[Feature::Subgroups], text)? else { return Ok(()) };
    let mut out = Arena::new(&cx.device, 16 * SIZE)?;
    run(&kernel, 1, out.all::<u32>()?)?;
    let found = cx.device.download(&out.all::<[u32; 4]>()?)?;
    for (item, &[first, .., size]) in found.iter().enumerate() {
        ensure!(size.is_power_of_two() && (4..=128).contains(&size), "a subgroup's size is {size}");
        let members = || (0..).zip(&found).filter(|(_, it)| it[0] == first).map(|(i, _)| i);
        expect_eq("whether the first is a member", true, members().any(|i| i == first))?;
        ensure!(members().count() <= size as usize, "a subgroup has more members than {size}");
        out.expect(16 * item, &[first, members().sum(), members().map(|i| i % 2).sum(), size]);
    }
    out.check("sums and ballots of subgroups")
}

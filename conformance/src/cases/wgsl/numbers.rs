//! Arithmetic where WGSL defines what C and processors leave open.

use anyhow::Result;
use hal_core::{CodePath, Feature};
use half::f16;

use super::{kernel, main_of, run};
use crate::case::{WGSL_AREA, cases};
use crate::support::{Arena, Context, skip};

cases! { WGSL_AREA;
    integer_edges: Arithmetic;
    conversions: Arithmetic;
    half_floats: HalfFloats, Layout;
}

fn integer_edges(cx: &Context) -> Result<()> {
    const EDGES: [i32; 8] = [0, 1, -1, 7, -7, 33, i32::MIN, i32::MAX];
    let kernel = kernel(
        cx,
        "@group(0) @binding(0) var<storage> edges: array<i32, 8>;
        @group(0) @binding(1) var<storage, read_write> out: array<array<i32, 12>>;

        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            let a = edges[i / 8];
            let b = edges[i % 8];
            let x = u32(a);
            let y = u32(b);
            out[i] = array(
                a / b, a % b, i32(x / y), i32(x % y), a << y, a >> y, i32(x >> y), a * b - a,
                abs(a), i32(a + 1 > a), firstLeadingBit(a), countTrailingZeros(b),
            );
        }",
    )?;
    let (edges, mut out) = (Arena::holding(&cx.device, &EDGES)?, Arena::new(&cx.device, 48 * 64)?);
    run(&kernel, 1, (edges.all::<i32>()?, out.all::<i32>()?))?;
    for item in 0..64 {
        let (a, b) = (EDGES[item / 8], EDGES[item % 8]);
        let (x, y) = (a as u32, b as u32);
        let results = [
            a.checked_div(b).unwrap_or(a),
            a.checked_rem(b).unwrap_or(0),
            x.checked_div(y).unwrap_or(x) as i32,
            x.checked_rem(y).unwrap_or(0) as i32,
            a.wrapping_shl(y),
            a.wrapping_shr(y),
            x.wrapping_shr(y) as i32,
            a.wrapping_mul(b).wrapping_sub(a),
            a.wrapping_abs(),
            (a.wrapping_add(1) > a).into(),
            31 - (a ^ a >> 31).leading_zeros() as i32,
            b.trailing_zeros() as i32,
        ];
        out.expect(48 * item, &results);
    }
    out.check("12 operations on each pair of 8 integers")
}

fn conversions(cx: &Context) -> Result<()> {
    const FLOATS: [f32; 10] = [0.0, 0.75, -0.75, 2.5, -3.5, 1e9, 3e9, -3e9, 5e9, 1e30];
    let kernel = kernel(
        cx,
        "@group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> out: array<vec4u>;

        @compute @workgroup_size(10) fn main(@builtin(local_invocation_index) i: u32) {
            let back = bitcast<u32>(f32(u32(x[i])));
            out[i] = vec4(u32(i32(x[i])), u32(x[i]), u32(i32(round(x[i]))), back);
        }",
    )?;
    let (x, mut out) = (Arena::holding(&cx.device, &FLOATS)?, Arena::new(&cx.device, 160)?);
    run(&kernel, 1, (x.all::<f32>()?, out.all::<u32>()?))?;
    // A float stops at the largest integer that is itself a float.
    let signed = |x: f32| x.min(2_147_483_520.0) as i32 as u32;
    for (item, x) in FLOATS.into_iter().enumerate() {
        let unsigned = x.min(4_294_967_040.0) as u32;
        let back = (unsigned as f32).to_bits();
        out.expect(16 * item, &[signed(x), unsigned, signed(x.round_ties_even()), back]);
    }
    out.check("floats as integers, and back")
}

/// Every result is exact. Neighbouring invocations write the halves of one word, and the view starts
/// and ends within one.
fn half_floats(cx: &Context) -> Result<()> {
    const LEN: usize = 31;
    let text = "enable f16;
        @group(0) @binding(0) var<uniform> factors: vec2h;
        @group(0) @binding(1) var<storage> x: array<f16>;
        @group(0) @binding(2) var<storage, read_write> y: array<f16>;
        var<workgroup> held: array<f16, 31>;

        @compute @workgroup_size(31) fn main(@builtin(local_invocation_index) i: u32) {
            held[i] = x[i] * factors.x;
            workgroupBarrier();
            y[i] = held[30 - i] + factors.y + f16(i);
        }";
    let kernel = match main_of(cx, &cx.shader(text)?) {
        // A device without the type may pass the kernel to the host, if that is allowed.
        Err(error)
            if cx.code_path() == CodePath::Wgsl && !cx.device.capabilities().has(Feature::F16) =>
        {
            if error.feature() != Some(Feature::F16) {
                return Err(error.into());
            }
            if !cx.code_paths().contains(&CodePath::Fallback) {
                return skip("neither the device nor the host has f16");
            }
            main_of(cx, &hal_wgsl::module("case.wgsl", text)?.fallback(hal_host::Host))?
        }
        kernel => kernel?,
    };
    let half = |number: f32| f16::from_f32(number).to_bits();
    let x: Vec<_> = (0..LEN).map(|i| half(i as f32 - 7.5)).collect();
    let (x, mut y) = (Arena::holding(&cx.device, &x)?, Arena::new(&cx.device, 4 + 2 * LEN)?);
    let factors = [half(3.0), half(0.25)];
    for offset in [0, 2] {
        let (x, view) = (x.all::<u8>()?, y.view::<u8>(offset, 2 * LEN)?);
        let args = [hal_core::Arg::bytes(hal_core::bytemuck::bytes_of(&factors))];
        run(&kernel, 1, [&args[..], &[&x, &view].map(hal_core::Arg::buffer)].concat())?;
        let sums = (0..LEN).map(|i| half((22.5 - i as f32) * 3.0 + 0.25 + i as f32));
        y.expect(offset, &sums.collect::<Vec<_>>());
        y.check(format_args!("halves at offset {offset}"))?;
    }
    Ok(())
}

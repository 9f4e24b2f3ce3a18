//! Shaders that would leave their memory, and the errors that say where.

use anyhow::{Result, ensure};
use hal_core::{Error, ErrorKind, ModuleSource, Signature};

use super::{kernel, main_of, run};
use crate::case::{WGSL_AREA, cases};
use crate::support::{Arena, Context, expect_error, expect_usable};

cases! { WGSL_AREA;
    stray_loads_give_zero: OutOfBounds;
    stray_stores_are_dropped: OutOfBounds;
    the_dialect_clamps_loads_and_drops_stores: OutOfBounds;
    inputs_are_never_written: OutOfBounds, Compile;
    divergent_barriers_are_refused: DivergentBarriers, Compile;
    checked_mode_names_a_stray_access: CheckedMode;
}

/// Indices into 4 elements: the last one, and others past the end. Times the size of an element,
/// some of those wrap around to a place within the view.
const INDICES: [u32; 8] = [3, 4, 5, 1 << 28, 1 << 30, (1 << 30) + 1, 1 << 31, u32::MAX];

fn stray_loads_give_zero(cx: &Context) -> Result<()> {
    let kernel = kernel(
        cx,
        "@group(0) @binding(0) var<storage> indices: array<u32>;
        @group(0) @binding(1) var<storage> words: array<u32>;
        @group(0) @binding(2) var<storage> vectors: array<vec4u>;
        @group(0) @binding(3) var<storage, read_write> out: array<vec4u>;
        var<workgroup> held: array<u32, 4>;

        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
            if i < 4 { held[i] = 5; }
            workgroupBarrier();
            var own = array(6u, 6u, 6u, 6u);
            let at = indices[i];
            out[i] = vec4(words[at], vectors[i32(at)].y, held[at], own[at]);
        }",
    )?;
    let (indices, input) = (Arena::holding(&cx.device, &INDICES)?, Arena::new(&cx.device, 256)?);
    let mut out = Arena::new(&cx.device, 16 * INDICES.len())?;
    for len in [4, 0] {
        let (words, vectors) = (input.view::<u32>(4, len)?, input.view::<u32>(32, 4 * len)?);
        run(&kernel, 1, (indices.all::<u32>()?, words, vectors, out.all::<u32>()?))?;
        let word = |offset| if len == 0 { 0 } else { input.model::<u32>(offset, 1)[0] };
        out.expect_words(0, 4 * INDICES.len(), |_, _| 0);
        out.expect(0, &[word(16), word(84), 5, 6]);
        out.check(format_args!("loads at {INDICES:?} from views of {len} elements"))?;
    }
    Ok(())
}

fn the_dialect_clamps_loads_and_drops_stores(cx: &Context) -> Result<()> {
    let signature = Signature::new("main").read::<u32>("indices").read::<u32>("words");
    let source = ModuleSource::new("dialect", [signature.read_write::<u32>("out")]).wgsl(
        "var<storage> indices: array<u32>;
        var<storage> words: array<u32>;
        var<storage, read_write> out: array<vec4u>;

        @compute @workgroup_size(GROUP_SIZE) fn main(@builtin(global_invocation_id) id: vec3u) {
            var own = array(1u, 2u, 3u, 6u);
            let at = indices[id.x];
            out[id.x] = vec4(words[at], own[at], vec4(1u, 2u, 3u, 7u)[at], id.x);
        }",
    );
    let kernel = main_of(cx, &cx.on_this_path(source)?)?;
    let (indices, input) = (Arena::holding(&cx.device, &INDICES)?, Arena::new(&cx.device, 256)?);
    let mut out = Arena::new(&cx.device, 16 * INDICES.len())?;
    for len in [4, 0] {
        // The group has 64 items, so most of them store past the end.
        run(&kernel, 1, (indices.all::<u32>()?, input.view::<u32>(4, len)?, out.all::<u32>()?))?;
        let last = if len == 0 { 0 } else { input.model::<u32>(16, 1)[0] };
        let expected: Vec<_> = (0..8).flat_map(|item| [last, 6, 7, item]).collect();
        out.expect(0, &expected);
        out.check(format_args!("loads at {INDICES:?} from a view of {len} elements"))?;
    }
    Ok(())
}

fn stray_stores_are_dropped(cx: &Context) -> Result<()> {
    let kernel = kernel(
        cx,
        "struct Nested { inner: array<u32, 4>, after: u32 }
        @group(0) @binding(0) var<storage> indices: array<u32>;
        @group(0) @binding(1) var<storage, read_write> words: array<u32>;
        @group(0) @binding(2) var<storage, read_write> counts: array<atomic<u32>>;
        @group(0) @binding(3) var<storage, read_write> nested: Nested;
        @group(0) @binding(4) var<storage, read_write> seen: array<u32>;
        var<workgroup> held: array<u32, 4>;

        @compute @workgroup_size(7) fn main(@builtin(local_invocation_index) i: u32) {
            let at = indices[i];
            words[at] = 1;
            atomicAdd(&counts[at], 1u);
            nested.inner[i32(at)] = 1;
            held[at] = 1;
            var own: array<u32, 4>;
            own[at] = 1;
            workgroupBarrier();
            seen[i] = held[i % 4] + own[i % 4];
        }",
    )?;
    let mut arena = Arena::new(&cx.device, 128)?;
    // The input lies among the outputs, where a stray store would reach it.
    cx.device.write(&INDICES[1..], &arena.view(20, 7)?)?;
    arena.expect(20, &INDICES[1..]);
    arena.expect_words(92, 7, |_, _| 0);
    for len in [4, 0] {
        let view = |offset, len| arena.view::<u32>(offset, len);
        run(&kernel, 1, (view(20, 7)?, view(4, len)?, view(48, len)?, view(64, 5)?, view(92, 7)?))?;
        arena.check(format_args!("stores at {:?} to views of {len} elements", &INDICES[1..]))?;
    }
    Ok(())
}

fn inputs_are_never_written(cx: &Context) -> Result<()> {
    let text = "@group(0) @binding(0) var<storage, read_write> x: array<u32>;
        fn clear() { x[0] = 0; }
        @compute @workgroup_size(1) fn main() { clear(); }";
    let reading = ModuleSource::new("case.wgsl", [Signature::new("main").read::<u32>("x")]);
    let dialect = text.replace("@group(0) @binding(0)", "").replace("(1)", "(GROUP_SIZE)");
    for source in [reading.clone().standard_wgsl(text), reading.wgsl(&dialect)] {
        let load = main_of(cx, &cx.on_this_path(source)?);
        expect_words(&expect_error("a write to an input", ErrorKind::Compile, load)?, &["`x`"])?;
    }
    Ok(())
}

fn expect_words(error: &Error, words: &[&str]) -> Result<()> {
    let text = format!("{error}\n{}", error.log().unwrap_or_default());
    words.iter().try_for_each(|word| {
        ensure!(text.contains(word), "expected {word:?} in: {text}");
        Ok(())
    })
}

fn divergent_barriers_are_refused(cx: &Context) -> Result<()> {
    for lines in [
        "if i < 2 {\n  workgroupBarrier(); }",
        "if i == 0 { return; }\n  workgroupBarrier();",
        "for (var n = 0u; n < i; n++) {\n  storageBarrier(); }",
        // Another invocation may be changing the condition.
        "if data[0] > 0 {\n  workgroupBarrier(); }",
    ] {
        let source = cx.shader(&format!(
            "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
            @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {{
            {lines}
            data[i] = 1; }}"
        ))?;
        let error = expect_error(lines, ErrorKind::Compile, main_of(cx, &source))?;
        expect_words(&error, &["case.wgsl:4:3", "Barrier();", "^^^"])?;
    }
    Ok(())
}

fn checked_mode_names_a_stray_access(cx: &Context) -> Result<()> {
    let source = cx.shader(
        "@group(0) @binding(0) var<uniform> shifts: vec2u;
        @group(0) @binding(1) var<storage> prices: array<u32>;
        @group(0) @binding(2) var<storage, read_write> totals: array<u32>;
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
            let price = prices[i + shifts.x * (i / 7)];
            totals[i + shifts.y * (i / 7)] = price;
        }",
    )?;
    let (kernel, prices) = (main_of(cx, &source.checked(true))?, Arena::new(&cx.device, 32)?);
    let launch = |shifts: [u32; 2], totals: &Arena| -> Result<_> {
        Ok(run(&kernel, 1, (shifts, prices.all::<u32>()?, totals.all::<u32>()?)))
    };
    for (shifts, words) in [
        ([1230, 0], ["prices", "1237", "line 5 of case.wgsl"]),
        ([0, 4560], ["totals", "4567", "line 6 of case.wgsl"]),
    ] {
        let outcome = launch(shifts, &Arena::new(&cx.device, 32)?)?;
        let error = expect_error(
            format_args!("a stray index in `{}`", words[0]),
            ErrorKind::OutOfBounds,
            outcome,
        )?;
        expect_words(&error, &[&words[..], &["main"]].concat())?;
    }
    // The failures were their streams' alone, and left nothing behind for a launch that is in bounds.
    let mut totals = Arena::new(&cx.device, 32)?;
    launch([0, 0], &totals)??;
    totals.expect(0, &prices.model::<u32>(0, 8));
    totals.check("a checked launch within its bounds")?;
    expect_usable(&cx.device)
}

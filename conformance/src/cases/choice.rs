//! Which code a kernel gets. Each way writes another mark, so the result shows which one ran.

use anyhow::Result;
use hal_core::{Backend, ErrorKind, Format, Grid, ModuleHandle, ModuleSource, SlowPath, Way};
use hal_host::Host;

use crate::case::cases;
use crate::generated::{Dialect, with_own_marks};
use crate::support::{Arena, Context, expect_eq, expect_error, skip};

cases! { "choice";
    best_way_for_each_kernel: Choice;
    forced_ways: Forcing;
    refused_ways: Forcing;
    host_only_if_asked_and_never_hidden: Forcing, Choice;
}

/// The first has every way, the second has no library, and the third has only WGSL.
const KERNELS: [&str; 3] = ["mark0", "mark1", "mark2"];
const WGSL_MARK: u32 = 7;
const LIBRARY_MARK: u32 = 9;

fn shader() -> Result<ModuleSource> {
    let entry =
        |name| format!("@compute @workgroup_size(1) fn {name}() {{ out[0] = {WGSL_MARK}; }}");
    let entries = KERNELS.map(entry).join("\n");
    let text =
        format!("@group(0) @binding(0) var<storage, read_write> out: array<u32>;\n{entries}");
    let source = hal_wgsl::module("marks.wgsl", &text)?;
    Ok(KERNELS.iter().fold(source, |source, name| source.refine(name, |it| it.write_only("out"))))
}

/// The module with all its code, and the ways that each kernel should have, best first.
fn marks(cx: &Context) -> Result<(ModuleSource, [Vec<Way>; 3])> {
    let backend = &cx.device.info().backend;
    let mut source = shader()?.fallback(Host).library(backend, KERNELS[0], |call| {
        call.stream().fill(&call.buffer::<u32>("out")?, LIBRARY_MARK)
    });
    let own = Dialect::of(&cx.device, &cx.options, Way::Native);
    if let Some(dialect) = own {
        source = with_own_marks(source, dialect, 2);
    }
    let compiles = cx.device.formats().contains(&Format::STANDARD_WGSL);
    let mut portable = cx.ways();
    portable.retain(|&way| way == Way::Host || (way == Way::Wgsl && compiles));
    if portable.is_empty() {
        return skip("neither the device nor the host compiles WGSL");
    }
    let tuned: Vec<_> = own.map(|_| Way::Native).into_iter().chain(portable.clone()).collect();
    Ok((source, [[&[Way::Library], &tuned[..]].concat(), tuned, portable]))
}

/// Checks that a kernel says that it runs in `way` and does so, or else that it has none.
fn expect_way(module: &ModuleHandle, number: usize, way: Option<Way>) -> Result<()> {
    let (name, device) = (KERNELS[number], module.device());
    let Some(way) = way else {
        return expect_error(name, ErrorKind::Unsupported, module.kernel(name)).map(drop);
    };
    let (kernel, mut out) = (module.kernel(name)?, Arena::new(device, 4)?);
    expect_eq(format_args!("the way of `{name}`"), way, kernel.way())?;
    let fallbacks = device.slow_path_count(SlowPath::Fallback);
    device.stream()?.launch(&kernel, Grid::groups(1), out.all::<u32>()?)?;
    let counted = device.slow_path_count(SlowPath::Fallback) - fallbacks;
    expect_eq("the fallbacks that were counted", u64::from(way == Way::Host), counted)?;
    let mark = match way {
        Way::Library => LIBRARY_MARK,
        Way::Native => number as u32,
        // The fallback host too prefers what the module has for it.
        Way::Host if number == 0 && device.info().backend == Host.name() => LIBRARY_MARK,
        Way::Host if number < 2 && device.formats().contains(&Format::RUST) => number as u32,
        _ => WGSL_MARK,
    };
    out.expect(0, &[mark]);
    out.check(format_args!("the mark of `{name}` in the {way} way"))
}

fn best_way_for_each_kernel(cx: &Context) -> Result<()> {
    let (source, ways) = marks(cx)?;
    let module = cx.device.load(&source)?;
    for (number, (name, ways)) in KERNELS.into_iter().zip(ways).enumerate() {
        expect_eq(format_args!("the ways of `{name}`"), &ways, &cx.device.ways(&source, name))?;
        expect_way(&module, number, Some(ways[0]))?;
    }
    Ok(())
}

fn forced_ways(cx: &Context) -> Result<()> {
    let (source, ways) = marks(cx)?;
    for way in [Way::Library, Way::Native, Way::Wgsl, Way::Host] {
        let module = cx.device.load(&source.clone().only(way));
        if !ways[0].contains(&way) {
            expect_error(format_args!("forcing the {way} way"), ErrorKind::Unsupported, module)?;
            continue;
        }
        let module = module?;
        for (number, ways) in ways.iter().enumerate() {
            expect_way(&module, number, ways.contains(&way).then_some(way))?;
        }
    }
    Ok(())
}

fn refused_ways(cx: &Context) -> Result<()> {
    let (source, ways) = marks(cx)?;
    let module = cx.device.load(&source.clone().without(Way::Host))?;
    for (number, ways) in ways.iter().enumerate() {
        expect_way(&module, number, Some(ways[0]).filter(|&best| best != Way::Host))?;
    }
    let portable = cx.device.load(&source.without(Way::Library).without(Way::Native))?;
    match ways[2][0] {
        Way::Wgsl => (0..3).try_for_each(|number| expect_way(&portable, number, Some(Way::Wgsl))),
        way => expect_way(&portable, 2, Some(way)),
    }
}

fn host_only_if_asked_and_never_hidden(cx: &Context) -> Result<()> {
    if !cx.ways().contains(&Way::Host) {
        return skip("the host compiles no WGSL here");
    }
    let (device, source) = (cx.fresh()?, shader()?.only(Way::Host));
    expect_error("a module with no fallback", ErrorKind::Unsupported, device.load(&source))?;
    let module = device.load(&source.fallback(Host))?;
    expect_way(&module, 2, Some(Way::Host))?;

    let (kernel, out) = (module.kernel(KERNELS[2])?, Arena::new(&device, 4)?);
    device.set_strict(true);
    let launch = device.stream()?.launch(&kernel, Grid::groups(1), out.all::<u32>()?);
    device.set_strict(false);
    expect_eq("whether strict mode refuses the host", true, launch.is_err())?;
    out.check("a refused launch")
}
